//! Tests the evidence that a package manager has downloaded a package into its cache.

use serde_json::{Value, json};
use skep_test_support::{
    command::TestCli,
    scan_builder::{ScanBuilder, build_cache_entry, build_package, merge_json, scans_to_ndjson, timestamp_at_hour},
    webhook::MockWebhook,
};

use crate::harness::{
    assertions::assert_contains_all,
    fixtures::{create_cli_with_scans, create_cli_with_watched_list},
    queries::{query_exposure_columns, query_machine_counts, run_exposure, run_watched_exposure, take_events},
};

const SPEC: &str = "fern-pad@1.2.3";
const SIGHTED_EVENT: &str = "scan DEV-1 fern-pad@1.2.3 sighted";
const NO_EVENTS: [&str; 0] = [];

fn build_scan(hour: i64) -> ScanBuilder {
    ScanBuilder::at_hour(hour, &["moss@1.0.0"]).with_collector_scope(json!({}))
}

fn build_scan_with_entry(hour: i64, download_hour: Option<i64>) -> ScanBuilder {
    build_scan(hour).with_package(build_cache_entry(SPEC, download_hour.map(timestamp_at_hour)))
}

fn build_report_with_entry(hour: i64, download_hour: Option<i64>) -> ScanBuilder {
    let entry = build_cache_entry(SPEC, download_hour.map(timestamp_at_hour));
    ScanBuilder::at_hour(hour, &[]).with_package(entry).into_change_report()
}

fn build_record(source_type: &str, source_file: &str) -> Value {
    merge_json(build_package(&format!("{SPEC} in {source_file}")), json!({"source_type": source_type}))
}

fn create_store(scans: &[ScanBuilder]) -> TestCli {
    create_cli_with_scans(&scans_to_ndjson(scans))
}

fn create_watching_store(scans: &[ScanBuilder]) -> (TestCli, MockWebhook) {
    create_cli_with_watched_list(SPEC, &scans_to_ndjson(scans))
}

fn create_resolved_store(download_hour: Option<i64>) -> (TestCli, MockWebhook) {
    let (skep, webhook) = create_watching_store(&[build_scan_with_entry(1, download_hour)]);
    skep.run(&["resolve", "--watch", "worm", "--endpoint", "DEV-1", "--why", "tokens rotated"]).assert_exit_code(0);
    (skep, webhook)
}

fn query_columns(skep: &TestCli, columns: &str) -> Vec<String> {
    query_exposure_columns(skep, &[], SPEC, columns)
}

/// Returns the `during` column for the window from hour 10 to hour 12.
fn query_window_presence(scans: &[ScanBuilder]) -> String {
    let window = format!("{}..{}", timestamp_at_hour(10), timestamp_at_hour(12));
    query_exposure_columns(&create_store(scans), &["--during", &window], SPEC, "during").concat()
}

#[test]
fn cache_entry_opens_a_sighted_row_and_alerts() {
    let (skep, webhook) = create_watching_store(&[build_scan(1)]);
    skep.ingest(&build_scan_with_entry(2, None).to_ndjson());
    assert_eq!(take_events(&webhook), [SIGHTED_EVENT]);
    assert_eq!(query_columns(&skep, "state evidence open"), [r#"sighted ["cached"] true"#]);
    run_exposure(&skep, SPEC).assert_exit_code(1);
}

#[test]
fn cache_entry_is_in_history_but_not_in_current_state() {
    let skep = create_store(&[build_scan(1), build_scan_with_entry(2, None)]);
    assert_eq!(skep.query_columns(&["current"], "normalized_name"), ["moss"]);
    assert_eq!(skep.query_columns(&["runs"], "added removed"), ["1 0", "0 0"]);
    assert!(skep.query_rows(&["changes", "--since", "2026-01-01"]).is_empty());
    assert!(!skep.run(&["sbom", "DEV-1"]).stdout.contains("fern-pad"));
    let history = skep.query_rows(&["history", "--name", "fern-pad"]);
    assert_eq!((history.len(), &history[0]["present"]), (1, &Value::Null));
}

#[test]
fn evidence_kind_follows_the_source_type_and_the_layout() {
    let cases = [
        ("pnpm-store", "/code/store/v11/index.db", "cached"),
        ("pypi-dist-info", "/code/w/archive-v0/Zk3xQ9mPa1LrT7vB/fern_pad-1.2.3.dist-info/METADATA", "cached"),
        ("pypi-dist-info", "/code/archive-v1/lambda/fern_pad-1.2.3.dist-info/METADATA", "installed"),
        ("npm-node_modules", "/code/sdk/v2/npm-client-1.4.0/node_modules/fern-pad/package.json", "installed"),
        ("npm-lockfile", "/code/archive-v1/Billing-Service-2023/package-lock.json", "locked"),
        ("pypi-dist-info", "/code/uv/archive-v0/a1/lib/site-packages/fern_pad-1.2.3.dist-info/METADATA", "installed"),
        ("npm-node_modules", "/code/y/v6/npm-fern-pad-1.2.3-0f-integrity/node_modules/fern-pad/package.json", "cached"),
        ("uv-lock", "/code/app/uv.lock", "locked"),
        ("yarn-lockfile", "/code/bun/moss@1.0.0@@@1/yarn.lock", "bundled"),
    ];
    for (source_type, source_file, expected) in cases {
        let skep = create_store(&[build_scan(1).with_package(build_record(source_type, source_file))]);
        assert_eq!(query_columns(&skep, "evidence"), [json!([expected]).to_string()], "{source_file}");
    }
}

#[test]
fn cached_machines_are_counted_apart_from_installed_ones() {
    let installed = build_record("npm-node_modules", "/code/app/node_modules/fern-pad/package.json");
    let other_scan = build_scan_with_entry(2, None).with_device_id("DEV-2").with_package(installed);
    let skep = create_store(&[build_scan_with_entry(1, None), other_scan]);
    let keys = "installed cached locked_only has_it_now may_still_have_it only_in_cache_now";
    assert_eq!(query_machine_counts(&skep, &["-"], SPEC, keys), "1 1 0 1 0 1");
    assert_eq!(skep.query_columns(&["packages", "--name", "fern-pad"], "machines machines_cached"), ["1 1"]);
}

#[test]
fn first_seen_is_the_download_time_unless_that_is_in_the_future() {
    for (download_hour, expected_hour) in [(-500, -500), (900, 5)] {
        let skep = create_store(&[build_scan_with_entry(5, Some(download_hour))]);
        assert_eq!(query_columns(&skep, "first_seen"), [format!("{:.9}", timestamp_at_hour(expected_hour))]);
    }
}

#[test]
fn records_that_differ_only_in_download_time_get_different_computed_ids() {
    let scan = build_scan_with_entry(5, Some(1)).with_package(build_cache_entry(SPEC, Some(timestamp_at_hour(2))));
    let records = scan.build_records().into_iter().map(|record| merge_json(record, json!({"record_id": null})));
    let skep = create_cli_with_scans(&records.map(|record| format!("{record}\n")).collect::<String>());
    assert_eq!(skep.query_columns(&["runs"], "outcome packages_landed"), ["promoted 3"]);
}

#[test]
fn invalid_optional_fields_count_as_absent() {
    for value in [json!("yesterday"), json!(-1.5), json!({"a": []})] {
        let fields = json!({"download_time": value, "package_source": value});
        let skep = create_store(&[build_scan(5).with_package(merge_json(build_cache_entry(SPEC, None), fields))]);
        assert_eq!(query_columns(&skep, "first_seen package_sources"), [format!("{:.9} []", timestamp_at_hour(5))]);
    }
}

#[test]
fn download_time_decides_presence_in_a_window() {
    for (download_hour, expected) in [(11, "seen"), (14, "no"), (3, "maybe")] {
        let scans = [build_scan(1), build_scan(5), build_scan(13), build_scan_with_entry(20, Some(download_hour))];
        assert_eq!(query_window_presence(&scans), expected, "{download_hour}");
    }
}

#[test]
fn entry_without_a_time_may_be_of_any_age_until_a_scan_of_its_cache_lacks_it() {
    let scan_without_collectors = ScanBuilder::at_hour(13, &["moss@1.0.0"]).with_scope(json!({}));
    assert_eq!(query_window_presence(&[build_scan_with_entry(20, None)]), "maybe");
    assert_eq!(query_window_presence(&[scan_without_collectors, build_scan_with_entry(20, None)]), "maybe");
    assert_eq!(query_window_presence(&[build_scan(13), build_scan_with_entry(20, None)]), "no");
}

#[test]
fn entry_that_left_its_cache_is_removed_after_two_scans() {
    let skep = create_store(&[build_scan_with_entry(1, None), build_scan(2)]);
    assert_eq!(query_columns(&skep, "state"), ["unconfirmed"]);
    skep.ingest(&build_scan(3).to_ndjson());
    assert_eq!(query_columns(&skep, "state"), ["removed"]);
}

#[test]
fn resolved_entry_stays_resolved_while_it_remains_in_its_cache() {
    for download_hour in [None, Some(0)] {
        let (skep, webhook) = create_resolved_store(download_hour);
        skep.ingest(&scans_to_ndjson(&[
            build_scan_with_entry(2, download_hour),
            build_scan(3).with_collector_scope(json!({"left_out": ["/code/.npm"]})),
            build_scan(4).with_skipped_path("/code/.npm"),
            build_scan_with_entry(5, download_hour).timed_out(),
            build_scan_with_entry(6, download_hour),
        ]));
        assert_eq!(query_columns(&skep, "state"), ["resolved"]);
        assert_eq!(take_events(&webhook), NO_EVENTS);
    }
}

#[test]
fn later_download_reopens_a_resolved_row() {
    let (skep, webhook) = create_resolved_store(Some(0));
    skep.ingest(&build_report_with_entry(3, Some(2)).to_ndjson());
    assert_eq!(take_events(&webhook), [SIGHTED_EVENT]);
    run_watched_exposure(&skep, "worm").assert_exit_code(1);
}

#[test]
fn change_report_with_an_undated_entry_reopens_a_resolved_row_and_alerts_once() {
    let (skep, webhook) = create_resolved_store(None);
    skep.ingest(&build_report_with_entry(3, None).to_ndjson());
    skep.ingest(&build_scan_with_entry(4, None).to_ndjson());
    assert_eq!(take_events(&webhook), [SIGHTED_EVENT]);
    run_watched_exposure(&skep, "worm").assert_exit_code(1);
}

#[test]
fn first_report_of_a_download_from_before_the_resolution_raises_no_alert() {
    let (skep, webhook) = create_watching_store(&[build_scan(1).with_package(build_package(SPEC)), build_scan(2)]);
    skep.run(&["resolve", "--watch", "worm", "--endpoint", "DEV-1", "--why", "tokens rotated"]).assert_exit_code(0);
    skep.ingest(&build_scan_with_entry(3, Some(0)).to_ndjson());
    assert_eq!(query_columns(&skep, "state"), ["resolved"]);
    assert_eq!(take_events(&webhook), NO_EVENTS);
}

#[test]
fn entry_that_returns_to_its_cache_reopens_a_resolved_row() {
    let (skep, webhook) = create_resolved_store(None);
    skep.ingest(&build_scan(2).to_ndjson());
    assert_eq!(take_events(&webhook), NO_EVENTS);
    skep.ingest(&build_scan_with_entry(3, None).to_ndjson());
    assert_eq!(take_events(&webhook), [SIGHTED_EVENT]);
}

#[test]
fn later_download_alerts_once_for_an_open_row() {
    let (skep, webhook) = create_watching_store(&[build_scan_with_entry(1, Some(0))]);
    skep.ingest(&build_report_with_entry(3, Some(2)).to_ndjson());
    assert_eq!(take_events(&webhook), [SIGHTED_EVENT]);
    skep.ingest(&build_scan_with_entry(4, Some(2)).to_ndjson());
    assert_eq!(take_events(&webhook), NO_EVENTS);
}

#[test]
fn alert_follows_the_order_locked_cached_installed() {
    let locked = build_package(SPEC);
    let installed = build_record("npm-node_modules", "/code/app/node_modules/fern-pad/package.json");
    let (skep, webhook) = create_watching_store(&[build_scan(1).with_package(locked.clone())]);
    skep.ingest(&build_scan_with_entry(2, None).with_package(locked.clone()).to_ndjson());
    assert_eq!(take_events(&webhook).len(), 1);
    skep.ingest(&build_scan_with_entry(3, None).with_package(locked).with_package(installed).to_ndjson());
    assert_eq!(take_events(&webhook).len(), 1);
}

#[test]
fn old_download_of_an_installed_package_raises_no_alert() {
    let installed = build_record("npm-node_modules", "/code/app/node_modules/fern-pad/package.json");
    let (skep, webhook) = create_watching_store(&[build_scan(5).with_package(installed.clone())]);
    skep.ingest(&build_scan_with_entry(6, Some(4)).with_package(installed).to_ndjson());
    assert_eq!(take_events(&webhook), NO_EVENTS);
}

#[test]
fn notice_and_report_give_the_quoted_command_that_cleans_each_cache() {
    let npm_entry = merge_json(build_cache_entry(SPEC, None), json!({"project_path": "/code/my cache; id"}));
    let uv_entry = build_record("pypi-dist-info", "/code/uv/archive-v0/a1/fern_pad-1.2.3.dist-info/METADATA");
    let skep = create_store(&[build_scan(1).with_package(npm_entry).with_package(uv_entry)]);
    let commands =
        ["npm cache clean --force --cache '/code/my cache; id'", "uv cache clean fern-pad --cache-dir /code/uv"];

    skep.run_with_stdin(&["report", "-", "--by-owner", "notices"], SPEC).assert_exit_code(0);
    assert_contains_all(&skep.run_shell("cat notices/*").stdout, &commands);
    assert_contains_all(&skep.run_with_stdin(&["report", "-"], SPEC).stdout, &["npm cache clean", "uv cache clean"]);
}
