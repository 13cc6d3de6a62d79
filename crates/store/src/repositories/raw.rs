//! Raw chunks. They are content-addressed and never overwritten, so landing the same lines again changes nothing and
//! the earliest `ingest_ts` is retained.
//!
//! The scanner's diagnostics name no endpoint, so they land as orphan chunks, before or after their run. If a run is
//! missing diagnostics, `promote` writes a marker and then lists orphan chunks. For a new orphan chunk, it lists the
//! markers. Each side writes before it reads, so at least one finds the other.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use skep_shared::Time;

pub use crate::schema::current::raw_chunk::{RawChunk, RawLine};
use crate::{
    error::{Corruption, Error, Result},
    keys::{self, ChunkKey, StreamPrefix},
    traits::object_store::ObjectStore,
};

const READ_AHEAD_CHUNK_COUNT: usize = 8;
/// How many bytes of a run's chunks are cached while the chunks are sorted. The others are fetched again.
const MAX_CACHED_BYTES: usize = 32 << 20;

/// A chunk that has been read once and found valid.
pub struct ChunkHandle {
    pub key: ChunkKey,
    pub ingest_ts: Time,
    cached_frame: Option<Bytes>,
}

pub struct UnreadableChunk {
    pub key: ChunkKey,
    pub error: Error,
}

#[derive(Clone, Copy)]
pub struct RawRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
}

impl RawRepository<'_> {
    /// Stores `chunk`. Returns `false` if it already exists, in which case the stored `ingest_ts` is retained.
    pub async fn create_chunk(self, chunk: &RawChunk) -> Result<bool> {
        Ok(self.objects.put_object(&chunk.key.to_string(), chunk.encode()?, None).await?.is_some())
    }

    pub async fn list_stream_prefixes(self, endpoint_prefix: &str) -> Result<Vec<StreamPrefix>> {
        let prefixes = self.objects.list_child_prefixes(endpoint_prefix).await?;
        Ok(prefixes.into_iter().filter_map(|prefix| prefix.try_into().ok()).collect())
    }

    /// Lists the chunks under `prefix`. The chunks of one run are adjacent.
    pub async fn list_chunk_keys(self, prefix: &str) -> Result<Vec<ChunkKey>> {
        Ok(self.objects.list_keys(prefix).await?.iter().filter_map(|key| ChunkKey::parse(key)).collect())
    }

    pub async fn load_chunk(self, key: &ChunkKey) -> Result<Option<RawChunk>> {
        let Some(object) = self.objects.get_object(&key.to_string()).await? else { return Ok(None) };
        RawChunk::decode(key.clone(), &object.bytes).map(Some)
    }

    /// Returns the valid chunks of `chunk_keys` in order of `ingest_ts`, and the unreadable ones. Skips missing chunks.
    pub async fn load_chunk_handles(
        self,
        chunk_keys: Vec<ChunkKey>,
    ) -> Result<(Vec<ChunkHandle>, Vec<UnreadableChunk>)> {
        let load_chunk = |key: ChunkKey| async move {
            match self.load_chunk(&key).await {
                Err(error) if error.is_unreadable() => Ok(Err(UnreadableChunk { key, error })),
                result => result.map(Ok),
            }
        };
        let mut chunks = stream::iter(chunk_keys).map(load_chunk).buffered(READ_AHEAD_CHUNK_COUNT);
        let mut handles = Vec::new();
        let mut unreadable_chunks = Vec::new();
        let mut total_bytes = 0;
        while let Some(chunk) = chunks.try_next().await? {
            match chunk {
                Ok(Some(RawChunk { key, ingest_ts, frame })) => {
                    total_bytes += frame.len();
                    let cached_frame = (total_bytes <= MAX_CACHED_BYTES).then_some(frame);
                    handles.push(ChunkHandle { key, ingest_ts, cached_frame });
                }
                Ok(None) => {}
                Err(unreadable) => unreadable_chunks.push(unreadable),
            }
        }
        handles.sort_by_key(|handle| handle.ingest_ts);
        Ok((handles, unreadable_chunks))
    }

    pub async fn load_chunk_from_handle(self, handle: &ChunkHandle) -> Result<RawChunk> {
        let ChunkHandle { key, ingest_ts, cached_frame } = handle;
        match cached_frame {
            Some(frame) => Ok(RawChunk { key: key.clone(), ingest_ts: *ingest_ts, frame: frame.clone() }),
            None => self.load_chunk(key).await?.ok_or_else(|| Error::corrupt_with_source(key, Corruption::Missing)),
        }
    }

    /// Lists the orphan chunks that have the run id of `run_chunk`.
    pub async fn list_orphan_chunk_keys(self, run_chunk: &ChunkKey) -> Result<Vec<ChunkKey>> {
        let [endpoint_prefix, anonymous_prefix] = run_chunk.format_orphan_prefixes();
        let (endpoint_keys, anonymous_keys) =
            futures::try_join!(self.list_chunk_keys(&endpoint_prefix), self.list_chunk_keys(&anonymous_prefix))?;
        Ok([endpoint_keys, anonymous_keys].concat())
    }

    /// Marks the run of `run_chunk` as waiting for diagnostics.
    pub async fn mark_pending_diagnostics(self, run_chunk: &ChunkKey) -> Result<()> {
        self.objects.put_object(&keys::format_pending_diagnostics_key(run_chunk), Default::default(), None).await?;
        Ok(())
    }

    /// Returns one chunk of each run that may be waiting for `orphan`.
    pub async fn list_runs_pending_diagnostics(self, orphan: &ChunkKey) -> Result<Vec<ChunkKey>> {
        let markers_prefix = keys::format_pending_diagnostics_prefix(orphan);
        let mut run_chunks = Vec::new();
        for marker_key in self.objects.list_keys(&markers_prefix).await? {
            let run_prefix = keys::format_pending_run_prefix(&marker_key[markers_prefix.len()..], orphan);
            if let Some(run_chunk) = self.list_chunk_keys(&run_prefix).await?.pop()
                && run_chunk.format_orphan_prefixes().iter().any(|prefix| prefix == orphan.run_prefix())
            {
                run_chunks.push(run_chunk);
            }
        }
        Ok(run_chunks)
    }
}
