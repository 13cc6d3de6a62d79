//! Builds the records that end a run: a scan's diagnostics, scope record and summary, or a change report's summary.

use std::{collections::BTreeSet, mem};

use jiff::Timestamp;
use serde_json::{Value, json};
use skep_shared::record::{CHANGE_REPORT_STATUS, ChangeChecks, NotCoveredEntry, ScanScope, SkippedPath, scope};

use super::{
    json::{JsonObject, get_count_field, get_string_field, into_json_object, to_ndjson_line},
    scanner_output::{ScannerOutput, redact_record},
};
use crate::{
    plan::{ScanPlan, format_path},
    scan_record::ScanOutcome,
};

/// The result of [`ScannerOutput::finish_scan`].
pub struct FinishedOutput {
    pub diagnostic_lines: Vec<Vec<u8>>,
    pub closing_records: ClosingRecords,
    pub skipped_paths: Vec<SkippedPath>,
}

/// A scan's scope record and summary. They must be sent last, and in one batch.
pub struct ClosingRecords {
    scope: JsonObject,
    summary: JsonObject,
}

impl ClosingRecords {
    pub(crate) fn set_change_checks(&mut self, change_checks: &ChangeChecks) {
        self.scope.insert("change_checks".into(), json!(change_checks));
    }

    /// Sets [`ScanScope::dropped_scan_count`], which depends on the size of the run and so is known only at the end.
    pub fn to_ndjson(&self, dropped_scan_count: u64) -> Vec<u8> {
        let mut scope = self.scope.clone();
        scope.insert("scans_lost".into(), dropped_scan_count.into());
        [to_ndjson_line(scope), to_ndjson_line(self.summary.clone())].concat()
    }
}

impl ScannerOutput<'_> {
    pub fn finish_scan(&mut self, outcome: ScanOutcome, plan: &ScanPlan, scope: &ScanScope) -> FinishedOutput {
        let skipped_paths = self.take_skipped_paths(plan);
        let not_covered: Vec<NotCoveredEntry> = skipped_paths.iter().map(NotCoveredEntry::from).collect();
        let summary = self.build_summary(outcome, plan);

        let mut scope_record =
            into_json_object(json!({"record_type": scope::RECORD_TYPE, "scope_version": scope::VERSION}));
        scope_record.extend(into_json_object(json!(scope)));
        scope_record.insert("cloud_only_files".into(), plan.cloud_only_count.into());
        scope_record.insert("not_covered".into(), json!(not_covered));

        let add_header = |record| self.header.apply_to(record);
        FinishedOutput {
            closing_records: ClosingRecords { scope: add_header(scope_record), summary: add_header(summary) },
            diagnostic_lines: self.diagnostics.iter().cloned().map(add_header).map(to_ndjson_line).collect(),
            skipped_paths,
        }
    }

    /// Returns the paths that the walk, a collector or the scanner skipped.
    pub fn take_skipped_paths(&mut self, plan: &ScanPlan) -> Vec<SkippedPath> {
        let mut skipped_paths = mem::take(&mut self.skipped_paths);
        skipped_paths.extend(plan.not_covered.iter().map(NotCoveredEntry::to_skipped_path));
        let paths_with_reason: BTreeSet<_> = skipped_paths.iter().map(|skipped| skipped.path.clone()).collect();
        skipped_paths.extend(self.merger.list_skipped_files().filter(|file| !paths_with_reason.contains(&file.path)));
        SkippedPath::collapse_to_limits(skipped_paths)
    }

    /// Returns the summary line of a change report. It has no roots, because the run proves nothing absent.
    pub fn finish_change_report(&self) -> Vec<u8> {
        to_ndjson_line(self.header.apply_to(into_json_object(json!({
            "record_type": "scan_summary",
            "end_time": Timestamp::now(),
            "status": CHANGE_REPORT_STATUS,
            "package_records_emitted": self.merger.record_count,
        }))))
    }

    /// Returns the scanner's summary, or a fallback, adjusted to match `outcome` and the records that were sent. It omits
    /// the sentinels and the roots that contain no known files.
    fn build_summary(&mut self, outcome: ScanOutcome, plan: &ScanPlan) -> JsonObject {
        let mut summary = self.summary.take().unwrap_or_else(|| self.build_fallback_summary(plan));
        // skep recomputes the record id.
        summary.shift_remove("record_id");
        summary.insert("package_records_emitted".into(), self.merger.record_count.into());
        if let Some(Value::Object(counts)) = summary.get_mut("counts") {
            counts.insert("package".into(), self.merger.record_count.into());
        }

        let empty_roots: BTreeSet<String> = plan
            .roots
            .iter()
            .filter(|root| !root.has_known_files)
            .map(|root| format_path(root.path.as_ref()))
            .collect();
        if let Some(Value::Array(roots)) = summary.get_mut("roots") {
            roots.retain(|root| {
                let path = root["path"].as_str().unwrap_or_default();
                !empty_roots.contains(path) && !self.sentinels.contains_path(path)
            });
        }

        // The scanner does not count a diagnostic that follows its walk, such as the timeout warning. The count must
        // still be at least the number that are forwarded.
        let diagnostic_count = get_count_field(&summary, "diagnostics_count")
            .saturating_sub(self.suppressed_diagnostic_count)
            .max(self.diagnostics.len() as u64);
        summary.insert("diagnostics_count".into(), diagnostic_count.into());
        let visited_sentinel_count = self.sentinels_visited.iter().filter(|&&is_visited| is_visited).count() as u64;
        let file_count = get_count_field(&summary, "files_considered").saturating_sub(visited_sentinel_count);
        summary.insert("files_considered".into(), file_count.into());

        let outcome_fields = match outcome {
            ScanOutcome::Complete => json!({}),
            ScanOutcome::TimedOut => json!({"timed_out": true}),
            ScanOutcome::Stopped => {
                json!({"status": "partial", "error": "the scanner was stopped before it had finished"})
            }
            ScanOutcome::Failed if !get_string_field(&summary, "error").is_empty() => json!({}),
            ScanOutcome::Failed => json!({"status": "error", "error": self.last_error_line}),
        };
        summary.extend(into_json_object(outcome_fields));
        redact_record(summary)
    }

    /// Builds the summary of a scanner that printed none.
    fn build_fallback_summary(&self, plan: &ScanPlan) -> JsonObject {
        let roots: Value = plan.roots.iter().map(|root| json!({"path": format_path(root.path.as_ref())})).collect();
        into_json_object(json!({
            "record_type": "scan_summary",
            "end_time": Timestamp::now(),
            "status": "complete",
            "roots": roots,
            "diagnostics_count": self.diagnostics.len() as u64 + self.suppressed_diagnostic_count,
        }))
    }
}
