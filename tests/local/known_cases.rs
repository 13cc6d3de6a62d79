//! Regression cases from reviews of earlier releases: fleets that must, or must not, be reported as clear.
//!
//! Each file in `known_cases/` has three runs of the real scanner. The last two could not read the lock file that has
//! `example-colors@4.1.1`.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use skep_test_support::{
    command::{TestCli, select_columns},
    get_repository_path,
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

const LISTED_PACKAGE: &str = "npm:bad@1.0.0";
const SKIPPED_PATH_CAPTURES: [&str; 2] = ["lock-file-too-big", "unreadable-directory"];

fn create_cli_with_scans(ndjson: &str) -> TestCli {
    let cli = TestCli::new_local(env!("CARGO_BIN_EXE_skep"));
    cli.ingest(ndjson);
    cli
}

fn load_capture(name: &str) -> String {
    fs::read_to_string(get_repository_path(&format!("tests/local/known_cases/{name}.ndjson"))).unwrap()
}

#[test]
fn package_that_the_real_scanner_skipped_is_unconfirmed() {
    for name in SKIPPED_PATH_CAPTURES {
        let cli = create_cli_with_scans(&load_capture(name));
        assert_eq!(cli.query_columns(&["who", "example-colors@4.1.1"], "state"), ["unconfirmed"], "{name}");
    }
}

#[test]
fn package_that_the_real_scanner_skipped_is_unconfirmed_without_diagnostics() {
    for name in SKIPPED_PATH_CAPTURES {
        let capture = load_capture(name);
        let records: String = capture.split_inclusive('\n').filter(|line| !line.contains("\"diagnostic\"")).collect();
        let cli = create_cli_with_scans(&records);
        assert_eq!(cli.query_columns(&["who", "example-colors@4.1.1"], "state"), ["unconfirmed"], "{name}");
    }
}

#[test]
fn baseline_scan_alone_covers_browser_extensions() {
    let installed_extension = format!("browser-extension:{}@1.0", "a".repeat(32));
    let scan = ScanBuilder::hours_ago(1, &["ok@1", &installed_extension]).with_profile("baseline");
    let cli = create_cli_with_scans(&scan.to_ndjson());
    cli.run_with_stdin(&["exposure", "-"], format!("browser-extension:{}", "abcdefgh".repeat(4))).assert_exit_code(0);
    assert_eq!(select_columns(&cli.query_uncovered_endpoints(LISTED_PACKAGE), "causes"), [r#"["missing_profile"]"#]);
}

#[test]
fn supported_ecosystem_that_no_scan_has_reported_is_not_clear() {
    let scans =
        ["baseline", "project"].map(|profile| ScanBuilder::hours_ago(1, &["pypi:ok@1.0"]).with_profile(profile));
    let cli = create_cli_with_scans(&scans_to_ndjson(&scans));
    cli.run_with_stdin(&["exposure", "-"], "pypi:bad@1.0").assert_exit_code(0);
    cli.run_with_stdin(&["exposure", "-"], LISTED_PACKAGE).assert_exit_code(4);
}

#[test]
fn reactivated_machine_with_one_of_two_profiles_is_not_clear() {
    let active_scan = ScanBuilder::hours_ago(1, &["ok@1"]);
    let retired_scan = ScanBuilder::hours_ago(5, &["ok@1"]).with_device_id("DEV-2");
    let cli = create_cli_with_scans(&(active_scan.to_ndjson_with_baseline() + &retired_scan.to_ndjson_with_baseline()));
    cli.run(&["retire", "DEV-2"]).assert_exit_code(0);
    cli.run(&["enroll", "DEV-2"]).assert_exit_code(0);

    let end_time = Timestamp::now() + SignedDuration::from_mins(1);
    let new_scan = ScanBuilder { run_id: "after-return".into(), end_time, ..retired_scan };
    cli.ingest(&new_scan.with_profile("baseline").to_ndjson());
    assert_eq!(select_columns(&cli.query_uncovered_endpoints(LISTED_PACKAGE), "endpoint_id"), ["DEV-2"]);
}

#[test]
fn resolving_a_list_without_an_endpoint_leaves_sighted_rows_open() {
    let recurring_scans = ScanBuilder::hours_ago(3, &["ok@1"]).to_ndjson_with_baseline();
    let deep_scan = ScanBuilder::hours_ago(2, &[LISTED_PACKAGE]).with_profile("deep").to_ndjson();
    let cli = create_cli_with_scans(&(recurring_scans + &deep_scan));
    cli.run_with_stdin(&["resolve", "-", "--why", "closed"], LISTED_PACKAGE).assert_exit_code(2);
    assert_eq!(cli.query_columns(&["who", "bad"], "state"), ["sighted"]);
    cli.run_with_stdin(&["exposure", "-"], LISTED_PACKAGE).assert_exit_code(1);
}

#[test]
fn ecosystem_filter_that_excludes_every_watched_entry_is_an_error() {
    let cli = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["ok@1", "pypi:ok@1"]).to_ndjson_with_baseline());
    cli.run_with_stdin(&["watch", "add", "npm-only", "-"], LISTED_PACKAGE).assert_exit_code(0);
    cli.run(&["exposure", "--watch", "npm-only"]).assert_exit_code(0);
    cli.run(&["exposure", "--watch", "npm-only", "--ecosystem", "pypi"]).assert_exit_code(2);
}

#[test]
fn runs_are_ordered_by_instant_whatever_their_utc_offset() {
    let earlier_scan = ScanBuilder::at_hour(1, &["a@1"]).with_summary(json!({"end_time": "2026-06-01T10:00:00+09:00"}));
    let later_scan = ScanBuilder::at_hour(2, &["a@2"]).with_summary(json!({"end_time": "2026-05-31T19:00:00.5-07:00"}));
    let cli = create_cli_with_scans(&scans_to_ndjson(&[earlier_scan, later_scan]));
    assert_eq!(cli.query_columns(&["current"], "version last_seen"), ["2 2026-06-01T02:00:00.500000000Z"]);
}
