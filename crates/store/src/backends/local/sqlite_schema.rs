//! The layout of the tables in SQLite. An item is a postcard blob, followed by a checksum of it and of its keys.

use std::sync::Arc;

use rusqlite::{Connection, config::DbConfig, types::Type};
use serde::de::DeserializeOwned;
use skep_shared::{
    Profile, StreamId, Text,
    limits::MAX_SORT_KEY_BYTES,
    tables::{Item, StreamStatusItem, Table, TableIndex, TableRow},
};
use strum::VariantArray;

use crate::{
    error::{Context, Error, Result},
    schema::{
        Persist,
        codecs::item::Item as StoredItem,
        current::items,
        migrations::{v1, v2, v3, v4},
    },
};

pub(super) const FORMAT_VERSION: u32 = items::FORMAT_VERSION;
const MAX_ITEM_BYTES: usize = 400 * 1024;

/// The other tables would duplicate the ledgers, which are as fast to read, and would be most of the file.
pub(super) const STORED_TABLES: [Table; 4] = [Table::Endpoints, Table::Runs, Table::Packages, Table::Findings];

/// The columns that [`decode_row`] reads.
pub(super) const ROW_COLUMNS: &str = "endpoint_id, sort_key, item";

pub(super) struct EncodedRow {
    table: Table,
    stream: Arc<StreamId>,
    sort_key: String,
    pub blob: Vec<u8>,
    index_values: Vec<Option<String>>,
}

pub(super) fn read_format_version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Creates the tables, or upgrades older ones, whose statuses then have an outdated projection version.
/// It is one transaction, so a killed process leaves either the old tables or the new ones.
pub(super) fn migrate_schema(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")?;
    let connection = connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
    let (statuses, retains_items) = match read_format_version(&connection)? {
        0 => (Vec::new(), false),
        1 => (read_legacy_statuses::<v1::StatusBlob>(&connection)?, false),
        2 => (read_legacy_statuses::<v2::StatusBlob>(&connection)?, true),
        3 => (read_legacy_statuses::<v3::StatusBlob>(&connection)?, true),
        4 => (read_legacy_statuses::<v4::StatusBlob>(&connection)?, true),
        _ => return Ok(()),
    };
    for table in Table::VARIANTS.iter().filter(|table| !retains_items || !STORED_TABLES.contains(table)) {
        connection.execute_batch(&format!("DROP TABLE IF EXISTS {table}"))?;
    }
    if retains_items {
        connection.execute_batch(&format!("DELETE FROM {}", Table::Endpoints))?;
        // A name that is a URL may contain a credential. It is added again, redacted, when its stream is projected.
        connection.execute_batch("DELETE FROM inventory_names WHERE name LIKE '%://%'")?;
    } else {
        create_tables(&connection)?;
    }
    insert_rows(&connection, &statuses)?;
    connection.pragma_update(None, "user_version", FORMAT_VERSION)?;
    connection.commit()
}

fn create_tables(connection: &Connection) -> rusqlite::Result<()> {
    for table in STORED_TABLES {
        let index_columns: String = TableIndex::list_for_table(table).map(|index| format!("{index} TEXT, ")).collect();
        connection.execute_batch(&format!(
            "CREATE TABLE {table} (endpoint_id TEXT, sort_key TEXT, {index_columns} item BLOB NOT NULL,
             PRIMARY KEY (endpoint_id, sort_key)) WITHOUT ROWID"
        ))?;
        for index in TableIndex::list_for_table(table) {
            connection
                .execute_batch(&format!("CREATE INDEX {index} ON {table} ({index}) WHERE {index} IS NOT NULL"))?;
        }
    }
    connection.execute_batch("CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL)")?;
    connection.execute_batch(
        "CREATE TABLE inventory_names (folded TEXT, name TEXT, PRIMARY KEY (folded, name)) WITHOUT ROWID",
    )
}

/// Empties the file, however corrupt it is. Processes that have it open see the reset, but would not see a new file.
pub(super) fn reset_database(connection: &Connection) -> rusqlite::Result<()> {
    // SQLite requires a statement first, to detect whether the file has a write-ahead log.
    drop(connection.prepare("SELECT 1 FROM sqlite_schema"));
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_RESET_DATABASE, true)?;
    connection.execute_batch("VACUUM")
}

/// Reads the statuses of an earlier format. An unreadable one is omitted, and its stream is rediscovered in raw.
fn read_legacy_statuses<Blob: DeserializeOwned + Into<items::StreamStatusItem>>(
    connection: &Connection,
) -> rusqlite::Result<Vec<EncodedRow>> {
    let upgrade_row = |row: &rusqlite::Row| {
        let (endpoint_id, key, blob): (String, String, Vec<u8>) = row.try_into()?;
        Ok(postcard::from_bytes::<(_, _, Blob)>(&blob).ok().and_then(|(profile, uid, status)| {
            let stream = StreamId { endpoint_id: endpoint_id.as_str().into(), profile, uid }.into();
            encode_row(TableRow { stream, key, item: StreamStatusItem::from_schema(status.into()).into() }).ok()
        }))
    };
    let mut select = connection.prepare(&format!("SELECT {ROW_COLUMNS} FROM {}", Table::Endpoints))?;
    select.query_map((), upgrade_row)?.filter_map(Result::transpose).collect()
}

pub(super) fn insert_rows(connection: &Connection, rows: &[EncodedRow]) -> rusqlite::Result<()> {
    for rows in rows.chunk_by(|left, right| left.table == right.table) {
        let table = rows[0].table;
        let index_placeholders = "?, ".repeat(rows[0].index_values.len());
        let mut insert =
            connection.prepare_cached(&format!("REPLACE INTO {table} VALUES (?, ?, {index_placeholders} ?)"))?;
        for row in rows {
            insert.raw_bind_parameter(1, &*row.stream.endpoint_id)?;
            insert.raw_bind_parameter(2, &row.sort_key)?;
            for (position, value) in (3..).zip(&row.index_values) {
                insert.raw_bind_parameter(position, value)?;
            }
            insert.raw_bind_parameter(3 + row.index_values.len(), &row.blob)?;
            insert.raw_execute()?;
        }
    }
    Ok(())
}

/// Rejects a row that DynamoDB would reject.
pub(super) fn encode_row(TableRow { stream, key, item }: TableRow) -> Result<EncodedRow> {
    let table = item.table();
    let mut blob = Vec::with_capacity(512);
    postcard::to_extend(&(&stream.profile, &stream.uid, item.to_schema()), &mut blob).context("encode an item")?;
    if key.is_empty() || key.len() > MAX_SORT_KEY_BYTES || blob.len() > MAX_ITEM_BYTES {
        return Err(Error::io(format_args!("write to {table}"), "a key or an item is too large"));
    }
    blob.extend(compute_checksum(&stream.endpoint_id, &key, &blob));
    Ok(EncodedRow {
        table,
        stream,
        sort_key: key,
        blob,
        index_values: TableIndex::list_for_table(table).map(|index| item.compute_index_value(index)).collect(),
    })
}

pub(super) fn decode_row(row: &rusqlite::Row) -> rusqlite::Result<TableRow> {
    let create_error = |cause: &str| rusqlite::Error::FromSqlConversionFailure(2, Type::Blob, cause.into());
    let endpoint_id = row.get_ref(0)?.as_str()?;
    let key = row.get_ref(1)?.as_str()?;
    let blob = row
        .get_ref(2)?
        .as_blob()?
        .split_last_chunk()
        .filter(|(blob, checksum)| compute_checksum(endpoint_id, key, blob) == **checksum);
    let (blob, _) = blob.ok_or_else(|| create_error("an item's checksum does not match"))?;
    let (profile, uid, item): (Profile, Text, StoredItem) =
        postcard::from_bytes(blob).map_err(|_| create_error("an item cannot be read"))?;
    let stream = StreamId { endpoint_id: endpoint_id.into(), profile, uid };
    Ok(TableRow { stream: stream.into(), key: key.into(), item: Item::from_schema(item) })
}

fn compute_checksum(endpoint_id: &str, key: &str, blob: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(endpoint_id.as_bytes());
    hasher.update(key.as_bytes());
    hasher.update(blob);
    hasher.finalize().to_le_bytes()
}

/// Fails unless every page, index entry and item is valid.
pub(super) fn check_integrity(connection: &Connection) -> rusqlite::Result<()> {
    let report: String = connection.query_one("PRAGMA integrity_check(1)", (), |row| row.get(0))?;
    if report != "ok" {
        return Err(rusqlite::Error::SqliteFailure(
            rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT),
            Some(report),
        ));
    }
    for table in STORED_TABLES {
        let mut select = connection.prepare(&format!("SELECT {ROW_COLUMNS} FROM {table}"))?;
        for row in select.query_map((), decode_row)? {
            row?;
        }
    }
    Ok(())
}

/// Returns `true` if `error` means that the file differs from what skep wrote.
pub(super) fn is_corruption(error: &rusqlite::Error) -> bool {
    use rusqlite::{Error::*, ErrorCode::*};
    match error {
        // A missing table or column has no error code of its own.
        SqliteFailure(failure, _) | SqlInputError { error: failure, .. } => {
            matches!(failure.code, DatabaseCorrupt | NotADatabase | Unknown)
        }
        FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..) => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_of_format_4_survives_the_upgrade() {
        let status = StreamStatusItem::default().to_schema();
        let writer = items::WriterState { projection_version: 4, has_pending_alerts: true, ..status.writer };
        // The variant index, `scan`, 23 empty fields, `incomplete_streak` and four more empty values.
        let legacy_item = (0_u32, status.status.scan, [0_u8; 23], 3_u64, [0_u8; 4], writer);
        let mut blob = postcard::to_vec(&("project", "501", legacy_item)).unwrap();
        blob.extend(compute_checksum("dev-1", "key", &blob));
        let mut connection = Connection::open_in_memory().unwrap();
        create_tables(&connection).unwrap();
        let table = Table::Endpoints;
        connection.execute(&format!("INSERT INTO {table} ({ROW_COLUMNS}) VALUES ('dev-1', 'key', ?)"), [blob]).unwrap();
        connection.pragma_update(None, "user_version", 4).unwrap();

        migrate_schema(&mut connection).unwrap();
        let row = connection.query_one(&format!("SELECT {ROW_COLUMNS} FROM {table}"), (), decode_row).unwrap();
        let StreamStatusItem { status, writer } = row.into_typed().unwrap().item;
        assert_eq!((status.incomplete_streak, writer.projection_version, writer.has_pending_alerts), (3, 4, true));
    }
}
