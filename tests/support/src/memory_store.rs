//! An in-memory store with the semantics of S3 and DynamoDB. It records reads and writes for tests to inspect.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use async_trait::async_trait;
use bytes::Bytes;
use skep_shared::{
    EndpointId, StreamId, Text, Time,
    alert::Alert,
    naming::NameIndexEntry,
    tables::{StreamStatusItem, Table, TableItem, TableRow, key},
    text::content_hash_hex,
};
use skep_store::{
    AlertSender, Clock, DeliveryError, Error, ObjectStore, PageCursor, Result, Store, StoredObject, StreamLease,
    TablePage, TableQuery, TableStore,
    model::alerts::{AlertDestination, MessageFormat},
};

/// Small, so that every query is paged.
const ROWS_PER_PAGE: usize = 7;
/// DynamoDB's item size limit.
const MAX_ITEM_BYTES: usize = 400 << 10;

/// The only attribute of this store's page cursors. An empty value means the first page.
pub const CURSOR_ATTRIBUTE: &str = "position";

#[derive(Clone, Default)]
pub struct InMemoryStore(Arc<Mutex<InMemoryState>>);

#[derive(Default)]
pub struct InMemoryState {
    pub now: Time,
    pub objects: BTreeMap<String, Bytes>,
    pub rows: BTreeMap<(Table, EndpointId, String), TableRow>,
    pub name_index: BTreeSet<NameIndexEntry>,
    pub sent_alerts: Vec<(MessageFormat, Alert)>,
    /// The table of each item that was put, updated or deleted.
    pub written_tables: Vec<Table>,
    /// The number of `get_object` calls.
    pub object_read_count: usize,
    /// The value of each query on the name index.
    pub queried_names: Vec<String>,
    /// If set, the number of item puts and deletes that succeed before every further one fails.
    pub writes_until_failure: Option<usize>,
    leases: BTreeMap<StreamId, LeaseRecord>,
}

struct LeaseRecord {
    /// `None` after a previous owner has invalidated the lease.
    owner_id: Option<usize>,
    expires_at: Time,
}

struct InMemoryLease {
    store: InMemoryStore,
    stream: StreamId,
    owner_id: usize,
}

impl InMemoryStore {
    pub fn from_time(now: jiff::Timestamp) -> Self {
        Self(Arc::new(InMemoryState { now: Time(now), ..InMemoryState::default() }.into()))
    }

    pub fn to_store(&self) -> Store {
        let adapter = Arc::new(self.clone());
        Store { clock: adapter.clone(), alert_sender: adapter.clone(), ..Store::new(adapter.clone(), adapter) }
    }

    pub fn lock_state(&self) -> MutexGuard<'_, InMemoryState> {
        self.0.lock().unwrap()
    }
}

impl InMemoryState {
    fn record_write(&mut self, table: Table) -> Result<()> {
        if let Some(remaining_writes) = &mut self.writes_until_failure {
            *remaining_writes = remaining_writes
                .checked_sub(1)
                .ok_or(Error::Io { operation: "write".into(), cause: "injected failure".into() })?;
        }
        self.written_tables.push(table);
        Ok(())
    }

    fn get_status(&self, stream: &StreamId) -> StreamStatusItem {
        let row = self.rows.get(&build_status_key(stream));
        row.and_then(|row| StreamStatusItem::from_item(row.item.clone())).unwrap_or_default()
    }

    fn put_status(&mut self, stream: &StreamId, status: StreamStatusItem) {
        self.written_tables.push(Table::Endpoints);
        self.insert_row(TableRow {
            stream: stream.clone().into(),
            key: key::format_sort_key(stream, &[]),
            item: status.into(),
        });
    }

    fn insert_row(&mut self, row: TableRow) {
        self.rows.insert((row.item.table(), row.stream.endpoint_id.clone(), row.key.clone()), row);
    }
}

fn build_status_key(stream: &StreamId) -> (Table, EndpointId, String) {
    (Table::Endpoints, stream.endpoint_id.clone(), key::format_sort_key(stream, &[]))
}

#[async_trait]
impl AlertSender for InMemoryStore {
    async fn list_destinations(&self) -> Result<Vec<AlertDestination>> {
        let create_destination =
            |format: MessageFormat| AlertDestination { name: format.into_str().into(), format, url: String::new() };
        Ok(vec![create_destination(MessageFormat::Text), create_destination(MessageFormat::Json)])
    }

    async fn send_message(
        &self,
        destination: &AlertDestination,
        alert: &Alert,
        _message_index: usize,
    ) -> Result<(), DeliveryError> {
        self.lock_state().sent_alerts.push((destination.format, alert.clone()));
        Ok(())
    }
}

impl Clock for InMemoryStore {
    fn now(&self) -> Time {
        self.lock_state().now
    }
}

#[async_trait]
impl ObjectStore for InMemoryStore {
    async fn get_object(&self, key: &str) -> Result<Option<StoredObject>> {
        self.lock_state().object_read_count += 1;
        Ok(self
            .lock_state()
            .objects
            .get(key)
            .map(|bytes| StoredObject { version: content_hash_hex(bytes).into(), bytes: bytes.clone() }))
    }

    async fn put_object(&self, key: &str, bytes: Bytes, expected_version: Option<&str>) -> Result<Option<Text>> {
        let objects = &mut self.lock_state().objects;
        if objects.get(key).map(|bytes| content_hash_hex(bytes)).as_deref() != expected_version {
            return Ok(None);
        }
        objects.insert(key.into(), bytes.clone());
        Ok(Some(content_hash_hex(&bytes).into()))
    }

    async fn list_keys(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.lock_state().objects.keys().filter(|key| key.starts_with(prefix)).cloned().collect())
    }

    async fn list_child_prefixes(&self, prefix: &str) -> Result<Vec<String>> {
        let keys = self.list_keys(prefix).await?;
        let mut child_prefixes: Vec<_> = keys
            .iter()
            .filter_map(|key| {
                let (child_name, _) = key[prefix.len()..].split_once('/')?;
                Some(format!("{prefix}{child_name}/"))
            })
            .collect();
        child_prefixes.dedup();
        Ok(child_prefixes)
    }

    async fn list_child_keys(&self, prefix: &str, after: &str) -> Result<Vec<String>> {
        Ok(self
            .list_keys(prefix)
            .await?
            .into_iter()
            .filter(|key| !key[prefix.len()..].contains('/') && **key > *after)
            .collect())
    }

    async fn delete_object(&self, key: &str) -> Result<()> {
        self.lock_state().objects.remove(key);
        Ok(())
    }
}

#[async_trait]
impl TableStore for InMemoryStore {
    async fn query_page(&self, query: &TableQuery, after: Option<PageCursor>) -> Result<TablePage> {
        if let TableQuery::Index { index: skep_shared::tables::TableIndex::Name, value } = query {
            self.lock_state().queried_names.push(value.clone());
        }
        let matches_query = |row: &&TableRow| match query {
            TableQuery::Endpoint { table, endpoint_id, prefix } => {
                row.item.table() == *table && row.stream.endpoint_id == *endpoint_id && row.key.starts_with(prefix)
            }
            TableQuery::Index { index, value } => row.item.compute_index_value(*index).as_ref() == Some(value),
        };
        let format_position = |row: &TableRow| format!("{}\0{}", row.stream.endpoint_id, row.key);
        let is_after_cursor =
            |row: &&TableRow| after.as_ref().is_none_or(|after| format_position(row) > after[CURSOR_ATTRIBUTE]);
        let rows: Vec<TableRow> = self
            .lock_state()
            .rows
            .values()
            .filter(matches_query)
            .filter(is_after_cursor)
            .take(ROWS_PER_PAGE)
            .cloned()
            .collect();
        Ok(TablePage {
            next_cursor: rows
                .get(ROWS_PER_PAGE - 1)
                .map(|last| [(CURSOR_ATTRIBUTE.into(), format_position(last))].into()),
            rows,
        })
    }

    async fn put_rows(&self, rows: Vec<TableRow>) -> Result<()> {
        // The length of the `Debug` output approximates the item size.
        let is_oversized = |row: &TableRow| {
            row.key.len() > skep_shared::limits::MAX_SORT_KEY_BYTES || format!("{:?}", row.item).len() > MAX_ITEM_BYTES
        };
        if rows.iter().any(is_oversized) {
            return Err(Error::Io { operation: "write".into(), cause: "a key or an item is too large".into() });
        }
        let mut state = self.lock_state();
        for row in rows {
            state.record_write(row.item.table())?;
            state.insert_row(row);
        }
        Ok(())
    }

    async fn delete_rows(&self, table: Table, endpoint_id: &EndpointId, keys: Vec<String>) -> Result<()> {
        let mut state = self.lock_state();
        for key in keys {
            state.record_write(table)?;
            state.rows.remove(&(table, endpoint_id.clone(), key));
        }
        Ok(())
    }

    async fn add_names(&self, names: BTreeSet<NameIndexEntry>) -> Result<()> {
        self.lock_state().name_index.extend(names);
        Ok(())
    }

    async fn list_names(&self, keys: Option<Vec<Text>>) -> Result<Vec<NameIndexEntry>> {
        Ok(self
            .lock_state()
            .name_index
            .iter()
            .filter(|entry| keys.as_ref().is_none_or(|keys| keys.contains(&entry.search_key)))
            .cloned()
            .collect())
    }

    async fn try_acquire_lease(
        &self,
        stream: &StreamId,
        now: Time,
        expires_at: Time,
    ) -> Result<Option<(Box<dyn StreamLease>, StreamStatusItem)>> {
        let mut state = self.lock_state();
        if state.leases.get(stream).is_some_and(|lease| lease.expires_at >= now) {
            return Ok(None);
        }
        let status = state.get_status(stream);
        let owner_id = fastrand::usize(..);
        state.leases.insert(stream.clone(), LeaseRecord { owner_id: Some(owner_id), expires_at });
        state.put_status(stream, status.to_dirty());
        Ok(Some((Box::new(InMemoryLease { store: self.clone(), stream: stream.clone(), owner_id }), status)))
    }
}

impl InMemoryLease {
    /// Runs `release` and returns `true` if `self` still owns the lease. Otherwise marks the stream dirty, invalidates
    /// the current owner's lease, and returns `false`.
    fn release_with(&self, release: impl FnOnce(&mut InMemoryState)) -> bool {
        let mut state = self.store.lock_state();
        let is_owner = state.leases.get(&self.stream).is_some_and(|lease| lease.owner_id == Some(self.owner_id));
        if is_owner {
            release(&mut state);
        } else {
            state.leases.entry(self.stream.clone()).and_modify(|lease| lease.owner_id = None);
            let status = state.get_status(&self.stream).to_dirty();
            state.put_status(&self.stream, status);
        }
        is_owner
    }
}

#[async_trait]
impl StreamLease for InMemoryLease {
    async fn commit(self: Box<Self>, status: Option<StreamStatusItem>) -> Result<()> {
        let is_owner = self.release_with(|state| {
            state.leases.remove(&self.stream);
            match status {
                Some(status) => state.put_status(&self.stream, status),
                None => {
                    state.rows.remove(&build_status_key(&self.stream));
                }
            }
        });
        if is_owner { Ok(()) } else { Err(Error::Retryable("the lease was lost")) }
    }

    async fn abandon(self: Box<Self>, expires_at: Time) -> Result<()> {
        self.release_with(|state| {
            state.leases.insert(self.stream.clone(), LeaseRecord { owner_id: Some(self.owner_id), expires_at });
        });
        Ok(())
    }
}
