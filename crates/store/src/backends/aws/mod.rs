//! The AWS backend: objects in S3, tables in DynamoDB, and promote requests in SQS.

mod attributes;
mod bucket;
mod dynamo;
mod pipeline_queues;
mod purger;
mod queue;
mod secret;
mod stack;
mod topic;

use std::{sync::Arc, time::Duration};

pub use aws_config::SdkConfig;
use aws_config::{retry::RetryConfig, timeout::TimeoutConfig};

pub use self::{
    bucket::S3Bucket,
    dynamo::DynamoTableStore,
    pipeline_queues::{PipelineQueues, QueueWithDlq},
    queue::SqsQueue,
    secret::SecretsManagerSecret,
    stack::CloudFormationStack,
    topic::SnsTopic,
};
use crate::{
    backends::webhooks::WebhookAlertSender, repositories::feed_urls::FeedUrlStore, store::Store,
    traits::alert_sender::AlertSender,
};

/// Loads the default AWS credentials and region, with many retries for throttling and a timeout for a hung call.
pub async fn load_config() -> SdkConfig {
    load_config_with_timeout(Duration::from_secs(60)).await
}

/// Like [`load_config`], but retries a call that has no response after `read_timeout`.
pub async fn load_config_with_timeout(read_timeout: Duration) -> SdkConfig {
    let retries = RetryConfig::standard().with_max_attempts(8).with_initial_backoff(Duration::from_millis(100));
    let timeouts = TimeoutConfig::builder().read_timeout(read_timeout).build();
    aws_config::from_env().retry_config(retries).timeout_config(timeouts).load().await
}

/// Creates a sender for a stack's topic and for the webhooks in its secret.
pub fn create_alert_sender(config: &SdkConfig, topic_arn: &str, secret_arn: &str) -> Arc<dyn AlertSender> {
    Arc::new(WebhookAlertSender::new(
        Arc::new(SecretsManagerSecret::new(config, secret_arn)),
        Some(Box::new(SnsTopic::new(config, topic_arn))),
    ))
}

/// Opens a stack's feed URLs. `feeds_arn` is the secret that operators write, and `mirror_arn` that of `OsvUrl`.
pub fn open_feed_urls(config: &SdkConfig, feeds_arn: &str, mirror_arn: &str) -> FeedUrlStore {
    FeedUrlStore::new(
        Arc::new(SecretsManagerSecret::new(config, feeds_arn)),
        Some(Arc::new(SecretsManagerSecret::new(config, mirror_arn))),
    )
}

/// Opens the store in `bucket` and in the tables whose names start with `table_prefix`. See also [`open_feed_urls`].
pub fn open_store(config: &SdkConfig, bucket: &str, table_prefix: &str) -> Store {
    // An empty, read-only secret, so that no URL can be written to the bucket.
    let feed_urls = FeedUrlStore::new(Arc::new(String::new()), None);
    Store {
        feed_urls,
        ..Store::new(Arc::new(S3Bucket::new(config, bucket)), Arc::new(DynamoTableStore::new(config, table_prefix)))
    }
}
