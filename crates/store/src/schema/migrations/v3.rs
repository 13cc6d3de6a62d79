//! The types of format 3 that format 4 changed, with their conversions from format 2 and to format 4.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_shared::Time;

use super::{
    v1, v2,
    v4::{self, Observation, OutcomeHistory},
};
use crate::schema::current::{
    coverage::{AccountList, CompleteRunScope, HostnameInterval, SkippedPath},
    exceptions::ResolvedPackage,
    items,
    ledger::{self, ExcludedChunk},
    list_index::{ListEntry, ListEntryFields},
    records::{ChunkId, Outcome, StreamId},
};

/// `Observations` is a list of blocks when decoded, and a plain list when converted from format 2.
#[derive(Deserialize)]
pub(crate) struct Ledger<Observations> {
    stream: StreamId,
    observations: Observations,
    outcome_histories: BTreeMap<Outcome, OutcomeHistory>,
    overrides: v2::StreamOverrides,
    _detections: Vec<v1::Detection>,
    excluded_chunks: BTreeMap<ChunkId, ExcludedChunk>,
    account_removed_at: Option<Time>,
}

impl From<v2::Ledger> for Ledger<Vec<Observation>> {
    fn from(ledger: v2::Ledger) -> Self {
        let upgrade_history = |(outcome, v2::OutcomeHistory { runs, ranges_by_observation })| {
            (outcome, OutcomeHistory { runs: runs.into_iter().map(Into::into).collect(), ranges_by_observation })
        };
        Self {
            stream: ledger.stream,
            observations: ledger.observations,
            outcome_histories: ledger.outcome_histories.into_iter().map(upgrade_history).collect(),
            overrides: ledger.overrides,
            _detections: ledger.detections,
            excluded_chunks: ledger.excluded_chunks,
            account_removed_at: None,
        }
    }
}

impl<Observations> From<Ledger<Observations>> for v4::Ledger<Observations> {
    fn from(ledger: Ledger<Observations>) -> Self {
        Self {
            stream: ledger.stream,
            observations: ledger.observations,
            outcome_histories: ledger.outcome_histories,
            overrides: ledger.overrides.into(),
            excluded_chunks: ledger.excluded_chunks,
            account_removed_at: ledger.account_removed_at,
        }
    }
}

impl From<v2::StreamOverrides> for ledger::StreamOverrides {
    fn from(overrides: v2::StreamOverrides) -> Self {
        let upgrade_resolution = |((package, requested_spec), ingested_through)| {
            (ResolvedPackage { package, requested_spec, qualifier: None }, ingested_through)
        };
        Self {
            source_endpoint_ids: overrides.source_endpoint_ids,
            voided_run_ids: overrides.voided_run_ids,
            retired_at: overrides.retired_at,
            accepts_empty: overrides.accepts_empty,
            resolved_packages: overrides.resolved_packages.into_iter().map(upgrade_resolution).collect(),
        }
    }
}

/// A stream's status item as SQLite stored it.
#[derive(Deserialize)]
pub(crate) enum StatusBlob {
    Endpoints(v1::StreamStatus, v2::AddedStatusFields, AddedStatusFields, items::WriterState),
}

#[derive(Deserialize)]
pub(crate) struct AddedStatusFields {
    first_complete_run_at: Option<Time>,
    skipped_paths: Vec<SkippedPath>,
    scope: Option<CompleteRunScope>,
    accounts: Option<AccountList>,
    account_removed_at: Option<Time>,
    hostname_intervals: Vec<HostnameInterval>,
}

impl From<StatusBlob> for items::StreamStatusItem {
    fn from(StatusBlob::Endpoints(v1_status, added_in_v2, added, writer): StatusBlob) -> Self {
        let Self { status: v2_status, writer } = v2::StatusBlob::Endpoints(v1_status, added_in_v2, writer).into();
        let status = items::StreamStatus {
            first_complete_run_at: added.first_complete_run_at,
            skipped_paths: added.skipped_paths,
            scope: added.scope,
            accounts: added.accounts,
            account_removed_at: added.account_removed_at,
            hostname_intervals: added.hostname_intervals,
            ..v2_status
        };
        Self { status, writer }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PackageItem {
    v2_fields: v2::PackageItem,
    has_lifecycle_scripts: bool,
}

impl From<PackageItem> for items::PackageItem {
    fn from(PackageItem { v2_fields, has_lifecycle_scripts }: PackageItem) -> Self {
        Self { has_lifecycle_scripts, ..v2_fields.into() }
    }
}

/// The only indexes of format 3 that are still read are OSV's, whose names have the registry's letter case. The keys of
/// other indexes contain the release.
pub(crate) fn upgrade_list_entry(fields: ListEntryFields) -> ListEntry {
    ListEntry { fields, has_registry_case: true }
}
