//! The `inventory_runs` table: one row for each run with a summary, with its outcome and its differences from the
//! previous promoted run.

use super::StreamProjection;
use crate::{
    Outcome,
    record::ScanSummary,
    run::{Run, is_transient_root},
    tables::{RunItem, TableRow},
    text::{MAX_FIELD_BYTES, take_within_budget},
};

/// The maximum size of the roots in a row. The ledger keeps all roots.
const ROOTS_BUDGET_BYTES: usize = 128 * 1024;

impl StreamProjection<'_> {
    pub(super) fn project_run_rows(&self) -> impl Iterator<Item = TableRow> {
        let runs = self.ledger.runs().filter(|run| run.summary.is_some() && Some(&run.key) >= self.first_projected_run);
        runs.map(|run| self.build_row(&[&run.key.time.to_string(), &run.key.run_id], self.project_run(run)))
    }

    /// Returns an item for every run. A run without a summary gets a default one.
    pub fn project_runs(&self) -> impl Iterator<Item = (&Run, RunItem)> {
        self.ledger.runs().map(|run| (run, self.project_run(run)))
    }

    fn project_run(&self, run: &Run) -> RunItem {
        let promoted = self.promoted_runs();
        let outcome = run.outcome();
        let earlier_count = promoted.partition_point(|other| other.key < run.key);
        let previous = promoted[..earlier_count].last();
        let promoted_index = (outcome == Outcome::Promoted).then_some(earlier_count);
        RunItem {
            key: run.key.clone(),
            scan: run.scan.clone(),
            summary: truncate_summary(run.summary.clone().unwrap_or_default()),
            outcome,
            ingested_package_count: run.ingested_package_count,
            ingested_finding_count: run.ingested_finding_count,
            id_mismatch_count: run.id_mismatch_count,
            added_count: promoted_index.map(|index| self.change_counts[index].added_count),
            removed_count: promoted_index.map(|index| self.change_counts[index].removed_count),
            is_truncated: promoted_index.is_some_and(|index| self.absence_checker.is_truncated(index)),
            roots_changed: run.summary.is_some()
                && !run.is_change_report()
                && previous.is_some()
                && self.has_different_roots(run, earlier_count - 1),
            scanner_changed: !run.is_change_report()
                && previous.is_some_and(|previous| previous.scan.scanner_version != run.scan.scanner_version),
        }
    }

    /// Compares the roots of `run` with those of the promoted run at `previous_index`.
    fn has_different_roots(&self, run: &Run, previous_index: usize) -> bool {
        let previous = &self.promoted_runs()[previous_index];
        // The agent chooses roots from what is on disk, so its scope is compared instead.
        if let Some(previous_scope) = &previous.coverage.scope
            && let Some(scope) = &run.coverage.scope
        {
            return previous_scope.paths.included != scope.paths.included;
        }
        let previous_roots = self.absence_checker.roots(previous_index);
        previous_roots.symmetric_difference(&run.normalized_roots()).any(|root| !is_transient_root(root))
    }
}

fn truncate_summary(summary: ScanSummary) -> ScanSummary {
    // DynamoDB rejects a map with an empty key.
    let counts = summary.counts.into_iter().filter(|(key, _)| !key.is_empty());
    ScanSummary {
        roots: take_within_budget(ROOTS_BUDGET_BYTES, summary.roots.into_iter(), |root| {
            root.path.len() + root.kind.len()
        })
        .collect(),
        counts: take_within_budget(MAX_FIELD_BYTES, counts, |(key, _)| key.len()).collect(),
        ..summary
    }
}
