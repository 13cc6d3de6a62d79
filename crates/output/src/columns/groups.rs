//! Groups of columns that several listings share.

macro_rules! stream_columns {
    () => { $crate::columns!(row =>
        "endpoint_id": &*row.stream.endpoint_id,
        "profile": &*row.stream.profile,
        "uid": &row.stream.uid,
    ) };
}

macro_rules! location_columns {
    () => { $crate::columns!(row =>
        "ecosystem": &row.item.location.ecosystem,
        "normalized_name": &row.item.location.normalized_name,
        "version": &row.item.location.version,
        "source_file": &row.item.location.source_file,
    ) };
}

/// The machine's owner and team at `$time`.
macro_rules! owner_columns {
    ($row:ident => $time:expr) => {
        $crate::columns!($row =>
            "owner": { let (owner, _) = $row.find_owner_at($time); owner.to_string() },
            "team": { let (_, team) = $row.find_owner_at($time); team.to_string() },
        )
    };
}

macro_rules! scan_columns {
    ($row:ident => $scan:expr) => {
        $crate::columns!($row =>
            "hostname": &$scan.hostname,
            "username": &$scan.username,
            "os": &$scan.os,
            "arch": &$scan.arch,
            "scanner_name": &$scan.scanner_name,
            "scanner_version": &$scan.scanner_version,
            "schema_version": &$scan.schema_version,
        )
    };
}

macro_rules! coverage_columns {
    ($row:ident => $coverage:expr) => {
        $crate::columns!($row =>
            "causes": $crate::columns::to_list_cell($coverage.gaps.iter().map(|gap| <&str>::from(&gap.kind)).unique()),
            "reasons": $crate::columns::format_list_cell(&$coverage.gaps),
            "standing": $coverage.coverage_status.into_str(),
            "rescan_asked_at": $coverage.rescan_requested_at,
            "change_checks": $coverage.has_change_checks,
        )
    };
}

pub(super) use coverage_columns;
pub(super) use location_columns;
pub(super) use owner_columns;
pub(super) use scan_columns;
pub(super) use stream_columns;
