//! One job of a Lambda invocation: its promotion, and the first attempt to deliver its alerts.

use skep_shared::Time;
use skep_store::{Error, Result, repositories::delivery::BatchingMode};

use crate::{job::PromoteJob, promoter::Promoter, run_result::RunResult};

impl Promoter {
    /// Runs `job` and tries to send its alerts. An unsent alert stays in the outbox for `upkeep`, and is not an error.
    pub async fn promote_and_alert(&self, job: &mut PromoteJob, deadline: Time) -> Result<()> {
        if self.store.clock.now() >= deadline {
            return Err(Error::Retryable("the invocation has no time left"));
        }
        let result = self.promote_job(job, deadline).await?;
        result.run_results.iter().for_each(RunResult::log);
        match self.store.delivery().try_send_alerts(result.alerts, deadline, BatchingMode::Enabled).await {
            Ok(report) => {
                if let Some(error) = report.last_error {
                    tracing::error!(error, "an alert was not sent");
                }
            }
            Err(error) => tracing::error!(%error, "an alert was left in the outbox"),
        }
        Ok(())
    }
}
