//! The types that this release writes. Each has the name of its domain type, and none depends on an earlier format.

pub(crate) mod alerted_rows;
pub(crate) mod alerts;
pub(crate) mod coverage;
pub(crate) mod decision;
mod erasure;
pub(crate) mod exceptions;
pub(crate) mod feeds;
pub(crate) mod items;
pub(crate) mod ledger;
pub(crate) mod list_index;
pub(crate) mod observation_blocks;
pub(crate) mod package_index;
mod promote_request;
pub(crate) mod quarantine;
pub(crate) mod raw_chunk;
pub(crate) mod records;
pub(crate) mod snapshot;
pub(crate) mod state_objects;
