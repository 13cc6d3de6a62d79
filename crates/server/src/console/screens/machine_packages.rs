//! The packages tab of the Machine screen.
//!
//! It lists the packages that the machine has now, or had at the time `as_of`. With a search term, it also lists the
//! matching exposure rows, as `skep who` does.

use std::collections::BTreeSet;

use askama::Template;
use futures::TryStreamExt;
use itertools::Itertools;
use jiff::Timestamp;
use skep_advisories::PackagePattern;
use skep_query::{ExposureRow, QueryFilter, QueryService, RunDiff, StreamRow, time_parse};
use skep_shared::{Location, Outcome, StreamId, Text, Time, tables::HistoryItem};
use skep_store::Error;

use crate::console::{
    csv::export_rows,
    filter_links::{FilterLink, build_state_links},
    link::Link,
    page::{PageResult, render_html},
    pagination::{TablePage, paginate},
    search,
    state::{Console, RowSearchResult},
};

/// The maximum number of package names that a substring search looks up.
const MAX_SEARCHED_NAMES: usize = 200;

/// The filter bar of a single machine has no team selector.
const NO_TEAMS: [Text; 0] = [];

type RunRow = StreamRow<RunDiff>;

pub struct MachinePackages<'a> {
    link: &'a Link,
    /// The machine's runs, the newest first.
    runs: &'a [RunRow],
    as_of: Option<Time>,
    /// The parse error of the `as_of` parameter.
    time_error: Option<String>,
    /// The rows that match the search term, except those first seen after `as_of`.
    rows: Vec<ExposureRow>,
    /// The reasons why `rows` may be incomplete.
    warnings: Vec<String>,
    /// The spans that match the search term. With `as_of` or without a search term, only those present at that time.
    spans: Vec<PackageSpan>,
    filter_links: Vec<FilterLink>,
}

/// An interval in which a package was present at one location.
struct PackageSpan {
    history: StreamRow<HistoryItem>,
    /// Empty unless the span covers only one requested spec of the package.
    requested_spec: Text,
}

/// The promoted run from which a stream's listed packages come.
struct SourceRun<'a> {
    promoted: &'a RunRow,
    /// The stream's newest run up to `as_of`, if it is later than `promoted`.
    later_incomplete: Option<&'a RunRow>,
}

#[derive(Template)]
#[template(path = "machine_packages.html")]
struct PackagesTab<'a> {
    link: &'a Link,
    packages: &'a MachinePackages<'a>,
    exposures: TablePage<&'a ExposureRow>,
    spans: TablePage<&'a PackageSpan>,
}

impl<'a> MachinePackages<'a> {
    pub async fn load(console: &Console, link: &'a Link, runs: &'a [RunRow]) -> PageResult<Self> {
        let filter = QueryFilter::for_endpoint(link.get("id").into());
        let search_term = link.get("find");
        let (as_of, time_error) = match link.get_non_empty("as_of").map(time_parse::parse_as_of_time).transpose() {
            Ok(time) => (time, None),
            Err(error) => (None, Some(error.to_string())),
        };

        let mut search_result = RowSearchResult::default();
        if !search_term.is_empty() {
            search_result = search_packages(console, &filter, search_term).await?;
            if !link.has("csv") {
                console.query_service.populate_all_paths(&mut search_result.rows).await?;
            }
        }
        let RowSearchResult { mut rows, warnings } = search_result;
        rows.retain(|row| as_of.is_none_or(|time| row.evidence.first_seen_at <= time));

        let mut spans = load_spans(&console.query_service, &filter, &rows, search_term).await?;
        if as_of.is_some() || search_term.is_empty() {
            let time = as_of.unwrap_or(Time(Timestamp::MAX));
            spans.retain(|span| span.history.item.is_present_at(time, &span.history.status));
        }

        let filter_links = build_state_links(link, "rows", rows.iter().map(|row| row.state));
        rows.retain(|row| link.matches_filter("state", row.state.into_str()));
        Ok(Self { link, runs, as_of, time_error, rows, warnings, spans, filter_links })
    }

    /// Returns `None` unless the `csv` parameter names a table of this tab.
    pub fn export_requested_csv(&self) -> Option<PageResult> {
        match self.link.get("csv") {
            "rows" => Some(export_rows("rows", &self.rows)),
            "packages" => Some(export_rows("packages", self.spans.iter().map(|span| &span.history))),
            _ => None,
        }
    }

    pub fn render_tab(&self) -> skep_store::Result<String> {
        render_html(&PackagesTab {
            link: self.link,
            packages: self,
            exposures: paginate(self.link, "rows", &self.rows),
            spans: paginate(self.link, "packages", &self.spans),
        })
    }

    /// Returns the newest promoted run up to `as_of` of each stream that has a recurring profile.
    fn find_source_runs(&self) -> Vec<SourceRun<'a>> {
        let runs = self.runs.iter().filter(|row| self.as_of.is_none_or(|time| row.item.run.key.time <= time));
        let promoted_runs = runs
            .clone()
            .filter(|row| row.item.run.outcome == Outcome::Promoted && row.stream.profile.is_recurring())
            .unique_by(|row| &row.stream);
        let mut source_runs = Vec::new();
        for promoted in promoted_runs {
            let newest_run = runs.clone().find(|row| row.stream == promoted.stream && row.item.run.outcome.is_scan());
            let later_incomplete = newest_run.filter(|row| row.item.run.key > promoted.item.run.key);
            source_runs.push(SourceRun { promoted, later_incomplete });
        }
        source_runs
    }

    /// Builds a link to the promoted run of `stream_id` at `time`.
    fn build_run_link(&self, stream_id: &StreamId, time: &Time) -> Link {
        let promoted_run = self.runs.iter().find(|row| {
            *row.stream == *stream_id && row.item.run.key.time == *time && row.item.run.outcome == Outcome::Promoted
        });
        Link::for_run(&stream_id.endpoint_id, promoted_run.map_or("", |row| &row.item.run.key.run_id))
    }
}

/// Finds the rows that match `search_term` as a query, or as a substring of a package name or path.
async fn search_packages(console: &Console, filter: &QueryFilter, search_term: &str) -> PageResult<RowSearchResult> {
    let matches_location =
        |location: &Location| search::matches_any(search_term, [&*location.source_file, &location.normalized_name]);
    let (names, corruption_error) =
        match console.query_service.list_package_names_by_location(filter, matches_location).await {
            Ok(names) => (names, None),
            Err(error @ Error::Corrupt { .. }) => (BTreeSet::new(), Some(error)),
            Err(error) => return Err(error.into()),
        };
    let has_more_names = names.len() > MAX_SEARCHED_NAMES;
    let patterns = names
        .into_iter()
        .take(MAX_SEARCHED_NAMES)
        .map(|name| PackagePattern { name: Some(name), ..PackagePattern::default() })
        .collect();

    let mut result = console.search_rows(search_term, None, patterns, filter.clone()).await?;
    if has_more_names {
        result.warnings.push("Too many packages match to show all. Type more.".into());
    }
    if let Some(error) = corruption_error {
        result.warnings.push(format!("Only an exact name can be looked up: {error}"));
    }
    Ok(result)
}

/// Loads the spans of the packages in `rows`, and of the locations whose path matches `search_term`.
///
/// If a location has spans for a row's requested specs, they replace the location's overall spans.
async fn load_spans(
    query_service: &QueryService,
    filter: &QueryFilter,
    rows: &[ExposureRow],
    search_term: &str,
) -> skep_store::Result<Vec<PackageSpan>> {
    let mut spans = load_requested_spec_spans(query_service, filter, rows).await?;
    let row_packages: BTreeSet<_> = rows.iter().map(|row| row.package().into_owned()).collect();
    let mut location_history: Vec<StreamRow<HistoryItem>> = query_service.list_history(filter).try_collect().await?;
    location_history.retain(|history| {
        let location = &history.item.location;
        let is_selected = row_packages.contains(&location.package().into_owned())
            || search::matches_any(search_term, [location.source_file.as_str()]);
        is_selected && spans.iter().all(|span| span.history.item.location != *location)
    });
    spans.extend(location_history.into_iter().map(|history| PackageSpan { history, requested_spec: Text::default() }));
    Ok(spans)
}

/// Loads a span for each requested spec that a row in `rows` matched, sorted by location and time.
async fn load_requested_spec_spans(
    query_service: &QueryService,
    filter: &QueryFilter,
    rows: &[ExposureRow],
) -> skep_store::Result<Vec<PackageSpan>> {
    if rows.iter().all(|row| row.matching.requested_specs.is_empty()) {
        return Ok(Vec::new());
    }
    let spec_history = match query_service.list_history_by_requested_spec(filter).await {
        Ok(spec_history) => spec_history,
        // The page already reports the corruption, and falls back to the locations' overall spans.
        Err(Error::Corrupt { .. }) => return Ok(Vec::new()),
        Err(error) => return Err(error),
    };
    let mut spans = Vec::new();
    for spec_row in &spec_history {
        let (requested_spec, item) = &spec_row.item;
        let is_matched = rows.iter().any(|row| {
            row.package() == item.location.package() && row.matching.requested_specs.contains(requested_spec)
        });
        if is_matched {
            spans.push(PackageSpan {
                history: spec_row.with_item(item.clone()),
                requested_spec: requested_spec.clone(),
            });
        }
    }
    spans.sort_by_key(|span| (span.history.item.location.clone(), span.history.item.first_seen));
    Ok(spans)
}
