//! Tests that input over a limit is rejected with its cause, and that earlier input is retained.

use std::{
    assert_matches,
    io::{Cursor, Read},
};

use jiff::SignedDuration;
use serde_json::json;
use skep_advisories::{AdvisoryList, ListFiles};
use skep_land::{AbortReason, RawWriter, Upload, limits::UploadLimits};
use skep_promote::{PromoteJob, Promoter};
use skep_query::{CoverageRequirements, coverage::CoverageGapKind};
use skep_shared::{
    Outcome, Time,
    limits::{INGEST_LIMITS, IngestLimits, RecordSetSize},
    tables::Table,
};
use skep_store::PromoteClient;
use skep_test_support::{
    command::select_columns,
    contract::InlinePromoteClient,
    memory_store::InMemoryStore,
    scan_builder::{ScanBuilder, merge_json, scans_to_ndjson, timestamp_at_hour},
};

use crate::harness::{
    assertions::{assert_contains_all, assert_coverage_gap, contains_number},
    fixtures::{borrow_strings, create_cli, create_cli_with_scans},
    queries::{list_coverage_gap_kinds, list_health_issues, read_quarantine, run_exposure},
};

#[test]
fn ingest_continues_after_a_line_that_exceeds_a_limit() {
    let too_many_roots =
        ScanBuilder::at_hour(2, &[]).with_summary(json!({"roots": vec![json!({"path": "/"}); 5001]})).to_ndjson();
    let lines = [
        format!("{{\"record_type\":\"{}\"}}\n", "x".repeat(2 << 20)),
        format!("{{\"record_type\":\"x\",\"a\":{}\n", "[".repeat(100_000)),
        too_many_roots,
    ];
    let skep = create_cli();
    let upload = lines.concat() + &ScanBuilder::at_hour(1, &["a@1"]).to_ndjson();
    let output = skep.run_with_stdin(&["ingest", "-"], upload).assert_exit_code(2);
    assert_contains_all(&output.stderr, &[":1:", ":2:", ":3:"]);
    let mut entries = read_quarantine(&skep);
    // An overlong line is quarantined as several entries.
    entries.dedup_by_key(|entry| entry["line"].clone());
    assert_eq!(select_columns(&entries, "line"), ["1", "2", "3"]);
    for (reason, expected) in select_columns(&entries, "reason").iter().zip(["1 MiB", "JSON", "5000"]) {
        assert_contains_all(reason, &[expected]);
    }
    assert_eq!(skep.query_columns(&["runs"], "run_id outcome"), ["run-1 promoted"]);
}

#[tokio::test]
async fn unbounded_upload_is_aborted_at_its_limit_and_retains_earlier_runs() {
    let scans = scans_to_ndjson(&[
        ScanBuilder::at_hour(1, &["a@1"]),
        ScanBuilder::at_hour(2, &["a@1"]),
        ScanBuilder::at_hour(3, &["a@1"]),
    ]);
    let land_with_filler = async |limits, filler: u8| {
        let upload = Upload::new("endless", Cursor::new(scans.clone()).chain(std::io::repeat(filler)));
        let land_result = RawWriter::new(InMemoryStore::from_time(timestamp_at_hour(9)).to_store())
            .land_upload(Upload { limits, ..upload })
            .await
            .unwrap();
        let (_, abort_reason) = land_result.stats.aborted.unwrap();
        (land_result.closed_run_chunks.len(), abort_reason)
    };
    assert_matches!(
        land_with_filler(UploadLimits { max_bytes: 3 << 20, max_runs: 9 }, b'\n').await,
        (3, AbortReason::TooLarge(_))
    );
    assert_matches!(
        land_with_filler(UploadLimits { max_bytes: u64::MAX, max_runs: 2 }, b'\n').await,
        (2, AbortReason::TooManyRuns(2))
    );
    assert_matches!(
        land_with_filler(UploadLimits { max_bytes: u64::MAX, max_runs: 9 }, b'x').await,
        (3, AbortReason::TooManyInvalidLines)
    );
}

#[tokio::test]
async fn run_record_limit_counts_only_distinct_records() {
    for (specs, expected_outcome) in
        [(&["a@1", "b@1", "c@1"][..], Outcome::Promoted), (&["a@1", "b@1", "c@1", "d@1"], Outcome::Inconsistent)]
    {
        let store = InMemoryStore::from_time(timestamp_at_hour(9)).to_store();
        let scan = ScanBuilder::at_hour(1, specs).with_summary(json!({"package_records_emitted": 3}));
        let land_result = RawWriter::new(store.clone())
            .land_upload(Upload::new("test", Cursor::new(scan.to_ndjson().repeat(2).replacen('\n', " \n", 1))))
            .await
            .unwrap();
        let job = &mut PromoteJob::group_by_stream(land_result.to_promote_requests(), Default::default()).remove(0);
        let run_records = RecordSetSize { count: 3, ..INGEST_LIMITS.run_records };
        let promoter = Promoter { limits: IngestLimits { run_records, ..INGEST_LIMITS }, ..Promoter::new(store) };
        let promoted = promoter.promote_job(job, Time(timestamp_at_hour(10))).await.unwrap();
        assert_eq!(promoted.run_results[0].outcome, expected_outcome);
    }
}

#[test]
fn list_over_the_size_limit_is_rejected() {
    let error =
        AdvisoryList::parse(&ListFiles::from_file("huge", vec![b'\n'; (64 << 20) + 1]), None, Default::default())
            .unwrap_err();
    assert!(error.to_string().contains("limit"), "{error}");
}

/// Lands and promotes each of `uploads` under `limits`, one minute apart, and returns the resulting coverage gaps.
async fn ingest_and_list_gaps(
    limits: IngestLimits,
    memory: &InMemoryStore,
    uploads: &[String],
) -> Vec<CoverageGapKind> {
    for upload in uploads {
        let store = memory.to_store();
        let now = memory.lock_state().now;
        memory.lock_state().now = now + SignedDuration::from_mins(1);
        let land_result =
            RawWriter::new(store.clone()).land_upload(Upload::new("test", Cursor::new(upload.clone()))).await.unwrap();
        InlinePromoteClient(Promoter { limits, ..Promoter::new(store) })
            .promote_and_wait(land_result.to_promote_requests())
            .await
            .unwrap();
    }
    list_coverage_gap_kinds(memory, &CoverageRequirements::default()).await
}

#[tokio::test]
async fn input_over_a_size_limit_evicts_nothing_and_is_a_coverage_gap() {
    let format_padded_scan = |hour: i64, names: std::ops::Range<u32>| {
        let specs: Vec<String> = names.map(|name| format!("p{name}@1 in /{}", "x".repeat(8000))).collect();
        ScanBuilder::at_hour(hour, &borrow_strings(&specs)).without_summary().to_ndjson()
    };
    let max_size = RecordSetSize { count: 1000, bytes: 50_000 };
    let cases = [
        (IngestLimits { run_records: max_size, ..INGEST_LIMITS }, [1, 1, 1]),
        (IngestLimits { stream_records: max_size, ..INGEST_LIMITS }, [2, 3, 4]),
        (IngestLimits { stream_runs: RecordSetSize { count: 2, ..max_size }, ..INGEST_LIMITS }, [2, 3, 4]),
    ];
    for (limits, hours) in cases {
        let memory = InMemoryStore::from_time(timestamp_at_hour(9));
        let excess_uploads =
            hours.into_iter().zip(0..).map(|(hour, index)| format_padded_scan(hour, index * 4..index * 4 + 4));
        let uploads: Vec<String> =
            [ScanBuilder::at_hour(1, &["bad@1"]).to_ndjson()].into_iter().chain(excess_uploads).collect();
        assert!(ingest_and_list_gaps(limits, &memory, &uploads).await.contains(&CoverageGapKind::OverLimit));
        let mut packages = Vec::new();
        for (table, _, sort_key) in memory.lock_state().rows.keys() {
            if *table == Table::Packages {
                packages.push(sort_key.clone());
            }
        }
        assert!(packages.len() <= 7, "{packages:?}");
        assert!(packages.contains(&"project#501#npm#bad#1".into()), "{packages:?}");
    }
}

#[test]
fn machine_over_the_stream_limit_is_not_covered_until_a_stream_is_retired() {
    let create_scan = |uid: usize| {
        let scan = ScanBuilder::hours_ago(1, &[&format!("p{uid}@1")]);
        ScanBuilder {
            endpoint: merge_json(scan.endpoint.clone(), json!({"uid": uid, "hostname": format!("{uid:0200}")})),
            ..scan
        }
    };
    let skep = create_cli_with_scans(&scans_to_ndjson(&Vec::from_iter(
        (0..INGEST_LIMITS.max_streams_per_endpoint).map(create_scan),
    )));
    skep.ingest(
        &(create_scan(9000).to_ndjson()
            + &ScanBuilder::hours_ago(1, &["a@1"]).with_device_id("DEV-2").to_ndjson_with_baseline()),
    );
    let reasons = assert_coverage_gap(&skep, &[], "p9000", "DEV-1", "too_many_streams");
    assert!(contains_number(&reasons, 512), "{reasons}");
    let stderr = run_exposure(&skep, "p9000").assert_exit_code(4).stderr;
    assert!(stderr.len() < 5000, "{stderr}");
    assert_eq!(list_health_issues(&skep), [""; 0]);
    skep.run_with_stdin(&["exposure", "-", "--endpoint", "DEV-2"], "p9000").assert_exit_code(0);

    skep.run(&["retire", "DEV-1", "--uid", "0"]).assert_exit_code(0);
    run_exposure(&skep, "p9000").assert_exit_code(1);
}
