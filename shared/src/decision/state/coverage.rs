//! The decisions that affect coverage: accepted unreadable paths, and rescan requests.
//!
//! Both maps are keyed by machine, where `None` means every machine.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    EndpointId, Text, Time,
    decision::{Decision, DecisionAction},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CoverageState {
    /// The path of every [`DecisionAction::AcceptPath`].
    pub accepted_paths: BTreeMap<Option<EndpointId>, BTreeSet<Text>>,
    /// The last [`DecisionAction::Rescan`]. An entry for one machine is always newer than the entry for `None`.
    pub rescan_requests: BTreeMap<Option<EndpointId>, RescanRequest>,
}

/// The decision that requested a rescan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RescanRequest {
    pub decision_number: u64,
    pub requested_at: Time,
}

impl CoverageState {
    pub(super) fn apply(&mut self, number: u64, decision: &Decision) {
        match &decision.action {
            DecisionAction::AcceptPath { endpoint_id, path } => {
                self.accepted_paths.entry(endpoint_id.clone()).or_default().insert(path.clone());
            }
            DecisionAction::Rescan { endpoint_ids } => {
                let request = RescanRequest { decision_number: number, requested_at: decision.decided_at };
                match endpoint_ids {
                    Some(ids) => self.rescan_requests.extend(ids.iter().map(|id| (Some(id.clone()), request))),
                    None => self.rescan_requests = [(None, request)].into(),
                }
            }
            DecisionAction::Merge { old_id, new_id, .. } => {
                if let Some(paths) = self.accepted_paths.remove(&Some(old_id.clone())) {
                    self.accepted_paths.entry(Some(new_id.clone())).or_default().extend(paths);
                }
            }
            _ => {}
        }
    }

    pub(super) fn find_rescan_request(&self, resolved_id: &EndpointId) -> Option<RescanRequest> {
        self.rescan_requests.get(&Some(resolved_id.clone())).or(self.rescan_requests.get(&None)).copied()
    }
}
