//! The exposure query, and the order of the reads that answer it.

use std::{collections::BTreeSet, time::Duration};

use itertools::Itertools;
use jiff::SignedDuration;
use skep_advisories::{AdvisoryList, FeedStatus, Matcher};
use skep_shared::{Text, naming::CARGO_ECOSYSTEM};
use skep_store::Result;

use super::{ExposureResult, ExposureRow, MatchSet, feed_checks::find_feed_health_issue};
use crate::{CoverageRequirements, FleetCoverage, QueryFilter, QueryResult, QueryService, coverage::CargoRequirement};

pub struct ExposureQuery {
    pub list: AdvisoryList,
    /// A user typed `list`, so it may contain a typo, and a result with no rows gets suggestions.
    pub is_typed_input: bool,
    pub filter: QueryFilter,
    /// If `requirements.window` is set, each row also says whether the package was present in that window.
    pub requirements: CoverageRequirements,
    pub coverage_mode: CoverageMode,
}

/// When to compute coverage, which reads the status of every selected stream.
#[derive(Clone, Copy, PartialEq)]
pub enum CoverageMode {
    Always,
    IfNoOpenRows,
    Never,
}

impl ExposureQuery {
    pub fn new(list: AdvisoryList, requirements: CoverageRequirements) -> Self {
        Self {
            list,
            is_typed_input: false,
            filter: QueryFilter::default(),
            requirements,
            coverage_mode: CoverageMode::Always,
        }
    }

    /// Creates a query for a caller that needs no verdict. It neither computes coverage nor waits for pending work.
    pub fn rows_only(list: AdvisoryList) -> Self {
        let requirements = CoverageRequirements { pending_work_timeout: Duration::ZERO, ..Default::default() };
        Self { coverage_mode: CoverageMode::Never, ..Self::new(list, requirements) }
    }
}

impl QueryService {
    /// Runs `query`. It is rejected if its list names no package and contains no name that a machine has.
    pub async fn run_exposure_query(&self, query: ExposureQuery) -> QueryResult<ExposureResult> {
        let may_have_advisory_ids = query.is_typed_input || query.coverage_mode != CoverageMode::Never;
        let result = self.evaluate_exposure_query(query, may_have_advisory_ids).await?;
        result.check_not_empty()?;
        Ok(result)
    }

    /// Returns `list`, unless a query for it would be rejected.
    pub async fn validate_list(&self, list: AdvisoryList) -> QueryResult<AdvisoryList> {
        let result = self.run_exposure_query(ExposureQuery::rows_only(list)).await?;
        Ok(result.matcher.into_list())
    }

    /// If `may_have_advisory_ids` is set, a bare name that matches no package is also looked up as an advisory id.
    async fn evaluate_exposure_query(
        &self,
        query: ExposureQuery,
        may_have_advisory_ids: bool,
    ) -> Result<ExposureResult> {
        let ExposureQuery { mut list, is_typed_input, filter, mut requirements, coverage_mode } = query;
        self.resolve_advisory_ids(&mut list).await?;
        self.check_truncated_tokens(&mut list).await?;
        self.load_indexed_entries_for_dismissals(&mut list).await?;
        let matcher = self.build_matcher(list).await?;

        // An entry with no ecosystem, or a name that only the free-text search found, may be of any ecosystem.
        let listed_ecosystems = matcher.list_ecosystems();
        requirements.ecosystems = if matcher.has_significant_occurrences() {
            None
        } else {
            listed_ecosystems.iter().map(|ecosystem| ecosystem.map(Text::from)).collect()
        };

        // Health is read before coverage and rows, so that both include every scan acknowledged by `started_at`.
        let started_at = self.store.clock.now();
        let mut health_issues = self.list_health_issues(requirements.pending_work_timeout).await?;
        let unreported_delay = self.store.health_source.max_unreported_delay();
        let unreported_delay = SignedDuration::try_from(unreported_delay).unwrap_or(SignedDuration::MAX);
        let is_complete = health_issues.is_empty() && coverage_mode != CoverageMode::Never;
        let complete_until = is_complete.then(|| started_at + -unreported_delay);
        // If no machine has looked for crates, `unscanned_ecosystems` reports that once for the whole fleet.
        let is_cargo_scanned = coverage_mode != CoverageMode::Never
            && requirements.includes_ecosystem(CARGO_ECOSYSTEM)
            && self.list_scanned_ecosystems().await?.contains(CARGO_ECOSYSTEM);
        requirements.cargo = if is_cargo_scanned { select_cargo_requirement(&matcher) } else { CargoRequirement::None };
        let (mut matches, coverage) =
            self.find_matches_and_coverage(&matcher, &filter, &requirements, coverage_mode).await?;

        // This loads every watched list, so it is done only for the names that matched no package.
        if may_have_advisory_ids {
            let advisories = self.resolve_names_as_advisory_ids(matcher.list(), &matches.rows).await?;
            if !advisories.entries.is_empty() {
                let mut list = matcher.into_list();
                list.entries.extend(advisories.entries);
                list.warnings.extend(advisories.warnings);
                list.feed_statuses = list.feed_statuses.into_iter().chain(advisories.feed_statuses).dedup().collect();
                let query = ExposureQuery { list, is_typed_input: false, filter, requirements, coverage_mode };
                return Box::pin(self.evaluate_exposure_query(query, false)).await;
            }
        }

        if let Some(window) = &requirements.window {
            self.populate_window_presence(&mut matches.rows, window).await?;
        }

        let mut unscanned_ecosystems: BTreeSet<Text> =
            listed_ecosystems.into_iter().flatten().map(Text::from).collect();
        let feed_statuses = &matcher.list().feed_statuses;
        if !unscanned_ecosystems.is_empty() || !feed_statuses.is_empty() {
            let scanned_ecosystems = self.list_scanned_ecosystems().await?;
            let now = self.store.clock.now();
            health_issues
                .extend(feed_statuses.iter().filter_map(|feed| find_feed_health_issue(feed, &scanned_ecosystems, now)));
            // The first scan of crates may have landed after coverage was computed without requiring one.
            let is_cargo_unchecked = coverage.is_some() && !is_cargo_scanned;
            unscanned_ecosystems.retain(|ecosystem| {
                !scanned_ecosystems.contains(ecosystem) || ecosystem == CARGO_ECOSYSTEM && is_cargo_unchecked
            });
        }

        let mut suggestions = Vec::new();
        if is_typed_input && matches.rows.is_empty() {
            suggestions = self.suggest_package_names(&matcher).await?;
        }
        Ok(ExposureResult {
            matcher,
            matches,
            unscanned_ecosystems,
            coverage,
            health_issues,
            complete_until,
            suggestions,
            is_typed_input,
        })
    }

    async fn find_matches_and_coverage(
        &self,
        matcher: &Matcher,
        filter: &QueryFilter,
        requirements: &CoverageRequirements,
        coverage_mode: CoverageMode,
    ) -> Result<(MatchSet, Option<FleetCoverage>)> {
        if coverage_mode != CoverageMode::Always {
            let matches = self.find_matches(matcher, filter).await?;
            if coverage_mode == CoverageMode::Never || matches.rows.iter().any(ExposureRow::is_open) {
                return Ok((matches, None));
            }
        }
        // The rows are read after the statuses, so a stream that counts as covered had already written its items.
        let coverage = self.compute_fleet_coverage(filter, requirements).await?;
        Ok((self.find_matches(matcher, filter).await?, Some(coverage)))
    }
}

fn select_cargo_requirement(matcher: &Matcher) -> CargoRequirement {
    let is_required =
        has_crate_outside_osv(matcher.list()) && matcher.list_ecosystems().contains(&Some(CARGO_ECOSYSTEM));
    if is_required { CargoRequirement::Required } else { CargoRequirement::Optional }
}

/// OSV's feed adds one index of crates to `list` as soon as one machine looks for them. That alone must not uncover the
/// other machines.
fn has_crate_outside_osv(list: &AdvisoryList) -> bool {
    let is_cargo = |ecosystem: &Option<Text>| ecosystem.as_deref() == Some(CARGO_ECOSYSTEM);
    let has_osv_crates = |feed: &&FeedStatus| {
        feed.loaded_ecosystems.as_ref().is_some_and(|ecosystems| ecosystems.contains(CARGO_ECOSYSTEM))
            && !feed.missing_ecosystems.contains(CARGO_ECOSYSTEM)
    };
    let index_count = list.lazy_entries.iter().filter(|lazy| lazy.ecosystems.iter().any(is_cargo)).count();
    list.entries.iter().any(|entry| is_cargo(&entry.pattern.ecosystem))
        || index_count > list.feed_statuses.iter().filter(has_osv_crates).count()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use skep_advisories::{EntryIndex, IndexReadError, LazyEntries, ListEntry};

    use super::*;

    #[derive(Debug)]
    struct EmptyIndex;

    impl EntryIndex for EmptyIndex {
        fn load_entries(&self, _: Option<&[Text]>) -> Result<Vec<ListEntry>, IndexReadError> {
            Ok(Vec::new())
        }

        fn find_advisory_search_keys(&self, _: &BTreeSet<Text>) -> Result<Vec<Text>, IndexReadError> {
            Ok(Vec::new())
        }
    }

    #[test]
    fn indexed_list_of_crates_is_distinguished_from_the_index_of_osv() {
        let index = LazyEntries {
            index: Arc::new(EmptyIndex),
            version_count: 1,
            package_count: 1,
            ecosystems: [Some(CARGO_ECOSYSTEM.into())].into(),
            dismissal_scope: "".into(),
            ecosystem_filter: None,
        };
        let mut list = AdvisoryList::default();
        list.feed_statuses.push(FeedStatus {
            feed_name: "osv".into(),
            last_success_at: None,
            last_error: None,
            loaded_ecosystems: Some([CARGO_ECOSYSTEM.into()].into()),
            missing_ecosystems: BTreeSet::new(),
            unfetched_record_count: 0,
            incomplete_reason: None,
        });
        list.lazy_entries.push(index.clone());
        assert!(!has_crate_outside_osv(&list));
        list.lazy_entries.push(index);
        assert!(has_crate_outside_osv(&list));
    }
}
