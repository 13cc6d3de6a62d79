//! A compact index of which machines have which packages, for the entire fleet.
//!
//! It is updated from the ledgers one machine at a time. In any order, the updates give the same result as a rebuild.

use std::collections::{BTreeMap, BTreeSet};

use roaring::RoaringBitmap;

use super::items::{PackageItem, SpecVariant};
use crate::{EndpointId, Launcher, Text, Time, naming, record::EvidenceKind};

#[derive(Debug, Default)]
pub struct FleetPackageIndex {
    /// The last time at which every machine was up to date in the index.
    pub updated_at: Option<Time>,
    /// Each machine's index in the bitmaps, and the indexed version of its ledgers. An empty version forces an update.
    pub endpoints: BTreeMap<EndpointId, (u32, Text)>,
    pub variants: BTreeMap<PackageVariant, EndpointBitmaps>,
}

/// A package version with all its displayed attributes, so that they can be reported for any subset of machines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PackageVariant {
    pub ecosystem: Text,
    /// `name` and `version` are those from [`naming::resolve_published_name`].
    pub name: Text,
    pub launcher: Option<Launcher>,
    pub version: Text,
    pub requested_spec: Text,
    pub titles: Vec<Text>,
    pub evidence: Vec<EvidenceKind>,
    pub has_lifecycle_scripts: bool,
    /// See [`PackageItem::is_only_in_cache`].
    pub is_only_in_cache: bool,
}

#[derive(Debug, Default)]
pub struct EndpointBitmaps {
    /// The machines on which the variant is present or sighted, and those on which it has any other state.
    pub current: RoaringBitmap,
    pub past: RoaringBitmap,
    pub first_seen: Time,
    /// The machine that had the variant at `first_seen`. `None` while it has to be recomputed.
    pub first_endpoint_index: Option<u32>,
}

/// Every package of which one machine has evidence.
pub struct EndpointPackageSet {
    pub endpoint_id: EndpointId,
    /// `None` if the machine no longer exists.
    pub ledger_version: Option<Text>,
    pub packages: Vec<EndpointPackage>,
}

pub struct EndpointPackage {
    variant: PackageVariant,
    is_present_or_sighted: bool,
    first_seen: Time,
}

impl EndpointPackage {
    /// Returns one entry for each spec variant of `item`. If the stream `is_retired`, none counts as present or
    /// sighted.
    pub fn from_item(item: &PackageItem, is_retired: bool) -> impl Iterator<Item = Self> {
        item.spec_variants().map(move |SpecVariant { requested_spec, state, seen, .. }| {
            let launcher = item.qualifier.launcher;
            let (name, version) = naming::resolve_published_name(
                item.package().with_registry_name(&item.qualifier),
                launcher,
                requested_spec,
            );
            let is_listed = |alias: &str| {
                item.titles.iter().map(Text::as_str).chain([name]).any(|other| other.eq_ignore_ascii_case(alias))
            };
            let alias = Some(&item.normalized_name).filter(|alias| !is_listed(alias));
            let variant = PackageVariant {
                ecosystem: item.ecosystem.clone(),
                name: name.into(),
                launcher,
                version: version.into(),
                requested_spec: requested_spec.into(),
                titles: item.titles.iter().chain(alias).filter(|title| !title.is_empty()).cloned().collect(),
                evidence: item.evidence_counts.keys().copied().collect(),
                has_lifecycle_scripts: item.has_lifecycle_scripts,
                is_only_in_cache: item.is_only_in_cache(),
            };
            Self {
                variant,
                is_present_or_sighted: state.is_present_or_sighted() && !is_retired,
                first_seen: seen.first_seen,
            }
        })
    }
}

impl FleetPackageIndex {
    /// Returns the machines that were removed, or whose indexed version differs from the one in `versions`.
    pub fn list_outdated_endpoints(&self, versions: &BTreeMap<EndpointId, Text>) -> Vec<EndpointId> {
        let removed_ids = self.endpoints.keys().filter(|id| !versions.contains_key(id));
        let changed = versions.iter().filter(|(id, version)| {
            self.endpoints.get(id).is_none_or(|(_, indexed_version)| indexed_version != version)
        });
        removed_ids.chain(changed.map(|(id, _)| id)).cloned().collect()
    }

    /// Replaces the entries of the machines in `package_sets`. If one of them is no longer the first to have had a
    /// variant, the other machines with that variant become outdated.
    pub fn update_endpoints(&mut self, package_sets: Vec<EndpointPackageSet>) {
        let replaced: RoaringBitmap =
            package_sets.iter().filter_map(|set| self.get_endpoint_index(&set.endpoint_id)).collect();
        let previous_first_seen = self.remove_from_bitmaps(&replaced);

        let mut updated = RoaringBitmap::new();
        let mut next_index = self.endpoints.values().map(|(index, _)| index + 1).max().unwrap_or_default();
        for EndpointPackageSet { endpoint_id, ledger_version, packages } in package_sets {
            let endpoint_index = self.endpoints.remove(&endpoint_id).map_or(next_index, |(index, _)| index);
            next_index = next_index.max(endpoint_index + 1);
            if let Some(version) = ledger_version {
                self.endpoints.insert(endpoint_id, (endpoint_index, version));
            }
            updated.insert(endpoint_index);
            for package in packages {
                self.add_package(endpoint_index, package);
            }
        }

        let mut outdated = RoaringBitmap::new();
        for (variant, first_seen) in previous_first_seen {
            if let Some(bitmaps) = self.variants.get(&variant)
                && (bitmaps.first_endpoint_index.is_none() || bitmaps.first_seen > first_seen)
            {
                outdated |= (&bitmaps.current | &bitmaps.past) - &updated;
            }
        }
        for (index, version) in self.endpoints.values_mut() {
            if outdated.contains(*index) {
                version.clear();
            }
        }
        if !replaced.is_empty() {
            self.variants.retain(|_, bitmaps| !bitmaps.current.is_empty() || !bitmaps.past.is_empty());
        }
    }

    /// Removes `endpoints` from every bitmap. Returns each variant that one of them had first, with its `first_seen`.
    fn remove_from_bitmaps(&mut self, endpoints: &RoaringBitmap) -> Vec<(PackageVariant, Time)> {
        let mut previous_first_seen = Vec::new();
        if endpoints.is_empty() {
            return previous_first_seen;
        }
        for (variant, bitmaps) in &mut self.variants {
            bitmaps.current -= endpoints;
            bitmaps.past -= endpoints;
            if bitmaps.first_endpoint_index.take_if(|index| endpoints.contains(*index)).is_some() {
                previous_first_seen.push((variant.clone(), bitmaps.first_seen));
            }
        }
        previous_first_seen
    }

    fn get_endpoint_index(&self, endpoint_id: &EndpointId) -> Option<u32> {
        self.endpoints.get(endpoint_id).map(|&(index, _)| index)
    }

    fn add_package(&mut self, endpoint_index: u32, package: EndpointPackage) {
        let bitmaps = self.variants.entry(package.variant).or_default();
        let bitmap = if package.is_present_or_sighted { &mut bitmaps.current } else { &mut bitmaps.past };
        bitmap.insert(endpoint_index);
        if bitmaps.first_endpoint_index.is_none() || package.first_seen < bitmaps.first_seen {
            bitmaps.first_endpoint_index = Some(endpoint_index);
            bitmaps.first_seen = package.first_seen;
        }
    }

    /// Returns the indexes of the machines in `ids`.
    pub fn to_endpoint_bitmap(&self, ids: &BTreeSet<EndpointId>) -> RoaringBitmap {
        ids.iter().filter_map(|id| self.get_endpoint_index(id)).collect()
    }
}
