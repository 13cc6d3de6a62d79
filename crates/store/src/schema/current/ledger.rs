//! A stream's ledger, in postcard.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_shared::{EndpointId, RunId, Text, Time, decision, ledger, record, run};

use super::{
    coverage::RunCoverage,
    exceptions::ResolvedPackage,
    records::{ChunkId, FindingRecord, Location, Outcome, PackageRecord, RunKey, ScanMetadata, ScanSummary, StreamId},
};
use crate::schema::{Persist, persisted};

/// `Observations` is a list of blocks when stored, and a plain list when converted from format 1 or 2.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ledger<Observations> {
    pub stream: StreamId,
    pub observations: Observations,
    pub outcome_histories: BTreeMap<Outcome, OutcomeHistory>,
    pub overrides: StreamOverrides,
    pub excluded_chunks: BTreeMap<ChunkId, ExcludedChunk>,
    pub account_removed_at: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Observation {
    pub location: Location,
    pub detail: ObservationDetail,
    pub id_matches: bool,
    pub is_superseded: bool,
}

impl Persist for record::Observation {
    type Schema = Observation;

    fn to_schema(&self) -> Observation {
        Observation {
            location: self.location.to_schema(),
            detail: self.detail.to_schema(),
            id_matches: self.id_matches,
            is_superseded: self.is_superseded,
        }
    }

    fn from_schema(Observation { location, detail, id_matches, is_superseded }: Observation) -> Self {
        let observation = Self::new(Persist::from_schema(location), Persist::from_schema(detail), id_matches);
        if is_superseded { observation.into_superseded() } else { observation }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ObservationDetail {
    Package(PackageRecord),
    Finding(FindingRecord),
}

impl Persist for record::ObservationDetail {
    type Schema = ObservationDetail;

    fn to_schema(&self) -> ObservationDetail {
        match self {
            Self::Package(package) => ObservationDetail::Package(package.to_schema()),
            Self::Finding(finding) => ObservationDetail::Finding(finding.to_schema()),
        }
    }

    fn from_schema(schema: ObservationDetail) -> Self {
        match schema {
            ObservationDetail::Package(package) => Self::Package(Persist::from_schema(package)),
            ObservationDetail::Finding(finding) => Self::Finding(Persist::from_schema(finding)),
        }
    }
}

pub(crate) type RunIndexRanges = tinyvec::TinyVec<[u32; 4]>;

impl Persist for ledger::RunIndexRanges {
    type Schema = RunIndexRanges;

    fn to_schema(&self) -> RunIndexRanges {
        self.0.clone()
    }

    fn from_schema(boundaries: RunIndexRanges) -> Self {
        Self(boundaries)
    }
}

persisted! {
    struct OutcomeHistory for ledger::OutcomeHistory {
        runs as "runs": Vec<Run>,
        ranges_by_observation as "held": Vec<RunIndexRanges>,
    }
}

persisted! {
    struct Run for run::Run {
        key as "mark": RunKey,
        scan as "scan": ScanMetadata,
        summary as "summary": Option<ScanSummary>,
        ingested_package_count as "packages_landed": u64,
        ingested_finding_count as "findings_landed": u64,
        id_mismatch_count as "id_mismatches": u64,
        populated_roots as "reach": Vec<(Text, Text)>,
        ecosystems as "ecosystems": Vec<Text>,
        chunk_ids as "parts": Vec<ChunkId>,
        ingested_at as "landed": Time,
        last_chunk_ingested_at as "last_landed": Time,
        is_void as "is_void": bool,
        is_over_limit as "is_over_limit": bool,
        coverage as "sight": RunCoverage,
    }
}

persisted! {
    struct StreamOverrides for decision::StreamOverrides {
        source_endpoint_ids as "sources": Vec<EndpointId>,
        voided_run_ids as "voided": Vec<RunId>,
        retired_at as "retired_at": Option<Time>,
        accepts_empty as "accepts_empty": bool,
        resolved_packages as "resolved": BTreeMap<ResolvedPackage, Time>,
    }
}

persisted! {
    enum ExcludedChunk for ledger::ExcludedChunk {
        Corrupt as "damaged" { key as "key": Text },
        OverLimit as "no_room" { ingested_at as "landed": Time },
    }
}
