//! The status item of a stream: a summary of its runs, and the progress of its writer. Each stream has exactly one.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    sync::Arc,
};

use super::HostnameInterval;
use crate::{
    Outcome, Text, Time,
    limits::IngestLimits,
    path,
    record::{Account, ChangeChecks, ScanMetadata, SkippedPath},
    run::{ChunkId, RunKey},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamStatusItem {
    pub status: Arc<StreamStatus>,
    pub writer: WriterState,
}

/// A summary of a stream's runs. It has default values until the first run is written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamStatus {
    /// The metadata of the newest run.
    pub scan: ScanMetadata,
    /// The newest run of each outcome.
    pub newest_runs: BTreeMap<Outcome, RunKey>,
    pub promoted_scan: Option<ScanMetadata>,
    /// The newest promoted run that is not truncated, and is not unexpectedly empty.
    pub last_complete_run: Option<RunKey>,
    /// The time of the newest promoted run that added or removed a location.
    pub last_change_at: Option<Time>,
    /// The roots and ecosystems that any of the five previous promoted runs had, and the newest does not.
    pub lost_roots: Vec<Text>,
    pub lost_ecosystems: Vec<Text>,
    /// The time since which every run has had the current hostname.
    pub hostname_since: Option<Time>,
    /// Hostnames that alternate in recent runs, which happens when two machines share an id.
    pub alternating_hostnames: Vec<Text>,
    /// The number of recent runs that were examined, and the number of those that timed out.
    pub recent_run_count: u64,
    pub recent_timeout_count: u64,
    /// Set while the stream is retired.
    pub retired_at: Option<Time>,
    /// The number of finding rows, so that a listing can skip a stream with none.
    pub finding_count: u64,
    /// The latest ingest time of any run. `None` in a status of projection version 1.
    pub last_ingested_at: Option<Time>,
    /// The last ingested run is older than a run that was ingested well before it, because of a late upload or a slow
    /// clock.
    pub is_out_of_order: bool,
    /// The number of runs that are missing their summary, or records that the summary counts.
    pub partially_ingested_run_count: u64,
    /// The object keys of the first few raw chunks that cannot be read.
    pub corrupt_chunk_keys: Vec<Text>,
    /// Some records exceed an ingest limit, and so are in no table.
    pub is_over_limit: bool,
    pub first_complete_run_at: Option<Time>,
    /// The paths that the last complete run or the newest scan skipped, and that may contain a package.
    pub skipped_paths: Vec<SkippedPath>,
    /// The scope of the last complete run, if that run has a verified scope record.
    pub scope: Option<CompleteRunScope>,
    pub accounts: Option<AccountList>,
    /// See [`super::find_account_removal_time`].
    pub account_removed_at: Option<Time>,
    pub hostname_intervals: Vec<HostnameInterval>,
    /// The number of scans since the last complete run, excluding void runs.
    pub incomplete_streak: u64,
    pub complete_run_times: CompleteRunTimes,
    /// Oldest first.
    pub dropped_scans: Vec<DroppedScanInterval>,
    /// The number of diagnostics that the last complete run reports, but that have not been ingested.
    pub missing_diagnostic_count: u64,
    /// Like `last_ingested_at`, but without change reports.
    pub last_scan_ingested_at: Option<Time>,
    /// The newest scope record says that the agent runs change checks.
    pub has_change_checks: bool,
    /// The ecosystems of the newest change checks, and the most recent periods in which all of them were checked.
    pub recent_change_checks: Option<ChangeChecks>,
    /// The time since which every complete run has looked for crates.
    pub cargo_scanned_since: Option<Time>,
    /// See [`crate::run::RunCoverage::cloud_only_file_count`]. It is that of the last complete run.
    pub cloud_only_file_count: u64,
}

/// A summary of the times of a stream's complete runs. For most windows, it determines whether the window contains one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CompleteRunTimes {
    /// The times of the most recent complete runs, in Unix seconds, newest first.
    pub recent_seconds: Vec<i64>,
    /// The longest interval between two consecutive complete runs.
    pub max_gap_seconds: i64,
}

/// An interval that contains scans which the agent dropped without uploading. The agent reported the loss at `until`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DroppedScanInterval {
    pub from: Time,
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CompleteRunScope {
    pub home_directories: Vec<Text>,
    /// The members of [`crate::naming::SCANNED_ECOSYSTEMS`] that the run's scanner does not support.
    pub unscanned_ecosystems: Vec<Text>,
    /// The number of the last rescan request that the agent has executed, or 0.
    pub rescan_number: u64,
    /// See [`crate::record::ScanScope::is_narrowed`].
    pub is_narrowed: bool,
    pub dropped_scan_count: u64,
    /// The time of the stream's first complete run with a verified scope record.
    pub first_scoped_run_at: Time,
}

/// The bookkeeping of `promote`. Readers use it to determine whether a stream's items are up to date.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WriterState {
    /// The stream's items may not match its ledger.
    pub is_dirty: bool,
    /// The [`PROJECTION_VERSION`] of the items, or 0 if none have been written.
    pub projection_version: u32,
    /// The version of the ledger that the items were projected from.
    pub ledger_version: Text,
    /// The [`ChunkId::compute_checksum`] of the chunks that the ledger has processed.
    pub chunk_checksum: ChunkId,
    pub last_seen_mode: LastSeenMode,
    /// The number of the last decision that the items reflect.
    pub decision_position: u64,
    /// The stream's packages have not yet been compared with the machine's alerted rows.
    pub has_pending_alerts: bool,
    /// The token of the last rebuild, from which the requester can tell that the rebuild has finished.
    pub rebuild_token: Text,
}

/// The version of the logic that computes items from raw records. Incrementing it causes every stream to be projected
/// again automatically.
pub const PROJECTION_VERSION: u32 = 5;

/// The first [`PROJECTION_VERSION`] whose items have all that an alert comparison needs, and whose alerted rows are stored.
const FIRST_PROJECTION_VERSION_WITH_ALERTED_ROWS: u32 = 4;

/// Controls whether an open history item stores its own `last_seen`, and so is rewritten after every run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LastSeenMode {
    #[default]
    Off,
    On,
}

impl StreamStatusItem {
    /// Returns a copy with `is_dirty` set, as it is stored while a lease is held.
    pub fn to_dirty(&self) -> Self {
        Self { status: self.status.clone(), writer: WriterState { is_dirty: true, ..self.writer.clone() } }
    }
}

/// Returns `true` if the machine with `statuses` cannot have another stream.
pub fn is_stream_limit_reached<'a>(statuses: impl Iterator<Item = &'a StreamStatus>, limits: &IngestLimits) -> bool {
    statuses.filter(|status| status.retired_at.is_none()).count() >= limits.max_streams_per_endpoint
}

impl WriterState {
    /// Returns `true` if the stream has ever been committed.
    pub fn is_written(&self) -> bool {
        !self.ledger_version.is_empty()
    }

    pub fn is_projection_outdated(&self) -> bool {
        self.is_written() && self.projection_version < PROJECTION_VERSION
    }

    /// Returns `true` if the stream was written by release 0.3.0 or earlier, which kept no record of alerted rows.
    pub fn predates_alerted_rows(&self) -> bool {
        self.is_written() && self.projection_version < FIRST_PROJECTION_VERSION_WITH_ALERTED_ROWS
    }

    /// Returns `true` if the stream's items are being written, or must be projected again.
    pub fn is_updating(&self) -> bool {
        self.is_dirty || self.is_projection_outdated()
    }
}

impl StreamStatus {
    /// Returns whether `window` contains a complete run, to the second, or `None` if only the ledger can determine
    /// that.
    pub fn has_complete_run_in(&self, window: &RangeInclusive<Time>) -> Option<bool> {
        let CompleteRunTimes { recent_seconds, max_gap_seconds } = &self.complete_run_times;
        let [start, end] = [window.start(), window.end()].map(|time| time.0.as_second());
        let Some(first_run) = self.first_complete_run_at else { return Some(false) };
        let Some(&oldest_recent) = recent_seconds.last() else { return Some(false) };
        let first_run = first_run.0.as_second();
        if recent_seconds.iter().chain([&first_run]).any(|second| (start..=end).contains(second)) {
            Some(true)
        } else if end < first_run || oldest_recent < start {
            Some(false)
        } else {
            (end - start >= *max_gap_seconds).then_some(true)
        }
    }

    /// Returns `true` if `path` is at or under `directory`. Both must be normalized. A leading `~` in `directory`
    /// matches any home directory.
    pub fn is_path_under(&self, directory: &str, path: &str) -> bool {
        let is_under_home = |home: &str| {
            path::contains_path(home, path) && path::contains_path(directory, &format!("~{}", &path[home.len()..]))
        };
        let reported_homes = self.scope.iter().flat_map(|scope| &scope.home_directories).map(Text::as_str);
        // Without a scope record, the home directory can only be inferred from the username in the path.
        let infer_home =
            || if self.scope.is_none() { path::find_directory_named(path, &self.scan.username) } else { None };
        path::contains_path(directory, path)
            || reported_homes.chain(path::find_home_directory(path).or_else(infer_home)).any(is_under_home)
    }

    pub fn last_promoted_run(&self) -> Option<&RunKey> {
        self.newest_runs.get(&Outcome::Promoted)
    }

    /// Returns the newest run of each outcome, except the newest change report.
    pub fn newest_scans(&self) -> impl Iterator<Item = (Outcome, &RunKey)> {
        self.newest_runs.iter().map(|(&outcome, run)| (outcome, run)).filter(|(outcome, _)| outcome.is_scan())
    }

    /// Returns the newest run that is not a change report.
    pub fn last_scan(&self) -> Option<(Outcome, &RunKey)> {
        self.newest_scans().max_by_key(|&(_, run)| run)
    }
}

/// The accounts that a stream's newest scope record lists.
#[derive(Clone, Debug, PartialEq)]
pub struct AccountList {
    pub accounts: BTreeSet<Account>,
    /// The times of the first and the last run in the latest series of runs that list exactly `accounts`.
    pub first_listed_at: Time,
    pub last_listed_at: Time,
}
