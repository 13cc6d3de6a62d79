//! The input of `land`: a byte stream of scanner output, with its origin and limits.

use std::{io::Read, sync::Arc};

use skep_shared::{EndpointId, StreamId, record::RecordParser};
use skep_store::repositories::quarantine::UploadOrigin;

use crate::{
    decode,
    limits::{UPLOAD_LIMITS, UploadLimits},
    read_buffer::ReadBuffer,
    record_reader::{ParsedLine, RecordReader},
};

/// Small enough that the chunks of one run are compressed in parallel.
const DEFAULT_MAX_CHUNK_BYTES: usize = 4 << 20;

/// How much text [`Upload::read_first_stream_id`] reads.
const MAX_STREAM_PROBE_BYTES: u64 = 8192;

pub struct Upload {
    /// The file name, URL or request that quarantine records as the origin.
    pub source: String,
    /// Plain, gzip or zstd bytes. Reads happen on a blocking thread.
    pub reader: Box<dyn Read + Send>,
    /// The authenticated sender, if any. Records of any other endpoint are rejected.
    pub device_id: Option<EndpointId>,
    pub limits: UploadLimits,
    /// The maximum size of a chunk before compression.
    pub max_chunk_bytes: usize,
}

impl Upload {
    pub fn new(source: impl Into<String>, reader: impl Read + Send + 'static) -> Self {
        Self {
            source: source.into(),
            reader: Box::new(reader),
            device_id: None,
            limits: UPLOAD_LIMITS,
            max_chunk_bytes: DEFAULT_MAX_CHUNK_BYTES,
        }
    }

    pub(crate) fn to_origin(&self) -> Arc<UploadOrigin> {
        Arc::new(UploadOrigin { source: self.source.clone(), device_id: self.device_id.clone() })
    }

    /// Returns the stream of the first record near the start of the upload that names one. This call blocks.
    pub fn read_first_stream_id(self) -> Option<StreamId> {
        let text = decode::decode_text(self.reader).ok()?;
        let mut reader = RecordReader::new(ReadBuffer::new(text, MAX_STREAM_PROBE_BYTES));
        loop {
            if let ParsedLine::Record { record, .. } = reader.read_next(&mut RecordParser::default())?
                && let Some(header) = record.run_header()
            {
                return Some(header.stream.clone());
            }
        }
    }
}
