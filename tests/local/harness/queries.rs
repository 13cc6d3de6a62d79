//! Reads structured results from commands, stores and webhooks.

use std::fs;

use serde_json::Value;
use skep_query::{CoverageRequirements, QueryFilter, QueryService, coverage::CoverageGapKind};
use skep_test_support::{
    command::{CommandOutput, TestCli, parse_json_lines, select_columns},
    memory_store::InMemoryStore,
    webhook::MockWebhook,
};

/// Runs `skep exposure` with `list` on standard input.
pub fn run_exposure(skep: &TestCli, list: &str) -> CommandOutput {
    skep.run_with_stdin(&["exposure", "-"], list)
}

pub fn run_watched_exposure(skep: &TestCli, list_name: &str) -> CommandOutput {
    skep.run(&["exposure", "--watch", list_name])
}

/// Returns the concatenated package names of the rows that match the watched list `list_name`.
pub fn query_matched_names(skep: &TestCli, list_name: &str) -> String {
    let output = skep.run(&["exposure", "--watch", list_name, "--format", "ndjson"]);
    select_output_columns(&output, "normalized_name").concat()
}

/// Returns the cells in the space-separated `columns` for each NDJSON row of `output`, joined by spaces.
pub fn select_output_columns(output: &CommandOutput, columns: &str) -> Vec<String> {
    select_columns(&parse_json_lines(&output.stdout), columns)
}

/// Returns the space-separated `columns` of each row of `skep exposure` with `options`, for `list`.
pub fn query_exposure_columns(skep: &TestCli, options: &[&str], list: &str, columns: &str) -> Vec<String> {
    let args = [&["exposure", "-", "--format", "ndjson"], options].concat();
    select_output_columns(&skep.run_with_stdin(&args, list), columns)
}

/// Runs `skep report --format json` with `args` and `stdin`, and returns the document.
#[track_caller]
pub fn query_report(skep: &TestCli, args: &[&str], stdin: &str) -> Value {
    let output = skep.run_with_stdin(&[&["report", "--format", "json"], args].concat(), stdin).assert_exit_code(0);
    serde_json::from_str(&output.stdout).unwrap()
}

/// Returns the values of the space-separated `keys` in a report's `machines` object, joined by spaces.
#[track_caller]
pub fn query_machine_counts(skep: &TestCli, args: &[&str], stdin: &str, keys: &str) -> String {
    let counts = query_report(skep, args, stdin)["machines"].take();
    select_columns(&[counts], keys).remove(0)
}

/// Returns the `behind` column of `skep status`.
pub fn list_health_issues(skep: &TestCli) -> Vec<String> {
    serde_json::from_value(skep.query_rows(&["status"])[0]["behind"].take()).unwrap()
}

/// Returns the entries of every quarantine file in the store.
pub fn read_quarantine(skep: &TestCli) -> Vec<Value> {
    let files = fs::read_dir(skep.path("data/quarantine")).unwrap();
    files.flat_map(|file| parse_json_lines(&fs::read_to_string(file.unwrap().path()).unwrap())).collect()
}

/// Returns the kind of every coverage gap of every machine in `memory`.
pub async fn list_coverage_gap_kinds(
    memory: &InMemoryStore,
    requirements: &CoverageRequirements,
) -> Vec<CoverageGapKind> {
    let query_service = QueryService::new(memory.to_store());
    let filter = QueryFilter::default();
    let coverage = query_service.compute_fleet_coverage(&filter, requirements).await.unwrap();
    coverage.uncovered_endpoints.into_iter().flat_map(|endpoint| endpoint.gaps).map(|gap| gap.kind).collect()
}

/// Returns the package events that a JSON `webhook` has received since the last call, each as
/// `alert_kind endpoint_id name@version state`.
pub fn take_events(webhook: &MockWebhook) -> Vec<String> {
    let mut events = Vec::new();
    for alert in webhook.take_json_messages() {
        for event in alert["events"].as_array().unwrap() {
            if event["package"].is_null() {
                continue;
            }
            let source = join_values(&[&alert["kind"], &event["machine"]["endpoint_id"], &event["package"]["name"]]);
            let version_and_state = join_values(&[&event["package"]["version"], &event["state"]]);
            events.push(format!("{source}@{version_and_state}"));
        }
    }
    events
}

/// Joins JSON string `values` with spaces.
pub fn join_values(values: &[&Value]) -> String {
    let strings: Vec<&str> = values.iter().map(|value| value.as_str().unwrap()).collect();
    strings.join(" ")
}
