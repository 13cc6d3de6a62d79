//! Tests how `skep who` matches a package spec, and the rows that it lists.

use serde_json::json;
use skep_test_support::scan_builder::{ScanBuilder, merge_json, scans_to_ndjson};

use crate::harness::fixtures::{create_cli_with_captures, create_cli_with_scans};

#[test]
fn package_is_removed_only_after_two_scans_without_it() {
    let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["bad@1", "ok@1"]).to_ndjson());
    for (hour, state) in [(1, "present"), (2, "unconfirmed"), (3, "removed")] {
        if hour > 1 {
            skep.ingest(&ScanBuilder::at_hour(hour, &["ok@1"]).to_ndjson());
        }
        assert_eq!(skep.query_columns(&["who", "bad"], "state"), [state]);
    }
}

#[test]
fn package_seen_only_by_a_timed_out_scan_is_sighted() {
    let skep = create_cli_with_scans(&scans_to_ndjson(&[
        ScanBuilder::at_hour(1, &["ok@1"]),
        ScanBuilder::at_hour(2, &["bad@1"]).timed_out(),
    ]));
    assert_eq!(skep.query_columns(&["who", "bad"], "state"), ["sighted"]);
    assert_eq!(skep.query_columns(&["current"], "normalized_name"), ["ok"]);
}

#[test]
fn each_form_of_spec_narrows_the_answer() {
    let skep = create_cli_with_scans(
        &ScanBuilder::at_hour(1, &["a@1", "a@2", "pypi:a@1.0", "@s/x@1", "@s/y@1", "@t/x@1"]).to_ndjson(),
    );
    let query_who = |args: &[&str]| skep.query_columns(&[&["who"], args].concat(), "ecosystem normalized_name version");
    assert_eq!(query_who(&["A"]), ["pypi a 1.0", "npm a 1", "npm a 2"]);
    assert_eq!(query_who(&["a@1"]), ["npm a 1", "pypi a 1.0"]);
    assert_eq!(query_who(&["npm:a@1"]), ["npm a 1"]);
    assert_eq!(query_who(&["--ecosystem", "PyPI", "--name", "a"]), ["pypi a 1.0"]);
    assert_eq!(query_who(&["a", "--version", "2"]), ["npm a 2"]);
    assert_eq!(query_who(&["@s/*"]), ["npm @s/x 1", "npm @s/y 1"]);
}

#[test]
fn names_and_versions_are_normalized_by_ecosystem() {
    let skep = create_cli_with_captures("12");
    for (spec, version) in [
        ("go:example.com/Acme/Log@1.2.3", "v1.2.3"),
        ("example_gem@1.16.0", "1.16.0-arm64-darwin"),
        ("example-ssl@3", "3.3.1_1"),
        ("brew:example-ssl@3@3.3.1", "3.3.1_1"),
    ] {
        assert_eq!(skep.query_columns(&["who", spec], "version"), [version], "{spec}");
    }
}

#[test]
fn mcp_server_counts_as_the_package_that_it_runs() {
    let skep = create_cli_with_captures("12");
    let query_who = |spec| skep.query_columns(&["who", spec, "--state", "present"], "ecosystem match evidence");
    assert!(query_who("npm:example-colors@4.1.1").contains(&r#"mcp pinned ["configured"]"#.into()));
    assert_eq!(query_who("npm:example-colors@9.9.9"), [""; 0]);
    assert_eq!(query_who("npm:@example/mcp-notes@1.0.0"), [r#"mcp possible ["configured"]"#]);
}

#[test]
fn unnormalized_name_from_a_scanner_fork_matches() {
    let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["nuget:Newtonsoft.Json@13.0.1"]).to_ndjson());
    assert_eq!(skep.query_columns(&["who", "newtonsoft.json"], "normalized_name"), ["Newtonsoft.Json"]);
}

#[test]
fn streams_of_a_machine_share_a_row() {
    let scans = [
        ScanBuilder::at_hour(1, &["a@1 in /code/x/lock"]),
        ScanBuilder::at_hour(5, &["a@1 in /code/y/lock"]).with_profile("deep"),
    ];
    assert_eq!(
        create_cli_with_scans(&scans_to_ndjson(&scans))
            .query_columns(&["who", "a"], "state first_seen last_seen paths"),
        [r#"present 2026-06-01T01:00:00.000000000Z 2026-06-01T05:00:00.000000000Z ["/code/x/lock","/code/y/lock"]"#]
    );
}

#[test]
fn owner_in_a_root_owned_scan_comes_from_the_path() {
    let mut scan =
        ScanBuilder::at_hour(1, &["a@1 in /Users/bo/x/lock", "a@1 in /Users/cy/lock", "b@1 in /opt/homebrew/lock"]);
    assert_eq!(create_cli_with_scans(&scan.to_ndjson()).query_columns(&["who", "a"], "owner"), ["ana"]);
    scan.endpoint = merge_json(scan.endpoint, json!({"username": "root", "uid": "0"}));
    let skep = create_cli_with_scans(&scan.to_ndjson());
    assert_eq!(
        [skep.query_columns(&["who", "a"], "owner"), skep.query_columns(&["who", "b"], "owner")],
        [["bo, cy"], ["root"]]
    );
}

#[test]
fn empty_result_lists_other_versions_and_warns_about_coverage() {
    let output = create_cli_with_scans(&ScanBuilder::at_hour(1, &["a@1.0.0"]).to_ndjson())
        .run(&["who", "a@1.0.1"])
        .assert_exit_code(0);
    assert_eq!(output.assert_stderr_contains("npm:a@1.0.0").assert_stderr_contains("1 of 1").stdout, "");
}

#[test]
fn version_range_matches() {
    let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["a@1.0.0", "a@2.1.0"]).to_ndjson());
    assert_eq!(skep.query_columns(&["who", "a@^1"], "version match"), ["1.0.0 exact"]);
    assert_eq!(skep.query_columns(&["who", "a@2"], "version match"), ["2.1.0 possible"]);
}

#[test]
fn wildcard_name_is_rejected() {
    create_cli_with_scans("").run(&["who", "a*"]).assert_exit_code(2).assert_stderr_contains("pattern");
}
