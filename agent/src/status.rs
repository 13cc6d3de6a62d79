//! The report of `skep-agent status`.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use skep_shared::{Time, text::format_count};

use crate::{
    changes::{CheckTime, WatchStore},
    profile::ScanProfile,
    scan_record::ScanOutcome,
    service::AgentState,
    settings::AgentSettings,
    spool::Spool,
};

/// The agent is unhealthy for this long after a scan is dropped from the spool.
const DROPPED_SCAN_WARNING_HOURS: i64 = 7 * 24;

pub struct AgentStatus {
    /// The lines contain text that the scanner or a user chose.
    pub lines: Vec<String>,
    pub is_healthy: bool,
}

impl AgentStatus {
    pub fn load(AgentSettings { scanner_path, upload, .. }: &AgentSettings, state_directory: &Path) -> Result<Self> {
        let state = AgentState::load(state_directory);
        let spool = Spool::new(state_directory);

        let has_recently_dropped_scans = state.dropped_at.is_some_and(|dropped_at| {
            Timestamp::now().duration_since(dropped_at).as_hours() < DROPPED_SCAN_WARNING_HOURS
        });
        let mut is_healthy = state.last_failure.is_none() && !state.accounts.is_empty() && !has_recently_dropped_scans;

        let mut lines =
            vec![format!("Reports as {} to {}, with {}.", upload.device_id, upload.url, scanner_path.display())];
        for account in &state.accounts {
            for profile in ScanProfile::ALL {
                let last_scan = state.find_last_scan(account.uid, profile);
                is_healthy &=
                    last_scan.is_some_and(|scan| scan.outcome == ScanOutcome::Complete && !scan.is_overdue(profile));
                let description = match last_scan {
                    Some(scan) => format!("{}, {scan}", format_utc(scan.finished_at)),
                    None => "none yet".into(),
                };
                lines.push(format!("Last {profile} scan of {}: {description}.", account.name));
            }
        }
        let checks = WatchStore::new(state_directory).load_history();
        is_healthy &= checks.is_running(CheckTime::now()) && checks.last_failure.is_none();
        let last_check = checks.last_check.map_or("none yet".into(), |check| format_utc(check.time.0));
        match checks.last_failure {
            Some(failure) => lines.push(format!("Last change check: {last_check}; {failure}.")),
            None => lines.push(format!("Last change check: {last_check}.")),
        }
        lines.push(format!("Last sent: {}.", state.sent_at.map_or("never".into(), format_utc)));
        lines.push(format!(
            "Waiting to be sent: {}, {} KiB.",
            format_count(spool.list_runs()?.len(), "scan"),
            spool.measure_bytes()?.div_ceil(1024)
        ));
        if state.dropped_scan_count > 0 {
            lines.push(format!(
                "Dropped because the spool was full: {}.",
                format_count(state.dropped_scan_count, "scan")
            ));
        }
        if let Some(failure) = state.last_failure {
            lines.push(format!("Last failure: {failure}."));
        }
        Ok(Self { lines, is_healthy })
    }
}

fn format_utc(timestamp: Timestamp) -> String {
    Time(timestamp).format_to_minute() + " UTC"
}
