//! The coverage rules: a pure function from one machine's stream statuses to its gaps and limitations.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use jiff::SignedDuration;
use skep_shared::{
    EndpointId, StreamId, Text, Time,
    decision::DecisionState,
    identity::SUPERUSER_UIDS,
    limits::INGEST_LIMITS,
    naming,
    record::SkippedPath,
    tables::{AccountList, DroppedScanInterval, Freshness, StreamStatus, is_stream_limit_reached},
};

use super::{CargoRequirement, CoverageGap, CoverageGapKind, CoverageLimitation, CoverageRequirements};
use crate::StreamRow;

/// A stream with this many consecutive incomplete runs has a gap, however recent its last complete run is.
const INCOMPLETE_STREAK_THRESHOLD: u64 = 3;

/// For a query with no window, dropped scans are a gap for this long.
const DROPPED_SCANS_TTL: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Evaluates one machine against the requirements of one query.
pub(crate) struct CoverageEvaluator<'a> {
    pub endpoint_id: &'a EndpointId,
    pub streams: &'a [StreamRow<Freshness>],
    pub decision_state: &'a DecisionState,
    pub requirements: &'a CoverageRequirements,
    pub now: Time,
    /// The streams, of any machine, that have a complete run inside `requirements.window`, or change checks throughout it.
    pub streams_scanned_in_window: &'a BTreeSet<Arc<StreamId>>,
}

impl CoverageEvaluator<'_> {
    /// Finds every coverage gap except a shared id.
    pub(super) fn find_gaps(&self) -> Vec<CoverageGap> {
        let mut gaps = Vec::new();
        for row in self.streams {
            let kinds = self.find_stream_gaps(row).into_iter();
            gaps.extend(kinds.map(|kind| CoverageGap { stream: Some(row.stream.clone()), kind }));
        }
        gaps.extend(self.find_endpoint_gaps().into_iter().map(|kind| CoverageGap { stream: None, kind }));
        gaps
    }

    pub(super) fn find_limitations(&self) -> BTreeSet<CoverageLimitation> {
        let mut limitations = BTreeSet::new();
        for StreamRow { status, .. } in self.relevant_streams() {
            if let Some(scope) = &status.scope {
                if self.requirements.required_scan_by().is_some_and(|start| scope.first_scoped_run_at > start) {
                    limitations.insert(CoverageLimitation::NoAgentBeforeWindow);
                }
                if scope.is_narrowed {
                    limitations.insert(CoverageLimitation::ExcludedDirectories);
                }
                if scope.dropped_scan_count > 0 {
                    limitations.insert(CoverageLimitation::LostScans);
                }
            } else {
                limitations.insert(CoverageLimitation::NoAgent);
            }
            if self.relevant_skipped_paths(status).any(|skipped| self.is_path_accepted(&skipped.path, status)) {
                limitations.insert(CoverageLimitation::AcceptedPaths);
            }
            if status.missing_diagnostic_count > 0 {
                limitations.insert(CoverageLimitation::MissingDiagnostics);
            }
            if status.cloud_only_file_count > 0 {
                limitations.insert(CoverageLimitation::CloudOnlyFiles);
            }
            if self.requirements.cargo == CargoRequirement::Optional && !self.has_scanned_cargo(status) {
                limitations.insert(CoverageLimitation::CargoNotScanned);
            }
        }
        limitations
    }

    pub(super) fn has_change_checks(&self) -> bool {
        let mut streams = self.relevant_streams().peekable();
        streams.peek().is_some() && streams.all(|row| row.status.has_change_checks)
    }

    pub(super) fn is_covered_by_checks(&self) -> bool {
        self.has_change_checks()
            && self.relevant_streams().all(|StreamRow { stream, status, .. }| {
                let checks = status.recent_change_checks.as_ref();
                checks.is_some_and(|checks| self.requirements.is_covered_by_checks(checks, &stream.profile))
            })
    }

    /// Returns `true` if the stream with `status` looks for crates, and did by the start of the window or its first run.
    fn has_scanned_cargo(&self, status: &StreamStatus) -> bool {
        // Without a scope record, a crate in any of the machine's streams shows that its scanner supports Cargo.
        let scanned_since = if status.scope.is_some() {
            status.cargo_scanned_since
        } else {
            let unscoped_streams = self.active_streams().filter(|row| row.status.scope.is_none());
            unscoped_streams.filter_map(|row| row.status.cargo_scanned_since).min()
        };
        scanned_since.is_some_and(|since| {
            self.requirements.required_scan_by().is_none_or(|start| since <= start)
                || Some(since) <= status.first_complete_run_at
        })
    }

    fn required_profiles(&self) -> &'static [&'static str] {
        let has_collectors =
            self.active_streams().any(|row| row.status.scope.is_some() && row.status.cargo_scanned_since.is_some());
        self.requirements.required_profiles(has_collectors)
    }

    fn active_streams(&self) -> impl Iterator<Item = &StreamRow<Freshness>> {
        self.streams.iter().filter(|row| row.item != Freshness::Retired)
    }

    /// The active streams whose profile could contain a queried package.
    fn relevant_streams(&self) -> impl Iterator<Item = &StreamRow<Freshness>> {
        self.active_streams().filter(|row| self.has_required_profile(&row.stream))
    }

    fn has_required_profile(&self, stream: &StreamId) -> bool {
        self.required_profiles().contains(&&*stream.profile)
    }

    fn find_endpoint_gaps(&self) -> Vec<CoverageGapKind> {
        let statuses = self.streams.iter().map(|row| &*row.status);
        let last_ingested_at = statuses.clone().filter_map(|status| status.last_scan_ingested_at).max();
        let reactivated_at = self.decision_state.devices.reactivated_at.get(self.endpoint_id).copied();

        let mut gaps = Vec::new();
        if self.streams.is_empty() {
            gaps.push(CoverageGapKind::NeverSeen);
        } else if let Some(reactivated_at) = reactivated_at
            && last_ingested_at < Some(reactivated_at)
        {
            gaps.push(CoverageGapKind::NoScanSinceReactivation(reactivated_at));
        } else if !self.active_streams().any(|row| row.stream.profile.is_recurring()) {
            gaps.push(CoverageGapKind::NoRecurringScan);
        } else {
            for profile in self.required_profiles() {
                gaps.extend(self.find_missing_scans(profile));
            }
        }
        if is_stream_limit_reached(statuses, &INGEST_LIMITS) {
            gaps.push(CoverageGapKind::TooManyStreams);
        }
        gaps
    }

    /// If an agent has listed the machine's accounts, each needs a stream of `profile`. Otherwise one stream suffices.
    fn find_missing_scans(&self, profile: &'static str) -> Vec<CoverageGapKind> {
        let profile_streams = self.relevant_streams().filter(|row| *row.stream.profile == *profile);
        let scanned_uids = profile_streams.map(|row| &row.stream.uid).collect_vec();
        let accepts_empty = |uid: &str| {
            let stream = StreamId { endpoint_id: self.endpoint_id.clone(), profile: profile.into(), uid: uid.into() };
            self.decision_state.compute_overrides(&stream).accepts_empty
        };

        if let Some(account_list) = AccountList::find_newest(self.active_streams().map(|row| &*row.status)) {
            let accounts = account_list.accounts.iter();
            accounts
                .filter(|account| !scanned_uids.contains(&&account.uid) && !accepts_empty(&account.uid))
                .map(|account| CoverageGapKind::AccountNotScanned(account.clone(), profile))
                .collect()
        } else if scanned_uids.is_empty() && !self.active_streams().all(|row| accepts_empty(&row.stream.uid)) {
            vec![CoverageGapKind::MissingProfile(profile)]
        } else {
            Vec::new()
        }
    }

    fn find_stream_gaps(&self, row: &StreamRow<Freshness>) -> Vec<CoverageGapKind> {
        let StreamRow { stream, status, item: freshness, .. } = row;
        let mut gaps = find_persistent_gaps(status);
        if *freshness == Freshness::Retired {
            return gaps;
        }
        if *freshness == Freshness::Updating {
            gaps.push(CoverageGapKind::Updating);
        }
        if self.has_required_profile(stream) {
            match freshness {
                Freshness::Stale => gaps.extend(self.find_staleness_gap(row)),
                Freshness::Fresh => gaps.extend(self.find_timing_gaps(row)),
                _ => {}
            }
            gaps.extend(self.find_dropped_scans(status).map(CoverageGapKind::DroppedScans));
            gaps.extend(self.find_scope_gaps(status));
        }
        if status.is_out_of_order {
            gaps.push(CoverageGapKind::OutOfOrder);
        }
        if status.is_over_limit {
            gaps.push(CoverageGapKind::OverLimit);
        }
        gaps
    }

    /// For a stale stream, distinguishes one that has stopped reporting from one that sends only incomplete runs.
    fn find_staleness_gap(&self, StreamRow { stream, status, .. }: &StreamRow<Freshness>) -> Option<CoverageGapKind> {
        let ttl = self.requirements.ttls.get_ttl(&stream.profile)?;
        let last_complete_at = status.last_complete_run.as_ref().map(|run| run.time);
        let recent_runs = status.newest_scans().filter(|(_, run)| run.time + ttl >= self.now);
        let outcomes = recent_runs.map(|(outcome, _)| outcome).collect_vec();
        if outcomes.is_empty() {
            Some(CoverageGapKind::Stale { last_complete_at })
        } else {
            Some(CoverageGapKind::OnlyIncomplete { outcomes, last_complete_at })
        }
    }

    /// For a fresh stream, checks that it has complete runs at the times that the query requires.
    fn find_timing_gaps(&self, StreamRow { stream, status, .. }: &StreamRow<Freshness>) -> Vec<CoverageGapKind> {
        // A superuser's scan either covered every home directory or listed the accounts that existed. So it can stand in
        // for this stream, but only for the time before this stream's own first complete run.
        let own_and_superuser_streams = self.streams.iter().filter(|row| {
            row.stream == *stream || row.stream.profile == stream.profile && SUPERUSER_UIDS.contains(&&*row.stream.uid)
        });
        let first_complete_at =
            own_and_superuser_streams.clone().filter_map(|row| row.status.first_complete_run_at).min();
        let last_complete_at = status.last_complete_run.as_ref().map(|run| run.time);

        let mut gaps = Vec::new();
        if let Some(window_start) = self.requirements.required_scan_by()
            && first_complete_at.is_none_or(|time| time > window_start)
        {
            gaps.push(CoverageGapKind::NoScanByWindowStart(window_start));
        }
        if let Some(since) = self.requirements.required_scan_since()
            && last_complete_at < Some(since)
        {
            gaps.push(CoverageGapKind::NoScanSince(since));
        }
        if let Some(window) = &self.requirements.window
            && gaps.is_empty()
        {
            let started_after_window = status.first_complete_run_at > Some(*window.end());
            let mut candidates = own_and_superuser_streams.filter(|row| started_after_window || row.stream == *stream);
            if !candidates.any(|row| self.streams_scanned_in_window.contains(&row.stream)) {
                gaps.push(CoverageGapKind::NoScanInWindow);
            }
        }
        if status.incomplete_streak >= INCOMPLETE_STREAK_THRESHOLD {
            gaps.push(CoverageGapKind::RecentScansIncomplete(status.incomplete_streak));
        }
        gaps
    }

    /// Returns when the agent last reported dropped scans in the window or, with no window, within the TTL.
    fn find_dropped_scans(&self, status: &StreamStatus) -> Option<Time> {
        let is_relevant = |interval: &&DroppedScanInterval| match &self.requirements.window {
            Some(window) => interval.from <= *window.end() && *window.start() <= interval.until,
            None => self.now <= interval.until + DROPPED_SCANS_TTL,
        };
        status.dropped_scans.iter().rfind(is_relevant).map(|interval| interval.until)
    }

    /// Checks that the newest scan covered the same roots as earlier ones, the queried ecosystems, and every path.
    fn find_scope_gaps(&self, status: &StreamStatus) -> Vec<CoverageGapKind> {
        let mut gaps = Vec::new();
        if !status.lost_roots.is_empty() {
            gaps.push(CoverageGapKind::LostRoots(status.lost_roots.clone()));
        }
        let lost_ecosystems = self.select_queried_ecosystems(&status.lost_ecosystems);
        if !lost_ecosystems.is_empty() {
            gaps.push(CoverageGapKind::LostEcosystems(lost_ecosystems));
        }
        let unscanned_ecosystems = status.scope.as_ref().map_or(&[][..], |scope| &scope.unscanned_ecosystems);
        let mut unsupported_ecosystems = self.select_queried_ecosystems(unscanned_ecosystems);
        if self.requirements.cargo == CargoRequirement::Required && !self.has_scanned_cargo(status) {
            unsupported_ecosystems.push(naming::CARGO_ECOSYSTEM.into());
        }
        if !unsupported_ecosystems.is_empty() {
            gaps.push(CoverageGapKind::UnsupportedEcosystems(unsupported_ecosystems));
        }
        let skipped_paths = self.relevant_skipped_paths(status);
        let skipped_paths =
            skipped_paths.filter(|skipped| !self.is_path_accepted(&skipped.path, status)).cloned().collect_vec();
        if !skipped_paths.is_empty() {
            gaps.push(CoverageGapKind::SkippedPaths(skipped_paths));
        }
        gaps
    }

    fn select_queried_ecosystems(&self, ecosystems: &[Text]) -> Vec<Text> {
        ecosystems.iter().filter(|ecosystem| self.requirements.includes_ecosystem(ecosystem)).cloned().collect()
    }

    /// The skipped paths that could contain a package of the queried ecosystems.
    fn relevant_skipped_paths<'s>(&self, status: &'s StreamStatus) -> impl Iterator<Item = &'s SkippedPath> {
        status.skipped_paths.iter().filter(|skipped| skipped.affects_ecosystems(self.requirements.ecosystems.as_ref()))
    }

    /// Returns `true` if an operator has accepted `path` or a parent of it, for this machine or for all.
    fn is_path_accepted(&self, path: &str, status: &StreamStatus) -> bool {
        [None, Some(self.endpoint_id.clone())]
            .iter()
            .filter_map(|endpoint_id| self.decision_state.coverage.accepted_paths.get(endpoint_id))
            .flatten()
            .any(|accepted_path| status.is_path_under(accepted_path, path))
    }
}

/// Finds the gaps that remain even if the stream is retired.
pub(super) fn find_persistent_gaps(status: &StreamStatus) -> Vec<CoverageGapKind> {
    let mut gaps = Vec::new();
    if !status.corrupt_chunk_keys.is_empty() {
        gaps.push(CoverageGapKind::CorruptChunks(status.corrupt_chunk_keys.clone()));
    }
    // A removed account's last scans can arrive together with the scope record that retires it, which is no gap.
    let is_retired_by_operator = status.retired_at.is_some() && status.retired_at != status.account_removed_at;
    if is_retired_by_operator && status.last_ingested_at > status.retired_at {
        gaps.push(CoverageGapKind::ReportedSinceRetired);
    }
    gaps
}
