//! The Run screen: the changes between one run and the previous promoted run of its stream.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use foldhash::HashMap;
use itertools::Itertools;
use skep_output::{
    columns,
    columns::{Column, Tabular},
};
use skep_query::{QueryFilter, RunDiff, StreamRow};
use skep_shared::{
    projection::{ChangeCause, RunChange},
    run::RunKey,
    tables::RunItem,
};

use crate::console::{
    csv::export_rows,
    link::Link,
    page::{PageError, PageResult, render_page},
    pagination::{TablePage, paginate},
    state::Console,
};

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage<'a> {
    run: &'a StreamRow<RunItem>,
    /// The key of the previous promoted run.
    previous_run_key: Option<RunKey>,
    changes: TablePage<&'a ChangeRow>,
}

struct ChangeRow {
    change: RunChange,
    /// `None` where `skep changes` gives no cause: for a first run, a finding or a pinned version.
    cause: Option<ChangeCause>,
}

pub async fn show_page(State(console): State<Arc<Console>>, link: Link) -> PageResult {
    let query_service = &console.query_service;
    let run_id = link.get("run");
    let mut filter = QueryFilter::for_endpoint(link.get("id").into());
    let (diffs, mut stream_errors) = query_service.list_run_diffs(&filter, |_, run| *run.key.run_id == *run_id).await?;
    let Some(diff) = diffs.into_iter().find(|diff| *diff.item.run.key.run_id == *run_id) else {
        // If a stream could not be loaded, the run may exist in that stream.
        return Err(match stream_errors.pop() {
            Some(error) => PageError::Store(error),
            None => PageError::NotFound("That machine has no such run.".into()),
        });
    };
    let run = diff.with_item(diff.item.run.clone());
    let RunDiff { previous_run_key, changes, .. } = diff.item;

    let mut events = Vec::new();
    if let Some(previous_run_key) = &previous_run_key
        && stream_errors.is_empty()
    {
        filter.profile = Some(run.stream.profile.to_string());
        let run_ids = [&previous_run_key.run_id, run_id];
        events = query_service.list_changes_between_runs(&filter, run_ids).await?.unwrap_or_default();
    }
    let causes_by_location: HashMap<_, _> =
        events.iter().map(|event| (&event.item.difference.location, event.item.difference.cause)).collect();
    let rows = changes
        .into_iter()
        .map(|change| ChangeRow { cause: causes_by_location.get(&change.location).copied(), change })
        .sorted_by_key(|row| (row.cause, row.change.location.clone()))
        .collect_vec();

    if link.requests_csv("changes") {
        return export_rows("changes", &rows);
    }
    render_page(&RunPage { run: &run, previous_run_key, changes: paginate(&link, "changes", &rows) })
}

impl Tabular for ChangeRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "change": if row.change.is_added { "added" } else { "removed" },
            "ecosystem": &row.change.location.ecosystem,
            "normalized_name": &row.change.location.normalized_name,
            "version": &row.change.location.version,
            "requested_spec": &row.change.requested_spec,
            "source_file": &row.change.location.source_file,
            "cause": row.cause.map(|cause| cause.into_str()),
            "catalog_id": &row.change.catalog_id,
        )
    }
}
