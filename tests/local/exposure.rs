//! Tests the rows and exit status of `skep exposure`, and `skep resolve`.

use serde_json::json;
use skep_test_support::{
    command::{CommandOutput, TestCli},
    scan_builder::{ScanBuilder, build_package, merge_json, scans_to_ndjson},
};

use crate::harness::{
    assertions::{assert_contains_all, assert_has_cause},
    fixtures::{create_cli, create_cli_with_captures, create_cli_with_scans},
    queries::{query_machine_counts, query_report, select_output_columns},
};

fn run_ndjson_exposure(skep: &TestCli, list: &str, options: &[&str]) -> CommandOutput {
    skep.run_with_stdin(&[&["exposure", "-", "--format", "ndjson"], options].concat(), list)
}

#[test]
fn every_kind_of_evidence_is_reported() {
    for (capture, expected) in [
        ("01", "npm 4.1.1 removed"),
        ("03", "npm 4.1.1 sighted"),
        ("12", "mcp 4.1.1 present"),
        ("16", "npm 4.1.1 sighted"),
        ("18", "npm 4.1.1 sighted"),
    ] {
        let output = run_ndjson_exposure(&create_cli_with_captures(capture), "npm:example-colors@4.1.1", &[])
            .assert_exit_code(1);
        assert_eq!(select_output_columns(&output, "ecosystem matched_version state"), [expected], "{capture}");
    }
}

#[test]
fn rows_are_sorted_by_severity_and_counted_in_the_report() {
    let installed = ScanBuilder {
        packages: vec![merge_json(build_package("bad@1.0.0"), json!({"source_type": "npm-node_modules"}))],
        ..ScanBuilder::hours_ago(1, &[])
    };
    let scans = [
        ScanBuilder::hours_ago(3, &["bad@1.0.0", "ok@1"]).with_device_id("A"),
        ScanBuilder::hours_ago(2, &["ok@1"]).with_device_id("A"),
        ScanBuilder::hours_ago(1, &["ok@1"]).with_device_id("A"),
        ScanBuilder::hours_ago(1, &["bad@1.0.0"]).with_device_id("B"),
        installed.with_device_id("C"),
        ScanBuilder::hours_ago(100, &["bad@"]).with_device_id("D"),
    ];
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    let list = "id,name,version\nMAL-1,bad,1.0.0";
    let output = run_ndjson_exposure(&skep, list, &[]).assert_exit_code(1);
    assert_eq!(
        select_output_columns(&output, "endpoint_id state evidence match catalog_id projects"),
        [
            r#"C present ["installed"] exact MAL-1 ["/code/app"]"#,
            r#"B present ["locked"] exact MAL-1 ["/code/app"]"#,
            r#"D present ["locked"] possible MAL-1 ["/code/app"]"#,
            r#"A removed ["locked"] exact MAL-1 ["/code/app"]"#,
        ]
    );
    let counts = "has_it_now cleaned possible_only unknown installed locked_only";
    assert_eq!(query_machine_counts(&skep, &["-"], list, counts), "2 1 1 4 1 2");
}

#[test]
fn mcp_server_matches_each_version_that_it_has_pinned() {
    let create_pinned_scan = |hour, spec: &str| ScanBuilder {
        packages: vec![merge_json(build_package("mcp:a@"), json!({"requested_spec": spec}))],
        ..ScanBuilder::at_hour(hour, &[])
    };
    let skep = create_cli_with_scans(&scans_to_ndjson(&[
        create_pinned_scan(1, "a@1.0.0"),
        create_pinned_scan(2, "a@2.0.0"),
        create_pinned_scan(3, "a@2.0.0"),
    ]));
    for (list, expected) in [
        ("npm:a@1.0.0", &["1.0.0 pinned removed"][..]),
        ("a>=2", &["2.0.0 pinned present"]),
        ("a@3.0.0", &[]),
        ("go:a@1.0.0", &[]),
    ] {
        assert_eq!(
            select_output_columns(&run_ndjson_exposure(&skep, list, &[]), "matched_version match state"),
            expected,
            "{list}"
        );
    }
}

#[test]
fn extension_without_its_publisher_is_a_possible_match() {
    let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["editor-extension:pub.tool@1.0.0"]).to_ndjson());
    assert_eq!(
        select_output_columns(
            &run_ndjson_exposure(&skep, "type,name,version\nopenvsx extension,tool,1.0.0", &[]),
            "match"
        ),
        ["possible"]
    );
}

#[test]
fn exposure_exits_0_only_for_a_covered_fleet_without_matches() {
    let skep = create_cli();
    run_ndjson_exposure(&skep, "bad@1.0.0", &[])
        .assert_exit_code(2)
        .assert_stderr_contains(skep.path("data").to_str().unwrap());
    skep.ingest("");
    run_ndjson_exposure(&skep, "bad@1.0.0", &[]).assert_exit_code(4);
    assert_eq!(query_machine_counts(&skep, &["-"], "bad@1.0.0", "in_all"), "0");
    skep.ingest(&ScanBuilder::hours_ago(1, &["pypi:bad@1.0.0", "ok@1.0.0"]).to_ndjson_with_baseline());
    run_ndjson_exposure(&skep, "bad@1.0.0", &["--state", "removed"]).assert_exit_code(1);
    run_ndjson_exposure(&skep, "bad@1.0.0", &["--ecosystem", "npm"]).assert_exit_code(0);
    assert_eq!(query_machine_counts(&skep, &["-", "--ecosystem", "npm"], "bad@1.0.0", "unknown in_all"), "0 1");
    run_ndjson_exposure(&skep, "other@1.0.0", &["--endpoint", "typo"]).assert_exit_code(4);
}

#[test]
fn list_without_a_usable_entry_is_rejected() {
    let skep =
        create_cli_with_scans(&ScanBuilder::hours_ago(1, &["pypi:bad@1.0.0", "ok@1.0.0"]).to_ndjson_with_baseline());
    run_ndjson_exposure(&skep, "There is nothing in this text.", &[])
        .assert_exit_code(2)
        .assert_stderr_contains("no packages");
    run_ndjson_exposure(&skep, "pypi:bad@1.0.0", &["--ecosystem", "npm"])
        .assert_exit_code(2)
        .assert_stderr_contains("npm");
}

#[test]
fn each_uncovered_machine_is_listed_with_its_cause() {
    let packages = &["a@1", "go:b@1", "a@1 in /src/lock"];
    let with_two_roots = |scan: ScanBuilder| scan.with_summary(json!({"roots": [{"path": "/code"}, {"path": "/src"}]}));
    let mut scans = vec![
        ScanBuilder::hours_ago(1, packages).with_device_id("FINE"),
        ScanBuilder::hours_ago(100, packages).with_device_id("OLD"),
        ScanBuilder::hours_ago(100, packages).with_device_id("SLOW"),
        ScanBuilder::hours_ago(1, packages).with_device_id("SLOW").timed_out(),
        ScanBuilder::hours_ago(1, &[]).with_device_id("EMPTY"),
        ScanBuilder::hours_ago(100, packages).with_device_id("SHORT"),
        ScanBuilder::hours_ago(1, packages).with_device_id("SHORT").with_summary(json!({"files_considered": 3})),
        ScanBuilder::hours_ago(1, packages).with_device_id("OPEN").without_summary(),
        with_two_roots(ScanBuilder::hours_ago(3, packages).with_device_id("ROOT")),
        with_two_roots(ScanBuilder::hours_ago(2, &packages[..2]).with_device_id("ROOT")),
        with_two_roots(ScanBuilder::hours_ago(1, &packages[..2]).with_device_id("ROOT")),
        ScanBuilder::hours_ago(2, packages).with_device_id("NO-GO"),
        ScanBuilder::hours_ago(1, &["a@1"]).with_device_id("NO-GO"),
        ScanBuilder::hours_ago(1, packages).with_device_id("DEEP").with_profile("deep"),
        ScanBuilder::hours_ago(1, packages).with_device_id("HALF").with_profile("baseline"),
    ];
    scans.push(ScanBuilder::hours_ago(10, packages).with_device_id("EARLY"));
    scans.extend(
        ["FINE", "NO-GO"]
            .map(|machine| ScanBuilder::hours_ago(1, packages).with_device_id(machine).with_profile("baseline")),
    );
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    skep.run(&["enroll", "NEW"]).assert_exit_code(0);

    run_ndjson_exposure(&skep, "go:bad@1.0.0", &["--since", "5 hours ago"]).assert_exit_code(4);
    let report = query_report(&skep, &["-", "--since", "5 hours ago"], "go:bad@1.0.0");
    assert_eq!(report["machines"]["unknown"], 11);
    assert_eq!(report["machines"]["in_all"], 12);
    let uncovered_rows = report["unvouched"].as_array().unwrap();
    for (endpoint_id, cause, named_values) in [
        ("NEW", "never_seen", &[][..]),
        ("OLD", "stale", &[]),
        ("SLOW", "only_incomplete", &["timed"]),
        ("EMPTY", "only_incomplete", &["empty", "no complete scan"]),
        ("SHORT", "only_incomplete", &["empty"]),
        ("OPEN", "only_incomplete", &["unfinished"]),
        ("ROOT", "lost_roots", &["/src"]),
        ("NO-GO", "lost_ecosystems", &[" go"]),
        ("DEEP", "no_recurring_scan", &[]),
        ("HALF", "missing_profile", &["project"]),
        ("EARLY", "no_scan_since", &[]),
    ] {
        assert_contains_all(&assert_has_cause(uncovered_rows, endpoint_id, cause), named_values);
    }
    run_ndjson_exposure(&skep, "npm:bad@1.0.0", &["--endpoint", "NO-GO"]).assert_exit_code(0);
}

#[test]
fn during_column_distinguishes_seen_maybe_and_no() {
    let scans = [2, 4, 6, 8, 10]
        .map(|hour| ScanBuilder::at_hour(hour, if hour == 6 { &["bad@1.0.0", "ok@1"] } else { &["ok@1"] }));
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    let query_presence = |from: &str, to: &str| {
        let window = format!("2026-06-01 {from}..2026-06-01 {to}");
        select_output_columns(
            &run_ndjson_exposure(&skep, "bad@1.0.0", &["--during", &window]).assert_exit_code(1),
            "during",
        )
        .concat()
    };
    let presences = [
        query_presence("00:00", "04:00"),
        query_presence("04:30", "05:00"),
        query_presence("05:00", "07:00"),
        query_presence("07:00", "09:00"),
        query_presence("08:00", "23:00"),
    ];
    assert_eq!(presences, ["no", "maybe", "seen", "maybe", "no"]);
    assert_eq!(
        select_output_columns(
            &run_ndjson_exposure(&skep, "bad@1.0.0", &["--during", "2026-06-01..2026-06-01"]),
            "during"
        ),
        ["seen"]
    );
}

#[test]
fn resolved_row_is_closed_until_later_evidence_reopens_it() {
    let skep = create_cli_with_scans(
        &ScanBuilder::hours_ago(3, &["bad@1.0.0", "ok@1"]).with_finding("C-1", "bad@1.0.0").to_ndjson(),
    );
    let run_resolve =
        |args: &[&str]| skep.run_with_stdin(&[&["resolve", "--why", "reimaged"], args].concat(), "bad@1.0.0");
    run_resolve(&["-"]).assert_exit_code(2).assert_stderr_contains("present");
    skep.ingest(&ScanBuilder::hours_ago(2, &["ok@1"]).to_ndjson_with_baseline());
    run_resolve(&["-"]).assert_exit_code(2).assert_stderr_contains("unconfirmed").assert_stderr_contains("--endpoint");
    run_resolve(&["--endpoint", "laptop-1"]).assert_exit_code(0);
    assert_eq!(
        select_output_columns(&run_ndjson_exposure(&skep, "bad@1.0.0", &[]).assert_exit_code(0), "state"),
        ["resolved"]
    );
    assert_eq!(query_machine_counts(&skep, &["-"], "bad@1.0.0", "resolved"), "1");
    assert_eq!(skep.query_columns(&["findings"], "state"), ["resolved"]);
    assert_eq!(skep.query_columns(&["decisions"], "action why"), ["resolve reimaged"]);

    skep.ingest(&ScanBuilder::hours_ago(0, &["bad@1.0.0"]).timed_out().to_ndjson());
    assert_eq!(
        select_output_columns(&run_ndjson_exposure(&skep, "bad@1.0.0", &[]).assert_exit_code(1), "state"),
        ["sighted"]
    );
}
