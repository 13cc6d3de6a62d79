//! The delays of promotion and of retries, shared by the Lambda functions and `skep serve`.

use std::time::Duration;

use jiff::SignedDuration;

/// The batches of one scan land concurrently, so its summary can precede the last batch by about this long.
const MAX_LATE_BATCH_GRACE: Duration = Duration::from_secs(15);

const INITIAL_RETRY_DELAY_SECONDS: u64 = 5;
const MAX_RETRY_DOUBLINGS: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub struct PromoteSchedule {
    /// How long to wait for a run's summary before evaluating the run without it. A second evaluation doubles its
    /// writes.
    pub summary_wait: Duration,
}

impl PromoteSchedule {
    /// How long after its last chunk landed a run with missing records is left unevaluated.
    pub fn late_batch_grace(self) -> SignedDuration {
        SignedDuration::from_secs(self.summary_wait.min(MAX_LATE_BATCH_GRACE).as_secs() as i64)
    }
}

/// Returns the delay after `failure_count` consecutive failures: 5 seconds after the first, doubling up to 320.
pub fn compute_retry_delay(failure_count: u32) -> Duration {
    let doublings = failure_count.saturating_sub(1).min(MAX_RETRY_DOUBLINGS);
    Duration::from_secs(INITIAL_RETRY_DELAY_SECONDS << doublings)
}
