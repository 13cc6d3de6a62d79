//! Test bodies for `packages`, `sbom`, `changes --cursor` and `merge`. Each needs an empty local store or stack.

use serde_json::{Value, json};

use crate::{
    command::{TestCli, select_columns},
    list_capture_files,
    operations::query_all_listings,
    read_and_concatenate,
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

pub fn assert_packages_lists_fleet_inventory(cli: &TestCli) {
    let mut recent_scan = ScanBuilder::at_hour(48, &["common@2.0.0", "fresh@1.0.0"]).with_device_id("M1");
    recent_scan.packages[1]["has_lifecycle_scripts"] = true.into();
    let scans = [
        ScanBuilder::at_hour(1, &["common@1.0.0", "old@1.0.0"]).with_device_id("M1"),
        ScanBuilder::at_hour(2, &["common@10.0.0"]).with_device_id("M2"),
        ScanBuilder::at_hour(3, &["common@10.0.0"]).with_device_id("M2").with_profile("baseline"),
        ScanBuilder::at_hour(4, &["glimpsed@1.0.0"]).with_device_id("M2").timed_out(),
        recent_scan,
    ];
    cli.ingest(&(scans_to_ndjson(&scans) + &read_and_concatenate(&list_capture_files("12"))));
    cli.run_with_stdin(&["devices", "import", "-"], "Serial,Team\nM1,IT\nM2,Data").assert_exit_code(0);
    let query_packages = |args: &[&str], columns| cli.query_columns(&[&["packages"], args].concat(), columns);
    let query_names = |args: &[&str]| query_packages(args, "normalized_name");

    let columns = "normalized_name machines versions evidence first_seen purl";
    assert_eq!(
        query_packages(&[], columns)[0],
        r#"common 2 ["10.0.0","2.0.0"] ["locked"] 2026-06-01T01:00:00.000000000Z pkg:npm/common"#
    );
    assert_eq!(
        query_packages(&["--team", "Data"], "normalized_name machines versions"),
        [r#"common 1 ["10.0.0"]"#, r#"glimpsed 1 ["1.0.0"]"#]
    );
    assert_eq!(query_packages(&["--name", "OLD", "--gone"], "machines machines_ever"), ["0 1"]);
    assert!(query_names(&["--name", "old"]).is_empty());
    assert!(query_names(&["--rare"]).contains(&"fresh".into()) && !query_names(&["--rare"]).contains(&"common".into()));
    assert_eq!(query_names(&["--new-since", "2026-06-02", "--scripts", "--team", "IT"]), ["fresh"]);
    assert_eq!(query_names(&["--new-since", "2026-06-02", "--by-version", "--team", "IT"]), ["common", "fresh"]);
    assert_eq!(query_packages(&["--ecosystem", "chrome,mcp", "--name", "reader"], "titles"), [r#"["Example Reader"]"#]);
    assert_eq!(
        query_packages(&["--ecosystem", "mcp", "--name", "pinned"], "versions evidence"),
        [r#"["4.1.1"] ["configured"]"#]
    );
    // The machine count has no structured form.
    cli.run(&["packages"]).assert_exit_code(0).assert_stderr_contains("3 machines");

    cli.run(&["retire", "M2"]).assert_exit_code(0);
    assert_eq!(query_packages(&["--name", "common"], "machines machines_ever"), ["1 2"]);
    let mut alias_scan = ScanBuilder::at_hour(5, &["other-name@3.0.0"]).with_device_id("M3");
    alias_scan.packages[0]["version"] = "npm:common@3.0.0".into();
    cli.ingest(&alias_scan.to_ndjson());
    assert_eq!(query_packages(&["--name", "common"], "machines titles"), [r#"2 ["other-name"]"#]);
    cli.run(&["packages"]).assert_stderr_contains("3 machines");
}

fn query_sbom(cli: &TestCli, args: &[&str]) -> Value {
    serde_json::from_str(&cli.run(&[&["sbom"], args].concat()).assert_exit_code(0).stdout).unwrap()
}

/// Lists the values of the SBOM's `skep:doubt` properties, one for each coverage warning.
fn query_sbom_warnings(cli: &TestCli, args: &[&str]) -> Vec<String> {
    let mut properties = query_sbom(cli, args)["metadata"]["component"]["properties"].as_array().unwrap().clone();
    properties.retain(|property| property["name"] == "skep:doubt");
    select_columns(&properties, "value")
}

/// Returns the SBOM of a machine that has every ecosystem.
pub fn assert_sbom_matches_inventory(cli: &TestCli) -> String {
    let duplicate_specs = ["a@2.0.0", "a@2.0.0 in /code/other/package-lock.json"];
    let scans = [
        ScanBuilder::at_hour(1, &["a@1.0.0"]),
        ScanBuilder::at_hour(2, &duplicate_specs),
        ScanBuilder::at_hour(3, &["b@1.0.0"]).timed_out(),
    ];
    cli.ingest(&(scans_to_ndjson(&scans) + &read_and_concatenate(&list_capture_files("12"))));
    let query_components = |args: &[&str]| query_sbom(cli, args)["components"].as_array().unwrap().clone();
    let current_components = query_components(&["laptop-1"]);
    assert_eq!(select_columns(&current_components, "name version purl"), ["a 2.0.0 pkg:npm/a@2.0.0"]);
    let paths = json!([{"location": "/code/app/package-lock.json"}, {"location": "/code/other/package-lock.json"}]);
    assert_eq!(current_components[0]["evidence"]["occurrences"], paths);

    assert_eq!(
        select_columns(&query_components(&["DEV-1", "--as-of", "2026-06-01 01:00"]), "purl"),
        ["pkg:npm/a@1.0.0"]
    );

    // At the time of the first scan, the only warning is the missing profile.
    let first_warnings = query_sbom_warnings(cli, &["DEV-1", "--as-of", "2026-06-01 01:00"]);
    assert!(matches!(&first_warnings[..], [warning] if warning.contains("baseline")), "{first_warnings:?}");
    // After the timed-out run, a second warning names its profile.
    let incomplete_warnings = query_sbom_warnings(cli, &["DEV-1", "--as-of", "2026-06-01 04:00"]);
    assert_eq!(incomplete_warnings.len(), 2, "{incomplete_warnings:?}");
    assert!(incomplete_warnings[1].contains("project"), "{incomplete_warnings:?}");
    assert!(query_sbom_warnings(cli, &["DEV-1"]).contains(&incomplete_warnings[1]));
    // A month later, a third warning has the time of the stale stream's last complete scan.
    let stale_warnings = query_sbom_warnings(cli, &["DEV-1", "--as-of", "2026-07-01"]);
    assert_eq!(stale_warnings.len(), 3, "{stale_warnings:?}");
    assert!(stale_warnings.contains(&first_warnings[0]), "{stale_warnings:?}");
    assert!(stale_warnings.iter().any(|warning| warning.contains("2026-06-01 02:00")), "{stale_warnings:?}");

    assert!(
        query_components(&["DEV-12"])
            .iter()
            .any(|component| component["purl"] == "pkg:golang/example.com/Acme/Log@v1.2.3")
    );
    let before_first_scan = cli.run(&["sbom", "DEV-1", "--as-of", "2026-05-01"]).assert_exit_code(2);
    assert_eq!(before_first_scan.stdout, "");

    let mut current_purls = cli.query_columns(&["current", "--endpoint", "DEV-12"], "purl");
    current_purls.sort();
    current_purls.dedup();
    assert_eq!(select_columns(&query_components(&["DEV-12"]), "purl"), current_purls);
    cli.run(&["sbom", "DEV-12"]).stdout
}

pub fn assert_cursor_returns_each_change_once(cli: &TestCli) {
    let poll_changes = || cli.query_columns(&["changes", "--cursor", "siem"], "change normalized_name");
    cli.ingest(&scans_to_ndjson(&[ScanBuilder::hours_ago(30, &["a@1"]), ScanBuilder::hours_ago(2, &["a@1", "b@1"])]));
    assert_eq!(poll_changes(), ["added b"]);
    assert!(poll_changes().is_empty());

    cli.ingest(&ScanBuilder::hours_ago(26, &["a@1", "evil@1"]).to_ndjson());
    assert_eq!(poll_changes(), ["removed evil", "added evil"]);
    assert!(cli.query_columns(&["changes"], "change normalized_name").contains(&"added evil".into()));

    // This run is promoted after a run that landed later, because its summary is delayed.
    let ndjson = ScanBuilder::hours_ago(1, &["a@1", "b@1", "c@1"]).to_ndjson();
    let (records, summary) = ndjson.trim_end().rsplit_once('\n').unwrap();
    cli.ingest(&format!("{records}\n"));
    cli.ingest(&ScanBuilder::hours_ago(0, &["a@1", "b@1", "d@1"]).to_ndjson());
    assert_eq!(poll_changes(), ["added d"]);
    cli.ingest(&format!("{summary}\n"));
    assert_eq!(poll_changes(), ["removed c", "added c"]);

    cli.run(&["rebuild"]).assert_exit_code(0);
    assert!(poll_changes().is_empty());
    cli.write_file("notes", "mine");
    cli.run(&["changes", "--cursor", "notes"]).assert_exit_code(2).assert_stderr_contains("notes");
    assert_eq!(std::fs::read_to_string(cli.path("notes")).unwrap(), "mine");
}

pub fn assert_merge_joins_endpoint_histories(cli: &TestCli) {
    let old_scan = ScanBuilder::hours_ago(90, &["a@1", "bad@1"]).with_device_id("OLD");
    let new_scan = ScanBuilder::hours_ago(3, &["a@1"]).with_device_id("NEW");
    cli.ingest(
        &(old_scan.to_ndjson_with_baseline()
            + &new_scan.to_ndjson_with_baseline()
            + &ScanBuilder::hours_ago(2, &["a@1"]).with_device_id("NEW").to_ndjson()),
    );
    cli.run_with_stdin(&["devices", "import", "-"], "Serial,Email\nOLD,ana@example.com\nNEW,bo@example.com")
        .assert_exit_code(0);
    cli.run(&["note", "--endpoint", "OLD", "at the repair shop"]).assert_exit_code(0);
    let original_listings = query_all_listings(cli);
    let query_bad_rows = || cli.query_columns(&["who", "bad"], "endpoint_id state owner");
    cli.run(&["merge", "OLD", "OLD"]).assert_exit_code(2);
    cli.run(&["merge", "OLD", "NWE"]).assert_exit_code(2).assert_stderr_contains("NWE");

    cli.run(&["merge", "OLD", "NEW"]).assert_exit_code(0);
    assert_eq!(cli.query_columns(&["decisions"], "number action").last().unwrap(), "3 merge");
    assert_eq!(query_bad_rows(), ["NEW removed ana@example.com"]);
    assert_eq!(cli.query_columns(&["endpoints"], "endpoint_id standing"), ["NEW vouched"; 2]);
    assert_eq!(cli.query_columns(&["note", "--endpoint", "NEW"], "endpoint_id"), ["NEW"]);
    assert_eq!(cli.query_columns(&["who", "a", "--endpoint", "OLD"], "endpoint_id"), ["NEW"]);
    assert!(cli.query_columns(&["raw", "--endpoint", "NEW"], "endpoint_id").contains(&"OLD".into()));
    assert_eq!(cli.query_columns(&["packages", "--name", "a"], "machines_ever")[0], "1");
    cli.run(&["retire", "OLD"]).assert_exit_code(2).assert_stderr_contains("NEW");
    let merged_listings = query_all_listings(cli);
    cli.run(&["rebuild"]).assert_exit_code(0);
    assert_eq!(query_all_listings(cli), merged_listings);

    cli.run(&["decisions", "undo", "3"]).assert_exit_code(0);
    assert_eq!(query_all_listings(cli), original_listings);

    // Retiring the old id does not retire the merged machine, and later scans under the old id belong to that machine.
    cli.run(&["retire", "OLD"]).assert_exit_code(0);
    cli.run(&["merge", "OLD", "NEW"]).assert_exit_code(0);
    assert_eq!(cli.query_columns(&["who", "a"], "endpoint_id state"), ["NEW present"]);
    cli.ingest(&ScanBuilder::hours_ago(1, &["a@1", "bad@1"]).with_device_id("OLD").to_ndjson());
    assert_eq!(query_bad_rows(), ["NEW present bo@example.com"]);
    cli.run(&["verify"]).assert_exit_code(0);
}
