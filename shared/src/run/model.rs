//! [`Run`]: the metadata of an assembled run, as a ledger stores it.

use std::{collections::BTreeSet, sync::Arc};

use super::{ChunkId, Outcome};
use crate::{
    RunId, Text, Time,
    naming::CARGO_ECOSYSTEM,
    path,
    record::{CHANGE_REPORT_STATUS, ChangeChecks, ScanMetadata, ScanScope, ScanSummary, SkippedPath},
};

/// The sort key of a run within its stream.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunKey {
    /// `reported_time`, or the ingest time if `reported_time` was in the future.
    pub time: Time,
    /// The run's `end_time`, or its `scan_time` if it has no summary.
    pub reported_time: Time,
    pub run_id: RunId,
}

/// The metadata of a run: everything except its packages and findings.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub key: RunKey,
    pub scan: ScanMetadata,
    pub summary: Option<ScanSummary>,
    pub ingested_package_count: u64,
    pub ingested_finding_count: u64,
    pub id_mismatch_count: u64,
    /// The sorted pairs of a normalized root and an ecosystem for which the run has a package under that root.
    pub populated_roots: Vec<(Text, Text)>,
    /// The ecosystems of the run's packages.
    pub ecosystems: BTreeSet<Text>,
    pub chunk_ids: Vec<ChunkId>,
    /// The time at which the last new package or finding was ingested or, if the run has none, its first chunk.
    /// Duplicate records do not change it.
    pub ingested_at: Time,
    pub last_chunk_ingested_at: Time,
    pub is_void: bool,
    /// The run exceeds [`crate::limits::IngestLimits::run_records`], so some records were omitted.
    pub is_over_limit: bool,
    pub coverage: RunCoverage,
}

/// What a run covered, according to its diagnostics and its scope record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunCoverage {
    pub ingested_diagnostic_count: u64,
    pub skipped_paths: Vec<SkippedPath>,
    pub scope: Option<Arc<ScanScope>>,
    /// The chunks outside the run's key prefix that contained diagnostics of the run.
    pub orphan_chunk_ids: Vec<ChunkId>,
    /// `None` if the sender runs no change checks.
    pub change_checks: Option<ChangeChecks>,
    /// The number of manifests and directories that the run did not read because they are only in the cloud.
    pub cloud_only_file_count: u64,
}

/// Returns `true` if `root` is a default root only while a cache contains it, as each of uv's environments is.
pub fn is_transient_root(root: &str) -> bool {
    root.contains("/.cache/uv/")
}

impl Run {
    pub fn outcome(&self) -> Outcome {
        if self.is_void {
            return Outcome::Void;
        }
        match Outcome::classify(self.summary.as_ref(), self.ingested_package_count) {
            Outcome::Promoted | Outcome::ChangeReport | Outcome::Waiting if self.is_over_limit => Outcome::Inconsistent,
            outcome => outcome,
        }
    }

    /// Returns `true` if the run was sent as a change report, whatever its outcome.
    pub fn is_change_report(&self) -> bool {
        self.summary.as_ref().is_some_and(|summary| summary.status == CHANGE_REPORT_STATUS)
    }

    /// Returns `true` if this scan is late enough to show the removal of what `observing_run` found. A change report can
    /// be sent after a scan in progress has read the same directory, so the scan must have started after it.
    pub fn is_later_than(&self, observing_run: &Self) -> bool {
        self.key.time > observing_run.key.time
            && !(observing_run.is_change_report() && self.is_in_progress_at(observing_run.key.time))
    }

    pub fn is_in_progress_at(&self, time: Time) -> bool {
        (self.scan.scan_time..=self.key.time).contains(&time)
    }

    /// Returns `true` if an agent with collectors sent the run. Only such an agent lists Cargo in its scope record.
    pub fn has_collectors(&self) -> bool {
        self.coverage.scope.as_ref().is_some_and(|scope| scope.ecosystems.contains(CARGO_ECOSYSTEM))
            || self.is_change_report()
    }

    pub fn normalized_roots(&self) -> BTreeSet<Text> {
        self.summary
            .iter()
            .flat_map(|summary| &summary.roots)
            .map(|root| path::normalize_path(&root.path).into())
            .collect()
    }

    /// Returns `true` if the summary, and every package and finding that it counts, has been ingested.
    pub fn is_fully_ingested(&self) -> bool {
        self.summary.as_ref().is_some_and(|summary| {
            self.ingested_package_count >= summary.package_records_emitted
                && self.ingested_finding_count >= summary.findings_emitted
        })
    }

    /// Estimates the size of the run in a ledger.
    pub fn size_bytes(&self) -> usize {
        let root_sizes = self
            .populated_roots
            .iter()
            .map(|(root, ecosystem)| size_of::<(Text, Text)>() + root.len() + ecosystem.len());
        self.key.run_id.len()
            + self.scan.size_bytes()
            + self.summary.as_ref().map_or(0, ScanSummary::size_bytes)
            + root_sizes.sum::<usize>()
            + self.ecosystems.iter().map(|ecosystem| size_of::<Text>() + ecosystem.len()).sum::<usize>()
            + size_of_val(&*self.chunk_ids)
            + self.coverage.skipped_paths.iter().map(SkippedPath::size_bytes).sum::<usize>()
            + self.coverage.scope.as_deref().map_or(0, ScanScope::size_bytes)
            + self.coverage.change_checks.as_ref().map_or(0, |checks| {
                size_of_val(&*checks.periods) + checks.ecosystems.iter().map(Text::len).sum::<usize>()
            })
    }

    /// Returns the number of diagnostics that the summary reports.
    pub fn diagnostics_count(&self) -> u64 {
        self.summary.as_ref().map_or(0, |summary| summary.diagnostics_count)
    }

    pub fn is_missing_diagnostics(&self) -> bool {
        self.coverage.ingested_diagnostic_count < self.diagnostics_count()
    }

    /// Returns the scope record if the run confirms it: the scanner exited normally and no diagnostics are missing.
    pub fn verified_scope(&self) -> Option<&ScanScope> {
        self.coverage.scope.as_deref().filter(|scope| scope.exited_normally && !self.is_missing_diagnostics())
    }

    /// Returns `true` if the normalized path `file` is at or under one of the run's skipped paths.
    pub fn has_skipped_path(&self, file: &str) -> bool {
        self.coverage.skipped_paths.iter().any(|skipped| path::contains_path(&skipped.path, file))
    }

    pub fn files_considered(&self) -> u64 {
        self.summary.as_ref().map_or(0, |summary| summary.files_considered)
    }
}
