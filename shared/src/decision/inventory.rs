//! The device inventory: the machines that exist, their owners, and the mapping from reported ids to machines.
//!
//! A *host id* is an endpoint id of the form `host:<hostname>`. It resolves to a device only if exactly one device has
//! ever had that hostname.

use std::collections::{BTreeMap, BTreeSet};

use crate::{EndpointId, StreamId, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Device {
    pub id: EndpointId,
    pub hostname: Text,
    pub owner: Text,
    pub team: Text,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceInventory {
    /// Each device as it was last imported, with the host id of every hostname that it has had.
    devices: BTreeMap<EndpointId, (Device, BTreeSet<EndpointId>)>,
    /// Maps each host id to the devices that have had its hostname.
    device_ids_by_host: BTreeMap<EndpointId, BTreeSet<EndpointId>>,
    /// Maps a lower-case id to the smallest device id that equals it, ignoring case.
    ids_by_lowercase: BTreeMap<String, EndpointId>,
    /// Maps each merged id to the id that replaced it.
    pub merged_ids: BTreeMap<EndpointId, EndpointId>,
}

impl FromIterator<(Device, BTreeSet<EndpointId>)> for DeviceInventory {
    fn from_iter<I: IntoIterator<Item = (Device, BTreeSet<EndpointId>)>>(entries: I) -> Self {
        let devices: BTreeMap<_, _> =
            entries.into_iter().map(|(device, host_ids)| (device.id.clone(), (device, host_ids))).collect();
        let mut device_ids_by_host: BTreeMap<EndpointId, BTreeSet<EndpointId>> = BTreeMap::new();
        for (device_id, (_, host_ids)) in &devices {
            for host_id in host_ids {
                device_ids_by_host.entry(host_id.clone()).or_default().insert(device_id.clone());
            }
        }
        let ids_by_lowercase = devices.keys().rev().map(|id| (id.to_lowercase(), id.clone())).collect();
        Self { devices, device_ids_by_host, ids_by_lowercase, merged_ids: BTreeMap::new() }
    }
}

impl DeviceInventory {
    /// Adds `devices`, after removing all existing devices if `replace` is set. Returns the host ids whose set of
    /// devices changed.
    ///
    /// A renamed device also keeps its old hostname, because its earlier scans contain it.
    pub fn import_devices(&mut self, devices: &[Device], replace: bool) -> BTreeSet<EndpointId> {
        if replace {
            let previous = std::mem::take(self);
            self.merged_ids.clone_from(&previous.merged_ids);
            self.import_devices(devices, false);
            let host_ids = previous.host_ids().chain(self.host_ids());
            return host_ids
                .filter(|host_id| previous.device_ids_by_host.get(host_id) != self.device_ids_by_host.get(host_id))
                .cloned()
                .collect();
        }
        let mut changed = BTreeSet::new();
        for device in devices {
            let (stored, host_ids) = self.devices.entry(device.id.clone()).or_default();
            *stored = device.clone();
            let smallest_id =
                self.ids_by_lowercase.entry(device.id.to_lowercase()).or_insert_with(|| device.id.clone());
            *smallest_id = device.id.clone().min(smallest_id.clone());
            // A Mac reports the hostname from its device manager with `.local` appended.
            let name = device.hostname.trim_end_matches(".local");
            if name.is_empty() {
                continue;
            }
            let names = [name, &format!("{name}.local")];
            for host_id in names.into_iter().filter_map(|name| EndpointId::from_device_id_or_hostname("", name)) {
                if host_ids.insert(host_id.clone()) {
                    self.device_ids_by_host.entry(host_id.clone()).or_default().insert(device.id.clone());
                    changed.insert(host_id);
                }
            }
        }
        changed
    }

    pub fn merge_ids(&mut self, old_id: &EndpointId, new_id: &EndpointId) {
        let new_id = self.resolve_merged_id(new_id).clone();
        if *old_id == new_id {
            return;
        }
        for target_id in self.merged_ids.values_mut() {
            if target_id == old_id {
                target_id.clone_from(&new_id);
            }
        }
        self.merged_ids.insert(old_id.clone(), new_id);
    }

    fn resolve_merged_id<'a>(&'a self, id: &'a EndpointId) -> &'a EndpointId {
        self.merged_ids.get(id).unwrap_or(id)
    }

    fn list_previous_ids(&self, endpoint_id: &EndpointId) -> impl Iterator<Item = &EndpointId> {
        self.merged_ids.keys().filter(move |old_id| self.resolve_endpoint_id(old_id) == endpoint_id)
    }

    /// Returns `true` if `reported_id` belongs to its machine only because of a merge.
    pub fn is_merged(&self, reported_id: &EndpointId) -> bool {
        self.merged_ids.contains_key(reported_id) || self.merged_ids.contains_key(self.resolve_host_id(reported_id))
    }

    /// Returns each device with the host id of every hostname that it has had.
    pub fn entries(&self) -> impl Iterator<Item = &(Device, BTreeSet<EndpointId>)> {
        self.devices.values()
    }

    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.devices.values().map(|(device, _)| device)
    }

    /// Prefers an exact match. An imported id may differ in letter case from the id that the scanner reports.
    pub fn find_device_ignoring_case(&self, id: &EndpointId) -> Option<&Device> {
        self.get_device_exact(id).or_else(|| self.get_device_exact(self.ids_by_lowercase.get(&id.to_lowercase())?))
    }

    /// Finds the device of `endpoint_id`, ignoring case, or else the device of an id that was merged into
    /// `endpoint_id`.
    pub fn find_device(&self, endpoint_id: &EndpointId) -> Option<&Device> {
        self.find_device_ignoring_case(endpoint_id)
            .or_else(|| self.list_previous_ids(endpoint_id).find_map(|id| self.find_device_ignoring_case(id)))
    }

    pub fn get_device_exact(&self, id: &EndpointId) -> Option<&Device> {
        self.devices.get(id).map(|(device, _)| device)
    }

    /// Returns the host id of every hostname that any device has had.
    pub fn host_ids(&self) -> impl Iterator<Item = &EndpointId> {
        self.device_ids_by_host.keys()
    }

    /// Returns the devices that have had the hostname of `host_id`.
    pub fn device_ids_for_host(&self, host_id: &EndpointId) -> impl Iterator<Item = &EndpointId> {
        self.device_ids_by_host.get(host_id).into_iter().flatten()
    }

    /// Returns the id of the machine that `reported_id` belongs to.
    pub fn resolve_endpoint_id<'a>(&'a self, reported_id: &'a EndpointId) -> &'a EndpointId {
        self.resolve_merged_id(self.resolve_host_id(self.resolve_merged_id(reported_id)))
    }

    /// Returns `reported_id` unchanged unless it is the host id of exactly one device.
    fn resolve_host_id<'a>(&'a self, reported_id: &'a EndpointId) -> &'a EndpointId {
        self.device_ids_by_host
            .get(reported_id)
            .filter(|device_ids| device_ids.len() == 1)
            .and_then(BTreeSet::first)
            .unwrap_or(reported_id)
    }

    pub fn resolve_stream_id(&self, stream: &StreamId) -> StreamId {
        StreamId { endpoint_id: self.resolve_endpoint_id(&stream.endpoint_id).clone(), ..stream.clone() }
    }

    /// Returns the reported ids that resolve to `endpoint_id`. The set is empty if `endpoint_id` resolves to another
    /// machine.
    pub fn list_source_endpoint_ids(&self, endpoint_id: &EndpointId) -> BTreeSet<EndpointId> {
        let ids = || self.list_previous_ids(endpoint_id).chain([endpoint_id]);
        let host_ids = ids().filter_map(|id| self.devices.get(id)).flat_map(|(_, host_ids)| host_ids);
        host_ids
            .chain(ids())
            .filter(|&reported_id| self.resolve_endpoint_id(reported_id) == endpoint_id)
            .cloned()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn import_device(inventory: &mut DeviceInventory, id: &str, hostname: &str) {
        inventory.import_devices(&[Device { id: id.into(), hostname: hostname.into(), ..Device::default() }], false);
    }

    #[test]
    fn renamed_device_keeps_old_hostname_until_another_device_has_it() {
        let mut inventory = DeviceInventory::default();
        import_device(&mut inventory, "A", "Old");
        import_device(&mut inventory, "A", "New");
        let resolve_hosts = |inventory: &DeviceInventory| {
            ["host:old", "host:new.local"].map(|host_id| inventory.resolve_endpoint_id(&host_id.into()).to_string())
        };
        assert_eq!(resolve_hosts(&inventory), ["A", "A"]);
        assert!(inventory.list_source_endpoint_ids(&"host:old".into()).is_empty());

        import_device(&mut inventory, "B", "old");
        assert_eq!(resolve_hosts(&inventory), ["host:old", "A"]);
    }
}
