//! A deployed stack's resources, located through its CloudFormation outputs.

use std::{collections::HashMap, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_cloudformation::{Client, error::ProvideErrorMetadata};
use skep_shared::Time;

use super::{
    bucket::S3Bucket,
    dynamo::DynamoTableStore,
    pipeline_queues::{PipelineQueues, QueueWithDlq},
    purger::AwsPurger,
    secret::SecretsManagerSecret,
};
use crate::{
    backends::queue_health::QueueHealthSource,
    error::{Context, Error, Result},
    model::health::QueueDepth,
    stack::DeployedStack,
    store::Store,
    traits::{
        purger::Purger,
        queues::{PromoteQueue, QueueMonitor},
        secret::SecretStore,
    },
};

/// The maximum that the template allows. It is assumed for a stack that does not report its own value.
const MAX_SUMMARY_WAIT: Duration = Duration::from_secs(900);

pub struct CloudFormationStack {
    config: SdkConfig,
    outputs: StackOutputs,
    created_at: Time,
    summary_wait: Duration,
    pipeline_queues: PipelineQueues,
}

struct StackOutputs {
    stack_name: String,
    values: HashMap<String, String>,
}

impl CloudFormationStack {
    pub async fn find_by_name(config: SdkConfig, name: &str) -> Result<Self> {
        let Some(region) = config.region() else {
            return Err(Error::StoreNotFound(format!(
                "cannot look for {name}, because no AWS region is set; set AWS_REGION"
            )));
        };
        let stacks = match Client::new(&config).describe_stacks().stack_name(name).send().await {
            Err(error) if error.code() == Some("ValidationError") => {
                return Err(Error::StoreNotFound(format!("there is no stack named {name} in {region}")));
            }
            result => result.context(format_args!("describe the stack {name}"))?.stacks,
        };
        let created_at = stacks.iter().flatten().find_map(|stack| stack.creation_time);
        let created_at =
            Time(created_at.and_then(|time| jiff::Timestamp::from_second(time.secs()).ok()).unwrap_or_default());
        let mut parameters = stacks.iter().flatten().flat_map(|stack| stack.parameters());
        let parameter = parameters.find(|parameter| parameter.parameter_key() == Some("SummaryWaitSeconds"));
        let summary_wait = parameter.and_then(|parameter| parameter.parameter_value()?.parse().ok());
        let summary_wait = summary_wait.map_or(MAX_SUMMARY_WAIT, Duration::from_secs);
        let outputs = stacks.into_iter().flatten().flat_map(|stack| stack.outputs).flatten();
        let values = outputs.filter_map(|output| Some((output.output_key?, output.output_value?))).collect();
        let outputs = StackOutputs { stack_name: name.into(), values };
        let open_queue = |queue, dead_letter_queue| {
            Result::Ok(QueueWithDlq::new(&config, outputs.get(queue)?, outputs.get(dead_letter_queue)?))
        };
        let pipeline_queues = PipelineQueues {
            uploads_bucket: S3Bucket::new(&config, outputs.get("UploadsBucket")?),
            land: open_queue("LandQueue", "LandDeadLetters")?,
            promote: open_queue("PromoteQueue", "PromoteDeadLetters")?,
        };
        Ok(Self { config, outputs, created_at, summary_wait, pipeline_queues })
    }
}

impl StackOutputs {
    fn get(&self, key: &str) -> Result<&str> {
        let create_error = || {
            Error::StoreNotFound(format!(
                "{} is not a deployed skep stack of this release: it has no output {key}",
                self.stack_name
            ))
        };
        self.values.get(key).map(String::as_str).ok_or_else(create_error)
    }
}

#[async_trait]
impl DeployedStack for CloudFormationStack {
    fn name(&self) -> &str {
        &self.outputs.stack_name
    }

    fn get_output(&self, key: &str) -> Result<&str> {
        self.outputs.get(key)
    }

    async fn fetch_caller_arn(&self) -> Result<String> {
        let identity = aws_sdk_sts::Client::new(&self.config).get_caller_identity().send().await;
        Ok(identity.context("get the identity of the AWS credentials")?.arn.unwrap_or_default())
    }

    fn open_store(&self) -> Result<Store> {
        let alert_sender = super::create_alert_sender(
            &self.config,
            self.get_output("AlertTopic")?,
            self.get_output("WebhooksSecret")?,
        );
        let store = super::open_store(&self.config, self.get_output("DataBucket")?, self.get_output("TablePrefix")?);

        let health_source = Arc::new(QueueHealthSource {
            objects: store.objects.clone(),
            clock: store.clock.clone(),
            queue_monitor: self.queue_monitor(),
            created_at: self.created_at,
            summary_wait: self.summary_wait,
        });
        let feed_urls =
            super::open_feed_urls(&self.config, self.get_output("FeedUrlsSecret")?, self.get_output("OsvUrlSecret")?);
        Ok(Store { alert_sender, health_source, feed_urls, ..store })
    }

    fn open_secret(&self, output: &str) -> Result<Arc<dyn SecretStore>> {
        Ok(Arc::new(SecretsManagerSecret::new(&self.config, self.get_output(output)?)))
    }

    fn create_purger(&self) -> Result<Box<dyn Purger>> {
        Ok(Box::new(AwsPurger {
            data_bucket: S3Bucket::new(&self.config, self.get_output("DataBucket")?),
            uploads_bucket: self.pipeline_queues.uploads_bucket.clone(),
            tables: DynamoTableStore::new(&self.config, self.get_output("TablePrefix")?),
        }))
    }

    fn queue_monitor(&self) -> Arc<dyn QueueMonitor> {
        Arc::new(self.pipeline_queues.clone())
    }

    fn promote_queue(&self) -> Arc<dyn PromoteQueue> {
        Arc::new(self.pipeline_queues.promote.queue.clone())
    }

    async fn upload_file(&self, key: &str, file: &Path) -> Result<()> {
        self.pipeline_queues.uploads_bucket.put_file(key, file).await
    }

    async fn fetch_queue_depths(&self) -> Result<[QueueDepth; 2]> {
        Ok([self.pipeline_queues.land.fetch_depth().await?, self.pipeline_queues.promote.fetch_depth().await?])
    }

    async fn redrive_dead_letters(&self) -> Result<[u64; 2]> {
        let PipelineQueues { land, promote, .. } = &self.pipeline_queues;
        Ok([
            land.dead_letter_queue.move_messages_to(&land.queue).await?,
            promote.dead_letter_queue.move_messages_to(&promote.queue).await?,
        ])
    }
}
