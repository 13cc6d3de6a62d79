//! Decisions about devices: which exist, which may report, and which ids are the same machine.

use std::collections::BTreeSet;

use itertools::Itertools;
use skep_shared::{
    EndpointId, Time,
    decision::{DecisionAction, Device},
    tables::{StreamStatusItem, TableRow},
    text::is_unprintable,
};

use super::ActionService;
use crate::error::{ActionError, Result};

const MAX_DEVICE_ID_BYTES: usize = 256;

pub struct ImportResult {
    pub decision_number: u64,
    /// The number of devices in the decision.
    pub device_count: usize,
    /// The devices that were retired, and are now expected to report again.
    pub reactivated_endpoint_ids: Vec<EndpointId>,
}

pub struct MergeResult {
    pub decision_number: u64,
    /// `true` if both ids reported during the same period, which suggests two machines.
    pub has_overlapping_reports: bool,
}

/// Converts `texts` to device ids, in order and without duplicates.
pub fn validate_device_ids(texts: &[String]) -> Result<Vec<EndpointId>> {
    let device_ids: Vec<EndpointId> = texts.iter().map(|text| validate_device_id(text)).try_collect()?;
    Ok(device_ids.into_iter().unique().collect())
}

fn validate_device_id(text: &str) -> Result<EndpointId> {
    let Some(id) = EndpointId::from_device_id(text) else {
        return Err(ActionError::PlaceholderDeviceId { text: text.into() });
    };
    let may_be_spreadsheet_formula = id.starts_with(['=', '+', '-', '@', '.']);
    // The prefix `host:` is reserved for machines that have no device id.
    if may_be_spreadsheet_formula
        || id.starts_with("host:")
        || id.contains(is_unprintable)
        || id.len() > MAX_DEVICE_ID_BYTES
    {
        return Err(ActionError::InvalidDeviceId { text: text.into() });
    }
    Ok(id)
}

impl ActionService {
    /// Enrolls each of `device_ids` that is unknown, revoked or retired. Returns the number of those.
    pub async fn enroll_devices(&self, device_ids: &[EndpointId]) -> Result<usize> {
        let decision_state = self.store().decisions.load_state().await?;
        let needs_enrollment = |id: &&EndpointId| {
            !decision_state.devices.enrollments.contains_key(id)
                || decision_state.get_enrollment(id).is_revoked
                || decision_state.devices.retired_endpoints.contains(id)
        };
        let device_ids = device_ids.iter().filter(needs_enrollment).cloned().collect_vec();
        let enrolled_count = device_ids.len();
        if enrolled_count > 0 {
            self.submit_decision(DecisionAction::Enroll { device_ids }, "").await?;
        }
        Ok(enrolled_count)
    }

    /// Revokes the credentials of `device_ids`. Revokes none if any id was never enrolled.
    pub async fn revoke_devices(&self, device_ids: Vec<EndpointId>) -> Result<u64> {
        let decision_state = self.store().decisions.load_state().await?;
        // A typo must not leave a stolen credential valid without any warning.
        if let Some(unknown_id) = device_ids.iter().find(|id| !decision_state.devices.enrollments.contains_key(id)) {
            return Err(ActionError::DeviceNotEnrolled { device_id: unknown_id.clone() });
        }
        self.submit_decision(DecisionAction::Revoke { device_ids }, "").await
    }

    /// Attributes all past and future scans of `old_id` to `new_id`.
    pub async fn merge_endpoints(&self, old_id: EndpointId, new_id: EndpointId, reason: &str) -> Result<MergeResult> {
        if old_id == new_id {
            return Err(ActionError::MergeIntoSelf { endpoint_id: new_id });
        }
        let (old_statuses, new_statuses) = futures::try_join!(
            self.store().tables().list_stream_statuses(&old_id),
            self.store().tables().list_stream_statuses(&new_id)
        )?;
        let last_run_at = find_last_run_time(&old_statuses);
        let overlap_end = last_run_at.min(find_last_run_time(&new_statuses));
        let has_overlapping_reports =
            match (find_first_complete_run_time(&old_statuses), find_first_complete_run_time(&new_statuses)) {
                (Some(old_start), Some(new_start)) => overlap_end.is_some_and(|end| old_start.max(new_start) < end),
                _ => false,
            };
        let decision_number =
            self.submit_decision(DecisionAction::Merge { old_id, new_id, last_run_at }, reason).await?;
        Ok(MergeResult { decision_number, has_overlapping_reports })
    }

    /// Adds `devices` to the inventory or, if `replace` is set, replaces the inventory with them.
    ///
    /// Without `replace`, only changed and retired devices are recorded, so that a daily import keeps the log short.
    /// Returns `None` if there is nothing to record.
    pub async fn import_devices(&self, mut devices: Vec<Device>, replace: bool) -> Result<Option<ImportResult>> {
        let decision_state = self.store().decisions.load_state().await?;
        let inventory = &decision_state.devices.inventory;
        if !replace {
            // A device must not get a second entry whose id differs only in letter case.
            for device in &mut devices {
                if let Some(existing) = inventory.find_device_ignoring_case(&device.id) {
                    device.id = existing.id.clone();
                }
            }
        }
        let retired_ids: BTreeSet<String> =
            decision_state.devices.retired_endpoints.iter().map(|id| id.to_lowercase()).collect();
        let is_retired = |device: &Device| retired_ids.contains(&device.id.to_lowercase());
        let reactivated_endpoint_ids =
            devices.iter().filter(|device| is_retired(device)).map(|device| device.id.clone()).collect();
        if !replace {
            devices.retain(|device| is_retired(device) || inventory.get_device_exact(&device.id) != Some(device));
        }
        if devices.is_empty() {
            return Ok(None);
        }
        let device_count = devices.len();
        let decision_number = self.submit_decision(DecisionAction::Import { devices, replace }, "").await?;
        Ok(Some(ImportResult { decision_number, device_count, reactivated_endpoint_ids }))
    }
}

fn find_first_complete_run_time(statuses: &[TableRow<StreamStatusItem>]) -> Option<Time> {
    statuses.iter().filter_map(|row| row.item.status.first_complete_run_at).min()
}

fn find_last_run_time(statuses: &[TableRow<StreamStatusItem>]) -> Option<Time> {
    statuses.iter().flat_map(|row| row.item.status.newest_runs.values()).map(|run| run.time).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn duplicate_device_ids_are_removed_in_order() {
        let ids = validate_device_ids(&["DEV-2".into(), "DEV-1".into(), "DEV-2".into()]).unwrap();
        assert_eq!(ids, [EndpointId::from("DEV-2"), EndpointId::from("DEV-1")]);
    }

    #[test]
    fn formula_or_host_prefix_is_not_a_device_id() {
        for text in ["=SUM(A1)", "@DEV-1", "host:laptop-7"] {
            assert!(validate_device_id(text).is_err_and(|error| error.is_rejection()), "{text}");
        }
    }
}
