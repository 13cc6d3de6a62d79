//! Updates the fleet's package index in memory, by reading only the machines whose ledgers have changed.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use skep_shared::{
    StreamId, Text,
    projection::StreamProjection,
    tables::{
        EndpointPackage, EndpointPackageSet, FleetPackageIndex, PackageItem, StreamStatusItem, TableItem, TableRow,
    },
    text::content_hash_hex,
};
use skep_store::{Error, Result, join_task};
use tokio::time::Instant;

use crate::{QueryFilter, QueryService};

/// The number of machines that one pass over the index updates.
const ENDPOINT_BATCH_SIZE: usize = 200;
const MAX_CONCURRENT_ENDPOINTS: usize = 4;

/// On a metered store, a query updates the index itself only for a fleet of up to this size, and only for this long.
const MAX_INLINE_UPDATE_ENDPOINTS: usize = 200;
const INLINE_UPDATE_TIMEOUT: Duration = Duration::from_secs(10);

/// Indexing fewer machines than this again takes less time than storing the index.
const MIN_ENDPOINTS_TO_PERSIST: usize = 16;

type EndpointStreams = Vec<(Arc<StreamId>, StreamStatusItem)>;

pub struct IndexUpdateProgress {
    pub indexed_count: usize,
    /// The machines that are still outdated, because the timeout expired or a ledger is corrupt.
    pub remaining_count: usize,
}

impl QueryService {
    /// Loads the index for a query. Also returns the number of machines that are known to be outdated in it.
    pub(super) async fn load_updated_package_index(&self) -> Result<(FleetPackageIndex, usize)> {
        let (mut index, object_version) = self.store.package_index().load_package_index().await?;
        let is_metered = self.store.tables.is_metered();
        if is_metered && index.updated_at.is_some() && index.endpoints.len() > MAX_INLINE_UPDATE_ENDPOINTS {
            return Ok((index, 0));
        }

        let progress = self.update_package_index(&mut index, is_metered.then_some(INLINE_UPDATE_TIMEOUT)).await?;
        if !is_metered
            && progress.indexed_count >= MIN_ENDPOINTS_TO_PERSIST
            && let Err(error) = self.store.package_index().save_package_index(&index, object_version.as_deref()).await
        {
            tracing::debug!(%error, "the package index was not stored, so the next query repeats this update");
        }
        Ok((index, progress.remaining_count))
    }

    /// Updates `index` until it is current or `timeout` expires. It does not store the result.
    pub async fn update_package_index(
        &self,
        index: &mut FleetPackageIndex,
        timeout: Option<Duration>,
    ) -> Result<IndexUpdateProgress> {
        let started_at = self.store.clock.now();
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        let statuses = self.list_statuses(&QueryFilter::default()).await?;
        let streams_by_endpoint = statuses.into_iter().into_group_map_by(|(stream, _)| stream.endpoint_id.clone());
        let current_versions: BTreeMap<_, _> = streams_by_endpoint
            .iter()
            .map(|(endpoint_id, streams)| (endpoint_id.clone(), compute_endpoint_version(streams)))
            .collect();

        let mut indexed_count = 0;
        let mut corrupt_ids = Vec::new();
        loop {
            let mut outdated_ids = index.list_outdated_endpoints(&current_versions);
            outdated_ids.retain(|endpoint_id| !corrupt_ids.contains(endpoint_id));
            if outdated_ids.is_empty() {
                index.updated_at = Some(started_at);
            }
            if outdated_ids.is_empty() || deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Ok(IndexUpdateProgress {
                    indexed_count,
                    remaining_count: outdated_ids.len() + corrupt_ids.len(),
                });
            }
            if deadline.is_some() {
                // The start varies, so that the timeout does not always leave out the same machines.
                let start_index = started_at.0.as_second().unsigned_abs() as usize % outdated_ids.len();
                outdated_ids.rotate_left(start_index);
            }
            outdated_ids.truncate(ENDPOINT_BATCH_SIZE);

            let load_packages = |endpoint_id| {
                let service = self.clone();
                let streams = streams_by_endpoint.get(&endpoint_id).cloned().unwrap_or_default();
                async move { (endpoint_id, join_task(tokio::spawn(service.load_endpoint_packages(streams))).await) }
                    .boxed()
            };
            let loads = outdated_ids.into_iter().map(load_packages).collect_vec();
            let mut batch = Vec::new();
            for (endpoint_id, result) in
                stream::iter(loads).buffered(MAX_CONCURRENT_ENDPOINTS).collect::<Vec<_>>().await
            {
                match result {
                    Ok(packages) => {
                        let ledger_version = current_versions.get(&endpoint_id).cloned();
                        batch.push(EndpointPackageSet { endpoint_id, ledger_version, packages });
                    }
                    // The index retains the machine's earlier packages.
                    Err(Error::Corrupt { .. }) => corrupt_ids.push(endpoint_id),
                    Err(error) => return Err(error),
                }
            }
            indexed_count += batch.len();
            index.update_endpoints(batch);
        }
    }

    /// On a metered store, one ledger is far cheaper to read than the items that are projected from it.
    async fn load_endpoint_packages(self, streams: EndpointStreams) -> Result<Vec<EndpointPackage>> {
        let mut packages = Vec::new();
        for (stream, StreamStatusItem { status, .. }) in streams {
            let is_retired = status.retired_at.is_some();
            let add_item = |item: PackageItem| packages.extend(EndpointPackage::from_item(&item, is_retired));
            if self.store.tables.is_metered() {
                let ledger = self.store.ledgers().load_valid_ledger(&stream).await?;
                StreamProjection::new(&ledger).project_packages().for_each(add_item);
            } else {
                let rows = skep_store::downcast_rows(self.store.stream_rows().query_stream_rows(
                    PackageItem::TABLE,
                    &stream,
                    &[],
                ));
                let rows: Vec<TableRow<PackageItem>> = rows.try_collect().await?;
                rows.into_iter().map(|row| row.item).for_each(add_item);
            }
        }
        Ok(packages)
    }
}

/// Computes a hash that changes whenever the items of `streams` may have. The index stores it, so a change to the hashed
/// text would make every machine outdated.
fn compute_endpoint_version(streams: &EndpointStreams) -> Text {
    let mut stream_versions = streams.iter().map(|(_, StreamStatusItem { writer, .. })| {
        format!("({:?}, {}, {:?})", writer.ledger_version.as_str(), writer.is_dirty, writer.rebuild_token.as_str())
    });
    content_hash_hex(format!("[{}]", stream_versions.join(", ")).as_bytes())[..16].into()
}
