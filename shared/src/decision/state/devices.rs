//! The decisions about machines: enrollment, the device inventory, ownership, merges, retirement and erasure.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use crate::{
    EndpointId, Text, Time,
    decision::{Decision, DecisionAction, Device, DeviceInventory, hash_erased_id},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceState {
    pub enrollments: BTreeMap<EndpointId, Enrollment>,
    pub inventory: DeviceInventory,
    /// Maps each imported host id and each merged id to the machines that may have been assigned its scans.
    pub reassignments: BTreeMap<EndpointId, IdentityReassignment>,
    /// The number of the last decision that may have moved scans from one machine to another, or 0.
    pub last_reassignment_number: u64,
    /// Machines for which all streams were retired, and that have not been enrolled or imported since.
    pub retired_endpoints: BTreeSet<EndpointId>,
    /// The time at which each previously retired machine was enrolled or imported again.
    pub reactivated_at: BTreeMap<EndpointId, Time>,
    /// The previous owners of each device, oldest first.
    pub past_owners: BTreeMap<EndpointId, Vec<PastOwner>>,
    /// Maps each id in a [`DecisionAction::Erase`] to the number of the last such decision.
    pub erased_endpoints: BTreeMap<EndpointId, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Enrollment {
    /// The number of the decision that last revoked the device, or 0. The device's credential is derived from it.
    pub generation: u64,
    pub is_revoked: bool,
    /// The number of the decision that last enrolled the device, or 0.
    pub enroll_decision_number: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PastOwner {
    pub ended_at: Time,
    pub owner: Text,
    pub team: Text,
}

/// The machines to which the scans of one reported id may have been assigned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IdentityReassignment {
    /// The last decision that may have moved the scans to another machine.
    pub decision_number: u64,
    pub device_ids: BTreeSet<EndpointId>,
}

/// The union of all imports and merges so far, including undone ones.
///
/// A replay skips an undone decision, and so never computes the assignments that were in effect before the undo. This is an upper bound on them.
#[derive(Default)]
pub(super) struct IdentityHistory {
    inventory: DeviceInventory,
    merged_ids: BTreeSet<EndpointId>,
}

impl IdentityHistory {
    pub fn record_action(&mut self, action: &DecisionAction) {
        match action {
            DecisionAction::Import { devices, .. } => {
                self.inventory.import_devices(devices, false);
            }
            DecisionAction::Merge { old_id, new_id, .. } => self.merged_ids.extend([old_id.clone(), new_id.clone()]),
            _ => {}
        }
    }
}

impl Enrollment {
    fn from_revocation(decision_number: u64) -> Self {
        Self { generation: decision_number, is_revoked: true, enroll_decision_number: 0 }
    }
}

impl DeviceState {
    pub(super) fn apply(&mut self, number: u64, decision: &Decision) {
        match &decision.action {
            DecisionAction::Enroll { device_ids } => {
                for device_id in device_ids {
                    let enrollment = self.enrollments.entry(device_id.clone()).or_default();
                    enrollment.is_revoked = false;
                    enrollment.enroll_decision_number = number;
                }
                self.reactivate_endpoints(device_ids.iter(), decision.decided_at);
            }
            DecisionAction::Revoke { device_ids } => {
                for device_id in device_ids {
                    self.enrollments.insert(device_id.clone(), Enrollment::from_revocation(number));
                }
            }
            DecisionAction::Import { devices, replace } => {
                self.reactivate_endpoints(devices.iter().map(|device| &device.id), decision.decided_at);
                self.record_past_owners(devices, *replace, decision.decided_at);
                for host_id in self.inventory.import_devices(devices, *replace) {
                    let device_ids: Vec<_> = self.inventory.device_ids_for_host(&host_id).cloned().collect();
                    self.record_reassignment(&host_id, &device_ids, number);
                }
            }
            DecisionAction::Retire { selector } if selector.profile.is_none() && selector.uid.is_none() => {
                self.retired_endpoints.insert(selector.endpoint_id.clone());
            }
            DecisionAction::Merge { old_id, new_id, last_run_at } => {
                self.merge_endpoints(old_id, new_id, *last_run_at, number)
            }
            DecisionAction::Erase { endpoint_ids, .. } => {
                self.erased_endpoints.extend(endpoint_ids.iter().map(|id| (id.clone(), number)));
            }
            _ => {}
        }
    }

    /// Records that the decision `number`, which undoes an import or a merge, may have moved any id in `history`.
    pub(super) fn record_possible_reassignments(&mut self, history: &IdentityHistory, number: u64) {
        let IdentityHistory { inventory, merged_ids } = history;
        for reported_id in inventory.host_ids().chain(merged_ids) {
            self.record_reassignment(reported_id, inventory.device_ids_for_host(reported_id), number);
            let is_merged =
                inventory.device_ids_for_host(reported_id).chain([reported_id]).any(|id| merged_ids.contains(id));
            if is_merged {
                self.record_reassignment(reported_id, merged_ids, number);
            }
        }
    }

    fn record_reassignment<'a>(
        &mut self,
        reported_id: &EndpointId,
        device_ids: impl IntoIterator<Item = &'a EndpointId>,
        number: u64,
    ) {
        let reassignment = self.reassignments.entry(reported_id.clone()).or_default();
        reassignment.device_ids.extend(device_ids.into_iter().cloned());
        reassignment.decision_number = number;
        self.last_reassignment_number = number;
    }

    fn merge_endpoints(&mut self, old_id: &EndpointId, new_id: &EndpointId, last_run_at: Option<Time>, number: u64) {
        for source_id in self.inventory.list_source_endpoint_ids(old_id) {
            self.record_reassignment(&source_id, [old_id, new_id], number);
        }
        // The owners of `old_id`, up to and including its last run, become past owners of `new_id`.
        if let Some(last_run_at) = last_run_at
            && let Some(device) = self.inventory.find_device(old_id)
        {
            let ended_at = last_run_at + SignedDuration::from_nanos(1);
            let mut old_owners = self.past_owners.get(&device.id).cloned().unwrap_or_default();
            old_owners.retain(|owner| owner.ended_at <= ended_at);
            old_owners.push(PastOwner { ended_at, owner: device.owner.clone(), team: device.team.clone() });
            let new_owners = self.past_owners.entry(new_id.clone()).or_default();
            new_owners.extend(old_owners);
            new_owners.sort_by_key(|owner| owner.ended_at);
        }
        self.inventory.merge_ids(old_id, new_id);
    }

    /// Ends the retirement of `ids`. Letter case is ignored, because an imported id may differ in case from the reported id.
    fn reactivate_endpoints<'a>(&mut self, ids: impl Iterator<Item = &'a EndpointId>, reactivated_at: Time) {
        if self.retired_endpoints.is_empty() {
            return;
        }
        let lowercase_ids: BTreeSet<String> = ids.map(|id| id.to_lowercase()).collect();
        for id in self.retired_endpoints.extract_if(.., |id| lowercase_ids.contains(&id.to_lowercase())) {
            self.reactivated_at.insert(id, reactivated_at);
        }
    }

    /// Records each owner or team that the import changes or removes. A value that was previously empty is not recorded, so the first known value also applies to the past.
    fn record_past_owners(&mut self, imported: &[Device], replace: bool, ended_at: Time) {
        // `None` marks a device that the import removes.
        let mut changes: BTreeMap<&EndpointId, Option<&Device>> = BTreeMap::new();
        if replace {
            changes.extend(self.inventory.devices().map(|device| (&device.id, None)));
        }
        changes.extend(imported.iter().map(|device| (&device.id, Some(device))));
        for (id, updated) in changes {
            let Some(previous) = self.inventory.get_device_exact(id) else { continue };
            let is_changed = |get_field: fn(&Device) -> &Text| {
                !get_field(previous).is_empty() && updated.map(get_field) != Some(get_field(previous))
            };
            if is_changed(|device| &device.owner) || is_changed(|device| &device.team) {
                let past_owner = PastOwner { ended_at, owner: previous.owner.clone(), team: previous.team.clone() };
                self.past_owners.entry(id.clone()).or_default().push(past_owner);
            }
        }
    }

    pub(super) fn get_enrollment(&self, device_id: &EndpointId) -> Enrollment {
        let enrollment = self.enrollments.get(device_id).copied().unwrap_or_default();
        let Some(erasure_number) = self.find_erasure_number(device_id) else { return enrollment };
        if enrollment.enroll_decision_number > erasure_number {
            Enrollment { generation: enrollment.generation.max(erasure_number), ..enrollment }
        } else {
            Enrollment::from_revocation(erasure_number)
        }
    }

    pub(super) fn find_erasure_number(&self, endpoint_id: &EndpointId) -> Option<u64> {
        if self.erased_endpoints.is_empty() {
            return None;
        }
        let by_plain_id = self.erased_endpoints.get(endpoint_id);
        let by_hashed_id = self.erased_endpoints.get(&hash_erased_id(endpoint_id));
        by_plain_id.max(by_hashed_id).copied()
    }

    pub(super) fn list_owners_between(&self, endpoint_id: &EndpointId, from: Time, until: Time) -> Vec<(Text, Text)> {
        let device = self.inventory.find_device(endpoint_id);
        let device_id = device.map_or(endpoint_id, |device| &device.id);
        let past_owners = self.past_owners.get(device_id).map_or(&[][..], Vec::as_slice);
        let first_index = past_owners.partition_point(|past| past.ended_at <= from);
        let last_index = past_owners.partition_point(|past| past.ended_at <= until);
        let current_owner = device.map(|device| (device.owner.clone(), device.team.clone())).unwrap_or_default();
        let owners = past_owners.iter().map(|past| (past.owner.clone(), past.team.clone())).chain([current_owner]);
        owners.take(last_index + 1).skip(first_index).collect()
    }

    pub(super) fn list_expected_endpoints(&self) -> BTreeSet<&EndpointId> {
        let enrolled_ids = self.enrollments.iter().filter(|(_, enrollment)| !enrollment.is_revoked).map(|(id, _)| id);
        let imported_ids = self.inventory.devices().map(|device| &device.id);
        let mut expected_ids = BTreeSet::new();
        for id in enrolled_ids.chain(imported_ids).filter(|id| !self.retired_endpoints.contains(id)) {
            let merge = self.inventory.merged_ids.iter().find(|(old_id, _)| old_id.eq_ignore_ascii_case(id));
            let current_id = merge.map_or(id, |(_, new_id)| new_id);
            if !self.retired_endpoints.contains(current_id) {
                expected_ids.insert(current_id);
            }
        }
        expected_ids
    }
}
