//! Runs. A run is one scan of one stream: it arrives in chunks, is assembled from them, and is given an [`Outcome`].

mod assembler;
mod chunk;
mod model;
mod outcome;

pub use self::{
    assembler::RunAssembler,
    chunk::{ChunkId, ParsedChunk, ParsedRecords},
    model::{Run, RunCoverage, RunKey, is_transient_root},
    outcome::{Outcome, format_not_promoted_reason},
};
