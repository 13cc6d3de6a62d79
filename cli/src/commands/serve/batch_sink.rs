//! The batch sink of a local store. It lands each batch immediately, and queues its promote requests in memory.
//!
//! The journal makes the queue durable. Each machine has at most one job running, so no machine can starve the others.

use std::{
    collections::hash_map::Entry,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use foldhash::{HashMap, HashSet};
use skep_land::RawWriter;
use skep_promote::{PromoteJob, RunResult};
use skep_receive::{BatchSink, ReceivedBatch};
use skep_shared::run::ParsedChunk;
use skep_store::{
    PromoteQueue, PromoteRequest, PromoteTarget, Result,
    keys::ChunkKey,
    schedule::{PromoteSchedule, compute_retry_delay},
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use crate::local::LocalPipeline;

const PROMOTE_SCHEDULE: PromoteSchedule = PromoteSchedule { summary_wait: Duration::from_secs(3) };

/// The total size of the parsed chunks that wait for promotion. Other chunks are read again from raw.
const MAX_CACHED_CHUNK_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct LocalBatchSink {
    pipeline: LocalPipeline,
    state: Arc<Mutex<BatchSinkState>>,
}

#[derive(Default)]
struct BatchSinkState {
    /// A machine has an entry exactly while its worker task is running.
    queues_by_endpoint_prefix: HashMap<String, EndpointQueue>,
    chunk_cache: ChunkCache,
}

#[derive(Default)]
struct EndpointQueue {
    pending_requests: Vec<PendingPromoteRequest>,
    change_notifier: Arc<Notify>,
}

struct PendingPromoteRequest {
    request: PromoteRequest,
    due_at: Instant,
    failure_count: u32,
}

/// Each chunk is taken once, roughly in order of arrival, so a full cache rejects new chunks and does not evict old ones.
#[derive(Default)]
struct ChunkCache {
    /// Each chunk with its size in bytes.
    chunks: HashMap<ChunkKey, (ParsedChunk, usize)>,
    total_bytes: usize,
}

#[async_trait]
impl BatchSink for LocalBatchSink {
    async fn store_batch(&self, batch: ReceivedBatch) -> Result<()> {
        let mut writer = RawWriter::new(self.pipeline.store().clone());
        let land_result = writer.land_validated_batch(batch.validated).await?;
        for (key, chunk) in writer.into_parsed_chunks() {
            self.lock_state().chunk_cache.insert_if_fits(key, chunk);
        }
        land_result.enqueue_promote_requests(self, PROMOTE_SCHEDULE).await
    }
}

#[async_trait]
impl PromoteQueue for LocalBatchSink {
    async fn enqueue_requests(&self, requests: Vec<PromoteRequest>, delay: Duration) -> Result<()> {
        self.schedule_requests(requests, delay, 0);
        Ok(())
    }
}

impl LocalBatchSink {
    pub fn new(pipeline: LocalPipeline) -> Self {
        Self { pipeline, state: Arc::default() }
    }

    /// Enqueues those of `requests` whose machine has no worker. They come from this process's journal: the chunks of a
    /// batch that was only partly landed, and jobs that failed during reconciliation.
    pub fn requeue_overdue(&self, mut requests: Vec<PromoteRequest>) {
        requests
            .retain(|request| !self.lock_state().queues_by_endpoint_prefix.contains_key(&request.endpoint_prefix()));
        self.schedule_requests(requests, Duration::ZERO, 0);
    }

    /// Adds each of `requests` to its machine's queue, and starts the machine's worker if it has none.
    fn schedule_requests(&self, requests: Vec<PromoteRequest>, delay: Duration, failure_count: u32) {
        let mut state = self.lock_state();
        let due_at = Instant::now() + delay;
        for request in requests {
            let queue = match state.queues_by_endpoint_prefix.entry(request.endpoint_prefix()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    tokio::spawn(self.clone().run_endpoint_worker(entry.key().clone()));
                    entry.insert(EndpointQueue::default())
                }
            };
            queue.pending_requests.push(PendingPromoteRequest { request, due_at, failure_count });
            queue.change_notifier.notify_one();
        }
    }

    /// Promotes one machine's runs as they become due, until its queue is empty.
    async fn run_endpoint_worker(self, endpoint_prefix: String) {
        while let Some((due_at, change_notifier)) = self.get_next_due_or_remove_queue(&endpoint_prefix) {
            let has_queue_changed =
                due_at > Instant::now() && timeout_at(due_at, change_notifier.notified()).await.is_ok();
            if has_queue_changed {
                continue;
            }
            let (jobs, failure_count) = self.take_due_jobs(&endpoint_prefix);
            for mut job in jobs {
                job.is_retry = failure_count > 0;
                let requests = job.requests.clone();
                match self.pipeline.clone().promote_stream(job).await {
                    Ok(run_results) => run_results.iter().for_each(RunResult::log),
                    Err(error) => {
                        tracing::error!(machine = endpoint_prefix, %error, "failed, and will be tried again");
                        self.schedule_requests(requests, compute_retry_delay(failure_count + 1), failure_count + 1);
                    }
                }
            }
        }
    }

    /// Returns the earliest due time in the machine's queue, with its notifier. If the queue is empty, removes it.
    fn get_next_due_or_remove_queue(&self, endpoint_prefix: &str) -> Option<(Instant, Arc<Notify>)> {
        let mut state = self.lock_state();
        let queue = state.queues_by_endpoint_prefix.get(endpoint_prefix)?;
        if let Some(due_at) = queue.pending_requests.iter().map(|pending| pending.due_at).min() {
            return Some((due_at, queue.change_notifier.clone()));
        }
        state.queues_by_endpoint_prefix.remove(endpoint_prefix);
        None
    }

    /// Removes the due requests from the machine's queue. Returns them as jobs, with their highest failure count.
    ///
    /// A run is evaluated from all its chunks, so all of them are due as soon as one is.
    fn take_due_jobs(&self, endpoint_prefix: &str) -> (Vec<PromoteJob>, u32) {
        let mut state = self.lock_state();
        let now = Instant::now();
        let Some(EndpointQueue { pending_requests, .. }) = state.queues_by_endpoint_prefix.get_mut(endpoint_prefix)
        else {
            return (Vec::new(), 0);
        };
        let get_run_prefix =
            |pending: &PendingPromoteRequest| pending.chunk_key().map(|key| key.run_prefix().to_owned());
        let due_run_prefixes: HashSet<_> =
            pending_requests.iter().filter(|pending| pending.due_at <= now).map(get_run_prefix).collect();
        let due_requests: Vec<_> =
            pending_requests.extract_if(.., |pending| due_run_prefixes.contains(&get_run_prefix(pending))).collect();

        let parsed_chunks =
            due_requests.iter().filter_map(|pending| state.chunk_cache.remove_entry(pending.chunk_key()?)).collect();
        let failure_count = due_requests.iter().map(|pending| pending.failure_count).max().unwrap_or_default();
        let requests = due_requests.into_iter().map(|pending| pending.request).collect();
        (PromoteJob::group_by_stream(requests, parsed_chunks), failure_count)
    }

    fn lock_state(&self) -> MutexGuard<'_, BatchSinkState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PendingPromoteRequest {
    fn chunk_key(&self) -> Option<&ChunkKey> {
        match &self.request.target {
            PromoteTarget::Chunk(key) => Some(key),
            _ => None,
        }
    }
}

impl ChunkCache {
    fn insert_if_fits(&mut self, key: ChunkKey, chunk: ParsedChunk) {
        let size_bytes = chunk.records.size_bytes();
        if self.total_bytes + size_bytes <= MAX_CACHED_CHUNK_BYTES {
            self.remove_entry(&key);
            self.total_bytes += size_bytes;
            self.chunks.insert(key, (chunk, size_bytes));
        }
    }

    fn remove_entry(&mut self, key: &ChunkKey) -> Option<(ChunkKey, ParsedChunk)> {
        let (key, (chunk, size_bytes)) = self.chunks.remove_entry(key)?;
        self.total_bytes -= size_bytes;
        Some((key, chunk))
    }
}
