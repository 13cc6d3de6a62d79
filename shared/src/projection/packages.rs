//! The `inventory_packages` table, which lookups read: one row for each package version and qualifier with any
//! evidence.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{
    IndexedObservation, LocationEntry, StreamProjection,
    observing_runs::ObservingRuns,
    occurrences::{Occurrence, collect_observations},
};
use crate::{
    PackageVersion, Qualifier, State, Text,
    identity::SUPERUSER_UIDS,
    path,
    record::Observation,
    tables::{PackageItem, PathItem, SpecRequest, TableRow, key},
    text::{MAX_FIELD_BYTES, take_within_budget},
};

/// The maximum number of paths in an item. With this many, most items cost one DynamoDB write unit.
const MAX_PATHS_PER_ITEM: usize = 3;

/// The size limit of an item's `requests`, and the size that each request is charged in addition to its spec.
const REQUESTS_BUDGET_BYTES: usize = 4 * MAX_FIELD_BYTES;
const REQUEST_OVERHEAD_BYTES: usize = 256;

/// The locations of one package version, and all their observations.
#[derive(Clone, Copy, Default)]
pub(super) struct PackageGroup<'p> {
    pub locations: &'p [LocationEntry],
    pub observations: &'p [IndexedObservation<'p>],
}

impl<'p> PackageGroup<'p> {
    pub fn package(&self) -> PackageVersion<&'p str> {
        self.observations[0].observation.location.package()
    }
}

impl<'a> StreamProjection<'a> {
    pub(super) fn project_package_rows(&self) -> impl Iterator<Item = TableRow> {
        self.project_packages().map(|item| {
            let qualifier = (item.qualifier != Qualifier::default()).then(|| item.qualifier.to_string());
            let mut fields = tinyvec::array_vec!([&str; 4] => &item.ecosystem, &item.normalized_name, &item.version);
            fields.extend(qualifier.as_deref());
            let key = key::format_sort_key(&self.stream, &fields);
            TableRow { stream: self.stream.clone(), key, item: item.into() }
        })
    }

    pub fn project_packages(&self) -> impl Iterator<Item = PackageItem> {
        let scans_all_users = self.scans_all_users();
        let identities = self.group_by_package().flat_map(|group| self.group_by_qualifier(group.locations));
        identities.map(move |(qualifier, occurrences)| self.project_package(qualifier, &occurrences, scans_all_users))
    }

    /// `occurrences` must be a non-empty list for one package version with `qualifier`.
    fn project_package(
        &self,
        qualifier: Qualifier,
        occurrences: &[Occurrence<'_, 'a>],
        scans_all_users: bool,
    ) -> PackageItem {
        let records = || {
            occurrences.iter().flat_map(|occurrence| occurrence.observations.iter().map(|indexed| indexed.observation))
        };
        let paths: Vec<PathItem> =
            occurrences.iter().map(|occurrence| occurrence.path.clone()).sorted_unstable().collect();
        let mut evidence_counts = BTreeMap::new();
        for path in &paths {
            *evidence_counts.entry(path.evidence_kind).or_default() += 1;
        }

        // A bundled lock file that remains must not make a removed package appear present.
        let state = paths[0].state;
        let is_bundled_only = paths[0].is_inert();
        let is_steady = state == State::Present || self.is_steadily_cached(occurrences);
        let timed_observations = collect_observations(occurrences, |path| path.state >= state);
        let actionable_observations = collect_observations(occurrences, |path| is_bundled_only || !path.is_inert());

        let PackageVersion { ecosystem, name, version } = occurrences[0].observations[0].observation.location.package();
        PackageItem {
            ecosystem: ecosystem.into(),
            normalized_name: name.into(),
            version: version.into(),
            state,
            seen: ObservingRuns::from_observations(self.ledger, &timed_observations)
                .select_promoted_runs_if(is_steady)
                .to_seen_times(),
            interruptions: self.find_interruptions(&actionable_observations, is_steady),
            evidence_counts,
            location_count: occurrences.len() as u32,
            paths: select_paths(paths),
            owners: if scans_all_users {
                collect_distinct_within_budget(records().map(find_home_owner))
            } else {
                Vec::new()
            },
            requests: if version.is_empty() { self.project_requests(occurrences) } else { Vec::new() },
            titles: collect_distinct_within_budget(
                records().filter_map(Observation::title).filter(|title| *title != name),
            ),
            has_lifecycle_scripts: records()
                .filter_map(Observation::package)
                .any(|package| package.has_lifecycle_scripts),
            catalog_ids: collect_distinct_within_budget(
                records().filter_map(Observation::finding).map(|finding| &*finding.catalog_id),
            ),
            qualifier,
        }
    }

    /// Returns `true` if one of `occurrences` is still cached, and no other has been sighted since the newest snapshot.
    fn is_steadily_cached(&self, occurrences: &[Occurrence<'_, 'a>]) -> bool {
        let is_still_cached = |occurrence: &Occurrence<'_, 'a>| self.is_still_cached(&occurrence.observations);
        occurrences.iter().any(is_still_cached)
            && occurrences
                .iter()
                .all(|occurrence| occurrence.path.state != State::Sighted || is_still_cached(occurrence))
    }

    pub(super) fn scans_all_users(&self) -> bool {
        SUPERUSER_UIDS.contains(&self.stream.uid.as_str()) || self.ledger.runs().any(|run| run.scan.username == "root")
    }

    pub(super) fn group_by_package(&self) -> impl Iterator<Item = PackageGroup<'_>> {
        let groups =
            self.locations.chunk_by(|left, right| self.location(left).package() == self.location(right).package());
        groups.map(|locations| {
            let start = locations[0].observation_range.start;
            let end = locations[locations.len() - 1].observation_range.end;
            PackageGroup { locations, observations: &self.observations[start..end] }
        })
    }

    /// Lists every location of `package` with `qualifier`, the most urgent first.
    pub fn list_paths(&self, package: PackageVersion<&str>, qualifier: &Qualifier) -> Vec<PathItem> {
        self.find_occurrences(package, qualifier).into_iter().map(|occurrence| occurrence.path).sorted().collect()
    }

    fn project_requests(&self, occurrences: &[Occurrence<'_, 'a>]) -> Vec<SpecRequest> {
        let mut by_spec: BTreeMap<&str, (State, Vec<_>)> = BTreeMap::new();
        for (spec, observations) in
            occurrences.iter().flat_map(|occurrence| Self::group_by_requested_spec(&occurrence.observations))
        {
            let (state, spec_observations) = by_spec.entry(spec).or_insert((State::Resolved, Vec::new()));
            *state = self.compute_state(&observations).min(*state);
            spec_observations.extend(observations);
        }
        let total_bytes: usize = by_spec.keys().map(|spec| spec.len() + REQUEST_OVERHEAD_BYTES).sum();
        if by_spec.keys().eq(&[""]) || total_bytes > REQUESTS_BUDGET_BYTES {
            return Vec::new();
        }
        let requests = by_spec.into_iter().map(|(spec, (state, observations))| SpecRequest {
            requested_spec: spec.into(),
            state,
            seen: ObservingRuns::from_observations(self.ledger, &observations)
                .select_promoted_runs_if(state == State::Present)
                .to_seen_times(),
            interruptions: self.find_interruptions(&observations, state == State::Present),
        });
        requests.collect()
    }
}

/// Returns [`MAX_PATHS_PER_ITEM`] of the sorted `paths`. They always include the first path, the strongest evidence that
/// is present or sighted, and the first path that is not local.
fn select_paths(paths: Vec<PathItem>) -> Vec<PathItem> {
    if paths.len() <= MAX_PATHS_PER_ITEM {
        return paths;
    }
    let strongest = paths
        .iter()
        .position_min_by_key(|path| (!path.state.is_present_or_sighted(), path.is_local(), path.evidence_kind));
    let strongest = strongest.filter(|&index| paths[index].state.is_present_or_sighted());
    let first_not_local = paths.iter().position(|path| !path.is_local());
    let indexes = strongest.into_iter().chain(first_not_local).chain(0..paths.len()).unique();
    indexes.take(MAX_PATHS_PER_ITEM).sorted().map(|index| paths[index].clone()).collect()
}

/// Returns the account whose home directory contains `observation`. An empty name means the account that ran the scan.
fn find_home_owner(observation: &Observation) -> &str {
    path::find_home_username(&observation.location.source_file)
        .or_else(|| path::find_home_username(observation.project_path()))
        .unwrap_or_default()
}

/// Returns the sorted, distinct `texts`. If some exceed the size limit, an empty string represents them.
fn collect_distinct_within_budget<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<Text> {
    let distinct: BTreeSet<&str> = texts.collect();
    let mut selected: BTreeSet<&str> =
        take_within_budget(MAX_FIELD_BYTES, distinct.iter().copied(), |text| text.len()).collect();
    if selected.len() < distinct.len() {
        selected.insert("");
    }
    selected.into_iter().map(Text::from).collect()
}
