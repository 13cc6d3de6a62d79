//! Land: writes an upload's records to raw, in chunks grouped by run, and its invalid lines to quarantine.
//!
//! Every object is named by its content and is never overwritten, so landing an upload is idempotent.
//!
//! The stages are `decode`, `read_buffer`, `record_reader`, `chunker` and `writer`.

mod batch;
mod chunker;
mod decode;
#[cfg(feature = "lambda")]
pub mod lambda;
pub mod limits;
mod read_buffer;
mod record_reader;
mod result;
mod shipper_event;
mod stats;
mod upload;
mod writer;

pub use batch::ValidatedBatch;
pub use decode::Compression;
pub use result::LandResult;
pub use stats::{AbortReason, IngestStats};
pub use upload::Upload;
pub use writer::{PendingUpload, RawWriter};
