//! A snapshot of the pipeline's progress. Loading it never waits for pending work.

use std::time::Duration;

use skep_shared::Time;
use skep_store::{HealthIssue, Result, keys::QUARANTINE_PREFIX};

use crate::{QueryFilter, QueryService};

pub struct StoreStatus {
    pub stream_count: u64,
    pub updating_stream_count: u64,
    /// The unsent alerts in the outbox, plus the streams whose alerts have not been raised yet.
    pub unsent_alert_count: u64,
    /// The delivery error of the last unsent alert that has one.
    pub alert_failure: Option<String>,
    pub health_issues: Vec<HealthIssue>,
    pub last_promoted_run_at: Option<Time>,
    pub quarantine_file_count: u64,
}

impl QueryService {
    pub async fn load_store_status(&self) -> Result<StoreStatus> {
        let statuses = self.list_statuses(&QueryFilter::default()).await?;
        let unsent_alerts = self.store.outbox().list_unsent_alerts().await?;
        let health_issues = self.list_health_issues(Duration::ZERO).await?;
        let quarantine_keys = self.store.objects.list_keys(QUARANTINE_PREFIX).await?;

        let pending_alert_stream_count = statuses.values().filter(|item| item.writer.has_pending_alerts).count();
        let last_promoted_runs = statuses.values().filter_map(|item| item.status.last_promoted_run());
        Ok(StoreStatus {
            stream_count: statuses.len() as u64,
            updating_stream_count: statuses.values().filter(|item| item.writer.is_updating()).count() as u64,
            unsent_alert_count: (unsent_alerts.len() + pending_alert_stream_count) as u64,
            alert_failure: unsent_alerts
                .iter()
                .rfind(|entry| entry.failure_count > 0)
                .map(|entry| entry.last_error.clone()),
            health_issues,
            last_promoted_run_at: last_promoted_runs.map(|run| run.time).max(),
            quarantine_file_count: quarantine_keys.len() as u64,
        })
    }
}
