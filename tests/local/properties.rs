//! Property tests of the core invariant: every table is a function of the set of raw records and the decisions.
//!
//! Histories come from two generators. The proptest strategies include scope records and skipped paths, and shrink.
//! The seeded generator, which the simulation also uses, includes conflicting records and unusual ids and paths.
//! `SKEP_SEEDS=from..to` sets the seeds, and with them the number of proptest cases.

use std::{collections::BTreeMap, fmt::Debug, io::Cursor, sync::Arc};

use fastrand::Rng;
use jiff::SignedDuration;
use proptest::prelude::{any, proptest};
use serde_json::{Value, json};
use skep_actions::MaintenanceService;
use skep_land::{RawWriter, Upload};
use skep_promote::{PromoteJob, Promoter, VerifyBaseline, VerifyOutcome};
use skep_query::{QueryFilter, QueryService};
use skep_shared::{
    Time, projection,
    projection::StreamProjection,
    tables::{LastSeenMode, RowDiff, Table},
};
use skep_store::{PromoteRequest, Store, backends::local::LocalBackend};
use skep_test_support::{
    contract,
    contract::InlinePromoteClient,
    get_seed_range, histories,
    histories::INGEST_HOUR,
    memory_store::InMemoryStore,
    model,
    scan_builder::{ScanBuilder, merge_json, scans_to_ndjson, timestamp_at_hour},
    strategies::{arbitrary_history, build_history_lines, create_proptest_config},
};
use strum::VariantArray;
use tempfile::TempDir;

const MAX_DECISIONS: usize = 8;

fn create_memory_store() -> Store {
    InMemoryStore::from_time(timestamp_at_hour(INGEST_HOUR)).to_store()
}

async fn create_local_store(directory: &TempDir) -> Store {
    let store = LocalBackend::create(directory.path()).await.unwrap().store;
    Store { clock: Arc::new(Time(timestamp_at_hour(INGEST_HOUR))), ..store }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

async fn promote_job(promoter: &Promoter, mut job: PromoteJob) {
    let deadline = promoter.store.clock.now() + SignedDuration::from_hours(1);
    promoter.promote_job(&mut job, deadline).await.unwrap();
}

async fn apply_pending_decisions(promoter: &Promoter) {
    let client = InlinePromoteClient(promoter.clone());
    MaintenanceService::new(promoter.store.clone()).apply_pending_decisions(&client).await.unwrap();
}

/// Lands and promotes `lines` in random uploads, with some jobs deferred. Between uploads, records up to
/// `max_decisions` random decisions, and returns them.
async fn deliver_history(promoter: &Promoter, lines: &[String], max_decisions: usize, rng: &mut Rng) -> Vec<Value> {
    let store = &promoter.store;
    let mut deferred_jobs = Vec::new();
    let mut decisions = Vec::new();
    for upload in histories::split_into_uploads(rng, lines) {
        if decisions.len() < max_decisions && rng.u8(..3) == 0 {
            let decision = histories::generate_decision(rng, lines, &decisions);
            decisions.push(decision.clone());
            let key = format!("decisions/{:010}.json", decisions.len());
            let stored_decision = merge_json(decision, json!({"format": 1}));
            store.objects.put_object(&key, stored_decision.to_string().into(), None).await.unwrap();
            if rng.u8(..4) > 0 {
                apply_pending_decisions(promoter).await;
            }
        }
        let mut writer = RawWriter::new(store.clone());
        let land_result = writer.land_upload(Upload::new("test", Cursor::new(upload))).await.unwrap();
        assert_eq!(land_result.stats.invalid_line_count, 0);
        let parsed_chunks = if rng.bool() { writer.into_parsed_chunks() } else { Default::default() };
        for job in PromoteJob::group_by_stream(land_result.to_promote_requests(), parsed_chunks) {
            if rng.u8(..4) == 0 {
                deferred_jobs.push(job);
            } else {
                promote_job(promoter, job).await;
            }
        }
    }
    rng.shuffle(&mut deferred_jobs);
    for job in deferred_jobs {
        promote_job(promoter, job).await;
    }
    apply_pending_decisions(promoter).await;
    decisions
}

/// Asserts that verification finds no discrepancy in any stream, and rebuilds each stream from raw.
async fn verify_and_rebuild_streams(promoter: &Promoter, seed: u64) {
    let store = &promoter.store;
    let baseline = VerifyBaseline { applied_position: u64::MAX, ..VerifyBaseline::load(store).await.unwrap() };
    let statuses = QueryService::new(store.clone()).list_statuses(&QueryFilter::default()).await.unwrap();
    for stream_id in statuses.into_keys() {
        let request =
            PromoteRequest { rebuild_token: Some("token".into()), ..PromoteRequest::from_stream((*stream_id).clone()) };
        let mut job = PromoteJob::group_by_stream(vec![request], Default::default()).remove(0);
        let outcome = promoter.verify_stream(&mut job, &baseline).await.unwrap();
        assert_eq!(outcome, VerifyOutcome::Checked(Vec::new()), "seed {seed}");
        promote_job(promoter, job).await;
    }
}

/// Asserts that `store` matches the model after `lines` are delivered, and again after a rebuild. Only an odd `seed`
/// generates decisions.
async fn assert_store_matches_model(store: Store, lines: &[String], seed: u64, rng: &mut Rng) {
    let stamps_last_seen = rng.u8(..4) == 0 && store.tables.is_table_stored(Table::History);
    let last_seen_mode = if stamps_last_seen { LastSeenMode::On } else { LastSeenMode::Off };
    let promoter = Promoter { last_seen_mode, ..Promoter::new(store.clone()) };
    let max_decisions = if seed % 2 == 1 { MAX_DECISIONS } else { 0 };

    let decisions = deliver_history(&promoter, lines, max_decisions, rng).await;
    assert!(store.decisions.is_snapshot_consistent().await.unwrap(), "seed {seed}");
    let expected =
        model::compute_expected_listings_with_decisions(&lines.join("\n"), timestamp_at_hour(INGEST_HOUR), &decisions);
    expected.assert_matches_store(&store, &format!("seed {seed}")).await;

    verify_and_rebuild_streams(&promoter, seed).await;
    expected.assert_matches_store(&store, &format!("seed {seed}, after rebuild")).await;
}

/// Computes the row writes, the row deletions and the stream status that turn `before` into `after`.
fn compute_writes(before: &StreamProjection, after: &StreamProjection) -> impl PartialEq + Debug + use<> {
    let mut table_writes = Vec::new();
    for &table in Table::VARIANTS {
        let mut diff = RowDiff::default();
        diff.extend(before.project_rows(table));
        let changed_rows: Vec<_> = after.project_rows(table).filter(|row| diff.mark_expected(row)).collect();
        table_writes.push((changed_rows, diff.into_obsolete_keys()));
    }
    (table_writes, after.compute_status())
}

/// Asserts that `prune_unchanged` changes no write for any ledger update. Returns the number of pruned packages.
async fn assert_pruning_preserves_writes(lines: &[String], seed: u64, rng: &mut Rng) -> usize {
    let store = create_memory_store();
    let mut ledgers = BTreeMap::new();
    let mut pruned_count = 0;
    for upload in histories::split_into_uploads(rng, lines) {
        for run_result in contract::land_and_promote(&store, &upload).await.unwrap() {
            let new_ledger = store.ledgers().load_ledger(&run_result.stream).await.unwrap().ledger;
            let Some(old_ledger) = ledgers.insert(run_result.stream, new_ledger.clone()) else { continue };
            // The reverse direction is equivalent to withdrawing a run.
            for (source, target) in [(&old_ledger, &new_ledger), (&new_ledger, &old_ledger)] {
                let mut before = StreamProjection::new(source);
                let mut after = StreamProjection::new(target);
                let expected_writes = compute_writes(&before, &after);
                let package_count = after.project_packages().count();
                projection::prune_unchanged(&mut before, &mut after);
                assert_eq!(compute_writes(&before, &after), expected_writes, "seed {seed}");
                pruned_count += package_count - after.project_packages().count();
            }
        }
    }
    pruned_count
}

#[test]
fn memory_store_matches_model_for_any_history() {
    proptest!(create_proptest_config(0..300), |(runs in arbitrary_history(), seed in any::<u64>())| {
        let lines = build_history_lines(&runs);
        if !lines.is_empty() {
            block_on(assert_store_matches_model(create_memory_store(), &lines, seed, &mut Rng::with_seed(seed)));
        }
    });
}

#[test]
fn local_store_matches_model_for_any_history() {
    // `SKEP_SEEDS` does not scale the tests that write to disk.
    let config = proptest::test_runner::Config { cases: 25, ..create_proptest_config(1000..1025) };
    proptest!(config, |(runs in arbitrary_history(), seed in any::<u64>())| {
        let lines = build_history_lines(&runs);
        if !lines.is_empty() {
            block_on(async {
                let directory = TempDir::new().unwrap();
                let store = create_local_store(&directory).await;
                assert_store_matches_model(store, &lines, seed, &mut Rng::with_seed(seed)).await;
            });
        }
    });
}

#[test]
fn pruning_preserves_writes_for_any_history() {
    proptest!(create_proptest_config(0..100), |(runs in arbitrary_history(), seed in any::<u64>())| {
        block_on(assert_pruning_preserves_writes(&build_history_lines(&runs), seed, &mut Rng::with_seed(seed)));
    });
}

#[tokio::test]
async fn memory_store_matches_model_for_seeded_histories() {
    for seed in get_seed_range(0..500) {
        let rng = &mut Rng::with_seed(seed);
        let lines = histories::generate_history(rng);
        assert_store_matches_model(create_memory_store(), &lines, seed, rng).await;
    }
}

#[tokio::test]
async fn local_store_matches_model_for_seeded_histories() {
    for seed in 1000..1025 {
        let directory = TempDir::new().unwrap();
        let rng = &mut Rng::with_seed(seed);
        let lines = histories::generate_history(rng);
        assert_store_matches_model(create_local_store(&directory).await, &lines, seed, rng).await;
    }
}

#[tokio::test]
async fn pruning_preserves_writes_for_seeded_histories() {
    let mut pruned_count = 0;
    for seed in get_seed_range(0..100) {
        let rng = &mut Rng::with_seed(seed);
        let lines = histories::generate_history(rng);
        pruned_count += assert_pruning_preserves_writes(&lines, seed, rng).await;
    }
    assert!(pruned_count > 100, "only {pruned_count} packages were pruned");
}

#[tokio::test]
async fn later_arrival_updates_last_absence_of_a_package_that_returned_in_a_run_with_a_tied_time() {
    let scans = [
        ScanBuilder::at_hour(0, &["b@2"]).without_summary(),
        ScanBuilder::at_hour(8, &[]),
        ScanBuilder::at_hour(18, &[]),
        ScanBuilder { run_id: "run-18-second".into(), ..ScanBuilder::at_hour(18, &["b@2"]) },
    ];
    for arrival in [ScanBuilder::at_hour(9, &[]), ScanBuilder::at_hour(19, &["b@2"])] {
        let store = create_memory_store();
        contract::land_and_promote(&store, &scans_to_ndjson(&scans)).await.unwrap();
        contract::land_and_promote(&store, &arrival.to_ndjson()).await.unwrap();
        verify_and_rebuild_streams(&Promoter::new(store), 0).await;
    }
}
