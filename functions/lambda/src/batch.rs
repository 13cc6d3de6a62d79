//! The messages of one invocation, and the response that lists the failed ones.
//!
//! SQS messages fail individually, so one failure never causes the others to be delivered again.

use aws_lambda_events::sqs::SqsBatchResponse;
use serde_json::Value;
use skep_store::{Error, Store, backends::aws::SqsQueue, schedule::compute_retry_delay};

use crate::event::{EventMessage, SqsDelivery};

/// From this receive count on (after about five minutes), a [`Error::Retryable`] failure is recorded like any other.
const OVERDUE_RECEIVE_COUNT: u32 = 7;

pub struct MessageBatch {
    pub messages: Vec<EventMessage>,
}

impl MessageBatch {
    pub fn from_event(event: &Value) -> Self {
        Self { messages: EventMessage::parse_all(event) }
    }

    /// Builds the invocation's response.
    ///
    /// A failed message is deferred on `queue` with an increasing delay, and recorded in `store` so that every query
    /// reports it. If the event did not come through SQS, its failure fails the invocation and Lambda retries it.
    pub async fn finish(self, store: &Store, queue: &SqsQueue) -> Result<SqsBatchResponse, lambda_runtime::Error> {
        let mut response = SqsBatchResponse::default();
        for EventMessage { failure, delivery, .. } in self.messages {
            let message_id = delivery.as_ref().map(|delivery| &delivery.message_id);
            match &failure {
                Some(reason @ Error::Retryable(_)) => tracing::info!(message_id, %reason, "deferred"),
                Some(error) => tracing::error!(message_id, %error, "failed"),
                None => {}
            }
            let record_result = match (failure, delivery) {
                (None, Some(delivery)) if delivery.is_retry() => {
                    store.health().clear_message_failure(&delivery.message_id).await
                }
                (None, _) => Ok(()),
                (Some(error), None) => return Err(error.into()),
                (Some(error), Some(delivery)) => {
                    response.add_failure(&delivery.message_id);
                    defer_message(store, queue, &delivery, &error).await
                }
            };
            if let Err(error) = record_result {
                tracing::warn!(%error, "cannot record the result of a message");
            }
        }
        Ok(response)
    }
}

/// Records the failure and delays the next delivery. The second step runs even if the first fails.
async fn defer_message(
    store: &Store,
    queue: &SqsQueue,
    delivery: &SqsDelivery,
    error: &Error,
) -> skep_store::Result<()> {
    let is_health_issue = !matches!(error, Error::Retryable(_)) || delivery.receive_count >= OVERDUE_RECEIVE_COUNT;
    let record_result =
        if is_health_issue { store.health().record_message_failure(&delivery.message_id, error).await } else { Ok(()) };
    queue.defer_message(&delivery.receipt_handle, compute_retry_delay(delivery.receive_count)).await?;
    record_result
}
