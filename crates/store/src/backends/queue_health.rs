//! The health of a store that has queues, determined without listing raw.
//!
//! It combines the queue depths, the failure records of messages that are being retried, and the last reconciliation
//! report, in which upkeep recorded the issues that only a listing can detect.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::SignedDuration;
use skep_shared::Time;
use tokio::time::{Instant, sleep};

use crate::{
    error::Result,
    model::health::{HealthIssue, QueueDepth},
    repositories::health::HealthRepository,
    traits::{clock::Clock, health_source::HealthSource, object_store::ObjectStore, queues::QueueMonitor},
};

/// Upkeep runs every five minutes. An older report is a [`HealthIssue::ReconciliationOverdue`].
const RECONCILIATION_REPORT_TTL: SignedDuration = SignedDuration::from_mins(16);

/// An S3 event can take a minute to reach its queue, and the queue's counts another minute to include it.
const QUEUE_REPORTING_LAG: Duration = Duration::from_mins(2);
const QUEUE_POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct QueueHealthSource {
    pub objects: Arc<dyn ObjectStore>,
    pub clock: Arc<dyn Clock>,
    pub queue_monitor: Arc<dyn QueueMonitor>,
    /// When the store was created. It started empty, so it needs no report until the first one is due.
    pub created_at: Time,
    /// See [`crate::schedule::PromoteSchedule::summary_wait`].
    pub summary_wait: Duration,
}

#[async_trait]
impl HealthSource for QueueHealthSource {
    /// A batch with no summary is delayed by `summary_wait` before it is due.
    fn max_unreported_delay(&self) -> Duration {
        QUEUE_REPORTING_LAG + self.summary_wait
    }

    async fn list_health_issues(&self, timeout: Duration) -> Result<Vec<HealthIssue>> {
        let health = HealthRepository { objects: &self.objects, clock: &self.clock };
        let (depth, report) =
            futures::try_join!(self.wait_for_queue_drain(timeout), health.load_reconciliation_report())?;
        let last_run_at = report.as_ref().map(|report| report.checked_at);
        let report_age = self.clock.now().0.duration_since(last_run_at.unwrap_or(self.created_at).0).abs();

        let mut issues = report.map(|report| report.issues).unwrap_or_default();
        if report_age > RECONCILIATION_REPORT_TTL {
            issues.push(HealthIssue::ReconciliationOverdue { last_run_at });
        }
        if depth.dead_letter_count > 0 {
            issues.push(HealthIssue::DeadLetters { count: depth.dead_letter_count });
        }
        if depth.ready_count > 0 {
            issues.push(HealthIssue::PendingJobs { count: depth.ready_count });
        }
        if depth.in_flight_or_delayed_count > 0
            && let Some(issue) = health.find_failing_jobs().await?
        {
            issues.push(issue);
        }
        Ok(issues)
    }
}

impl QueueHealthSource {
    /// Polls until no message is ready, a dead letter exists, or `timeout` elapses. Healthy queues drain within
    /// moments.
    async fn wait_for_queue_drain(&self, timeout: Duration) -> Result<QueueDepth> {
        let deadline = Instant::now() + timeout;
        loop {
            let depth = self.queue_monitor.fetch_total_depth().await?;
            if depth.ready_count == 0 || depth.dead_letter_count > 0 || Instant::now() >= deadline {
                return Ok(depth);
            }
            sleep(QUEUE_POLL_INTERVAL).await;
        }
    }
}
