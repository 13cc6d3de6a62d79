//! Lists the alerts that have been raised, and the destinations to which they are delivered.

use skep_shared::Time;
use skep_store::{
    Result,
    model::alerts::{AlertDestination, OutboxEntry},
};

use crate::QueryService;

impl QueryService {
    /// Lists the sent alerts that were raised at or after `since`, followed by every unsent alert.
    pub async fn list_alerts(&self, since: Time) -> Result<Vec<OutboxEntry>> {
        // The unsent alerts are read first, so that one which is sent between the two reads is not missed.
        let mut unsent_entries = self.store.outbox().list_unsent_alerts().await?;
        let mut entries = self.store.outbox().list_sent_alerts_since(since).await?;
        unsent_entries.retain(|unsent| {
            !entries.iter().any(|sent| sent.alert.id == unsent.alert.id && sent.queued_at == unsent.queued_at)
        });
        entries.extend(unsent_entries);
        Ok(entries)
    }

    /// Lists the destinations. Their URLs are secrets, and must be redacted before they are shown.
    pub async fn list_alert_destinations(&self) -> Result<Vec<AlertDestination>> {
        self.store.alert_sender.list_destinations().await
    }
}
