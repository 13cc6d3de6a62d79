//! The absence rules, which decide whether a run without a location is evidence that the location was removed.
//!
//! Absence is weak evidence: a scan that was stopped by a signal, limited to one ecosystem or given a nonexistent root
//! still reports `complete`. A run *covers* a location if it would have observed the location, had it existed.

use std::collections::BTreeSet;

use foldhash::HashMap;
use itertools::Itertools;

use crate::{
    Location, Text, path,
    path::PathTrie,
    run::{Run, is_transient_root},
};

/// The number of preceding promoted runs with which a run is compared.
pub(crate) const LOOKBACK_RUN_COUNT: usize = 5;

/// The number of later covering runs after which a location counts as removed.
pub(crate) const REMOVAL_RUN_COUNT: usize = 2;

/// Applies the absence rules to the promoted runs of one stream.
pub struct AbsenceChecker<'a> {
    runs: &'a [Run],
    /// The normalized roots of each run.
    roots_by_run: Vec<BTreeSet<Text>>,
    truncated_by_run: Vec<bool>,
    /// The newest [`REMOVAL_RUN_COUNT`] untruncated runs of each group with identical coverage, newest first.
    covering_run_indexes: Vec<usize>,
    /// The roots under which any run in `covering_run_indexes` has a package.
    populated_roots: PathTrie<'a>,
}

impl<'a> AbsenceChecker<'a> {
    /// `runs` are the stream's promoted runs, oldest first.
    pub fn new(runs: &'a [Run]) -> Self {
        let roots_by_run: Vec<BTreeSet<Text>> = runs.iter().map(Run::normalized_roots).collect();
        let truncated_by_run: Vec<bool> =
            (0..runs.len()).map(|run_index| detect_truncation(runs, &roots_by_run, run_index)).collect();

        let mut run_counts_by_coverage: HashMap<_, usize> = HashMap::default();
        let mut covering_run_indexes = Vec::new();
        for (run_index, run) in runs.iter().enumerate().rev() {
            if truncated_by_run[run_index] {
                continue;
            }
            let incomplete_diagnostics_count = run.is_missing_diagnostics().then(|| run.diagnostics_count());
            let coverage =
                (&run.populated_roots, &run.coverage.scope, &run.coverage.skipped_paths, incomplete_diagnostics_count);
            let run_count = run_counts_by_coverage.entry(coverage).or_default();
            *run_count += 1;
            if *run_count <= REMOVAL_RUN_COUNT {
                covering_run_indexes.push(run_index);
            }
        }
        let populated_roots = covering_run_indexes
            .iter()
            .flat_map(|&run_index| &runs[run_index].populated_roots)
            .map(|(root, _)| root)
            .unique()
            .collect();
        Self { runs, roots_by_run, truncated_by_run, covering_run_indexes, populated_roots }
    }

    pub fn roots(&self, run_index: usize) -> &BTreeSet<Text> {
        &self.roots_by_run[run_index]
    }

    /// Returns `true` if the run at `run_index` appears to have stopped early. A run with a scope record is truncated
    /// if that record is not verified. Any other run is truncated if it considered at most half as many files as a
    /// recent run with the same roots.
    pub fn is_truncated(&self, run_index: usize) -> bool {
        self.truncated_by_run[run_index]
    }

    /// Returns `true` if the run at `run_index` would have observed `location`, had it existed. `last_observing_run` is
    /// the last run that did observe it.
    pub fn covers_location(&self, run_index: usize, location: &Location, last_observing_run: &Run) -> bool {
        let run = &self.runs[run_index];
        let file = path::normalize_path(&location.source_file);
        let has_ecosystem_under = |root: &str| {
            let target = (root, location.ecosystem.as_str());
            run.populated_roots
                .binary_search_by(|(root, ecosystem)| (root.as_str(), ecosystem.as_str()).cmp(&target))
                .is_ok()
        };
        let is_in_scope = match &run.coverage.scope {
            None => self.populated_roots.find_ancestors(&file).any(has_ecosystem_under),
            Some(scope) => {
                (scope.ecosystems.contains(&location.ecosystem) || run.ecosystems.contains(&location.ecosystem))
                    && [&scope.paths]
                        .into_iter()
                        .chain(&scope.other_stream_paths)
                        .any(|paths| paths.contains_path(&file))
            }
        };
        let may_have_skipped =
            run.is_missing_diagnostics() && last_observing_run.diagnostics_count() < run.diagnostics_count();
        is_in_scope && !self.truncated_by_run[run_index] && !may_have_skipped && !run.has_skipped_path(&file)
    }

    /// Counts the runs after `last_observing_run` that cover `location`, up to two.
    pub fn count_covering_runs_after(&self, last_observing_run: &Run, location: &Location) -> usize {
        let later_indexes = self
            .covering_run_indexes
            .iter()
            .take_while(|&&run_index| self.runs[run_index].key.time > last_observing_run.key.time);
        later_indexes
            .filter(|&&run_index| self.runs[run_index].is_later_than(last_observing_run))
            .filter(|&&run_index| self.covers_location(run_index, location, last_observing_run))
            .take(REMOVAL_RUN_COUNT)
            .count()
    }
}

/// Computes [`AbsenceChecker::is_truncated`] for the run at `run_index`.
fn detect_truncation(runs: &[Run], roots_by_run: &[BTreeSet<Text>], run_index: usize) -> bool {
    let run = &runs[run_index];
    if run.coverage.scope.is_some() {
        return run.verified_scope().is_none();
    }
    let roots = &roots_by_run[run_index];
    (run_index.saturating_sub(LOOKBACK_RUN_COUNT)..run_index).any(|earlier_index| {
        let earlier_file_count = runs[earlier_index].files_considered();
        let earlier_roots = &roots_by_run[earlier_index];
        // A removed cache root explains a lower file count. An added one does not.
        let has_same_roots =
            || earlier_roots.is_subset(roots) && roots.difference(earlier_roots).all(|root| is_transient_root(root));
        earlier_file_count > 0 && run.files_considered() <= earlier_file_count / 2 && has_same_roots()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{LOCK_FILE, RunBuilder};

    fn build_runs(builders: impl IntoIterator<Item = RunBuilder>) -> Vec<Run> {
        builders.into_iter().map(RunBuilder::build).map(|(run, _)| run).collect()
    }

    fn create_location() -> Location {
        Location { ecosystem: "npm".into(), source_file: LOCK_FILE.into(), ..Location::default() }
    }

    /// Returns `true` if `later_run` covers a location in `LOCK_FILE` that a default run observed at hour 1.
    fn is_covered_by(later_run: RunBuilder) -> bool {
        let runs = build_runs([RunBuilder::new(1, &["chalk"]), later_run]);
        AbsenceChecker::new(&runs).covers_location(1, &create_location(), &runs[0])
    }

    fn is_last_truncated(builders: impl IntoIterator<Item = RunBuilder>) -> bool {
        let runs = build_runs(builders);
        AbsenceChecker::new(&runs).is_truncated(runs.len() - 1)
    }

    fn create_run_with_file_count(hour: i64, file_count: u64) -> RunBuilder {
        RunBuilder::new(hour, &["debug"]).with_summary_field("files_considered", file_count)
    }

    #[test]
    fn unscoped_run_covers_location_only_with_same_ecosystem_under_its_root() {
        assert!(is_covered_by(RunBuilder::new(2, &["debug"])));
        assert!(!is_covered_by(RunBuilder::new(2, &[])));
        assert!(!is_covered_by(RunBuilder::new(2, &[]).with_package("pypi", "flask", "/code/METADATA")));
        assert!(!is_covered_by(RunBuilder::new(2, &[]).with_root("/opt").with_package("npm", "debug", "/opt/lock")));
    }

    #[test]
    fn empty_run_with_verified_scope_covers_location() {
        assert!(is_covered_by(RunBuilder::new(2, &[]).with_scope(json!({}))));
    }

    #[test]
    fn scope_does_not_cover_excluded_directory_or_unscanned_ecosystem() {
        assert!(!is_covered_by(RunBuilder::new(2, &[]).with_scope(json!({"left_out": ["/code/app"]}))));
        assert!(!is_covered_by(RunBuilder::new(2, &[]).with_scope(json!({"ecosystems": ["pypi"]}))));
    }

    #[test]
    fn scope_covers_directories_that_other_streams_cover() {
        let fields = json!({"covers": ["/opt"], "covered_by_others": [{"covers": ["/code"]}]});
        assert!(is_covered_by(RunBuilder::new(2, &[]).with_scope(fields)));
    }

    #[test]
    fn run_does_not_cover_location_under_skipped_path() {
        assert!(!is_covered_by(RunBuilder::new(2, &["debug"]).with_skipped_directory("/code/app")));
        assert!(is_covered_by(RunBuilder::new(2, &["debug"]).with_skipped_directory("/code/other")));
    }

    #[test]
    fn run_with_missing_diagnostics_does_not_cover_location_whose_last_run_counted_fewer() {
        assert!(!is_covered_by(RunBuilder::new(2, &["debug"]).with_summary_field("diagnostics_count", 1)));
    }

    #[test]
    fn truncated_run_covers_no_location() {
        assert!(!is_covered_by(create_run_with_file_count(2, 50)));
    }

    #[test]
    fn run_with_at_most_half_the_files_is_truncated() {
        assert!(is_last_truncated([create_run_with_file_count(1, 100), create_run_with_file_count(2, 50)]));
        assert!(!is_last_truncated([create_run_with_file_count(1, 100), create_run_with_file_count(2, 51)]));
    }

    #[test]
    fn file_count_is_not_compared_across_different_roots() {
        assert!(!is_last_truncated([
            create_run_with_file_count(1, 100),
            create_run_with_file_count(2, 1).with_root("/opt")
        ]));
    }

    #[test]
    fn file_count_is_compared_with_five_previous_runs() {
        let create_runs =
            |last_hour| (0..=last_hour).map(|hour| create_run_with_file_count(hour, if hour == 0 { 100 } else { 10 }));
        assert!(is_last_truncated(create_runs(5)));
        assert!(!is_last_truncated(create_runs(6)));
    }

    #[test]
    fn scoped_run_is_truncated_only_if_its_scope_is_unverified() {
        assert!(is_last_truncated([RunBuilder::new(1, &[]).with_scope(json!({"ended_by_itself": false}))]));
        assert!(!is_last_truncated([
            create_run_with_file_count(1, 100),
            create_run_with_file_count(2, 1).with_scope(json!({}))
        ]));
    }

    #[test]
    fn only_later_covering_runs_are_counted_up_to_two() {
        let runs = build_runs((1..=4).map(|hour| RunBuilder::new(hour, &["debug"])));
        let checker = AbsenceChecker::new(&runs);
        let counts = runs.iter().map(|run| checker.count_covering_runs_after(run, &create_location())).collect_vec();
        assert_eq!(counts, [2, 2, 1, 0]);
    }
}
