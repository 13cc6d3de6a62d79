//! Adds and removes the webhooks to which alerts are delivered.
//!
//! A webhook's URL is a credential, so it is stored in a secret and not in the decision log.

use std::sync::Arc;

use skep_shared::alert::Alert;
use skep_store::{
    SecretStore, Store,
    model::alerts::{AlertDestination, MessageFormat, TOPIC_DESTINATION_NAME, WebhookConfig},
};

use crate::{
    error::{ActionError, Result},
    name::validate_name,
};

pub struct DestinationService {
    store: Store,
    webhooks_secret: Arc<dyn SecretStore>,
}

pub struct AddWebhookRequest {
    pub name: String,
    pub url: String,
    pub format: MessageFormat,
}

pub struct RemoveWebhookResult {
    /// The number of alerts in the outbox that were never delivered to the webhook.
    pub undelivered_alert_count: usize,
}

impl DestinationService {
    pub fn new(store: Store, webhooks_secret: Arc<dyn SecretStore>) -> Self {
        Self { store, webhooks_secret }
    }

    /// Saves the webhook, replacing any with the same name, and sends it a test message.
    ///
    /// The webhook stays saved after [`ActionError::TestMessageFailed`].
    pub async fn add_webhook(&self, request: AddWebhookRequest) -> Result<()> {
        let AddWebhookRequest { name, url, format } = request;
        validate_webhook_name(&name)?;
        let url = url.trim();
        if !url.starts_with("https://") && !url.starts_with("http://") {
            return Err(ActionError::InvalidWebhookUrl);
        }
        let webhook = AlertDestination { name: name.clone(), format, url: url.into() };
        self.replace_webhook(&name, Some(webhook.clone())).await?;

        let test_alert = Alert::new_notice(&self.store.clock.now(), "skep will send its alerts here", None);
        let delivery = self.store.alert_sender.send_message(&webhook, &test_alert, 0).await;
        delivery.map_err(|source| ActionError::TestMessageFailed { name, source })
    }

    pub async fn remove_webhook(&self, name: &str) -> Result<RemoveWebhookResult> {
        let destinations = self.store.alert_sender.list_destinations().await?;
        if !destinations.iter().any(|destination| destination.name == name) {
            return Err(ActionError::DestinationNotFound { name: name.into() });
        }
        validate_webhook_name(name)?;
        let undelivered_alert_count = self.replace_webhook(name, None).await?;
        Ok(RemoveWebhookResult { undelivered_alert_count })
    }

    /// Stores `webhook` under `name`, or deletes `name` if `webhook` is `None`. Returns the number of unsent alerts
    /// that the previous webhook had not received.
    async fn replace_webhook(&self, name: &str, webhook: Option<AlertDestination>) -> Result<usize> {
        let destinations = self.store.alert_sender.list_destinations().await.unwrap_or_default();
        let previous = destinations.iter().find(|destination| destination.name == name);
        let unsent_alerts = self.store.outbox().list_unsent_alerts().await?;
        let undelivered_count = match previous {
            Some(previous) => unsent_alerts.iter().filter(|entry| !entry.is_delivered_to(previous)).count(),
            None => 0,
        };
        WebhookConfig::set_webhook(&*self.webhooks_secret, name, webhook).await?;
        Ok(undelivered_count)
    }
}

fn validate_webhook_name(name: &str) -> Result<()> {
    validate_name(name)?;
    if name == TOPIC_DESTINATION_NAME {
        return Err(ActionError::ReservedDestinationName { name: name.into() });
    }
    Ok(())
}
