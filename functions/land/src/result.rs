//! The result of landing one upload, and the promote requests that follow from it.
//!
//! The result is stored as the upload's receipt, so the serialized names are pinned.

use std::time::Duration;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use skep_store::{PromoteQueue, PromoteRequest, Result, keys::ChunkKey, schedule::PromoteSchedule, schema};

use crate::stats::IngestStats;

const RECEIPT_FORMAT_VERSION: u32 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LandResult {
    #[serde(rename = "tally")]
    pub stats: IngestStats,
    /// The chunks of runs whose summary was in the upload, and chunks of orphan diagnostics.
    #[serde(rename = "closed")]
    pub closed_run_chunks: Vec<ChunkKey>,
    /// The chunks of all other runs.
    #[serde(rename = "open")]
    pub open_run_chunks: Vec<ChunkKey>,
}

/// A chunk that is durable in raw.
pub(crate) struct LandedChunk {
    pub key: ChunkKey,
    pub has_summary: bool,
}

impl LandResult {
    pub(crate) fn new(stats: IngestStats, chunks: &[LandedChunk]) -> Self {
        let closed_run_prefixes: HashSet<&str> =
            chunks.iter().filter(|chunk| chunk.has_summary).map(|chunk| chunk.key.run_prefix()).collect();
        let (closed_run_chunks, open_run_chunks) = chunks
            .iter()
            .map(|chunk| chunk.key.clone())
            .partition(|key| key.is_orphan() || closed_run_prefixes.contains(key.run_prefix()));
        Self { stats, closed_run_chunks, open_run_chunks }
    }

    /// Enqueues closed runs without delay, and open runs after `schedule.summary_wait`.
    ///
    /// Open runs are enqueued too, because their chunks may be late records of a run whose summary landed earlier.
    pub async fn enqueue_promote_requests(&self, queue: &dyn PromoteQueue, schedule: PromoteSchedule) -> Result<()> {
        let closed_requests = PromoteRequest::from_chunk_keys(self.closed_run_chunks.clone());
        queue.enqueue_requests(closed_requests, Duration::ZERO).await?;
        let open_requests = PromoteRequest::from_chunk_keys(self.open_run_chunks.clone());
        queue.enqueue_requests(open_requests, schedule.summary_wait).await
    }

    /// Encodes the receipt that `skep ingest` polls for on a stack.
    pub fn to_receipt(&self) -> Result<Vec<u8>> {
        schema::to_json(RECEIPT_FORMAT_VERSION, self)
    }

    pub fn from_receipt(key: &str, json: &[u8]) -> Result<Self> {
        schema::from_json(key, json, RECEIPT_FORMAT_VERSION)
    }

    pub fn to_promote_requests(&self) -> Vec<PromoteRequest> {
        PromoteRequest::from_chunk_keys(self.closed_run_chunks.iter().chain(&self.open_run_chunks).cloned())
    }
}
