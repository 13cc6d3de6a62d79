//! Tests the inputs that `skep ingest` accepts, and how a command selects its store.

use std::{fs, os::unix::fs::PermissionsExt};

use jiff::Timestamp;
use serde_json::json;
use skep_test_support::{
    command::{parse_json_lines, run_process, select_columns},
    list_capture_files, model, read_and_concatenate,
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

use crate::harness::{
    assertions::{CommandOutputExt, assert_contains_all},
    fixtures::{create_cli, create_cli_with_captures, create_cli_with_scans},
    queries::read_quarantine,
    uploads::compress_gzip,
};

#[test]
fn captures_produce_the_listings_of_the_reference_model() {
    let skep = create_cli();
    let files = list_capture_files("");
    run_process(skep.build_command(&["ingest"]).args(&files), b"").assert_exit_code(0);
    model::compute_expected_listings(&read_and_concatenate(&files), Timestamp::now()).assert_matches_cli(&skep);
}

#[test]
fn captured_record_ids_are_reproduced_except_for_non_utf8_paths() {
    let runs = create_cli_with_captures("").query_columns(&["runs"], "endpoint_id id_mismatches");
    assert_eq!(runs.into_iter().filter(|run| !run.ends_with(" 0")).collect::<Vec<_>>(), ["DEV-11 2"]);
}

#[test]
fn every_supported_encoding_produces_the_same_listings() {
    let text = read_and_concatenate(&list_capture_files("11")) + &read_and_concatenate(&list_capture_files("16"));
    let records = parse_json_lines(&text);
    let encode_utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect::<Vec<u8>>();
    let encodings: [Vec<u8>; _] = [
        compress_gzip(&text),
        text.split_inclusive('\n').flat_map(compress_gzip).collect(),
        zstd::encode_all(text.as_bytes(), 1).unwrap(),
        format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")).into(),
        encode_utf16(u16::to_le_bytes),
        encode_utf16(u16::to_be_bytes),
        text.replace('\n', "").into(),
        records.iter().map(|record| format!("{record:#}\n")).collect::<String>().into(),
        format!("{:#}", json!(records)).into(),
        json!(records).to_string().into(),
    ];
    let expected = model::compute_expected_listings(&text, Timestamp::now());
    for upload in encodings {
        let skep = create_cli();
        skep.write_file("upload.log", upload);
        skep.run(&["ingest", "upload.log"]).assert_exit_code(0);
        expected.assert_matches_cli(&skep);
    }
}

#[test]
fn ingest_reports_each_run_that_was_not_promoted() {
    let scans = [
        ScanBuilder::at_hour(1, &["a@1"]),
        ScanBuilder::at_hour(2, &["a@1"]).timed_out(),
        ScanBuilder::at_hour(3, &["a@1"]).with_summary(json!({"package_records_emitted": 3})),
        ScanBuilder::at_hour(4, &["a@1"]).without_summary(),
    ];
    let skep = create_cli();
    let output = skep.ingest(&scans_to_ndjson(&scans)).assert_stderr_has_number(7);
    assert_eq!(output.stdout, "");
    let mut runs = skep.query_rows(&["runs", "--outcome", "promoted,timed_out"]);
    runs.extend(skep.query_rows(&["runs", "--unfinished"]));
    assert_eq!(
        select_columns(&runs, "run_id outcome"),
        ["run-1 promoted", "run-2 timed_out", "run-3 waiting", "run-4 unfinished"]
    );
    let run_lines: Vec<&str> = output.stderr.lines().filter(|line| line.contains("run-")).collect();
    assert_eq!(run_lines.len(), 3, "{}", output.stderr);
    for (line, run) in run_lines.into_iter().zip(&runs[1..]) {
        let values = ["endpoint_id", "run_id", "outcome", "reason"].map(|column| run[column].as_str().unwrap());
        assert!(!values.contains(&""), "{run}");
        assert_contains_all(line, &values);
    }
}

#[test]
fn invalid_lines_are_quarantined_and_valid_lines_are_ingested() {
    let skep = create_cli();
    let text = ScanBuilder::at_hour(1, &["a@1", "b@1"]).to_ndjson();
    let (first_line, other_lines) = text.split_once('\n').unwrap();
    skep.write_file(
        "scan.ndjson",
        [first_line.as_bytes(), b"\nwarning: low disk\n\xff\xfe\n", other_lines.as_bytes()].concat(),
    );
    for _ in 0..2 {
        skep.run(&["ingest", "scan.ndjson"])
            .assert_exit_code(2)
            .assert_stderr_contains("scan.ndjson:3:")
            .assert_stderr_contains("scan.ndjson:2:");
    }
    assert_eq!(skep.query_columns(&["current"], "normalized_name"), ["a", "b"]);
    let entries = read_quarantine(&skep);
    assert_eq!(
        select_columns(&entries, "source line text base64"),
        ["scan.ndjson 2 warning: low disk null", "scan.ndjson 3 null //4="]
    );
    let reasons = select_columns(&entries, "reason");
    assert_contains_all(&reasons[0], &["JSON"]);
    assert_contains_all(&reasons[1], &["UTF-8"]);
}

#[test]
fn diagnostics_and_unknown_record_types_are_stored_verbatim() {
    let lines = [
        r#"{"record_type":"diagnostic","run_id":"r","level":"warn","message":"x"}"#,
        r#"{ "record_type": "beat", "é": [1.0] }"#,
    ];
    assert_eq!(
        create_cli_with_scans(&lines.repeat(2).join("\n")).query_columns(&["raw"], "payload"),
        [lines[1], lines[0]]
    );
}

#[test]
fn lines_before_the_truncation_of_an_upload_are_ingested() {
    let skep = create_cli();
    let compressed = compress_gzip(&ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
    skep.write_file("cut.gz", [&compressed[..], &compressed[..12]].concat());
    skep.run(&["ingest", "cut.gz"])
        .assert_exit_code(2)
        .assert_stderr_contains("cut.gz")
        .assert_stderr_contains("line 3");
    assert_eq!(skep.query_columns(&["runs"], "outcome"), ["promoted"]);
}

#[test]
fn missing_input_does_not_block_other_inputs() {
    let skep = create_cli();
    skep.run(&["ingest", "missing"]).assert_exit_code(2).assert_stderr_contains("missing: No such file");
    assert!(!skep.path("data").exists());
    skep.write_file("scan", ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
    skep.run(&["ingest", "missing", "scan"]).assert_exit_code(2);
    assert_eq!(skep.query_columns(&["runs"], "outcome"), ["promoted"]);
}

#[test]
fn directory_input_excludes_hidden_files_and_the_store() {
    let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
    skep.write_file("deep/er/no-suffix", ScanBuilder::at_hour(2, &["a@1"]).to_ndjson());
    skep.write_file(".DS_Store", "junk");
    skep.run(&["ingest", "."])
        .assert_exit_code(0)
        .assert_stderr_contains(" 1 input")
        .assert_stderr_contains(" 1 hidden");
    assert_eq!(skep.query_columns(&["runs"], "run_id"), ["run-1", "run-2"]);
}

#[test]
fn raw_chunks_are_plain_zstd_and_can_be_ingested_again() {
    let source = create_cli_with_captures("01");
    let target = create_cli();
    target.run(&["ingest", source.path("data/raw").to_str().unwrap()]).assert_exit_code(0);
    assert_eq!(target.query_rows(&["history"]), source.query_rows(&["history"]));
}

#[test]
fn query_of_a_missing_store_exits_2_and_creates_nothing() {
    let skep = create_cli();
    for args in [&["who", "a"][..], &["current"], &["history"], &["runs"], &["findings"], &["raw"], &["endpoints"]] {
        assert_eq!(
            skep.run(args).assert_exit_code(2).assert_stderr_contains(skep.path("data").to_str().unwrap()).stdout,
            ""
        );
    }
    assert!(!skep.path("data").exists());
}

#[test]
fn store_is_selected_by_flag_then_variable_then_platform_default() {
    let skep = create_cli();
    let text = ScanBuilder::at_hour(1, &["a@1"]).to_ndjson();
    let run_ingest = |args: &[&str], env: &[(&str, &str)]| {
        let mut command = skep.build_command_without_target();
        command.env("HOME", skep.path("home")).env_remove("XDG_DATA_HOME").envs(env.iter().copied());
        run_process(command.args(["ingest", "-"]).args(args), text.as_bytes())
    };
    run_ingest(&["--data", "option"], &[("SKEP_DATA", "unused"), ("SKEP_STACK", "unused")]).assert_exit_code(0);
    run_ingest(&[], &[("SKEP_DATA", "variable")]).assert_exit_code(0);
    run_ingest(&[], &[]).assert_exit_code(0);
    run_ingest(&[], &[("SKEP_DATA", "unused"), ("SKEP_STACK", "unused")])
        .assert_exit_code(2)
        .assert_stderr_contains("SKEP_DATA")
        .assert_stderr_contains("SKEP_STACK");
    let platform_default =
        if cfg!(target_os = "macos") { "home/Library/Application Support/skep" } else { "home/.local/share/skep" };
    for store in ["option", "variable", platform_default] {
        assert_eq!(fs::metadata(skep.path(store).join("raw")).unwrap().permissions().mode() & 0o777, 0o700);
    }
    assert!(!skep.path("unused").exists());
}

#[test]
fn listings_are_restored_from_raw_alone() {
    let skep = create_cli_with_captures("");
    fs::remove_file(skep.path("data/tables.sqlite")).unwrap();
    fs::remove_dir_all(skep.path("data/ledgers")).unwrap();
    model::compute_expected_listings(&read_and_concatenate(&list_capture_files("")), Timestamp::now())
        .assert_matches_cli(&skep);
}

#[test]
fn corrupt_database_exits_3() {
    let skep = create_cli_with_captures("01");
    skep.write_file("data/tables.sqlite", "not a database, and long enough for SQLite to tell".repeat(20));
    skep.run(&["who", "example-colors"]).assert_exit_code(3).assert_stderr_contains("tables.sqlite");
}
