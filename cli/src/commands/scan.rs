//! `skep scan`: scans the current user's home directory with the agent's scan runner, and ingests the output.

use std::{io::Write, time::Duration};

use anyhow::{Context, Result};
use skep_agent::{
    FinishedScan, LastScans, ScanOutcome, ScanProfile, ScanRunner, accounts::LocalAccount, environment::get_env_var,
    scanner, settings::ScanSettings,
};
use skep_shared::EndpointId;
use skep_store::{backends::local::ConsistencyCheck, run_blocking};

use crate::{
    exit_status::CommandStatus,
    ingest,
    output::{create_progress_bar, print_status},
    target::StoreTarget,
};

/// Scan your entire home directory directly into the store
///
/// It runs the bumblebee scanner, from SKEP_SCANNER or $PATH, as the agent does: over $HOME and the system's package
/// directories. It reads the agent's SKEP_DEVICE_ID, SKEP_ADD_FOLDERS, SKEP_LEAVE_OUT, SKEP_SYSTEM_ROOTS and
/// SKEP_TIME_LIMIT. The exit status is 4 if a scan did not complete.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep scan && skep who chalk@5.6.1
  SKEP_ADD_FOLDERS=/srv/code SKEP_LEAVE_OUT='~/Archive' skep scan")]
pub struct ScanArgs {}

impl ScanArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<CommandStatus> {
        let scanner = scanner::find_executable()?;
        let settings = ScanSettings::from_env()?;
        let home = get_env_var("HOME")
            .filter(|home| home.starts_with('/') && home != "/")
            .context("HOME names no home directory")?;
        let account = LocalAccount::from_current_user(vec![std::path::Path::new(&home).components().collect()]);
        let device_id = get_env_var("SKEP_DEVICE_ID").and_then(|id| EndpointId::from_device_id(&id));

        let session = target.open_or_create(ConsistencyCheck::FirstOpen).await?;
        let (compressed, status) =
            run_blocking(move || run_scans(&ScanRunner::new(scanner, settings, vec![account], device_id))).await?;
        Ok(status.max(ingest::ingest_bytes(&session, "the scan", compressed).await?))
    }
}

/// Runs a scan of each profile. Returns their output, compressed with zstd, and the exit status.
fn run_scans(runner: &ScanRunner) -> Result<(Vec<u8>, CommandStatus)> {
    let account = &runner.accounts[0];
    let mut last_scans = LastScans::new();
    let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
    let mut status = CommandStatus::Success;
    for profile in ScanProfile::ALL {
        let progress = create_progress_bar(None, "records").with_message(format!("scanning: {profile}"));
        progress.enable_steady_tick(Duration::from_millis(250));
        let FinishedScan { record: scan_record, closing_records, .. } =
            runner.run_scan(account, profile, &last_scans, &mut |lines| {
                encoder.write_all(lines)?;
                progress.inc(1);
                Ok(())
            })?;
        encoder.write_all(&closing_records.to_ndjson(0))?;
        progress.finish_and_clear();
        print_status!("The {profile} scan: {scan_record}.");
        if scan_record.outcome != ScanOutcome::Complete {
            status = CommandStatus::Inconclusive;
        }
        last_scans.entry(account.uid).or_default().insert(profile, scan_record);
    }
    Ok((encoder.finish()?, status))
}
