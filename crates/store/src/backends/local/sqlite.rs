//! The table store in one SQLite file, with the keys and limits that DynamoDB has.

use std::{
    collections::BTreeSet,
    fs::{File, TryLockError},
    os::unix::fs::OpenOptionsExt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::{Serialize, de::DeserializeOwned};
use skep_shared::{
    EndpointId, StreamId, Text, Time,
    naming::NameIndexEntry,
    tables::{StreamStatusItem, Table, TableItem, TableRow, key},
    text::content_hash_hex,
};

use super::{
    directory::StoreDirectory,
    sqlite_names,
    sqlite_schema::{self, FORMAT_VERSION, ROW_COLUMNS, decode_row},
};
use crate::{
    error::{Context, Error, Result},
    keys::format_stream_path,
    runtime::run_blocking,
    traits::table_store::{PageCursor, StreamLease, TablePage, TableQuery, TableStore},
};

pub(super) const DATABASE_FILE_NAME: &str = "tables.sqlite";
const MAX_ROWS_PER_PAGE: usize = 1000;
const BUSY_TIMEOUT: Duration = Duration::from_secs(600);

/// The approximate limit on the item bytes that one transaction keeps in memory.
const MAX_TRANSACTION_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct SqliteTableStore {
    directory: StoreDirectory,
    /// Separate from `writer`, so that a long write blocks no query.
    reader: Arc<Mutex<Connection>>,
    writer: Arc<Mutex<Connection>>,
}

/// When a write must be durable.
#[derive(Clone, Copy)]
enum Durability {
    Immediate,
    /// When its lease is committed. The write-ahead log is ordered, so a power failure loses only a lease's last
    /// writes. The request for them, such as a journal entry or a decision, is acknowledged only after the commit.
    OnLeaseCommit,
}

struct FileLease {
    tables: SqliteTableStore,
    stream: StreamId,
    _lock_guard: File,
}

impl SqliteTableStore {
    pub fn open(directory: StoreDirectory) -> Result<Self> {
        let path = directory.resolve_path(DATABASE_FILE_NAME);
        if !path.exists() {
            let created = File::options().append(true).create(true).mode(0o600).open(&path);
            created.context(format_args!("open {}", path.display()))?;
        }
        let mut writer = map_sqlite_error(&directory, "open", open_connection(&directory))?;
        let format = map_sqlite_error(&directory, "open", sqlite_schema::read_format_version(&writer))?;
        Error::check_format_version(path.display(), format, FORMAT_VERSION)?;
        if format < FORMAT_VERSION {
            let _lock_guard = directory.acquire_lock("opening").context("open the store")?;
            map_sqlite_error(&directory, "create the tables in", sqlite_schema::migrate_schema(&mut writer))?;
        }
        let reader = map_sqlite_error(&directory, "open", open_connection(&directory))?;
        Ok(Self { directory, reader: Arc::new(reader.into()), writer: Arc::new(writer.into()) })
    }

    /// Empties the tables if they are corrupt. Returns `true` if it did.
    pub fn clear_if_corrupt(directory: &StoreDirectory) -> Result<bool> {
        let check_integrity = |connection: Connection| {
            if sqlite_schema::read_format_version(&connection)? == FORMAT_VERSION {
                sqlite_schema::check_integrity(&connection)
            } else {
                Ok(())
            }
        };
        let result = open_connection(directory).and_then(check_integrity);
        if !result.as_ref().is_err_and(sqlite_schema::is_corruption) {
            map_sqlite_error(directory, "check", result)?;
            return Ok(false);
        }
        let path = directory.resolve_path(DATABASE_FILE_NAME);
        Connection::open(&path)
            .and_then(|connection| sqlite_schema::reset_database(&connection))
            .context(format_args!("empty {}", path.display()))?;
        Ok(true)
    }

    /// Loads the backend's own metadata `name`. Returns `None` if it is missing or cannot be decoded.
    pub async fn load_metadata<T: DeserializeOwned>(&self, name: &'static str) -> Result<Option<T>> {
        let select = move |connection: &Connection| {
            connection.query_one("SELECT value FROM notes WHERE name = ?", [name], |row| row.get(0)).optional()
        };
        let blob: Option<Vec<u8>> = self.run_read(select).await?;
        Ok(blob.and_then(|blob| postcard::from_bytes(&blob).ok()))
    }

    pub async fn save_metadata(&self, name: &'static str, value: &impl Serialize) -> Result<()> {
        let blob = postcard::to_vec(value).context("encode metadata")?;
        self.run_write_transaction(Durability::Immediate, move |connection| {
            connection.execute("REPLACE INTO notes VALUES (?, ?)", (name, blob))?;
            Ok(())
        })
        .await
    }

    pub async fn remove_names(&self, names: BTreeSet<NameIndexEntry>) -> Result<()> {
        self.run_write_transaction(Durability::Immediate, move |connection| {
            sqlite_names::delete_names(connection, &names)
        })
        .await
    }

    /// Rewrites the file and truncates its write-ahead log, as both retain deleted bytes. Also deletes the metadata.
    pub async fn compact_database(&self) -> Result<()> {
        let writer = self.writer.clone();
        let result = run_blocking(move || {
            let connection = writer.lock().unwrap_or_else(PoisonError::into_inner);
            connection.execute_batch("PRAGMA synchronous = FULL; DELETE FROM notes; VACUUM")?;
            connection.query_one("PRAGMA wal_checkpoint(TRUNCATE)", (), |row| row.get(0))
        })
        .await;
        let is_busy: bool = map_sqlite_error(&self.directory, "compact", result)?;
        if is_busy {
            return Err(Error::Retryable("another command is still reading the tables"));
        }
        Ok(())
    }

    async fn run_write_transaction<T: Send + 'static>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let writer = self.writer.clone();
        let result_future = run_blocking(move || {
            let mut writer = writer.lock().unwrap_or_else(PoisonError::into_inner);
            writer.execute_batch(match durability {
                Durability::Immediate => "PRAGMA synchronous = FULL",
                Durability::OnLeaseCommit => "PRAGMA synchronous = NORMAL",
            })?;
            let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        });
        map_sqlite_error(&self.directory, "write", result_future.await)
    }

    async fn save_status(&self, durability: Durability, stream: &StreamId, status: StreamStatusItem) -> Result<()> {
        let row = sqlite_schema::encode_row(TableRow {
            stream: stream.clone().into(),
            key: key::format_sort_key(stream, &[]),
            item: status.into(),
        })?;
        self.run_write_transaction(durability, move |connection| sqlite_schema::insert_rows(connection, &[row])).await
    }

    async fn delete_rows_with_durability(
        &self,
        durability: Durability,
        table: Table,
        endpoint_id: EndpointId,
        keys: Vec<String>,
    ) -> Result<()> {
        self.run_write_transaction(durability, move |connection| {
            let mut delete =
                connection.prepare_cached(&format!("DELETE FROM {table} WHERE endpoint_id = ? AND sort_key = ?"))?;
            for key in keys {
                delete.execute(params![&*endpoint_id, key])?;
            }
            Ok(())
        })
        .await
    }

    /// Reads on the current thread if the connection is free, since a page is read faster than a thread handoff.
    async fn run_short_read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        tokio::task::coop::consume_budget().await;
        if let Ok(reader) = self.reader.try_lock() {
            return map_sqlite_error(&self.directory, "read", work(&reader));
        }
        self.run_read(work).await
    }

    async fn run_read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let reader = self.reader.clone();
        let result_future = run_blocking(move || work(&reader.lock().unwrap_or_else(PoisonError::into_inner)));
        map_sqlite_error(&self.directory, "read", result_future.await)
    }
}

fn open_connection(directory: &StoreDirectory) -> rusqlite::Result<Connection> {
    let connection = Connection::open(directory.resolve_path(DATABASE_FILE_NAME))?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -8192")?;
    // A new stream modifies most of the name index. With a 64 MiB log, several streams share one checkpoint.
    connection.execute_batch("PRAGMA wal_autocheckpoint = 4096")?;
    Ok(connection)
}

/// Classifies the error in `result` as corruption or an I/O error. `operation` completes "cannot ... the file".
fn map_sqlite_error<T>(directory: &StoreDirectory, operation: &str, result: rusqlite::Result<T>) -> Result<T> {
    result.or_else(|error| {
        let path = directory.resolve_path(DATABASE_FILE_NAME);
        if sqlite_schema::is_corruption(&error) {
            return Err(
                Error::corrupt_with_source(path.display(), error).with_repair_hint("`skep rebuild` recreates it")
            );
        }
        Err(error).context(format_args!("{operation} {}", path.display()))
    })
}

#[async_trait]
impl TableStore for SqliteTableStore {
    async fn query_page(&self, query: &TableQuery, cursor: Option<PageCursor>) -> Result<TablePage> {
        let select = format!("SELECT {ROW_COLUMNS} FROM {}", query.table());
        let order = format!("ORDER BY endpoint_id, sort_key LIMIT {MAX_ROWS_PER_PAGE}");
        let [after_endpoint, after_key] = ["endpoint_id", "sort_key"]
            .map(|name| cursor.as_ref().and_then(|cursor| cursor.get(name)).cloned().unwrap_or_default());
        let (sql, parameters) = match query {
            // No UTF-8 text contains the byte FF, so the upper bound is greater than every key that has the prefix.
            TableQuery::Endpoint { endpoint_id, prefix, .. } => {
                let (operator, key) = if cursor.is_some() { (">", after_key) } else { (">=", prefix.clone()) };
                let range = format!("sort_key {operator} ?2 AND sort_key < ?3 || CAST(x'FF' AS TEXT)");
                (
                    format!("{select} WHERE endpoint_id = ?1 AND {range} {order}"),
                    [endpoint_id.to_string(), key, prefix.clone()],
                )
            }
            TableQuery::Index { index, value } => (
                format!(
                    "{select} INDEXED BY {index} WHERE {index} = ?1 AND (endpoint_id, sort_key) > (?2, ?3) {order}"
                ),
                [value.clone(), after_endpoint, after_key],
            ),
        };
        let rows: Vec<TableRow> = self
            .run_short_read(move |connection| {
                connection.prepare_cached(&sql)?.query_map(parameters, decode_row)?.collect()
            })
            .await?;
        let next_cursor = rows.get(MAX_ROWS_PER_PAGE - 1).map(|last| {
            PageCursor::from([
                ("endpoint_id".into(), last.stream.endpoint_id.to_string()),
                ("sort_key".into(), last.key.clone()),
            ])
        });
        Ok(TablePage { rows, next_cursor })
    }

    async fn scan_all_statuses(&self) -> Result<Vec<TableRow>> {
        let sql = format!("SELECT {ROW_COLUMNS} FROM {}", StreamStatusItem::TABLE);
        self.run_read(move |connection| connection.prepare_cached(&sql)?.query_map((), decode_row)?.collect()).await
    }

    fn is_table_stored(&self, table: Table) -> bool {
        sqlite_schema::STORED_TABLES.contains(&table)
    }

    async fn put_rows(&self, rows: Vec<TableRow>) -> Result<()> {
        let mut rows = rows.into_iter().map(sqlite_schema::encode_row).peekable();
        while rows.peek().is_some() {
            let mut batch = Vec::new();
            let mut batch_bytes = 0;
            while let Some(row) = rows.next_if(|_| batch_bytes < MAX_TRANSACTION_BYTES).transpose()? {
                batch_bytes += row.blob.len();
                batch.push(row);
            }
            self.run_write_transaction(Durability::OnLeaseCommit, move |connection| {
                sqlite_schema::insert_rows(connection, &batch)
            })
            .await?;
        }
        Ok(())
    }

    async fn delete_rows(&self, table: Table, endpoint_id: &EndpointId, keys: Vec<String>) -> Result<()> {
        self.delete_rows_with_durability(Durability::OnLeaseCommit, table, endpoint_id.clone(), keys).await
    }

    async fn add_names(&self, names: BTreeSet<NameIndexEntry>) -> Result<()> {
        let missing_names =
            self.run_read(move |connection| sqlite_names::find_missing_names(connection, names)).await?;
        if missing_names.is_empty() {
            Ok(())
        } else {
            self.run_write_transaction(Durability::Immediate, move |connection| {
                sqlite_names::insert_names(connection, &missing_names)
            })
            .await
        }
    }

    async fn list_names(&self, keys: Option<Vec<Text>>) -> Result<Vec<NameIndexEntry>> {
        self.run_read(move |connection| sqlite_names::select_names(connection, keys)).await
    }

    async fn try_acquire_lease(
        &self,
        stream: &StreamId,
        _now: Time,
        _expires_at: Time,
    ) -> Result<Option<(Box<dyn StreamLease>, StreamStatusItem)>> {
        let lock = self
            .directory
            .open_lock_file(&content_hash_hex(format_stream_path(stream).as_bytes()))
            .context("open a lock")?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            result => result.context("acquire a lock")?,
        }
        let keys = [stream.endpoint_id.to_string(), key::format_sort_key(stream, &[])];
        let sql =
            format!("SELECT {ROW_COLUMNS} FROM {} WHERE endpoint_id = ? AND sort_key = ?", StreamStatusItem::TABLE);
        let row = self
            .run_read(move |connection| connection.prepare_cached(&sql)?.query_one(keys, decode_row).optional())
            .await?;
        let status = row.and_then(|row| StreamStatusItem::from_item(row.item)).unwrap_or_default();
        self.save_status(Durability::OnLeaseCommit, stream, status.to_dirty()).await?;
        Ok(Some((Box::new(FileLease { tables: self.clone(), stream: stream.clone(), _lock_guard: lock }), status)))
    }

    async fn check_integrity(&self) -> Result<()> {
        self.run_read(sqlite_schema::check_integrity).await
    }
}

#[async_trait]
impl StreamLease for FileLease {
    async fn commit(self: Box<Self>, status: Option<StreamStatusItem>) -> Result<()> {
        let Self { tables, stream, .. } = &*self;
        match status {
            Some(status) => tables.save_status(Durability::Immediate, stream, status).await,
            None => {
                let keys = vec![key::format_sort_key(stream, &[])];
                tables
                    .delete_rows_with_durability(
                        Durability::Immediate,
                        StreamStatusItem::TABLE,
                        stream.endpoint_id.clone(),
                        keys,
                    )
                    .await
            }
        }
    }

    async fn abandon(self: Box<Self>, _expires_at: Time) -> Result<()> {
        Ok(())
    }
}
