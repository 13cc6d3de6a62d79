//! Queues in SQS. A plain request for a chunk is encoded like the S3 event for that chunk.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::{Client, types::QueueAttributeName as Attribute};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{
    error::{Context, Result},
    model::{
        health::QueueDepth,
        promote::{PromoteRequest, PromoteTarget},
    },
    traits::queues::PromoteQueue,
};

/// Keeps a message far below SQS's size limit.
const MAX_REQUESTS_PER_MESSAGE: usize = 200;
const MAX_CONCURRENT_SENDS: usize = 16;

#[derive(Clone)]
pub struct SqsQueue {
    client: Client,
    url: String,
}

impl SqsQueue {
    pub fn new(config: &SdkConfig, url: &str) -> Self {
        Self { client: Client::new(config), url: url.into() }
    }

    /// Makes a received message visible again after `delay`, instead of after the queue's long visibility timeout.
    pub async fn defer_message(&self, receipt_handle: &str, delay: Duration) -> Result<()> {
        let request = self.client.change_message_visibility().queue_url(&self.url).receipt_handle(receipt_handle);
        request.visibility_timeout(delay.as_secs() as i32).send().await.context("delay a message")?;
        Ok(())
    }

    pub async fn fetch_depth(&self) -> Result<QueueDepth> {
        let attribute_names = [
            Attribute::ApproximateNumberOfMessages,
            Attribute::ApproximateNumberOfMessagesDelayed,
            Attribute::ApproximateNumberOfMessagesNotVisible,
        ];
        let request =
            self.client.get_queue_attributes().queue_url(&self.url).set_attribute_names(Some(attribute_names.into()));
        let counts = request
            .send()
            .await
            .context(format_args!("read the depth of {}", self.url))?
            .attributes
            .unwrap_or_default();
        let get_count = |name| counts.get(&name).and_then(|count| count.parse::<u64>().ok()).unwrap_or_default();
        Ok(QueueDepth {
            ready_count: get_count(Attribute::ApproximateNumberOfMessages),
            in_flight_or_delayed_count: get_count(Attribute::ApproximateNumberOfMessagesDelayed)
                + get_count(Attribute::ApproximateNumberOfMessagesNotVisible),
            dead_letter_count: 0,
        })
    }

    /// Moves every message to `destination`, deleting each only after it is sent. Returns the number moved.
    pub async fn move_messages_to(&self, destination: &Self) -> Result<u64> {
        let mut moved_count = 0;
        loop {
            let request = self.client.receive_message().queue_url(&self.url).max_number_of_messages(10);
            let messages =
                request.wait_time_seconds(2).send().await.context(format_args!("read {}", self.url))?.messages;
            let Some(messages) = messages.filter(|messages| !messages.is_empty()) else { return Ok(moved_count) };
            for message in messages {
                destination.send_message(message.body.unwrap_or_default(), Duration::ZERO).await?;
                let delete =
                    self.client.delete_message().queue_url(&self.url).set_receipt_handle(message.receipt_handle);
                delete.send().await.context(format_args!("delete from {}", self.url))?;
                moved_count += 1;
            }
        }
    }

    async fn send_message(&self, body: String, delay: Duration) -> Result<()> {
        let message = self.client.send_message().queue_url(&self.url).message_body(body);
        message.delay_seconds(delay.as_secs() as i32).send().await.context(format_args!("send to {}", self.url))?;
        Ok(())
    }
}

#[async_trait]
impl PromoteQueue for SqsQueue {
    /// Each stream gets its own message, so that one that fails delays no other.
    async fn enqueue_requests(&self, requests: Vec<PromoteRequest>, delay: Duration) -> Result<()> {
        let mut groups: BTreeMap<_, Vec<Value>> = BTreeMap::new();
        for request in &requests {
            groups.entry(request.group_key()).or_default().push(encode_event_record(request));
        }
        let messages = groups.values().flat_map(|records| records.chunks(MAX_REQUESTS_PER_MESSAGE));
        let bodies: Vec<String> = messages.map(|records| json!({"Records": records}).to_string()).collect();
        stream::iter(bodies)
            .map(Ok)
            .try_for_each_concurrent(MAX_CONCURRENT_SENDS, |body| self.send_message(body, delay))
            .await
    }
}

fn encode_event_record(request: &PromoteRequest) -> Value {
    match request {
        // A chunk key has no character that an S3 event would escape.
        PromoteRequest { target: PromoteTarget::Chunk(chunk_key), rebuild_token: None } => {
            json!({"s3": {"object": {"key": chunk_key}}})
        }
        _ => json!({"skep": request}),
    }
}
