//! Builds exposure rows: one for each matched item and requested spec, merged across a machine's streams, and then given
//! its ownership.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use skep_advisories::{AdvisoryMatch, MatchConfidence, matching::exceptions::PackageExceptions};
use skep_shared::{
    State, Text, Time,
    decision::{DecisionState, Exception, ResolvedPackage},
    projection::StreamProjection,
    tables::{HostnameInterval, Interruptions, PackageItem, PathItem, SpecVariant, StreamStatus, TableRow},
};
use skep_store::Result;

use super::{ExposureRow, LocalPaths, MatchResults, RowEvidence, RowMatch, RowOwnership};
use crate::{QueryService, StatusesByStream};

/// The maximum number of reasons that one item contributes to a row.
const MAX_MATCH_REASONS: usize = 3;

impl QueryService {
    /// Merges `matched_items` into one row for each machine and package version, or for each requested spec too if
    /// `splits_by_requested_spec` is set. `statuses` must include every stream of those machines.
    pub async fn build_exposure_rows(
        &self,
        matched_items: &[(&TableRow<PackageItem>, MatchResults<'_>)],
        statuses: &StatusesByStream,
        decision_state: &DecisionState,
        exceptions: &[Exception],
        splits_by_requested_spec: bool,
    ) -> Result<Vec<ExposureRow>> {
        // A stream has no status until its first promotion ends.
        let default_status = StreamStatus::default();
        let mut rows: Vec<ExposureRow<()>> = Vec::with_capacity(matched_items.len());
        let mut row_indexes = BTreeMap::new();
        for (table_row, results) in matched_items {
            let TableRow { stream, item, .. } = table_row;
            let status = statuses.get(stream).map_or(&default_status, |item| &item.status);
            let exceptions =
                PackageExceptions::for_package(exceptions, &stream.endpoint_id, item.package(), &item.qualifier);
            let mut source_files = Vec::new();
            if exceptions.has_path_restriction() {
                source_files = self.list_open_source_files(table_row).await?;
            }

            for (variant, result) in item.spec_variants().zip(results.iter()) {
                let Some(mut row) = ExposureRow::from_matches(table_row, variant, &result.matches, status) else {
                    continue;
                };
                if let Some(covering) = exceptions.find_covering_exceptions(&result.matches, &source_files, status) {
                    row.apply_exceptions(&covering);
                }
                let requested_spec = splits_by_requested_spec.then_some(variant.requested_spec);
                let key = (&stream.endpoint_id, item.package(), &item.qualifier, requested_spec);
                let row_index = *row_indexes.entry(key).or_insert(rows.len());
                match rows.get_mut(row_index) {
                    Some(existing_row) => *existing_row = row.merge(existing_row.clone()),
                    None => rows.push(row),
                }
            }
        }

        let newest_statuses = statuses
            .iter()
            .map(|(stream, item)| (&stream.endpoint_id, &*item.status))
            .into_grouping_map()
            .max_by_key(|_, status| status.scan.scan_time);
        let add_ownership = |row: ExposureRow<()>| {
            let newest_status = newest_statuses.get(&row.endpoint_id).copied().unwrap_or(&default_status);
            row.with_ownership(newest_status, decision_state)
        };
        Ok(rows.into_iter().map(add_ownership).collect())
    }

    /// Lists every file that keeps the item open. It is empty if that needs the ledger, and the ledger is corrupt.
    async fn list_open_source_files(&self, TableRow { stream, item, .. }: &TableRow<PackageItem>) -> Result<Vec<Text>> {
        let paths = if item.location_count as usize == item.paths.len() {
            item.paths.clone()
        } else if let Some(ledger) = self.load_ledger_if_valid(stream, [item.normalized_name.clone()].into()).await? {
            StreamProjection::new(&ledger).list_paths(item.package(), &item.qualifier)
        } else {
            Vec::new()
        };
        let open_paths = paths.into_iter().filter(|path| path.state != State::Resolved && !path.is_inert());
        Ok(open_paths.map(|path| path.source_file).collect())
    }
}

impl ExposureRow<()> {
    /// Builds the row of one `variant` of an item. Returns `None` if `matches` is empty.
    fn from_matches(
        table_row: &TableRow<PackageItem>,
        variant: SpecVariant,
        matches: &[AdvisoryMatch],
        status: &StreamStatus,
    ) -> Option<Self> {
        let TableRow { stream, item, .. } = table_row;
        let matching = RowMatch::from_matches(item, variant.requested_spec, matches)?;
        let resolution_target = ResolvedPackage {
            package: item.package().into_owned(),
            requested_spec: (!item.requests.is_empty()).then(|| variant.requested_spec.into()),
            qualifier: Some(item.qualifier.clone()),
        };
        let mut row = Self {
            endpoint_id: stream.endpoint_id.clone(),
            ecosystem: item.ecosystem.clone(),
            normalized_name: item.normalized_name.clone(),
            version: item.version.clone(),
            qualifier: item.qualifier.clone(),
            state: variant.state,
            allowed_by: BTreeMap::new(),
            resolution_targets: [resolution_target].into(),
            window_presence: None,
            local_paths: LocalPaths::Counted,
            matching,
            evidence: RowEvidence::from_variant(table_row, variant, status),
            ownership: (),
        };
        if matches.iter().all(|advisory_match| advisory_match.is_name_only) {
            row.discount_local_paths(item);
        }
        Some(row)
    }

    /// Makes the row's state and evidence kinds those of its paths that are not local. `item` always lists the most
    /// urgent of those, and a path that it does not list counts as not local.
    fn discount_local_paths(&mut self, item: &PackageItem) {
        let paths = &mut self.evidence.paths;
        let first_other_path = paths.iter().find(|path| !path.is_local() && !path.is_inert());
        if let Some(path) = first_other_path {
            self.state = self.state.max(path.state);
        } else if paths.iter().any(PathItem::is_local) {
            self.local_paths = LocalPaths::Only;
            return;
        }
        self.local_paths = LocalPaths::Omitted;
        let omitted_counts = paths.extract_if(.., |path| path.is_local()).counts_by(|path| path.evidence_kind);
        self.evidence
            .kinds
            .retain(|kind| item.evidence_counts[kind] as usize > omitted_counts.get(kind).copied().unwrap_or(0));
    }

    fn apply_exceptions(&mut self, exceptions: &[&Exception]) {
        self.state = self.state.max(State::Allowed);
        self.allowed_by =
            exceptions.iter().map(|exception| (exception.decision_number, exception.reason.clone())).collect();
    }

    /// `newest_status` is that of the machine's stream that scanned last.
    fn with_ownership(self, newest_status: &StreamStatus, decision_state: &DecisionState) -> ExposureRow {
        let until = if self.is_present() { Time(Timestamp::MAX) } else { self.evidence.last_seen_at };
        let owners_and_teams =
            decision_state.list_owners_between(&self.endpoint_id, self.evidence.first_seen_at, until);
        let (inventory_owner, team) = owners_and_teams.last().cloned().unwrap_or_default();
        let ownership = RowOwnership {
            inventory_owner,
            team,
            owners: owners_and_teams.into_iter().map(|(owner, _)| owner).filter(|owner| !owner.is_empty()).collect(),
            device: decision_state.devices.inventory.find_device(&self.endpoint_id).cloned().unwrap_or_default(),
            current_hostname: newest_status.scan.hostname.clone(),
        };

        // These are empty if the row's own stream has no status yet.
        let mut evidence = self.evidence;
        if evidence.hostname.is_empty() {
            evidence.hostname = newest_status.scan.hostname.clone();
        }
        if evidence.accounts.is_empty() && !newest_status.scan.username.is_empty() {
            evidence.accounts.insert(newest_status.scan.username.clone());
        }
        ExposureRow {
            endpoint_id: self.endpoint_id,
            ecosystem: self.ecosystem,
            normalized_name: self.normalized_name,
            version: self.version,
            qualifier: self.qualifier,
            state: self.state,
            allowed_by: self.allowed_by,
            resolution_targets: self.resolution_targets,
            window_presence: self.window_presence,
            local_paths: self.local_paths,
            matching: self.matching,
            evidence,
            ownership,
        }
    }
}

impl<Ownership> ExposureRow<Ownership> {
    /// Merges the rows of two streams, requested specs or lists. The stronger row supplies the state, the confidence and
    /// the ownership.
    pub fn merge(self, other: Self) -> Self {
        let compute_precedence =
            |row: &Self| (row.is_bundled_only(), row.is_local_only(), row.state, row.matching.confidence);
        let (mut row, weaker) =
            if compute_precedence(&other) < compute_precedence(&self) { (other, self) } else { (self, other) };

        if weaker.is_local_only() && !row.is_local_only() {
            return row;
        }
        if weaker.local_paths == LocalPaths::Counted && !row.is_local_only() {
            row.local_paths = LocalPaths::Counted;
        }

        if weaker.is_open() {
            let Interruptions { resolved_through, last_download_at, .. } = row.evidence.interruptions;
            row.evidence.interruptions = Interruptions {
                last_absent_at: row.find_uncontradicted_absence(&weaker).max(weaker.find_uncontradicted_absence(&row)),
                resolved_through: resolved_through.min(weaker.evidence.interruptions.resolved_through),
                last_download_at: last_download_at.max(weaker.evidence.interruptions.last_download_at),
            };
        }
        // As within one stream, a bundled lock file that remains must not make a removed package look recent.
        if weaker.state >= row.state {
            row.evidence.extend_time_range(&weaker.evidence);
        }
        row.allowed_by.extend(weaker.allowed_by);
        if row.state != State::Allowed {
            row.allowed_by.clear();
        }
        row.resolution_targets.extend(weaker.resolution_targets);
        row.matching.extend(weaker.matching);
        row.evidence.extend(weaker.evidence);
        row
    }

    /// Returns when this row's stream last found the package absent. If the stream of `other` had the package at that
    /// time, the machine did too, so it returns the earlier of the two streams' absences.
    fn find_uncontradicted_absence(&self, other: &Self) -> Option<Time> {
        let absent_at = self.evidence.interruptions.last_absent_at?;
        let is_contradicted = other.evidence.first_seen_at <= absent_at
            && (other.state == State::Present || absent_at <= other.evidence.last_seen_at);
        if is_contradicted { other.evidence.interruptions.last_absent_at.min(Some(absent_at)) } else { Some(absent_at) }
    }
}

impl RowMatch {
    /// Returns `None` if `matches` is empty.
    fn from_matches(item: &PackageItem, requested_spec: &str, matches: &[AdvisoryMatch]) -> Option<Self> {
        let confidence = matches.iter().map(|advisory_match| advisory_match.confidence).min()?;
        let strongest_matches = matches.iter().filter(|advisory_match| advisory_match.confidence == confidence);
        // A free-text match supplies an advisory id only if there is no certain match.
        let matches_with_id = matches.iter().filter(|advisory_match| {
            (advisory_match.entry.is_some() || confidence == MatchConfidence::Possible)
                && !advisory_match.advisory_id.is_empty()
        });

        let mut pinned_versions = BTreeSet::new();
        if item.version.is_empty() {
            let versions = strongest_matches.clone().map(|advisory_match| advisory_match.version.clone());
            pinned_versions.extend(versions.filter(|version| !version.is_empty()));
        }
        let reasons = strongest_matches.filter_map(|advisory_match| advisory_match.reason.clone());
        Some(Self {
            confidence,
            catalog_ids: matches_with_id.clone().map(|advisory_match| advisory_match.advisory_id.into()).collect(),
            advisories: matches_with_id.map(AdvisoryMatch::to_advisory).collect(),
            advisory_keys: matches.iter().map(AdvisoryMatch::format_advisory_key).collect(),
            is_exact_version: matches.iter().any(|advisory_match| advisory_match.is_exact_version),
            reasons: reasons.take(MAX_MATCH_REASONS).collect(),
            pinned_versions,
            requested_specs: if requested_spec.is_empty() { BTreeSet::new() } else { [requested_spec.into()].into() },
        })
    }

    /// Adds everything from `other` except its confidence.
    fn extend(&mut self, other: Self) {
        self.catalog_ids.extend(other.catalog_ids);
        self.advisories.extend(other.advisories);
        self.advisory_keys.extend(other.advisory_keys);
        self.is_exact_version |= other.is_exact_version;
        self.reasons.extend(other.reasons);
        self.pinned_versions.extend(other.pinned_versions);
        self.requested_specs.extend(other.requested_specs);
    }
}

impl RowEvidence {
    fn from_variant(table_row: &TableRow<PackageItem>, variant: SpecVariant, status: &StreamStatus) -> Self {
        let TableRow { stream, item, .. } = table_row;
        let first_seen_at = variant.seen.first_seen;
        let last_seen_at =
            variant.seen.last_seen(status).max(variant.interruptions.last_download_at.unwrap_or(first_seen_at));
        let until = if variant.state == State::Present { Time(Timestamp::MAX) } else { last_seen_at };
        let find_hostnames =
            || HostnameInterval::find_hostnames_between(&status.hostname_intervals, first_seen_at, until);

        // A path outside every home directory belongs to the account that scanned.
        let mut accounts: BTreeSet<Text> = item.owners.iter().cloned().collect();
        if accounts.is_empty() || accounts.contains("") {
            accounts.insert(status.scan.username.clone());
            accounts.remove("");
        }
        Self {
            streams: [stream.clone()].into(),
            kinds: item.evidence_counts.keys().copied().collect(),
            paths: item.paths.iter().map(|path| limit_path_state(path.clone(), variant.state)).collect(),
            has_more_paths: item.location_count as usize > item.paths.len(),
            has_lifecycle_scripts: item.has_lifecycle_scripts,
            first_seen_at,
            last_seen_at,
            last_ingested_at: status.last_ingested_at,
            interruptions: variant.interruptions,
            hostname: find_hostnames().next_back().unwrap_or(&status.scan.hostname).clone(),
            hostnames: find_hostnames().cloned().collect(),
            accounts,
        }
    }

    fn extend_time_range(&mut self, other: &Self) {
        self.first_seen_at = self.first_seen_at.min(other.first_seen_at);
        if other.last_seen_at > self.last_seen_at {
            self.last_seen_at = other.last_seen_at;
            self.hostname = other.hostname.clone();
        }
    }

    /// Adds everything from `other` except its time range and interruptions.
    fn extend(&mut self, other: Self) {
        self.streams.extend(other.streams);
        self.kinds.extend(other.kinds);
        self.add_paths(other.paths);
        self.has_more_paths |= other.has_more_paths;
        self.has_lifecycle_scripts |= other.has_lifecycle_scripts;
        self.last_ingested_at = self.last_ingested_at.max(other.last_ingested_at);
        self.hostnames.extend(other.hostnames);
        self.accounts.extend(other.accounts);
    }

    /// Adds `new_paths`, and retains only the most urgent path for each file.
    pub(super) fn add_paths(&mut self, new_paths: impl IntoIterator<Item = PathItem>) {
        let all_paths = std::mem::take(&mut self.paths).into_iter().chain(new_paths);
        self.paths = all_paths.sorted().unique_by(|path| path.source_file.clone()).collect();
    }
}

/// Makes `path` no stronger than `state`. A file is still present after it has changed to request another version.
pub(super) fn limit_path_state(path: PathItem, state: State) -> PathItem {
    if path.is_inert() { path } else { PathItem { state: path.state.max(state), ..path } }
}
