//! The counts and errors from reading one upload. They are stored in receipts, so the serialized names are pinned.

use serde::{Deserialize, Serialize};
use skep_store::repositories::quarantine::RejectedLine;

const MAX_INVALID_LINE_EXAMPLES: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IngestStats {
    #[serde(rename = "records")]
    pub record_count: u64,
    #[serde(rename = "bad_lines")]
    pub invalid_line_count: u64,
    /// The rejection reason of the first record whose endpoint is not the sender.
    #[serde(rename = "foreign")]
    pub endpoint_mismatch: Option<String>,
    /// The line numbers and reasons of the first few invalid lines.
    #[serde(rename = "examples")]
    pub invalid_line_examples: Vec<(u64, String)>,
    /// If reading stopped before the end: the line number and the reason. All earlier lines have landed.
    #[serde(rename = "stopped")]
    pub aborted: Option<(u64, AbortReason)>,
}

/// Why reading stopped before the end of an upload. The messages are stored in quarantine objects.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum AbortReason {
    /// An I/O error. This is the only variant for which a retry can succeed.
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    #[error("it is damaged or cut short: {0}")]
    #[serde(rename = "Damaged")]
    Corrupt(String),
    #[error("it is larger than the limit of {} MiB, uncompressed", .0 >> 20)]
    TooLarge(u64),
    #[error("it has more than the limit of {0} runs")]
    TooManyRuns(usize),
    #[error("so much of it is not records that it cannot be scanner output")]
    #[serde(rename = "TooManyBadLines")]
    TooManyInvalidLines,
}

impl IngestStats {
    pub(crate) fn record_invalid_line(&mut self, line: &RejectedLine) {
        self.invalid_line_count += 1;
        if self.invalid_line_examples.len() < MAX_INVALID_LINE_EXAMPLES {
            self.invalid_line_examples.push((line.line_number, line.reason.clone()));
        }
    }
}
