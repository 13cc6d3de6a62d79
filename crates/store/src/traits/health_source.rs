//! Reports work that a store has acknowledged but not finished.

use std::time::Duration;

use async_trait::async_trait;

use crate::{error::Result, model::health::HealthIssue};

#[async_trait]
pub trait HealthSource: Send + Sync {
    /// Lists the current issues, after waiting up to `timeout` for work in progress to finish.
    async fn list_health_issues(&self, timeout: Duration) -> Result<Vec<HealthIssue>>;

    /// How long an acknowledged upload can be absent from both the tables and [`Self::list_health_issues`].
    fn max_unreported_delay(&self) -> Duration {
        Duration::ZERO
    }
}

/// The default source, for a handler that answers no queries. It always reports an issue, so no answer is clear.
pub(crate) struct UnconfiguredHealthSource;

#[async_trait]
impl HealthSource for UnconfiguredHealthSource {
    async fn list_health_issues(&self, _timeout: Duration) -> Result<Vec<HealthIssue>> {
        Ok(vec![HealthIssue::ReconciliationOverdue { last_run_at: None }])
    }
}
