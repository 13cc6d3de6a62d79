//! The events of an incident in time order, and the number of exposed machines over time.

use itertools::Itertools;
use skep_query::{ExposureRow, incident::IncidentReport};
use skep_shared::{
    Time,
    text::{format_abbreviated_list, format_count},
};

use crate::messages::describe_action;

const MAX_NAMES_PER_EVENT: usize = 5;
const SECONDS_PER_DAY: i64 = 86_400;

pub(super) struct TimelineEvent {
    pub at: Time,
    pub text: String,
}

/// The period from a machine's first evidence to its last.
struct ExposureInterval<'a> {
    endpoint_name: &'a str,
    started_at: Time,
    /// `None` if the package is still present or sighted.
    ended_at: Option<Time>,
}

/// Machines or advisories with the same event on the same day share one entry.
pub(super) fn build_timeline(report: &IncidentReport) -> Vec<TimelineEvent> {
    let intervals = compute_exposure_intervals(report.rows());
    let starts = intervals.iter().map(|interval| (interval.started_at, interval.endpoint_name));
    let ends = intervals.iter().filter_map(|interval| Some((interval.ended_at?, interval.endpoint_name)));
    let advisories = report.rows().iter().flat_map(|row| &row.matching.advisories).unique_by(|advisory| &advisory.id);
    let publications = advisories.filter_map(|advisory| Some((advisory.published_at?, advisory.id.as_str())));

    let mut events = group_events_by_day(starts, |count| format!("First seen on {}", format_count(count, "machine")));
    events.extend(group_events_by_day(ends, |count| format!("Last seen on {}", format_count(count, "machine"))));
    events.extend(group_events_by_day(publications, |_| "Published".into()));
    for (number, decision) in &report.decisions {
        let (action_name, subject) = describe_action(&decision.action);
        let text = format!("Decision {number}, by {}: {action_name} {subject}", decision.actor);
        events.push(TimelineEvent { at: decision.decided_at, text });
    }
    events.sort_by_key(|event| event.at);
    events
}

/// Returns each time at which the number of exposed machines changed, with the new number. A last point extends the
/// series to the time of the report.
pub(super) fn compute_exposure_series(report: &IncidentReport) -> Vec<(Time, usize)> {
    let intervals = compute_exposure_intervals(report.rows());
    let starts = intervals.iter().map(|interval| (interval.started_at, false));
    let ends = intervals.iter().filter_map(|interval| Some((interval.ended_at?, true)));

    let mut series = Vec::new();
    let mut endpoint_count = 0;
    for (time, is_end) in starts.chain(ends).sorted() {
        endpoint_count = if is_end { endpoint_count - 1 } else { endpoint_count + 1 };
        series.push((time, endpoint_count));
    }
    if let Some(&(last_time, _)) = series.last() {
        series.push((last_time.max(report.generated_at), endpoint_count));
    }
    series
}

fn compute_exposure_intervals(rows: &[ExposureRow]) -> Vec<ExposureInterval<'_>> {
    let rows_by_endpoint =
        rows.iter().filter(|row| row.is_open_or_resolved()).into_group_map_by(|row| &row.endpoint_id);
    let mut intervals = Vec::new();
    for (endpoint_id, rows) in rows_by_endpoint {
        let hostname = &rows[0].evidence.hostname;
        let is_ongoing = rows.iter().any(|row| row.state.is_present_or_sighted());
        intervals.push(ExposureInterval {
            endpoint_name: if hostname.is_empty() { endpoint_id } else { hostname },
            started_at: rows.iter().map(|row| row.evidence.first_seen_at).min().unwrap_or_default(),
            ended_at: if is_ongoing { None } else { rows.iter().map(|row| row.evidence.last_seen_at).max() },
        });
    }
    intervals
}

/// Builds one event for each UTC day of `occurrences`. `format_prefix` gets the number of names on that day.
fn group_events_by_day<'a>(
    occurrences: impl Iterator<Item = (Time, &'a str)>,
    format_prefix: fn(usize) -> String,
) -> Vec<TimelineEvent> {
    let mut events = Vec::new();
    for (_, day) in &occurrences.sorted().chunk_by(|(time, _)| time.0.as_second().div_euclid(SECONDS_PER_DAY)) {
        let (times, names): (Vec<Time>, Vec<&str>) = day.unzip();
        let text = format!("{}: {}", format_prefix(names.len()), format_abbreviated_list(MAX_NAMES_PER_EVENT, names));
        events.push(TimelineEvent { at: times[0], text });
    }
    events
}
