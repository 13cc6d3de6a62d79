//! Alerts that have not reached every destination (`outbox/`), and those that have (`alerts/`).
//!
//! Enqueuing an alert only writes an object, so no caller waits for a destination.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future, stream};
use skep_shared::{Text, Time, alert::Alert, erasure::ErasureIdentifiers};

use super::json_objects::encode_json;
use crate::{
    error::{Error, Result},
    keys::{self, ALERT_PREFIXES, OUTBOX_PREFIX, SENT_ALERTS_PREFIX},
    model::alerts::{AlertDestination, OutboxEntry},
    traits::{clock::Clock, object_store::ObjectStore, purger::Purger},
};

pub(super) const MAX_CONCURRENT_ENTRIES: usize = 16;

#[derive(Clone, Copy)]
pub struct OutboxRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
    pub(crate) clock: &'a Arc<dyn Clock>,
}

impl OutboxRepository<'_> {
    /// Stores `alert` durably for delivery. Enqueuing it again before it is sent changes nothing.
    pub async fn enqueue_alert(self, alert: Alert) -> Result<OutboxEntry> {
        let entry = OutboxEntry::new(alert, self.clock.now());
        self.objects.put_object(&keys::format_outbox_key(&entry.alert.id), encode_json(&entry)?, None).await?;
        Ok(entry)
    }

    /// Lists the keys of the unsent alerts. Keys that skep would not have written are ignored.
    pub async fn list_outbox_keys(self) -> Result<Vec<String>> {
        let mut outbox_keys = self.objects.list_keys(OUTBOX_PREFIX).await?;
        outbox_keys.retain(|key| keys::format_outbox_key(keys::parse_alert_id(key)) == *key);
        Ok(outbox_keys)
    }

    /// Lists the unsent alerts, by `failure_count` and then by `queued_at`.
    pub async fn list_unsent_alerts(self) -> Result<Vec<OutboxEntry>> {
        let mut entries = self.load_entries(self.list_outbox_keys().await?).await?;
        entries.sort_by_key(|entry| (entry.failure_count, entry.queued_at));
        Ok(entries)
    }

    /// Lists the alerts that were queued since `time` and have reached every destination, oldest first.
    pub async fn list_sent_alerts_since(self, time: Time) -> Result<Vec<OutboxEntry>> {
        let sent_keys =
            self.objects.list_child_keys(SENT_ALERTS_PREFIX, &keys::format_sent_alert_key(time, "")).await?;
        self.load_entries(sent_keys).await
    }

    /// Redacts `identifiers` in sent and unsent alerts, and purges the alerts that are only about that machine.
    pub async fn erase_from_alerts(self, identifiers: &ErasureIdentifiers, purger: &dyn Purger) -> Result<()> {
        for prefix in ALERT_PREFIXES {
            let alert_keys = stream::iter(self.objects.list_keys(prefix).await?).map(Ok);
            alert_keys
                .try_for_each_concurrent(MAX_CONCURRENT_ENTRIES, |key| self.erase_from_alert(key, identifiers, purger))
                .await?;
        }
        Ok(())
    }

    /// Applies `modify` to the entry of `alert`, which other senders may be changing too.
    ///
    /// Once all `destinations` have the alert, it moves out of the outbox. Returns the entry if it is still there.
    pub(super) async fn update_delivery_state(
        self,
        alert: &Alert,
        destinations: &[AlertDestination],
        modify: impl Fn(&mut OutboxEntry),
    ) -> Result<Option<OutboxEntry>> {
        let key = keys::format_outbox_key(&alert.id);
        while let Some((stored, version)) = self.load_entry(&key).await? {
            let mut entry = stored.clone();
            modify(&mut entry);
            if destinations.iter().all(|destination| entry.is_delivered_to(destination)) {
                entry.sent_at = Some(self.clock.now());
                entry.is_held_for_digest = false;
                let sent_key = keys::format_sent_alert_key(entry.queued_at, &alert.id);
                self.objects.put_object(&sent_key, encode_json(&entry)?, None).await?;
                self.objects.delete_object(&key).await?;
                break;
            }
            if entry == stored || self.objects.put_object(&key, encode_json(&entry)?, Some(&version)).await?.is_some() {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    async fn erase_from_alert(self, key: String, identifiers: &ErasureIdentifiers, purger: &dyn Purger) -> Result<()> {
        while let Some((mut entry, version)) = self.load_entry(&key).await? {
            let Some(redacted) = identifiers.redact_alert(entry.alert.clone()) else {
                return purger.purge_objects(&key).await;
            };
            if redacted == entry.alert {
                break;
            }
            entry.alert = redacted;
            if entry.sent_at.is_none() {
                // The remaining events fall into different messages, so all messages are sent again.
                entry.delivered_messages.clear();
            }
            if self.objects.put_object(&key, encode_json(&entry)?, Some(&version)).await?.is_some() {
                break;
            }
        }
        Ok(())
    }

    async fn load_entries(self, entry_keys: Vec<String>) -> Result<Vec<OutboxEntry>> {
        let entries = stream::iter(entry_keys).map(|key| async move { self.load_entry(&key).await });
        entries
            .buffered(MAX_CONCURRENT_ENTRIES)
            .try_filter_map(future::ok)
            .map_ok(|(entry, _version)| entry)
            .try_collect()
            .await
    }

    /// Loads the entry at `key` and its object version. A corrupt entry is replaced with a placeholder.
    async fn load_entry(self, key: &str) -> Result<Option<(OutboxEntry, Text)>> {
        match self.objects.get_versioned_json::<OutboxEntry>(key).await {
            Ok(Some((entry, version))) => {
                Ok(Some((OutboxEntry { alert: entry.alert.redact_credentials(), ..entry }, version)))
            }
            Err(Error::Corrupt { .. }) => {
                let object = self.objects.get_object(key).await?;
                Ok(object.map(|object| (create_placeholder_entry(key), object.version)))
            }
            result => result,
        }
    }
}

/// Creates the notice that is sent instead of the corrupt entry at `key`.
fn create_placeholder_entry(key: &str) -> OutboxEntry {
    let advice = "`skep exposure --watch NAME` and `skep findings` show what is open.";
    let notice = Alert::new_notice(&(), "An alert was corrupted before it could be sent", Some(advice.into()));
    OutboxEntry::new(Alert { id: keys::parse_alert_id(key).into(), ..notice }, Time::default())
}
