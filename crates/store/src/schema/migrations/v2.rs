//! The types of format 2 that later formats changed, and their conversion from format 1.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_shared::{EndpointId, RunId, Text, Time};

use super::{
    v1,
    v4::{self, Observation},
};
use crate::schema::current::{
    items,
    ledger::{ExcludedChunk, RunIndexRanges},
    records::{ChunkId, EvidenceKind, Outcome, PackageVersion, RunKey, ScanMetadata, ScanSummary, State, StreamId},
};

#[derive(Deserialize)]
pub(crate) struct Ledger {
    pub stream: StreamId,
    pub observations: Vec<Observation>,
    pub outcome_histories: BTreeMap<Outcome, OutcomeHistory>,
    pub overrides: StreamOverrides,
    pub detections: Vec<v1::Detection>,
    pub excluded_chunks: BTreeMap<ChunkId, ExcludedChunk>,
}

#[derive(Deserialize)]
pub(crate) struct OutcomeHistory {
    pub runs: Vec<Run>,
    pub ranges_by_observation: Vec<RunIndexRanges>,
}

#[derive(Deserialize)]
pub(crate) struct Run {
    pub key: RunKey,
    pub scan: ScanMetadata,
    pub summary: Option<ScanSummary>,
    pub ingested_package_count: u64,
    pub ingested_finding_count: u64,
    pub id_mismatch_count: u64,
    pub populated_roots: Vec<(Text, Text)>,
    pub ecosystems: Vec<Text>,
    pub chunk_ids: Vec<ChunkId>,
    pub ingested_at: Time,
    pub last_chunk_ingested_at: Time,
    pub is_void: bool,
    pub is_over_limit: bool,
}

/// Unchanged in format 3.
#[derive(Deserialize)]
pub(crate) struct StreamOverrides {
    pub source_endpoint_ids: Vec<EndpointId>,
    pub voided_run_ids: Vec<RunId>,
    pub retired_at: Option<Time>,
    pub accepts_empty: bool,
    /// By package and `requested_spec`.
    pub resolved_packages: BTreeMap<(PackageVersion, Option<Text>), Time>,
}

impl From<v1::Ledger> for Ledger {
    fn from(ledger: v1::Ledger) -> Self {
        let upgrade_observation = |v1::Observation { location, detail, id_matches }| Observation {
            location,
            detail,
            id_matches,
            is_superseded: false,
        };
        let upgrade_history = |(outcome, v1::OutcomeHistory { runs, ranges_by_observation })| {
            (outcome, OutcomeHistory { runs: runs.into_iter().map(Into::into).collect(), ranges_by_observation })
        };
        Self {
            stream: ledger.stream,
            observations: ledger.observations.into_iter().map(upgrade_observation).collect(),
            outcome_histories: ledger.outcome_histories.into_iter().map(upgrade_history).collect(),
            overrides: ledger.overrides.into(),
            detections: ledger.detections,
            excluded_chunks: BTreeMap::new(),
        }
    }
}

impl From<v1::StreamOverrides> for StreamOverrides {
    fn from(overrides: v1::StreamOverrides) -> Self {
        let resolved_packages = overrides.resolved_packages.into_iter().map(|(package, time)| ((package, None), time));
        Self {
            source_endpoint_ids: overrides.source_endpoint_ids,
            voided_run_ids: overrides.voided_run_ids,
            retired_at: overrides.retired_at,
            accepts_empty: overrides.accepts_empty,
            resolved_packages: resolved_packages.collect(),
        }
    }
}

impl From<v1::Run> for Run {
    fn from(run: v1::Run) -> Self {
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
            // The closest available value, until the run is evaluated again from raw.
            ingested_at: run.last_chunk_ingested_at,
            last_chunk_ingested_at: run.last_chunk_ingested_at,
            is_void: run.is_void,
            is_over_limit: run.is_over_limit,
        }
    }
}

/// A stream's status item as SQLite stored it.
#[derive(Deserialize)]
pub(crate) enum StatusBlob {
    Endpoints(v1::StreamStatus, AddedStatusFields, items::WriterState),
}

#[derive(Deserialize)]
pub(crate) struct AddedStatusFields {
    last_ingested_at: Option<Time>,
    is_out_of_order: bool,
    partially_ingested_run_count: u64,
    corrupt_chunk_keys: Vec<Text>,
    is_over_limit: bool,
}

impl From<StatusBlob> for items::StreamStatusItem {
    fn from(StatusBlob::Endpoints(v1_status, added, writer): StatusBlob) -> Self {
        let status = items::StreamStatus {
            last_ingested_at: added.last_ingested_at,
            is_out_of_order: added.is_out_of_order,
            partially_ingested_run_count: added.partially_ingested_run_count,
            corrupt_chunk_keys: added.corrupt_chunk_keys,
            is_over_limit: added.is_over_limit,
            ..v1_status.into()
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
    paths: Vec<v4::PathItem>,
    owners: Vec<Text>,
    requests: Vec<SpecRequest>,
    titles: Vec<Text>,
}

/// Unchanged in format 3.
#[derive(Serialize, Deserialize)]
struct SpecRequest {
    requested_spec: Text,
    state: State,
    seen: items::SeenTimes,
}

impl From<PackageItem> for items::PackageItem {
    fn from(item: PackageItem) -> Self {
        let upgrade_request = |SpecRequest { requested_spec, state, seen }| items::SpecRequest {
            requested_spec,
            state,
            seen,
            interruptions: Default::default(),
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
            has_lifecycle_scripts: false,
            qualifier: Default::default(),
            interruptions: Default::default(),
            catalog_ids: Vec::new(),
        }
    }
}
