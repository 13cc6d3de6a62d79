//! One stream's rows in any table: queried if the backend stores the table, and otherwise projected from the ledger.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, future, stream};
use itertools::Itertools;
use skep_shared::{
    StreamId, Text,
    projection::StreamProjection,
    tables::{Table, TableRow, key},
};

use super::{ledgers::LedgerRepository, tables::TableRepository};
use crate::{
    error::Result,
    runtime::run_blocking,
    traits::{
        object_store::ObjectStore,
        table_store::{TableQuery, TableStore},
    },
};

#[derive(Clone, Copy)]
pub struct StreamRowRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
    pub(crate) table_store: &'a Arc<dyn TableStore>,
}

impl StreamRowRepository<'_> {
    /// Streams the rows of `stream` in `table` whose sort keys continue with `key_fields`. The result may include a
    /// few other rows of `stream`.
    pub fn query_stream_rows(
        self,
        table: Table,
        stream: &StreamId,
        key_fields: &[&str],
    ) -> impl Stream<Item = Result<TableRow>> + Send + use<> {
        let prefix = key::format_key_prefix(stream, key_fields);
        let stream = stream.clone();
        if !self.table_store.is_table_stored(table) {
            // The sort keys of such a table continue with an ecosystem and a package name.
            let package_name = key_fields.get(1).map(|&name| name.into());
            return project_ledger_rows(self.objects.clone(), self.table_store.clone(), table, stream, package_name)
                .map_ok(|rows| stream::iter(rows).map(Ok))
                .try_flatten_stream()
                .try_filter(move |row| future::ready(row.key.starts_with(&prefix)))
                .left_stream();
        }
        let query = TableQuery::Endpoint { table, endpoint_id: stream.endpoint_id.clone(), prefix };
        let rows = TableRepository { table_store: self.table_store }.query_rows(query);
        rows.try_filter(move |row| future::ready(*row.stream == stream)).right_stream()
    }
}

/// Projects the rows of a `table` that is keyed by location, in key order, for `package_name` or for all packages.
///
/// It owns the backends, so that the future is `'static`.
async fn project_ledger_rows(
    objects: Arc<dyn ObjectStore>,
    table_store: Arc<dyn TableStore>,
    table: Table,
    stream: StreamId,
    package_name: Option<Text>,
) -> Result<Vec<TableRow>> {
    let ledgers = LedgerRepository { objects: &objects, tables: TableRepository { table_store: &table_store } };
    let ledger = ledgers.load_valid_ledger_for_names(&stream, package_name.map(|name| [name].into())).await?;
    let project_rows = move || {
        StreamProjection::new(&ledger).project_rows(table).sorted_by(|left, right| left.key.cmp(&right.key)).collect()
    };
    Ok(run_blocking(project_rows).await)
}
