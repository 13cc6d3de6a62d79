//! The `promote` Lambda function. Its events name raw chunks, and come from `land` or any other client of the queue.

use jiff::SignedDuration;
use lambda_runtime::{Error, LambdaEvent};
use serde_json::Value;
use skep_lambda::{EventMessage, MessageBatch, SqsBatchResponse, require_env_var};
use skep_shared::tables::LastSeenMode;
use skep_store::{
    PromoteRequest,
    backends::{aws, aws::SqsQueue},
    keys::ChunkKey,
};

use crate::{PromoteJob, Promoter};

/// The time reserved at the end of an invocation for releasing the lease and responding.
const SHUTDOWN_MARGIN: SignedDuration = SignedDuration::from_secs(20);

pub struct PromoteHandler {
    promoter: Promoter,
    promote_queue: SqsQueue,
}

impl PromoteHandler {
    pub async fn from_env() -> Result<Self, Error> {
        let config = aws::load_config().await;
        let stamps_last_seen: bool = require_env_var("SKEP_STAMP_LAST_SEEN")?.parse()?;
        let last_seen_mode = if stamps_last_seen { LastSeenMode::On } else { LastSeenMode::Off };
        let late_batch_grace = skep_lambda::read_schedule_from_env()?.late_batch_grace();
        let store = skep_lambda::open_store_with_alerts(&config)?;
        Ok(Self {
            promoter: Promoter { last_seen_mode, late_batch_grace, ..Promoter::new(store) },
            promote_queue: SqsQueue::new(&config, &require_env_var("SKEP_PROMOTE_QUEUE")?),
        })
    }

    pub async fn handle(&self, event: LambdaEvent<Value>) -> Result<SqsBatchResponse, Error> {
        let deadline = skep_lambda::compute_deadline(&event.context)? + -SHUTDOWN_MARGIN;
        let mut batch = MessageBatch::from_event(&event.payload);
        for message in &mut batch.messages {
            for mut job in PromoteJob::group_by_stream(extract_promote_requests(message), Default::default()) {
                job.is_retry = message.is_retry();
                message.record_result(self.promoter.promote_and_alert(&mut job, deadline).await);
            }
        }
        batch.finish(&self.promoter.store, &self.promote_queue).await
    }
}

fn extract_promote_requests(message: &EventMessage) -> Vec<PromoteRequest> {
    let chunk_keys = message.objects.iter().filter_map(|object| ChunkKey::parse(&object.key));
    let mut requests = PromoteRequest::from_chunk_keys(chunk_keys);
    requests.extend_from_slice(&message.promote_requests);
    requests
}
