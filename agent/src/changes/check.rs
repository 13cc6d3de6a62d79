//! Runs the change check of one stream, and puts its change report in the spool.
//!
//! The report is durable before the check records what it has read, so a crash can repeat a report but not lose one.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::store::{StreamKey, WatchList, WatchStore};
use crate::{
    accounts::LocalAccount,
    plan::{PlanRequest, ScanPlan, WatchedKind},
    planner::{build_plan_request, run_planner},
    profile::ScanProfile,
    records::{PackageMerger, RunHeader, ScannerOutput},
    scan_record::ScanOutcome,
    scanner_run::ScannerRun,
    sentinel::SentinelFiles,
    settings::AgentSettings,
    spool::{Draft, Spool},
};

const CHECK_TIMEOUT: Duration = Duration::from_secs(90);

/// The scanner's time for each record grows with the number of its roots.
const MAX_ROOTS_PER_PROCESS: usize = 200;

pub struct ChangeChecker<'a> {
    pub settings: &'a AgentSettings,
    pub accounts: &'a [LocalAccount],
    pub store: &'a WatchStore,
    pub spool: &'a Spool,
}

#[derive(Default)]
pub struct CheckResult {
    /// The number of package records in the change report. With none, there is no report.
    pub record_count: u64,
    /// The check could not read a path that may contain a package. The next scan reports that path.
    pub has_skipped_paths: bool,
    /// Set if the check did not finish.
    pub failure: Option<String>,
}

impl ChangeChecker<'_> {
    /// Returns `None` if no scan has stored a watch list for the stream. After an error, the next check reads the same
    /// changes again.
    pub fn check_stream(&self, account: &LocalAccount, profile: ScanProfile) -> Result<Option<CheckResult>> {
        let stream = StreamKey { uid: account.uid, profile };
        let Some(mut watch_list) = self.store.load_watch_list(stream) else { return Ok(None) };
        let mut updates = self.store.load_updates(stream);
        let mut watched_paths = std::mem::take(&mut watch_list.paths);
        watched_paths.retain(|watched| !updates.contains_key(&watched.path));
        watched_paths.extend(updates.values().cloned());

        let deadline = Instant::now() + CHECK_TIMEOUT;
        let plan = if watched_paths.is_empty() {
            ScanPlan::default()
        } else {
            let request = PlanRequest {
                timeout: CHECK_TIMEOUT / 2,
                watched_paths: Some(watched_paths),
                ..build_plan_request(&self.settings.scan, self.accounts, account, profile)
            };
            run_planner(request, account, deadline).context("the directories could not be listed")?
        };

        let has_read_files = !plan.roots.is_empty()
            || !plan.collected_files.is_empty()
            || !plan.not_covered.is_empty()
            || plan.watched_paths.iter().any(|watched| watched.kind != WatchedKind::Directory);
        let mut result = CheckResult::default();
        if has_read_files {
            result = self.report_changes(account, stream, &watch_list, &plan, deadline)?;
        }
        result.has_skipped_paths |= plan.has_unavailable_home || !watch_list.is_complete;
        if plan.is_truncated {
            result.failure = Some("the check timed out".into());
        }
        if !plan.watched_paths.is_empty() {
            updates.extend(plan.watched_paths.into_iter().map(|watched| (watched.path.clone(), watched)));
            self.store.save_updates(stream, &updates)?;
        }
        Ok(Some(result))
    }

    /// Spools the packages of `plan` that have not been reported.
    fn report_changes(
        &self,
        account: &LocalAccount,
        stream: StreamKey,
        watch_list: &WatchList,
        plan: &ScanPlan,
        deadline: Instant,
    ) -> Result<CheckResult> {
        let AgentSettings { scanner_path, upload, .. } = self.settings;
        // Only a scan evicts older runs, because only a scope record can report the loss.
        ensure!(self.spool.measure_bytes()? <= upload.max_spool_bytes, "the spool is full");

        let mut header = RunHeader::new(account, stream.profile, Some(upload.device_id.clone()))?;
        header.scanner = watch_list.scanner.clone();
        let merger = PackageMerger::new(plan, self.store.load_reported_packages(stream));
        let sentinels = SentinelFiles::create()?;
        let mut output = ScannerOutput::new(header, merger, &sentinels);

        let mut writer = self.spool.begin_run(Draft::ChangeReport)?;
        let send = &mut |lines: &[u8]| writer.write_lines(lines);
        let mut outcome = ScanOutcome::Complete;
        for roots in plan.roots.chunks(MAX_ROOTS_PER_PROCESS) {
            self.settings.check_scanner_permissions()?;
            let timeout = CHECK_TIMEOUT;
            let scanner_run = ScannerRun {
                scanner_path,
                account,
                roots,
                pruned_directories: &[],
                sentinels: &sentinels,
                deadline,
                timeout,
            };
            outcome = scanner_run.execute(&mut output, send)?;
            if outcome != ScanOutcome::Complete {
                break;
            }
        }
        output.send_collected_packages(send)?;

        let record_count = output.merger.record_count;
        if record_count > 0 {
            writer.write_lines(&output.finish_change_report())?;
            self.spool.lock()?.commit_run(writer, &[])?;
        } else {
            writer.discard()?;
            // A check that timed out is not repeated, because it would only time out again.
            ensure!(
                matches!(outcome, ScanOutcome::Complete | ScanOutcome::TimedOut),
                "the scanner did not finish: {}",
                output.last_error_line
            );
        }
        if output.merger.reported_packages.has_changed() {
            self.store.save_reported_packages(stream, &output.merger.reported_packages)?;
        }
        let failure = (outcome != ScanOutcome::Complete).then(|| format!("the scanner did not finish ({outcome})"));
        let has_skipped_paths = output.take_skipped_paths(plan).iter().any(|path| path.affects_ecosystems(None));
        Ok(CheckResult { record_count, has_skipped_paths, failure })
    }
}
