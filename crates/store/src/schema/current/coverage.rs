//! What a run scanned and skipped, as ledgers and stream statuses store it. Change checks are new in format 5, and
//! the rest in format 3.

use skep_shared::{Text, Time, record, run, tables};

use super::records::ChunkId;
use crate::schema::persisted;

persisted! {
    struct RunCoverage for run::RunCoverage {
        ingested_diagnostic_count as "diagnostics_landed": u64,
        skipped_paths as "unread": Vec<SkippedPath>,
        scope as "scope": Option<ScanScope>,
        orphan_chunk_ids as "loose_parts": Vec<ChunkId>,
        change_checks as "change_checks": Option<ChangeChecks>,
        cloud_only_file_count as "cloud_only_files": u64,
    }
}

persisted! {
    struct ChangeChecks for record::ChangeChecks {
        ecosystems as "ecosystems": Vec<Text>,
        periods as "periods": Vec<CheckedPeriod>,
    }
}

persisted! {
    struct CheckedPeriod for record::CheckedPeriod {
        from as "from": Time,
        until as "until": Time,
    }
}

persisted! {
    struct SkippedPath for record::SkippedPath {
        path as "path": Text,
        affected_ecosystems as "may_hide": AffectedEcosystems,
        reason as "reason": Text,
    }
}

persisted! {
    enum AffectedEcosystems for record::AffectedEcosystems {
        All as "anything" {},
        One as "packages" { ecosystem as "ecosystem": Text },
        None as "nothing" {},
    }
}

persisted! {
    struct ScanScope for skep_shared::record::ScanScope {
        paths as "area": PathScope,
        home_directories as "homes": Vec<Text>,
        ecosystems as "ecosystems": Vec<Text>,
        exited_normally as "ended_by_itself": bool,
        accounts as "accounts": Option<Vec<Account>>,
        other_stream_paths as "covered_by_others": Vec<PathScope>,
        rescan_number as "rescan": u64,
        is_narrowed as "is_narrowed": bool,
        dropped_scan_count as "scans_lost": u64,
    }
}

persisted! {
    struct PathScope for skep_shared::record::PathScope {
        included as "covers": Vec<Text>,
        excluded as "left_out": Vec<Text>,
    }
}

persisted! {
    struct Account for skep_shared::record::Account {
        uid as "uid": Text,
        name as "name": Text,
    }
}

persisted! {
    struct CompleteRunScope for tables::CompleteRunScope {
        home_directories as "homes": Vec<Text>,
        unscanned_ecosystems as "not_looked_for": Vec<Text>,
        rescan_number as "rescan": u64,
        is_narrowed as "is_narrowed": bool,
        dropped_scan_count as "scans_lost": u64,
        first_scoped_run_at as "since": Time,
    }
}

persisted! {
    struct AccountList for tables::AccountList {
        accounts as "listed": Vec<Account>,
        first_listed_at as "since": Time,
        last_listed_at as "until": Time,
    }
}

persisted! {
    struct HostnameInterval for tables::HostnameInterval {
        hostname as "name": Text,
        from as "from": Time,
        until as "until": Time,
    }
}
