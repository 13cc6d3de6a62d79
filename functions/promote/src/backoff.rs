//! Exponential back-off for polling a stack until a deadline.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use skep_store::{Error, Result};
use tokio::time::{Instant, sleep};

const MIN_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(3);
const DELAY_FACTOR: f32 = 1.5;

pub struct Backoff {
    delays: ExponentialBackoff,
    deadline: Instant,
}

impl Backoff {
    pub fn with_deadline(deadline: Instant) -> Self {
        let builder = ExponentialBuilder::new().with_min_delay(MIN_DELAY).with_max_delay(MAX_DELAY);
        Self { delays: builder.with_factor(DELAY_FACTOR).without_max_times().build(), deadline }
    }

    /// Sleeps for the next delay, or returns an error if the deadline has passed.
    pub async fn wait(&mut self) -> Result<()> {
        if Instant::now() > self.deadline {
            let cause = "the work is queued, and the stack will continue it; see `skep status`".into();
            return Err(Error::Io { operation: "wait any longer for the stack".into(), cause });
        }
        sleep(self.delays.next().unwrap_or(MAX_DELAY)).await;
        Ok(())
    }
}
