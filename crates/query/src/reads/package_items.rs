//! Reads package items through the secondary indexes.

use std::collections::BTreeSet;

use futures::{
    FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt,
    stream::{self, BoxStream},
};
use itertools::Itertools;
use skep_shared::{
    naming,
    tables::{PackageItem, Table, TableIndex, TableRow},
};
use skep_store::{Result, TableQuery};

use crate::{MAX_CONCURRENT_QUERIES, QueryFilter, QueryService};

/// Index queries, each as an index and a value of its partition key.
pub type IndexLookups = BTreeSet<(TableIndex, String)>;

impl QueryService {
    /// Lists each package item that matches `filter` once, in key order. `filter.package` must have a name.
    pub(crate) async fn list_package_items(&self, filter: &QueryFilter) -> Result<Vec<TableRow<PackageItem>>> {
        let search_key = match filter.package.wildcard_scope() {
            Some(scope) => Some(naming::to_scope_search_key(&scope)),
            None => filter.package.name.as_deref().map(naming::to_search_key),
        };
        let name_entries = self.store.tables.list_names(Some(Vec::from_iter(search_key))).await?;
        let alias_lookups = name_entries.into_iter().map(|entry| (TableIndex::Name, entry.index_name.into()));
        let lookups = alias_lookups.chain(filter.package.list_index_lookups()).collect();

        let mut rows: Vec<_> = self.look_up_package_items(lookups, filter).try_concat().await?;
        rows.retain(|row| filter.matches_stream(&row.stream) && filter.matches_item(&row.item));
        rows.sort_unstable_by(|left, right| (&left.stream, &left.key).cmp(&(&right.stream, &right.key)));
        rows.dedup_by(|left, right| left.stream == right.stream && left.key == right.key);
        Ok(rows)
    }

    /// Streams the package items that `lookups` find, in batches that the caller must still filter. If `filter` selects
    /// exactly one machine, it reads that machine's items from the table instead of the indexes.
    pub fn look_up_package_items(
        &self,
        lookups: IndexLookups,
        filter: &QueryFilter,
    ) -> BoxStream<'_, Result<Vec<TableRow<PackageItem>>>> {
        let run_query = |query| {
            skep_store::downcast_rows(self.store.tables().query_rows(query))
                .try_collect::<Vec<TableRow<PackageItem>>>()
                .boxed()
        };
        if let Ok(endpoint_id) = filter.endpoint_ids.iter().flatten().exactly_one()
            && !lookups.is_empty()
        {
            let endpoint_id = endpoint_id.clone();
            let query = TableQuery::Endpoint { table: Table::Packages, endpoint_id, prefix: String::new() };
            let retain_requested = move |mut rows: Vec<TableRow<PackageItem>>| {
                rows.retain(|row| row.item.index_entries().any(|entry| lookups.contains(&entry)));
                rows
            };
            return run_query(query).map_ok(retain_requested).into_stream().boxed();
        }
        stream::iter(lookups)
            .map(move |(index, value)| run_query(TableQuery::Index { index, value }))
            .buffer_unordered(MAX_CONCURRENT_QUERIES)
            .boxed()
    }

    /// Streams the rows that `index` has under `value`.
    pub fn query_index(&self, index: TableIndex, value: String) -> impl Stream<Item = Result<TableRow>> + Send + use<> {
        self.store.tables().query_rows(TableQuery::Index { index, value })
    }
}
