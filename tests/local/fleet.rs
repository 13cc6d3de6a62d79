//! Tests the fleet inventory, its exports, and `skep merge`.

use std::collections::{BTreeMap, BTreeSet};

use skep_test_support::{
    fleet, histories,
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

use crate::harness::{
    console_client::fetch_page,
    fixtures::{create_cli, create_cli_with_scans},
};

#[test]
fn packages_command_and_inventory_page_agree() {
    let skep = create_cli();
    fleet::assert_packages_lists_fleet_inventory(&skep);
    let server = skep.start_server();
    for (query, options) in [
        ("", &[][..]),
        ("team=IT&scripts=on", &["--team", "IT", "--scripts"]),
        ("ecosystem=mcp,chrome&find=e&rare=on", &["--ecosystem", "mcp,chrome", "--name", "e", "--rare"]),
    ] {
        let command_csv = skep.run(&[&["packages", "--format", "csv"], options].concat()).assert_exit_code(0).stdout;
        assert_eq!(fetch_page(&server, &format!("/inventory?csv=packages&{query}")), command_csv);
    }
    assert!(fetch_page(&server, "/inventory").contains(">Example Reader</a>"));
}

#[test]
fn cached_package_index_matches_who_after_random_changes() {
    for seed in skep_test_support::get_seed_range(0..4) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut lines = histories::generate_history(&mut rng);
        // Twenty streams are enough for the package index to be persisted.
        let filler_scans =
            (0..20).map(|index| ScanBuilder::at_hour(index, &["a@1"]).with_device_id(&format!("M{index}")));
        let skep = create_cli_with_scans(&scans_to_ndjson(&Vec::from_iter(filler_scans)));
        skep.run(&["packages"]).assert_exit_code(0);
        assert!(skep.path("data/state/packages.summary").exists());
        rng.shuffle(&mut lines);
        for (step, lines) in lines.chunks(lines.len().div_ceil(3)).enumerate() {
            skep.ingest(&(lines.join("\n") + "\n"));
            skep.run(&["erase", &format!("M{step}"), "--why", "left", "--yes"]).assert_exit_code(0);
            for package in skep.query_rows(&["packages", "--gone"]) {
                let name = package["normalized_name"].as_str().unwrap();
                let mut rows = skep.query_rows(&["who", name]);
                rows.retain(|row| row["normalized_name"] == name && row["ecosystem"] == package["ecosystem"]);
                let mut states_by_machine: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
                for row in &rows {
                    states_by_machine.entry(row["endpoint_id"].to_string()).or_default().extend(row["state"].as_str());
                }
                let current_count = states_by_machine
                    .values()
                    .filter(|states| states.contains("present") || states.contains("sighted"))
                    .count();
                let first_seen = rows.iter().filter_map(|row| row["first_seen"].as_str()).min();
                let counts = ["machines", "machines_cached"].map(|column| package[column].as_u64().unwrap() as usize);
                assert_eq!(counts.iter().sum::<usize>(), current_count, "seed {seed}: {package}");
                assert_eq!(package["machines_ever"], states_by_machine.len(), "seed {seed}: {package}");
                assert_eq!(package["first_seen"].as_str(), first_seen, "seed {seed}: {package}");
            }
        }
    }
}

#[test]
fn sbom_matches_current_and_past_state() {
    fleet::assert_sbom_matches_inventory(&create_cli());
}

#[test]
fn cursor_returns_each_late_change_once() {
    fleet::assert_cursor_returns_each_change_once(&create_cli());
}

#[test]
fn merge_joins_two_histories_and_can_be_undone() {
    fleet::assert_merge_joins_endpoint_histories(&create_cli());
}

#[test]
fn merge_emits_a_change_to_the_cursor_and_retains_both_device_entries() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(9, &["a@1"]).with_device_id("OLD").to_ndjson());
    let poll_changes =
        || skep.query_columns(&["changes", "--cursor", "siem", "--arrived-since", "now"], "change normalized_name");
    assert!(poll_changes().is_empty());
    skep.ingest(&ScanBuilder::hours_ago(1, &["a@1", "evil@1"]).with_device_id("NEW").to_ndjson());
    assert!(poll_changes().is_empty());
    skep.run_with_stdin(&["devices", "import", "-"], "Serial,Email\nOLD,ana@example.com").assert_exit_code(0);
    skep.run(&["merge", "OLD", "NEW"]).assert_exit_code(0);
    assert_eq!(poll_changes(), ["added evil"]);
    skep.run_with_stdin(&["devices", "import", "-"], "Serial,Email\nNEW,bo@example.com").assert_exit_code(0);
    assert_eq!(
        skep.query_columns(&["devices", "list"], "endpoint_id owner"),
        ["NEW bo@example.com", "OLD ana@example.com"]
    );
}

#[test]
fn listings_have_the_historical_owner_team_and_purl() {
    let scans = [
        ScanBuilder::hours_ago(9, &["@s/a@1.0.0"]).with_finding("C-1", "@s/a@1.0.0"),
        ScanBuilder::hours_ago(8, &["b@1.0.0"]),
        ScanBuilder::hours_ago(7, &["b@1.0.0"]),
    ];
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    for device in ["bo@example.com,IT", "cy@example.com,Data"] {
        skep.run_with_stdin(&["devices", "import", "-"], format!("Serial,Email,Team\nDEV-1,{device}"))
            .assert_exit_code(0);
    }
    let past_row = "bo@example.com IT pkg:npm/%40s/a@1.0.0";
    let current_row = "cy@example.com Data pkg:npm/b@1.0.0";
    let query_rows = |args: &[&str]| skep.query_columns(args, "owner team purl");
    assert_eq!([query_rows(&["current"]), query_rows(&["who", "b"])], [[current_row]; 2]);
    assert_eq!(query_rows(&["history"]), [past_row, current_row]);
    assert_eq!([query_rows(&["findings"]), query_rows(&["changes", "--name", "@s/a"])], [[past_row]; 2]);
    assert_eq!(skep.query_columns(&["runs"], "owner team"), ["bo@example.com IT"; 3]);
}

#[test]
fn bash_completes_commands_and_options() {
    let script = "source <(skep completions bash); COMP_WORDS=(skep packages --ra); COMP_CWORD=2; _skep skep --ra packages; echo $COMPREPLY";
    assert_eq!(create_cli().run_shell(&format!("set +u; {script}")).assert_exit_code(0).stdout, "--rare\n");
}
