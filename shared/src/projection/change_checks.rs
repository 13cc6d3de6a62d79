//! The periods in which an agent checked a stream's files for changes, according to the stream's scope records.

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::SignedDuration;

use super::StreamProjection;
use crate::{
    Outcome, Text,
    record::{ChangeChecks, CheckedPeriod},
    run::Run,
};

/// The number of periods that a stream status stores.
const MAX_RECENT_PERIODS: usize = 8;

/// The longest time from a change to the start of its change report, with a margin for a delayed check.
const MAX_REPORT_DELAY: SignedDuration = SignedDuration::from_mins(5);

impl StreamProjection<'_> {
    /// Lists the maximal periods in which all of `ecosystems` were checked and every change report has arrived in full,
    /// oldest first.
    pub fn list_checked_periods(&self, ecosystems: &BTreeSet<Text>) -> impl Iterator<Item = CheckedPeriod> + use<> {
        let mut periods = Vec::new();
        // A run whose time was replaced comes from a wrong clock, and so do its periods.
        for run in self.ledger.runs().filter(|run| !run.is_void && run.key.time == run.key.reported_time) {
            if let Some(checks) = &run.coverage.change_checks
                && checks.ecosystems.is_superset(ecosystems)
            {
                // A run is no evidence of checks after its own time.
                let clamp = |period: &CheckedPeriod| CheckedPeriod { until: period.until.min(run.key.time), ..*period };
                periods.extend(checks.periods.iter().map(clamp));
            }
        }
        let mut periods = CheckedPeriod::merge(periods.into_iter()).collect_vec();
        for run in self.ledger.runs().filter(|run| may_be_incomplete_report(run)) {
            let started_at = run.scan.scan_time.min(run.key.time);
            let excluded = CheckedPeriod { from: started_at + -MAX_REPORT_DELAY, until: run.key.time };
            periods = periods.into_iter().flat_map(|period| period.subtract(excluded)).collect();
        }
        periods.into_iter()
    }

    /// Computes [`crate::tables::StreamStatus::recent_change_checks`] from the non-void runs, `newest_first`.
    pub(super) fn summarize_change_checks<'r>(
        &self,
        mut newest_first: impl Iterator<Item = &'r Run>,
    ) -> Option<ChangeChecks> {
        let ecosystems = newest_first.find_map(|run| run.coverage.change_checks.as_ref())?.ecosystems.clone();
        let periods = self.list_checked_periods(&ecosystems).tail(MAX_RECENT_PERIODS).collect();
        Some(ChangeChecks { ecosystems, periods })
    }
}

/// Returns `true` if `run` is a change report that lacks records, or has neither a summary nor a scope record.
fn may_be_incomplete_report(run: &Run) -> bool {
    match Outcome::classify(run.summary.as_ref(), run.ingested_package_count) {
        Outcome::Unfinished => run.coverage.scope.is_none(),
        Outcome::ChangeReport => run.is_over_limit,
        _ => run.is_change_report(),
    }
}
