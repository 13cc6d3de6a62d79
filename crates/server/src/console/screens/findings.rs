//! The Findings screen: the verdict of each watched list, and the scanner's findings by advisory and state.

use std::{
    collections::{BTreeMap, BTreeSet},
    slice,
    sync::Arc,
};

use askama::Template;
use axum::extract;
use futures::TryStreamExt;
use itertools::Itertools;
use jiff::Timestamp;
use skep_output::{
    columns,
    columns::{Column, Tabular},
    messages::{format_closure, format_summary},
};
use skep_query::{ExposureQuery, QueryFilter, StreamRow, Verdict, exposure::count_endpoints_by};
use skep_shared::{State, Text, Time, decision::DecisionState, record::FindingRecord, tables::FindingItem};

use crate::console::{
    commands::Commands,
    csv::export_rows,
    filter_links::{FilterLink, build_state_links},
    link::Link,
    page::{PageError, PageResult, render_page},
    pagination::{TablePage, paginate},
    search,
    state::Console,
};

type FindingRow = StreamRow<FindingItem>;

#[derive(Template)]
#[template(path = "findings.html")]
struct FindingsPage<'a> {
    link: &'a Link,
    commands: &'a Commands,
    decision_state: &'a DecisionState,
    teams: BTreeSet<Text>,
    watchlists: TablePage<&'a WatchlistRow>,
    advisories: TablePage<&'a AdvisoryRow>,
    filter_links: Vec<FilterLink>,
    findings: TablePage<&'a FindingRow>,
}

struct WatchlistRow {
    name: String,
    package_count: usize,
    updated_at: Time,
    verdict: Verdict,
    summary: String,
    /// Set if the list's incident has been closed.
    closure_message: Option<String>,
    /// Empty if `verdict` is for the entire fleet.
    team: String,
}

struct AdvisoryRow {
    /// The advisory's most severe finding.
    finding: FindingRecord,
    machine_counts: BTreeMap<State, usize>,
}

pub async fn show_page(extract::State(console): extract::State<Arc<Console>>, link: Link) -> PageResult {
    let query_service = &console.query_service;
    let filter = console.build_team_filter(&link).await?;
    let watchlists = evaluate_watchlists(&console, &filter, link.get("team")).await?;

    let mut all_findings: Vec<FindingRow> = query_service.list_findings(&filter, None).try_collect().await?;
    let decision_state = query_service.store().decisions.load_state().await?;
    all_findings.retain(|row| matches_search(link.get("find"), row, &decision_state));
    all_findings.sort_by_key(|row| (rank_severity(&row.item.finding.severity), row.item.state));

    let advisories = group_by_advisory(&all_findings);
    let advisory_findings =
        all_findings.iter().filter(|row| link.matches_filter("advisory", &row.item.finding.catalog_id)).collect_vec();
    let findings = advisory_findings
        .iter()
        .copied()
        .filter(|row| link.matches_filter("state", row.item.state.into_str()))
        .collect_vec();

    match link.get("csv") {
        "watched" => export_rows("watched", &watchlists),
        "advisories" => export_rows("advisories", &advisories),
        "findings" => export_rows("findings", findings),
        _ => render_page(&FindingsPage {
            link: &link,
            commands: &console.commands,
            decision_state: &decision_state,
            teams: console.list_teams().await?,
            watchlists: paginate(&link, "watched", &watchlists),
            advisories: paginate(&link, "advisories", &advisories),
            filter_links: build_state_links(&link, "findings", advisory_findings.iter().map(|row| row.item.state)),
            findings: paginate(&link, "findings", findings),
        }),
    }
}

/// Runs an exposure query for each watched list. If a query is rejected, that list's verdict is "not known".
async fn evaluate_watchlists(console: &Console, filter: &QueryFilter, team: &str) -> PageResult<Vec<WatchlistRow>> {
    let query_service = &console.query_service;
    let mut rows = Vec::new();
    for (name, watchlist) in query_service.list_watchlists().await? {
        let list = query_service.store().watchlists().load_watchlist(&name, &watchlist.sources).await?;
        let query =
            ExposureQuery { filter: filter.clone(), ..ExposureQuery::new(list, console.coverage_requirements()) };
        let row = match query_service.run_exposure_query(query).await.map_err(PageError::from) {
            Ok(result) => {
                let annotations = query_service.load_incident_annotations(slice::from_ref(&name), &result).await?;
                let (_version_count, package_count) = result.matcher.list().count_versions_and_packages();
                WatchlistRow {
                    name,
                    package_count,
                    updated_at: watchlist.updated_at,
                    verdict: result.verdict(),
                    summary: format_summary(&result),
                    closure_message: annotations.closures.last().map(format_closure),
                    team: team.into(),
                }
            }
            Err(PageError::InvalidInput(message)) => WatchlistRow {
                name,
                package_count: 0,
                updated_at: watchlist.updated_at,
                verdict: Verdict::NotKnown,
                summary: message,
                closure_message: None,
                team: team.into(),
            },
            Err(error) => return Err(error),
        };
        rows.push(row);
    }
    Ok(rows)
}

/// Searches the finding's machine id, its username, and its current and past hostnames and owners.
fn matches_search(search_term: &str, row: &FindingRow, decision_state: &DecisionState) -> bool {
    let endpoint_id = &row.stream.endpoint_id;
    let owners = decision_state.list_owners_between(endpoint_id, Time(Timestamp::MIN), Time(Timestamp::MAX));
    let owner_names = owners.iter().map(|(owner, _team)| owner.as_str());
    let names = [&**endpoint_id, &row.status.scan.hostname, &row.status.scan.username];
    let past_hostnames = row.status.hostname_intervals.iter().map(|interval| interval.hostname.as_str());
    search::matches_any(search_term, names.into_iter().chain(past_hostnames).chain(owner_names))
}

/// Returns one row for each advisory, the most urgent first. `findings` must be sorted by severity.
fn group_by_advisory(findings: &[FindingRow]) -> Vec<AdvisoryRow> {
    let findings_by_advisory = findings.iter().into_group_map_by(|row| &row.item.finding.catalog_id);
    let mut advisories = Vec::new();
    for rows in findings_by_advisory.into_values() {
        advisories.push(AdvisoryRow {
            finding: (*rows[0].item.finding).clone(),
            machine_counts: count_endpoints_by(rows.iter().map(|row| (&row.stream.endpoint_id, row.item.state))),
        });
    }
    advisories.sort_by_key(|AdvisoryRow { finding, machine_counts }| {
        let strongest_state = machine_counts.keys().next().copied();
        (rank_severity(&finding.severity), strongest_state, finding.catalog_id.clone())
    });
    advisories
}

/// Returns a sort key that is smallest for the highest severity. An unrecognised severity sorts before "low".
fn rank_severity(severity: &str) -> u8 {
    match severity.trim().to_lowercase().as_str() {
        "critical" => 0,
        "high" => 1,
        "medium" | "moderate" => 2,
        "low" => 4,
        "info" | "none" => 5,
        _ => 3,
    }
}

impl Tabular for WatchlistRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "name": &*row.name,
            "verdict": row.verdict.to_string(),
            "headline": &*row.summary,
            "entries": row.package_count as u64,
            "updated_at": row.updated_at,
            "team": &*row.team,
        )
    }
}

impl Tabular for AdvisoryRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "catalog_id": &row.finding.catalog_id,
            "catalog_name": &row.finding.catalog_name,
            "severity": &row.finding.severity,
            "machines": row.machine_counts.values().sum::<usize>() as u64,
        )
    }
}
