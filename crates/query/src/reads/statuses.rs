//! Reads stream statuses.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use skep_shared::{
    EndpointId, StreamId,
    tables::{StreamStatusItem, TableRow},
};
use skep_store::Result;

use crate::{MAX_CONCURRENT_QUERIES, QueryFilter, QueryService};

pub type StatusesByStream = BTreeMap<Arc<StreamId>, StreamStatusItem>;

impl QueryService {
    /// Lists the statuses of the streams that match `filter`. Without `filter.endpoint_ids`, this scans the whole table.
    pub async fn list_statuses(&self, filter: &QueryFilter) -> Result<StatusesByStream> {
        let mut statuses = match &filter.endpoint_ids {
            Some(endpoint_ids) => self.list_endpoint_statuses(endpoint_ids.clone()).await?,
            None => {
                let rows = self.store.tables.scan_all_statuses().await?;
                index_by_stream(rows.into_iter().filter_map(TableRow::into_typed))
            }
        };
        statuses.retain(|stream, _| filter.matches_stream(stream));
        Ok(statuses)
    }

    /// Lists the statuses of every stream of `endpoint_ids`, with one query for each machine.
    pub async fn list_endpoint_statuses(&self, endpoint_ids: BTreeSet<EndpointId>) -> Result<StatusesByStream> {
        let rows = stream::iter(endpoint_ids)
            .map(|endpoint_id| async move { self.store.tables().list_stream_statuses(&endpoint_id).await })
            .buffer_unordered(MAX_CONCURRENT_QUERIES)
            .try_concat()
            .await?;
        Ok(index_by_stream(rows))
    }

    /// Returns `true` if an older projection version wrote the items of any stream that matches `filter`.
    pub async fn has_outdated_projection(&self, filter: &QueryFilter) -> Result<bool> {
        let statuses = self.list_statuses(filter).await?;
        Ok(statuses.values().any(|item| item.writer.is_projection_outdated()))
    }
}

fn index_by_stream(rows: impl IntoIterator<Item = TableRow<StreamStatusItem>>) -> StatusesByStream {
    rows.into_iter().map(|row| (row.stream, row.item)).collect()
}
