//! Paginated and typed reads of the tables.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use skep_shared::{
    EndpointId, StreamId,
    tables::{StreamStatusItem, Table, TableItem, TableRow, key},
};

use crate::{
    error::Result,
    traits::table_store::{TablePage, TableQuery, TableStore},
};

#[derive(Clone, Copy)]
pub struct TableRepository<'a> {
    pub(crate) table_store: &'a Arc<dyn TableStore>,
}

impl TableRepository<'_> {
    /// Streams every row that matches `query`, fetching one page at a time.
    pub fn query_rows(self, query: TableQuery) -> impl Stream<Item = Result<TableRow>> + Send + use<> {
        let first_request = Some((self.table_store.clone(), query, None));
        let pages = stream::try_unfold(first_request, |request| async move {
            let Some((table_store, query, cursor)) = request else { return Ok(None) };
            let TablePage { rows, next_cursor } = table_store.query_page(&query, cursor).await?;
            let next_request = next_cursor.map(|cursor| (table_store, query, Some(cursor)));
            Result::Ok(Some((stream::iter(rows).map(Ok), next_request)))
        });
        pages.try_flatten()
    }

    /// Lists the status of each stream of `endpoint_id`.
    pub async fn list_stream_statuses(self, endpoint_id: &EndpointId) -> Result<Vec<TableRow<StreamStatusItem>>> {
        self.query_statuses(endpoint_id, String::new()).await
    }

    /// Loads the status of `stream`, or the default if none was ever written.
    pub async fn load_stream_status(self, stream: &StreamId) -> Result<StreamStatusItem> {
        let rows = self.query_statuses(&stream.endpoint_id, key::format_sort_key(stream, &[])).await?;
        Ok(rows.into_iter().find(|row| *row.stream == *stream).map(|row| row.item).unwrap_or_default())
    }

    async fn query_statuses(self, endpoint_id: &EndpointId, prefix: String) -> Result<Vec<TableRow<StreamStatusItem>>> {
        let query = TableQuery::Endpoint { table: Table::Endpoints, endpoint_id: endpoint_id.clone(), prefix };
        downcast_rows(self.query_rows(query)).try_collect().await
    }
}

/// Converts `rows` to the item type of their table, and skips rows of any other table.
pub fn downcast_rows<T: TableItem>(
    rows: impl Stream<Item = Result<TableRow>> + Send,
) -> impl Stream<Item = Result<TableRow<T>>> + Send {
    rows.try_filter_map(|row| future::ok(row.into_typed()))
}
