//! Reads the scanner's output line by line. Package records are passed on at once, and the rest is held for the end.
//!
//! The summary alone does not decide whether the scan completed.

use std::{borrow::Cow, collections::BTreeSet, fs, io, mem};

use serde::Deserialize;
use serde_json::Value;
use skep_shared::{record::SkippedPath, text::redact_credentials};

use super::{
    header::RunHeader,
    json::{JsonObject, get_count_field, get_string_field, to_ndjson_line},
    merge::PackageMerger,
};
use crate::{child_process::format_error_line, scan_record::ScanOutcome, sentinel::SentinelFiles};

/// Further diagnostics are not forwarded, but their paths are still recorded as skipped.
const MAX_DIAGNOSTICS: usize = 5000;

/// The end of the scanner's message for `EDEADLK`, with which macOS refuses to download a file for a daemon.
const CLOUD_ONLY_MESSAGE_SUFFIX: &str = ": resource deadlock avoided";

pub struct ScannerOutput<'a> {
    pub header: RunHeader,
    pub merger: PackageMerger<'a>,
    /// The last line that was not a JSON object, or the agent's description of a failure.
    pub last_error_line: String,
    pub(super) sentinels: &'a SentinelFiles,
    /// Whether there was a diagnostic for each of [`SentinelFiles::paths`].
    pub(super) sentinels_visited: [bool; 2],
    /// The number of package records that the scanner printed.
    scanner_package_count: u64,
    pub(super) summary: Option<JsonObject>,
    pub(super) diagnostics: Vec<JsonObject>,
    /// The number of diagnostics that the scanner's summary counts but that are not forwarded.
    pub(super) suppressed_diagnostic_count: u64,
    pub(super) skipped_paths: BTreeSet<SkippedPath>,
}

/// The fields that decide whether a line already belongs to the run.
#[derive(Deserialize)]
struct RecordHeader<'a> {
    record_type: &'a str,
    run_id: &'a str,
    profile: &'a str,
    #[serde(borrow)]
    endpoint: RecordHeaderEndpoint<'a>,
}

#[derive(Deserialize)]
struct RecordHeaderEndpoint<'a> {
    uid: &'a str,
    #[serde(default, borrow)]
    device_id: Cow<'a, str>,
}

impl<'a> ScannerOutput<'a> {
    pub fn new(header: RunHeader, merger: PackageMerger<'a>, sentinels: &'a SentinelFiles) -> Self {
        Self {
            header,
            merger,
            last_error_line: String::new(),
            sentinels,
            sentinels_visited: [false; 2],
            scanner_package_count: 0,
            summary: None,
            diagnostics: Vec::new(),
            suppressed_diagnostic_count: 0,
            skipped_paths: BTreeSet::new(),
        }
    }

    /// Prepares for the output of a scanner process. A change check may run several.
    pub fn begin_scanner_output(&mut self) {
        self.sentinels_visited = [false; 2];
        self.scanner_package_count = 0;
        self.summary = None;
    }

    /// Processes a line of stdout or stderr. Returns the line to send now, if it is a package or finding record.
    pub fn process_line(&mut self, line: Vec<u8>) -> Option<Vec<u8>> {
        if self.is_package_of_run(&line) {
            return self.process_package(line);
        }
        let Ok(record) = serde_json::from_slice::<JsonObject>(&line) else {
            self.last_error_line = format_error_line(&line);
            return None;
        };
        let record_type = get_string_field(&record, "record_type");
        if matches!(record_type, "package" | "finding" | "scan_summary") {
            self.header.adopt_from(&record);
        }
        match record_type {
            "package" => return self.process_package(to_ndjson_line(self.header.apply_to(record))),
            "finding" => return Some(to_ndjson_line(self.header.apply_to(redact_record(record)))),
            "diagnostic" => self.record_diagnostic(record),
            "scan_summary" => self.summary = Some(record),
            _ => {}
        }
        None
    }

    /// Passes the packages that only a collector found to `send`. Call this after the scanner's last line.
    pub fn send_collected_packages(&mut self, send: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        self.merger.send_collected_packages(&self.header, send)
    }

    fn process_package(&mut self, line: Vec<u8>) -> Option<Vec<u8>> {
        self.scanner_package_count += 1;
        self.merger.merge_scanner_line(line)
    }

    /// Returns `true` if `line` is a complete package record that already has this run's id and stream.
    fn is_package_of_run(&self, line: &[u8]) -> bool {
        if !self.header.is_from_scanner || !line.starts_with(b"{") || !line.ends_with(b"\n") {
            return false;
        }
        let Ok(header) = serde_json::from_slice::<RecordHeader>(line) else { return false };
        let RunHeader { run_id, profile, endpoint, .. } = &self.header;
        header.record_type == "package"
            && header.run_id == run_id
            && header.profile == profile.into_str()
            && header.endpoint.uid == endpoint.uid
            && header.endpoint.device_id == endpoint.device_id.as_deref().unwrap_or_default()
    }

    fn record_diagnostic(&mut self, diagnostic: JsonObject) {
        let level = get_string_field(&diagnostic, "level");
        let path = get_string_field(&diagnostic, "path");
        let message = get_string_field(&diagnostic, "message");
        if let Some(sentinel_index) = self.sentinels.paths.iter().position(|sentinel| sentinel.as_os_str() == path) {
            self.sentinels_visited[sentinel_index] = true;
            self.suppressed_diagnostic_count += 1;
            return;
        }
        // The scanner reports an empty file as malformed.
        let is_empty_file = || fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0);
        let skipped_path = SkippedPath::from_diagnostic(level, path, message);
        if message.ends_with(CLOUD_ONLY_MESSAGE_SUFFIX)
            || is_empty_file()
            || skipped_path.as_ref().is_some_and(|skipped| self.merger.replace_skipped_file(path, skipped))
        {
            self.suppressed_diagnostic_count += 1;
            return;
        }
        self.skipped_paths.extend(skipped_path);
        if self.skipped_paths.len() > MAX_DIAGNOSTICS {
            self.skipped_paths =
                SkippedPath::collapse_to_limits(mem::take(&mut self.skipped_paths)).into_iter().collect();
        }
        if message.starts_with("scan complete:") {
            return;
        }
        if self.diagnostics.len() < MAX_DIAGNOSTICS {
            self.diagnostics.push(redact_record(diagnostic));
        } else {
            self.suppressed_diagnostic_count += 1;
        }
    }

    /// Returns the outcome of a scanner that exited without being killed by the agent.
    pub fn classify_outcome(&self) -> ScanOutcome {
        let Some(summary) = &self.summary else { return ScanOutcome::Failed };
        let [visited_first_sentinel, visited_last_sentinel] = self.sentinels_visited;
        if summary.get("timed_out") == Some(&Value::Bool(true)) {
            ScanOutcome::TimedOut
        } else if get_string_field(summary, "status") != "complete" {
            ScanOutcome::Failed
        } else if visited_first_sentinel && !visited_last_sentinel {
            ScanOutcome::Stopped
        } else if get_count_field(summary, "package_records_emitted") == self.scanner_package_count {
            ScanOutcome::Complete
        } else {
            ScanOutcome::Failed
        }
    }

    /// Returns `true` if the scanner read no file, not even the first sentinel.
    pub fn has_read_nothing(&self) -> bool {
        let file_count = self.summary.as_ref().map_or(0, |summary| get_count_field(summary, "files_considered"));
        self.sentinels_visited == [false; 2] && self.scanner_package_count + file_count == 0
    }
}

/// Removes the credentials from each string in `record`, at any depth, and then its `record_id`, which hashes them.
pub(super) fn redact_record(record: JsonObject) -> JsonObject {
    fn redact_value(value: &mut Value) {
        match value {
            Value::String(text) => *text = redact_credentials(text).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(redact_value),
            Value::Object(fields) => fields.values_mut().for_each(redact_value),
            _ => {}
        }
    }
    let mut redacted = record.clone();
    redacted.values_mut().for_each(redact_value);
    if redacted != record {
        redacted.shift_remove("record_id");
    }
    redacted
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{accounts::LocalAccount, plan::ScanPlan, profile::ScanProfile, records::ReportedPackages};

    #[test]
    fn scanner_cannot_replace_the_endpoint_identity() {
        let sentinels = SentinelFiles::create().unwrap();
        let account = LocalAccount { uid: 501, gid: 20, name: "dev".into(), homes: Vec::new() };
        for endpoint in [json!("other"), json!({"uid": "0", "device_id": "DEV-2"})] {
            let header = RunHeader::new(&account, ScanProfile::Baseline, Some("DEV-1".into())).unwrap();
            let plan = ScanPlan::default();
            let merger = PackageMerger::new(&plan, ReportedPackages::default());
            let line = json!({"record_type": "package", "endpoint": endpoint}).to_string();

            let forwarded_line = ScannerOutput::new(header, merger, &sentinels).process_line(line.into()).unwrap();

            let endpoint = &serde_json::from_slice::<Value>(&forwarded_line).unwrap()["endpoint"];
            assert_eq!([&endpoint["uid"], &endpoint["device_id"]], ["501", "DEV-1"]);
        }
    }
}
