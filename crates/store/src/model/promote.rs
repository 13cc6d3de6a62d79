//! Promote requests: the messages that give `promote` its work.

use skep_shared::{StreamId, Text};

use crate::keys::{self, ChunkKey, StreamPrefix};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PromoteRequest {
    pub target: PromoteTarget,
    /// If set, the stream is rebuilt from raw, unless a request with the same token has already rebuilt it.
    pub rebuild_token: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PromoteTarget {
    /// The tables must reflect this chunk.
    Chunk(ChunkKey),
    /// This stream must reflect every decision so far.
    Stream(StreamId),
    /// The tables must reflect every chunk under this prefix, which may have been restored from a backup.
    Prefix(StreamPrefix),
}

impl PromoteRequest {
    /// Returns a request for each of `chunk_keys` that names a stream or a run.
    pub fn from_chunk_keys(chunk_keys: impl IntoIterator<Item = ChunkKey>) -> Vec<Self> {
        chunk_keys
            .into_iter()
            .filter(|key| key.is_in_stream() || key.is_orphan())
            .map(|key| Self { target: PromoteTarget::Chunk(key), rebuild_token: None })
            .collect()
    }

    pub fn from_stream(stream: StreamId) -> Self {
        Self { target: PromoteTarget::Stream(stream), rebuild_token: None }
    }

    pub fn from_prefix(prefix: StreamPrefix) -> Self {
        Self { target: PromoteTarget::Prefix(prefix), rebuild_token: None }
    }

    /// Returns the raw prefix of the target's endpoint.
    pub fn endpoint_prefix(&self) -> String {
        let stream_prefix: &str = match &self.target {
            PromoteTarget::Chunk(key) => key.stream_prefix(),
            PromoteTarget::Prefix(prefix) => prefix,
            PromoteTarget::Stream(stream) => return keys::format_endpoint_prefix(&stream.endpoint_id),
        };
        stream_prefix.trim_end_matches('/').trim_end_matches(|character| character != '/').to_owned()
    }

    /// Requests with equal group keys can be handled together.
    pub fn group_key(&self) -> (String, Option<Text>) {
        let target_key = match &self.target {
            PromoteTarget::Chunk(key) => key.stream_prefix().into(),
            PromoteTarget::Stream(stream) => keys::format_ledger_key(stream),
            PromoteTarget::Prefix(prefix) => prefix.to_string(),
        };
        (target_key, self.rebuild_token.clone())
    }
}
