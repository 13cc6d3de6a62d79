//! Limits on how much of one machine's data is admitted to the tables. Raw storage keeps all of it.
//!
//! Each limit is far above real use, and `docs/input.md` lists them all. A machine that exceeds one is not covered.

use std::ops::{Add, AddAssign};

/// DynamoDB's limit on the length of a sort key.
pub const MAX_SORT_KEY_BYTES: usize = 1024;

/// The size of a set of distinct records, or of runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RecordSetSize {
    pub count: usize,
    /// The total length of the fields. A typical record has about 300 bytes.
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct IngestLimits {
    /// The records of one run. The largest known run has 216,443.
    pub run_records: RecordSetSize,
    /// The distinct records of all the runs of one stream.
    pub stream_records: RecordSetSize,
    pub stream_runs: RecordSetSize,
    /// Retired streams do not count.
    pub max_streams_per_endpoint: usize,
}

pub const INGEST_LIMITS: IngestLimits = IngestLimits {
    run_records: RecordSetSize { count: 750_000, bytes: 128 << 20 },
    stream_records: RecordSetSize { count: 1_000_000, bytes: 256 << 20 },
    stream_runs: RecordSetSize { count: 100_000, bytes: 128 << 20 },
    max_streams_per_endpoint: 512,
};

impl RecordSetSize {
    pub fn from_record_bytes(bytes: usize) -> Self {
        Self { count: 1, bytes }
    }

    pub fn is_within(self, limit: Self) -> bool {
        self.count <= limit.count && self.bytes <= limit.bytes
    }
}

impl Add for RecordSetSize {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { count: self.count + other.count, bytes: self.bytes + other.bytes }
    }
}

impl AddAssign for RecordSetSize {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl std::iter::Sum for RecordSetSize {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}
