//! Lists the decision log, and the records that its replay produces: notes, devices and replayed quarantine entries.

use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use skep_shared::{
    EndpointId,
    decision::{Decision, Device, OperatorNote},
};
use skep_store::{Result, repositories::quarantine::QuarantineEntry};

use crate::QueryService;

pub struct DecisionRow {
    pub number: u64,
    pub decision: Decision,
    pub is_undone: bool,
}

/// A host name that several devices have had. Scans with no device id therefore stay under `host_id`.
pub struct SharedHostname {
    pub host_id: EndpointId,
    pub device_ids: Vec<EndpointId>,
}

impl QueryService {
    /// Streams every decision, oldest first.
    pub async fn scan_decisions(&self) -> Result<impl Stream<Item = Result<DecisionRow>>> {
        let log = &self.store.decisions;
        let decision_state = log.load_state().await?;
        let numbered_decisions = log.scan_entries(1..=decision_state.position).zip(stream::iter(1..));
        Ok(numbered_decisions.map(move |(decision, number)| {
            Ok(DecisionRow { number, decision: decision?, is_undone: decision_state.undone_numbers.contains(&number) })
        }))
    }

    pub async fn load_decision(&self, number: u64) -> Result<Decision> {
        self.store.decisions.load_entry(number).await
    }

    /// Lists the notes. `watchlist_name` and `endpoint_id` each restrict the result if they are set.
    pub async fn list_notes(
        &self,
        watchlist_name: Option<&str>,
        endpoint_id: Option<&EndpointId>,
    ) -> Result<Vec<OperatorNote>> {
        let decision_state = self.store.decisions.load_state().await?;
        let is_selected = |note: &&OperatorNote| {
            (watchlist_name.is_none() || note.watchlist_name.as_deref() == watchlist_name)
                && (endpoint_id.is_none() || note.endpoint_id.as_ref() == endpoint_id)
        };
        Ok(decision_state.incidents.notes.iter().filter(is_selected).cloned().collect())
    }

    /// Lists the device inventory.
    pub async fn list_devices(&self) -> Result<Vec<Device>> {
        Ok(self.store.decisions.load_state().await?.devices.inventory.devices().cloned().collect())
    }

    /// Lists the host names that several devices have had, except those that end in `.local`.
    pub async fn list_shared_hostnames(&self) -> Result<Vec<SharedHostname>> {
        let decision_state = self.store.decisions.load_state().await?;
        let inventory = &decision_state.devices.inventory;
        let mut shared_hostnames = Vec::new();
        for host_id in inventory.host_ids() {
            let device_ids: Vec<_> = inventory.device_ids_for_host(host_id).cloned().collect();
            if device_ids.len() > 1 && !host_id.ends_with(".local") {
                shared_hostnames.push(SharedHostname { host_id: host_id.clone(), device_ids });
            }
        }
        Ok(shared_hostnames)
    }

    /// Streams the quarantined lines that no decision has replayed.
    pub async fn scan_unreplayed_lines(&self) -> Result<impl Stream<Item = Result<QuarantineEntry>>> {
        let decision_state = self.store.decisions.load_state().await?;
        Ok(self.store.quarantine().scan_quarantine_entries().try_filter(move |entry| {
            let (file_key, index) = &entry.position;
            let is_replayed =
                decision_state.replayed_entries.get(file_key).is_some_and(|indexes| indexes.contains(index));
            ready(!is_replayed)
        }))
    }
}
