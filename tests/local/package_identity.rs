//! Tests that a package is identified as by its registry: by letter case in npm, and by the launcher of an MCP server.

use serde_json::{Value, json};
use skep_test_support::{
    command::TestCli,
    formats,
    scan_builder::{ScanBuilder, build_package, merge_json, scans_to_ndjson},
    webhook::MockWebhook,
};

use crate::harness::{
    fixtures::{create_cli, create_cli_with_scans},
    queries::select_output_columns,
};

fn create_npm_package(name: &str) -> Value {
    merge_json(build_package(&format!("{}@0.3.8", name.to_lowercase())), json!({"package_name": name}))
}

fn build_mcp_server(name: &str, package_manager: &str, requested_spec: &str, label: &str) -> Value {
    let fields = json!({
        "ecosystem": "mcp", "package_name": name, "normalized_name": name.to_lowercase(), "version": "",
        "source_type": "mcp-config", "package_manager": package_manager, "requested_spec": requested_spec, "server_name": label,
    });
    merge_json(build_package("x@1 in /code/app/.mcp.json"), fields)
}

/// Formats complete scans of `machine` that have `packages`, and look for every ecosystem.
fn format_scans(machine: &str, hours_ago: i64, packages: Vec<Value>) -> String {
    ScanBuilder { packages, ..ScanBuilder::hours_ago(hours_ago, &[]) }
        .with_device_id(machine)
        .with_scope(json!({}))
        .to_ndjson_with_baseline()
}

fn format_osv_record(ecosystem: &str, name: &str) -> String {
    let ranges = json!([{"type": "SEMVER", "events": [{"introduced": "0"}]}]);
    json!({"id": "MAL-2099-1", "affected": [{"package": {"ecosystem": ecosystem, "name": name}, "ranges": ranges}]})
        .to_string()
}

fn query_exposure_rows(skep: &TestCli, arguments: &[&str], input: &str, columns: &str) -> Vec<String> {
    let (_, rows) = query_exposure(skep, arguments, input, columns);
    rows
}

/// Returns the exit status of `exposure` with `arguments` and `input`, and `columns` of its rows.
fn query_exposure(skep: &TestCli, arguments: &[&str], input: &str, columns: &str) -> (i32, Vec<String>) {
    let output = skep.run_with_stdin(&[&["exposure", "--format", "ndjson"], arguments].concat(), input);
    (output.exit_code, select_output_columns(&output, columns))
}

#[test]
fn osv_record_matches_only_its_own_letter_case_and_other_lists_match_any() {
    let skep = create_cli_with_scans(&format_scans("A", 1, vec![create_npm_package("fernrunner")]));
    let record = format_osv_record("npm", "Fernrunner");
    assert_eq!(query_exposure(&skep, &["-"], &record, "match"), (0, vec![]));

    skep.ingest(&format_scans("B", 1, vec![create_npm_package("Fernrunner")]));
    let columns = "endpoint_id package_name match purl";
    let cased_row = "B Fernrunner exact pkg:npm/Fernrunner@0.3.8";
    assert_eq!(query_exposure(&skep, &["-"], &record, columns), (1, vec![cased_row.into()]));
    assert_eq!(
        query_exposure_rows(&skep, &["-"], "Fernrunner", columns),
        [cased_row, "A fernrunner possible pkg:npm/fernrunner@0.3.8"]
    );
    assert_eq!(skep.query_columns(&["who", "fernrunner"], "endpoint_id match"), ["A exact", "B possible"]);
    assert_eq!(
        skep.query_columns(&["packages", "--name", "fern"], "package_name machines"),
        ["Fernrunner 1", "fernrunner 1"]
    );
    assert_eq!(
        skep.query_columns(&["history", "--endpoint", "B", "--name", "fernrunner"], "purl"),
        ["pkg:npm/Fernrunner@0.3.8"]
    );
}

#[test]
fn record_without_package_name_may_have_any_letter_case() {
    let skep = create_cli_with_scans(&format_scans(
        "A",
        1,
        vec![merge_json(create_npm_package("fernrunner"), json!({"package_name": null}))],
    ));
    assert_eq!(
        query_exposure(&skep, &["-"], &format_osv_record("npm", "Fernrunner"), "match"),
        (1, vec!["possible".into()])
    );
}

#[test]
fn exception_and_resolution_cover_only_their_own_letter_case() {
    let benign = create_npm_package("fernrunner");
    let malicious = merge_json(create_npm_package("Fernrunner"), json!({"install_scope": "dev"}));
    let skep = create_cli_with_scans(&format_scans("A", 9, vec![benign.clone(), malicious]));
    skep.run_with_stdin(&["watch", "add", "squats", "-"], "Fernrunner").assert_exit_code(0);
    skep.run(&["allow", "fernrunner", "--why", "gulp needs it"]).assert_exit_code(0);
    let list_rows = || query_exposure(&skep, &["--watch", "squats"], "", "package_name state");
    assert_eq!(list_rows(), (1, vec!["Fernrunner present".into(), "fernrunner allowed".into()]));

    skep.ingest(&(format_scans("A", 2, Vec::new()) + &format_scans("A", 1, Vec::new())));
    skep.run(&["resolve", "--watch", "squats", "--why", "deleted"]).assert_exit_code(0);
    assert_eq!(list_rows(), (0, vec!["fernrunner allowed".into(), "Fernrunner resolved".into()]));
}

#[test]
fn server_matches_the_registry_of_its_launcher() {
    // The package manager, requested spec and label of a server, and its expected match kinds in npm and PyPI.
    let servers = [
        ("uv", "", "tools", [None, Some("exact")]),
        ("pipx", "", "tools", [None, Some("exact")]),
        ("docker", "", "tools", [None, None]),
        ("mcp-remote", "https://fern.example", "fern-server", [None, None]),
        ("mcp", "fern-server@latest", "fern-server", [Some("exact"), None]),
        ("mcp", "fern-server==1.0", "tools", [None, Some("pinned")]),
        ("mcp", "", "tools", [Some("exact"), None]),
        ("mcp", "", "fern-server", [Some("possible"), Some("possible")]),
        ("", "", "tools", [Some("exact"), Some("exact")]),
    ];
    let scans = servers.iter().enumerate().map(|(index, (package_manager, spec, label, _))| {
        format_scans(&format!("M{index}"), 1, vec![build_mcp_server("fern-server", package_manager, spec, label)])
    });
    let skep = create_cli_with_scans(&scans.collect::<String>());
    for (registry_index, registry) in ["npm", "PyPI"].into_iter().enumerate() {
        let mut rows =
            query_exposure_rows(&skep, &["-"], &format_osv_record(registry, "fern-server"), "endpoint_id match");
        rows.sort();
        let expected = servers
            .iter()
            .enumerate()
            .filter_map(|(index, (.., match_kinds))| Some(format!("M{index} {}", match_kinds[registry_index]?)));
        assert_eq!(rows, expected.collect::<Vec<_>>(), "{registry}");
    }
}

#[test]
fn exception_for_a_server_does_not_cover_it_under_another_launcher() {
    let skep = create_cli_with_scans(&format_scans("A", 3, vec![build_mcp_server("fern-server", "uv", "", "tools")]));
    skep.run_with_stdin(&["watch", "add", "squats", "-"], "fern-server").assert_exit_code(0);
    skep.run(&["allow", "mcp:fern-server", "--why", "the PyPI package"]).assert_exit_code(0);
    let webhook = MockWebhook::start_json(&skep);
    skep.ingest(&format_scans("A", 1, vec![build_mcp_server("fern-server", "mcp", "", "tools")]));
    let expected = vec!["npm present pkg:npm/fern-server".into(), "pypi allowed pkg:pypi/fern-server".into()];
    assert_eq!(query_exposure(&skep, &["--watch", "squats"], "", "launcher state purl"), (1, expected));
    assert_eq!(webhook.take_json_messages().len(), 1);
}

#[test]
fn inventory_identifies_a_remote_server_by_host_and_does_not_split_labels() {
    let create_remote = |label, url| build_mcp_server(label, "mcp-remote", url, label);
    let drive = create_remote("Fern Drive", "https://drive.example");
    let others = [
        create_remote("Fern Wallet Helper", "https://wallet.example"),
        build_mcp_server("Fern Notes", "mcp", "", "Fern Notes"),
        build_mcp_server("Fern Mail", "mcp", "", "Fern Mail"),
    ];
    let skep = create_cli_with_scans(
        &(format_scans("A", 3, vec![drive.clone()]) + &format_scans("B", 3, [&[drive][..], &others].concat())),
    );
    let list_servers = |extra_args: &[&str]| {
        skep.query_columns(&[&["packages", "--name", "fern"], extra_args].concat(), "package_name machines")
    };
    assert_eq!(list_servers(&[]), ["drive.example 2", "fern mail 1", "fern notes 1", "wallet.example 1"]);

    skep.ingest(&format_scans("A", 1, vec![create_remote("Fern Drive", "https://elsewhere.example")]));
    assert_eq!(list_servers(&["--new-since", "2h"]), ["elsewhere.example 1"]);
}

#[test]
fn exception_does_not_cover_a_higher_epoch() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(2, &["pypi:acme-kit@1.2.0"]).to_ndjson());
    skep.run_with_stdin(&["watch", "add", "squats", "-"], "acme-kit").assert_exit_code(0);
    skep.run(&["allow", "acme-kit", "--why", "private package"]).assert_exit_code(0);
    skep.ingest(
        &ScanBuilder::hours_ago(1, &["pypi:acme-kit@1!0.0.1", "pypi:acme-kit@0!1.3.0"]).with_device_id("B").to_ndjson(),
    );
    let rows = query_exposure(&skep, &["--watch", "squats"], "", "version state");
    assert_eq!(rows, (1, vec!["1!0.0.1 present".into(), "0!1.3.0 allowed".into(), "1.2.0 allowed".into()]));
}

#[test]
fn home_relative_exception_covers_a_nonstandard_home_directory() {
    let with_agent =
        ScanBuilder::hours_ago(1, &["bad@1.0.0 in /srv/people/a7/samples/package-lock.json"]).with_device_id("A");
    let with_agent = with_agent.with_scope(json!({"covers": ["/srv/people/a7"], "homes": ["/srv/people/a7"]}));
    let without_agent =
        ScanBuilder::hours_ago(1, &["bad@1.0.0 in /data/ana/samples/package-lock.json"]).with_device_id("B");
    let elsewhere =
        ScanBuilder::hours_ago(1, &["bad@1.0.0 in /home/ana/code/ana/samples/package-lock.json"]).with_device_id("C");
    let skep = create_cli_with_scans(&scans_to_ndjson(&[with_agent, without_agent, elsewhere]));
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "bad@1.0.0").assert_exit_code(0);
    skep.run(&["allow", "bad@1.0.0", "--path", "~/samples", "--why", "under analysis"]).assert_exit_code(0);
    assert_eq!(skep.query_columns(&["who", "bad"], "endpoint_id").len(), 3);
    assert_eq!(
        query_exposure_rows(&skep, &["--watch", "worm"], "", "endpoint_id state"),
        ["C present", "A allowed", "B allowed"]
    );
}

#[test]
fn upgrade_narrows_exceptions_and_alerts_only_on_newly_open_rows() {
    let skep = create_cli();
    let webhook_store = create_cli();
    let webhook = MockWebhook::start_json(&webhook_store);
    formats::extract_format_fixture(&skep, "identity-3.zip");
    skep.write_file("data/decisions/webhook", std::fs::read(webhook_store.path("data/decisions/webhook")).unwrap());
    skep.run(&["redrive"]).assert_exit_code(0);
    let list_rows = || query_exposure_rows(&skep, &["--watch", "squats"], "", "endpoint_id package_name version state");
    let expected = [
        "DEV-1 still-open 1.0.0 present",
        "DEV-2 Fernrunner 0.3.8 present",
        "DEV-1 fernrunner 0.3.8 allowed",
        "DEV-1 FernStream 1.0.0 allowed",
        "DEV-1 acme-kit 1.2.0 allowed",
        "DEV-1 fern-server  allowed",
        "DEV-1 OldTool 1.0.0 resolved",
        "DEV-1 private-kit git+https://git.example/kit.git#abc resolved",
    ];
    let sort = |mut rows: Vec<String>| {
        rows.sort();
        rows
    };
    assert_eq!(sort(list_rows()), sort(expected.map(String::from).into()));
    let alerts = webhook.take_json_messages();
    let events = alerts.iter().flat_map(|alert| alert["events"].as_array().unwrap());
    // The advisory of `zero-date` has a zero `withdrawn`, which the fixture's release treated as a withdrawal.
    let names = events.map(|event| event["package"]["name"].as_str().unwrap().to_owned());
    assert_eq!(sort(names.collect()), ["Fernrunner", "zero-date"]);
    assert!(
        !skep
            .run(&["alerts", "--since", "2020-01-01", "--format", "ndjson"])
            .assert_exit_code(0)
            .stdout
            .contains("EXAMPLETOKEN")
    );

    skep.ingest(&format_scans("DEV-3", 1, vec![build_mcp_server("fern-server", "mcp", "", "tools")]));
    assert!(list_rows().contains(&"DEV-3 fern-server  present".into()));
    // Erasing `DEV-1` must not extend its exceptions to other spellings or launchers.
    skep.run(&["erase", "DEV-1", "--why", "left", "--yes"]).assert_exit_code(0);
    assert_eq!(sort(list_rows()), ["DEV-2 Fernrunner 0.3.8 present", "DEV-3 fern-server  present"]);
    skep.run(&["verify"]).assert_exit_code(0);
}
