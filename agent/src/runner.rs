//! Runs one scan, which is one profile of one account, from the plan to the closing records.
//!
//! Every scan ends with a scope record and a summary, even if the planner or the scanner fails.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    time::Instant,
};

use jiff::Timestamp;
use skep_shared::{
    EndpointId, Text,
    naming::CARGO_ECOSYSTEM,
    record::{PathScope, ScanScope, SkippedPath, scope},
    text::take_within_budget,
};

use crate::{
    accounts::{LocalAccount, ROOT_UID},
    changes::WatchList,
    plan::{ScanPlan, format_path},
    planner::{build_plan_request, run_planner},
    profile::ScanProfile,
    records::{ClosingRecords, FinishedOutput, PackageMerger, ReportedPackages, RunHeader, ScannerOutput},
    scan_record::{LastScans, ScanOutcome, ScanRecord},
    scanner,
    scanner_run::ScannerRun,
    sentinel::SentinelFiles,
    settings::ScanSettings,
};

/// The share of a scope record that [`ScanScope::other_stream_paths`] may use.
const MAX_OTHER_STREAM_PATHS_BYTES: usize = scope::MAX_RECORD_BYTES / 4;

pub struct ScanRunner {
    /// The current user is last, and also covers the directories outside every home.
    pub accounts: Vec<LocalAccount>,
    /// Whether `accounts` has every account of the machine.
    pub has_all_accounts: bool,
    /// See [`ScanScope::rescan_number`].
    pub rescan_number: u64,
    /// The ecosystems that the scanner and the collectors search for.
    pub(crate) ecosystems: BTreeSet<Text>,
    device_id: Option<EndpointId>,
    scan_settings: ScanSettings,
    scanner_path: PathBuf,
    is_known_release: bool,
}

pub struct FinishedScan {
    pub record: ScanRecord,
    /// The caller must append these to the run.
    pub closing_records: ClosingRecords,
    /// The starting point of the change checks that follow the scan.
    pub(crate) watch_list: WatchList,
    pub(crate) reported_packages: ReportedPackages,
}

impl ScanRunner {
    /// Runs the scanner, to detect its version and the ecosystems that it supports.
    pub fn new(
        scanner_path: PathBuf,
        scan_settings: ScanSettings,
        accounts: Vec<LocalAccount>,
        device_id: Option<EndpointId>,
    ) -> Self {
        let mut ecosystems = scanner::detect_ecosystems(&scanner_path, scan_settings.timeout);
        ecosystems.insert(CARGO_ECOSYSTEM.into());
        let is_known_release = scanner::is_known_release(&scanner_path, scan_settings.timeout);
        Self {
            is_known_release,
            accounts,
            has_all_accounts: false,
            rescan_number: 0,
            ecosystems,
            device_id,
            scan_settings,
            scanner_path,
        }
    }

    /// Passes each record of the run to `send`, except the closing records.
    ///
    /// A planner or scanner failure is reported in [`ScanRecord::outcome`]. This returns an error only if `send` does,
    /// or if the temporary directory cannot be created.
    pub fn run_scan(
        &self,
        account: &LocalAccount,
        profile: ScanProfile,
        last_scans: &LastScans,
        send: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<FinishedScan> {
        let timeout = self.scan_settings.timeout;
        let deadline = Instant::now() + timeout;
        let header = RunHeader::new(account, profile, self.device_id.clone())?;
        let request = build_plan_request(&self.scan_settings, &self.accounts, account, profile);
        let (plan, planner_error) = match run_planner(request, account, deadline) {
            Ok(plan) => (plan, None),
            Err(error) => (ScanPlan::default(), Some(error)),
        };

        let sentinels = SentinelFiles::create()?;
        let merger = PackageMerger::new(&plan, ReportedPackages::default());
        let mut output = ScannerOutput::new(header, merger, &sentinels);
        let outcome = if let Some(error) = &planner_error {
            output.last_error_line = format!("the directories could not be listed: {error}");
            if Instant::now() < deadline { ScanOutcome::Failed } else { ScanOutcome::TimedOut }
        } else {
            let scanner_run = ScannerRun {
                scanner_path: &self.scanner_path,
                account,
                roots: &plan.roots,
                pruned_directories: if self.is_known_release { &plan.pruned_directories } else { &[] },
                sentinels: &sentinels,
                deadline,
                timeout,
            };
            match scanner_run.execute(&mut output, send)? {
                ScanOutcome::Complete if plan.is_truncated => ScanOutcome::TimedOut,
                outcome => outcome,
            }
        };
        output.send_collected_packages(send)?;

        let scope = self.build_scope(account, profile, &plan, outcome, last_scans);
        let FinishedOutput { diagnostic_lines, closing_records, skipped_paths } =
            output.finish_scan(outcome, &plan, &scope);
        for line in &diagnostic_lines {
            send(line)?;
        }

        let ScannerOutput { header, merger, last_error_line, .. } = output;
        let failure = (outcome == ScanOutcome::Failed).then_some(last_error_line);
        let unread_paths = skipped_paths.iter().filter(|skipped| skipped.affects_ecosystems(None));
        let record = ScanRecord {
            finished_at: Timestamp::now(),
            outcome,
            package_count: merger.record_count,
            problems: failure.into_iter().chain(unread_paths.map(|path| format!("could not read {path}"))).collect(),
            path_scope: compute_read_paths(account, scope.paths, &skipped_paths),
        };
        let reported_packages = merger.reported_packages;
        let watch_list = WatchList {
            is_complete: planner_error.is_none() && !plan.is_truncated && !plan.has_unavailable_home,
            scanner: header.scanner,
            paths: plan.watched_paths,
        };
        Ok(FinishedScan { record, closing_records, watch_list, reported_packages })
    }

    fn build_scope(
        &self,
        account: &LocalAccount,
        profile: ScanProfile,
        plan: &ScanPlan,
        outcome: ScanOutcome,
        last_scans: &LastScans,
    ) -> ScanScope {
        let to_scope_account = |account: &LocalAccount| skep_shared::record::Account {
            uid: account.uid.to_string().into(),
            name: account.name.as_str().into(),
        };
        let other_scopes = list_other_stream_scopes(account, profile, last_scans).into_iter().cloned();
        ScanScope {
            paths: plan.path_scope.clone(),
            home_directories: account.homes.iter().map(|home| format_path(home).into()).collect(),
            ecosystems: self.ecosystems.clone(),
            exited_normally: outcome == ScanOutcome::Complete,
            accounts: self.has_all_accounts.then(|| self.accounts.iter().map(to_scope_account).collect()),
            other_stream_paths: take_within_budget(MAX_OTHER_STREAM_PATHS_BYTES, other_scopes, PathScope::size_bytes)
                .collect(),
            rescan_number: self.rescan_number,
            is_narrowed: !self.scan_settings.excluded_directories.is_empty(),
            // `ClosingRecords::to_ndjson` sets the real count.
            dropped_scan_count: 0,
        }
    }
}

/// Returns the part of a plan's `path_scope` that the scan of `account` has read.
fn compute_read_paths(account: &LocalAccount, mut path_scope: PathScope, skipped_paths: &[SkippedPath]) -> PathScope {
    // The plan is untrusted, because the account built it. It must not claim another account's directories.
    if !account.is_current_user() {
        path_scope.included.retain(|path| account.homes.iter().any(|home| Path::new(&**path).starts_with(home)));
    }
    for skipped_path in skipped_paths {
        path_scope.exclude_directory(&skipped_path.path);
    }
    path_scope
}

/// Lists the path scopes of complete scans by other streams that may now cover paths which this stream once covered.
fn list_other_stream_scopes<'a>(
    account: &LocalAccount,
    profile: ScanProfile,
    last_scans: &'a LastScans,
) -> Vec<&'a PathScope> {
    let mut path_scopes = Vec::new();
    for (&uid, scans) in last_scans {
        // Before the agent was installed, root scanned every home, but any other account scanned only its own.
        if uid != account.uid && account.uid != ROOT_UID {
            continue;
        }
        for (&scan_profile, scan) in scans {
            let is_same_stream = uid == account.uid && scan_profile == profile;
            if !is_same_stream && scan.outcome == ScanOutcome::Complete && !scan.path_scope.included.is_empty() {
                path_scopes.push(&scan.path_scope);
            }
        }
    }
    path_scopes
}
