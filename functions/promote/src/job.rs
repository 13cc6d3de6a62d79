//! A promote job: the requests for one stream, which are processed together under one lease.

use std::collections::BTreeMap;

use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use skep_shared::{
    StreamId, Text, decision::DecisionState, ledger::Ledger, record::RecordParser, run::ParsedChunk,
    tables::WriterState,
};
use skep_store::{
    Error, PromoteRequest, PromoteTarget, Result, Store,
    keys::{ChunkKey, StreamPrefix},
    repositories::ledgers::StoredLedger,
};

use crate::run_result::RunResult;

const MAX_CONCURRENT_ORPHAN_LOOKUPS: usize = 16;

#[derive(Default)]
pub struct PromoteJob {
    pub requests: Vec<PromoteRequest>,
    /// An earlier attempt at the job failed.
    pub is_retry: bool,
    /// A ledger that the caller loaded in advance. It is used only if it belongs to the job's stream and the stream
    /// status still names its version.
    pub prefetched_ledger: Option<StoredLedger>,
    /// The chunks that are already parsed.
    pub(crate) parsed_chunks: HashMap<ChunkKey, ParsedChunk>,
    /// A chunk of orphan diagnostics that has landed for the run of the job's only chunk.
    pub(crate) orphan_diagnostics_key: Option<ChunkKey>,
}

impl PromoteJob {
    /// Builds one job for each stream in `requests`, and moves each of `parsed_chunks` to the job that names it.
    pub fn group_by_stream(
        requests: Vec<PromoteRequest>,
        mut parsed_chunks: HashMap<ChunkKey, ParsedChunk>,
    ) -> Vec<Self> {
        let mut jobs: BTreeMap<_, Self> = BTreeMap::new();
        for request in requests {
            let job = jobs.entry(request.group_key()).or_default();
            if let PromoteTarget::Chunk(key) = &request.target {
                job.parsed_chunks.extend(parsed_chunks.remove_entry(key));
            }
            job.requests.push(request);
        }
        jobs.into_values().collect()
    }

    /// If the job's chunks are orphan diagnostics, which belong to no stream, returns a job for each run that is waiting
    /// for one of them. Otherwise returns `None`.
    pub(crate) async fn load_jobs_for_orphan_diagnostics(&self, store: &Store) -> Result<Option<Vec<Self>>> {
        if !self.chunk_keys().any(ChunkKey::is_orphan) {
            return Ok(None);
        }
        let orphan_keys: Vec<ChunkKey> = self.chunk_keys().cloned().collect();
        let lookups = stream::iter(orphan_keys).map(|orphan_key| Self::load_jobs_for_orphan_chunk(store, orphan_key));
        Ok(Some(lookups.buffered(MAX_CONCURRENT_ORPHAN_LOOKUPS).try_concat().await?))
    }

    async fn load_jobs_for_orphan_chunk(store: &Store, orphan_key: ChunkKey) -> Result<Vec<Self>> {
        let run_chunk_keys = store.raw().list_runs_pending_diagnostics(&orphan_key).await?;
        let jobs = run_chunk_keys.into_iter().map(|run_chunk_key| Self {
            requests: PromoteRequest::from_chunk_keys([run_chunk_key]),
            orphan_diagnostics_key: Some(orphan_key.clone()),
            ..Self::default()
        });
        Ok(jobs.collect())
    }

    /// Returns the results of the job's runs if the tables already reflect the job and `decisions`.
    pub(crate) fn compute_results_if_done(
        &self,
        writer: &WriterState,
        stored_ledger: &StoredLedger,
        decisions: &DecisionState,
    ) -> Option<Vec<RunResult>> {
        let ledger = &stored_ledger.ledger;
        let ledger_chunk_ids = ledger.collect_chunk_ids();
        let is_done = stored_ledger.is_materialized_in(writer)
            && !writer.is_projection_outdated()
            && *ledger.overrides() == decisions.compute_overrides(ledger.stream())
            && writer.decision_position >= decisions.devices.last_reassignment_number
            && self.rebuild_token().is_none_or(|token| *token == writer.rebuild_token)
            && self.chunk_keys().all(|key| ledger_chunk_ids.contains(&key.id()))
            && !self.has_new_diagnostics(ledger);
        is_done.then(|| RunResult::collect_from_ledger(ledger, self.chunk_keys()))
    }

    /// Returns `true` if the job's run is missing diagnostics and was evaluated without `orphan_diagnostics_key`.
    pub(crate) fn has_new_diagnostics(&self, ledger: &Ledger) -> bool {
        let Some(orphan_key) = &self.orphan_diagnostics_key else { return false };
        let Some(run_chunk_key) = self.chunk_keys().next() else { return false };
        let run = ledger.runs().find(|run| run.chunk_ids.contains(&run_chunk_key.id()));
        run.is_some_and(|run| run.is_missing_diagnostics() && !run.coverage.orphan_chunk_ids.contains(&orphan_key.id()))
    }

    pub(crate) fn chunk_keys(&self) -> impl Iterator<Item = &ChunkKey> {
        self.requests.iter().filter_map(|request| match &request.target {
            PromoteTarget::Chunk(key) => Some(key),
            _ => None,
        })
    }

    pub(crate) fn stream_prefix(&self) -> Option<&StreamPrefix> {
        self.requests.iter().find_map(|request| match &request.target {
            PromoteTarget::Prefix(prefix) => Some(prefix),
            _ => None,
        })
    }

    /// Returns `true` if the job evaluates every new run of the stream, not only the requested runs. Of several jobs
    /// that contend for one lease, only the first retry then needs it.
    pub(crate) fn is_catch_up(&self) -> bool {
        self.is_retry || self.stream_prefix().is_some()
    }

    /// Returns `true` if the job names only its stream: it has no chunk, prefix or rebuild token.
    pub(crate) fn is_stream_refresh(&self) -> bool {
        self.requests
            .iter()
            .all(|request| matches!(request.target, PromoteTarget::Stream(_)) && request.rebuild_token.is_none())
    }

    pub(crate) fn rebuild_token(&self) -> Option<&Text> {
        self.requests.first()?.rebuild_token.as_ref()
    }

    /// Returns the job's stream, or `None` if none of its chunks exists.
    ///
    /// An object key does not always contain the exact ids, so they are read from a chunk if any is readable.
    pub(crate) async fn resolve_stream_id(
        &mut self,
        store: &Store,
        decisions: &DecisionState,
        parser: &mut RecordParser,
    ) -> Result<Option<StreamId>> {
        let prefix = match self.requests.first().map(|request| &request.target) {
            None => return Ok(None),
            Some(PromoteTarget::Stream(stream)) => return Ok(Some(stream.clone())),
            Some(PromoteTarget::Chunk(key)) => key.stream_prefix().to_owned(),
            Some(PromoteTarget::Prefix(prefix)) => prefix.to_string(),
        };
        let requested_keys = self.chunk_keys().cloned().collect();
        let mut corruption = self.parse_first_readable_chunk(store, requested_keys, parser).await?;
        if self.parsed_chunks.is_empty() && (corruption.is_some() || self.stream_prefix().is_some()) {
            let all_keys = store.raw().list_chunk_keys(&prefix).await?;
            corruption = self.parse_first_readable_chunk(store, all_keys, parser).await?;
        }
        if let Some(header) = self.parsed_chunks.values().find_map(|chunk| chunk.records.run_header()) {
            return Ok(Some(decisions.devices.inventory.resolve_stream_id(&header.stream)));
        }
        let Some(error) = corruption else { return Ok(None) };
        let stream = StreamPrefix::try_from(prefix).ok().and_then(|prefix| prefix.parse_stream_id()).ok_or(error)?;
        Ok(Some(decisions.devices.inventory.resolve_stream_id(&stream)))
    }

    /// Loads `keys` in order until `parsed_chunks` is not empty. Returns the error of the last corrupt chunk, if any.
    async fn parse_first_readable_chunk(
        &mut self,
        store: &Store,
        keys: Vec<ChunkKey>,
        parser: &mut RecordParser,
    ) -> Result<Option<Error>> {
        let mut corruption = None;
        for key in keys {
            if !self.parsed_chunks.is_empty() {
                break;
            }
            let Some(load_result) = store.raw().load_chunk(&key).await.transpose() else { continue };
            match load_result.and_then(|raw_chunk| raw_chunk.parse_records(parser)) {
                Ok(chunk) => {
                    self.parsed_chunks.insert(key, chunk);
                }
                Err(error @ Error::Corrupt { .. }) => corruption = Some(error),
                // A flipped bit in the version looks like a newer format, and one chunk must not block the store.
                Err(Error::UnsupportedVersion { resource, .. }) => {
                    corruption = Some(Error::corrupt(resource, "its format is not known"));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(corruption)
    }
}
