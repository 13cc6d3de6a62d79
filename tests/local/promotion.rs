//! Tests which rows a promotion writes, and how it recovers from failures.

use std::{assert_matches, io::Cursor};

use futures::TryStreamExt;
use jiff::SignedDuration;
use serde_json::json;
use skep_land::{RawWriter, Upload};
use skep_promote::{PromoteJob, Promoter};
use skep_query::{QueryFilter, QueryService};
use skep_shared::{
    Outcome, Time,
    tables::{Item, LastSeenMode, Table},
};
use skep_store::Error;
use skep_test_support::{
    contract::land_and_promote,
    memory_store::InMemoryStore,
    model,
    scan_builder::{ScanBuilder, scans_to_ndjson, timestamp_at_hour},
};

use crate::harness::fixtures::borrow_strings;

/// The writes of a run that changes no package. The stream status is written on lease acquisition and release.
const STATUS_AND_RUN_WRITES: [Table; 3] = [Table::Endpoints, Table::Runs, Table::Endpoints];

async fn create_store_with_scans(scans: &[ScanBuilder]) -> InMemoryStore {
    let memory = InMemoryStore::from_time(timestamp_at_hour(100));
    for scan in scans {
        land_and_promote(&memory.to_store(), &scan.to_ndjson()).await.unwrap();
    }
    memory
}

async fn promote_and_list_writes(memory: &InMemoryStore, scan: &ScanBuilder) -> Vec<Table> {
    memory.lock_state().written_tables.clear();
    land_and_promote(&memory.to_store(), &scan.to_ndjson()).await.unwrap();
    memory.lock_state().written_tables.clone()
}

fn create_standard_scan(hour: i64) -> ScanBuilder {
    ScanBuilder::at_hour(hour, &["a@1", "b@1", "c@1"]).with_finding("C-1", "a@1")
}

#[tokio::test]
async fn unchanged_run_writes_only_the_stream_status_and_run_row() {
    let memory = create_store_with_scans(&[
        ScanBuilder::at_hour(0, &["gone@1"]),
        create_standard_scan(1),
        create_standard_scan(2),
    ])
    .await;
    assert_eq!(promote_and_list_writes(&memory, &create_standard_scan(3)).await, STATUS_AND_RUN_WRITES);
}

#[tokio::test]
async fn repeated_timeout_writes_only_the_stream_status_and_run_row() {
    let create_timed_out_scan =
        |hour| ScanBuilder::at_hour(hour, &["a@1", "only-here@1"]).with_finding("C-1", "a@1").timed_out();
    let memory = create_store_with_scans(&[create_standard_scan(1), create_timed_out_scan(2)]).await;
    assert_eq!(promote_and_list_writes(&memory, &create_timed_out_scan(3)).await, STATUS_AND_RUN_WRITES);
}

#[tokio::test]
async fn timed_out_run_rewrites_no_present_package() {
    let memory = create_store_with_scans(&[create_standard_scan(1)]).await;
    for (hour, packages) in [(2, &["a@1"][..]), (3, &[]), (4, &["a@1"])] {
        assert_eq!(
            promote_and_list_writes(&memory, &ScanBuilder::at_hour(hour, packages).timed_out()).await,
            STATUS_AND_RUN_WRITES
        );
    }
}

#[tokio::test]
async fn alternating_outcomes_cause_no_extra_writes() {
    let create_timed_out_scan = |hour| ScanBuilder::at_hour(hour, &["a@1"]).timed_out();
    let memory = create_store_with_scans(&[create_standard_scan(1), create_timed_out_scan(2)]).await;
    for scan in [create_standard_scan(3), create_timed_out_scan(4), create_standard_scan(5)] {
        assert_eq!(promote_and_list_writes(&memory, &scan).await, STATUS_AND_RUN_WRITES);
    }
}

#[tokio::test]
async fn duplicate_run_writes_nothing() {
    assert_eq!(
        promote_and_list_writes(&create_store_with_scans(&[create_standard_scan(1)]).await, &create_standard_scan(1))
            .await,
        []
    );
}

#[tokio::test]
async fn package_upgrade_writes_only_its_rows_and_deletes_last() {
    use Table::*;
    let memory = create_store_with_scans(&[ScanBuilder::at_hour(1, &["a@1", "b@1", "c@1"])]).await;
    let writes = promote_and_list_writes(&memory, &ScanBuilder::at_hour(2, &["a@2", "b@1", "c@1"])).await;
    assert_eq!(writes, [Endpoints, Packages, Packages, Current, History, History, Runs, Current, Endpoints]);
}

#[tokio::test]
async fn failure_at_any_write_is_repaired_by_the_next_job() {
    let scans = [create_standard_scan(1), ScanBuilder::at_hour(2, &["a@2", "d@1"]), create_standard_scan(3)];
    for write_count in 0.. {
        let memory = create_store_with_scans(&scans[..1]).await;
        memory.lock_state().writes_until_failure = Some(write_count);
        if land_and_promote(&memory.to_store(), &scans[1].to_ndjson()).await.is_ok() {
            assert!(write_count > 10);
            break;
        }
        memory.lock_state().writes_until_failure = None;
        memory.lock_state().now = Time(timestamp_at_hour(101));
        land_and_promote(&memory.to_store(), &scans[2].to_ndjson()).await.unwrap();
        model::compute_expected_listings(&scans_to_ndjson(&scans), timestamp_at_hour(100))
            .assert_matches_store(&memory.to_store(), &format!("after {write_count} writes"))
            .await;
    }
}

#[tokio::test]
async fn large_run_resumes_across_invocations() {
    let specs: Vec<String> = (0..100).map(|number| format!("p{number}@1")).collect();
    let scan = ScanBuilder::at_hour(1, &borrow_strings(&specs));
    let memory = InMemoryStore::from_time(timestamp_at_hour(100));
    for attempt in 1..=7 {
        memory.lock_state().writes_until_failure = Some(50);
        memory.lock_state().now = Time(timestamp_at_hour(100 + attempt));
        assert_eq!(
            land_and_promote(&memory.to_store(), &scan.to_ndjson()).await.is_ok(),
            attempt == 7,
            "301 items, 50 at a time"
        );
    }
    model::compute_expected_listings(&scan.to_ndjson(), timestamp_at_hour(100))
        .assert_matches_store(&memory.to_store(), "")
        .await;
}

#[tokio::test]
async fn missing_or_corrupt_ledger_is_rebuilt_from_raw() {
    let scans = [create_standard_scan(1), ScanBuilder::at_hour(2, &["a@2"]), create_standard_scan(3)];
    for corrupt_bytes in [None, Some("skep-ledger\x01\0\0\0 rot")] {
        let memory = create_store_with_scans(&scans[..2]).await;
        let key = memory.lock_state().objects.keys().find(|key| key.starts_with("ledgers/")).cloned().unwrap();
        memory.lock_state().objects.remove(&key);
        if let Some(bytes) = corrupt_bytes {
            memory.lock_state().objects.insert(key, bytes.into());
        }
        land_and_promote(&memory.to_store(), &scans[2].to_ndjson()).await.unwrap();
        model::compute_expected_listings(&scans_to_ndjson(&scans), timestamp_at_hour(100))
            .assert_matches_store(&memory.to_store(), "")
            .await;
    }
}

#[tokio::test]
async fn future_scan_time_is_replaced_by_the_first_ingest_time() {
    let memory = InMemoryStore::from_time(timestamp_at_hour(10));
    let future_scan = ScanBuilder::at_hour(9000, &["a@1"]);
    land_and_promote(&memory.to_store(), &future_scan.to_ndjson()).await.unwrap();
    memory.lock_state().now = Time(timestamp_at_hour(20));
    // Repeat the summary in another chunk, then ingest a run with a correct time.
    land_and_promote(&memory.to_store(), future_scan.to_ndjson().lines().last().unwrap()).await.unwrap();
    land_and_promote(&memory.to_store(), &ScanBuilder::at_hour(15, &["a@2"]).to_ndjson()).await.unwrap();

    let query_service = QueryService::new(memory.to_store());
    let filter = QueryFilter::default();
    let times: Vec<_> = query_service.list_runs(&filter).map_ok(|run| run.item.key.time).try_collect().await.unwrap();
    let current: Vec<_> = query_service
        .list_current_records(&filter)
        .map_ok(|record| record.item.location.version.to_string())
        .try_collect()
        .await
        .unwrap();
    assert_eq!(times, [Time(timestamp_at_hour(10)), Time(timestamp_at_hour(15))]);
    assert_eq!(current, ["2"]);
}

#[tokio::test]
async fn run_with_missing_records_is_retried_during_the_grace_period() {
    let memory = InMemoryStore::from_time(timestamp_at_hour(100));
    let scan = create_standard_scan(1).with_summary(json!({"package_records_emitted": 4}));
    let land_result = RawWriter::new(memory.to_store())
        .land_upload(Upload::new("test", Cursor::new(scan.to_ndjson())))
        .await
        .unwrap();
    let job = &mut PromoteJob::group_by_stream(land_result.to_promote_requests(), Default::default()).remove(0);
    let promoter = Promoter { late_batch_grace: SignedDuration::from_secs(15), ..Promoter::new(memory.to_store()) };

    assert_matches!(promoter.promote_job(job, Time(timestamp_at_hour(102))).await, Err(Error::Retryable(_)));
    assert!(memory.lock_state().written_tables.iter().all(|&table| table == Table::Endpoints));
    memory.lock_state().now = Time(timestamp_at_hour(101));
    assert_eq!(
        promoter.promote_job(job, Time(timestamp_at_hour(102))).await.unwrap().run_results[0].outcome,
        Outcome::Waiting
    );
}

#[tokio::test]
async fn last_seen_mode_can_be_switched_between_runs() {
    let memory = InMemoryStore::from_time(timestamp_at_hour(100));
    for (hour, stamp_last_seen) in [(1, false), (2, true), (3, true), (4, false)] {
        let land_result = RawWriter::new(memory.to_store())
            .land_upload(Upload::new("test", Cursor::new(create_standard_scan(hour).to_ndjson())))
            .await
            .unwrap();
        let job = &mut PromoteJob::group_by_stream(land_result.to_promote_requests(), Default::default()).remove(0);
        let last_seen_mode = if stamp_last_seen { LastSeenMode::On } else { LastSeenMode::Off };
        let promoter = Promoter { last_seen_mode, ..Promoter::new(memory.to_store()) };
        promoter.promote_job(job, Time(timestamp_at_hour(101))).await.unwrap();
        let get_last_seen = |item: &Item| if let Item::History(span) = item { Some(span.last_seen) } else { None };
        let last_seen_times: Vec<_> =
            memory.lock_state().rows.values().filter_map(|row| get_last_seen(&row.item)).collect();
        assert_eq!(last_seen_times, [stamp_last_seen.then_some(Time(timestamp_at_hour(hour))); 3]);
    }
}
