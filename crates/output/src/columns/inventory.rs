//! The columns of the inventory listings: current state, history, runs, findings, changes, raw, devices and packages.

use serde_json::{Value, json};
use skep_advisories::format_purl;
use skep_query::{ChangeEvent, CurrentRecord, FleetPackage, StreamRow};
use skep_shared::{
    Qualifier, State, Time,
    decision::Device,
    run,
    tables::{FindingItem, HistoryItem, RunItem},
    text::redact_credentials,
};
use skep_store::repositories::{quarantine::QuarantineEntry, raw::RawLine};

use super::{
    Cell, Column, Tabular, concat_columns,
    groups::{location_columns, owner_columns, scan_columns, stream_columns},
    to_list_cell,
};
use crate::columns;

/// Selects a machine's current owner, since no change of owner is later.
const CURRENT_OWNER_TIME: Time = Time(jiff::Timestamp::MAX);

/// A package that is present belongs to the machine's current owner, and any other to its owner at `last_seen_at`.
fn select_owner_time(is_present: bool, last_seen_at: Time) -> Time {
    if is_present { CURRENT_OWNER_TIME } else { last_seen_at }
}

impl Tabular for StreamRow<CurrentRecord> {
    fn columns() -> Vec<Column<Self>> {
        concat_columns([
            stream_columns!(),
            location_columns!(),
            columns!(row =>
                "record_id": &row.item.package.record_id,
                "package_name": &row.item.package.package_name,
                "project_path": &row.item.package.project_path,
                "root_kind": &row.item.package.root_kind,
                "install_scope": &row.item.package.install_scope,
                "package_manager": &row.item.package.package_manager,
                "source_type": &row.item.package.source_type,
                "direct_dependency": &row.item.package.direct_dependency,
                "has_lifecycle_scripts": &row.item.package.has_lifecycle_scripts,
                "lifecycle_scripts": &row.item.package.lifecycle_scripts,
                "confidence": &row.item.package.confidence,
                "requested_spec": &row.item.package.requested_spec,
                "server_name": &row.item.package.server_name,
                "run_id": row.status.last_promoted_run().map(|run| &*run.run_id),
                "scan_time": row.status.promoted_scan.as_ref().map(|scan| scan.scan_time),
                "last_seen": row.status.last_promoted_run().map(|run| run.time),
            ),
            scan_columns!(row => row.status.promoted_scan.as_ref().unwrap_or(&row.status.scan)),
            owner_columns!(row => CURRENT_OWNER_TIME),
            columns!(row =>
                "purl": format_purl(
                    row.item.location.package_with_name_case(&row.item.package.package_name),
                    &Qualifier::from_package(&row.item.location, &row.item.package),
                    &row.item.package.requested_spec,
                ),
                "package_source": row.item.package.package_source.map(|source| source.into_str()),
            ),
        ])
    }
}

impl Tabular for StreamRow<HistoryItem> {
    fn columns() -> Vec<Column<Self>> {
        concat_columns([
            stream_columns!(),
            location_columns!(),
            columns!(row =>
                "first_seen": row.item.first_seen,
                "last_seen": row.item.last_seen(&row.status),
                "ended_at": row.item.ended_at,
                "present": row.item.is_present,
                "hostname": &row.status.scan.hostname,
            ),
            owner_columns!(row => {
                select_owner_time(row.item.is_present == Some(true), row.item.last_seen(&row.status))
            }),
            columns!(row =>
                "purl": format_purl(row.item.location.package(), &row.item.qualifier, ""),
            ),
        ])
    }
}

impl Tabular for StreamRow<RunItem> {
    fn columns() -> Vec<Column<Self>> {
        concat_columns([
            stream_columns!(),
            columns!(row =>
                "run_id": &*row.item.key.run_id,
                "time": row.item.key.time,
                "outcome": row.item.outcome.into_str(),
                "reason": run::format_not_promoted_reason(
                    row.item.outcome,
                    Some(&row.item.summary),
                    row.item.ingested_package_count,
                ),
                "added": &row.item.added_count,
                "removed": &row.item.removed_count,
                "short": &row.item.is_truncated,
                "roots_changed": &row.item.roots_changed,
                "scanner_changed": &row.item.scanner_changed,
                "packages_landed": &row.item.ingested_package_count,
                "findings_landed": &row.item.ingested_finding_count,
                "id_mismatches": &row.item.id_mismatch_count,
                "scan_time": &row.item.scan.scan_time,
                "end_time": &row.item.summary.end_time,
                "record_id": &row.item.summary.record_id,
                "status": &row.item.summary.status,
                "timed_out": &row.item.summary.timed_out,
                "error": &row.item.summary.error,
                "package_records_emitted": &row.item.summary.package_records_emitted,
                "package_records_suppressed": &row.item.summary.package_records_suppressed,
                "findings_emitted": &row.item.summary.findings_emitted,
                "duplicates": &row.item.summary.duplicates,
                "diagnostics_count": &row.item.summary.diagnostics_count,
                "files_considered": &row.item.summary.files_considered,
                "duration_ms": &row.item.summary.duration_ms,
                "http_batches_attempted": &row.item.summary.http_batches_attempted,
                "http_batches_succeeded": &row.item.summary.http_batches_succeeded,
                "http_batches_failed": &row.item.summary.http_batches_failed,
                "http_last_status": &row.item.summary.http_last_status,
                "roots": Value::from_iter(
                    row.item.summary.roots.iter().map(|root| json!({"path": root.path, "kind": root.kind})),
                ),
                "counts": json!(row.item.summary.counts),
            ),
            scan_columns!(row => row.item.scan),
            owner_columns!(row => row.item.key.time),
        ])
    }
}

impl Tabular for StreamRow<FindingItem> {
    fn columns() -> Vec<Column<Self>> {
        concat_columns([
            stream_columns!(),
            columns!(row =>
                "record_id": &row.item.finding.record_id,
                "catalog_id": &row.item.finding.catalog_id,
            ),
            location_columns!(),
            columns!(row =>
                "state": row.item.state.into_str(),
                "first_seen": row.item.seen.first_seen,
                "last_seen": row.item.seen.last_seen(&row.status),
                "run_id": row.item.last_run(&row.status).map(|run| &*run.run_id),
                "finding_type": &row.item.finding.finding_type,
                "severity": &row.item.finding.severity,
                "catalog_name": &row.item.finding.catalog_name,
                "package_name": &row.item.finding.package_name,
                "root_kind": &row.item.finding.root_kind,
                "project_path": &row.item.finding.project_path,
                "source_type": &row.item.finding.source_type,
                "confidence": &row.item.finding.confidence,
                "evidence": &row.item.finding.evidence,
                "hostname": &row.status.scan.hostname,
                "username": &row.status.scan.username,
            ),
            owner_columns!(row => {
                select_owner_time(row.item.state == State::Present, row.item.seen.last_seen(&row.status))
            }),
            columns!(row =>
                "purl": format_purl(
                    row.item.location.package_with_name_case(&row.item.finding.package_name),
                    &Qualifier::default(),
                    "",
                ),
            ),
        ])
    }
}

impl Tabular for StreamRow<ChangeEvent> {
    fn columns() -> Vec<Column<Self>> {
        concat_columns([
            stream_columns!(),
            columns!(row =>
                "time": row.item.run_key.time,
                "change": if row.item.difference.is_added { "added" } else { "removed" },
                "cause": row.item.difference.cause.into_str(),
                "ecosystem": &row.item.difference.location.ecosystem,
                "normalized_name": &row.item.difference.location.normalized_name,
                "version": &row.item.difference.location.version,
                "source_file": &row.item.difference.location.source_file,
                "source_type": &row.item.difference.source_type,
                "run_id": &*row.item.run_key.run_id,
                "previous_run_id": &*row.item.previous_run_id,
                "new_scanner_version": row.item.new_scanner_version.as_ref(),
                "hostname": &row.status.scan.hostname,
            ),
            owner_columns!(row => row.item.run_key.time),
            columns!(row =>
                "purl": format_purl(
                    row.item.difference.location.package(),
                    &row.item.difference.qualifier,
                    &row.item.difference.requested_spec,
                ),
                "arrived_at": row.item.arrived_at,
                "change_id": row.compute_change_id(),
            ),
        ])
    }
}

impl Tabular for RawLine {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "ingest_ts": row.ingest_ts,
            "record_type": row.record.record_type(),
            "record_id": row.record.record_id(),
            "run_id": &**row.record.run_id(),
            "endpoint_id": &**row.record.endpoint_id(),
            "profile": &**row.record.profile(),
            "schema_version": row.record.schema_version(),
            "scanner_version": row.record.scanner_version(),
            "payload": Cell::Text(String::from_utf8_lossy(&row.line)),
        )
    }
}

impl Tabular for Device {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "endpoint_id": &*row.id,
            "hostname": &row.hostname,
            "owner": &row.owner,
            "team": &row.team,
        )
    }
}

impl Tabular for QuarantineEntry {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "ingest_ts": row.ingest_ts,
            "source": &*row.origin.source,
            "line": row.line_number,
            "reason": redact_credentials(&row.reason).into_owned(),
            "text": redact_credentials(&String::from_utf8_lossy(&row.decode_content())).into_owned(),
            "file": &*row.position.0,
        )
    }
}

impl Tabular for FleetPackage {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "ecosystem": &row.ecosystem,
            "normalized_name": row.name.to_lowercase().to_string(),
            "titles": &row.titles,
            "machines": row.endpoint_count,
            "machines_ever": row.all_time_endpoint_count,
            "versions": &row.versions,
            "requested_specs": &row.requested_specs,
            "evidence": to_list_cell(row.evidence.iter().map(|kind| kind.into_str())),
            "has_lifecycle_scripts": row.has_lifecycle_scripts,
            "first_seen": row.first_seen_at,
            "purl": row.purl.as_deref(),
            "package_name": &row.name,
            "launcher": row.launcher.map(|launcher| launcher.into_str()),
            "machines_cached": row.cached_endpoint_count,
        )
    }
}
