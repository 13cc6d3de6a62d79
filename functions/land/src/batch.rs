//! A small upload that is parsed entirely in memory, so that it can be rejected before anything is written.

use std::sync::Arc;

use skep_shared::record::RecordParser;
use skep_store::repositories::quarantine::UploadOrigin;

use crate::{
    chunker::{Chunker, ChunkerOutput},
    stats::IngestStats,
    upload::Upload,
};

pub struct ValidatedBatch {
    pub(crate) origin: Arc<UploadOrigin>,
    pub(crate) outputs: Vec<ChunkerOutput>,
    pub stats: IngestStats,
}

impl ValidatedBatch {
    /// Parses all of `upload`, and returns `parser` for reuse. This call blocks.
    pub fn from_upload(upload: Upload, parser: RecordParser) -> (Self, RecordParser) {
        let origin = upload.to_origin();
        let mut chunker = Chunker::new(upload, parser);
        let outputs = chunker.by_ref().collect();
        let (parser, stats) = chunker.finish();
        (Self { origin, outputs, stats }, parser)
    }
}
