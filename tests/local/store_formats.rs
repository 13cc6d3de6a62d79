//! Tests stores that were written by earlier or later releases.

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use skep_test_support::{
    command::TestCli,
    formats,
    scan_builder::{ScanBuilder, build_cache_entry, build_package, merge_json},
    webhook::MockWebhook,
};

use crate::harness::{
    fixtures::{create_cli, create_cli_with_scans},
    queries::{select_output_columns, take_events},
};

/// Extracts the archive `name`, and adds a JSON destination without running a command that would upgrade the store.
fn extract_fixture_with_webhook(name: &str) -> (TestCli, MockWebhook) {
    let skep = create_cli();
    let webhook_store = create_cli();
    let webhook = MockWebhook::start_json(&webhook_store);
    formats::extract_format_fixture(&skep, name);
    skep.write_file("data/decisions/webhook", std::fs::read(webhook_store.path("data/decisions/webhook")).unwrap());
    (skep, webhook)
}

fn build_package_with_source_type(source_type: &str, spec: &str) -> Value {
    merge_json(build_package(spec), json!({"source_type": source_type}))
}

/// Builds a later scan with the same packages as the one in `alerted-rows-4.zip`.
fn build_scan_of_alerted_rows() -> ScanBuilder {
    let installed_spec = "fern-installed@1.0.0 in /code/app/node_modules/fern-installed/package.json";
    let wheel_spec = "pypi:fern-wheel@1.0.0 in /code/.cache/uv/archive-v0/a1/fern_wheel-1.0.0.dist-info/METADATA";
    ScanBuilder::at_hour(2, &["fern-locked@1.0.0"])
        .with_package(build_package_with_source_type("npm-node_modules", installed_spec))
        .with_package(build_package_with_source_type("pypi-dist-info", wheel_spec))
}

#[test]
fn local_store_of_every_released_format_opens_without_loss() {
    for name in formats::list_format_fixtures("folder-") {
        let skep = create_cli();
        formats::extract_format_fixture(&skep, &name);
        formats::assert_listings_match_after_verify_and_rebuild(&skep);
    }
}

#[test]
fn interrupted_upgrade_retains_answers_and_raises_no_alert() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name in formats::list_format_fixtures("folder-") {
        let (skep, webhook) = extract_fixture_with_webhook(&name);
        for _ in 0..4 {
            let lock_file = skep.path("data/locks/catching-up");
            std::fs::remove_file(&lock_file).ok();
            let mut child = skep.build_command(&["redrive"]).stderr(Stdio::null()).spawn().unwrap();
            // The delay counts from the start of the upgrade, however long the process takes to start.
            while !lock_file.exists() && child.try_wait().unwrap().is_none() {
                std::thread::yield_now();
            }
            std::thread::sleep(Duration::from_millis(rng.u64(5..60)));
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        formats::assert_listings_match_after_verify_and_rebuild(&skep);
        assert_eq!(skep.query_columns(&["status"], "updating unsent_alerts behind"), ["0 0 []"]);
        assert_eq!(webhook.take_messages(), [""; 0]);
    }
}

#[test]
fn upgrade_retains_runs_whose_raw_is_corrupt_or_missing() {
    let skep = create_cli();
    formats::extract_format_fixture(&skep, "folder-1.zip");
    skep.run_shell("truncate -s -9 data/raw/DEV-01*/*/*/*.zst; rm -r data/raw/DEV-02*").assert_exit_code(0);
    formats::assert_listings_match_fixture(&skep);
}

#[test]
fn upgrade_from_format_4_needs_no_raw_and_raises_no_alert() {
    let (skep, webhook) = extract_fixture_with_webhook("folder-4.zip");
    skep.run_shell("rm -r data/raw/DEV-01* data/raw/DEV-02*").assert_exit_code(0);
    formats::assert_listings_match_fixture(&skep);
    skep.run(&["redrive"]).assert_exit_code(0);
    assert_eq!(webhook.take_messages(), [""; 0]);
}

#[test]
fn alerted_rows_of_format_4_stay_open_and_raise_no_second_alert() {
    let (skep, webhook) = extract_fixture_with_webhook("alerted-rows-4.zip");
    let expected_rows =
        [r#"fern-installed ["installed"] true"#, r#"fern-locked ["locked"] true"#, r#"fern-wheel ["cached"] true"#];
    let output = skep.run(&["exposure", "--watch", "worm", "--format", "ndjson"]).assert_exit_code(1);
    assert_eq!(select_output_columns(&output, "normalized_name evidence open"), expected_rows);
    skep.ingest(&build_scan_of_alerted_rows().to_ndjson());
    skep.run(&["redrive"]).assert_exit_code(0);
    assert_eq!(webhook.take_messages(), [""; 0]);
}

#[test]
fn alerted_rows_of_format_4_alert_again_only_on_stronger_evidence() {
    let (skep, webhook) = extract_fixture_with_webhook("alerted-rows-4.zip");
    let wheel_spec = "pypi:fern-wheel@1.0.0 in /code/app/.venv/lib/site-packages/fern_wheel-1.0.0.dist-info/METADATA";
    let scan = build_scan_of_alerted_rows()
        .with_package(build_cache_entry("fern-installed@1.0.0", None))
        .with_package(build_cache_entry("fern-locked@1.0.0", None))
        .with_package(build_package_with_source_type("pypi-dist-info", wheel_spec));
    skep.ingest(&scan.to_ndjson());
    assert_eq!(take_events(&webhook), ["scan DEV-1 fern-wheel@1.0.0 present", "scan DEV-1 fern-locked@1.0.0 present"]);
}

#[test]
fn checked_period_of_format_5_covers_its_window() {
    let skep = create_cli();
    formats::extract_format_fixture(&skep, "folder-5.zip");
    formats::assert_checked_period_covers_its_window(&skep);
}

#[test]
fn format_1_watched_list_alerts_and_is_not_clear_until_added_again() {
    let skep = create_cli();
    formats::extract_format_fixture(&skep, "folder-1.zip");
    let webhook = MockWebhook::start_json(&skep);
    skep.ingest(&ScanBuilder::hours_ago(1, &["example-http@1.5.0"]).with_device_id("new").to_ndjson());
    assert_eq!(take_events(&webhook), ["scan new example-http@1.5.0 present"]);

    skep.ingest(&ScanBuilder::hours_ago(1, &["example-http@2.0.0"]).with_device_id("safe").to_ndjson());
    let run_safe_exposure = || skep.run(&["exposure", "--watch", "worm", "--endpoint", "safe"]);
    run_safe_exposure().assert_exit_code(4).assert_stderr_contains("skep watch add --replace");
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "example-colors@4.1.1\nexample-http >=1.0 <2\n")
        .assert_exit_code(0);
    assert_eq!(webhook.take_messages(), [""; 0]);
    // With the machine's only coverage gap accepted, the answer depends on the list alone.
    skep.run(&["accept-empty", "safe", "--profile", "baseline"]).assert_exit_code(0);
    run_safe_exposure().assert_exit_code(0);
}

#[test]
fn tables_of_a_newer_format_are_rejected() {
    let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
    rusqlite::Connection::open(skep.path("data/tables.sqlite"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    skep.run(&["who", "a"]).assert_exit_code(3).assert_stderr_contains("format 99");
}

#[test]
fn ledger_or_decision_of_a_newer_format_is_rejected_and_unchanged() {
    let objects = [
        ("data/ledgers/dev-1/project.501", &b"skep-ledger\x63\0\0\0"[..]),
        ("data/decisions/0000000001.json", br#"{"format": 99, "decision": "of a new kind"}"#),
    ];
    for (path, bytes) in objects {
        let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["a@1"]).with_device_id("dev-1").to_ndjson());
        skep.write_file(path, bytes);
        skep.run(&["rebuild"]).assert_exit_code(3).assert_stderr_contains("format 99");
        assert_eq!(std::fs::read(skep.path(path)).unwrap(), bytes);
    }
}
