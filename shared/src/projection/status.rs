//! Computes a stream's [`StreamStatus`]: its newest runs, and the signs that its data may be incomplete.

use std::collections::BTreeSet;

use foldhash::HashSet;
use itertools::Itertools;
use jiff::SignedDuration;

use super::{RunChangeCounts, StreamProjection, absence::LOOKBACK_RUN_COUNT, gaps::find_dropped_scans};
use crate::{
    Outcome, Text,
    ledger::ExcludedChunk,
    naming::{CARGO_ECOSYSTEM, SCANNED_ECOSYSTEMS},
    path::PathTrie,
    record::{ScanScope, SkippedPath},
    run::{Run, is_transient_root},
    tables::{AccountList, CompleteRunScope, HostnameInterval, StreamStatus},
    text::{MAX_FIELD_BYTES, take_within_budget, truncate_field},
};

/// The number of recent runs that are examined for timeouts and alternating hostnames.
const RECENT_RUN_COUNT: usize = 12;

/// Runs that are ingested within this interval of each other may legitimately arrive in any order.
const OUT_OF_ORDER_TOLERANCE: SignedDuration = SignedDuration::from_mins(5);

impl StreamProjection<'_> {
    /// If the ledger has no runs, only `corrupt_chunk_keys`, `is_over_limit` and `account_removed_at` are set.
    pub fn compute_status(&self) -> StreamStatus {
        let newest_first: Vec<&Run> = self.ledger.runs().sorted_by(|left, right| right.key.cmp(&left.key)).collect();
        let excluded_chunks = || self.ledger.excluded_chunks.values();
        let corrupt_keys = excluded_chunks().filter_map(|chunk| match chunk {
            ExcludedChunk::Corrupt { key } => Some(key),
            ExcludedChunk::OverLimit { .. } => None,
        });
        let base_status = StreamStatus {
            corrupt_chunk_keys: truncate_text_list(corrupt_keys.cloned()),
            is_over_limit: excluded_chunks().any(|chunk| matches!(chunk, ExcludedChunk::OverLimit { .. }))
                || newest_first.iter().any(|run| run.is_over_limit && !run.is_void),
            account_removed_at: self.ledger.account_removed_at,
            ..StreamStatus::default()
        };
        // A change report neither counts as a failed scan nor hides one.
        let scans = newest_first.iter().copied().filter(|run| !run.is_change_report()).collect_vec();
        let Some(newest) = scans.first().or(newest_first.first()) else { return base_status };
        let promoted = self.promoted_runs();
        let complete_runs = || self.complete_runs();
        let last_complete = complete_runs().next_back();
        let first_scoped = complete_runs().find(|run| run.verified_scope().is_some());
        let non_void_runs = || scans.iter().copied().filter(|run| !run.is_void);
        let skipped_paths =
            last_complete.into_iter().chain(non_void_runs().next()).flat_map(|run| &run.coverage.skipped_paths);
        let last_change_index = self.change_counts.iter().rposition(|counts| *counts != RunChangeCounts::default());
        let is_newest_host = |run: &&&Run| run.scan.hostname.eq_ignore_ascii_case(&newest.scan.hostname);
        let recent = &scans[..scans.len().min(RECENT_RUN_COUNT)];

        let histories = self.ledger.outcome_histories().iter();
        StreamStatus {
            scan: newest.scan.clone(),
            newest_runs: histories
                .filter_map(|(&outcome, history)| Some((outcome, history.runs().last()?.key.clone())))
                .collect(),
            promoted_scan: promoted.last().map(|run| run.scan.clone()),
            last_complete_run: last_complete.map(|run| run.key.clone()),
            first_complete_run_at: complete_runs().next().map(|run| run.key.time),
            skipped_paths: SkippedPath::collapse_to_limits(
                skipped_paths.filter(|path| path.affects_ecosystems(None)).cloned().collect(),
            ),
            scope: last_complete.and_then(Run::verified_scope).zip(first_scoped).map(summarize_scope),
            accounts: find_newest_account_list(non_void_runs()),
            hostname_intervals: HostnameInterval::compute_intervals(
                newest_first.iter().rev().map(|run| (&run.scan.hostname, run.key.time)),
            ),
            last_change_at: last_change_index.map(|run_index| promoted[run_index].key.time),
            lost_roots: self.find_lost_coverage(find_lost_roots),
            lost_ecosystems: self.find_lost_coverage(find_lost_ecosystems),
            hostname_since: scans.iter().take_while(is_newest_host).last().map(|run| run.key.time),
            alternating_hostnames: find_alternating_hostnames(recent),
            recent_run_count: recent.len() as u64,
            recent_timeout_count: recent.iter().filter(|run| run.outcome() == Outcome::TimedOut).count() as u64,
            retired_at: self.retired_at,
            finding_count: self.project_finding_rows().count() as u64,
            last_ingested_at: newest_first.iter().map(|run| run.ingested_at).max(),
            is_out_of_order: self.is_out_of_order(),
            partially_ingested_run_count: newest_first.iter().filter(|run| !run.is_fully_ingested()).count() as u64,
            incomplete_streak: non_void_runs()
                .take_while(|run| last_complete.is_none_or(|complete| complete.key < run.key))
                .count() as u64,
            complete_run_times: self.summarize_complete_runs(),
            dropped_scans: find_dropped_scans(&scans),
            missing_diagnostic_count: last_complete
                .map_or(0, |run| run.diagnostics_count().saturating_sub(run.coverage.ingested_diagnostic_count)),
            last_scan_ingested_at: scans.iter().map(|run| run.ingested_at).max(),
            has_change_checks: non_void_runs()
                .find(|run| run.coverage.scope.is_some())
                .is_some_and(|run| run.coverage.change_checks.is_some()),
            recent_change_checks: self.summarize_change_checks(non_void_runs()),
            cargo_scanned_since: complete_runs()
                .rev()
                .take_while(|run| run.has_collectors() || run.ecosystems.contains(CARGO_ECOSYSTEM))
                .last()
                .map(|run| run.key.time),
            cloud_only_file_count: last_complete.map_or(0, |run| run.coverage.cloud_only_file_count),
            ..base_status
        }
    }

    /// Returns the ecosystems of the newest verified scope record.
    pub fn find_scanned_ecosystems(&self) -> Option<&BTreeSet<Text>> {
        self.promoted_runs().iter().rev().find_map(Run::verified_scope).map(|scope| &scope.ecosystems)
    }

    fn is_out_of_order(&self) -> bool {
        let runs = || self.ledger.runs().filter(|run| !run.is_void && !run.is_change_report());
        runs().max_by_key(|run| (run.ingested_at, &run.key)).is_some_and(|last| {
            runs().any(|earlier| {
                earlier.ingested_at + OUT_OF_ORDER_TOLERANCE < last.ingested_at && earlier.key.time > last.key.time
            })
        })
    }

    /// Collects `find_lost(newest, earlier)` for the newest promoted run and each of the [`LOOKBACK_RUN_COUNT`] runs
    /// before it. Comparing with several runs prevents a second deficient run from hiding the loss.
    fn find_lost_coverage(&self, find_lost: fn(&Run, &Run) -> Vec<Text>) -> Vec<Text> {
        let Some((newest, earlier)) = self.promoted_runs().split_last() else { return Vec::new() };
        if newest.verified_scope().is_some() {
            // The run verifiably covered its scope, so anything missing was removed.
            return Vec::new();
        }
        truncate_text_list(earlier.iter().rev().take(LOOKBACK_RUN_COUNT).flat_map(|earlier| find_lost(newest, earlier)))
    }
}

fn summarize_scope((scope, first): (&ScanScope, &Run)) -> CompleteRunScope {
    CompleteRunScope {
        home_directories: truncate_text_list(scope.home_directories.iter().cloned()),
        unscanned_ecosystems: SCANNED_ECOSYSTEMS
            .into_iter()
            .filter(|ecosystem| !scope.ecosystems.contains(*ecosystem))
            .map(Text::from)
            .collect(),
        rescan_number: scope.rescan_number,
        is_narrowed: scope.is_narrowed,
        dropped_scan_count: scope.dropped_scan_count,
        first_scoped_run_at: first.key.time,
    }
}

fn find_newest_account_list<'a>(newest_first: impl Iterator<Item = &'a Run>) -> Option<AccountList> {
    let mut lists =
        newest_first.filter_map(|run| Some((run.coverage.scope.as_ref()?.accounts.as_ref()?, run.key.time)));
    let (accounts, last_listed_at) = lists.next()?;
    let first_listed_at =
        lists.take_while(|(earlier, _)| *earlier == accounts).last().map_or(last_listed_at, |(_, time)| time);
    Some(AccountList { accounts: accounts.clone(), first_listed_at, last_listed_at })
}

/// Returns the roots of `earlier` that `newest` did not scan, or that had packages and now have none.
fn find_lost_roots(newest: &Run, earlier: &Run) -> Vec<Text> {
    let [populated_now, populated_earlier] =
        [newest, earlier].map(|run| run.populated_roots.iter().map(|(root, _)| root.as_str()).collect::<HashSet<_>>());
    let roots = newest.normalized_roots();
    let root_trie: PathTrie = roots.iter().collect();
    let is_still_scanned = |earlier_root: &str| {
        root_trie
            .find_ancestors(earlier_root)
            .any(|root| populated_now.contains(root) || !populated_earlier.contains(earlier_root))
    };
    earlier
        .normalized_roots()
        .into_iter()
        .filter(|earlier_root| !is_transient_root(earlier_root) && !is_still_scanned(earlier_root))
        .collect()
}

/// Returns the ecosystems of `earlier` that `newest` does not have, except those that were only under transient roots.
fn find_lost_ecosystems(newest: &Run, earlier: &Run) -> Vec<Text> {
    let is_transient = |ecosystem: &Text| {
        let mut roots = earlier
            .populated_roots
            .iter()
            .filter(|(_, root_ecosystem)| root_ecosystem == ecosystem)
            .map(|(root, _)| root)
            .peekable();
        roots.peek().is_some() && roots.all(|root| is_transient_root(root))
    };
    earlier.ecosystems.difference(&newest.ecosystems).filter(|ecosystem| !is_transient(ecosystem)).cloned().collect()
}

fn truncate_text_list(texts: impl Iterator<Item = Text>) -> Vec<Text> {
    take_within_budget(2 * MAX_FIELD_BYTES, texts.map(|text| truncate_field(&text)).sorted().dedup(), Text::len)
        .collect()
}

/// Returns the hostnames of `runs` if one of them recurs after a change. A single change is a rename, but a recurring hostname indicates a second machine.
fn find_alternating_hostnames(runs: &[&Run]) -> Vec<Text> {
    let hostnames = runs.iter().map(|run| run.scan.hostname.to_lowercase()).dedup().collect_vec();
    if hostnames.iter().all_unique() { Vec::new() } else { truncate_text_list(hostnames.into_iter()) }
}
