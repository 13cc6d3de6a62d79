//! The Package screen: a package's versions across the fleet, and when each machine had each version.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use askama::Template;
use axum::extract;
use futures::StreamExt;
use itertools::Itertools;
use skep_advisories::{PackagePattern, versions::compute_sort_key};
use skep_output::{
    columns,
    columns::{Column, Tabular},
};
use skep_query::{ExposureRow, QueryFilter, QueryService, StreamRow, exposure::count_endpoints_by_state};
use skep_shared::{State, Text, Time, tables::HistoryItem};
use skep_store::Error;

use crate::console::{
    chart::TimeAxis,
    csv::export_rows,
    filter_links::{FilterLink, build_state_links},
    link::Link,
    page::{PageError, PageResult, render_page},
    pagination::{TablePage, paginate},
    search,
    state::{Console, RowSearchResult},
};

/// A start time and an end time, both inclusive.
type Interval = (Time, Time);

#[derive(Template)]
#[template(path = "package.html")]
struct PackagePage<'a> {
    link: &'a Link,
    machine_count: usize,
    warnings: Vec<String>,
    filter_links: Vec<FilterLink>,
    teams: BTreeSet<Text>,
    versions: TablePage<&'a VersionRow>,
    exposures: TablePage<&'a ExposureRow>,
    /// For each row of `exposures`, the intervals in which promoted runs contained the package.
    promoted_intervals: Vec<Vec<Interval>>,
    axis: TimeAxis,
}

struct VersionRow {
    ecosystem: Text,
    normalized_name: Text,
    version: String,
    machine_counts: BTreeMap<State, usize>,
    first_seen_at: Time,
    last_seen_at: Time,
}

pub async fn show_page(extract::State(console): extract::State<Arc<Console>>, link: Link) -> PageResult {
    let ecosystem = link.get_non_empty("ecosystem");
    let name = link.get("name");
    // In a generated link, `name` is exactly what a scanner sent, but a user may type any query that `skep who`
    // accepts. It is therefore matched both literally and as a query.
    let literal_pattern =
        PackagePattern::new(ecosystem, Some(name), Default::default()).map_err(PageError::invalid_input)?;
    let filter = QueryFilter { splits_by_requested_spec: true, ..console.build_team_filter(&link).await? };
    let RowSearchResult { rows: mut all_rows, mut warnings } =
        console.search_rows(name, ecosystem, vec![literal_pattern], filter).await?;
    all_rows.sort_by(compare_versions);
    console.populate_paths_for_filters(&link, &mut all_rows).await?;

    let versions =
        all_rows.chunk_by(|left, right| compare_versions(left, right).is_eq()).map(VersionRow::from_rows).collect_vec();
    let search_matches = all_rows
        .iter()
        .filter(|row| link.get_non_empty("version").is_none_or(|version| row.matched_version() == version))
        .filter(|row| search::matches_row(link.get("find"), row))
        .collect_vec();
    let rows = search_matches
        .iter()
        .copied()
        .filter(|row| link.matches_filter("state", row.state.into_str()))
        .sorted_by_key(|row| (&row.evidence.hostname, &row.endpoint_id, row.evidence.first_seen_at))
        .collect_vec();
    if link.requests_csv("versions") {
        return export_rows("versions", &versions);
    }
    if link.requests_csv("rows") {
        return export_rows("rows", rows);
    }

    let exposures = paginate(&link, "rows", rows);
    let history = load_history(&console.query_service, &exposures.rows, &mut warnings).await?;
    let promoted_intervals = exposures.rows.iter().map(|row| compute_promoted_intervals(row, &history)).collect();
    render_page(&PackagePage {
        link: &link,
        warnings,
        filter_links: build_state_links(&link, "rows", search_matches.iter().map(|row| row.state)),
        teams: console.list_teams().await?,
        machine_count: all_rows.iter().map(|row| &row.endpoint_id).unique().count(),
        versions: paginate(&link, "versions", &versions),
        exposures,
        promoted_intervals,
        axis: TimeAxis::from_times(
            all_rows.iter().flat_map(|row| [row.evidence.first_seen_at, row.evidence.last_seen_at]),
        ),
    })
}

/// Orders rows by package, and then by version with the newest first.
fn compare_versions(left: &ExposureRow, right: &ExposureRow) -> Ordering {
    let package_order = (&left.ecosystem, &left.normalized_name).cmp(&(&right.ecosystem, &right.normalized_name));
    package_order
        .then_with(|| compute_sort_key(&right.matched_version()).cmp(&compute_sort_key(&left.matched_version())))
}

/// Loads the history of the packages in `rows`, on those rows' machines. A corrupt stream adds a line to `warnings`.
async fn load_history(
    query_service: &QueryService,
    rows: &[&ExposureRow],
    warnings: &mut Vec<String>,
) -> skep_store::Result<Vec<StreamRow<HistoryItem>>> {
    let mut history = Vec::new();
    let package_names = rows.iter().map(|row| &row.normalized_name).unique().collect_vec();
    for name in package_names {
        let endpoint_ids =
            rows.iter().filter(|row| row.normalized_name == name).map(|row| row.endpoint_id.clone()).collect();
        let filter = QueryFilter {
            endpoint_ids: Some(endpoint_ids),
            package: PackagePattern { name: Some(name.clone()), ..PackagePattern::default() },
            ..QueryFilter::default()
        };
        let mut listing = query_service.list_history(&filter);
        while let Some(result) = listing.next().await {
            match result {
                Ok(span) => history.push(span),
                Err(error @ Error::Corrupt { .. }) => {
                    warnings.push(format!("A machine's bar is missing its scans: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(history)
}

/// Returns the sorted, disjoint intervals in which promoted runs contained the package of `row`.
fn compute_promoted_intervals(row: &ExposureRow, history: &[StreamRow<HistoryItem>]) -> Vec<Interval> {
    let mut intervals = Vec::new();
    for span in history {
        if span.stream.endpoint_id != row.endpoint_id || span.item.location.package() != row.package() {
            continue;
        }
        // A span covers a location under all of its requested specs, so it is clipped to the row's own interval.
        let start = span.item.first_seen.max(row.evidence.first_seen_at);
        let end = span.item.last_seen(&span.status).min(row.evidence.last_seen_at);
        if start <= end {
            intervals.push((start, end));
        }
    }
    intervals.sort();
    intervals.into_iter().coalesce(merge_if_overlapping).collect()
}

fn merge_if_overlapping(earlier: Interval, later: Interval) -> Result<Interval, (Interval, Interval)> {
    let (earlier_start, earlier_end) = earlier;
    let (later_start, later_end) = later;
    if later_start <= earlier_end { Ok((earlier_start, earlier_end.max(later_end))) } else { Err((earlier, later)) }
}

/// Returns the intervals before and after `promoted_intervals` in which `row` has only other evidence.
fn compute_other_evidence_intervals(row: &ExposureRow, promoted_intervals: &[Interval]) -> [Interval; 2] {
    let last_seen_at = row.evidence.last_seen_at;
    let promoted_start = promoted_intervals.first().map_or(last_seen_at, |&(start, _)| start);
    let promoted_end = promoted_intervals.last().map_or(last_seen_at, |&(_, end)| end);
    [(row.evidence.first_seen_at, promoted_start), (promoted_end, last_seen_at)]
}

impl VersionRow {
    /// `rows` must be non-empty, and all of one package version.
    fn from_rows(rows: &[ExposureRow]) -> Self {
        let first_row = &rows[0];
        Self {
            ecosystem: first_row.ecosystem.clone(),
            normalized_name: first_row.normalized_name.clone(),
            version: first_row.matched_version(),
            machine_counts: count_endpoints_by_state(rows),
            first_seen_at: rows.iter().map(|row| row.evidence.first_seen_at).min().unwrap_or_default(),
            last_seen_at: rows.iter().map(|row| row.evidence.last_seen_at).max().unwrap_or_default(),
        }
    }
}

impl Tabular for VersionRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "ecosystem": &row.ecosystem,
            "normalized_name": &row.normalized_name,
            "version": &*row.version,
            "machines": row.machine_counts.values().sum::<usize>() as u64,
            "first_seen": row.first_seen_at,
            "last_seen": row.last_seen_at,
        )
    }
}
