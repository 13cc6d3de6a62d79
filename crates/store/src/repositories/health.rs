//! Stored health records: check results, upkeep's last report, and failures of queue messages.

use std::sync::Arc;

use futures::future::try_join_all;
use jiff::SignedDuration;
use skep_shared::text::truncate_with_hash;
use strum::VariantArray;

use super::json_objects::encode_json;
use crate::{
    error::{Error, Result},
    keys::{self, MESSAGE_FAILURES_PREFIX, RECONCILIATION_REPORT_KEY},
    model::health::{HealthCheck, HealthIssue, MessageFailure, ReconciliationReport},
    traits::{clock::Clock, object_store::ObjectStore, queues::QueueMonitor},
};

/// A message that has been failing for this long is in the dead-letter queue.
const MESSAGE_FAILURE_TTL: SignedDuration = SignedDuration::from_hours(3);
const MAX_FAILURE_CAUSE_BYTES: usize = 500;

#[derive(Clone, Copy)]
pub struct HealthRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
    pub(crate) clock: &'a Arc<dyn Clock>,
}

impl HealthRepository<'_> {
    /// Lists the issue that each [`HealthCheck`] last found. A corrupt result counts as one discrepancy.
    pub async fn list_recorded_health_issues(self) -> Result<Vec<HealthIssue>> {
        let load_issue = |check: &'static HealthCheck| async move {
            match self.objects.get_json(&keys::format_health_check_key(check)).await {
                Err(Error::Corrupt { .. }) => Ok(Some(HealthIssue::VerifyDiscrepancies { count: 1 })),
                result => result,
            }
        };
        let issues = try_join_all(HealthCheck::VARIANTS.iter().map(load_issue)).await?;
        Ok(issues.into_iter().flatten().collect())
    }

    /// Stores the `issue` that `check` found, or clears the previous one for `None`.
    pub async fn record_health_check(self, check: HealthCheck, issue: Option<HealthIssue>) -> Result<()> {
        let key = keys::format_health_check_key(check);
        if let Some(issue) = issue {
            self.objects.overwrite_object(&key, encode_json(&issue)?).await?;
        } else if self.objects.get_object(&key).await?.is_some() {
            self.objects.delete_object(&key).await?;
        }
        Ok(())
    }

    /// Returns `None` if the report is missing or corrupt.
    pub async fn load_reconciliation_report(self) -> Result<Option<ReconciliationReport>> {
        self.objects.get_json_if_valid(RECONCILIATION_REPORT_KEY).await
    }

    pub async fn save_reconciliation_report(self, report: &ReconciliationReport) -> Result<()> {
        self.objects.overwrite_object(RECONCILIATION_REPORT_KEY, encode_json(report)?).await
    }

    /// Makes every query report that `message_id` has failed, until [`Self::clear_message_failure`].
    pub async fn record_message_failure(self, message_id: &str, error: &Error) -> Result<()> {
        let cause = truncate_with_hash(&error.to_string(), MAX_FAILURE_CAUSE_BYTES).into();
        let failure = MessageFailure { failed_at: self.clock.now(), cause };
        self.objects.put_object(&keys::format_message_failure_key(message_id), encode_json(&failure)?, None).await?;
        Ok(())
    }

    pub async fn clear_message_failure(self, message_id: &str) -> Result<()> {
        self.objects.delete_object(&keys::format_message_failure_key(message_id)).await
    }

    /// Deletes the failure records of messages that have left their queues without succeeding.
    pub async fn clear_stale_message_failures(self, queue_monitor: &dyn QueueMonitor) -> Result<()> {
        let failure_keys = self.objects.list_keys(MESSAGE_FAILURES_PREFIX).await?;
        let depth = queue_monitor.fetch_total_depth().await?;
        let are_queues_empty = depth.ready_count + depth.in_flight_or_delayed_count == 0;
        for key in failure_keys {
            let failure = self.objects.get_json::<MessageFailure>(&key).await.ok().flatten();
            if are_queues_empty
                || failure.is_some_and(|failure| failure.failed_at + MESSAGE_FAILURE_TTL < self.clock.now())
            {
                self.objects.delete_object(&key).await?;
            }
        }
        Ok(())
    }

    /// Returns a [`HealthIssue::FailingJobs`] if any message failure is recorded.
    pub(crate) async fn find_failing_jobs(self) -> Result<Option<HealthIssue>> {
        let failure_keys = self.objects.list_keys(MESSAGE_FAILURES_PREFIX).await?;
        let Some(first_key) = failure_keys.first() else { return Ok(None) };
        let failure = self.objects.get_json::<MessageFailure>(first_key).await?;
        let cause = failure.map(|failure| failure.cause).unwrap_or_default();
        Ok(Some(HealthIssue::FailingJobs { count: failure_keys.len() as u64, cause }))
    }
}
