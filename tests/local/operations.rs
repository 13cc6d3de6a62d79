//! Tests the operator's commands: device import, decisions, change listings, log shipper input and repair.

use std::assert_matches;

use jiff::Timestamp;
use serde_json::{Value, json};
use skep_test_support::{
    command::{parse_json_lines, select_columns},
    list_capture_files, model, operations, read_and_concatenate,
    scan_builder::{ScanBuilder, build_package, merge_json, scans_to_ndjson},
};

use crate::harness::{
    fixtures::{create_cli, create_cli_with_scans},
    uploads::compress_gzip,
};

#[test]
fn device_import_assigns_scans_without_a_device_id() {
    operations::assert_device_import_assigns_identities(&create_cli());
}

#[test]
fn decisions_change_answers_and_can_be_undone() {
    operations::assert_decisions_apply_and_undo(&create_cli());
}

#[test]
fn changes_and_unfinished_runs_are_listed() {
    operations::assert_changes_lists_run_differences(&create_cli());
}

#[test]
fn quarantine_replay_ingests_only_valid_lines() {
    let skep = create_cli();
    operations::assert_quarantine_replays_valid_lines(&skep, |name, bytes| {
        skep.write_file(&format!("data/{name}"), bytes)
    });
}

#[test]
fn rebuild_repairs_what_verify_reports() {
    let skep = create_cli();
    operations::assert_rebuild_repairs_missing_item(&skep, || {
        let tables = rusqlite::Connection::open(skep.path("data/tables.sqlite")).unwrap();
        tables.execute("DELETE FROM inventory_packages WHERE sort_key = 'project#501#npm#a#1'", ()).unwrap();
    });
    let before = operations::query_all_listings(&skep);
    skep.run_shell("rm -r data/tables.sqlite data/ledgers; skep rebuild; skep verify").assert_exit_code(0);
    assert_eq!(operations::query_all_listings(&skep), before);
}

#[test]
fn id_column_flag_is_required_when_scans_do_not_determine_the_column() {
    let skep = create_cli_with_scans(&scans_to_ndjson(&[
        ScanBuilder::at_hour(1, &[]).with_device_id("S1"),
        ScanBuilder::at_hour(1, &[]).with_device_id("U2"),
    ]));
    let run_import = |csv: &str, args: &[&str]| skep.run_with_stdin(&[&["devices", "import", "-"], args].concat(), csv);
    run_import("Device name,Serial\nmac,S9", &[]).assert_exit_code(2).assert_stderr_contains("--id-column");
    run_import("Device name,Serial,UDID\nmac,S1,U1\npc,S2,U2", &[])
        .assert_exit_code(2)
        .assert_stderr_contains("Serial, UDID");
    run_import("Device name,Serial,UDID\nmac,S1,U1\npc,S2,U2", &["--id-column", "udid"]).assert_exit_code(0);
    let intune_export =
        "Export;;;\n\nDevice ID;Device name;Serial number;Primary user UPN\nguid;mac;s1;ana@example.com\n;;;\n";
    run_import(intune_export, &["--replace"]).assert_exit_code(0).assert_stderr_contains("Serial number");
    assert_eq!(skep.query_columns(&["devices", "list"], "endpoint_id hostname owner"), ["S1 mac ana@example.com"]);
}

#[test]
fn shared_id_is_distinguished_from_a_renamed_machine() {
    let create_scan = |hours, id, hostname, uid| {
        let scan = ScanBuilder::hours_ago(hours, &["a@1"]).with_device_id(id);
        ScanBuilder { endpoint: merge_json(scan.endpoint.clone(), json!({"hostname": hostname, "uid": uid})), ..scan }
    };
    let renamed = [create_scan(4, "A", "old", "1"), create_scan(3, "A", "old", "2"), create_scan(2, "A", "new", "1")];
    let alternating = [create_scan(3, "B", "x", "1"), create_scan(2, "B", "y", "1"), create_scan(1, "B", "x", "1")];
    let concurrent = [create_scan(3, "C", "x", "1"), create_scan(2, "C", "y", "2"), create_scan(1, "C", "x", "1")];
    let skep = create_cli_with_scans(&scans_to_ndjson(&[renamed, alternating, concurrent].concat()));
    let rows = skep.query_rows(&["endpoints"]);
    assert_eq!(select_columns(&rows, "endpoint_id"), ["A", "A", "B", "C", "C"]);
    assert_eq!(select_columns(&rows[..2], "warnings"), ["[]"; 2]);
    for row in &rows[2..] {
        assert!(row["causes"].as_array().unwrap().contains(&json!("shared_id")), "{row}");
        assert_matches!(&row["warnings"].as_array().unwrap()[..], [warning] if warning.to_string().contains("x, y"));
    }
}

#[test]
fn change_caused_by_a_scanner_upgrade_is_flagged() {
    let mut scans = Vec::new();
    for machine in ["A", "B", "C"] {
        let mut upgraded = ScanBuilder {
            scanner_version: "v2".into(),
            ..ScanBuilder::hours_ago(1, &["a@1", &format!("own-{machine}@1")])
        };
        upgraded
            .packages
            .push(merge_json(build_package(&format!("parsed-{machine}@1")), json!({"source_type": "bun-lockfile"})));
        scans.extend([ScanBuilder::hours_ago(2, &["a@1"]).with_device_id(machine), upgraded.with_device_id(machine)]);
    }
    let changes = create_cli_with_scans(&scans_to_ndjson(&scans))
        .query_columns(&["changes", "--endpoint", "A"], "normalized_name cause new_scanner_version");
    assert_eq!(changes, ["own-A on_disk v2", "parsed-A scanner v2"]);
}

#[test]
fn log_shipper_formats_produce_the_same_listings() {
    let text = read_and_concatenate(&list_capture_files("01")[2..3]);
    let wrap_lines = |wrap: fn(&str) -> Value| text.lines().map(wrap).collect::<Vec<_>>();
    let to_ndjson = |events: Vec<Value>| events.iter().map(|event| format!("{event}\n")).collect::<String>();
    let vector_events = wrap_lines(|line| json!({"file": "/var/log/scan", "message": line, "source_type": "file"}));
    let uploads: [Vec<u8>; _] = [
        compress_gzip(&json!(vector_events).to_string()),
        compress_gzip(&to_ndjson(vector_events)),
        to_ndjson(wrap_lines(|line| json!({"date": "2027-01-02T08:00:00Z", "log": format!("{line}\n")}))).into(),
        to_ndjson(parse_json_lines(&text).into_iter().map(|record| merge_json(json!({"date": 1.5}), record)).collect())
            .into(),
        text.replace('\n', "").into(),
        zstd::encode_all(
            &*compress_gzip(&json!({"logEvents": wrap_lines(|line| json!({"id": "1", "message": line}))}).to_string()),
            1,
        )
        .unwrap(),
    ];
    for upload in uploads {
        let skep = create_cli();
        skep.run_with_stdin(&["ingest", "-"], upload).assert_exit_code(0);
        model::compute_expected_listings(&text, Timestamp::now()).assert_matches_cli(&skep);
    }
}

#[test]
fn log_event_without_a_record_is_rejected() {
    create_cli()
        .run_with_stdin(&["ingest", "-"], r#"{"message": "disk full"}"#)
        .assert_exit_code(2)
        .assert_stderr_contains("record_type");
}
