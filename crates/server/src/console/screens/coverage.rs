//! The Coverage screen: each machine's coverage status, and scan statistics.
//!
//! The Machines screen is the same table without the statistics, sorted by hostname instead of by status.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc, time::Duration};

use askama::Template;
use axum::extract::State;
use itertools::Itertools;
use skep_query::{CoverageStatus, EndpointCoverage};
use skep_shared::{Text, tables::Freshness};
use skep_store::HealthIssue;
use strum::VariantArray;

use crate::console::{
    commands::Commands,
    csv::export_rows,
    filter_links::{FilterLink, build_filter_links},
    link::Link,
    page::{PageResult, render_page},
    pagination::{TablePage, paginate},
    search,
    state::Console,
};

const MAX_SCANNER_VERSIONS: usize = 6;

#[derive(Template)]
#[template(path = "coverage.html")]
struct CoveragePage<'a> {
    link: &'a Link,
    commands: &'a Commands,
    is_machines_screen: bool,
    teams: BTreeSet<Text>,
    /// The team's machines, before the `find` and `state` filters.
    all_machines: &'a [EndpointCoverage],
    health_issues: Vec<HealthIssue>,
    filter_links: Vec<FilterLink>,
    timeout_percentage: u64,
    scanner_version_counts: Vec<(&'a Text, usize)>,
    machines: TablePage<&'a EndpointCoverage>,
}

pub async fn show_page(State(console): State<Arc<Console>>, link: Link) -> PageResult {
    let query_service = &console.query_service;
    let health_issues = query_service.list_health_issues(Duration::ZERO).await?;
    let filter = console.build_team_filter(&link).await?;
    let mut all_machines = query_service.list_endpoint_coverage(&filter, &console.coverage_requirements()).await?;

    let is_machines_screen = link.path == "/machines";
    if is_machines_screen {
        all_machines.sort_by_cached_key(|machine| machine.hostname().to_lowercase());
    } else {
        all_machines.sort_by_cached_key(|machine| (machine.coverage_status, machine.hostname().to_lowercase()));
    }

    let search_matches =
        all_machines.iter().filter(|machine| search::matches_machine(link.get("find"), machine)).collect_vec();
    let machines = search_matches
        .iter()
        .copied()
        .filter(|machine| link.matches_filter("state", machine.coverage_status.into_str()))
        .collect_vec();
    if link.requests_csv("machines") {
        return export_rows("machines", machines);
    }

    let status_counts = CoverageStatus::VARIANTS
        .iter()
        .map(|&status| (status.into_str(), count_with_status(search_matches.iter().copied(), status)));
    render_page(&CoveragePage {
        link: &link,
        commands: &console.commands,
        is_machines_screen,
        teams: console.list_teams().await?,
        all_machines: &all_machines,
        health_issues,
        filter_links: build_filter_links(&link, "machines", status_counts),
        timeout_percentage: compute_timeout_percentage(&all_machines),
        scanner_version_counts: count_scanner_versions(&all_machines),
        machines: paginate(&link, "machines", machines),
    })
}

impl CoveragePage<'_> {
    fn count_machines(&self, status: CoverageStatus) -> usize {
        count_with_status(self.all_machines, status)
    }
}

fn count_with_status<'a>(machines: impl IntoIterator<Item = &'a EndpointCoverage>, status: CoverageStatus) -> usize {
    machines.into_iter().filter(|machine| machine.coverage_status == status).count()
}

/// Returns the rounded percentage of recent runs that timed out, over all streams that are not retired.
fn compute_timeout_percentage(machines: &[EndpointCoverage]) -> u64 {
    let mut run_count = 0;
    let mut timeout_count = 0;
    for stream in machines.iter().flat_map(|machine| &machine.streams) {
        if stream.item != Freshness::Retired {
            run_count += stream.status.recent_run_count;
            timeout_count += stream.status.recent_timeout_count;
        }
    }
    (timeout_count * 100 + run_count / 2) / run_count.max(1)
}

/// Returns the most common scanner versions with their machine counts. Retired machines are excluded.
fn count_scanner_versions(machines: &[EndpointCoverage]) -> Vec<(&Text, usize)> {
    machines
        .iter()
        .filter(|machine| machine.coverage_status != CoverageStatus::Retired)
        .filter_map(EndpointCoverage::newest_status)
        .counts_by(|status| &status.scan.scanner_version)
        .into_iter()
        .sorted_by_key(|&(version, machine_count)| (Reverse(machine_count), version))
        .take(MAX_SCANNER_VERSIONS)
        .collect()
}
