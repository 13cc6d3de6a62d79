//! The items of the tables. Each format differs from the previous one only by added fields.

use std::collections::BTreeMap;

use skep_shared::{Text, Time, tables};

use super::{
    coverage::{AccountList, ChangeChecks, CompleteRunScope, HostnameInterval, SkippedPath},
    records::{
        ChunkId, EvidenceKind, FindingRecord, Location, Outcome, PackageCache, PackageRecord, PackageSource, Qualifier,
        RunKey, ScanMetadata, ScanSummary, State,
    },
};
use crate::schema::{Persist, persisted};

pub(crate) const FORMAT_VERSION: u32 = 5;

persisted! {
    struct StreamStatusItem for tables::StreamStatusItem {
        status as "head": StreamStatus,
        writer as "writer": WriterState,
    }
}

persisted! {
    /// In DynamoDB, a status of an earlier format is read with defaults for the attributes that it is missing.
    #[derive(Default)]
    #[serde(default)]
    struct StreamStatus for tables::StreamStatus {
        scan as "scan": ScanMetadata,
        newest_runs as "newest": BTreeMap<Outcome, RunKey>,
        promoted_scan as "promoted_scan": Option<ScanMetadata>,
        last_complete_run as "last_whole_run": Option<RunKey>,
        last_change_at as "last_change_at": Option<Time>,
        lost_roots as "lost_roots": Vec<Text>,
        lost_ecosystems as "lost_ecosystems": Vec<Text>,
        hostname_since as "hostname_since": Option<Time>,
        alternating_hostnames as "alternating_hostnames": Vec<Text>,
        recent_run_count as "recent_runs": u64,
        recent_timeout_count as "recent_time_outs": u64,
        retired_at as "retired_at": Option<Time>,
        finding_count as "findings": u64,
        last_ingested_at as "last_landed": Option<Time>,
        is_out_of_order as "out_of_order": bool,
        partially_ingested_run_count as "incomplete_runs": u64,
        corrupt_chunk_keys as "damaged_parts": Vec<Text>,
        is_over_limit as "over_limit": bool,
        first_complete_run_at as "first_whole_at": Option<Time>,
        skipped_paths as "unread": Vec<SkippedPath>,
        scope as "scope": Option<CompleteRunScope>,
        accounts as "accounts": Option<AccountList>,
        account_removed_at as "account_gone_at": Option<Time>,
        hostname_intervals as "hostnames": Vec<HostnameInterval>,
        incomplete_streak as "incomplete_streak": u64,
        complete_run_times as "whole_run_times": CompleteRunTimes,
        dropped_scans as "dropped_scans": Vec<DroppedScanInterval>,
        missing_diagnostic_count as "missing_diagnostics": u64,
        last_scan_ingested_at as "last_scan_landed": Option<Time>,
        has_change_checks as "has_change_checks": bool,
        recent_change_checks as "change_checks": Option<ChangeChecks>,
        cargo_scanned_since as "cargo_since": Option<Time>,
        cloud_only_file_count as "cloud_only_files": u64,
    }
}

persisted! {
    #[derive(Default)]
    struct CompleteRunTimes for tables::CompleteRunTimes {
        recent_seconds as "recent_seconds": Vec<i64>,
        max_gap_seconds as "max_gap_seconds": i64,
    }
}

persisted! {
    struct DroppedScanInterval for tables::DroppedScanInterval {
        from as "from": Time,
        until as "until": Time,
    }
}

persisted! {
    #[derive(Default)]
    #[serde(default)]
    struct Interruptions for tables::Interruptions {
        last_absent_at as "last_absent_at": Option<Time>,
        resolved_through as "resolved_through": Option<Time>,
        last_download_at as "last_download_at": Option<Time>,
    }
}

persisted! {
    #[derive(Default)]
    #[serde(default)]
    struct WriterState for tables::WriterState {
        is_dirty as "dirty": bool,
        projection_version as "rules": u32,
        ledger_version as "ledger_version": Text,
        chunk_checksum as "parts": ChunkId,
        last_seen_mode as "stamped": bool,
        decision_position as "decisions_read": u64,
        has_pending_alerts as "unannounced": bool,
        rebuild_token as "rebuilt": Text,
    }
}

persisted! {
    struct RunItem for tables::RunItem {
        key as "mark": RunKey,
        scan as "scan": ScanMetadata,
        summary as "summary": ScanSummary,
        outcome as "outcome": Outcome,
        ingested_package_count as "packages_landed": u64,
        ingested_finding_count as "findings_landed": u64,
        id_mismatch_count as "id_mismatches": u64,
        added_count as "added": Option<u64>,
        removed_count as "removed": Option<u64>,
        is_truncated as "short": bool,
        roots_changed as "roots_changed": bool,
        scanner_changed as "scanner_changed": bool,
    }
}

persisted! {
    struct CurrentItem for tables::CurrentItem {
        location as "location": Location,
        records as "records": Vec<PackageRecord>,
    }
}

persisted! {
    struct HistoryItem for tables::HistoryItem {
        location as "location": Location,
        qualifier as "qualifier": Qualifier,
        first_seen as "first_seen": Time,
        last_seen as "last_seen": Option<Time>,
        ended_at as "ended_at": Option<Time>,
        is_present as "present": Option<bool>,
    }
}

persisted! {
    struct SeenTimes for tables::SeenTimes {
        first_seen as "first_seen": Time,
        seen_by_outcomes as "seen_by": Vec<Outcome>,
        last_seen as "last_seen": Option<Time>,
    }
}

persisted! {
    struct PackageItem for tables::PackageItem {
        ecosystem as "ecosystem": Text,
        normalized_name as "normalized_name": Text,
        version as "version": Text,
        state as "state": State,
        seen as "seen": SeenTimes,
        evidence_counts as "evidence": BTreeMap<EvidenceKind, u32>,
        location_count as "locations": u32,
        paths as "paths": Vec<PathItem>,
        owners as "owners": Vec<Text>,
        requests as "requests": Vec<SpecRequest>,
        #[serde(default)]
        titles as "titles": Vec<Text>,
        #[serde(default)]
        has_lifecycle_scripts as "has_lifecycle_scripts": bool,
        qualifier as "qualifier": Qualifier,
        interruptions as "interruptions": Interruptions,
        #[serde(default)]
        catalog_ids as "catalog_ids": Vec<Text>,
    }
}

persisted! {
    struct SpecRequest for tables::SpecRequest {
        requested_spec as "requested_spec": Text,
        state as "state": State,
        seen as "seen": SeenTimes,
        #[serde(default)]
        interruptions as "interruptions": Interruptions,
    }
}

persisted! {
    struct PathItem for tables::PathItem {
        state as "state": State,
        evidence_kind as "kind": EvidenceKind,
        source_file as "source_file": Text,
        project_path as "project_path": Text,
        #[serde(default)]
        package_source as "package_source": Option<PackageSource>,
        #[serde(default)]
        cache as "cache": Option<PackageCache>,
    }
}

persisted! {
    struct FindingItem for tables::FindingItem {
        location as "location": Location,
        finding as "finding": FindingRecord,
        state as "state": State,
        seen as "seen": SeenTimes,
        last_run as "last_run": Option<RunKey>,
    }
}

impl Persist for tables::LastSeenMode {
    type Schema = bool;

    fn to_schema(&self) -> bool {
        *self == Self::On
    }

    fn from_schema(is_on: bool) -> Self {
        if is_on { Self::On } else { Self::Off }
    }
}
