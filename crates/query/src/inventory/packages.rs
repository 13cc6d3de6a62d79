//! The fleet-wide package listing. It reads the package index, never every machine's items.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use itertools::Itertools;
use roaring::{MultiOps, RoaringBitmap};
use skep_advisories::{format_purl, versions::compute_sort_key};
use skep_shared::{
    EndpointId, Launcher, PackageVersion, Qualifier, Text, Time, naming,
    record::EvidenceKind,
    tables::{EndpointBitmaps, PackageVariant},
};
use skep_store::{HealthIssue, Result};

use crate::QueryService;

/// A field that is `None`, empty or `false` does not narrow the listing.
#[derive(Default)]
pub struct PackageQuery {
    pub endpoint_ids: Option<BTreeSet<EndpointId>>,
    /// As [`QueryService::resolve_ecosystem`] returns them.
    pub ecosystems: Vec<Text>,
    /// A substring of a package's name, title or requested spec.
    pub search_term: String,
    pub new_since: Option<Time>,
    /// Only packages on at most 1% of the machines, or on one machine.
    pub only_rare: bool,
    pub only_with_scripts: bool,
    /// Also list packages that no machine has any longer.
    pub includes_removed: bool,
    /// List one row for each version, instead of one for each package.
    pub groups_by_version: bool,
}

pub struct PackageQueryResult {
    /// The newest first with `new_since`, the rarest first with `only_rare`, and otherwise the most common first.
    pub rows: Vec<FleetPackage>,
    /// The number of selected machines that have any package.
    pub endpoint_count: u64,
    /// When the package index was last completely up to date.
    pub as_of: Option<Time>,
    /// The number of machines whose newest scans are known to be missing from the index.
    pub unindexed_endpoint_count: usize,
    pub health_issues: Vec<HealthIssue>,
}

/// One package, or one version of it. The fields from `versions` to `has_lifecycle_scripts` describe the machines that
/// have it now or, if none does, those that have it in a cache, or else those that had it.
pub struct FleetPackage {
    pub ecosystem: Text,
    /// The name as its registry spells it or, for a remote MCP server, its host.
    pub name: Text,
    pub launcher: Option<Launcher>,
    pub titles: Vec<Text>,
    /// The number of machines on which it is present or sighted outside a cache.
    pub endpoint_count: u64,
    /// The number of other machines, which have it only in a cache.
    pub cached_endpoint_count: u64,
    pub all_time_endpoint_count: u64,
    /// The newest first.
    pub versions: Vec<Text>,
    pub requested_specs: Vec<Text>,
    pub evidence: Vec<EvidenceKind>,
    pub has_lifecycle_scripts: bool,
    /// On any machine of the fleet, selected or not.
    pub first_seen_at: Time,
    pub purl: Option<String>,
}

type IndexEntry<'a> = (&'a PackageVariant, &'a EndpointBitmaps);

impl QueryService {
    pub async fn run_package_query(&self, query: &PackageQuery) -> Result<PackageQueryResult> {
        let health_issues = self.list_health_issues(Duration::ZERO).await?;
        let (index, unindexed_endpoint_count) = self.load_updated_package_index().await?;
        let selected_endpoints = query.endpoint_ids.as_ref().map(|endpoint_ids| index.to_endpoint_bitmap(endpoint_ids));
        let selected_endpoints = selected_endpoints.as_ref();
        let active_endpoints = index.variants.values().map(|bitmaps| &bitmaps.current).union();
        let endpoint_count = count_selected(&active_endpoints, selected_endpoints);

        let entries = index.variants.iter().filter(|(variant, _)| query.matches_ecosystem(variant)).collect_vec();
        let search_key = naming::to_search_key(&query.search_term);
        let mut rows = Vec::new();
        for package_entries in entries.chunk_by(|(left, _), (right, _)| is_same_package(left, right)) {
            if !search_key.is_empty() && !matches_search_key(package_entries, &search_key) {
                continue;
            }
            let build_row = |entries: &[IndexEntry]| FleetPackage::from_entries(entries, selected_endpoints, query);
            if query.groups_by_version {
                let by_version = package_entries.iter().copied().into_group_map_by(|(variant, _)| &variant.version);
                let version_rows = by_version.values().filter_map(|entries| build_row(entries));
                rows.extend(version_rows.sorted_by(|left, right| left.versions.cmp(&right.versions)));
            } else {
                rows.extend(build_row(package_entries));
            }
        }

        let rarity_threshold = (endpoint_count / 100).max(1);
        rows.retain(|row| {
            let endpoint_count = row.endpoint_count + row.cached_endpoint_count;
            (endpoint_count > 0 || query.includes_removed)
                && (!query.only_rare || endpoint_count <= rarity_threshold)
                && (!query.only_with_scripts || row.has_lifecycle_scripts)
                && query.new_since.is_none_or(|time| row.first_seen_at >= time)
        });
        if query.new_since.is_some() {
            rows.sort_by_key(|row| Reverse(row.first_seen_at));
        } else if query.only_rare {
            rows.sort_by_key(|row| row.endpoint_count + row.cached_endpoint_count);
        } else {
            rows.sort_by_key(|row| Reverse((row.endpoint_count, row.cached_endpoint_count)));
        }
        Ok(PackageQueryResult {
            rows,
            endpoint_count,
            as_of: index.updated_at,
            unindexed_endpoint_count,
            health_issues,
        })
    }
}

impl PackageQuery {
    fn matches_ecosystem(&self, variant: &PackageVariant) -> bool {
        self.ecosystems.is_empty()
            || self.ecosystems.iter().any(|ecosystem| *ecosystem == naming::normalize_ecosystem(&variant.ecosystem))
    }
}

impl FleetPackage {
    /// Returns `None` if none of `selected_endpoints` has ever had any of `entries`.
    fn from_entries(
        entries: &[IndexEntry],
        selected_endpoints: Option<&RoaringBitmap>,
        query: &PackageQuery,
    ) -> Option<Self> {
        let mut endpoints = RoaringBitmap::new();
        for (_, bitmaps) in entries.iter().filter(|(variant, _)| !variant.is_only_in_cache) {
            endpoints |= &bitmaps.current;
        }
        let endpoint_count = count_selected(&endpoints, selected_endpoints);
        for (_, bitmaps) in entries.iter().filter(|(variant, _)| variant.is_only_in_cache) {
            endpoints |= &bitmaps.current;
        }
        let cached_endpoint_count = count_selected(&endpoints, selected_endpoints) - endpoint_count;
        for (_, bitmaps) in entries {
            endpoints |= &bitmaps.past;
        }

        let is_described = |(variant, bitmaps): &&IndexEntry| {
            let endpoints = if endpoint_count + cached_endpoint_count > 0 { &bitmaps.current } else { &bitmaps.past };
            count_selected(endpoints, selected_endpoints) > 0 && (endpoint_count == 0 || !variant.is_only_in_cache)
        };
        let variants = entries.iter().filter(is_described).map(|(variant, _)| *variant).collect_vec();
        let first_variant = *variants.first()?;

        let mut versions = collect_distinct(variants.iter().map(|variant| &variant.version));
        versions.sort_by(|left, right| compute_sort_key(right).cmp(&compute_sort_key(left)));
        let (version, requested_spec) = if query.groups_by_version {
            (first_variant.version.as_str(), first_variant.requested_spec.as_str())
        } else {
            ("", "")
        };
        let package = PackageVersion { ecosystem: &*first_variant.ecosystem, name: &first_variant.name, version };
        let qualifier = Qualifier { launcher: first_variant.launcher, package_name: None };
        Some(Self {
            ecosystem: first_variant.ecosystem.clone(),
            name: first_variant.name.clone(),
            launcher: first_variant.launcher,
            titles: collect_distinct(variants.iter().flat_map(|variant| &variant.titles)),
            endpoint_count,
            cached_endpoint_count,
            all_time_endpoint_count: count_selected(&endpoints, selected_endpoints),
            versions,
            requested_specs: collect_distinct(variants.iter().map(|variant| &variant.requested_spec)),
            evidence: variants.iter().flat_map(|variant| &variant.evidence).copied().sorted().dedup().collect(),
            has_lifecycle_scripts: variants.iter().any(|variant| variant.has_lifecycle_scripts),
            first_seen_at: entries.iter().map(|(_, bitmaps)| bitmaps.first_seen).min()?,
            purl: format_purl(package, &qualifier, requested_spec),
        })
    }
}

fn is_same_package(left: &PackageVariant, right: &PackageVariant) -> bool {
    left.ecosystem == right.ecosystem && left.name == right.name && left.launcher == right.launcher
}

fn matches_search_key(entries: &[IndexEntry], search_key: &str) -> bool {
    let searchable_texts =
        entries.iter().flat_map(|(variant, _)| variant.titles.iter().chain([&variant.name, &variant.requested_spec]));
    searchable_texts.dedup().any(|text| naming::to_search_key(text).contains(search_key))
}

/// Counts those of `endpoints` that are in `selected_endpoints`, where `None` selects all.
fn count_selected(endpoints: &RoaringBitmap, selected_endpoints: Option<&RoaringBitmap>) -> u64 {
    selected_endpoints.map_or(endpoints.len(), |selected| endpoints.intersection_len(selected))
}

/// Returns the distinct non-empty `texts`, sorted.
fn collect_distinct<'a>(texts: impl Iterator<Item = &'a Text>) -> Vec<Text> {
    texts.filter(|text| !text.is_empty()).sorted().dedup().cloned().collect()
}
