//! Tests the listing commands, their filters and their output formats.

use std::{assert_matches, io::Read, process::Stdio};

use serde_json::{Value, json};
use skep_test_support::{
    command::run_process,
    scan_builder::{ScanBuilder, build_package, merge_json, scans_to_ndjson},
};
use unicode_width::UnicodeWidthStr;

use crate::harness::{
    assertions::assert_contains_all,
    fixtures::{borrow_strings, create_cli_with_captures, create_cli_with_scans},
};

const LISTINGS: [&[&str]; 7] =
    [&["current"], &["history"], &["runs"], &["findings"], &["raw"], &["endpoints"], &["who", "example-http"]];

#[test]
fn json_ndjson_and_csv_have_the_same_rows_and_columns() {
    let skep = create_cli_with_captures("");
    for listing in LISTINGS {
        let rows = skep.query_rows(listing);
        let format_listing = |format| skep.run(&[listing, &["--format", format]].concat()).assert_exit_code(0).stdout;
        assert_eq!(serde_json::from_str::<Vec<Value>>(&format_listing("json")).unwrap(), rows);
        let csv = format_listing("csv");
        let columns = rows[0].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(csv.lines().next().unwrap(), &*columns.join(","));
        assert_eq!(csv.lines().count(), rows.len() + 1);
    }
    assert_eq!(skep.run(&["current", "--name", "none", "--format", "json"]).stdout, "[]\n");
}

#[test]
fn filters_narrow_every_listing() {
    let scans = [
        ScanBuilder::at_hour(1, &["a@1", "go:b@v1"]).with_finding("C-1", "a@1"),
        ScanBuilder::at_hour(2, &["a@2", "go:b@v1"]),
        ScanBuilder::at_hour(3, &["a@1"]).with_device_id("DEV-2").with_profile("baseline").with_finding("C-2", "a@1"),
        ScanBuilder::at_hour(4, &[]).with_device_id("DEV-2").with_profile("baseline").timed_out(),
    ];
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    let count_rows = |args: &str| skep.query_rows(&args.split(' ').collect::<Vec<_>>()).len();
    let cases = [
        ("current --endpoint DEV-1", 2),
        ("current --endpoint dev-2-MAC", 1),
        ("current --profile baseline", 1),
        ("current --ecosystem go --version 1", 1),
        ("current --name a", 2),
        ("history --name a --version 1", 2),
        ("history --state ended", 1),
        ("history --endpoint DEV-1 --state present", 2),
        ("runs --state timed_out", 1),
        ("runs --endpoint DEV-1", 2),
        ("findings --state unconfirmed", 1),
        ("findings --catalog-id C-2 --name a", 1),
        ("raw --name a --endpoint DEV-1", 3),
        ("raw --run run-1 --type package,finding", 3),
        ("raw --profile baseline", 4),
        ("endpoints --profile project", 1),
        ("who a --endpoint DEV-2", 1),
        ("who a --state present", 2),
    ];
    for (args, expected_count) in cases {
        assert_eq!(count_rows(args), expected_count, "{args}");
    }
    skep.run(&["current", "--endpoint", "DEV-9"]).assert_stderr_contains("DEV-9");
}

#[test]
fn as_of_lists_the_packages_at_that_time() {
    let skep = create_cli_with_scans(&scans_to_ndjson(&[
        ScanBuilder::at_hour(1, &["a@1"]),
        ScanBuilder::at_hour(3, &["a@2"]),
        ScanBuilder::at_hour(2, &["a@9"]).with_profile("deep"),
    ]));
    let query_versions = |time| skep.query_columns(&["current", "--as-of", time], "version").join(",");
    let times = ["2026-06-01", "2026-06-01 01:00", "2026-06-01T02:59:59Z", "2026-06-01T05:00:00+02:00", "1 hour ago"];
    assert_eq!(times.map(query_versions), ["", "1", "1", "2", "2"]);
}

#[test]
fn ambiguous_date_is_rejected_with_an_example() {
    let skep = create_cli_with_scans("");
    skep.run(&["current", "--as-of", "06/01/2026"]).assert_exit_code(2).assert_stderr_contains("2027-01-02");
}

#[test]
fn runs_flag_truncation_and_changes_of_roots_or_scanner() {
    let scans = [
        ScanBuilder::at_hour(1, &["a@1", "b@1"]),
        ScanBuilder::at_hour(2, &["a@1"]).with_summary(json!({"files_considered": 50})),
        ScanBuilder {
            scanner_version: "v2".into(),
            ..ScanBuilder::at_hour(3, &["a@2"]).with_summary(json!({"roots": [{"path": "/src"}]}))
        },
    ];
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    assert_eq!(
        skep.query_columns(&["runs"], "run_id short roots_changed scanner_changed"),
        ["run-1 false false false", "run-2 true false false", "run-3 false true true"]
    );

    // The table has one indented note under a run for each of its flags.
    let table = skep.run(&["runs"]).stdout;
    let lines: Vec<&str> = table.lines().collect();
    assert_eq!(lines.len(), 7, "{table}");
    assert_eq!(
        [lines[0], lines[1], lines[2], lines[4]],
        [
            "ENDPOINT  PROFILE  TIME              OUTCOME   PACKAGES  CHANGES  UID  RUN",
            "DEV-1     project  2026-06-01 01:00  promoted  2         +2 -0    501  run-1",
            "DEV-1     project  2026-06-01 02:00  promoted  1         +0 -1    501  run-2",
            "DEV-1     project  2026-06-01 03:00  promoted  1         +1 -1    501  run-3"
        ]
    );
    assert_contains_all(lines[5], &["/src"]);
    assert_contains_all(lines[6], &["v2"]);
}

#[test]
fn stream_without_a_recent_complete_run_is_stale() {
    let scans = [
        ScanBuilder::hours_ago(30, &["a@1"]).with_device_id("A"),
        ScanBuilder::hours_ago(30, &["a@1"]).with_device_id("B").with_profile("baseline"),
        ScanBuilder::hours_ago(1, &["a@1"]).with_device_id("B").with_profile("baseline").timed_out(),
        ScanBuilder::hours_ago(1, &[]).with_device_id("C"),
        ScanBuilder::hours_ago(999, &["a@1"]).with_device_id("D").with_profile("deep"),
    ];
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    assert_eq!(
        skep.query_columns(&["endpoints"], "endpoint_id state"),
        ["A fresh", "B stale", "C stale", "D on_demand"]
    );
    let stale = skep.query_columns(
        &["endpoints", "--state", "stale", "--baseline-ttl", "2d", "--project-ttl", "1d"],
        "endpoint_id",
    );
    assert_eq!(stale, ["A", "C"]);
}

#[test]
fn tables_fit_the_terminal() {
    let skep = create_cli_with_captures("");
    for (listing, width) in LISTINGS.into_iter().flat_map(|listing| [40, 80, 120].map(|width| (listing, width))) {
        let table =
            run_process(skep.build_command(listing).env("COLUMNS", width.to_string()), b"").assert_exit_code(0).stdout;
        assert!(table.lines().count() > 1, "{table}");
        assert!(table.lines().all(|line| line.width() <= width), "{table}");
    }
}

#[test]
fn scanner_input_is_escaped_in_every_listing_format() {
    let mut scan = ScanBuilder::at_hour(1, &["example-http@=1+1 in /code/\x1b[2J\u{9b}\u{202e}\n/lock"])
        .with_finding("@C", "example-http@-2");
    scan.endpoint = merge_json(scan.endpoint, json!({"hostname": "\x1b]0;x\x07", "device_id": "\r+DEV\x1b"}));
    let skep = create_cli_with_scans(&scan.to_ndjson());
    let error_output = skep
        .ingest(&ScanBuilder { run_id: "\x1b".into(), ..scan }.with_summary(json!({"error": "\x1b[31m"})).to_ndjson());
    let has_no_control_characters = |text: &str| !text.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']);
    assert!(has_no_control_characters(&error_output.stderr));
    for (listing, format) in
        LISTINGS.into_iter().flat_map(|listing| ["table", "json", "ndjson", "csv"].map(|format| (listing, format)))
    {
        let text = skep.run(&[listing, &["--format", format]].concat()).assert_exit_code(0).stdout;
        assert!(has_no_control_characters(&text), "{text:?}");
        let is_formula = |cell: &str| cell.trim_start_matches('"').starts_with(['=', '+', '-', '@']);
        assert!(format != "csv" || !text.split([',', '\n']).any(is_formula), "{text}");
    }
    assert_eq!(skep.query_columns(&["current"], "version source_file"), ["=1+1 /code/\x1b[2J\u{9b}\u{202e}\n/lock"]);
}

#[test]
fn listing_exits_0_silently_on_a_closed_pipe() {
    let specs: Vec<String> = (0..5000).map(|number| format!("package-{number}@1")).collect();
    let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &borrow_strings(&specs)).to_ndjson());
    for format in ["table", "json", "ndjson", "csv"] {
        let mut child = skep
            .build_command(&["current", "--format", format])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(0), "{format}");
        assert_eq!(output.stderr, b"", "{format}");
    }
}

#[test]
fn name_filter_matches_the_target_of_an_alias() {
    let alias = merge_json(build_package("other@1"), json!({"version": "npm:@s/real@9.0.0"}));
    let mut scan = ScanBuilder::at_hour(1, &["@s/real@1.0.0", "real@9.0.0"]);
    scan.packages.push(alias);
    let skep = create_cli_with_scans(&scan.to_ndjson());
    for listing in ["current", "history"] {
        for name in ["@s/real", "@s/*"] {
            assert_eq!(skep.query_columns(&[listing, "--name", name], "normalized_name"), ["@s/real", "other"]);
        }
        assert_eq!(
            skep.query_columns(&[listing, "--name", "@s/real", "--version", "9.0.0"], "normalized_name"),
            ["other"]
        );
    }
    assert_eq!(skep.query_rows(&["raw", "--name", "@s/real"]).len(), 2);
}

#[test]
fn name_and_version_filters_resolve_pins_peer_suffixes_and_aliases() {
    let build_mcp_server = |name: &str, file: &str, spec: &str| {
        merge_json(build_package(&format!("mcp:{name}@ in /code/{file}/.mcp.json")), json!({"requested_spec": spec}))
    };
    let mut scan = ScanBuilder::at_hour(2, &[]);
    scan.packages = vec![
        merge_json(build_package("peered@1"), json!({"version": "1.0.0(react@18.0.0)"})),
        build_mcp_server("pinned", "a", "pinned@4.1.1"),
        build_mcp_server("unpinned", "a", "unpinned@latest"),
        build_mcp_server("x", "a", "x@npm:@s/real@1.0.0"),
    ];
    let skep = create_cli_with_scans(&(ScanBuilder::at_hour(1, &["other@1"]).to_ndjson() + &scan.to_ndjson()));
    let cases = [("peered", "1.0.0", "peered"), ("pinned", "4.1.1", "pinned"), ("@s/real", "1.0.0", "x")];
    for listing in [&["current"][..], &["history"], &["changes", "--since", "2020-01-01"], &["raw"]] {
        let query_matches =
            |name, version| skep.query_rows(&[listing, &["--name", name, "--version", version]].concat());
        for (name, version, reported_name) in cases {
            let rows = query_matches(name, version);
            assert_matches!(&rows[..], [row] if row.to_string().contains(reported_name), "{listing:?} {name}");
            assert_eq!(query_matches(name, "7.0.0").len(), 0, "{listing:?} {name}");
        }
        assert_eq!(query_matches("unpinned", "4.1.1").len(), 0);
    }
}
