//! The stored formats.
//!
//! - `current` has a schema type for each domain type, with the same name. `Persist` converts between the two.
//! - `migrations` has the types of earlier formats, and their conversions.
//! - `codecs` reads the objects whose layout depends on their format version.
//!
//! A schema type's `serde` names are DynamoDB attributes and JSON keys, and its field and variant order is postcard's
//! layout. To change either, increment the version of each format that contains the type, and move the old type to
//! `migrations`. `tests/formats` has a store of every released version.
//!
//! Most structs and enums of `skep_shared` can be renamed or reordered without changing stored data, and the compiler
//! reports a field that has no schema. The exceptions have no schema type: `Time`, `Text`, `EndpointId`, `Profile` and
//! `RunId` are stored as they serialize, and `ChunkId` and `RunIndexRanges` as their inner values. A change to those,
//! or to a hash or sort key that `skep_shared` computes, changes the stored format and still compiles.

pub(crate) mod codecs;
pub(crate) mod current;
pub(crate) mod encoding;
pub(crate) mod frame;
pub(crate) mod migrations;
mod persist;

pub use self::encoding::{from_json, to_json};
pub(crate) use self::persist::{Persist, persisted};
