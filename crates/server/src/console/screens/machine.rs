//! The Machine screen: one machine's streams and timeline, with tabs for its runs, packages and findings.

use std::{ops::Range, sync::Arc};

use askama::Template;
use axum::extract::State;
use futures::TryStreamExt;
use itertools::Itertools;
use skep_query::{EndpointCoverage, QueryFilter, RunDiff, StreamRow};
use skep_shared::{
    Outcome, StreamId,
    decision::{DecisionState, OperatorNote},
    tables::FindingItem,
};

use super::machine_packages::MachinePackages;
use crate::console::{
    chart::TimeAxis,
    commands::Commands,
    csv::export_rows,
    link::Link,
    page::{PageError, PageResult, render_page},
    pagination::{ROWS_PER_PAGE, TablePage, paginate},
    state::Console,
};

/// The timeline starts at the first run of the current page of the runs table.
const MAX_TIMELINE_RUNS: usize = 150;

#[derive(Template)]
#[template(path = "machine.html")]
struct MachinePage<'a> {
    link: &'a Link,
    commands: &'a Commands,
    decision_state: &'a DecisionState,
    machine: &'a EndpointCoverage,
    notes: Vec<&'a OperatorNote>,
    /// The errors of the streams whose runs could not be loaded.
    stream_errors: Vec<skep_store::Error>,
    /// The range of runs on the timeline, or `None` if it has all runs.
    timeline_caption: Option<String>,
    axis: TimeAxis,
    timeline_lanes: Vec<(&'a StreamId, Vec<&'a RunDiff>)>,
    tab: &'a str,
    runs: TablePage<&'a StreamRow<RunDiff>>,
    /// The rendered and escaped packages tab, if it is selected.
    packages_html: Option<String>,
    findings: TablePage<&'a StreamRow<FindingItem>>,
}

/// The symbol of a run on the timeline.
enum RunMarker {
    Unchanged,
    Changed,
    /// The run is truncated or was not promoted.
    Failed,
}

pub async fn show_page(State(console): State<Arc<Console>>, link: Link) -> PageResult {
    let query_service = &console.query_service;
    let endpoint_id = link.get("id");
    let filter = QueryFilter::for_endpoint(endpoint_id.into());
    let Some(machine) = query_service.list_endpoint_coverage(&filter, &console.coverage_requirements()).await?.pop()
    else {
        return Err(PageError::NotFound(format!("No machine has reported as {endpoint_id}.")));
    };
    let tab = match link.get("tab") {
        tab @ ("packages" | "findings") => tab,
        _ => "runs",
    };

    let page_number: usize = link.get("runs").parse().unwrap_or(1);
    let start_index = page_number.saturating_sub(1).saturating_mul(ROWS_PER_PAGE);
    let end_index = start_index.saturating_add(MAX_TIMELINE_RUNS);
    let (runs, mut stream_errors) =
        query_service.list_run_diffs(&filter, |run_index, _| (start_index..end_index).contains(&run_index)).await?;
    if link.requests_csv("runs")
        && let Some(error) = stream_errors.pop()
    {
        return Err(error.into());
    }
    if start_index > 0 && start_index >= runs.len() {
        return Err(PageError::NotFound("That machine does not have so many runs.".into()));
    }

    let mut findings: Vec<StreamRow<FindingItem>> = Vec::new();
    if tab == "findings" {
        findings = query_service.list_findings(&filter, None).try_collect().await?;
        findings.sort_by_key(|row| row.item.state);
    }
    let packages = if tab == "packages" { Some(MachinePackages::load(&console, &link, &runs).await?) } else { None };

    if link.requests_csv("runs") {
        let run_rows = runs.iter().map(|row| row.with_item(row.item.run.clone())).collect_vec();
        return export_rows("runs", &run_rows);
    }
    if link.requests_csv("findings") {
        return export_rows("findings", &findings);
    }
    if let Some(response) = packages.as_ref().and_then(MachinePackages::export_requested_csv) {
        return response;
    }

    let decision_state = query_service.store().decisions.load_state().await?;
    let all_notes = decision_state.incidents.notes.iter();
    let timeline_range = start_index..end_index.min(runs.len());
    let timeline_runs = &runs[timeline_range.clone()];
    let runs_by_stream = timeline_runs.iter().map(|row| (&*row.stream, &row.item)).into_group_map();
    render_page(&MachinePage {
        link: &link,
        commands: &console.commands,
        decision_state: &decision_state,
        machine: &machine,
        notes: all_notes.filter(|note| note.endpoint_id.as_ref() == Some(&machine.endpoint_id)).collect(),
        stream_errors,
        timeline_caption: format_timeline_caption(timeline_range, runs.len()),
        axis: TimeAxis::from_times(timeline_runs.iter().map(|row| row.item.run.key.time)),
        timeline_lanes: runs_by_stream.into_iter().sorted_by_key(|&(stream_id, _)| stream_id).collect(),
        tab,
        runs: paginate(&link, "runs", &runs),
        packages_html: packages.as_ref().map(MachinePackages::render_tab).transpose()?,
        findings: paginate(&link, "findings", &findings),
    })
}

fn format_timeline_caption(timeline_range: Range<usize>, run_count: usize) -> Option<String> {
    if timeline_range.len() == run_count {
        return None;
    }
    Some(format!(
        "runs {} to {} of {run_count}, counted from the newest; it follows the pages of runs",
        timeline_range.start + 1,
        timeline_range.end,
    ))
}

/// Formats the change counts, such as "+2 −1". A run that was not promoted proves no removal, so only its additions
/// are counted.
fn format_change_counts(diff: &RunDiff) -> String {
    let added_count = diff.changes.iter().filter(|change| change.is_added).count();
    if diff.run.outcome != Outcome::Promoted {
        format!("saw {added_count} new")
    } else if diff.changes.is_empty() {
        "none".into()
    } else {
        format!("+{added_count} −{}", diff.changes.len() - added_count)
    }
}

impl RunMarker {
    fn from_diff(diff: &RunDiff) -> Self {
        if !diff.run.outcome.is_scan() {
            Self::Changed
        } else if diff.run.outcome != Outcome::Promoted || diff.run.is_truncated {
            Self::Failed
        } else if diff.changes.is_empty() {
            Self::Unchanged
        } else {
            Self::Changed
        }
    }
}
