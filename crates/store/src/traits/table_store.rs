//! The tables: rows by endpoint and sort key, or by index. Only stream statuses can be scanned in full.
//!
//! The name index is stored with them. A name is added before any row that it leads to, and only an erasure removes it.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use async_trait::async_trait;
use skep_shared::{
    EndpointId, StreamId, Text, Time,
    naming::NameIndexEntry,
    tables::{FLEET_PARTITION_KEY, StreamStatusItem, Table, TableIndex, TableRow},
};

use crate::error::Result;

#[derive(Clone, Debug)]
pub enum TableQuery {
    /// The rows of `endpoint_id` whose sort keys start with `prefix`, in key order. Strongly consistent.
    Endpoint { table: Table, endpoint_id: EndpointId, prefix: String },
    /// The rows that `index` has under `value`, in any order. The index may lag behind its table.
    Index { index: TableIndex, value: String },
}

impl TableQuery {
    pub fn table(&self) -> Table {
        match self {
            Self::Endpoint { table, .. } => *table,
            Self::Index { index, .. } => index.table(),
        }
    }
}

/// The position at which a query continues. Only the backend that created it can interpret it.
pub type PageCursor = HashMap<String, String>;

/// `rows` can be empty on a page that is not the last.
pub struct TablePage {
    pub rows: Vec<TableRow>,
    pub next_cursor: Option<PageCursor>,
}

#[async_trait]
pub trait TableStore: Send + Sync {
    async fn query_page(&self, query: &TableQuery, cursor: Option<PageCursor>) -> Result<TablePage>;

    /// Returns every stream status, in any order. The result may lag, as an index does.
    async fn scan_all_statuses(&self) -> Result<Vec<TableRow>> {
        let query = TableQuery::Index { index: TableIndex::Fleet, value: FLEET_PARTITION_KEY.into() };
        let TablePage { mut rows, mut next_cursor } = self.query_page(&query, None).await?;
        while next_cursor.is_some() {
            let page = self.query_page(&query, next_cursor).await?;
            rows.extend(page.rows);
            next_cursor = page.next_cursor;
        }
        Ok(rows)
    }

    /// Writes `rows`, which have distinct keys, under their stream's lease. On failure, any of them may be written.
    async fn put_rows(&self, rows: Vec<TableRow>) -> Result<()>;

    async fn delete_rows(&self, table: Table, endpoint_id: &EndpointId, sort_keys: Vec<String>) -> Result<()>;

    /// Adds `names` to the name index. Only new entries are written.
    async fn add_names(&self, names: BTreeSet<NameIndexEntry>) -> Result<()>;

    /// Lists the name index entries that have one of `search_keys`, or all for `None`. Strongly consistent.
    async fn list_names(&self, search_keys: Option<Vec<Text>>) -> Result<Vec<NameIndexEntry>>;

    /// Makes the caller the only writer of `stream` until at least `expires_at`, and marks its status dirty.
    ///
    /// Returns the lease and the previous status, or `None` if another writer has the lease.
    async fn try_acquire_lease(
        &self,
        stream: &StreamId,
        now: Time,
        expires_at: Time,
    ) -> Result<Option<(Box<dyn StreamLease>, StreamStatusItem)>>;

    /// Returns `false` for a table whose rows are projected from the ledgers on each read.
    fn is_table_stored(&self, _table: Table) -> bool {
        true
    }

    /// A conservative upper bound on how far an index lags behind its table. `None` if it never lags.
    fn max_index_lag(&self) -> Option<Duration> {
        None
    }

    /// Returns `true` if reads are billed, which makes the ledger a far cheaper source of all of a stream's rows.
    fn is_metered(&self) -> bool {
        false
    }

    /// Fails on corruption that queries may not detect, such as in an index. It may read every table.
    async fn check_integrity(&self) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
pub trait StreamLease: Send {
    /// Writes `status`, or deletes the status for `None`, and releases the lease.
    ///
    /// If the lease was lost, it leaves the stream dirty and fails.
    async fn commit(self: Box<Self>, status: Option<StreamStatusItem>) -> Result<()>;

    /// Leaves the stream dirty, and ends the lease by `expires_at`, when no write can still be in flight.
    async fn abandon(self: Box<Self>, expires_at: Time) -> Result<()>;
}
