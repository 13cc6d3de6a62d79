//! Tests how `skep watch add` names, extends, replaces and indexes a watched list.

use serde_json::json;
use skep_test_support::{command::TestCli, scan_builder::ScanBuilder, webhook::MockWebhook};

use crate::harness::{fixtures::create_cli_with_scans, queries::take_events};

fn query_entry_names(skep: &TestCli) -> Vec<String> {
    skep.query_columns(&["watch", "show", "worm"], "name")
}

#[test]
fn add_retains_entries_and_replace_reports_the_dropped_ones() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["a@1.0.0"]).to_ndjson());
    let add_list = |list: &str| skep.run_with_stdin(&["watch", "add", "worm", "-"], list).assert_exit_code(0);
    for list in ["a@1.0.0", "a@1.0.0\nb@1.0.0", "c@1.0.0", "c@1.0.0"] {
        add_list(list);
    }
    assert_eq!(query_entry_names(&skep), ["a", "b", "c"]);
    skep.run_with_stdin(&["watch", "add", "worm", "-", "--replace"], "b@1.0.0\nd@1.0.0")
        .assert_exit_code(0)
        .assert_stderr_contains("a@1.0.0, c@1.0.0");
    assert_eq!(query_entry_names(&skep), ["b", "d"]);
    skep.run(&["decisions", "undo", "4"]).assert_exit_code(0);
    assert_eq!(query_entry_names(&skep), ["a", "b", "c"]);
}

#[test]
fn empty_or_padded_list_name_is_rejected() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["a@1"]).to_ndjson());
    for name in ["", " ", " worm", "worm\t", "wo\nrm"] {
        skep.run_with_stdin(&["watch", "add", name, "-"], "a@1").assert_exit_code(2).assert_stderr_contains("name");
    }
    assert!(skep.query_rows(&["watch", "list"]).is_empty());
}

#[test]
fn long_list_gives_the_same_rows_with_and_without_its_index() {
    let skep = create_cli_with_scans(
        &ScanBuilder::hours_ago(2, &["p-7@1.0.0", "p-8@2.0.0", "@s/x@1.0.0"]).to_ndjson_with_baseline(),
    );
    let webhook = MockWebhook::start_json(&skep);
    skep.write_file("long.txt", (0..3000).map(|index| format!("npm:p-{index}@1.0.0\n")).collect::<String>() + "@s/*\n");
    skep.run(&["watch", "add", "worm", "long.txt"]).assert_exit_code(0);
    assert_eq!(take_events(&webhook).len(), 2);
    skep.run_shell("test -s data/feeds/files/*.index").assert_exit_code(0);
    skep.ingest(&ScanBuilder::hours_ago(1, &["p-9@1.0.0"]).with_device_id("DEV-2").to_ndjson_with_baseline());
    let event = &webhook.take_json_messages()[0]["events"][0];
    assert_eq!(event["package"], json!({"ecosystem": "npm", "name": "p-9", "version": "1.0.0"}));
    assert_eq!(event["state"], "present");
    assert_eq!(event["evidence"]["kinds"], json!(["locked"]));
    assert_eq!(event["advisories"][0]["id"], "long.txt");

    let query_csv =
        |list: &[&str]| skep.run(&[&["exposure", "--format", "csv"], list].concat()).assert_exit_code(1).stdout;
    let expected_csv = query_csv(&["long.txt"]);
    assert_eq!(query_csv(&["--watch", "worm"]), expected_csv);
    assert_eq!(query_entry_names(&skep).len(), 3001);
    skep.run_shell("echo garbage >data/feeds/files/*.index").assert_exit_code(0);
    assert_eq!(query_csv(&["--watch", "worm"]), expected_csv);
    skep.run_shell("rm -r data/feeds; skep watch update; test -s data/feeds/files/*.index").assert_exit_code(0);
}
