//! Whether the tables reflect everything that the store has acknowledged. While they do not, no verdict is clear.

use std::time::Duration;

use itertools::Itertools;
use skep_shared::{decision::DecisionAction, erasure::PendingErasure};
use skep_store::{HealthIssue, Result};
use tokio::time::{Instant, sleep};

use crate::QueryService;

const DECISION_POLL_INTERVAL: Duration = Duration::from_millis(200);

struct DecisionBacklog {
    unapplied_count: u64,
    /// If no machine was ever erased, the request that lists pending erasures is skipped.
    has_erasures: bool,
}

impl QueryService {
    /// Lists the reasons why the store is not up to date. It waits up to `timeout` for work that is in progress.
    pub async fn list_health_issues(&self, timeout: Duration) -> Result<Vec<HealthIssue>> {
        let (mut issues, recorded_issues, backlog) = futures::try_join!(
            self.store.health_source.list_health_issues(timeout),
            self.store.health().list_recorded_health_issues(),
            self.wait_for_decisions(timeout),
        )?;
        issues.extend(recorded_issues);
        if backlog.unapplied_count > 0 {
            issues.push(HealthIssue::UnappliedDecisions { count: backlog.unapplied_count });
        }
        if backlog.has_erasures {
            for erasure in self.store.erasure().list_pending_erasures().await? {
                issues.push(HealthIssue::IncompleteErasure { id: format_erased_ids(&erasure) });
            }
        }
        Ok(issues)
    }

    /// Returns `false` if the tables may be missing data that raw has. An alert comparison must then be repeated later.
    pub async fn is_history_complete(&self) -> Result<bool> {
        let mut issues = self.store.health_source.list_health_issues(Duration::ZERO).await?;
        if let Some(report) = self.store.health().load_reconciliation_report().await? {
            issues.extend(report.issues);
        }
        Ok(!issues
            .iter()
            .any(|issue| matches!(issue, HealthIssue::FailingJobs { .. } | HealthIssue::UnprojectedRaw { .. })))
    }

    /// Sleeps until the secondary indexes reflect every write that has finished.
    pub async fn wait_for_indexes(&self) {
        if let Some(lag) = self.store.tables.max_index_lag() {
            sleep(lag).await;
        }
    }

    /// Waits up to `timeout` until every decision that is recorded now has been applied.
    async fn wait_for_decisions(&self, timeout: Duration) -> Result<DecisionBacklog> {
        let deadline = Instant::now() + timeout;
        let decision_state = self.store.decisions.load_state().await?;
        loop {
            let progress = self.store.decisions.load_progress().await?;
            let unapplied_count = decision_state.position.saturating_sub(progress.applied_position);
            if unapplied_count == 0 || Instant::now() >= deadline {
                let has_erasures = !decision_state.devices.erased_endpoints.is_empty();
                return Ok(DecisionBacklog { unapplied_count, has_erasures });
            }
            sleep(DECISION_POLL_INTERVAL).await;
        }
    }
}

/// Formats the ids as the erasure's decision records them, which is without host names.
fn format_erased_ids(erasure: &PendingErasure) -> String {
    match erasure.to_decision().action {
        DecisionAction::Erase { endpoint_ids, .. } => endpoint_ids.iter().join(", "),
        _ => String::new(),
    }
}
