//! The result of an exposure query, and the rule for its verdict.

use std::collections::BTreeSet;

use skep_advisories::{Matcher, ParseWarning};
use skep_shared::{PackageVersion, Text, Time, naming};
use skep_store::HealthIssue;

use super::{ExposureRow, MatchSet};
use crate::{EmptyQuery, EndpointCoverage, FleetCoverage, QueryError, QueryResult, coverage::CoverageLimitation};

pub struct ExposureResult {
    /// The parsed list, without what operators have dismissed.
    pub matcher: Matcher,
    pub matches: MatchSet,
    /// Ecosystems that the list names, and that no scan has reported or looked for.
    pub unscanned_ecosystems: BTreeSet<Text>,
    /// `None` if the query's `coverage_mode` skipped it.
    pub coverage: Option<FleetCoverage>,
    /// The reasons why the store or a feed is not up to date.
    pub health_issues: Vec<HealthIssue>,
    /// The result includes every scan that the store had acknowledged by this time. `None` if the store is not up to
    /// date, or the query was for rows only.
    pub complete_until: Option<Time>,
    /// For typed input that matched nothing: similar package names.
    pub suggestions: Vec<Text>,
    pub is_typed_input: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// At least one row is open.
    Exposed,
    /// No row is open, but the list, a machine's coverage or the store's health does not rule one out.
    NotKnown,
    Clear,
}

/// The kind of evidence on which the covered machines' coverage rests. Each field counts machines.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct CoverageBasis {
    /// On these, a package that was installed and removed between two scans is not seen.
    #[serde(rename = "snapshots_only")]
    pub snapshots_only_count: usize,
    /// On these, a project that was created and deleted between two scans is seen only through caches.
    #[serde(rename = "with_change_checks")]
    pub with_change_checks_count: usize,
    /// The last complete scan of each of these counted diagnostics that did not arrive.
    #[serde(rename = "missing_diagnostics")]
    pub missing_diagnostics_count: usize,
}

impl ExposureResult {
    pub fn verdict(&self) -> Verdict {
        if self.matches.rows.iter().any(ExposureRow::is_open) {
            Verdict::Exposed
        } else if self.is_clear_ignoring_endpoint_gaps() && self.uncovered_endpoints().is_empty() {
            Verdict::Clear
        } else {
            Verdict::NotKnown
        }
    }

    /// Empty if coverage was not computed.
    pub fn uncovered_endpoints(&self) -> &[EndpointCoverage] {
        self.coverage.as_ref().map_or(&[], |coverage| &coverage.uncovered_endpoints)
    }

    /// Returns `None` if coverage was not computed.
    pub fn compute_basis(&self) -> Option<CoverageBasis> {
        let coverage = self.coverage.as_ref()?;
        let missing_diagnostics_count = coverage.limitation_counts.get(&CoverageLimitation::MissingDiagnostics);
        Some(CoverageBasis {
            snapshots_only_count: coverage.endpoint_count
                - coverage.uncovered_endpoints.len()
                - coverage.with_change_checks_count,
            with_change_checks_count: coverage.with_change_checks_count,
            missing_diagnostics_count: missing_diagnostics_count.copied().unwrap_or_default(),
        })
    }

    /// Returns `true` if coverage was computed, and only the rows and coverage gaps of individual machines could prevent
    /// a clear verdict.
    pub fn is_clear_ignoring_endpoint_gaps(&self) -> bool {
        self.coverage.as_ref().is_some_and(|coverage| coverage.endpoint_count > 0)
            && self.health_issues.is_empty()
            && self.is_list_fully_evaluated()
    }

    /// Returns `false` if the list has a parse warning, an unreviewed mention, or an ecosystem that no scan covers.
    pub fn is_list_fully_evaluated(&self) -> bool {
        self.matcher.list().warnings.is_empty()
            && self.matches.mentions.is_empty()
            && self.unscanned_ecosystems.is_empty()
    }

    /// Lists the versions that machines have under a queried name, and that the query does not match.
    pub fn list_unmatched_versions(&self) -> Vec<PackageVersion> {
        let is_queried = |package: &&PackageVersion| self.matcher.has_search_key(&naming::to_search_key(&package.name));
        self.matches.unmatched_packages.iter().filter(is_queried).cloned().collect()
    }

    /// Fails if the query names no package, so that a wrong file or an error page cannot produce a clear verdict.
    pub(super) fn check_not_empty(&self) -> QueryResult<()> {
        let list = self.matcher.list();
        let has_fleet_names = !self.matches.rows.is_empty()
            || !self.matches.mentions.is_empty()
            || self.matcher.has_dismissals()
            || self
                .matches
                .unmatched_packages
                .iter()
                .any(|package| self.matcher.has_versioned_occurrence(&package.name));
        let mut warnings = list.warnings.iter().map(|(_, warning)| warning);
        let has_next_page = warnings.clone().any(|warning| *warning == ParseWarning::HasNextPage);
        let has_feeds = !list.feed_statuses.is_empty();
        if list.has_entries() || list.has_unlisted_specs || has_fleet_names || has_next_page || has_feeds {
            return Ok(());
        }

        if let Some(warning) = warnings.find(|warning| matches!(warning, ParseWarning::UnknownAdvisory(_))) {
            return Err(QueryError::UnknownAdvisory(warning.clone()));
        }
        Err(QueryError::EmptyQuery(Box::new(EmptyQuery {
            is_typed_input: self.is_typed_input,
            parse_warnings: list.warnings.clone(),
            unmatched_packages: self.list_unmatched_versions(),
            suggestions: self.suggestions.clone(),
        })))
    }
}
