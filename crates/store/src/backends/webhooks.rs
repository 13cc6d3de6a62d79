//! Sends alerts to webhooks, as text or as JSON, and to a stack's topic. No error includes a webhook's URL.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use reqwest::{Client, Response, StatusCode, header::RETRY_AFTER, redirect::Policy};
use serde_json::{Value, json};
use skep_shared::alert::{Advisory, Alert, AlertEvent, AlertMatch};

use crate::{
    error::{Context, Result},
    model::alerts::{AlertDestination, MessageFormat, TOPIC_DESTINATION_NAME, WebhookConfig},
    schema::codecs::secrets::{decode_webhooks, encode_webhooks},
    traits::{
        alert_sender::{AlertSender, AlertTopic, DeliveryError},
        secret::SecretStore,
    },
};

/// Incremented for any change that a consumer of the JSON must handle.
const PAYLOAD_VERSION: u32 = 1;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Slack accepts about one message a second.
const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(3600);

impl WebhookConfig {
    /// Sets the webhook `name` in `secret`, or removes it for `None`. Returns `true` if it existed.
    pub async fn set_webhook(secret: &dyn SecretStore, name: &str, webhook: Option<AlertDestination>) -> Result<bool> {
        let old_value = secret.get_secret().await?;
        let mut config = decode_webhooks(old_value.as_deref())?;
        let removed_count = config.webhooks.extract_if(.., |existing| existing.name == name).count();
        config.webhooks.extend(webhook);
        secret.put_secret(encode_webhooks(&config)?, old_value.as_deref()).await?;
        Ok(removed_count > 0)
    }
}

pub struct WebhookAlertSender {
    secret: Arc<dyn SecretStore>,
    topic: Option<Box<dyn AlertTopic>>,
    client: OnceLock<Client>,
}

impl WebhookAlertSender {
    pub fn new(secret: Arc<dyn SecretStore>, topic: Option<Box<dyn AlertTopic>>) -> Self {
        Self { secret, topic, client: OnceLock::new() }
    }

    async fn post_json(&self, url: &str, id: &str, body: &Value) -> reqwest::Result<Response> {
        let client = match self.client.get() {
            Some(client) => client,
            None => {
                let client = Client::builder().timeout(REQUEST_TIMEOUT).redirect(Policy::none()).build()?;
                self.client.get_or_init(|| client)
            }
        };
        let request = client.post(url).header("content-type", "application/json").header("x-skep-alert-id", id);
        request.body(body.to_string()).send().await
    }
}

#[async_trait]
impl AlertSender for WebhookAlertSender {
    async fn list_destinations(&self) -> Result<Vec<AlertDestination>> {
        let mut destinations = decode_webhooks(self.secret.get_secret().await?.as_deref())?.webhooks;
        if self.topic.is_some() {
            let topic = AlertDestination {
                name: TOPIC_DESTINATION_NAME.into(),
                format: MessageFormat::Text,
                url: String::new(),
            };
            destinations.insert(0, topic);
        }
        Ok(destinations)
    }

    async fn send_message(
        &self,
        destination: &AlertDestination,
        alert: &Alert,
        message_index: usize,
    ) -> Result<(), DeliveryError> {
        if let Some(topic) = &self.topic
            && destination.url.is_empty()
        {
            return topic.publish_alert(alert).await;
        }
        let id = if message_index == 0 { alert.id.clone() } else { format!("{}-{}", alert.id, message_index + 1) };
        let events = AlertDestination::select_message_events(alert, message_index);
        let body = match destination.format {
            MessageFormat::Text => format_text_payload(alert),
            MessageFormat::Json => json!({
                "version": PAYLOAD_VERSION, "id": id, "alert_id": alert.id, "kind": alert.kind.into_str(),
                "message": message_index + 1, "messages": destination.message_count(alert),
                "headline": alert.headline, "lines": alert.lines,
                "events": Value::from_iter(events.iter().map(format_event_json)),
            }),
        };
        // The URL is a secret.
        let response = self.post_json(&destination.url, &id, &body).await.map_err(reqwest::Error::without_url);
        let response = response.context(format_args!("reach {}", destination.name))?;
        match response.status() {
            status if status.is_success() => Ok(()),
            StatusCode::TOO_MANY_REQUESTS => {
                let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                let delay = seconds.map_or(DEFAULT_RETRY_DELAY, Duration::from_secs);
                Err(DeliveryError::RateLimited(delay.clamp(DEFAULT_RETRY_DELAY / 10, MAX_RETRY_DELAY)))
            }
            status => Err(DeliveryError::Rejected(format!("{} returned HTTP {status}", destination.name))),
        }
    }
}

/// Escapes `&`, `<` and `>` and disables markup, so that scanner data cannot mention, link or format.
fn format_text_payload(alert: &Alert) -> Value {
    let text = alert.format_text().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

fn format_event_json(AlertEvent { endpoint_id, hostname, owner, team, package_match }: &AlertEvent) -> Value {
    let matched = package_match.as_ref();
    let package = matched.map(|AlertMatch { package, .. }| {
        json!({"ecosystem": package.ecosystem, "name": package.name, "version": package.version})
    });
    let advisories = matched.iter().flat_map(|matched| &matched.advisories);
    json!({
        "machine": {"endpoint_id": endpoint_id, "hostname": hostname},
        "owner": owner,
        "team": team,
        "package": package,
        "state": matched.map(|matched| matched.state.into_str()),
        "match": matched.map(|matched| &matched.match_kind),
        "evidence": matched.map(format_evidence_json),
        "advisories": Value::from_iter(advisories.map(|advisory| format_advisory_json(advisory))),
        "lists": matched.map_or(&[][..], |matched| &matched.watchlist_names),
    })
}

fn format_evidence_json(matched: &AlertMatch) -> Value {
    json!({
        "kinds": Value::from_iter(matched.evidence.iter().map(|kind| kind.into_str())),
        "paths": matched.paths,
        "first_seen": matched.first_seen,
        "last_seen": matched.last_seen,
    })
}

fn format_advisory_json(advisory: &Advisory) -> Value {
    json!({
        "id": advisory.id,
        "aliases": advisory.aliases,
        "summary": advisory.title,
        "severity": advisory.severity,
        "link": advisory.format_osv_url(),
        "published": advisory.published_at,
    })
}
