//! Tests which rows an exception from `skep allow` covers, and what happens when it ends.

use serde_json::json;
use skep_test_support::{
    command::{CommandOutput, TestCli, parse_json_lines, select_columns, wait_until},
    osv::MockOsvExport,
    scan_builder::ScanBuilder,
    webhook::MockWebhook,
};

use crate::harness::{
    assertions::assert_contains_all,
    fixtures::create_cli_with_scans,
    queries::{query_machine_counts, select_output_columns, take_events},
};

/// Returns a store whose machine has `packages`, and its JSON webhook. The watched list `mal` has an advisory for
/// every version of `ours`, which also lists 1.9.9 and 99.0.0 explicitly.
fn create_store_with_advisory(packages: &[&str]) -> (TestCli, MockWebhook) {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(9, packages).to_ndjson_with_baseline());
    let mut record = MockOsvExport::default().publish_advisory("npm", "MAL-2026-1", "ours@1.9.9+*").clone();
    record["affected"][0]["versions"] = json!(["1.9.9", "99.0.0"]);
    record["aliases"] = json!(["GHSA-aaaa-bbbb-cccc"]);
    skep.run_with_stdin(&["watch", "add", "mal", "-"], record.to_string()).assert_exit_code(0);
    let webhook = MockWebhook::start_json(&skep);
    (skep, webhook)
}

fn run_allow(skep: &TestCli, args: &[&str]) -> CommandOutput {
    skep.run(&[&["allow", "--why", "it is ours"], args].concat())
}

fn query_row_states(skep: &TestCli) -> Vec<String> {
    let mut rows = select_columns(
        &parse_json_lines(&skep.run(&["exposure", "--watch", "mal", "--format", "ndjson"]).stdout),
        "version state",
    );
    rows.sort();
    rows
}

#[test]
fn allowed_row_is_listed_as_closed_until_the_exception_is_undone() {
    let (skep, webhook) = create_store_with_advisory(&["ours@1.2.0"]);
    run_allow(&skep, &["npm:ours"]).assert_exit_code(0).assert_stderr_contains("npm:ours@1.2.0");
    let output = skep.run(&["exposure", "--watch", "mal"]).assert_exit_code(0);
    assert_contains_all(&output.stdout, &["decision 2", "it is ours"]);
    assert_eq!(query_machine_counts(&skep, &["--watch", "mal"], "", "allowed_only"), "1");
    skep.ingest(
        &ScanBuilder::hours_ago(1, &["ours@1.3.0", "ours@0.9.0"]).with_device_id("DEV-2").to_ndjson_with_baseline(),
    );
    assert_eq!(query_row_states(&skep), ["0.9.0 allowed", "1.2.0 allowed", "1.3.0 allowed"]);
    assert_eq!(webhook.take_messages(), [""; 0]);
    assert_eq!(skep.query_columns(&["who", "ours@1.2.0"], "state"), ["present"]);

    skep.run(&["decisions", "undo", "2"]).assert_exit_code(0);
    let mut events = take_events(&webhook);
    events.sort();
    assert_eq!(
        events,
        [
            "exception_ended DEV-1 ours@1.2.0 present",
            "exception_ended DEV-2 ours@0.9.0 present",
            "exception_ended DEV-2 ours@1.3.0 present"
        ]
    );
}

#[test]
fn exception_for_a_name_does_not_cover_dependency_confusion() {
    let (skep, webhook) = create_store_with_advisory(&["ours@1.2.0", "ours@99.0.0"]);
    run_allow(&skep, &["ours"]).assert_exit_code(0).assert_stderr_contains("npm:ours@99.0.0");
    assert_eq!(query_row_states(&skep), ["1.2.0 allowed", "99.0.0 present"]);
    for (hours, version) in [(8, "1.9.9"), (7, "2.0.0"), (6, "98.0.0"), (5, "latest1")] {
        skep.ingest(
            &ScanBuilder::hours_ago(hours, &[&format!("ours@{version}")])
                .with_device_id(&format!("M{hours}"))
                .to_ndjson(),
        );
        assert_eq!(webhook.take_messages().len(), 1, "{version}");
    }
    assert_eq!(
        query_row_states(&skep).iter().filter(|row| row.ends_with("allowed")).collect::<Vec<_>>(),
        ["1.2.0 allowed"]
    );

    run_allow(&skep, &["ours@1.9.9"]).assert_exit_code(0);
    assert!(query_row_states(&skep).contains(&"1.9.9 allowed".into()));
    skep.run_with_stdin(
        &["watch", "add", "mal", "-"],
        MockOsvExport::default().publish_advisory("npm", "MAL-2026-2", "ours").to_string(),
    )
    .assert_exit_code(0);
    assert!(take_events(&webhook).concat().contains("ours@1.2.0"));
    assert!(!query_row_states(&skep).concat().contains("allowed"));
}

#[test]
fn exception_is_limited_to_its_machine_and_advisory() {
    let (skep, webhook) = create_store_with_advisory(&["ours@1.2.0"]);
    run_allow(&skep, &["ours", "--advisory", "MAL-2026-7"]).assert_exit_code(0);
    assert_eq!(query_row_states(&skep), ["1.2.0 present"]);
    run_allow(&skep, &["ours", "--advisory", "ghsa-aaaa-bbbb-cccc", "--endpoint", "laptop-1"]).assert_exit_code(0);
    assert_eq!(query_row_states(&skep), ["1.2.0 allowed"]);
    skep.ingest(&ScanBuilder::hours_ago(1, &["ours@1.2.0"]).with_device_id("DEV-2").to_ndjson());
    assert_eq!(query_row_states(&skep), ["1.2.0 allowed", "1.2.0 present"]);
    assert_eq!(webhook.take_messages().len(), 1);
}

#[test]
fn exception_for_a_path_ends_with_the_first_copy_outside_it() {
    let specs_inside_path: Vec<String> =
        (0..5).map(|index| format!("ours@1.2.0 in /home/ana/lab/{index}/lock")).collect();
    let mut packages: Vec<&str> = specs_inside_path.iter().map(String::as_str).collect();
    let (skep, webhook) = create_store_with_advisory(&packages[..4]);
    run_allow(&skep, &["ours", "--path", "~/lab/"]).assert_exit_code(0);
    assert_eq!(query_row_states(&skep), ["1.2.0 allowed"]);
    skep.ingest(&ScanBuilder::hours_ago(8, &packages).to_ndjson());
    assert_eq!(query_row_states(&skep), ["1.2.0 allowed"]);
    assert_eq!(webhook.take_messages().len(), 0);
    packages.push("ours@1.2.0 in /home/ana/laboratory/lock");
    for hours in [7, 6] {
        skep.ingest(&ScanBuilder::hours_ago(hours, &packages).to_ndjson());
    }
    assert_eq!(query_row_states(&skep), ["1.2.0 present"]);
    assert_eq!(webhook.take_messages().len(), 1);
}

#[test]
fn expired_exceptions_reopen_their_row_with_one_alert() {
    // Both must be recorded before they expire, so a busy machine needs a longer lifetime.
    let allow_both = |lifetime_seconds| {
        let (skep, webhook) = create_store_with_advisory(&["ours@1.2.0 in /a/lock", "ours@1.2.0 in /b/lock"]);
        let until = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(lifetime_seconds);
        let exit_codes = ["/a", "/b"]
            .map(|path| run_allow(&skep, &["ours", "--path", path, "--until", &until.to_string()]).exit_code);
        (exit_codes == [0, 0] && jiff::Timestamp::now() < until).then_some((skep, webhook))
    };
    let (skep, webhook) = [2, 10, 120].into_iter().find_map(allow_both).expect("both exceptions are recorded");
    wait_until("both exceptions expire", || query_row_states(&skep) == ["1.2.0 present"]);
    for _ in 0..2 {
        skep.run(&["redrive"]).assert_exit_code(0);
    }
    assert_eq!(select_columns(&webhook.take_json_messages(), "kind"), ["exception_ended"]);
}

#[test]
fn exception_that_cannot_cover_a_row_is_rejected() {
    let (skep, _webhook) = create_store_with_advisory(&["ours@99.0.0", "fine@1.0.0"]);
    for (args, expected_in_error) in [
        (&["uors"][..], "uors"),
        (&["fine"], "--advisory"),
        (&["ours"], "NAME@VERSION"),
        (&["ours", "--until", "2020-01-01"], "--until"),
        (&["ours", "--path", "lab"], "~/"),
        (&["ours, fine"], "ours, fine"),
    ] {
        run_allow(&skep, args).assert_exit_code(2).assert_stderr_contains(expected_in_error);
    }
    assert_eq!(skep.query_rows(&["decisions"]).len(), 1);
}

#[test]
fn exception_for_a_list_without_ids_covers_no_other_list() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["ours@1.0.0"]).to_ndjson_with_baseline());
    let add_list = |name| skep.run_with_stdin(&["watch", "add", name, "-"], "ours").assert_exit_code(0);
    add_list("first");
    run_allow(&skep, &["ours"]).assert_exit_code(0);
    add_list("second");
    let output = skep.run(&["exposure", "--watch", "second", "--format", "ndjson"]).assert_exit_code(1);
    assert_eq!(select_output_columns(&output, "state open"), ["present true"]);
    skep.run(&["exposure", "--watch", "first"]).assert_exit_code(0);
}
