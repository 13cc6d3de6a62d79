//! One row of an exposure result: a package version on a machine.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
use skep_advisories::{Advisory, MatchConfidence};
use skep_shared::{
    EndpointId, PackageVersion, Qualifier, State, StreamId, Text, Time,
    alert::{AlertEvent, AlertMatch, RowStrength},
    decision::{Device, ResolvedPackage},
    projection::WindowPresence,
    record::{EvidenceKind, PackageSource},
    tables::{Interruptions, PathItem},
};

/// Everything that is known of one package version on one machine.
///
/// Ownership depends on the merged evidence of all streams, so a row is an `ExposureRow<()>` until those are merged.
#[derive(Clone, Debug, PartialEq)]
pub struct ExposureRow<Ownership = RowOwnership> {
    pub endpoint_id: EndpointId,
    pub ecosystem: Text,
    pub normalized_name: Text,
    pub version: Text,
    pub qualifier: Qualifier,
    /// The strongest state among its locations.
    pub state: State,
    /// The reason of each exception that covers the row, by decision number.
    pub allowed_by: BTreeMap<u64, String>,
    /// The packages that a resolution of this row must name.
    pub resolution_targets: BTreeSet<ResolvedPackage>,
    /// Set only if the query has a window.
    pub window_presence: Option<WindowPresence>,
    pub local_paths: LocalPaths,
    pub matching: RowMatch,
    pub evidence: RowEvidence,
    pub ownership: Ownership,
}

/// What a row does with the paths that have the user's own code: a workspace member or a local directory.
///
/// An advisory for every version of a name is about the registry's package, so such a path is no evidence of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LocalPaths {
    /// The list has the package's version, so they count like any other path.
    Counted,
    /// The list has only the package's name, so the row omits them.
    Omitted,
    /// The list has only the package's name, and the row has no other evidence. It is listed, but is not open.
    Only,
}

/// How the advisory list matches a row.
#[derive(Clone, Debug, PartialEq)]
pub struct RowMatch {
    pub confidence: MatchConfidence,
    pub catalog_ids: BTreeSet<String>,
    pub advisories: BTreeSet<Arc<Advisory>>,
    /// The keys by which an exception names the matching advisories.
    pub advisory_keys: BTreeSet<Text>,
    /// An advisory lists this exact version, rather than a range or every version.
    pub is_exact_version: bool,
    /// Why the match is only possible, which alias matched, or why `window_presence` is not known.
    pub reasons: BTreeSet<String>,
    /// For a package with no version: the versions that it is pinned to.
    pub pinned_versions: BTreeSet<Text>,
    /// For a package with no version: the requested specs that match.
    pub requested_specs: BTreeSet<Text>,
}

/// What the machine's scans have reported about a row.
#[derive(Clone, Debug, PartialEq)]
pub struct RowEvidence {
    pub streams: BTreeSet<Arc<StreamId>>,
    pub kinds: BTreeSet<EvidenceKind>,
    /// The first few paths of each stream, the most urgent first. It is never empty.
    pub paths: Vec<PathItem>,
    /// A stream has more paths than `paths` lists.
    pub has_more_paths: bool,
    pub has_lifecycle_scripts: bool,
    pub first_seen_at: Time,
    pub last_seen_at: Time,
    /// When the newest run of any of `streams` was ingested.
    pub last_ingested_at: Option<Time>,
    pub interruptions: Interruptions,
    /// The machine's host name at `last_seen_at`.
    pub hostname: Text,
    /// Every host name that the machine had while it had the package.
    pub hostnames: BTreeSet<Text>,
    /// The accounts whose files contain the package.
    pub accounts: BTreeSet<Text>,
}

/// Who had the machine while it had the package, and who has it now.
#[derive(Clone, Debug, PartialEq)]
pub struct RowOwnership {
    /// The owner in the device inventory at the time of the last evidence. Empty if there was none.
    pub inventory_owner: Text,
    /// The team at the same time.
    pub team: Text,
    /// Every owner that the machine had while it had the package.
    pub owners: BTreeSet<Text>,
    /// The machine's entry in the device inventory now, or a default one.
    pub device: Device,
    pub current_hostname: Text,
}

impl<Ownership> ExposureRow<Ownership> {
    pub fn package(&self) -> PackageVersion<&str> {
        PackageVersion { ecosystem: &self.ecosystem, name: &self.normalized_name, version: &self.version }
    }

    /// The package, with its name as its registry spells it.
    pub fn qualified_package(&self) -> PackageVersion<&str> {
        self.package().with_registry_name(&self.qualifier)
    }

    /// The row's version or, if it has none, its pinned versions.
    pub fn matched_version(&self) -> String {
        if self.version.is_empty() { self.matching.pinned_versions.iter().join(", ") } else { self.version.to_string() }
    }

    pub fn is_possible_match(&self) -> bool {
        self.matching.confidence == MatchConfidence::Possible
    }

    /// Returns `true` if the package's code may have run, rather than only being named in a lock file.
    pub fn is_installed_or_configured(&self) -> bool {
        self.evidence.kinds.iter().any(|kind| *kind <= EvidenceKind::Configured)
    }

    /// Returns `true` if evidence of `kind` may still be on the machine or, if every path is removed, ever was.
    pub fn has_effective_evidence(&self, kind: EvidenceKind) -> bool {
        let RowEvidence { paths, has_more_paths, kinds, .. } = &self.evidence;
        let effective_paths = paths.iter().min_set_by_key(|path| path.state >= State::Removed);
        let may_have_unlisted_paths = *has_more_paths && effective_paths.len() == paths.len();
        effective_paths.iter().any(|path| path.evidence_kind == kind)
            || may_have_unlisted_paths && kinds.contains(&kind)
    }

    /// Returns `true` if the newest promoted run has the package, even if an exception covers it.
    pub fn is_present(&self) -> bool {
        self.evidence.paths.first().is_some_and(|path| path.state == State::Present)
    }

    /// Returns `true` if the only evidence is in lock files inside other packages, from which nothing is installed.
    pub fn is_bundled_only(&self) -> bool {
        self.evidence.paths.first().is_some_and(PathItem::is_inert)
    }

    /// See [`LocalPaths::Only`].
    pub fn is_local_only(&self) -> bool {
        self.local_paths == LocalPaths::Only
    }

    /// See [`PathItem::are_only_in_cache`].
    pub fn is_only_in_cache(&self) -> bool {
        let RowEvidence { paths, has_more_paths, kinds, .. } = &self.evidence;
        self.state == State::Sighted && PathItem::are_only_in_cache(paths, *has_more_paths, kinds)
    }

    /// Lists the distinct sources of the row's paths, other than a registry.
    pub fn list_package_sources(&self) -> BTreeSet<PackageSource> {
        self.evidence.paths.iter().filter_map(|path| path.package_source).collect()
    }

    pub fn is_open(&self) -> bool {
        self.state < State::Allowed && self.is_open_or_resolved()
    }

    pub fn is_open_or_resolved(&self) -> bool {
        self.state != State::Allowed && !self.is_bundled_only() && !self.is_local_only()
    }
}

impl ExposureRow {
    /// The person to contact: the inventory's owner at the time or, if there was none, the accounts.
    pub fn owner(&self) -> String {
        match self.ownership.inventory_owner.as_str() {
            "" => self.evidence.accounts.iter().join(", "),
            owner => owner.into(),
        }
    }

    /// Returns the path with the strongest evidence among those that are present or sighted or, if none is, among all.
    pub fn find_strongest_path(&self) -> &PathItem {
        let paths = self.evidence.paths.iter();
        paths
            .min_by_key(|path| (path.is_inert(), !path.state.is_present_or_sighted(), path.evidence_kind))
            .expect("every row has a path")
    }

    /// Computes the values that decide whether the row needs a new alert.
    pub fn compute_strength(&self) -> RowStrength {
        let path = self.find_strongest_path();
        RowStrength {
            is_certain: !self.is_possible_match(),
            highest_rank: self.evidence.kinds.iter().map(|kind| kind.rank()).max().unwrap_or_default(),
            current_rank: if path.state.is_present_or_sighted() { path.evidence_kind.rank() } else { 0 },
            last_seen: self.evidence.last_seen_at,
            interruptions: self.evidence.interruptions,
        }
    }

    /// The most urgent row has the smallest key.
    pub fn compute_sort_key(&self) -> impl Ord + use<> {
        let evidence_kind = self.evidence.paths.first().map(|path| path.evidence_kind);
        let urgency = (!self.is_open(), self.state, self.is_possible_match(), evidence_kind);
        let requested_spec = self.matching.requested_specs.first().cloned();
        (urgency, self.endpoint_id.clone(), self.package().into_owned(), self.qualifier.clone(), requested_spec)
    }

    /// Computes a key that is unique within a result. Alert ids hash it, so its format must not change.
    pub fn compute_key(&self) -> String {
        let requested_specs = self.matching.requested_specs.iter().join(" ");
        format!("{} {} {} {requested_specs}", self.endpoint_id, self.package(), self.qualifier)
    }

    /// `watchlist_names` are the watched lists that match the row.
    pub fn to_alert_event(&self, watchlist_names: Vec<String>) -> AlertEvent {
        let package_match = AlertMatch {
            package: self.qualified_package().into_owned(),
            state: self.state,
            match_kind: self.matching.confidence.into_str().into(),
            evidence: self.evidence.kinds.iter().copied().collect(),
            paths: self.evidence.paths.iter().map(|path| path.source_file.clone()).collect(),
            first_seen: self.evidence.first_seen_at,
            last_seen: self.evidence.last_seen_at,
            advisories: self.matching.advisories.iter().cloned().collect(),
            watchlist_names,
        };
        AlertEvent {
            endpoint_id: self.endpoint_id.clone(),
            hostname: self.evidence.hostname.clone(),
            owner: self.owner(),
            team: self.ownership.team.clone(),
            package_match: Some(package_match),
        }
    }
}
