//! Runs the scanner over the roots of a plan, and decides whether it completed.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use crate::{
    account_command::build_account_command,
    accounts::LocalAccount,
    child_process::ChildProcess,
    plan::PlannedRoot,
    records::{RunHeader, ScannerOutput},
    scan_record::ScanOutcome,
    sentinel::SentinelFiles,
};

/// The scanner's `--max-file-size`.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// A scanner that prints more than this is malfunctioning, and is killed.
const MAX_OUTPUT_BYTES: usize = 1 << 30;

/// How long the scanner has to exit after its timeout.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(15);

pub struct ScannerRun<'a> {
    pub scanner_path: &'a Path,
    pub account: &'a LocalAccount,
    pub roots: &'a [PlannedRoot],
    /// `--exclude` values.
    pub pruned_directories: &'a [OsString],
    pub sentinels: &'a SentinelFiles,
    pub deadline: Instant,
    /// The time that the whole run was given.
    pub timeout: Duration,
}

impl ScannerRun<'_> {
    /// Passes the scanner's package and finding records to `send`. Fails only if `send` does.
    pub fn execute(
        &self,
        output: &mut ScannerOutput,
        send: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<ScanOutcome> {
        output.begin_scanner_output();
        let kill_deadline = self.deadline + SHUTDOWN_GRACE_PERIOD.min(self.timeout);
        let command = self.build_command(&output.header);
        match command.and_then(|mut command| ChildProcess::spawn(&mut command, Vec::new(), kill_deadline)) {
            Ok(scanner) => Ok(verify_outcome(read_scanner_output(scanner, output, send)?, self.roots, output)),
            Err(error) => {
                output.last_error_line = format!("{} could not be run: {error}", self.scanner_path.display());
                Ok(ScanOutcome::Failed)
            }
        }
    }

    fn build_command(&self, header: &RunHeader) -> io::Result<Command> {
        let mut command = build_account_command(self.scanner_path, self.account)?;
        let remaining_millis = self.deadline.saturating_duration_since(Instant::now()).as_millis().max(1);
        command.args(["scan", "--profile", header.profile.into_str(), "--concurrency", "2"]);
        command.args(["--max-file-size", &MAX_FILE_BYTES.to_string()]);
        command.args(["--max-duration", &format!("{remaining_millis}ms")]);
        if let Some(device_id) = &header.endpoint.device_id {
            command.env("SKEP_DEVICE_ID", &**device_id).args(["--device-id-env", "SKEP_DEVICE_ID"]);
        }
        for directory in self.pruned_directories {
            command.arg("--exclude").arg(directory);
        }
        let [first_sentinel, last_sentinel] = &self.sentinels.paths;
        add_root_argument(&mut command, first_sentinel.as_os_str());
        for root in self.roots {
            add_root_argument(&mut command, &root.path);
        }
        add_root_argument(&mut command, last_sentinel.as_os_str());
        Ok(command)
    }
}

fn add_root_argument(command: &mut Command, root: &OsStr) {
    let mut argument = root.to_owned();
    // The scanner trims whitespace from a root. A trailing slash preserves it.
    if root.to_string_lossy().ends_with(char::is_whitespace) {
        argument.push("/");
    }
    command.arg("--root").arg(argument);
}

fn read_scanner_output(
    mut scanner: ChildProcess,
    output: &mut ScannerOutput,
    send: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<ScanOutcome> {
    let mut output_bytes = 0;
    for line in scanner.by_ref() {
        let line = line.into_bytes();
        output_bytes += line.len();
        if output_bytes > MAX_OUTPUT_BYTES {
            output.last_error_line = "the scanner printed more than 1 GiB".into();
            return Ok(ScanOutcome::Failed);
        }
        if let Some(record_line) = output.process_line(line) {
            send(&record_line)?;
        }
    }
    let Some(exit_status) = scanner.wait_for_exit()? else { return Ok(ScanOutcome::TimedOut) };
    let outcome = output.classify_outcome();
    if exit_status.success() && outcome != ScanOutcome::Failed {
        return Ok(outcome);
    }
    output.last_error_line = format!("the scanner failed ({exit_status}) {}", output.last_error_line).trim().into();
    Ok(ScanOutcome::Failed)
}

/// Downgrades a `Complete` outcome if the scanner read none of the files in `roots`.
fn verify_outcome(outcome: ScanOutcome, roots: &[PlannedRoot], output: &ScannerOutput) -> ScanOutcome {
    let has_missed_files = output.has_read_nothing() && roots.iter().any(|root| root.has_known_files);
    if outcome == ScanOutcome::Complete && has_missed_files { ScanOutcome::Stopped } else { outcome }
}
