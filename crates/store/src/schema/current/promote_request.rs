//! A promote request, in the JSON of a journal or a queue message. Format 2 added the `folder` target.

use serde::{Deserialize, Serialize};
use skep_shared::Text;

use super::records::StreamId;
use crate::{
    keys::{ChunkKey, StreamPrefix},
    model::promote,
    schema::{Persist, persisted},
};

persisted! {
    struct PromoteRequest for promote::PromoteRequest {
        #[serde(flatten)]
        target as "subject": PromoteTarget,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rebuild_token as "rebuild": Option<Text>,
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum PromoteTarget {
    #[serde(rename = "part")]
    Chunk(ChunkKey),
    #[serde(rename = "stream")]
    Stream(StreamId),
    #[serde(rename = "folder")]
    Prefix(StreamPrefix),
}

impl Persist for promote::PromoteTarget {
    type Schema = PromoteTarget;

    fn to_schema(&self) -> PromoteTarget {
        match self {
            Self::Chunk(key) => PromoteTarget::Chunk(key.clone()),
            Self::Stream(stream) => PromoteTarget::Stream(stream.to_schema()),
            Self::Prefix(prefix) => PromoteTarget::Prefix(prefix.clone()),
        }
    }

    fn from_schema(schema: PromoteTarget) -> Self {
        match schema {
            PromoteTarget::Chunk(key) => Self::Chunk(key),
            PromoteTarget::Stream(stream) => Self::Stream(Persist::from_schema(stream)),
            PromoteTarget::Prefix(prefix) => Self::Prefix(prefix),
        }
    }
}

impl Serialize for promote::PromoteRequest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_schema().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for promote::PromoteRequest {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        PromoteRequest::deserialize(deserializer).map(Persist::from_schema)
    }
}
