//! Compares the chunk keys in raw with the tables, to find chunks that have no promote request.
//!
//! A stream status contains a checksum of the ids of the chunks in its ledger. An audit therefore usually needs one
//! listing per machine, and reads no chunk and no ledger. Nothing here writes to the store.

use std::collections::{BTreeMap, BTreeSet};

use skep_query::{QueryFilter, QueryService};
use skep_shared::{StreamId, limits::INGEST_LIMITS, run::ChunkId, tables, tables::StreamStatusItem};
use skep_store::{
    HealthIssue, PromoteRequest, Result, Store, keys,
    keys::{ChunkKey, StreamPrefix},
};

pub struct RawAudit {
    store: Store,
    /// Each stream and its status, under every stream prefix of raw that can contain its runs.
    statuses_by_prefix: BTreeMap<String, (StreamId, StreamStatusItem)>,
}

/// The result of auditing one machine's prefix.
#[derive(Default)]
pub struct EndpointAuditResult {
    pub unprojected_streams: Vec<UnprojectedStream>,
    /// The machine has a problem that a promote request does not repair, and that can be resolved at any time.
    pub needs_recheck: bool,
    /// The prefixes of the runs that have all their records.
    pub complete_run_prefixes: BTreeSet<String>,
    /// See [`keys::is_misplaced_chunk`].
    pub misplaced_keys: Vec<String>,
}

/// A stream whose raw is not reflected in the tables. Its promotion may be in progress.
pub struct UnprojectedStream {
    pub prefix: StreamPrefix,
    pub example_key: ChunkKey,
    /// The chunks that are missing from the ledger. Empty if only the tables are out of date.
    pub missing_chunks: Vec<ChunkKey>,
}

/// The combined results of several machines.
#[derive(Default)]
pub(crate) struct AuditTotals {
    pub unprojected_streams: Vec<UnprojectedStream>,
    pub misplaced_keys: Vec<String>,
    /// The machines that are not reconciled.
    pub recheck_prefixes: BTreeSet<String>,
    /// The machines that were skipped because the deadline had passed.
    pub deferred_prefixes: Vec<String>,
}

impl EndpointAuditResult {
    pub(crate) fn is_reconciled(&self) -> bool {
        self.unprojected_streams.is_empty() && !self.needs_recheck
    }
}

impl UnprojectedStream {
    pub(crate) fn to_promote_request(&self) -> PromoteRequest {
        PromoteRequest::from_prefix(self.prefix.clone())
    }
}

impl AuditTotals {
    pub fn add_result(&mut self, endpoint_prefix: String, result: EndpointAuditResult) {
        if !result.is_reconciled() {
            self.recheck_prefixes.insert(endpoint_prefix);
        }
        self.unprojected_streams.extend(result.unprojected_streams);
        self.misplaced_keys.extend(result.misplaced_keys);
    }

    pub fn build_misplaced_issue(&self) -> Option<HealthIssue> {
        let example = self.misplaced_keys.first()?.clone();
        Some(HealthIssue::MisplacedChunks { count: self.misplaced_keys.len() as u64, example })
    }
}

impl RawAudit {
    pub async fn load(query_service: &QueryService) -> Result<Self> {
        let store = query_service.store().clone();
        let filter = QueryFilter::default();
        let (statuses, decisions) =
            futures::try_join!(query_service.list_statuses(&filter), store.decisions.load_state())?;
        let mut statuses_by_prefix = BTreeMap::new();
        for (stream, status) in statuses {
            let mut source_endpoint_ids = decisions.devices.inventory.list_source_endpoint_ids(&stream.endpoint_id);
            if source_endpoint_ids.is_empty() {
                source_endpoint_ids.insert(stream.endpoint_id.clone());
            }
            for prefix in keys::format_source_prefixes(&stream, &source_endpoint_ids) {
                statuses_by_prefix.insert(prefix.to_string(), ((*stream).clone(), status.clone()));
            }
        }
        Ok(Self { store, statuses_by_prefix })
    }

    /// Lists an endpoint prefix and a request for each stream whose status shows an unfinished update or pending alerts.
    pub fn list_catch_up_requests(&self) -> impl Iterator<Item = (String, PromoteRequest)> {
        let unfinished_streams: BTreeSet<&StreamId> = self
            .statuses_by_prefix
            .values()
            .filter(|(_, status)| status.writer.is_updating() || status.writer.has_pending_alerts)
            .map(|(stream, _)| stream)
            .collect();
        unfinished_streams.into_iter().map(|stream| {
            (keys::format_endpoint_prefix(&stream.endpoint_id), PromoteRequest::from_stream(stream.clone()))
        })
    }

    /// Returns `true` if any stream with a status has its runs under `endpoint_prefix`.
    pub fn has_endpoint_prefix(&self, endpoint_prefix: &str) -> bool {
        self.statuses_under_prefix(endpoint_prefix).next().is_some()
    }

    /// Audits the raw objects under `endpoint_prefix`.
    pub async fn audit_endpoint(&self, endpoint_prefix: &str) -> Result<EndpointAuditResult> {
        let object_keys = self.store.objects.list_keys(endpoint_prefix).await?;
        let chunk_keys: Vec<_> =
            object_keys.iter().filter_map(|key| ChunkKey::parse(key)).filter(ChunkKey::is_in_stream).collect();
        let misplaced_keys: Vec<_> = object_keys.into_iter().filter(|key| keys::is_misplaced_chunk(key)).collect();
        let statuses = self.statuses_under_prefix(endpoint_prefix).map(|item| &*item.status);
        let is_at_stream_limit = tables::is_stream_limit_reached(statuses, &INGEST_LIMITS);
        let mut result = EndpointAuditResult {
            needs_recheck: is_at_stream_limit || !misplaced_keys.is_empty(),
            misplaced_keys,
            ..EndpointAuditResult::default()
        };
        for stream_keys in chunk_keys.chunk_by(|left, right| left.stream_prefix() == right.stream_prefix()) {
            let first_key = &stream_keys[0];
            let Ok(prefix) = StreamPrefix::try_from(first_key.stream_prefix().to_owned()) else { continue };
            let missing_chunks = match self.statuses_by_prefix.get(&*prefix) {
                Some((stream, status)) => self.find_missing_chunks(stream, status, stream_keys, &mut result).await?,
                // The stream is never projected, and every query already reports the limit for this machine.
                None if is_at_stream_limit => None,
                None => Some(stream_keys.to_vec()),
            };
            if let Some(missing_chunks) = missing_chunks {
                let example_key = missing_chunks.first().unwrap_or(first_key).clone();
                result.unprojected_streams.push(UnprojectedStream { prefix, example_key, missing_chunks });
            }
        }
        Ok(result)
    }

    /// Returns those of `keys` that are missing from the ledger of `stream`, or `None` if the tables reflect all `keys`.
    ///
    /// Also updates `result.needs_recheck` and `result.complete_run_prefixes`.
    async fn find_missing_chunks(
        &self,
        stream: &StreamId,
        StreamStatusItem { status, writer }: &StreamStatusItem,
        keys: &[ChunkKey],
        result: &mut EndpointAuditResult,
    ) -> Result<Option<Vec<ChunkKey>>> {
        result.needs_recheck |=
            !status.corrupt_chunk_keys.is_empty() || writer.has_pending_alerts || writer.is_projection_outdated();
        for key in status.corrupt_chunk_keys.iter().filter_map(|key| ChunkKey::parse(key)) {
            let is_still_corrupt = self.store.raw().load_chunk(&key).await.is_err_and(|error| error.is_unreadable());
            if !is_still_corrupt {
                return Ok(Some(vec![key]));
            }
        }
        let raw_checksum = ChunkId::compute_checksum(keys.iter().map(ChunkKey::id));
        if writer.chunk_checksum == raw_checksum && status.partially_ingested_run_count == 0 {
            result.complete_run_prefixes.extend(keys.iter().map(|key| key.run_prefix().to_owned()));
            return Ok(None);
        }

        let stored = self.store.ledgers().load_ledger(stream).await?;
        let runs_by_chunk = stored.ledger.index_runs_by_chunk();
        for key in keys {
            if runs_by_chunk.get(&key.id()).is_some_and(|run| run.is_fully_ingested()) {
                result.complete_run_prefixes.insert(key.run_prefix().to_owned());
            }
        }
        // The ledger may be newer than `writer`, which was loaded when the audit started.
        let is_materialized = stored.is_materialized_in(writer)
            || stored.is_materialized_in(&self.store.tables().load_stream_status(stream).await?.writer);
        let ledger_chunk_ids = stored.ledger.collect_chunk_ids();
        let missing_chunks: Vec<_> = keys.iter().filter(|key| !ledger_chunk_ids.contains(&key.id())).cloned().collect();
        Ok(if missing_chunks.is_empty() && is_materialized { None } else { Some(missing_chunks) })
    }

    fn statuses_under_prefix(&self, endpoint_prefix: &str) -> impl Iterator<Item = &StreamStatusItem> {
        self.statuses_by_prefix
            .range(endpoint_prefix.to_owned()..)
            .take_while(move |(stream_prefix, _)| stream_prefix.starts_with(endpoint_prefix))
            .map(|(_, (_, status))| status)
    }
}

#[cfg(test)]
mod tests {
    use skep_test_support::{
        contract::land_and_promote,
        memory_store::InMemoryStore,
        scan_builder::{ScanBuilder, timestamp_at_hour},
    };

    use super::*;

    /// Creates a store with one promoted run of one machine.
    async fn create_store(hour: i64) -> InMemoryStore {
        let memory = InMemoryStore::from_time(timestamp_at_hour(10));
        let scan = ScanBuilder::at_hour(hour, &["left-pad@1.0.0"]);
        land_and_promote(&memory.to_store(), &scan.to_ndjson()).await.unwrap();
        memory
    }

    /// Copies raw without a promote request, and returns the keys.
    fn copy_raw(source: &InMemoryStore, target: &InMemoryStore) -> Vec<ChunkKey> {
        let mut objects = source.lock_state().objects.clone();
        objects.retain(|key, _| key.starts_with(keys::RAW_PREFIX));
        let keys = objects.keys().filter_map(|key| ChunkKey::parse(key)).collect();
        target.lock_state().objects.extend(objects);
        keys
    }

    async fn run_audit(memory: &InMemoryStore) -> EndpointAuditResult {
        let store = memory.to_store();
        let endpoint_prefixes = store.objects.list_child_prefixes(keys::RAW_PREFIX).await.unwrap();
        let audit = RawAudit::load(&QueryService::new(store)).await.unwrap();
        audit.audit_endpoint(&endpoint_prefixes[0]).await.unwrap()
    }

    #[tokio::test]
    async fn promoted_stream_is_reconciled_without_its_ledger() {
        let memory = create_store(0).await;
        memory.lock_state().objects.retain(|key, _| !key.starts_with("ledgers/"));
        let result = run_audit(&memory).await;
        assert!(result.is_reconciled());
        assert_eq!(result.complete_run_prefixes.len(), 1);
    }

    #[tokio::test]
    async fn stream_without_status_is_unprojected() {
        let memory = InMemoryStore::from_time(timestamp_at_hour(10));
        let copied_keys = copy_raw(&create_store(0).await, &memory);
        assert_eq!(run_audit(&memory).await.unprojected_streams[0].missing_chunks, copied_keys);
    }

    #[tokio::test]
    async fn only_copied_chunks_of_a_known_stream_are_missing() {
        let memory = create_store(0).await;
        let copied_keys = copy_raw(&create_store(1).await, &memory);
        let result = run_audit(&memory).await;
        assert_eq!(result.unprojected_streams[0].missing_chunks, copied_keys);
        assert_eq!(result.complete_run_prefixes.len(), 1);
    }
}
