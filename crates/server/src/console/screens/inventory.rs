//! The Inventory screen: the fleet's packages, as `skep packages` lists them.

use std::{collections::BTreeSet, sync::Arc};

use askama::Template;
use axum::extract::State;
use futures::future::try_join_all;
use skep_output::messages::format_package_result;
use skep_query::{FleetPackage, PackageQuery, time_parse};
use skep_shared::Text;

use crate::console::{
    csv::export_rows,
    filter_links::FilterLink,
    link::Link,
    page::{PageError, PageResult, render_page},
    pagination::{TablePage, paginate},
    state::Console,
};

/// The query parameter and label of each checkbox.
const CHECKBOXES: [(&str, &str); 4] = [
    ("rare", "rare"),
    ("scripts", "with install scripts"),
    ("gone", "include removed packages"),
    ("by_version", "by version"),
];

#[derive(Template)]
#[template(path = "inventory.html")]
struct InventoryPage<'a> {
    link: &'a Link,
    teams: BTreeSet<Text>,
    ecosystems: BTreeSet<Text>,
    /// The filter bar requires this, but a fleet-wide package has no state to filter by.
    filter_links: [FilterLink; 0],
    summary_lines: Vec<String>,
    /// The parse error of the `new_since` parameter.
    time_error: Option<String>,
    packages: TablePage<&'a FleetPackage>,
}

pub async fn show_page(State(console): State<Arc<Console>>, link: Link) -> PageResult {
    let query_service = &console.query_service;
    let (new_since, time_error) = match link.get_non_empty("new_since").map(time_parse::parse_time).transpose() {
        Ok(time) => (time, None),
        Err(error) => (None, Some(error.to_string())),
    };
    let ecosystem_names = link.get("ecosystem").split(',').filter(|name| !name.is_empty());
    let ecosystem_lookups = ecosystem_names.map(|name| query_service.resolve_ecosystem(name));
    let query = PackageQuery {
        endpoint_ids: console.build_team_filter(&link).await?.endpoint_ids,
        ecosystems: try_join_all(ecosystem_lookups).await?,
        search_term: link.get("find").into(),
        new_since,
        only_rare: link.has("rare"),
        only_with_scripts: link.has("scripts"),
        includes_removed: link.has("gone"),
        groups_by_version: link.has("by_version"),
    };
    let result = query_service.run_package_query(&query).await?;

    if link.requests_csv("packages") {
        // Unlike the page, a CSV file cannot warn that `new_since` was ignored.
        return match time_error {
            Some(message) => Err(PageError::InvalidInput(message)),
            None => export_rows("packages", &result.rows),
        };
    }

    let mut ecosystems = query_service.list_scanned_ecosystems().await?;
    if let Some(selected_ecosystems) = link.get_non_empty("ecosystem") {
        ecosystems.insert(selected_ecosystems.into());
    }
    render_page(&InventoryPage {
        link: &link,
        teams: console.list_teams().await?,
        ecosystems,
        filter_links: [],
        summary_lines: format_package_result(&result),
        time_error,
        packages: paginate(&link, "packages", &result.rows),
    })
}
