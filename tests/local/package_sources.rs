//! Tests that an advisory for every version of a name does not apply to the machine's own package of that name.

use serde_json::{Value, json};
use skep_test_support::{
    command::TestCli,
    scan_builder::{ScanBuilder, build_cache_entry, build_package, merge_json},
};

use crate::harness::{
    fixtures::{create_cli_with_scans, create_cli_with_watched_list},
    queries::{query_exposure_columns, run_exposure, take_events},
};

const SPEC: &str = "fern-pad@1.2.3";

/// Returns an OSV record for every version of `fern-pad`, which also lists `versions`.
fn build_advisory(versions: &[&str]) -> String {
    let affected = json!({
        "package": {"ecosystem": "npm", "name": "fern-pad"},
        "ranges": [{"type": "SEMVER", "events": [{"introduced": "0"}]}],
        "versions": versions,
    });
    json!({"id": "MAL-2099-1", "modified": "2026-01-01T00:00:00Z", "affected": [affected]}).to_string()
}

fn build_package_from(source: &str, directory: &str) -> Value {
    merge_json(build_package(&format!("{SPEC} in /code/{directory}/yarn.lock")), json!({"package_source": source}))
}

fn build_scan(hours_ago: i64, packages: Vec<Value>) -> String {
    ScanBuilder { packages, ..ScanBuilder::hours_ago(hours_ago, &[]) }.with_scope(json!({})).to_ndjson_with_baseline()
}

fn create_store(source: &str) -> TestCli {
    create_cli_with_scans(&build_scan(1, vec![build_package_from(source, "app")]))
}

#[test]
fn advisory_for_every_version_opens_a_row_unless_the_source_is_local() {
    for (source, exit_code) in [("workspace", 0), ("path", 0), ("git", 1), ("tarball", 1), ("mirror", 1)] {
        run_exposure(&create_store(source), &build_advisory(&[])).assert_exit_code(exit_code);
    }
}

#[test]
fn list_with_the_version_or_a_bounded_range_opens_a_local_package() {
    let skep = create_store("workspace");
    for list in [SPEC, "fern-pad >=1.0.0 <2.0.0", &build_advisory(&["1.2.3"])] {
        run_exposure(&skep, list).assert_exit_code(1);
    }
    run_exposure(&skep, &build_advisory(&["9.9.9"])).assert_exit_code(0);
}

#[test]
fn bare_name_lists_a_local_package_with_its_source() {
    let rows = create_store("workspace").query_columns(&["who", "fern-pad"], "state open package_sources");
    assert_eq!(rows, [r#"present false ["workspace"]"#]);
}

#[test]
fn local_package_raises_no_alert_until_one_comes_from_a_registry() {
    let (skep, webhook) = create_cli_with_watched_list(&build_advisory(&[]), &build_scan(3, Vec::new()));
    let workspace_package = build_package_from("workspace", "app");
    skep.ingest(&build_scan(2, vec![workspace_package.clone()]));
    assert_eq!(take_events(&webhook), [""; 0]);
    skep.ingest(&build_scan(1, vec![workspace_package, build_cache_entry(SPEC, None)]));
    assert_eq!(take_events(&webhook), ["scan DEV-1 fern-pad@1.2.3 sighted"]);
}

#[test]
fn many_local_paths_do_not_hide_a_removed_registry_package() {
    let local_packages = || ["a", "b", "c", "d"].map(|directory| build_package_from("workspace", directory)).to_vec();
    let scans =
        [build_scan(3, vec![build_package(SPEC)]), build_scan(2, local_packages()), build_scan(1, local_packages())];
    let skep = create_cli_with_scans(&scans.concat());
    assert_eq!(query_exposure_columns(&skep, &[], &build_advisory(&[]), "state open"), ["removed true"]);
}

#[test]
fn local_package_in_one_stream_does_not_hide_a_registry_package_in_another() {
    let skep = create_store("workspace");
    skep.ingest(&ScanBuilder::hours_ago(2, &[SPEC]).with_profile("deep").to_ndjson());
    assert_eq!(query_exposure_columns(&skep, &[], &build_advisory(&[]), "state open"), ["sighted true"]);
}

#[test]
fn registry_package_that_became_a_workspace_member_stays_open_until_it_is_resolved() {
    let build_local_scan = |hours_ago| build_scan(hours_ago, vec![build_package_from("workspace", "app")]);
    let registry_package = build_package(&format!("{SPEC} in /code/app/yarn.lock"));
    let skep = create_cli_with_scans(
        &[build_scan(4, vec![registry_package]), build_local_scan(3), build_local_scan(2)].concat(),
    );
    let advisory = build_advisory(&[]);
    run_exposure(&skep, &advisory).assert_exit_code(1);
    skep.run_with_stdin(&["resolve", "-", "--why", "it is ours"], &advisory).assert_exit_code(0);
    skep.ingest(&build_local_scan(1));
    run_exposure(&skep, &advisory).assert_exit_code(0);
}

#[test]
fn installed_local_package_does_not_strengthen_the_row_of_a_registry_package() {
    let advisory = build_advisory(&[]);
    let (skep, webhook) = create_cli_with_watched_list(&advisory, &build_scan(3, vec![build_package(SPEC)]));
    let installed = merge_json(build_package_from("workspace", "own"), json!({"source_type": "npm-node_modules"}));
    skep.ingest(&build_scan(2, vec![build_package(SPEC), installed]));
    assert_eq!(take_events(&webhook), [""; 0]);
    assert_eq!(query_exposure_columns(&skep, &[], &advisory, "evidence"), [r#"["locked"]"#]);
}
