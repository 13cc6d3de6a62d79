//! The `upkeep` Lambda function. A schedule invokes it, and the event payload is ignored.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use lambda_runtime::{Error, LambdaEvent};
use serde_json::{Value, json};
use skep_actions::MaintenanceService;
use skep_lambda::require_env_var;
use skep_store::backends::{
    aws,
    aws::{PipelineQueues, QueueWithDlq, S3Bucket},
};

use crate::Reconciler;

/// How long a pass waits for `promote`. The next pass handles any work that remains.
const PROMOTE_TIMEOUT: Duration = Duration::from_secs(45);

/// The package index is refreshed only if at least this much of the invocation remains.
const PACKAGE_INDEX_TIME_MARGIN: Duration = Duration::from_secs(60);

pub struct UpkeepHandler {
    reconciler: Reconciler,
}

impl UpkeepHandler {
    pub async fn from_env() -> Result<Self, Error> {
        let config = aws::load_config().await;
        let open_queue = |queue_variable, dlq_variable| -> Result<_, Error> {
            Ok(QueueWithDlq::new(&config, &require_env_var(queue_variable)?, &require_env_var(dlq_variable)?))
        };
        let queues = PipelineQueues {
            uploads_bucket: S3Bucket::new(&config, &require_env_var("SKEP_UPLOADS_BUCKET")?),
            land: open_queue("SKEP_LAND_QUEUE", "SKEP_LAND_DEAD_LETTERS")?,
            promote: open_queue("SKEP_PROMOTE_QUEUE", "SKEP_PROMOTE_DEAD_LETTERS")?,
        };
        let store = skep_lambda::open_store_with_alerts(&config)?;
        let promote_queue = Arc::new(queues.promote.queue.clone());
        Ok(Self { reconciler: Reconciler::new(store, Arc::new(queues), promote_queue, PROMOTE_TIMEOUT) })
    }

    pub async fn handle(&self, event: LambdaEvent<Value>) -> Result<Value, Error> {
        let issues: Vec<String> = self.reconciler.reconcile().await?.iter().map(ToString::to_string).collect();
        for issue in &issues {
            tracing::error!(trouble = issue, "the store is not up to date");
        }
        let remaining_time = event.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
        if let Some(spare_time) = remaining_time.checked_sub(PACKAGE_INDEX_TIME_MARGIN) {
            MaintenanceService::new(self.reconciler.store.clone()).refresh_package_index(Some(spare_time / 2)).await?;
        }
        Ok(json!({"behind": issues}))
    }
}
