//! An optimization for incremental updates. A run leaves nearly every package unchanged, and pruning those packages
//! avoids projecting their rows twice only to compare them.

use itertools::{EitherOrBoth, Itertools};

use super::{
    IndexedObservation, StreamProjection, observing_runs::ObservingRuns, occurrences::has_uniform_locality,
    packages::PackageGroup,
};
use crate::{
    State, Time,
    ledger::RunIndexRanges,
    run::{Run, RunKey},
    tables::LastSeenMode,
};

/// Removes from `before` and `after` packages and runs whose rows are known to be equal in both.
///
/// The status and the remaining rows of each projection are unaffected.
pub fn prune_unchanged<'a>(before: &mut StreamProjection<'a>, after: &mut StreamProjection<'a>) {
    if after.last_seen_mode == LastSeenMode::On || before.scans_all_users() != after.scans_all_users() {
        return;
    }
    let new_run_indexes = map_run_indexes(before.promoted_runs(), after.promoted_runs());
    let comparison = Comparison { before, after, new_run_indexes };
    let mut old_locations = Vec::new();
    let mut new_locations = Vec::new();
    for pair in
        before.group_by_package().merge_join_by(after.group_by_package(), |old, new| old.package().cmp(&new.package()))
    {
        if !matches!(pair, EitherOrBoth::Both(old, new) if comparison.is_package_unchanged(old, new)) {
            let (old, new) = pair.or_default();
            old_locations.extend_from_slice(old.locations);
            new_locations.extend_from_slice(new.locations);
        }
    }
    before.locations = old_locations;
    after.locations = new_locations;

    let first_changed_run = find_first_changed_run(before, after);
    before.first_projected_run = first_changed_run;
    after.first_projected_run = first_changed_run;
}

struct Comparison<'p, 'a> {
    before: &'p StreamProjection<'a>,
    after: &'p StreamProjection<'a>,
    /// See [`map_run_indexes`].
    new_run_indexes: Vec<Option<u32>>,
}

impl Comparison<'_, '_> {
    fn is_package_unchanged(&self, old: PackageGroup, new: PackageGroup) -> bool {
        let Self { before, after, .. } = self;
        // Any run can change a location that is neither present nor still cached, or one spec of a package with no version.
        are_locations_steady(before, old)
            && are_locations_steady(after, new)
            && old.locations.iter().map(|entry| entry.state).eq(new.locations.iter().map(|entry| entry.state))
            && new.locations.iter().all(|entry| has_uniform_locality(after.observations_at(entry)))
            && new.observations.iter().map(|indexed| indexed.observation.qualifier()).all_equal()
            && !new.package().version.is_empty()
            && old.observations.len() == new.observations.len()
            && old.observations.iter().zip(new.observations).all(|(&old, &new)| self.is_observation_unchanged(old, new))
            && before.find_last_download(old.observations) == after.find_last_download(new.observations)
    }

    fn is_observation_unchanged(&self, old: IndexedObservation, new: IndexedObservation) -> bool {
        let Self { before, after, new_run_indexes } = self;
        let mapped_boundaries =
            get_range_boundaries(before, old.index).iter().map(|&boundary| new_run_indexes[boundary as usize]);
        old.observation == new.observation
            && new.observation.package().is_some()
            && mapped_boundaries.eq(get_range_boundaries(after, new.index).iter().copied().map(Some))
            && ObservingRuns::from_observations(before.ledger, &[old]).first_run_at
                == ObservingRuns::from_observations(after.ledger, &[new]).first_run_at
            && before.find_resolution(old.observation) == after.find_resolution(new.observation)
            && list_concurrent_report_times(before, old) == list_concurrent_report_times(after, new)
    }
}

/// Lists the times of the change reports with `indexed` at which a promoted run was in progress.
fn list_concurrent_report_times<'a>(projection: &StreamProjection<'a>, indexed: IndexedObservation<'a>) -> Vec<Time> {
    let observations = [indexed];
    let times = projection.find_change_reports_containing(&observations).map(|report| report.key.time);
    times.filter(|&time| projection.promoted_runs().iter().any(|run| run.is_in_progress_at(time))).collect()
}

fn are_locations_steady(projection: &StreamProjection, package: PackageGroup) -> bool {
    let mut entries = package.locations.iter();
    entries.all(|entry| entry.state == State::Present || projection.is_still_cached(projection.observations_at(entry)))
}

/// Returns the indexes of the promoted runs at which the observation at `observation_index` appears or disappears.
fn get_range_boundaries<'a>(projection: &StreamProjection<'a>, observation_index: usize) -> &'a [u32] {
    let ranges = projection.promoted_history.and_then(|history| history.get_run_ranges(observation_index));
    ranges.map_or(&[], |RunIndexRanges(boundaries)| boundaries)
}

/// Maps each index of `old_runs` to the run's index in `new_runs`, or to `None` if the run is missing there or has a
/// different predecessor.
///
/// A run that has the same time as its predecessor also maps to `None`. `last_absent_at` ignores runs at the time of the
/// last evidence, so for a package that returned in such a run it depends on runs other than the predecessor.
fn map_run_indexes(old_runs: &[Run], new_runs: &[Run]) -> Vec<Option<u32>> {
    fn get_previous_key(runs: &[Run], index: usize) -> Option<&RunKey> {
        runs[..index].last().map(|run| &run.key)
    }
    let find_new_index = |old_index: usize| {
        let new_index = new_runs.binary_search_by(|run| run.key.cmp(&old_runs[old_index].key)).ok()?;
        let previous_key = get_previous_key(old_runs, old_index);
        let is_tied = previous_key.is_some_and(|key| key.time == old_runs[old_index].key.time);
        (previous_key == get_previous_key(new_runs, new_index) && !is_tied).then_some(new_index as u32)
    };
    (0..old_runs.len()).map(find_new_index).collect()
}

/// Returns the earliest run that is in only one projection, or whose row may differ. A run's row depends on no later run.
fn find_first_changed_run<'a>(before: &StreamProjection<'a>, after: &StreamProjection<'a>) -> Option<&'a RunKey> {
    let list_sorted_runs = |projection: &StreamProjection<'a>| {
        projection
            .ledger
            .outcome_histories()
            .values()
            .map(|history| &history.runs)
            .kmerge_by(|left, right| left.key < right.key)
    };
    let first_different_key = list_sorted_runs(before)
        .zip_longest(list_sorted_runs(after))
        .find(|pair| !matches!(pair, EitherOrBoth::Both(old, new) if old == new))
        .map(|pair| pair.map_any(|run| &run.key, |run| &run.key).reduce(Ord::min));
    let first_recounted_key = before
        .change_counts
        .iter()
        .zip(&after.change_counts)
        .position(|(old, new)| old != new)
        .map(|run_index| &after.promoted_runs()[run_index].key);
    first_different_key.into_iter().chain(first_recounted_key).min()
}
