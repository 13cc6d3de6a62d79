//! The limits on one upload. Each is far above real use, and `docs/input.md` documents all of them.

/// A typical line has about 800 bytes.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// The maximum depth of objects and arrays in a record that is not on a line of its own.
pub const MAX_NESTING_DEPTH: usize = 128;

#[derive(Clone, Copy)]
pub struct UploadLimits {
    /// The maximum size after decompression.
    pub max_bytes: u64,
    pub max_runs: usize,
}

/// For a file or an S3 object. The largest known run is under 200 MiB.
pub const UPLOAD_LIMITS: UploadLimits = UploadLimits { max_bytes: 16 << 30, max_runs: 50_000 };

/// For an HTTP request. A batch of 5,000 lines is about 4 MiB.
pub const HTTP_BATCH_LIMITS: UploadLimits = UploadLimits { max_bytes: 64 << 20, max_runs: 1_000 };

/// An upload that exceeds this limit or [`MAX_INVALID_BYTES`] is not scanner output, and reading stops.
pub const MAX_INVALID_LINES: u64 = 100_000;
pub const MAX_INVALID_BYTES: usize = 256 << 20;
