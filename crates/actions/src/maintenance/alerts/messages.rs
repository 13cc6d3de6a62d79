//! Groups the rows that need an alert into alerts, and formats them.
//!
//! The trigger determines only an alert's kind and text. It is not part of the row data that is hashed into the id.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use skep_advisories::{MatchConfidence, matching::exceptions::PackageExceptions};
use skep_query::ExposureRow;
use skep_shared::{
    alert::{Alert, AlertEvent, AlertKind, OpenRowKey, RowStrength},
    decision::Exception,
    text::{format_abbreviated_list, format_count},
};

use super::open_rows::OpenRow;

/// The maximum number of advisories, exceptions or decisions that one line names.
const MAX_NAMES_PER_LINE: usize = 5;

/// The event that started a comparison.
pub(crate) enum AlertTrigger<'a> {
    Scan,
    /// A new version of a feed, with the names of the watched lists that follow it.
    Feed(&'a [String]),
    Decisions(&'a DecisionCauses),
}

#[derive(Default)]
pub(crate) struct DecisionCauses {
    /// The watched lists that have gained a source.
    pub changed_watchlists: Vec<String>,
    /// The exceptions that have expired, been undone or been migrated.
    pub ended_exceptions: Vec<Exception>,
    /// A description of each decision that can open a row.
    pub decision_descriptions: Vec<String>,
}

pub(super) struct RowToAlert<'a> {
    pub key: &'a OpenRowKey,
    pub open_row: &'a OpenRow,
    /// The generation of the machine's alerted rows.
    pub generation: u64,
    /// The row's strength in that generation.
    pub previous_strength: Option<RowStrength>,
}

impl AlertTrigger<'_> {
    pub(super) fn format_alerts(&self, mut rows: Vec<RowToAlert>) -> Vec<Alert> {
        if rows.is_empty() {
            return Vec::new();
        }
        rows.sort_by_cached_key(|row| row.open_row.row.compute_sort_key());
        match self {
            Self::Scan => vec![format_scan_alert(&rows)],
            Self::Feed(watchlist_names) => vec![format_list_alert(&watchlist_names.join(", "), &rows)],
            Self::Decisions(causes) => causes.format_alerts(rows),
        }
    }
}

impl DecisionCauses {
    /// Attributes each of `rows` to its first applicable cause: a changed list, an ended exception or another decision.
    fn format_alerts(&self, mut rows: Vec<RowToAlert>) -> Vec<Alert> {
        let mut alerts = Vec::new();
        for name in &self.changed_watchlists {
            let list_rows = rows.extract_if(.., |row| row.open_row.watchlist_names.contains(name)).collect_vec();
            if !list_rows.is_empty() {
                alerts.push(format_list_alert(name, &list_rows));
            }
        }

        let had_exception = |candidate: &mut RowToAlert| {
            let row = &candidate.open_row.row;
            !PackageExceptions::for_package(&self.ended_exceptions, &row.endpoint_id, row.package(), &row.qualifier)
                .is_empty()
        };
        let exception_rows = rows.extract_if(.., had_exception).collect_vec();
        if !exception_rows.is_empty() {
            let specs = self.ended_exceptions.iter().map(|exception| exception.rule.format_spec()).unique();
            let watchlist_names =
                exception_rows.iter().flat_map(|row| &row.open_row.watchlist_names).unique().join(", ");
            let headline = format!(
                "The exception for {} has ended, and {watchlist_names} matches {}",
                format_abbreviated_list(MAX_NAMES_PER_LINE, specs),
                format_endpoint_count(&exception_rows)
            );
            alerts.push(format_digest_alert(AlertKind::ExceptionEnded, &headline, &exception_rows));
        }

        if !rows.is_empty() {
            let mut headline = format!("Rows have opened on {}", format_endpoint_count(&rows));
            let decisions = format_abbreviated_list(MAX_NAMES_PER_LINE, &self.decision_descriptions);
            if !decisions.is_empty() {
                headline += &format!(" after {decisions}");
            }
            alerts.push(format_digest_alert(AlertKind::Decision, &headline, &rows));
        }
        alerts
    }
}

/// `rows` must not be empty, and must all be of one machine.
fn format_scan_alert(rows: &[RowToAlert]) -> Alert {
    let subject = match rows {
        [only] if only.open_row.strength.is_certain => only.open_row.row.qualified_package().to_string(),
        [only] => format!("Possible match: {}", only.open_row.row.qualified_package()),
        _ => {
            let certain_count = rows.iter().filter(|row| row.open_row.strength.is_certain).count();
            let counts = [(certain_count, "listed package"), (rows.len() - certain_count, "possible match")];
            counts.iter().filter(|(count, _)| *count > 0).map(|&(count, noun)| format_count(count, noun)).join(" and ")
        }
    };
    let events = list_events(rows);
    let headline = format!("{subject} on {}", events[0].format_endpoint());
    Alert::new(AlertKind::Scan, &collect_alert_id_inputs(rows), &headline, rows.iter().map(format_scan_line), events)
}

fn format_scan_line(row_to_alert: &RowToAlert) -> String {
    let OpenRow { row, strength, .. } = row_to_alert.open_row;
    let path = row.find_strongest_path();
    let has_returned = match &row_to_alert.previous_strength {
        Some(previous) => previous.current_rank == 0 || strength.has_returned_since(previous),
        None => strength.interruptions.resolved_through.is_some(),
    };
    let mut labels = vec![row.state.into_str()];
    if has_returned {
        labels.push("returned");
    }
    if row_to_alert.previous_strength.is_some_and(|previous| !has_returned && strength.is_downloaded_since(&previous)) {
        labels.push("new download");
    }
    if !strength.is_certain {
        labels.push("possible match");
    }
    labels.push(path.evidence_kind.into_str());
    let advisory_ids =
        row.matching.advisories.iter().map(|advisory| &advisory.id).dedup().take(MAX_NAMES_PER_LINE).join(", ");
    format!("{} ({}) matches {advisory_ids}, in {}", row.qualified_package(), labels.join(", "), path.source_file)
}

fn format_list_alert(watchlist_names: &str, rows: &[RowToAlert]) -> Alert {
    let exposure_rows = rows.iter().map(|row| &row.open_row.row);
    let is_certain_by_endpoint = exposure_rows
        .map(|row| (&row.endpoint_id, row.matching.confidence != MatchConfidence::Possible))
        .into_grouping_map()
        .max();
    let certain_count = is_certain_by_endpoint.values().filter(|is_certain| **is_certain).count();
    let possible_count = is_certain_by_endpoint.len() - certain_count;
    let predicate = if possible_count == 0 {
        format!("newly matches {}", format_count(certain_count, "machine"))
    } else if certain_count == 0 {
        format!("possibly matches {}", format_count(possible_count, "machine"))
    } else {
        format!("newly matches {}, and possibly {possible_count} more", format_count(certain_count, "machine"))
    };
    format_digest_alert(AlertKind::List, &format!("The list {watchlist_names} {predicate}"), rows)
}

/// Formats the alert for `rows`, which a feed of `watchlist_names` matched in `previous_version` and no longer matches.
pub(crate) fn format_withdrawn_alert(
    watchlist_names: &[String],
    previous_version: &impl serde::Serialize,
    rows: &[ExposureRow],
) -> Alert {
    let machines = format_count(rows.iter().map(|row| &row.endpoint_id).unique().count(), "machine");
    let headline = format!(
        "The list {} no longer matches these packages on {machines}: an advisory was withdrawn or corrected, or has left the feed",
        watchlist_names.join(", ")
    );
    let row_keys: BTreeSet<_> = rows.iter().map(ExposureRow::compute_key).collect();
    let id_inputs = (AlertKind::Withdrawn.into_str(), watchlist_names, previous_version, row_keys);
    let events = rows.iter().map(|row| row.to_alert_event(watchlist_names.into())).collect();
    Alert::from_events(AlertKind::Withdrawn, &id_inputs, &headline, events)
}

fn format_digest_alert(kind: AlertKind, headline: &str, rows: &[RowToAlert]) -> Alert {
    Alert::from_events(kind, &collect_alert_id_inputs(rows), headline, list_events(rows))
}

fn list_events(rows: &[RowToAlert]) -> Vec<AlertEvent> {
    rows.iter()
        .map(|RowToAlert { open_row, .. }| {
            open_row.row.to_alert_event(open_row.watchlist_names.iter().cloned().collect())
        })
        .collect()
}

/// Collects the values that are hashed into an alert's id. They omit the trigger, so two concurrent comparisons raise
/// one alert.
fn collect_alert_id_inputs(rows: &[RowToAlert]) -> impl serde::Serialize {
    let mut inputs = BTreeMap::new();
    for RowToAlert { key, open_row, generation, .. } in rows {
        let OpenRow { row, strength, .. } = open_row;
        let row_id = format!("{}\0{}\0{}\0{}", row.endpoint_id, key.package, key.qualifier, key.requested_spec);
        inputs.insert(row_id, (*generation, strength.is_certain, strength.highest_rank, strength.current_rank));
    }
    inputs
}

fn format_endpoint_count(rows: &[RowToAlert]) -> String {
    format_count(rows.iter().map(|row| &row.open_row.row.endpoint_id).unique().count(), "machine")
}
