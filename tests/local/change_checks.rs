//! Tests change reports, and the coverage that an agent's change checks and collectors provide.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use skep_test_support::{
    command::TestCli,
    scan_builder::{ScanBuilder, build_package, merge_json},
};

use crate::harness::{
    assertions::assert_coverage_gap,
    fixtures::{create_cli_with_scans, create_cli_with_watched_list},
    queries::{query_exposure_columns, query_report, run_exposure, take_events},
};

const LIST: &str = "npm:fern-pad@1.2.3";
const CRATE_LIST: &str = "pkg:cargo/fern-crate@1.2.3";

fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(hours)
}

fn build_scan(hours: i64, scope_fields: Value) -> ScanBuilder {
    ScanBuilder::hours_ago(hours, &["moss@1.0.0"]).with_collector_scope(scope_fields)
}

/// Builds a scan whose agent has checked `ecosystems` in `periods`, each a start and an end in hours before now.
fn build_checked_scan(hours: i64, ecosystems: &[&str], periods: &[(i64, i64)]) -> ScanBuilder {
    let periods = periods.iter().map(|&(from, until)| json!({"from": hours_ago(from), "until": hours_ago(until)}));
    build_scan(hours, json!({"change_checks": {"ecosystems": ecosystems, "periods": Value::from_iter(periods)}}))
}

fn build_report(hours: i64, packages: &[&str]) -> String {
    ScanBuilder::hours_ago(hours, packages).into_change_report().to_ndjson()
}

fn create_store(scans: &[ScanBuilder]) -> TestCli {
    create_cli_with_scans(&scans.iter().map(ScanBuilder::to_ndjson_with_baseline).collect::<String>())
}

/// Returns the window from 12 hours ago to 8 hours ago.
fn format_window() -> String {
    format!("{}..{}", hours_ago(12), hours_ago(8))
}

fn assert_window_is_clear(skep: &TestCli) {
    skep.run_with_stdin(&["exposure", "-", "--during", &format_window()], LIST).assert_exit_code(0);
}

fn assert_window_is_not_covered(skep: &TestCli) {
    assert_coverage_gap(skep, &["--during", &format_window()], LIST, "DEV-1", "no_scan_in_window");
}

#[test]
fn change_report_alerts_at_once_and_two_later_scans_remove_its_package() {
    let (skep, webhook) = create_cli_with_watched_list(LIST, &build_scan(9, json!({})).to_ndjson());
    skep.ingest(&build_report(8, &["fern-pad@1.2.3"]));
    assert_eq!(take_events(&webhook), ["scan DEV-1 fern-pad@1.2.3 sighted"]);
    assert_eq!(skep.query_columns(&["current"], "normalized_name"), ["moss"]);

    for (hours, expected) in [(7, "unconfirmed"), (6, "removed")] {
        skep.ingest(&build_scan(hours, json!({})).to_ndjson());
        assert_eq!(query_exposure_columns(&skep, &[], LIST, "state"), [expected]);
    }
}

#[test]
fn change_reports_are_healthy() {
    let skep = create_store(&[build_scan(9, json!({}))]);
    skep.ingest(&(1..6).map(|hours| build_report(hours, &["ash@1.0.0"])).collect::<String>());
    run_exposure(&skep, LIST).assert_exit_code(0);
    assert_eq!(skep.query_columns(&["endpoints"], "last_outcome"), ["promoted"; 2]);
    let runs = skep.query_rows(&["runs", "--outcome", "change_report"]);
    assert_eq!(runs.len(), 5);
    assert!(runs.iter().all(|run| run["reason"].is_null() && run["roots_changed"] == false));
}

#[test]
fn change_report_does_not_keep_a_stream_fresh() {
    let skep = create_store(&[build_scan(100, json!({}))]);
    skep.ingest(&build_report(1, &["ash@1.0.0"]));
    assert_eq!(skep.query_columns(&["endpoints"], "causes"), [r#"["stale"]"#; 2]);
}

#[test]
fn change_report_hides_neither_failed_scans_nor_their_skipped_paths() {
    let skep = create_store(&[build_scan(9, json!({}))]);
    for hours in [8, 6, 4] {
        skep.ingest(&build_scan(hours, json!({})).timed_out().with_skipped_path("/code/private").to_ndjson());
        skep.ingest(&build_report(hours - 1, &["ash@1.0.0"]));
    }
    for cause in ["recent_scans_incomplete", "unread"] {
        assert_coverage_gap(&skep, &[], LIST, "DEV-1", cause);
    }
    assert_eq!(skep.query_columns(&["endpoints", "--profile", "project"], "last_outcome"), ["timed_out"]);
}

#[test]
fn change_report_with_missing_records_is_waiting() {
    let report = ScanBuilder::hours_ago(1, &["ash@1.0.0"]).into_change_report();
    let skep = create_cli_with_scans(&report.with_summary(json!({"package_records_emitted": 2})).to_ndjson());
    assert_eq!(skep.query_columns(&["runs"], "outcome"), ["waiting"]);
}

#[test]
fn periods_of_several_runs_together_replace_a_scan_inside_the_window() {
    let ecosystems = ["npm", "mcp"];
    assert_window_is_clear(&create_store(&[
        build_checked_scan(20, &ecosystems, &[]),
        build_checked_scan(5, &ecosystems, &[(20, 9)]),
        build_checked_scan(1, &ecosystems, &[(10, 2)]),
    ]));
}

#[test]
fn period_that_is_too_old_for_the_stream_status_still_covers_its_window() {
    assert_window_is_clear(&create_store(&[
        build_scan(20, json!({})),
        build_checked_scan(5, &["npm", "mcp"], &[(20, 6)]),
        build_checked_scan(1, &["pypi"], &[(4, 2)]),
    ]));
}

#[test]
fn change_checks_with_a_pause_or_of_other_ecosystems_do_not_cover_a_window() {
    for last_scan in [
        build_checked_scan(1, &["npm", "mcp"], &[(20, 11), (10, 2)]),
        build_checked_scan(1, &["pypi", "mcp"], &[(20, 2)]),
        build_scan(1, json!({"change_checks": {"ecosystems": ["npm", "mcp"], "periods": "always"}})),
    ] {
        assert_window_is_not_covered(&create_store(&[build_scan(20, json!({})), last_scan]));
    }
}

#[test]
fn run_cannot_claim_change_checks_after_its_own_time() {
    let first_scan = build_checked_scan(20, &["npm", "mcp"], &[(30, -30)]);
    assert_window_is_not_covered(&create_store(&[first_scan, build_scan(1, json!({}))]));
}

#[test]
fn periods_of_a_void_run_do_not_count() {
    let checked_scan = build_checked_scan(5, &["npm", "mcp"], &[(20, 6)]);
    let skep = create_store(&[build_scan(20, json!({})), checked_scan, build_scan(1, json!({}))]);
    assert_window_is_clear(&skep);
    skep.run(&["void", "run-5", "--why", "wrong clock"]).assert_exit_code(0);
    assert_window_is_not_covered(&skep);
}

#[test]
fn verdict_and_listing_say_which_machines_have_change_checks() {
    let skep =
        create_store(&[build_checked_scan(1, &["npm", "mcp"], &[]), build_scan(2, json!({})).with_device_id("DEV-2")]);
    let basis = query_report(&skep, &["-"], LIST)["basis"].take();
    assert_eq!((&basis["snapshots_only"], &basis["with_change_checks"]), (&json!(1), &json!(1)));
    let rows = skep.query_columns(&["endpoints", "--profile", "project"], "endpoint_id change_checks");
    assert_eq!(rows, ["DEV-1 true", "DEV-2 false"]);
    run_exposure(&skep, LIST).assert_exit_code(0).assert_stderr_contains("leave no cache evidence");
}

#[test]
fn cloud_only_files_are_a_limitation_and_no_gap() {
    let skep = create_store(&[build_scan(1, json!({"cloud_only_files": 3}))]);
    run_exposure(&skep, LIST).assert_exit_code(0).assert_stderr_contains("only in the cloud");
}

#[test]
fn list_with_a_crate_is_not_clear_for_a_machine_that_never_looked_for_crates() {
    let skep = create_store(&[build_scan(1, json!({}))]);
    run_exposure(&skep, CRATE_LIST).assert_exit_code(0);

    let scanner_only = ScanBuilder::hours_ago(2, &["moss@1.0.0"]).with_device_id("DEV-2");
    let old_agent = ScanBuilder::hours_ago(3, &["moss@1.0.0"]).with_device_id("DEV-3").with_scope(json!({}));
    skep.ingest(&(scanner_only.to_ndjson_with_baseline() + &old_agent.to_ndjson_with_baseline()));
    for endpoint_id in ["DEV-2", "DEV-3"] {
        assert_coverage_gap(&skep, &[], &format!("{CRATE_LIST}\nash@9.0.0"), endpoint_id, "not_looked_for");
    }
    for list in [LIST, "pypi:fern-tool@1.2.3", "fern-crate@1.2.3"] {
        run_exposure(&skep, list).assert_exit_code(0);
    }
}

#[test]
fn window_before_the_first_scan_of_crates_is_not_covered_for_a_crate() {
    let build_old_scan = |hours| ScanBuilder::hours_ago(hours, &["moss@1.0.0"]).with_scope(json!({}));
    let skep = create_store(&[build_old_scan(20), build_old_scan(10), build_scan(1, json!({}))]);
    assert_window_is_clear(&skep);
    assert_coverage_gap(&skep, &["--during", &format_window()], CRATE_LIST, "DEV-1", "not_looked_for");
}

#[test]
fn editor_extension_needs_a_project_scan_only_from_an_agent_with_collectors() {
    let list = "editor-extension:mossworks.fern-lint@1.2.3";
    let extension = merge_json(build_package("editor-extension:a.b@1.0.0"), json!({"source_type": "editor-extension"}));
    let baseline = ScanBuilder::hours_ago(2, &[]).with_profile("baseline").with_package(extension);
    let skep = create_cli_with_scans(&baseline.to_ndjson());
    run_exposure(&skep, list).assert_exit_code(0);
    skep.ingest(&build_scan(1, json!({})).with_profile("baseline").to_ndjson());
    assert_coverage_gap(&skep, &[], list, "DEV-1", "missing_profile");
}

#[test]
fn install_during_a_scan_alerts_once() {
    let (skep, webhook) = create_cli_with_watched_list(LIST, &build_scan(9, json!({})).to_ndjson());
    let scan = build_scan(7, json!({}));
    let report = ScanBuilder::hours_ago(8, &["fern-pad@1.2.3"]).into_change_report();
    skep.ingest(&ScanBuilder { end_time: scan.end_time - SignedDuration::from_secs(5), ..report }.to_ndjson());
    skep.ingest(&scan.to_ndjson());
    skep.ingest(&build_scan(6, json!({})).with_package(build_package("fern-pad@1.2.3")).to_ndjson());
    assert_eq!(take_events(&webhook), ["scan DEV-1 fern-pad@1.2.3 sighted"]);
}

#[test]
fn change_checks_do_not_cover_a_window_until_its_change_report_has_arrived_in_full() {
    let skep = create_store(&[build_scan(20, json!({})), build_checked_scan(1, &["npm", "mcp"], &[(20, 2)])]);
    let report = build_report(10, &["ash@1.0.0", "elm@1.0.0"]);
    let (first_line, other_lines) = report.split_once('\n').unwrap();
    skep.ingest(other_lines);
    assert_window_is_not_covered(&skep);
    skep.ingest(&format!("{first_line}\n"));
    assert_window_is_clear(&skep);
}

#[test]
fn verdict_counts_only_change_checks_of_the_queried_ecosystems_and_window() {
    for (ecosystem, period, expected) in [("npm", (20, 2), 1), ("go", (20, 2), 0), ("npm", (20, 19), 0)] {
        let last_scan = build_checked_scan(1, &[ecosystem, "mcp"], &[period]);
        let skep = create_store(&[build_scan(20, json!({})), build_scan(10, json!({})), last_scan]);
        let report = query_report(&skep, &["-", "--during", &format_window()], LIST);
        assert_eq!(report["basis"]["with_change_checks"], expected, "{ecosystem} {period:?}");
    }
}
