//! The table layout of each row type that the service layer defines. Times are in UTC, to the minute.

use itertools::Itertools;
use skep_advisories::MatchConfidence;
use skep_output::{
    messages::{format_identity_changes, format_row_details},
    parsed_list::ParsedListRow,
};
use skep_query::{
    ChangeEvent, CurrentRecord, EndpointCoverage, EndpointRow, ExposureRow, StreamRow, coverage::CoverageGapKind,
};
use skep_shared::{
    Time,
    decision::Device,
    record::Record,
    tables::{FindingItem, Freshness, HistoryItem, RunItem},
    text::redact_credentials,
};
use skep_store::repositories::{quarantine::QuarantineEntry, raw::RawLine};

use super::table::{
    ShrinkPolicy::{self, DateOnly, Drop, Keep, TruncateTo},
    TerminalRow, terminal_columns,
};

const MAX_QUARANTINE_PREVIEW_CHARS: usize = 200;

impl TerminalRow for ExposureRow {
    terminal_columns! { row =>
        "HOST", TruncateTo(10), if row.evidence.hostname.is_empty() { &*row.endpoint_id } else { &row.evidence.hostname };
        "ENDPOINT", Drop, row.endpoint_id;
        "OWNER", TruncateTo(6), row.owner();
        "TEAM", Drop, row.ownership.team;
        "PACKAGE", TruncateTo(20), row.qualified_package().to_string();
        "STATE", Keep, row.state;
        "DURING", Keep, row.window_presence.map_or("", |presence| presence.into_str());
        "ADVISORY", Drop, row.matching.catalog_ids.iter().join(",");
        "EVIDENCE", Keep, row.evidence.kinds.iter().join(",");
        "FIRST SEEN", ShrinkPolicy::DateOnlyThenDrop, Time::format_to_minute(row.evidence.first_seen_at);
        "LAST SEEN", ShrinkPolicy::DateOnlyThenDrop, Time::format_to_minute(row.evidence.last_seen_at);
    }

    fn format_detail_lines(&self) -> Vec<String> {
        let mut lines = format_row_details(self);
        lines.extend(format_identity_changes(self));
        let reason_prefix = if self.matching.confidence == MatchConfidence::Possible { "possible match: " } else { "" };
        lines.extend(self.matching.reasons.iter().map(|reason| format!("{reason_prefix}{reason}")));
        let requested_specs = self.matching.requested_specs.iter().join(", ");
        if !requested_specs.is_empty() {
            lines.push(format!("requested as {requested_specs}"));
        }
        if let Some(launcher) = self.qualifier.launcher {
            lines.push(format!("launcher: {launcher}"));
        }
        for path in &self.evidence.paths {
            if path.state == self.state {
                lines.push(format!("{:10} {}", path.evidence_kind, path.source_file));
            } else {
                lines.push(format!("{:10} {} ({})", path.evidence_kind, path.source_file, path.state));
            }
        }
        if self.evidence.has_more_paths {
            lines.push("and more paths, which `skep history` and `skep raw` list".into());
        }
        lines
    }
}

impl TerminalRow for EndpointCoverage {
    terminal_columns! { row =>
        "ENDPOINT", TruncateTo(10), row.endpoint_id;
        "HOST", TruncateTo(10), row.hostname();
        "OWNER", TruncateTo(6), row.owner();
        "TEAM", Drop, row.device.team;
        "STANDING", Keep, row.coverage_status;
        "ASKED TO SCAN", DateOnly, row.rescan_requested_at.map(Time::format_to_minute).unwrap_or_default();
    }

    fn format_detail_lines(&self) -> Vec<String> {
        self.gaps.iter().map(ToString::to_string).collect()
    }
}

impl TerminalRow for ParsedListRow {
    terminal_columns! { row =>
        "WHERE", TruncateTo(12), row.location.to_string();
        "READ AS", Keep, row.kind;
        "WHAT", TruncateTo(30), row.format_description();
        "ADVISORY", Drop, row.catalog_id;
    }
}

impl TerminalRow for StreamRow<CurrentRecord> {
    terminal_columns! { row =>
        "ENDPOINT", TruncateTo(10), row.stream.endpoint_id;
        "PROFILE", Drop, row.stream.profile;
        "PACKAGE", TruncateTo(24), row.item.location.package().to_string();
        "SOURCE", Drop, row.item.package.source_type;
        "PATH", TruncateTo(20), row.item.location.source_file;
    }
}

impl TerminalRow for StreamRow<HistoryItem> {
    terminal_columns! { row =>
        "ENDPOINT", TruncateTo(10), row.stream.endpoint_id;
        "PROFILE", Drop, row.stream.profile;
        "PACKAGE", TruncateTo(18), row.item.location.package().to_string();
        "FIRST SEEN", DateOnly, Time::format_to_minute(row.item.first_seen);
        "LAST SEEN", Drop, Time::format_to_minute(row.item.last_seen(&row.status));
        "ENDED", DateOnly, match row.item.ended_at {
            Some(ended_at) => ended_at.format_to_minute(),
            None if row.item.is_present.is_some() => "present".into(),
            None => "-".into(),
        };
        "PATH", TruncateTo(12), row.item.location.source_file;
    }
}

impl TerminalRow for StreamRow<RunItem> {
    terminal_columns! { row =>
        "ENDPOINT", TruncateTo(10), row.stream.endpoint_id;
        "PROFILE", Keep, row.stream.profile;
        "TIME", Keep, Time::format_to_minute(row.item.key.time);
        "OUTCOME", Keep, row.item.outcome;
        "PACKAGES", Drop, row.item.ingested_package_count;
        "CHANGES", Keep, match (row.item.added_count, row.item.removed_count) {
            (Some(added_count), Some(removed_count)) => format!("+{added_count} -{removed_count}"),
            _ => "-".into(),
        };
        "UID", Drop, row.stream.uid;
        "RUN", Drop, row.item.key.run_id;
    }

    fn format_detail_lines(&self) -> Vec<String> {
        self.item.format_warnings()
    }
}

impl TerminalRow for StreamRow<FindingItem> {
    terminal_columns! { row =>
        "ENDPOINT", TruncateTo(10), row.stream.endpoint_id;
        "PROFILE", Drop, row.stream.profile;
        "CATALOG ID", TruncateTo(12), row.item.finding.catalog_id;
        "SEVERITY", Drop, row.item.finding.severity;
        "PACKAGE", TruncateTo(20), row.item.location.package().to_string();
        "STATE", Keep, row.item.state;
        "FIRST SEEN", Drop, Time::format_to_minute(row.item.seen.first_seen);
        "LAST SEEN", DateOnly, Time::format_to_minute(row.item.seen.last_seen(&row.status));
    }

    fn format_detail_lines(&self) -> Vec<String> {
        vec![self.item.location.source_file.to_string()]
    }
}

impl TerminalRow for EndpointRow {
    terminal_columns! { row =>
        "ENDPOINT", TruncateTo(10), row.stream.endpoint_id;
        "HOST", TruncateTo(10), row.hostname();
        "OWNER", Drop, row.owner();
        "STANDING", Keep, row.coverage().coverage_status;
        "PROFILE", Keep, row.stream.profile;
        "STATE", Keep, match row.freshness() {
            state @ (Freshness::Stale | Freshness::NeverSeen) => state.into_str().to_uppercase(),
            state => state.into_str().into(),
        };
        "LAST WHOLE", DateOnly,
            row.status.last_complete_run.as_ref().map_or("never".into(), |run| Time::format_to_minute(run.time));
        "LAST OUTCOME", Drop, row.status.last_scan().map_or("-", |(outcome, _)| outcome.into_str());
        "CHECKS", Drop, if row.status.has_change_checks { "yes" } else { "" };
        "SCANNER", TruncateTo(7), row.status.scan.scanner_version;
        "UID", Drop, row.stream.uid;
        "TEAM", Drop, row.coverage().device.team;
    }

    fn format_detail_lines(&self) -> Vec<String> {
        let coverage = self.coverage();
        let mut lines = Vec::new();
        for gap in &coverage.gaps {
            let applies_to_stream = gap.stream.as_ref().is_none_or(|stream_id| *stream_id == self.stream);
            if applies_to_stream && !matches!(gap.kind, CoverageGapKind::SharedId(_)) {
                lines.push(gap.kind.to_string());
            }
        }
        lines.extend(coverage.warnings.iter().map(|warning| format!("warning: {warning}")));
        if let Some(requested_at) = coverage.rescan_requested_at {
            lines.push(format!("asked to scan again at {}, and has not yet done so", requested_at.format_to_minute()));
        }
        lines
    }
}

impl TerminalRow for RawLine {
    terminal_columns! { row =>
        "LANDED", Drop, Time::format_to_minute(row.ingest_ts);
        "ENDPOINT", TruncateTo(10), row.record.endpoint_id();
        "PROFILE", Drop, row.record.profile();
        "RUN", TruncateTo(8), row.record.run_id();
        "TYPE", Keep, row.record.record_type();
        "CONTENT", TruncateTo(30), match &row.record {
            Record::Observation(_, observation) => {
                format!("{} in {}", observation.location.package(), observation.location.source_file)
            }
            Record::Summary(_, summary) => format!("{}, {} packages", summary.status, summary.package_records_emitted),
            Record::Other(_) => String::from_utf8_lossy(&row.line).into(),
        };
    }
}

impl TerminalRow for StreamRow<ChangeEvent> {
    terminal_columns! { row =>
        "ENDPOINT", TruncateTo(10), row.stream.endpoint_id;
        "TIME", DateOnly, row.item.run_key.time.format_to_minute();
        "CHANGE", Keep, if row.item.difference.is_added { "added" } else { "removed" };
        "CAUSE", Keep, row.item.difference.cause;
        "PACKAGE", TruncateTo(20), row.item.difference.location.package().to_string();
        "PATH", TruncateTo(14), row.item.difference.location.source_file;
    }
}

impl TerminalRow for Device {
    terminal_columns! { row =>
        "ENDPOINT", Keep, row.id;
        "HOST", TruncateTo(12), row.hostname;
        "OWNER", TruncateTo(12), row.owner;
        "TEAM", TruncateTo(8), row.team;
    }
}

impl TerminalRow for QuarantineEntry {
    terminal_columns! { row =>
        "LANDED", DateOnly, row.ingest_ts.format_to_minute();
        "SOURCE", TruncateTo(16), row.origin.source;
        "LINE", Keep, row.line_number;
        "REASON", TruncateTo(24), redact_credentials(&row.reason);
    }

    fn format_detail_lines(&self) -> Vec<String> {
        vec![
            redact_credentials(&String::from_utf8_lossy(&self.decode_content()))
                .chars()
                .take(MAX_QUARANTINE_PREVIEW_CHARS)
                .collect(),
        ]
    }
}
