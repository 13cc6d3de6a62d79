//! Alert destinations, and the delivery state of alerts.

use std::collections::{BTreeMap, BTreeSet};

use skep_shared::{
    EndpointId, Text, Time,
    alert::{Alert, AlertEvent, AlertedRows},
};

/// The destination name of a stack's SNS topic.
pub const TOPIC_DESTINATION_NAME: &str = "topic";
/// The destination name of a webhook that was set without one.
pub const DEFAULT_WEBHOOK_NAME: &str = "webhook";

/// Applies to [`MessageFormat::Json`].
const MAX_EVENTS_PER_MESSAGE: usize = 100;

pub type AlertedRowsByEndpoint = BTreeMap<EndpointId, AlertedRows>;

/// Does not implement `Debug`, because `url` is a secret.
#[derive(Clone, PartialEq)]
pub struct AlertDestination {
    pub name: String,
    pub format: MessageFormat,
    /// Empty for a stack's topic.
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(const_into_str)]
pub enum MessageFormat {
    /// Human-readable text, in the payload that Slack accepts.
    #[strum(serialize = "text")]
    Text,
    #[strum(serialize = "json")]
    Json,
}

/// The webhooks that operators have set. One secret contains all of them.
#[derive(Default)]
pub struct WebhookConfig {
    pub webhooks: Vec<AlertDestination>,
}

/// An alert with its delivery state.
#[derive(Clone, Debug, PartialEq)]
pub struct OutboxEntry {
    pub alert: Alert,
    pub queued_at: Time,
    pub failure_count: u32,
    /// When a long-running sender should next try to deliver `alert`.
    pub next_attempt_at: Time,
    pub last_error: String,
    /// The indexes of the messages that each destination has accepted, by destination name.
    pub delivered_messages: BTreeMap<String, BTreeSet<usize>>,
    pub is_held_for_digest: bool,
    pub sent_at: Option<Time>,
}

/// The progress of a burst of scan alerts at one destination.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RateLimitState {
    pub next_send_at: Time,
    pub message_count: usize,
}

/// The time up to which alerts have been raised for machines that stopped reporting.
pub(crate) struct StaleAlertWatermark {
    pub alerted_until: Time,
}

/// The ids of a watched list's mentions for which a notice has been raised.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NoticedMentions {
    pub ids: BTreeSet<Text>,
}

impl AlertDestination {
    /// Returns the number of messages in which `alert` is sent to this destination.
    pub fn message_count(&self, alert: &Alert) -> usize {
        match self.format {
            MessageFormat::Text => 1,
            MessageFormat::Json => alert.events.len().div_ceil(MAX_EVENTS_PER_MESSAGE).max(1),
        }
    }

    pub(crate) fn select_message_events(alert: &Alert, message_index: usize) -> &[AlertEvent] {
        alert.events.chunks(MAX_EVENTS_PER_MESSAGE).nth(message_index).unwrap_or_default()
    }
}

impl OutboxEntry {
    pub(crate) fn new(alert: Alert, now: Time) -> Self {
        Self {
            alert,
            queued_at: now,
            failure_count: 0,
            next_attempt_at: now,
            last_error: String::new(),
            delivered_messages: BTreeMap::new(),
            is_held_for_digest: false,
            sent_at: None,
        }
    }

    pub fn is_delivered_to(&self, destination: &AlertDestination) -> bool {
        let delivered = self.delivered_messages.get(&destination.name);
        delivered.is_some_and(|indexes| indexes.len() >= destination.message_count(&self.alert))
    }
}
