//! The row type of every listing.

use std::sync::Arc;

use skep_shared::{StreamId, Text, Time, decision::DecisionState, tables::StreamStatus};

/// An item with the context that completes it. Values that change at every run are stored only in `status`.
#[derive(Clone, Debug)]
pub struct StreamRow<T> {
    pub stream: Arc<StreamId>,
    pub status: Arc<StreamStatus>,
    pub decision_state: Arc<DecisionState>,
    pub item: T,
}

impl<T> StreamRow<T> {
    /// Returns a row of the same stream that contains `item`.
    pub fn with_item<U>(&self, item: U) -> StreamRow<U> {
        StreamRow {
            stream: self.stream.clone(),
            status: self.status.clone(),
            decision_state: self.decision_state.clone(),
            item,
        }
    }

    /// Returns the machine's owner and team at `time`. If the inventory has no owner, it returns the scanning account.
    pub fn find_owner_at(&self, time: Time) -> (Text, Text) {
        let mut owners = self.decision_state.list_owners_between(&self.stream.endpoint_id, time, time);
        let (owner, team) = owners.pop().unwrap_or_default();
        if owner.is_empty() { (self.status.scan.username.clone(), team) } else { (owner, team) }
    }
}
