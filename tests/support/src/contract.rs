//! The contract test suite that every `ObjectStore` and `TableStore` implementation must pass.

use std::{collections::BTreeSet, io::Cursor, sync::Arc};

use futures::TryStreamExt;
use jiff::SignedDuration;
use serde_json::json;
use skep_land::{RawWriter, Upload};
use skep_promote::{PromoteJob, Promoter, RunResult};
use skep_shared::{
    State, StreamId, Time,
    naming::NameIndexEntry,
    projection::StreamProjection,
    record::FindingRecord,
    tables::{
        FindingItem, HistoryItem, SeenTimes, StreamStatus, StreamStatusItem, Table, TableIndex, TableRow, WriterState,
        key,
    },
};
use skep_store::{PromoteClient, PromoteRequest, Result, Store, TableQuery};
use strum::VariantArray;

use crate::scan_builder::{ScanBuilder, build_package, merge_json};

const PROMOTE_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

/// Lands `ndjson` and promotes its runs, as the `land` and `promote` functions do.
pub async fn land_and_promote(store: &Store, ndjson: &str) -> Result<Vec<RunResult>> {
    let land_result =
        RawWriter::new(store.clone()).land_upload(Upload::new("test", Cursor::new(ndjson.to_owned()))).await?;
    let mut run_results = Vec::new();
    for mut job in PromoteJob::group_by_stream(land_result.to_promote_requests(), Default::default()) {
        let deadline = store.clock.now() + PROMOTE_TIMEOUT;
        run_results.extend(Promoter::new(store.clone()).promote_job(&mut job, deadline).await?.run_results);
    }
    Ok(run_results)
}

/// A promote client that runs each job in the calling task, with no queue.
pub struct InlinePromoteClient(pub Promoter);

#[async_trait::async_trait]
impl PromoteClient for InlinePromoteClient {
    async fn promote_and_wait(&self, requests: Vec<PromoteRequest>) -> Result<()> {
        let Self(promoter) = self;
        for mut job in PromoteJob::group_by_stream(requests, Default::default()) {
            promoter.promote_job(&mut job, promoter.store.clock.now() + PROMOTE_TIMEOUT).await?;
        }
        Ok(())
    }
}

/// Runs the suite on `store`, which must be empty.
pub async fn assert_store_contract(store: &Store) {
    assert_object_puts_are_conditional(store).await;
    assert_objects_are_listed_by_prefix(store).await;
    assert_rows_are_paged_in_order_and_deleted(store).await;
    assert_name_index_supports_lookup_and_scan(store).await;
    assert_oversized_item_is_rejected(store).await;
    assert_lease_is_exclusive_and_marks_status_dirty(store).await;
    assert_projected_items_round_trip(store).await;
    assert_rows_are_found_by_name_across_blocks(store).await;
    assert_paged_statuses_are_each_read_once(store).await;
}

async fn assert_object_puts_are_conditional(store: &Store) {
    let put_object = async |bytes: &'static str, expected_version| {
        store.objects.put_object("ledgers/c/one", bytes.into(), expected_version).await.unwrap()
    };
    assert!(store.objects.get_object("ledgers/c/one").await.unwrap().is_none());
    assert_eq!(put_object("a", Some("\"0\"")).await, None, "the object does not exist");
    let first_version = put_object("a", None).await.unwrap();
    assert_eq!(put_object("b", None).await, None, "the object already exists");
    let second_version = put_object("b", Some(&first_version)).await.unwrap();
    assert_eq!(put_object("c", Some(&first_version)).await, None, "the expected version is outdated");
    let object = store.objects.get_object("ledgers/c/one").await.unwrap().unwrap();
    assert_eq!(&*object.bytes, b"b");
    assert_eq!(object.version, second_version);
}

async fn assert_objects_are_listed_by_prefix(store: &Store) {
    for key in ["list/b/2", "list/a/x/1", "list/top", "list2/other"] {
        store.objects.put_object(key, "x".into(), None).await.unwrap();
    }
    assert_eq!(store.objects.list_keys("list/").await.unwrap(), ["list/a/x/1", "list/b/2", "list/top"]);
    assert_eq!(store.objects.list_child_prefixes("list/").await.unwrap(), ["list/a/", "list/b/"]);
    assert_eq!(store.objects.list_child_keys("list/", "list/b").await.unwrap(), ["list/top"]);
    assert!(store.objects.list_child_keys("list/", "list/top").await.unwrap().is_empty());
    // Deleting is idempotent.
    for _ in 0..2 {
        store.objects.delete_object("list/top").await.unwrap();
    }
    assert!(store.objects.get_object("list/top").await.unwrap().is_none());
    assert!(store.objects.list_keys("none/").await.unwrap().is_empty());
}

fn create_stream_id(endpoint_id: &str, uid: &str) -> Arc<StreamId> {
    StreamId { endpoint_id: endpoint_id.into(), profile: "project".into(), uid: uid.into() }.into()
}

fn create_row_with_size(stream: &Arc<StreamId>, key: String, evidence_bytes: usize) -> TableRow {
    let finding = FindingRecord {
        catalog_id: "id".into(),
        evidence: "e".repeat(evidence_bytes).into(),
        ..FindingRecord::default()
    }
    .into();
    let seen = SeenTimes { first_seen: Time::default(), seen_by_outcomes: Vec::new(), last_seen: None };
    let item = FindingItem { location: Arc::default(), finding, state: State::Present, seen, last_run: None };
    TableRow { stream: stream.clone(), key, item: item.into() }
}

async fn assert_rows_are_paged_in_order_and_deleted(store: &Store) {
    // The rows exceed both page limits: 1 MB and 1,000 rows.
    let create_row = |stream: &Arc<StreamId>, name: &str| {
        create_row_with_size(stream, key::format_sort_key(stream, &[name, "é"]), 1000)
    };
    let stream = create_stream_id("paged", "5");
    // This uid has the other as a prefix, and its row must not be returned.
    let adjacent_stream = create_stream_id("paged", "50");
    let rows: Vec<TableRow> = (0..1100).map(|number| create_row(&stream, &format!("{number:04}"))).collect();
    store
        .tables
        .put_rows(rows.iter().rev().cloned().chain([create_row(&adjacent_stream, "0001")]).collect())
        .await
        .unwrap();

    let query_rows = async |fields: &[&str]| {
        store.stream_rows().query_stream_rows(Table::Findings, &stream, fields).try_collect::<Vec<_>>().await.unwrap()
    };
    assert!(query_rows(&[]).await == rows);
    assert_eq!(query_rows(&["0001"]).await, rows[1..2]);
    store
        .tables
        .delete_rows(Table::Findings, &stream.endpoint_id, rows[1..].iter().map(|row| row.key.clone()).collect())
        .await
        .unwrap();
    assert_eq!(query_rows(&[]).await, rows[..1]);
}

async fn assert_name_index_supports_lookup_and_scan(store: &Store) {
    let create_entry = |key: &str, name: &str| NameIndexEntry { search_key: key.into(), index_name: name.into() };
    let mut entries: BTreeSet<_> = (0..120).map(|index| create_entry(&format!("key-{index}"), "a")).collect();
    store.tables.add_names(entries.clone()).await.unwrap();
    entries.extend([create_entry("key-1", &"é".repeat(3000)), create_entry("", "")]);
    store.tables.add_names(entries.clone()).await.unwrap();

    let list_entries = async |keys| BTreeSet::from_iter(store.tables.list_names(keys).await.unwrap());
    assert_eq!(list_entries(None).await, entries);
    entries.retain(|entry| entry.search_key == "key-1");
    assert_eq!(entries.len(), 2);
    assert_eq!(list_entries(Some(vec!["key-1".into(), "key".into()])).await, entries);
}

async fn assert_oversized_item_is_rejected(store: &Store) {
    let create_row = |key, bytes| create_row_with_size(&create_stream_id("large", "5"), key, bytes);
    store.tables.put_rows(vec![create_row("k".repeat(1024), 390_000)]).await.unwrap();
    assert!(store.tables.put_rows(vec![create_row("k".repeat(1025), 1)]).await.is_err());
    assert!(store.tables.put_rows(vec![create_row("k".into(), 420_000)]).await.is_err());
}

async fn assert_lease_is_exclusive_and_marks_status_dirty(store: &Store) {
    let stream = create_stream_id("leased", "");
    let now = store.clock.now();
    let try_acquire =
        async || store.tables.try_acquire_lease(&stream, now, now + SignedDuration::from_mins(1)).await.unwrap();
    let (lease, previous_status) = try_acquire().await.unwrap();
    assert_eq!(previous_status, StreamStatusItem::default());
    assert!(try_acquire().await.is_none());
    assert!(store.tables().load_stream_status(&stream).await.unwrap().writer.is_dirty);
    let status_rows = store.tables.scan_all_statuses().await.unwrap();
    assert!(
        status_rows.iter().any(|row| row.stream == stream),
        "a stream is listed as soon as its first lease is acquired"
    );

    let status = StreamStatusItem {
        writer: WriterState { ledger_version: "v1".into(), ..WriterState::default() },
        ..StreamStatusItem::default()
    };
    lease.commit(Some(status.clone())).await.unwrap();
    let (lease, previous_status) = try_acquire().await.unwrap();
    assert_eq!(previous_status, status);
    lease.abandon(now + SignedDuration::from_secs(-1)).await.unwrap();
    let (lease, previous_status) = try_acquire().await.unwrap();
    assert_eq!(previous_status, status.to_dirty());
    lease.commit(None).await.unwrap();
    assert!(store.tables().list_stream_statuses(&stream.endpoint_id).await.unwrap().is_empty());
}

/// The first run's records span several ledger blocks, and the second run adds a version of one name in another block.
async fn assert_rows_are_found_by_name_across_blocks(store: &Store) {
    let mut first_scan = ScanBuilder::at_hour(1, &["name-400@1"]).with_device_id("blocks");
    first_scan.packages.extend((0..600).map(|number| build_package(&format!("name-{number}@2"))));
    land_and_promote(store, &first_scan.to_ndjson()).await.unwrap();
    let second_scan = ScanBuilder::at_hour(2, &["name-400@1", "name-400@3"]).with_device_id("blocks").to_ndjson();
    let stream = land_and_promote(store, &second_scan).await.unwrap().remove(0).stream;

    let rows =
        skep_store::downcast_rows(store.stream_rows().query_stream_rows(Table::History, &stream, &["npm", "name-400"]));
    let spans = rows.map_ok(|row: TableRow<HistoryItem>| (row.item.location.version.to_string(), row.item.is_present));
    let expected =
        [("1", true), ("2", false), ("3", true)].map(|(version, is_present)| (version.to_owned(), Some(is_present)));
    assert_eq!(spans.try_collect::<Vec<_>>().await.unwrap(), expected);
}

async fn assert_paged_statuses_are_each_read_once(store: &Store) {
    let status = Arc::new(StreamStatus { lost_roots: vec!["r".repeat(40_000).into()], ..StreamStatus::default() });
    let create_row = |stream: Arc<StreamId>| TableRow {
        key: key::format_sort_key(&stream, &[]),
        stream,
        item: StreamStatusItem { status: status.clone(), ..Default::default() }.into(),
    };
    let rows: Vec<TableRow> =
        (10..70).map(|number| create_row(create_stream_id(&format!("many-{number}"), "5"))).collect();
    store.tables.put_rows(rows.clone()).await.unwrap();

    let mut stored_rows = store.tables.scan_all_statuses().await.unwrap();
    stored_rows.retain(|row| row.stream.endpoint_id.starts_with("many-"));
    stored_rows.sort_by(|left, right| left.stream.cmp(&right.stream));
    assert!(stored_rows == rows);
}

/// Applies only to a store whose leases expire, so [`assert_store_contract`] does not include it.
pub async fn assert_lost_lease_cannot_commit(store: &Store) {
    let stream = create_stream_id("overtaken", "5");
    let now = store.clock.now();
    let add_minutes = |minutes| now + SignedDuration::from_mins(minutes);
    let acquire_at_minute = async |minute| {
        store.tables.try_acquire_lease(&stream, add_minutes(minute), add_minutes(minute + 1)).await.unwrap().unwrap()
    };
    let (expired_lease, _) = acquire_at_minute(0).await;
    let (next_lease, _) = acquire_at_minute(2).await;
    assert!(expired_lease.commit(Some(StreamStatusItem::default())).await.is_err());
    assert!(
        next_lease.commit(Some(StreamStatusItem::default())).await.is_err(),
        "the expired owner's writes may have interleaved with this owner's"
    );
    assert!(store.tables().load_stream_status(&stream).await.unwrap().writer.is_dirty);
}

/// Uses fields that are empty, not in lower case, or too long for a key or an item.
async fn assert_projected_items_round_trip(store: &Store) {
    let long_text = "é".repeat(1500);
    let huge_text = "h".repeat(60_000);
    let specs = [
        "@Scope/Name@1",
        "pypi:a_b@",
        &format!("{long_text}@1 in /code/{long_text}"),
        &format!("a@{huge_text} in /{huge_text}"),
    ];
    let mut first_scan = ScanBuilder::at_hour(1, &specs)
        .with_device_id(&long_text)
        .with_finding("", specs[0])
        .with_finding(&long_text, specs[2]);
    first_scan.packages.extend(
        (0..1500).map(|copy| merge_json(build_package("many@1"), json!({"project_path": format!("/{copy:0200}")}))),
    );
    let roots = Vec::from_iter((0..5000).map(|root| json!({"path": format!("/{root:0100}")})));
    let second_scan = ScanBuilder::at_hour(2, &specs[..1])
        .with_device_id(&long_text)
        .with_summary(json!({"roots": roots, "counts": {"": 1, "a": -1}}));
    let third_scan = ScanBuilder::at_hour(3, &specs)
        .with_device_id(&long_text)
        .timed_out()
        .with_summary(json!({"error": huge_text}));

    for scan in [first_scan, second_scan, third_scan] {
        let stream = land_and_promote(store, &scan.to_ndjson()).await.unwrap().remove(0).stream;
        let stored = store.ledgers().load_ledger(&stream).await.unwrap();
        let projection = StreamProjection::new(&stored.ledger);
        let StreamStatusItem { status, writer } = store.tables().load_stream_status(&stream).await.unwrap();
        assert_eq!(*status, projection.compute_status());
        assert!(stored.is_materialized_in(&writer));
        assert!(
            writer.chunk_checksum == skep_shared::run::ChunkId::compute_checksum(stored.ledger.collect_chunk_ids())
        );
        for &table in &Table::VARIANTS[1..] {
            let mut rows: Vec<TableRow> = projection.project_rows(table).collect();
            rows.sort_by(|left, right| left.key.cmp(&right.key));
            let stored_rows: Vec<_> =
                store.stream_rows().query_stream_rows(table, &stream, &[]).try_collect().await.unwrap();
            assert!(stored_rows == rows, "{table}");
            assert_rows_are_indexed(store, table, &rows).await;
        }
    }
}

async fn assert_rows_are_indexed(store: &Store, table: Table, rows: &[TableRow]) {
    for index in TableIndex::list_for_table(table) {
        for row in rows {
            let Some(value) = row.item.compute_index_value(index) else { continue };
            let indexed_rows: Vec<_> =
                store.tables().query_rows(TableQuery::Index { index, value }).try_collect().await.unwrap();
            assert!(indexed_rows.contains(row), "{index}");
        }
    }
}
