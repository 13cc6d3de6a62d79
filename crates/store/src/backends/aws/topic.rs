//! Publishes alerts to an SNS topic, as plain text.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sns::{Client, types::MessageAttributeValue};
use skep_shared::alert::Alert;

use crate::{
    error::Context,
    traits::alert_sender::{AlertTopic, DeliveryError},
};

pub struct SnsTopic {
    client: Client,
    arn: String,
}

impl SnsTopic {
    pub fn new(config: &SdkConfig, arn: &str) -> Self {
        Self { client: Client::new(config), arn: arn.into() }
    }
}

#[async_trait]
impl AlertTopic for SnsTopic {
    async fn publish_alert(&self, alert: &Alert) -> Result<(), DeliveryError> {
        // A subject must have fewer than 100 characters, and becomes the header of an e-mail.
        let subject: String = format!("skep: {}", alert.headline).chars().filter(char::is_ascii).take(99).collect();
        let id = MessageAttributeValue::builder().data_type("String").string_value(&alert.id).build();
        let message = self.client.publish().topic_arn(&self.arn).subject(subject).message(alert.format_text());
        let result = message.message_attributes("alert_id", id.context("encode an alert")?).send().await;
        let is_rejected = result.as_ref().is_err_and(|error| error.as_service_error().is_some());
        let classify_error = if is_rejected { DeliveryError::Rejected } else { DeliveryError::Unreachable };
        result.context("publish an alert").map_err(|error| classify_error(error.to_string()))?;
        Ok(())
    }
}
