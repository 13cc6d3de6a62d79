//! Sends single alert messages. Retries and delivery state belong to the outbox.

use std::time::Duration;

use async_trait::async_trait;
use skep_shared::alert::Alert;

use crate::{
    error::{Error, Result},
    model::alerts::AlertDestination,
};

#[async_trait]
pub trait AlertSender: Send + Sync {
    async fn list_destinations(&self) -> Result<Vec<AlertDestination>>;

    /// Sends one message of `alert`. `message_index` is less than [`AlertDestination::message_count`].
    async fn send_message(
        &self,
        destination: &AlertDestination,
        alert: &Alert,
        message_index: usize,
    ) -> Result<(), DeliveryError>;
}

/// A stack's built-in destination.
#[async_trait]
pub trait AlertTopic: Send + Sync {
    async fn publish_alert(&self, alert: &Alert) -> Result<(), DeliveryError>;
}

/// A failed delivery, classified by what it implies for the next message to the same destination.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DeliveryError {
    /// The destination responded with an error. It may accept the next message.
    #[error("{0}")]
    Rejected(String),
    /// The destination will accept this message and the others after the delay.
    #[error("the destination is rate limiting")]
    RateLimited(Duration),
    /// The destination did not respond, and is unlikely to respond to the next message.
    #[error("{0}")]
    Unreachable(String),
}

impl From<Error> for DeliveryError {
    fn from(error: Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

/// The default sender, for a handler that sends no alerts. Every call fails, so alerts remain in the outbox.
pub(crate) struct UnconfiguredAlertSender;

impl UnconfiguredAlertSender {
    fn create_error() -> Error {
        Error::io("send alerts", "this program has no destinations")
    }
}

#[async_trait]
impl AlertSender for UnconfiguredAlertSender {
    async fn list_destinations(&self) -> Result<Vec<AlertDestination>> {
        Err(Self::create_error())
    }

    async fn send_message(&self, _: &AlertDestination, _: &Alert, _: usize) -> Result<(), DeliveryError> {
        Err(Self::create_error().into())
    }
}
