//! Writes the chunker's output to raw and quarantine, overlapping parsing with compression and I/O.
//!
//! A [`LandResult`] is returned only once every line that was read is durable.

use std::{collections::VecDeque, mem, sync::Arc};

use foldhash::HashMap;
use jiff::SignedDuration;
use skep_shared::{Time, record::RecordParser, run::ParsedChunk};
use skep_store::{
    Result, Store, join_task,
    keys::ChunkKey,
    repositories::{quarantine::UploadOrigin, raw::RawChunk},
    run_blocking,
};
use tokio::task::JoinHandle;

use crate::{
    batch::ValidatedBatch,
    chunker::{ChunkBuffer, Chunker, ChunkerOutput},
    result::{LandResult, LandedChunk},
    stats::IngestStats,
    upload::Upload,
};

/// Lines that land within this window share one `ingest_ts`, so that runs from a wrong clock keep their order.
const INGEST_TIME_REUSE_WINDOW: SignedDuration = SignedDuration::from_secs(10);

/// To bound its memory, a writer stops caching parsed chunks once it reaches either of these limits.
const MAX_CACHED_PARSED_BYTES: usize = 48 << 20;
const MAX_CACHED_OBSERVATIONS: usize = 1_000_000;

const MAX_CONCURRENT_WRITES: usize = 2;

/// An upload that has been read, but whose last writes may not have finished.
#[must_use]
pub struct PendingUpload {
    stats: IngestStats,
    pending_writes: VecDeque<JoinHandle<Result<Option<WrittenChunk>>>>,
    landed_chunks: Vec<LandedChunk>,
}

/// Lands uploads sequentially. It is fastest on runs of one stream, whose lines mostly repeat.
pub struct RawWriter {
    store: Store,
    parser: RecordParser,
    last_ingested_at: Option<Time>,
    parsed_chunks: HashMap<ChunkKey, ParsedChunk>,
    observation_count: usize,
}

/// A chunk in raw that needs a promote request.
struct WrittenChunk {
    key: ChunkKey,
    chunk: ParsedChunk,
    /// `false` if the object already existed.
    is_new: bool,
}

impl RawWriter {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            parser: RecordParser::default(),
            last_ingested_at: None,
            parsed_chunks: HashMap::default(),
            observation_count: 0,
        }
    }

    /// Returns once every line that was read from `upload` is durable.
    pub async fn land_upload(&mut self, upload: Upload) -> Result<LandResult> {
        let pending_upload = self.start_upload(upload).await?;
        self.finish_upload(pending_upload).await
    }

    /// Reads `upload` and returns while its last chunks are being written, so the caller can start the next upload.
    pub async fn start_upload(&mut self, upload: Upload) -> Result<PendingUpload> {
        let origin = upload.to_origin();
        let parser = mem::take(&mut self.parser);
        let mut chunker = run_blocking(move || Chunker::new(upload, parser)).await;
        let mut pending_writes = VecDeque::new();
        let mut landed_chunks = Vec::new();
        loop {
            let output;
            (output, chunker) = run_blocking(move || (chunker.next(), chunker)).await;
            let Some(output) = output else { break };
            let parsed_bytes = chunker.parser.parsed_bytes();
            let write = write_chunker_output(self.store.clone(), origin.clone(), output, self.assign_ingest_time());
            pending_writes.push_back(tokio::spawn(write));
            // The next output is parsed while the writes run. On a single-threaded runtime, the writes start first.
            tokio::task::yield_now().await;
            if pending_writes.len() > MAX_CONCURRENT_WRITES
                && let Some(oldest_write) = pending_writes.pop_front()
                && let Some(written_chunk) = join_task(oldest_write).await?
            {
                landed_chunks.push(self.record_written_chunk(written_chunk, parsed_bytes));
            }
        }
        let (parser, stats) = chunker.finish();
        self.parser = parser;
        Ok(PendingUpload { stats, pending_writes, landed_chunks })
    }

    /// Waits until every line of `upload` is durable.
    pub async fn finish_upload(&mut self, upload: PendingUpload) -> Result<LandResult> {
        let PendingUpload { stats, pending_writes, mut landed_chunks } = upload;
        let parsed_bytes = self.parser.parsed_bytes();
        for write in pending_writes {
            if let Some(written_chunk) = join_task(write).await? {
                landed_chunks.push(self.record_written_chunk(written_chunk, parsed_bytes));
            }
        }
        Ok(LandResult::new(stats, &landed_chunks))
    }

    pub async fn land_validated_batch(&mut self, batch: ValidatedBatch) -> Result<LandResult> {
        let ValidatedBatch { origin, outputs, stats } = batch;
        // Another parser read the batch, so this writer's limit on parsed bytes does not apply.
        let parsed_bytes = 0;
        let mut landed_chunks = Vec::new();
        for output in outputs {
            let write = write_chunker_output(self.store.clone(), origin.clone(), output, self.assign_ingest_time());
            if let Some(written_chunk) = write.await? {
                landed_chunks.push(self.record_written_chunk(written_chunk, parsed_bytes));
            }
        }
        Ok(LandResult::new(stats, &landed_chunks))
    }

    /// Returns `true` if the cache of parsed chunks is full or nearly full, so the caller should promote them now.
    pub fn is_cache_full(&self) -> bool {
        self.parser.parsed_bytes() >= MAX_CACHED_PARSED_BYTES
            || self.observation_count >= MAX_CACHED_OBSERVATIONS * 9 / 10
    }

    /// Returns the cached chunks, so that a promoter in the same process does not have to read and parse them again.
    pub fn into_parsed_chunks(self) -> HashMap<ChunkKey, ParsedChunk> {
        self.parsed_chunks
    }

    fn assign_ingest_time(&mut self) -> Time {
        let now = self.store.clock.now();
        let ingested_at = match self.last_ingested_at {
            Some(previous) if previous + INGEST_TIME_REUSE_WINDOW > now => previous,
            _ => now,
        };
        self.last_ingested_at = Some(ingested_at);
        ingested_at
    }

    /// Caches the records of `written_chunk` if the limits allow it. `parsed_bytes` is the parser's total so far.
    fn record_written_chunk(&mut self, written_chunk: WrittenChunk, parsed_bytes: usize) -> LandedChunk {
        let WrittenChunk { key, chunk, is_new } = written_chunk;
        let has_summary = chunk.records.has_summary();
        self.observation_count += chunk.records.observations().len();
        // A chunk that already existed has an earlier `ingest_ts`, which only the stored object contains.
        if is_new && parsed_bytes < MAX_CACHED_PARSED_BYTES && self.observation_count < MAX_CACHED_OBSERVATIONS {
            self.parsed_chunks.insert(key.clone(), chunk);
        }
        LandedChunk { key, has_summary }
    }
}

/// Stores `output`. Returns `None` if it needs no promote request.
async fn write_chunker_output(
    store: Store,
    origin: Arc<UploadOrigin>,
    output: ChunkerOutput,
    ingested_at: Time,
) -> Result<Option<WrittenChunk>> {
    match output {
        ChunkerOutput::InvalidLines(lines) => {
            store.quarantine().quarantine_lines(&origin, lines, ingested_at).await?;
            Ok(None)
        }
        ChunkerOutput::Chunk { run_prefix, buffer: ChunkBuffer { lines, records } } => {
            let raw_chunk = run_blocking(move || RawChunk::compress(run_prefix, &lines, ingested_at)).await?;
            let is_new = store.raw().create_chunk(&raw_chunk).await?;
            let key = raw_chunk.key;
            if !key.is_in_stream() && !key.is_orphan() {
                return Ok(None);
            }
            let chunk = ParsedChunk { id: key.id(), ingested_at, records };
            Ok(Some(WrittenChunk { key, chunk, is_new }))
        }
    }
}
