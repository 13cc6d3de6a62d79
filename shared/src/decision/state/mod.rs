//! [`DecisionState`]: the result of replaying the decision log. Its size grows with the fleet, not with the log.
//!
//! Each decision is passed to four sub-states, each of which ignores the actions that do not concern it. Applying
//! decisions incrementally gives the same state as replaying the entire log.

mod coverage;
mod devices;
mod incidents;
mod streams;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::devices::IdentityHistory;
pub use self::{
    coverage::{CoverageState, RescanRequest},
    devices::{DeviceState, Enrollment, IdentityReassignment, PastOwner},
    incidents::IncidentState,
    streams::StreamOverrideState,
};
use super::{Decision, DecisionAction, Exception, StreamOverrides};
use crate::{EndpointId, StreamId, Text, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DecisionState {
    /// The number of the last decision, or 0.
    pub position: u64,
    pub undone_numbers: BTreeSet<u64>,
    pub devices: DeviceState,
    pub incidents: IncidentState,
    pub streams: StreamOverrideState,
    pub coverage: CoverageState,
    /// Maps each quarantine file to the indexes of its entries that have been replayed.
    pub replayed_entries: BTreeMap<String, BTreeSet<usize>>,
}

impl DecisionState {
    /// Computes the state from the entire `log`, whose first decision is number 1.
    pub fn replay(log: &[Decision]) -> Self {
        let mut state = Self { undone_numbers: log.iter().filter_map(get_undone_number).collect(), ..Self::default() };
        let mut identity_history = IdentityHistory::default();
        for (decision, number) in log.iter().zip(1..) {
            if !state.undone_numbers.is_empty() {
                identity_history.record_action(&decision.action);
            }
            if get_undone_number(decision).is_some_and(|undone_number| is_import_or_merge(log, undone_number)) {
                state.devices.record_possible_reassignments(&identity_history, number);
            }
            if !state.undone_numbers.contains(&number) {
                state.apply(number, decision);
            }
            state.position = number;
        }
        state
    }

    /// Applies the `decisions` that follow `self.position`. Returns `None` if one of them is an undo, which requires [`Self::replay`].
    pub fn apply_decisions(mut self, decisions: &[Decision]) -> Option<Self> {
        for decision in decisions {
            if get_undone_number(decision).is_some() {
                return None;
            }
            self.position += 1;
            self.apply(self.position, decision);
        }
        Some(self)
    }

    fn apply(&mut self, number: u64, decision: &Decision) {
        self.devices.apply(number, decision);
        self.incidents.apply(number, decision);
        self.streams.apply(decision);
        self.coverage.apply(number, decision);
        if let DecisionAction::Replay { entries } = &decision.action {
            for (file, indexes) in entries {
                self.replayed_entries.entry(file.clone()).or_default().extend(indexes);
            }
        }
    }

    /// Returns the generation of the credential of `device_id`, and whether it is revoked. Erasure counts as revocation.
    pub fn get_enrollment(&self, device_id: &EndpointId) -> Enrollment {
        self.devices.get_enrollment(device_id)
    }

    /// Returns the number of the last decision that erased `endpoint_id`.
    pub fn find_erasure_number(&self, endpoint_id: &EndpointId) -> Option<u64> {
        self.devices.find_erasure_number(endpoint_id)
    }

    /// Returns each owner and team that `endpoint_id` had between `from` and `until`, oldest first.
    pub fn list_owners_between(&self, endpoint_id: &EndpointId, from: Time, until: Time) -> Vec<(Text, Text)> {
        self.devices.list_owners_between(endpoint_id, from, until)
    }

    /// Returns the machines that are expected to report, whether or not they have.
    pub fn list_expected_endpoints(&self) -> BTreeSet<&EndpointId> {
        self.devices.list_expected_endpoints()
    }

    pub fn list_active_exceptions(&self, now: Time) -> Vec<Exception> {
        self.incidents.exceptions.iter().filter(|exception| !exception.is_expired(now)).cloned().collect()
    }

    /// Returns the last rescan request that applies to `endpoint_id`.
    pub fn find_rescan_request(&self, endpoint_id: &EndpointId) -> Option<RescanRequest> {
        self.coverage.find_rescan_request(self.devices.inventory.resolve_endpoint_id(endpoint_id))
    }

    /// Combines the decisions that apply to `stream`.
    pub fn compute_overrides(&self, stream: &StreamId) -> StreamOverrides {
        self.streams.compute_overrides(stream, &self.devices.inventory)
    }
}

fn get_undone_number(decision: &Decision) -> Option<u64> {
    match decision.action {
        DecisionAction::Undo { decision_number } => Some(decision_number),
        _ => None,
    }
}

fn is_import_or_merge(log: &[Decision], number: u64) -> bool {
    let decision = number.checked_sub(1).and_then(|index| log.get(index as usize));
    decision
        .is_some_and(|decision| matches!(decision.action, DecisionAction::Import { .. } | DecisionAction::Merge { .. }))
}
