//! Tests that forged records and wrong clocks cannot remove an exposure from an answer.

use serde_json::json;
use skep_query::{CoverageRequirements, coverage::CoverageGapKind};
use skep_shared::{Time, tables::ProfileTtls};
use skep_test_support::{
    contract::land_and_promote,
    memory_store::InMemoryStore,
    scan_builder::{ScanBuilder, merge_json, scans_to_ndjson, timestamp_at_hour},
};

use crate::harness::{
    fixtures::create_cli_with_scans,
    queries::{list_coverage_gap_kinds, run_exposure},
};

#[test]
fn record_that_reuses_a_record_id_hides_nothing() {
    let scan = ScanBuilder::hours_ago(1, &["bad@5.6.1"]).with_finding("C-1", "bad@5.6.1");
    let skep = create_cli_with_scans(&scan.to_ndjson());
    for record in &scan.build_records()[..2] {
        skep.ingest(&merge_json(record.clone(), json!({"version": "5.6.0"})).to_string());
    }
    for _ in 0..2 {
        run_exposure(&skep, "bad@5.6.1").assert_exit_code(1);
        assert_eq!(skep.query_columns(&["who", "bad"], "version state"), ["5.6.0 present", "5.6.1 sighted"]);
        assert_eq!(skep.query_columns(&["current"], "version"), ["5.6.0"]);
        assert_eq!(skep.query_columns(&["findings"], "version"), ["5.6.0", "5.6.1"]);
        assert_eq!(skep.query_rows(&["raw", "--type", "package"]).len(), 2);
        skep.run(&["rebuild"]).assert_exit_code(0);
    }
}

#[test]
fn resolution_covers_only_the_pin_that_it_names() {
    let create_pinned_scan = |hours, version: &str| {
        let mut scan = ScanBuilder::hours_ago(hours, &["mcp:server@"]);
        scan.packages[0]["requested_spec"] = format!("server@{version}").into();
        scan
    };
    let skep = create_cli_with_scans(&scans_to_ndjson(&[
        create_pinned_scan(5, "1.0.0"),
        create_pinned_scan(4, "2.0.0"),
        create_pinned_scan(3, "3.0.0"),
        create_pinned_scan(2, "3.0.0"),
    ]));
    skep.ingest(&create_pinned_scan(1, "3.0.0").to_ndjson_with_baseline());
    skep.run_with_stdin(&["resolve", "-", "--why", "done"], "server@1.0.0").assert_exit_code(0);
    run_exposure(&skep, "server@1.0.0").assert_exit_code(0);
    run_exposure(&skep, "server@2.0.0").assert_exit_code(1);
}

#[tokio::test]
async fn out_of_order_scan_is_a_coverage_gap_until_the_next_scan() {
    let memory = InMemoryStore::from_time(timestamp_at_hour(30));
    let ingest_and_list_gaps = async |minute: i64, scan: ScanBuilder| {
        memory.lock_state().now = Time(timestamp_at_hour(30)) + jiff::SignedDuration::from_mins(minute);
        land_and_promote(&memory.to_store(), &scan.to_ndjson()).await.unwrap();
        list_coverage_gap_kinds(&memory, &CoverageRequirements::new(ProfileTtls::default())).await
    };
    land_and_promote(&memory.to_store(), &ScanBuilder::at_hour(29, &["a@1"]).with_profile("baseline").to_ndjson())
        .await
        .unwrap();
    assert_eq!(ingest_and_list_gaps(0, ScanBuilder::at_hour(29, &["a@1"])).await, []);
    assert_eq!(
        ingest_and_list_gaps(4, ScanBuilder::at_hour(28, &["a@1"])).await,
        [],
        "scans that land minutes apart may be in any order"
    );
    assert_eq!(
        ingest_and_list_gaps(10, ScanBuilder::at_hour(6, &["a@1", "bad@1"])).await,
        [CoverageGapKind::OutOfOrder]
    );
    assert_eq!(
        ingest_and_list_gaps(20, ScanBuilder::at_hour(7, &["a@1", "bad@1"])).await,
        [CoverageGapKind::OutOfOrder]
    );
    assert_eq!(ingest_and_list_gaps(30, ScanBuilder::at_hour(30, &["a@1"])).await, []);
    let repeat = ScanBuilder::at_hour(6, &["a@1", "bad@1"]);
    assert_eq!(
        ingest_and_list_gaps(40, ScanBuilder { summary_overrides: None, ..repeat }).await,
        [],
        "a duplicate must not update the ingest time"
    );
}
