//! The reasons for which a store may not be up to date. While one applies, no answer is clear.

use std::fmt;

use skep_shared::{Time, text::format_count};

#[derive(Clone, Debug, PartialEq)]
pub enum HealthIssue {
    /// Landing or promotion has failed, and will be retried.
    FailingJobs {
        count: u64,
        cause: String,
    },
    /// Acknowledged work is overdue.
    PendingJobs {
        count: u64,
    },
    DeadLetters {
        count: u64,
    },
    /// Uploads have been in the bucket for too long. `example` is the key of one.
    StuckUploads {
        count: u64,
        example: String,
    },
    /// Streams have raw that the tables do not reflect. `example` is the prefix of one.
    UnprojectedRaw {
        count: u64,
        example: String,
    },
    /// Raw objects have a chunk's suffix but an invalid key. `example` is the key of one.
    MisplacedChunks {
        count: u64,
        example: String,
    },
    /// `verify` found differences in the tables.
    VerifyDiscrepancies {
        count: u64,
    },
    /// Decisions are recorded but not yet applied.
    UnappliedDecisions {
        count: u64,
    },
    /// Only some of the data of endpoint `id` has been erased.
    IncompleteErasure {
        id: String,
    },
    /// Upkeep has not run recently on a stack, so any other issue may be undetected.
    ReconciliationOverdue {
        last_run_at: Option<Time>,
    },
    /// Applies only to a query that uses `feed`.
    UnhealthyFeed {
        feed: String,
        cause: String,
    },
}

/// A check whose failure is reported in every answer until the check passes. Its name is part of an object key.
#[derive(Clone, Copy, strum::Display, strum::VariantArray)]
pub enum HealthCheck {
    #[strum(serialize = "verify")]
    Verify,
    #[strum(serialize = "survey")]
    RawChangeScan,
}

/// The approximate message counts of a store's queues.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueueDepth {
    /// Messages that are due, and that no function has received.
    pub ready_count: u64,
    /// Messages that are delayed, being handled, or waiting for a retry.
    pub in_flight_or_delayed_count: u64,
    pub dead_letter_count: u64,
}

/// The result of upkeep's last reconciliation.
#[derive(Clone, Debug, Default)]
pub struct ReconciliationReport {
    pub checked_at: Time,
    pub issues: Vec<HealthIssue>,
    /// The last endpoint prefix of raw that was compared with the tables. The next run continues after it.
    pub last_audited_prefix: String,
    /// The endpoint prefixes that the next run must compare again.
    pub recheck_prefixes: Vec<String>,
    /// When upkeep last found raw that had no pending promote request.
    pub last_gap_at: Option<Time>,
}

/// The first failure of a queue message that has not succeeded since.
pub(crate) struct MessageFailure {
    pub failed_at: Time,
    pub cause: String,
}

impl fmt::Display for HealthIssue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FailingJobs { count, cause } => {
                write!(formatter, "{} failed, and will be tried again: {cause}", format_count(*count, "job"))
            }
            Self::PendingJobs { count } => write!(formatter, "it is still working on {}", format_count(*count, "job")),
            Self::DeadLetters { count } => write!(
                formatter,
                "it has {}; fix the cause, and run `skep redrive`",
                format_count(*count, "dead letter")
            ),
            Self::StuckUploads { count, example } => write!(
                formatter,
                "{} could not be read in full, such as {example}; upload each again or delete it",
                format_count(*count, "upload")
            ),
            Self::UnprojectedRaw { count, example } => write!(
                formatter,
                "the tables are missing raw data of {}, such as {example}",
                format_count(*count, "stream")
            ),
            Self::MisplacedChunks { count, example } => write!(
                formatter,
                "raw has {}, such as {example}; finish the copy, or move or delete each",
                format_count(*count, "misplaced file")
            ),
            Self::VerifyDiscrepancies { count } => write!(
                formatter,
                "`skep verify` found {}; run `skep rebuild` for the whole store",
                format_count(*count, "difference")
            ),
            Self::UnappliedDecisions { count } => {
                write!(formatter, "it has not applied {} yet", format_count(*count, "decision"))
            }
            Self::IncompleteErasure { id } => {
                write!(formatter, "it has not finished erasing {id}; if that has stopped, run `skep erase` again")
            }
            Self::UnhealthyFeed { feed, cause } => write!(formatter, "the feed {feed} {cause}"),
            Self::ReconciliationOverdue { last_run_at: Some(last_run_at) } => {
                write!(formatter, "its upkeep has not run since {}", last_run_at.format_to_minute())
            }
            Self::ReconciliationOverdue { last_run_at: None } => {
                formatter.write_str("its upkeep has not run yet; `skep redrive` runs it now")
            }
        }
    }
}
