//! Test bodies for the operator commands. Each needs an empty local store or stack.

use std::{cell::RefCell, collections::BTreeSet};

use serde_json::{Value, json};

use crate::{
    command::{TestCli, select_columns},
    list_capture_files, read_and_concatenate,
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

/// Returns the rows of every listing that a rebuild must restore.
pub fn query_all_listings(cli: &TestCli) -> Vec<Vec<Value>> {
    [&["current"][..], &["history"], &["runs"], &["findings"], &["endpoints"], &["who", "a"]]
        .map(|args| cli.query_rows(args))
        .into()
}

/// Compares the alerts that a text destination receives with the rows of `skep alerts`.
struct AlertObserver<'a> {
    cli: &'a TestCli,
    take_messages: &'a dyn Fn() -> Vec<String>,
    seen_ids: RefCell<BTreeSet<String>>,
}

impl AlertObserver<'_> {
    fn take_new_rows(&self) -> Vec<Value> {
        let mut rows = self.cli.query_rows(&["alerts"]);
        rows.retain(|row| self.seen_ids.borrow_mut().insert(row["id"].to_string()));
        rows
    }

    #[track_caller]
    fn assert_no_alert(&self, context: &str) {
        assert_eq!((self.take_messages)(), [""; 0], "{context}");
        assert_eq!(select_columns(&self.take_new_rows(), "headline"), [""; 0], "{context}");
    }

    /// Asserts that exactly one alert was raised and delivered, with the given `kind` and `events` columns and with
    /// each of `headline_values` in its headline. Returns the delivered text.
    #[track_caller]
    fn assert_one_alert(&self, kind_and_event_count: &str, headline_values: &[&str]) -> String {
        let mut messages = (self.take_messages)();
        let rows = self.take_new_rows();
        assert_eq!(select_columns(&rows, "kind events"), [kind_and_event_count]);
        let headline = rows[0]["headline"].as_str().unwrap();
        assert_eq!(Vec::from_iter(messages.iter().map(|message| message.lines().next().unwrap())), [headline]);
        assert!(headline_values.iter().all(|value| headline.contains(value)), "{headline}");
        messages.remove(0)
    }
}

/// `take_messages` returns the text of each alert that was delivered since its last call.
pub fn assert_each_new_exposure_alerts_once(cli: &TestCli, take_messages: impl Fn() -> Vec<String>) {
    let observer = AlertObserver { cli, take_messages: &take_messages, seen_ids: RefCell::default() };
    let ingest = |scan: ScanBuilder| cli.ingest(&scan.to_ndjson());
    let package_specs: Vec<String> = (0..30).map(|number| format!("p{number}@1")).collect();
    ingest(
        ScanBuilder::at_hour(1, &package_specs.iter().map(String::as_str).collect::<Vec<_>>()).with_device_id("OLD"),
    );
    ingest(ScanBuilder::at_hour(1, &["ok@1"]));
    observer.assert_no_alert("nothing is watched");

    let watch = |list: &str| cli.run_with_stdin(&["watch", "add", "worm", "-"], list).assert_exit_code(0);
    let list = format!("bad@1\n{}", package_specs.join("\n"));
    watch(&list);
    let list_message = observer.assert_one_alert("list 30", &["worm", "1 machine"]);
    assert_eq!(list_message.matches("npm:p").count(), 20, "the text is abbreviated: {list_message}");
    assert!(list_message.contains(" 10 "), "the text counts the omitted events: {list_message}");
    watch(&list);
    watch(&format!("{list}\nunknown@1"));
    observer.assert_no_alert("a list that matches nothing new");

    ingest(ScanBuilder::at_hour(2, &["ok@1", "bad@1"]));
    let headline_values = ["npm:bad@1", "laptop-1", "DEV-1", "ana"];
    let first_message = observer.assert_one_alert("scan 1", &headline_values);
    ingest(ScanBuilder::at_hour(2, &["ok@1", "bad@1"]));
    ingest(ScanBuilder::at_hour(3, &["ok@1", "bad@1"]));
    ingest(ScanBuilder::at_hour(3, &["bad@1"]).with_profile("deep"));
    ingest(ScanBuilder::at_hour(4, &["ok@1"]));
    cli.run(&["rebuild"]).assert_exit_code(0);
    observer.assert_no_alert("a repeat, an unchanged run, another stream, a removal and a rebuild");

    ingest(ScanBuilder::at_hour(5, &["ok@1", "bad@1"]).timed_out());
    let second_message = observer.assert_one_alert("scan 1", &headline_values);
    // Only the text distinguishes a return from a first detection. The last line has the alert id.
    assert!(second_message.contains("returned"), "{second_message}");
    assert_ne!(second_message.lines().last(), first_message.lines().last());

    cli.run(&["watch", "remove", "worm"]).assert_exit_code(0);
    assert!(cli.query_rows(&["watch", "list"]).is_empty());
    ingest(ScanBuilder::at_hour(1, &["bad@1"]).with_device_id("NEW"));
    observer.assert_no_alert("a list that is no longer watched");
    ingest(ScanBuilder::at_hour(2, &["bad@1"]).with_device_id("NEW").with_finding("C-1", "bad@1"));
    let finding_message = observer.assert_one_alert("scan 1", &["npm:bad@1", "new-mac", "NEW", "ana"]);
    assert!(finding_message.contains("C-1"), "{finding_message}");
}

pub fn assert_device_import_assigns_identities(cli: &TestCli) {
    cli.ingest(&read_and_concatenate(&list_capture_files("15")));
    let query_run_endpoints = || cli.query_columns(&["runs"], "endpoint_id");
    let import_devices = |csv| cli.run_with_stdin(&["devices", "import", "-"], csv).assert_exit_code(0);
    let jamf_export = "Computer Name,Serial Number,Username,Email Address,Department\n\
        Laptop-15,DEV-15,alice,alice@example.com,Payments\nLaptop-99,DEV-99,carol,carol@example.com,Design\n";
    assert_eq!(query_run_endpoints(), ["DEV-15", "host:laptop-15"]);
    import_devices(jamf_export);
    assert_eq!(query_run_endpoints(), ["DEV-15"; 2]);
    assert_eq!(
        cli.query_columns(&["who", "example-http"], "endpoint_id owner team"),
        ["DEV-15 alice@example.com Payments"]
    );
    assert_eq!(
        cli.query_columns(&["endpoints"], "endpoint_id owner"),
        ["DEV-15 alice@example.com", "DEV-99 carol@example.com"]
    );
    let uncovered = select_columns(&cli.query_uncovered_endpoints("none@1.0.0"), "endpoint_id hostname owner causes");
    assert!(uncovered.contains(&r#"DEV-99 Laptop-99 carol@example.com ["never_seen"]"#.into()), "{uncovered:?}");
    import_devices(jamf_export);
    assert_eq!(cli.query_columns(&["decisions"], "action"), ["import"], "an identical import records no decision");

    cli.ingest(&read_and_concatenate(&list_capture_files("15")[1..]).replace("\"run_id\":\"", "\"run_id\":\"next"));
    assert_eq!(query_run_endpoints(), ["DEV-15"; 3]);
    import_devices("Name,Serial\nlaptop-15,DEV-99\n").assert_stderr_contains("DEV-15, DEV-99");
    assert_eq!(query_run_endpoints(), ["DEV-15", "host:laptop-15", "host:laptop-15"]);
    cli.run(&["decisions", "undo", "2"]).assert_exit_code(0);
    assert_eq!(query_run_endpoints(), ["DEV-15"; 3]);
    cli.run(&["verify"]).assert_exit_code(0);
}

pub fn assert_decisions_apply_and_undo(cli: &TestCli) {
    cli.ingest(&scans_to_ndjson(&[
        ScanBuilder::hours_ago(3, &["a@1"]),
        ScanBuilder::hours_ago(2, &["a@2"]),
        ScanBuilder::hours_ago(1, &[]).with_profile("baseline"),
    ]));
    let submit_decision = |args: &[&str]| cli.run(args).assert_exit_code(0);
    let original_listings = query_all_listings(cli);
    let query_package_states = || cli.query_columns(&["who", "a"], "version state");
    let query_stream_states = || cli.query_columns(&["endpoints"], "state");

    submit_decision(&["void", "run-2", "--why", "a mounted backup"]);
    assert_eq!(query_package_states(), ["1 present", "2 sighted"]);
    assert_eq!(cli.query_columns(&["runs", "--profile", "project"], "outcome"), ["promoted", "void"]);
    submit_decision(&["accept-empty", "laptop-1", "--profile", "baseline"]);
    assert_eq!(query_stream_states(), ["fresh", "fresh"]);
    submit_decision(&["retire", "DEV-1", "--profile", "project"]);
    assert_eq!(query_package_states(), ["2 sighted", "1 unconfirmed"]);
    assert_eq!(query_stream_states(), ["fresh", "retired"]);
    assert!(cli.query_rows(&["current"]).is_empty() && cli.query_rows(&["current", "--as-of", "now"]).is_empty());
    assert_eq!(cli.query_columns(&["history"], "version present"), ["1 false"]);
    cli.run(&["retire", "DEV-1", "--profile", "deep"]).assert_exit_code(2);
    cli.run(&["retire", "DEV-2"]).assert_exit_code(2).assert_stderr_contains("DEV-2");
    assert_eq!(cli.query_rows(&["decisions"]).len(), 3, "a rejected command records no decision");

    for number in ["1", "2", "3"] {
        submit_decision(&["decisions", "undo", number]);
    }
    assert_eq!(query_all_listings(cli), original_listings);
    assert_eq!(
        cli.query_columns(&["decisions"], "action why undone")[..2],
        ["void a mounted backup true", "accept_empty  true"]
    );

    submit_decision(&["retire", "DEV-1"]);
    assert!(cli.query_uncovered_endpoints("none@1.0.0").is_empty());
    assert_eq!(cli.query_report(&["-"], "none@1.0.0")["machines"]["in_all"], 0);
    cli.ingest(&ScanBuilder::hours_ago(0, &["a@2"]).to_ndjson());
    assert_eq!(query_stream_states(), ["retired", "fresh"]);
}

pub fn assert_changes_lists_run_differences(cli: &TestCli) {
    let scan_with_added_root = ScanBuilder::hours_ago(2, &["a@2", "b@1 in /src/lock"])
        .with_summary(json!({"roots": [{"path": "/code"}, {"path": "/src"}]}));
    let waiting_scan = ScanBuilder::hours_ago(1, &["a@2"]).with_summary(json!({"package_records_emitted": 3}));
    cli.ingest(&scans_to_ndjson(&[
        ScanBuilder::hours_ago(50, &["a@0"]),
        ScanBuilder::hours_ago(40, &["a@1"]),
        scan_with_added_root,
        waiting_scan,
        ScanBuilder::hours_ago(0, &["a@2"]).without_summary(),
    ]));
    let query_changes =
        |args: &[&str]| cli.query_columns(&[&["changes"], args].concat(), "change normalized_name version cause");
    assert_eq!(query_changes(&[]).len(), 5, "every run has just landed");
    assert_eq!(query_changes(&["--since", "24h"]), ["removed a 1 on_disk", "added a 2 on_disk", "added b 1 roots"]);
    assert_eq!(query_changes(&["--since", "45h"]).len(), 5);
    assert_eq!(
        query_changes(&["--endpoint", "DEV-1", "--from", "run-5", "--to", "run-2", "--name", "a"]),
        ["removed a 0 on_disk", "added a 2 on_disk"]
    );
    let unfinished_runs = cli.query_rows(&["runs", "--unfinished"]);
    assert_eq!(select_columns(&unfinished_runs, "run_id outcome"), ["run-1 waiting", "run-0 unfinished"]);
    let reasons = select_columns(&unfinished_runs, "reason");
    assert_eq!(Vec::from_iter(reasons[0].matches(char::is_numeric)), ["1", "3"], "landed and emitted counts");
    assert!(reasons[1].contains("scan_summary"), "{reasons:?}");
}

/// `put_object` writes an object, given its key and body, directly into the store.
pub fn assert_quarantine_replays_valid_lines(cli: &TestCli, put_object: impl Fn(&str, String)) {
    cli.run_with_stdin(&["ingest", "-"], "oops").assert_exit_code(2);
    // The file has valid records that an earlier version could not parse, and one record that DEV-1 sent for DEV-2.
    let create_entry = |text: &str, device| {
        json!({
            "format": 1, "ingest_ts": "2026-06-01T00:00:00Z", "source": "old", "device": device,
            "line": 1, "reason": "unknown", "text": text,
        })
    };
    let valid_entries = ScanBuilder::at_hour(1, &["a@1"])
        .to_ndjson()
        .lines()
        .map(|line| format!("{}\n", create_entry(line, "DEV-1")))
        .collect::<String>();
    put_object(
        "quarantine/old.ndjson",
        format!(
            "{valid_entries}{}\n",
            create_entry(&ScanBuilder::at_hour(1, &[]).with_device_id("DEV-2").to_ndjson(), "DEV-1")
        ),
    );
    assert_eq!(cli.query_rows(&["quarantine", "list"]).len(), 4);

    cli.run(&["quarantine", "replay"]).assert_exit_code(0);
    assert_eq!(cli.query_columns(&["runs"], "endpoint_id outcome"), ["DEV-1 promoted"]);
    assert_eq!(cli.query_rows(&["quarantine", "list"]).len(), 2);
    assert_eq!(
        cli.query_columns(&["status"], "streams quarantine_files last_promotion"),
        ["1 2 2026-06-01T01:00:00.000000000Z"]
    );
}

/// `delete_item` deletes the package item `project#501#npm#a#1` of `DEV-1`.
pub fn assert_rebuild_repairs_missing_item(cli: &TestCli, delete_item: impl Fn()) {
    let scans = [
        ScanBuilder::at_hour(1, &["a@1"]).with_finding("C-1", "a@1"),
        ScanBuilder::at_hour(2, &["a@2"]),
        ScanBuilder::at_hour(3, &["a@3"]),
        ScanBuilder::at_hour(1, &["a@2"]).with_device_id("DEV-2"),
    ];
    cli.ingest(&scans_to_ndjson(&scans));
    cli.run(&["void", "run-3"]).assert_exit_code(0);
    cli.run_with_stdin(&["resolve", "-", "--endpoint", "DEV-1", "--why", "done"], "a@1").assert_exit_code(0);
    let original_listings = query_all_listings(cli);
    cli.run(&["verify"]).assert_exit_code(0).assert_stderr_contains("2 streams");

    delete_item();
    cli.run(&["verify", "--endpoint", "DEV-2"]).assert_exit_code(0);
    let discrepancies = cli.run(&["verify", "--format", "csv"]).assert_exit_code(1).stdout;
    assert_eq!(
        discrepancies,
        "endpoint_id,table,sort_key,problem\nDEV-1,inventory_packages,project#501#npm#a#1,missing\n"
    );
    cli.run(&["rebuild", "--endpoint", "DEV-1"]).assert_exit_code(0).assert_stderr_contains("1 stream");
    cli.run(&["verify"]).assert_exit_code(0);
    assert_eq!(query_all_listings(cli), original_listings);
}
