//! Tests time ranges without a complete scan, and the `basis` and `complete_until` fields of a report.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use skep_test_support::{
    command::{TestCli, parse_json_lines, select_columns},
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

use crate::harness::{
    fixtures::create_cli_with_scans,
    queries::{query_report, run_exposure},
};

/// Returns the `causes` that `exposure` with `arguments` lists for the store's only machine.
fn list_causes(skep: &TestCli, arguments: &[&str]) -> Vec<String> {
    let output = skep
        .run_with_stdin(&[&["exposure", "-", "--unvouched", "--format", "ndjson"], arguments].concat(), "npm:bad@1");
    let causes = select_columns(&parse_json_lines(&output.stdout), "causes");
    output.assert_exit_code(if causes.is_empty() { 0 } else { 4 });
    causes
}

fn list_window_causes(skep: &TestCli, from_hours_ago: i64, to_hours_ago: i64) -> Vec<String> {
    let [from, to] = [from_hours_ago, to_hours_ago].map(|hours| Timestamp::now() - SignedDuration::from_hours(hours));
    list_causes(skep, &["--during", &format!("{from}..{to}")])
}

#[test]
fn window_between_two_scans_is_not_known() {
    // The stream status has only the newest scan times, so older windows are evaluated from the ledger.
    let skep = create_cli_with_scans(
        &(0..30)
            .map(|day| ScanBuilder::hours_ago(24 * day + 2, &["ok@1"]).to_ndjson_with_baseline())
            .collect::<String>(),
    );
    for days_ago in [1, 25] {
        let scan_hours_ago = 24 * days_ago + 2;
        assert_eq!(list_window_causes(&skep, scan_hours_ago + 20, scan_hours_ago + 2), [r#"["no_scan_in_window"]"#]);
        assert_eq!(list_window_causes(&skep, scan_hours_ago + 2, scan_hours_ago - 2), [""; 0]);
        assert_eq!(list_window_causes(&skep, scan_hours_ago + 30, scan_hours_ago + 2), [""; 0]);
    }
}

#[test]
fn three_incomplete_scans_in_a_row_are_not_known() {
    let baseline = ScanBuilder::hours_ago(1, &["ok@1"]).with_profile("baseline");
    let create_timeout = |hours_ago| ScanBuilder::hours_ago(hours_ago, &["ok@1"]).timed_out();
    let skep = create_cli_with_scans(&scans_to_ndjson(&[
        baseline,
        ScanBuilder::hours_ago(70, &["ok@1"]),
        create_timeout(40),
        create_timeout(20),
    ]));
    assert_eq!(list_causes(&skep, &[]), [""; 0]);
    skep.ingest(&create_timeout(3).to_ndjson());
    assert_eq!(list_causes(&skep, &[]), [r#"["recent_scans_incomplete"]"#]);
    skep.ingest(&ScanBuilder::hours_ago(2, &["ok@1"]).to_ndjson());
    assert_eq!(list_causes(&skep, &[]), [""; 0]);
}

#[test]
fn dropped_scans_count_for_a_week_and_for_any_window_that_may_contain_them() {
    let format_scans = |scans: &[(i64, u64)]| -> String {
        scans
            .iter()
            .map(|&(hours_ago, count)| {
                ScanBuilder::hours_ago(hours_ago, &["ok@1"])
                    .with_scope(json!({"scans_lost": count}))
                    .to_ndjson_with_baseline()
            })
            .collect()
    };
    let skep = create_cli_with_scans(&format_scans(&[(400, 0), (350, 0), (300, 0), (200, 2), (100, 2), (3, 2)]));
    assert_eq!(list_causes(&skep, &[]), [""; 0]);
    assert_eq!(list_window_causes(&skep, 260, 190), [r#"["dropped_scans"]"#]);
    assert_eq!(list_window_causes(&skep, 360, 340), [""; 0]);
    assert_eq!(list_window_causes(&skep, 110, 90), [""; 0]);
    skep.ingest(&format_scans(&[(1, 3)]));
    assert_eq!(list_causes(&skep, &[]), [r#"["dropped_scans"]"#]);
}

#[test]
fn report_counts_machines_with_missing_diagnostics() {
    let scan_without_diagnostics =
        ScanBuilder::hours_ago(1, &["ok@1"]).with_device_id("QUIET").with_summary(json!({"diagnostics_count": 1}));
    let skep = create_cli_with_scans(
        &(scan_without_diagnostics.to_ndjson_with_baseline()
            + &ScanBuilder::hours_ago(1, &["ok@1"]).to_ndjson_with_baseline()),
    );
    let report = query_report(&skep, &["-"], "npm:bad@1");
    assert_eq!(report["verdict"], "clear");
    assert_eq!(report["basis"], json!({"snapshots_only": 2, "with_change_checks": 0, "missing_diagnostics": 1}));
    run_exposure(&skep, "npm:bad@1").assert_exit_code(0).assert_stderr_contains("diagnostics");
}

#[test]
fn local_report_is_complete_until_the_query_time() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["ok@1"]).to_ndjson_with_baseline());
    let started_at = Timestamp::now();
    let complete_until: Timestamp =
        query_report(&skep, &["-"], "npm:bad@1")["complete_until"].as_str().unwrap().parse().unwrap();
    assert!((started_at..=Timestamp::now()).contains(&complete_until));
}
