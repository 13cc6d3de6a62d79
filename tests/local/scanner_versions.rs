//! Tests the differences between scanner v0.1.2, v0.2.1 and later builds.

use serde_json::json;
use skep_test_support::scan_builder::{ScanBuilder, build_package, compute_record_id, merge_json, scans_to_ndjson};

use crate::harness::{fixtures::create_cli_with_scans, queries::run_exposure};

#[test]
fn npm_record_id_may_hash_either_form_of_the_name() {
    let cased = merge_json(build_package("jsonstream@1.0.0"), json!({"package_name": "JSONStream"}));
    let finding = merge_json(cased.clone(), json!({"finding_type": "package_exposure", "catalog_id": "C-1"}));
    let create_scan = |hour| ScanBuilder {
        packages: vec![cased.clone()],
        findings: vec![finding.clone()],
        ..ScanBuilder::at_hour(hour, &[])
    };
    let rehashed = create_scan(2).build_records().into_iter().map(|record| {
        let id = compute_record_id(&merge_json(record.clone(), json!({"normalized_name": "JSONStream"})));
        let record =
            if record["record_type"] == "scan_summary" { record } else { merge_json(record, json!({"record_id": id})) };
        format!("{record}\n")
    });
    let skep = create_cli_with_scans(&(create_scan(1).to_ndjson() + &rehashed.collect::<String>()));
    assert_eq!(skep.query_columns(&["runs"], "outcome id_mismatches added"), ["promoted 0 1", "promoted 0 0"]);
    assert_eq!(skep.query_columns(&["who", "JSONStream"], "state match"), ["present exact"]);
}

#[test]
fn partial_status_with_timed_out_flag_is_timed_out() {
    let skep = create_cli_with_scans(
        &ScanBuilder::at_hour(1, &["a@1"]).with_summary(json!({"status": "partial", "timed_out": true})).to_ndjson(),
    );
    assert_eq!(skep.query_columns(&["runs"], "outcome"), ["timed_out"]);
}

#[test]
fn cargo_lock_is_a_lock_file() {
    let paths = ["/code/app/Cargo.lock", "/code/.cargo/registry/src/index/tool-1.0.0/Cargo.lock"];
    let packages = paths.iter().zip(1..).map(|(path, version)| {
        merge_json(build_package(&format!("cargo:fern@{version}.0.0 in {path}")), json!({"source_type": "cargo-lock"}))
    });
    let skep = create_cli_with_scans(
        &ScanBuilder { packages: packages.collect(), ..ScanBuilder::at_hour(1, &[]) }.to_ndjson(),
    );
    assert_eq!(
        skep.query_columns(&["who", "fern"], "version evidence"),
        [r#"1.0.0 ["locked"]"#, r#"2.0.0 ["bundled"]"#]
    );
}

#[test]
fn eviction_from_the_uv_cache_is_not_a_lost_root_or_ecosystem() {
    let environment = "/home/ana/.cache/uv/archive-v0/AAAA";
    let in_cache = format!("pypi:tool@1 in {environment}/lib/tool-1.dist-info/METADATA");
    let with_cache = ScanBuilder::hours_ago(3, &["ok@1", &in_cache])
        .with_summary(json!({"roots": [{"path": "/code"}, {"path": environment}]}));
    let baselines = [with_cache, ScanBuilder::hours_ago(2, &["ok@1"]).with_summary(json!({"files_considered": 10}))]
        .map(|scan| scan.with_profile("baseline"));
    let skep =
        create_cli_with_scans(&(scans_to_ndjson(&baselines) + &ScanBuilder::hours_ago(1, &["ok@1"]).to_ndjson()));
    run_exposure(&skep, "other@1").assert_exit_code(0);
    assert_eq!(skep.query_columns(&["runs", "--profile", "baseline"], "roots_changed short"), ["false false"; 2]);
    assert_eq!(skep.query_columns(&["who", "tool"], "state"), ["unconfirmed"]);
}
