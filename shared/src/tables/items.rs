//! The item types of the tables.
//!
//! The number of writes must follow changes, not records. A value that changes with every run is therefore stored only
//! in [`StreamStatus`], and the methods here combine it with an item on read.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{
    status::{StreamStatus, StreamStatusItem},
    table::{FLEET_PARTITION_KEY, Table, TableIndex},
};
use crate::{
    Location, Outcome, Qualifier, State, StreamId, Text, Time, naming,
    naming::PackageVersion,
    record::{EvidenceKind, FindingRecord, PackageCache, PackageRecord, PackageSource, ScanMetadata, ScanSummary},
    run,
    run::RunKey,
};

/// An item with its stream and sort key.
#[derive(Clone, Debug, PartialEq)]
pub struct TableRow<T = Item> {
    pub stream: Arc<StreamId>,
    pub key: String,
    pub item: T,
}

impl TableRow {
    /// Returns `None` if the row belongs to a table other than `T::TABLE`.
    pub fn into_typed<T: TableItem>(self) -> Option<TableRow<T>> {
        T::from_item(self.item).map(|item| TableRow { stream: self.stream, key: self.key, item })
    }
}

/// One of the types that [`Item`] wraps.
pub trait TableItem: Into<Item> + Send + 'static {
    const TABLE: Table;

    fn from_item(item: Item) -> Option<Self>;
}

macro_rules! items {
    ($($table:ident($item:ty),)+) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Item { $($table(Box<$item>),)+ }

        impl Item {
            pub fn table(&self) -> Table {
                match self { $(Self::$table(_) => Table::$table,)+ }
            }
        }

        $(impl From<$item> for Item {
            fn from(item: $item) -> Self {
                Self::$table(item.into())
            }
        }

        impl TableItem for $item {
            const TABLE: Table = Table::$table;

            fn from_item(item: Item) -> Option<Self> {
                if let Item::$table(item) = item { Some(*item) } else { None }
            }
        })+
    };
}

items! {
    Endpoints(StreamStatusItem),
    Runs(RunItem),
    Current(CurrentItem),
    History(HistoryItem),
    Packages(PackageItem),
    Findings(FindingItem),
}

/// A run that has a summary.
#[derive(Clone, Debug, PartialEq)]
pub struct RunItem {
    pub key: RunKey,
    pub scan: ScanMetadata,
    pub summary: ScanSummary,
    pub outcome: Outcome,
    pub ingested_package_count: u64,
    pub ingested_finding_count: u64,
    pub id_mismatch_count: u64,
    /// The number of locations added and removed since the previous promoted run. `None` unless the run is promoted.
    pub added_count: Option<u64>,
    pub removed_count: Option<u64>,
    pub is_truncated: bool,
    pub roots_changed: bool,
    pub scanner_changed: bool,
}

/// A location of the newest promoted run. A location with very many records is split across several items.
#[derive(Clone, Debug, PartialEq)]
pub struct CurrentItem {
    pub location: Arc<Location>,
    pub records: Vec<Arc<PackageRecord>>,
}

/// A span: a maximal range of consecutive promoted runs that contain a location.
#[derive(Clone, Debug, PartialEq)]
pub struct HistoryItem {
    pub location: Arc<Location>,
    /// The qualifier of the span's last package record.
    pub qualifier: Qualifier,
    pub first_seen: Time,
    /// `None` while the span is open, unless [`super::LastSeenMode::On`] is set. Read it with [`Self::last_seen()`].
    pub last_seen: Option<Time>,
    /// The time of the first promoted run without the location.
    pub ended_at: Option<Time>,
    /// `None` for a profile that keeps no current state, and for a cache entry.
    pub is_present: Option<bool>,
}

/// The first and last times at which a package or finding was observed.
#[derive(Clone, Debug, PartialEq)]
pub struct SeenTimes {
    pub first_seen: Time,
    /// The outcomes whose newest run contains the observation. The times of those runs are in [`StreamStatus`].
    pub seen_by_outcomes: Vec<Outcome>,
    /// The time of the last run of any other outcome that contains the observation.
    pub last_seen: Option<Time>,
}

/// The latest events after which new evidence means that a package has returned.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interruptions {
    /// The time of the last promoted run without the package, between its first and last evidence.
    pub last_absent_at: Option<Time>,
    /// The ingest time up to which an operator has resolved the package's evidence.
    pub resolved_through: Option<Time>,
    /// The latest download time of a cache entry, or the time at which an entry returned to its cache.
    pub last_download_at: Option<Time>,
}

/// A package version, with one qualifier, of which a stream has any evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct PackageItem {
    pub ecosystem: Text,
    pub normalized_name: Text,
    pub version: Text,
    pub qualifier: Qualifier,
    /// The strongest of its locations' states. [Inert](PathItem::is_inert) locations count only if it has no others.
    pub state: State,
    pub seen: SeenTimes,
    pub interruptions: Interruptions,
    /// The number of locations with each kind of evidence.
    pub evidence_counts: BTreeMap<EvidenceKind, u32>,
    pub location_count: u32,
    /// The most urgent few locations, in order of urgency.
    pub paths: Vec<PathItem>,
    /// The accounts whose home directories contain the package. Set only if the stream scans as the superuser.
    pub owners: Vec<Text>,
    /// One entry for each requested spec. Empty if the package has a version, or if the specs exceed a size limit.
    pub requests: Vec<SpecRequest>,
    /// Display names: a browser extension's titles, or the configured names of an MCP server.
    pub titles: Vec<Text>,
    /// At least one record reports install scripts.
    pub has_lifecycle_scripts: bool,
    /// The catalog ids of the scanner's findings for the package.
    pub catalog_ids: Vec<Text>,
}

/// One requested spec of a package that has no version, such as an MCP server.
#[derive(Clone, Debug, PartialEq)]
pub struct SpecRequest {
    pub requested_spec: Text,
    pub state: State,
    pub seen: SeenTimes,
    pub interruptions: Interruptions,
}

/// A view of one [`SpecRequest`] or, if the item has none, of the entire item.
#[derive(Clone, Copy, Debug)]
pub struct SpecVariant<'a> {
    pub requested_spec: &'a str,
    pub state: State,
    pub seen: &'a SeenTimes,
    pub interruptions: Interruptions,
}

/// One location of a package. The most urgent location sorts first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathItem {
    pub state: State,
    pub evidence_kind: EvidenceKind,
    pub source_file: Text,
    pub project_path: Text,
    /// `None` counts as the registry.
    pub package_source: Option<PackageSource>,
    /// Set if `evidence_kind` is cached.
    pub cache: Option<PackageCache>,
}

/// A scanner's finding, with its most recent fields.
#[derive(Clone, Debug, PartialEq)]
pub struct FindingItem {
    pub location: Arc<Location>,
    pub finding: Arc<FindingRecord>,
    pub state: State,
    pub seen: SeenTimes,
    /// The run whose time is `seen.last_seen`.
    pub last_run: Option<RunKey>,
}

impl Item {
    /// Returns the item's key in `index`, or `None` if `index` does not contain it. The result is constant for a given
    /// sort key.
    pub fn compute_index_value(&self, index: TableIndex) -> Option<String> {
        match (index, self) {
            (TableIndex::Fleet, Item::Endpoints(_)) => Some(FLEET_PARTITION_KEY.into()),
            (TableIndex::Day, Item::Runs(run)) => Some(run.key.time.0.strftime("%F").to_string()),
            (_, Item::Packages(package)) => {
                package.index_entries().find(|(entry_index, _)| *entry_index == index).map(|(_, value)| value)
            }
            (TableIndex::Catalog, Item::Findings(item)) => Some(item.finding.catalog_id.to_string()),
            _ => None,
        }
    }
}

impl PackageItem {
    pub fn package(&self) -> PackageVersion<&str> {
        PackageVersion { ecosystem: &self.ecosystem, name: &self.normalized_name, version: &self.version }
    }

    /// Returns one variant for each requested spec, with the state and times of that spec alone.
    pub fn spec_variants(&self) -> impl Iterator<Item = SpecVariant<'_>> {
        let requests = self.requests.iter().map(|SpecRequest { requested_spec, state, seen, interruptions }| {
            SpecVariant { requested_spec, state: *state, seen, interruptions: *interruptions }
        });
        let entire_item =
            SpecVariant { requested_spec: "", state: self.state, seen: &self.seen, interruptions: self.interruptions };
        requests.chain(self.requests.is_empty().then_some(entire_item))
    }

    /// Returns `true` if every location is [inert](PathItem::is_inert).
    pub fn is_bundled_only(&self) -> bool {
        self.paths.first().is_some_and(PathItem::is_inert)
    }

    /// See [`PathItem::are_only_in_cache`].
    pub fn is_only_in_cache(&self) -> bool {
        let has_more_paths = self.location_count as usize > self.paths.len();
        PathItem::are_only_in_cache(&self.paths, has_more_paths, self.evidence_counts.keys())
    }

    pub fn index_entries(&self) -> impl Iterator<Item = (TableIndex, String)> + use<> {
        let PackageVersion { ecosystem, name, .. } = self.package();
        let scope = naming::parse_npm_scope(name).or_else(|| naming::to_short_extension_name(ecosystem, name));
        [(TableIndex::Name, naming::to_index_name(ecosystem, name))]
            .into_iter()
            .chain(scope.map(|scope| (TableIndex::Scope, scope)))
    }
}

impl PathItem {
    /// Returns `true` if the location is a bundled lock file from which nothing is installed.
    pub fn is_inert(&self) -> bool {
        self.evidence_kind.is_inert(&self.source_file)
    }

    /// Returns `true` if a package is still in a cache, and every other location is removed, resolved or inert. `paths`
    /// are its most urgent locations, in order, and `kinds` are the evidence kinds of all its locations.
    pub fn are_only_in_cache<'a>(
        paths: &[Self],
        has_more_paths: bool,
        kinds: impl IntoIterator<Item = &'a EvidenceKind>,
    ) -> bool {
        let may_remain = |path: &Self| path.state < State::Removed;
        let remaining_paths = paths.iter().filter(|path| may_remain(path) && !path.is_inert());
        let may_have_unlisted_copy = has_more_paths
            && paths.iter().all(may_remain)
            && kinds.into_iter().any(|kind| !matches!(kind, EvidenceKind::Cached | EvidenceKind::Bundled));
        paths.first().is_some_and(|path| path.state == State::Sighted)
            && remaining_paths.map(|path| path.evidence_kind).dedup().eq([EvidenceKind::Cached])
            && !may_have_unlisted_copy
    }

    /// Returns `true` if the location has the user's own code, and is not inert.
    pub fn is_local(&self) -> bool {
        self.package_source.is_some_and(PackageSource::is_local) && !self.is_inert()
    }
}

impl Ord for PathItem {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        let [left, right] = [self, other]
            .map(|path| (path.is_inert(), path.state, path.evidence_kind, &path.source_file, &path.project_path));
        left.cmp(&right).then((self.package_source, self.cache).cmp(&(other.package_source, other.cache)))
    }
}

impl PartialOrd for PathItem {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl RunItem {
    /// Returns a message for each unusual property of the run.
    pub fn format_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(run::format_not_promoted_reason(
            self.outcome,
            Some(&self.summary),
            self.ingested_package_count,
        ));
        if self.is_truncated {
            warnings
                .push("short: it considered half the files of a recent run or fewer, or is missing diagnostics".into());
        }
        if self.roots_changed {
            let roots = self.summary.roots.iter().map(|root| &root.path).join(", ");
            warnings.push(format!("roots changed to {roots}"));
        }
        if self.scanner_changed {
            warnings.push(format!("scanner changed to {}", self.scan.scanner_version));
        }
        if self.key.time != self.key.reported_time {
            warnings.push(format!("its clock said {}", self.key.reported_time.format_to_minute()));
        }
        warnings
    }
}

impl HistoryItem {
    pub fn last_seen(&self, status: &StreamStatus) -> Time {
        let while_open = if self.ended_at.is_none() { status.last_promoted_run().map(|run| run.time) } else { None };
        [self.last_seen, while_open].into_iter().flatten().fold(self.first_seen, Time::max)
    }

    /// Returns `true` if the location was in current state at `time`.
    pub fn is_present_at(&self, time: Time, status: &StreamStatus) -> bool {
        self.is_present.is_some()
            && self.first_seen <= time
            && self.ended_at.or(status.retired_at).is_none_or(|end| end > time)
    }
}

impl SeenTimes {
    fn newest_runs<'a>(&'a self, status: &'a StreamStatus) -> impl Iterator<Item = &'a RunKey> {
        self.seen_by_outcomes.iter().filter_map(|outcome| status.newest_runs.get(outcome))
    }

    pub fn last_seen(&self, status: &StreamStatus) -> Time {
        self.newest_runs(status).map(|run| run.time).chain(self.last_seen).fold(self.first_seen, Time::max)
    }
}

impl FindingItem {
    pub fn last_run<'a>(&'a self, status: &'a StreamStatus) -> Option<&'a RunKey> {
        self.seen.newest_runs(status).chain(&self.last_run).max()
    }
}
