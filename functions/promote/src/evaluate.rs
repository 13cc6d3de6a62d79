//! Evaluates raw runs into a ledger. A run with any chunk that the ledger lacks is evaluated again from all its chunks.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use skep_shared::{
    Outcome, Time,
    ledger::{ExcludedChunk, Ledger},
    record::{Observation, Record, RecordParser},
    run::{ChunkId, ParsedChunk, Run, RunAssembler},
};
use skep_store::{
    Result, keys,
    keys::ChunkKey,
    repositories::raw::{ChunkHandle, UnreadableChunk},
};

use crate::{job::PromoteJob, promoter::Promoter};

const MAX_CONCURRENT_LISTINGS: usize = 8;

/// The chunk keys of each run, by the run's key segment.
pub(crate) type ChunkKeysByRun = BTreeMap<String, Vec<ChunkKey>>;

type ObservedRun = (Run, Vec<Observation>);

#[derive(Default)]
pub(crate) struct EvaluationResult {
    pub has_ledger_changes: bool,
    pub is_awaiting_late_batches: bool,
}

/// Which orphan chunks are searched when a run's own chunks are missing diagnostics.
#[derive(Clone, Copy)]
pub(crate) enum OrphanDiagnosticsLookup<'a> {
    All,
    /// Only the chunks that this ledger has attached to the run. No marker is written.
    KnownToLedger(&'a Ledger),
}

struct LoadedRun {
    /// The run as assembled from its readable chunks.
    run: Option<ObservedRun>,
    corrupt_chunks: Vec<UnreadableChunk>,
}

enum ChunkSource<'a> {
    Parsed(&'a ParsedChunk),
    Stored(&'a ChunkHandle),
}

impl ChunkSource<'_> {
    fn sort_key(&self) -> (Time, ChunkId) {
        match self {
            Self::Parsed(chunk) => (chunk.ingested_at, chunk.id),
            Self::Stored(handle) => (handle.ingest_ts, handle.key.id()),
        }
    }
}

impl Promoter {
    /// Lists the raw runs of the ledger's stream. If `run_segments` is set, lists only those runs.
    pub(crate) async fn list_raw_runs(
        &self,
        ledger: &Ledger,
        run_segments: Option<BTreeSet<&str>>,
    ) -> Result<ChunkKeysByRun> {
        let suffixes = match run_segments {
            Some(segments) => segments.iter().map(|segment| format!("{segment}/")).collect(),
            None => vec![String::new()],
        };
        let mut prefixes = Vec::new();
        for source_prefix in keys::format_source_prefixes(ledger.stream(), &ledger.overrides().source_endpoint_ids) {
            prefixes.extend(suffixes.iter().map(|suffix| source_prefix.to_string() + suffix));
        }
        let listings =
            stream::iter(prefixes).map(|prefix| async move { self.store.raw().list_chunk_keys(&prefix).await });
        let mut runs = ChunkKeysByRun::new();
        for key in listings.buffered(MAX_CONCURRENT_LISTINGS).try_concat().await? {
            runs.entry(key.run_segment().into()).or_default().push(key);
        }
        Ok(runs)
    }

    /// Evaluates each of `runs` that has a chunk which is not in `ledger`, and inserts it there.
    ///
    /// An unreadable chunk is excluded. If `previous_ledger` contains that chunk, its run keeps the previous evaluation.
    pub(crate) async fn evaluate_runs(
        &self,
        job: &PromoteJob,
        runs: ChunkKeysByRun,
        ledger: &mut Ledger,
        previous_ledger: &Ledger,
        orphan_lookup: OrphanDiagnosticsLookup<'_>,
        parser: &mut RecordParser,
    ) -> Result<EvaluationResult> {
        let mut result = EvaluationResult::default();
        let requested_segments: BTreeSet<_> = job.chunk_keys().map(ChunkKey::run_segment).collect();
        let previous_runs = previous_ledger.index_runs_by_chunk();
        let initially_excluded = ledger.excluded_chunks.clone();
        let forced_key = if job.has_new_diagnostics(ledger) { job.chunk_keys().next() } else { None };
        for (run_segment, keys) in select_runs_to_evaluate(runs, ledger, &previous_runs, forced_key) {
            let LoadedRun { mut run, corrupt_chunks } = self.load_run(job, &keys, orphan_lookup, parser).await?;
            for key in &keys {
                ledger.excluded_chunks.remove(&key.id());
            }
            for UnreadableChunk { key, error } in &corrupt_chunks {
                tracing::warn!("A raw chunk is excluded, so its machine has a coverage gap: {error}");
                ledger.excluded_chunks.insert(key.id(), ExcludedChunk::Corrupt { key: key.to_string().into() });
            }
            if let Some(&previous_run) = corrupt_chunks.iter().find_map(|chunk| previous_runs.get(&chunk.key.id())) {
                let previous_observations = previous_ledger.list_run_observations(previous_run);
                run = Some(merge_with_previous_run(run, (previous_run.clone(), previous_observations)));
            }
            let Some((run, observations)) = run else { continue };

            let is_requested = requested_segments.contains(run_segment.as_str());
            // A run that the tables have already contained is never deferred, or its rows would disappear.
            let has_new_chunk = keys.iter().any(|key| !previous_runs.contains_key(&key.id()));
            let can_defer = has_new_chunk && job.rebuild_token().is_none() && self.is_in_late_batch_grace(&run);
            match run.outcome() {
                Outcome::Waiting if can_defer => result.is_awaiting_late_batches |= is_requested,
                // The run is probably still arriving, and its own promote request will follow.
                Outcome::Unfinished if can_defer && !is_requested => {}
                _ => {
                    ledger.insert_run(run, observations, Some(&self.limits));
                    result.has_ledger_changes = true;
                }
            }
        }
        result.has_ledger_changes |= ledger.excluded_chunks != initially_excluded;
        Ok(result)
    }

    fn is_in_late_batch_grace(&self, run: &Run) -> bool {
        let landed_at = run.last_chunk_ingested_at;
        (landed_at + -self.late_batch_grace..landed_at + self.late_batch_grace).contains(&self.store.clock.now())
    }

    /// Assembles one run from the chunks `keys`, in the order in which they landed.
    async fn load_run(
        &self,
        job: &PromoteJob,
        keys: &[ChunkKey],
        orphan_lookup: OrphanDiagnosticsLookup<'_>,
        parser: &mut RecordParser,
    ) -> Result<LoadedRun> {
        let mut sources = Vec::with_capacity(keys.len());
        let mut unparsed_keys = Vec::new();
        for key in keys {
            match job.parsed_chunks.get(key) {
                Some(chunk) => sources.push(ChunkSource::Parsed(chunk)),
                None => unparsed_keys.push(key.clone()),
            }
        }
        let (handles, mut corrupt_chunks) = self.store.raw().load_chunk_handles(unparsed_keys).await?;
        sources.extend(handles.iter().map(ChunkSource::Stored));
        sources.sort_by_key(ChunkSource::sort_key);

        let mut assembler = RunAssembler::new(self.limits.run_records);
        for source in sources {
            match source {
                ChunkSource::Parsed(chunk) => assembler.add_chunk(chunk.clone()),
                ChunkSource::Stored(handle) => {
                    match self.store.raw().load_chunk_from_handle(handle).await?.parse_records(parser) {
                        Ok(chunk) => assembler.add_chunk(chunk),
                        Err(error) => corrupt_chunks.push(UnreadableChunk { key: handle.key.clone(), error }),
                    }
                }
            }
        }
        if assembler.has_id_conflicts() {
            // A chunk that has become corrupt since it was parsed may contain the winning line, so it is reported too.
            corrupt_chunks.extend(self.resolve_id_conflicts(&mut assembler, keys, parser).await?);
        }
        if assembler.is_missing_diagnostics()
            && let Some(run_chunk_key) = keys.first()
        {
            self.attach_orphan_diagnostics(&mut assembler, run_chunk_key, orphan_lookup, parser).await?;
        }
        Ok(LoadedRun { run: assembler.finish(), corrupt_chunks })
    }

    /// Rereads the lines of `keys` to choose among records with the same id. Returns the unreadable chunks.
    async fn resolve_id_conflicts(
        &self,
        assembler: &mut RunAssembler,
        keys: &[ChunkKey],
        parser: &mut RecordParser,
    ) -> Result<Vec<UnreadableChunk>> {
        let (handles, corrupt_chunks) = self.store.raw().load_chunk_handles(keys.to_vec()).await?;
        for handle in handles {
            for line in self.store.raw().load_chunk_from_handle(&handle).await?.parse_lines(parser).unwrap_or_default()
            {
                if let Record::Observation(_, observation) = line.record {
                    assembler.resolve_conflict(observation, &line.line);
                }
            }
        }
        Ok(corrupt_chunks)
    }

    async fn attach_orphan_diagnostics(
        &self,
        assembler: &mut RunAssembler,
        run_chunk_key: &ChunkKey,
        orphan_lookup: OrphanDiagnosticsLookup<'_>,
        parser: &mut RecordParser,
    ) -> Result<()> {
        let mut orphan_keys = self.store.raw().list_orphan_chunk_keys(run_chunk_key).await?;
        if let OrphanDiagnosticsLookup::KnownToLedger(ledger) = orphan_lookup {
            let run = ledger.runs().find(|run| run.chunk_ids.contains(&run_chunk_key.id()));
            orphan_keys.retain(|key| run.is_some_and(|run| run.coverage.orphan_chunk_ids.contains(&key.id())));
        }
        self.load_orphan_diagnostics(assembler, orphan_keys.clone(), parser).await?;
        if assembler.is_missing_diagnostics() && matches!(orphan_lookup, OrphanDiagnosticsLookup::All) {
            // This side writes a marker and then lists orphans; the other lands an orphan and then lists markers. Each
            // writes before it reads, so neither misses the other.
            self.store.raw().mark_pending_diagnostics(run_chunk_key).await?;
            let mut new_keys = self.store.raw().list_orphan_chunk_keys(run_chunk_key).await?;
            new_keys.retain(|key| !orphan_keys.contains(key));
            self.load_orphan_diagnostics(assembler, new_keys, parser).await?;
        }
        Ok(())
    }

    /// Adds the diagnostics in `keys` to `assembler`. Those of an unreadable chunk count as not having arrived.
    async fn load_orphan_diagnostics(
        &self,
        assembler: &mut RunAssembler,
        keys: Vec<ChunkKey>,
        parser: &mut RecordParser,
    ) -> Result<()> {
        let (handles, corrupt_chunks) = self.store.raw().load_chunk_handles(keys).await?;
        for chunk in corrupt_chunks {
            assembler.add_orphan_diagnostics(chunk.key.id(), None);
        }
        for handle in handles {
            let chunk = self.store.raw().load_chunk_from_handle(&handle).await?.parse_records(parser).ok();
            assembler.add_orphan_diagnostics(handle.key.id(), chunk);
        }
        Ok(())
    }
}

/// Selects the runs that contain a new chunk, a chunk that was excluded as corrupt, or `forced_key`.
///
/// Runs in `previous_runs` come first, oldest first, so that a new run cannot displace them under the ingest limits.
fn select_runs_to_evaluate(
    runs: ChunkKeysByRun,
    ledger: &Ledger,
    previous_runs: &HashMap<ChunkId, &Run>,
    forced_key: Option<&ChunkKey>,
) -> Vec<(String, Vec<ChunkKey>)> {
    let ledger_chunk_ids = ledger.collect_chunk_ids();
    let needs_evaluation = |key: &ChunkKey| {
        !ledger_chunk_ids.contains(&key.id())
            || matches!(ledger.excluded_chunks.get(&key.id()), Some(ExcludedChunk::Corrupt { .. }))
            || Some(key) == forced_key
    };
    let mut selected: Vec<_> = runs.into_iter().filter(|(_, keys)| keys.iter().any(needs_evaluation)).collect();
    selected.sort_by_cached_key(|(_, keys)| {
        let previous_run = keys.iter().find_map(|key| previous_runs.get(&key.id()));
        previous_run.map_or(Time(jiff::Timestamp::MAX), |run| run.key.time)
    });
    selected
}

/// Returns `previous`. If `readable` has a new chunk, its new observations are added as superseded evidence.
fn merge_with_previous_run(readable: Option<ObservedRun>, previous: ObservedRun) -> ObservedRun {
    let (mut run, mut observations) = previous;
    if let Some((readable_run, readable_observations)) = readable
        && readable_run.chunk_ids.iter().any(|chunk_id| !run.chunk_ids.contains(chunk_id))
    {
        let known_observations: HashSet<_> = observations.iter().cloned().collect();
        let is_new = |observation: &Observation| !known_observations.contains(observation);
        // An earlier merge may already have added the superseded form.
        observations
            .extend(readable_observations.into_iter().filter(is_new).map(Observation::into_superseded).filter(is_new));
        run.chunk_ids = run.chunk_ids.iter().chain(&readable_run.chunk_ids).copied().sorted().dedup().collect();
        run.ingested_at = run.ingested_at.max(readable_run.ingested_at);
    }
    (run, observations)
}
