//! The types of format 4 that format 5 changed, and their conversions to format 5.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_shared::{Text, Time, record::CHANGE_REPORT_STATUS};

use super::{v1, v2, v3};
use crate::schema::current::{
    alerted_rows::{self, OpenRowKey},
    coverage::{self, ScanScope, SkippedPath},
    items,
    ledger::{self, ExcludedChunk, RunIndexRanges, StreamOverrides},
    records::{self, ChunkId, EvidenceKind, FindingRecord, Location, Outcome, Qualifier, State, StreamId},
};

/// `Observations` is a list of blocks when decoded, and a plain list when converted from format 2.
#[derive(Deserialize)]
pub(crate) struct Ledger<Observations> {
    pub stream: StreamId,
    pub observations: Observations,
    pub outcome_histories: BTreeMap<Outcome, OutcomeHistory>,
    pub overrides: StreamOverrides,
    pub excluded_chunks: BTreeMap<ChunkId, ExcludedChunk>,
    pub account_removed_at: Option<Time>,
}

/// Unchanged since format 3.
#[derive(Deserialize)]
pub(crate) struct OutcomeHistory {
    pub runs: Vec<Run>,
    pub ranges_by_observation: Vec<RunIndexRanges>,
}

#[derive(Deserialize)]
pub(crate) struct Run {
    v2_fields: v2::Run,
    coverage: RunCoverage,
}

#[derive(Default, Deserialize)]
struct RunCoverage {
    ingested_diagnostic_count: u64,
    skipped_paths: Vec<SkippedPath>,
    scope: Option<ScanScope>,
    orphan_chunk_ids: Vec<ChunkId>,
}

/// Unchanged since format 2.
#[derive(Deserialize)]
pub(crate) struct Observation {
    pub location: Location,
    pub detail: ObservationDetail,
    pub id_matches: bool,
    pub is_superseded: bool,
}

/// Unchanged since format 1.
#[derive(Deserialize)]
pub(crate) enum ObservationDetail {
    Package(PackageRecord),
    Finding(FindingRecord),
}

#[derive(Deserialize)]
pub(crate) struct PackageRecord {
    record_id: Text,
    package_name: Text,
    project_path: Text,
    root_kind: Text,
    install_scope: Text,
    package_manager: Text,
    source_type: Text,
    direct_dependency: Option<bool>,
    has_lifecycle_scripts: bool,
    lifecycle_scripts: Vec<Text>,
    confidence: Text,
    requested_spec: Text,
    server_name: Text,
}

impl<Observations> From<Ledger<Observations>> for ledger::Ledger<Observations> {
    fn from(ledger: Ledger<Observations>) -> Self {
        let upgrade_history = |(outcome, OutcomeHistory { runs, ranges_by_observation })| {
            let runs = runs.into_iter().map(Into::into).collect();
            (outcome, ledger::OutcomeHistory { runs, ranges_by_observation })
        };
        Self {
            stream: ledger.stream,
            observations: ledger.observations,
            outcome_histories: ledger.outcome_histories.into_iter().map(upgrade_history).collect(),
            overrides: ledger.overrides,
            excluded_chunks: ledger.excluded_chunks,
            account_removed_at: ledger.account_removed_at,
        }
    }
}

impl From<v2::Run> for Run {
    fn from(v2_fields: v2::Run) -> Self {
        Self { v2_fields, coverage: RunCoverage::default() }
    }
}

impl From<Run> for ledger::Run {
    fn from(Run { v2_fields: mut run, coverage }: Run) -> Self {
        // Format 4 has a change report among the partial runs. It must stay there until it is evaluated again from raw.
        if let Some(summary) = &mut run.summary
            && summary.status == CHANGE_REPORT_STATUS
        {
            summary.status = "unknown".into();
        }
        Self {
            key: run.key,
            scan: run.scan,
            summary: run.summary,
            ingested_package_count: run.ingested_package_count,
            ingested_finding_count: run.ingested_finding_count,
            id_mismatch_count: run.id_mismatch_count,
            populated_roots: run.populated_roots,
            ecosystems: run.ecosystems,
            chunk_ids: run.chunk_ids,
            ingested_at: run.ingested_at,
            last_chunk_ingested_at: run.last_chunk_ingested_at,
            is_void: run.is_void,
            is_over_limit: run.is_over_limit,
            coverage: coverage::RunCoverage {
                ingested_diagnostic_count: coverage.ingested_diagnostic_count,
                skipped_paths: coverage.skipped_paths,
                scope: coverage.scope,
                orphan_chunk_ids: coverage.orphan_chunk_ids,
                change_checks: None,
                cloud_only_file_count: 0,
            },
        }
    }
}

impl From<Observation> for ledger::Observation {
    fn from(Observation { location, detail, id_matches, is_superseded }: Observation) -> Self {
        let detail = match detail {
            ObservationDetail::Package(package) => ledger::ObservationDetail::Package(package.into()),
            ObservationDetail::Finding(finding) => ledger::ObservationDetail::Finding(finding),
        };
        Self { location, detail, id_matches, is_superseded }
    }
}

impl From<PackageRecord> for records::PackageRecord {
    fn from(package: PackageRecord) -> Self {
        Self {
            record_id: package.record_id,
            package_name: package.package_name,
            project_path: package.project_path,
            root_kind: package.root_kind,
            install_scope: package.install_scope,
            package_manager: package.package_manager,
            source_type: package.source_type,
            direct_dependency: package.direct_dependency,
            has_lifecycle_scripts: package.has_lifecycle_scripts,
            lifecycle_scripts: package.lifecycle_scripts,
            confidence: package.confidence,
            requested_spec: package.requested_spec,
            server_name: package.server_name,
            package_source: None,
            download_time: None,
        }
    }
}

/// A stream's status item as SQLite stored it.
#[derive(Deserialize)]
pub(crate) enum StatusBlob {
    Endpoints(v1::StreamStatus, v2::AddedStatusFields, v3::AddedStatusFields, AddedStatusFields, items::WriterState),
}

#[derive(Deserialize)]
pub(crate) struct AddedStatusFields {
    incomplete_streak: u64,
    complete_run_times: items::CompleteRunTimes,
    dropped_scans: Vec<items::DroppedScanInterval>,
    missing_diagnostic_count: u64,
}

impl From<StatusBlob> for items::StreamStatusItem {
    fn from(StatusBlob::Endpoints(v1_status, added_in_v2, added_in_v3, added, writer): StatusBlob) -> Self {
        let Self { status: v3_status, writer } =
            v3::StatusBlob::Endpoints(v1_status, added_in_v2, added_in_v3, writer).into();
        let status = items::StreamStatus {
            incomplete_streak: added.incomplete_streak,
            complete_run_times: added.complete_run_times,
            dropped_scans: added.dropped_scans,
            missing_diagnostic_count: added.missing_diagnostic_count,
            ..v3_status
        };
        Self { status, writer }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PackageItem {
    ecosystem: Text,
    normalized_name: Text,
    version: Text,
    state: State,
    seen: items::SeenTimes,
    evidence_counts: BTreeMap<EvidenceKind, u32>,
    location_count: u32,
    paths: Vec<PathItem>,
    owners: Vec<Text>,
    requests: Vec<SpecRequest>,
    titles: Vec<Text>,
    has_lifecycle_scripts: bool,
    qualifier: Qualifier,
    interruptions: Interruptions,
    catalog_ids: Vec<Text>,
}

/// Unchanged since format 2.
#[derive(Serialize, Deserialize)]
pub(crate) struct PathItem {
    state: State,
    evidence_kind: EvidenceKind,
    source_file: Text,
    project_path: Text,
}

#[derive(Serialize, Deserialize)]
struct SpecRequest {
    requested_spec: Text,
    state: State,
    seen: items::SeenTimes,
    interruptions: Interruptions,
}

#[derive(Serialize, Deserialize)]
struct Interruptions {
    last_absent_at: Option<Time>,
    resolved_through: Option<Time>,
}

impl From<PackageItem> for items::PackageItem {
    fn from(item: PackageItem) -> Self {
        let upgrade_request = |SpecRequest { requested_spec, state, seen, interruptions }| items::SpecRequest {
            requested_spec,
            state,
            seen,
            interruptions: interruptions.into(),
        };
        Self {
            ecosystem: item.ecosystem,
            normalized_name: item.normalized_name,
            version: item.version,
            state: item.state,
            seen: item.seen,
            evidence_counts: item.evidence_counts,
            location_count: item.location_count,
            paths: item.paths.into_iter().map(Into::into).collect(),
            owners: item.owners,
            requests: item.requests.into_iter().map(upgrade_request).collect(),
            titles: item.titles,
            has_lifecycle_scripts: item.has_lifecycle_scripts,
            qualifier: item.qualifier,
            interruptions: item.interruptions.into(),
            catalog_ids: item.catalog_ids,
        }
    }
}

impl From<PathItem> for items::PathItem {
    fn from(PathItem { state, evidence_kind, source_file, project_path }: PathItem) -> Self {
        Self { state, evidence_kind, source_file, project_path, package_source: None, cache: None }
    }
}

impl From<Interruptions> for items::Interruptions {
    fn from(Interruptions { last_absent_at, resolved_through }: Interruptions) -> Self {
        Self { last_absent_at, resolved_through, last_download_at: None }
    }
}

#[derive(Deserialize)]
pub(crate) struct AlertedRows {
    generation: u64,
    rows: BTreeMap<OpenRowKey, RowStrength>,
}

#[derive(Deserialize)]
struct RowStrength {
    is_certain: bool,
    highest_rank: u32,
    current_rank: u32,
    last_seen: Time,
    interruptions: Interruptions,
}

impl From<AlertedRows> for alerted_rows::AlertedRows {
    fn from(AlertedRows { generation, rows }: AlertedRows) -> Self {
        Self { generation, rows: rows.into_iter().map(|(key, strength)| (key, strength.into())).collect() }
    }
}

impl From<RowStrength> for alerted_rows::RowStrength {
    fn from(strength: RowStrength) -> Self {
        // Format 5 gives rank 2 to cached evidence, and rank 3 to installed and configured evidence.
        let upgrade_rank = |rank| if rank == 2 { 3 } else { rank };
        Self {
            is_certain: strength.is_certain,
            highest_rank: upgrade_rank(strength.highest_rank),
            current_rank: upgrade_rank(strength.current_rank),
            last_seen: strength.last_seen,
            interruptions: strength.interruptions.into(),
        }
    }
}
