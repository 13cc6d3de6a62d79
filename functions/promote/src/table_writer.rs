//! Writes the difference between two projections of a stream to the tables.
//!
//! All puts precede all deletes, so a concurrent reader may see extra rows but never misses one.

use std::{collections::BTreeSet, mem, pin::pin};

use futures::TryStreamExt;
use skep_shared::{
    StreamId, Time,
    naming::NameIndexEntry,
    projection::StreamProjection,
    tables::{Item, RowDiff, Table, TableRow},
};
use skep_store::{Result, Store};

use crate::deadline::check_deadline;

/// The tables that lookups read come first. `Runs` is last, so a reader that sees a run also sees its changes.
const TABLE_WRITE_ORDER: [Table; 5] = [Table::Packages, Table::Findings, Table::Current, Table::History, Table::Runs];

const MAX_ROWS_PER_WRITE: usize = 8192;

#[derive(Default)]
struct WriteBatch {
    rows: Vec<TableRow>,
    name_entries: BTreeSet<NameIndexEntry>,
}

impl WriteBatch {
    /// Writes the name index entries before the rows that they point to.
    async fn write(self, store: &Store, deadline: Time) -> Result<()> {
        if !self.name_entries.is_empty() {
            check_deadline(store, deadline)?;
            store.tables.add_names(self.name_entries).await?;
        }
        if !self.rows.is_empty() {
            check_deadline(store, deadline)?;
            store.tables.put_rows(self.rows).await?;
        }
        Ok(())
    }
}

/// Changes the rows of `stream` from those of `old` to those of `new`. If `old` is `None`, reads the stored rows.
///
/// Returns `true` if any package row was put.
pub(crate) async fn write_diff(
    store: &Store,
    stream: &StreamId,
    old: Option<&StreamProjection<'_>>,
    new: &StreamProjection<'_>,
    deadline: Time,
) -> Result<bool> {
    let mut has_package_changes = false;
    let mut batch = WriteBatch::default();
    let mut obsolete_keys_by_table = Vec::new();
    if old.is_none_or(|old| old.find_scanned_ecosystems() != new.find_scanned_ecosystems()) {
        batch.name_entries.extend(list_ecosystem_name_entries(new));
    }
    for table in TABLE_WRITE_ORDER.into_iter().filter(|&table| store.tables.is_table_stored(table)) {
        let mut diff = RowDiff::default();
        if let Some(old) = old {
            diff.extend(old.project_rows(table));
        } else {
            let mut stored_rows = pin!(store.stream_rows().query_stream_rows(table, stream, &[]));
            while let Some(row) = stored_rows.try_next().await? {
                diff.extend([row]);
            }
        }
        for row in new.project_rows(table) {
            let needs_put = diff.mark_expected(&row);
            // Without `old`, the name index may be missing the entries of unchanged rows too.
            if (needs_put || old.is_none())
                && let Item::Packages(package) = &row.item
            {
                package.collect_name_index_entries(&mut batch.name_entries);
            }
            if needs_put {
                has_package_changes |= table == Table::Packages;
                batch.rows.push(row);
            }
            if batch.rows.len() == MAX_ROWS_PER_WRITE {
                mem::take(&mut batch).write(store, deadline).await?;
            }
        }
        obsolete_keys_by_table.push((table, diff.into_obsolete_keys()));
    }
    batch.write(store, deadline).await?;
    for (table, keys) in obsolete_keys_by_table {
        if !keys.is_empty() {
            check_deadline(store, deadline)?;
            store.tables.delete_rows(table, &stream.endpoint_id, keys).await?;
        }
    }
    Ok(has_package_changes)
}

/// Lists the name index entries for the ecosystems that the stream has scanned.
pub(crate) fn list_ecosystem_name_entries(projection: &StreamProjection) -> impl Iterator<Item = NameIndexEntry> {
    projection
        .find_scanned_ecosystems()
        .into_iter()
        .flatten()
        .map(|ecosystem| NameIndexEntry::from_ecosystem(ecosystem))
}
