//! Snapshots of the listings, for comparing the product's output with the reference model.

use std::collections::{BTreeMap, BTreeSet};

use futures::{Stream, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::Value;
use skep_advisories::PackagePattern;
use skep_output::{
    columns::Tabular,
    export::{ExportFormat, RowWriter},
};
use skep_query::{QueryFilter, QueryService};
use skep_store::Store;

use crate::command::{TestCli, parse_json_lines};

const STREAM_COLUMNS: &str = "endpoint_id profile uid";
const LOCATION_COLUMNS: &str = "ecosystem normalized_name version source_file";

const MAX_REPORTED_DIFFERENCES: usize = 5;

/// The compared columns of each listing, in space-separated groups.
const COMPARED_COLUMNS: [(&str, &[&str]); 6] = [
    ("current", &[STREAM_COLUMNS, "record_id", LOCATION_COLUMNS, "run_id last_seen"]),
    ("history", &[STREAM_COLUMNS, LOCATION_COLUMNS, "first_seen last_seen ended_at present"]),
    ("runs", &[STREAM_COLUMNS, "run_id time outcome added removed short roots_changed scanner_changed"]),
    ("findings", &[STREAM_COLUMNS, "record_id catalog_id", LOCATION_COLUMNS, "first_seen last_seen run_id state"]),
    ("endpoints", &[STREAM_COLUMNS, "last_whole_at last_outcome"]),
    ("who", &["endpoint_id ecosystem normalized_name version first_seen last_seen state"]),
];

/// A multiset of rows: the count for each listing name and list of JSON-encoded cells.
#[derive(Debug, Default, PartialEq)]
pub struct ListingSnapshot(BTreeMap<(&'static str, Vec<String>), usize>);

impl ListingSnapshot {
    /// Adds a row. `groups` is an array of arrays that flattens to the cells for the `COMPARED_COLUMNS` of `listing`.
    pub fn add_row(&mut self, listing: &'static str, groups: Value) {
        let cells = groups.as_array().unwrap().iter().flat_map(|group| group.as_array().unwrap());
        *self.0.entry((listing, cells.map(Value::to_string).collect())).or_default() += 1;
    }

    /// Lists the names of all packages with any evidence.
    pub fn list_package_names(&self) -> BTreeSet<String> {
        self.0
            .keys()
            .filter(|(listing, _)| *listing == "who")
            .map(|(_, row)| serde_json::from_str(&row[2]).unwrap())
            .collect()
    }

    /// Asserts that the listings of `cli` have exactly these rows.
    pub fn assert_matches_cli(&self, cli: &TestCli) {
        let mut actual = Self::default();
        for listing in ["current", "history", "runs", "findings", "endpoints"] {
            actual.add_json_rows(listing, cli.query_rows(&[listing]));
        }
        for name in self.list_package_names() {
            actual.add_json_rows("who", cli.query_rows(&["who", "--name", &name]));
        }
        self.compare_with(&actual).unwrap_or_else(|difference| panic!("{difference}"));
    }

    /// Asserts that queries on `store` return exactly these rows. `context` prefixes the failure message.
    pub async fn assert_matches_store(&self, store: &Store, context: &str) {
        self.compare_with_store(store).await.unwrap_or_else(|difference| panic!("{context}\n{difference}"));
    }

    pub async fn compare_with_store(&self, store: &Store) -> Result<(), String> {
        let query_service = QueryService::new(store.clone());
        let filter = QueryFilter::default();
        let mut actual = Self::default();
        actual.add_json_rows("current", export_json_rows(query_service.list_current_records(&filter)).await);
        actual.add_json_rows("history", export_json_rows(query_service.list_history(&filter)).await);
        actual.add_json_rows("runs", export_json_rows(query_service.list_runs(&filter)).await);
        actual.add_json_rows("findings", export_json_rows(query_service.list_findings(&filter, None)).await);
        let endpoints = query_service.list_endpoint_rows(&filter, &Default::default()).await.unwrap();
        actual.add_json_rows("endpoints", export_json_rows(stream::iter(endpoints.into_iter().map(Ok))).await);
        let names = self.list_package_names().into_iter().chain(crate::histories::PACKAGE_NAMES.map(String::from));
        let patterns = names.map(|name| PackagePattern::new(None, Some(&name), Default::default()).unwrap()).collect();
        let exposure_rows = query_service.find_exposures(&patterns, &filter).await.unwrap();
        actual.add_json_rows("who", export_json_rows(stream::iter(exposure_rows.into_iter().map(Ok))).await);
        self.compare_with(&actual)
    }

    fn add_json_rows(&mut self, listing: &'static str, rows: Vec<Value>) {
        let (_, column_groups) = COMPARED_COLUMNS.iter().find(|(name, _)| *name == listing).unwrap();
        let columns = column_groups.join(" ");
        for row in rows.iter().filter(|row| row["state"] != "never_seen") {
            let cells: Vec<Value> = columns.split(' ').map(|column| row.get(column).expect(column).clone()).collect();
            self.add_row(listing, vec![cells].into());
        }
    }

    fn compare_with(&self, actual: &Self) -> Result<(), String> {
        if self == actual {
            return Ok(());
        }
        Err(format!("expected:\n{}\nactual:\n{}", self.format_rows_not_in(actual), actual.format_rows_not_in(self)))
    }

    /// Formats the first few rows whose count is different in `other`.
    fn format_rows_not_in(&self, Self(other): &Self) -> String {
        let differing_rows = self.0.iter().filter(|(row, count)| other.get(row) != Some(count));
        differing_rows
            .take(MAX_REPORTED_DIFFERENCES)
            .map(|((listing, cells), count)| format!("{listing} x{count}: {}", cells.join(" ")))
            .join("\n")
    }
}

async fn export_json_rows<T: Tabular>(rows: impl Stream<Item = skep_store::Result<T>>) -> Vec<Value> {
    let rows: Vec<T> = rows.try_collect().await.unwrap();
    let mut ndjson = Vec::new();
    let mut writer = RowWriter::new(ExportFormat::Ndjson, &mut ndjson).unwrap();
    for row in &rows {
        writer.write_row(row).unwrap();
    }
    writer.finish().unwrap();
    parse_json_lines(str::from_utf8(&ndjson).unwrap())
}
