//! Executes an erasure that has begun. If it is interrupted, the next process with permission to purge completes it.

use std::{collections::BTreeSet, pin::pin};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use skep_query::QueryFilter;
use skep_shared::{
    Text,
    erasure::{ErasureIdentifiers, PendingErasure},
    naming,
    naming::{ECOSYSTEM_SEARCH_KEY, NameIndexEntry},
    tables::{FleetPackageIndex, PackageItem, TableIndex, TableRow},
};
use skep_store::{Error, PromoteClient, PromoteRequest, Purger, Result};

use super::{MAX_CONCURRENT_QUERIES, MaintenanceService};

/// How many times a machine's scans are purged if new ones keep arriving.
const MAX_ERASE_ATTEMPTS: usize = 5;

impl MaintenanceService {
    /// Runs `erasure` to completion. Returns the number of the decision that records it.
    pub async fn execute_erasure(
        &self,
        erasure: &PendingErasure,
        promote_client: &dyn PromoteClient,
        purger: &dyn Purger,
    ) -> Result<u64> {
        let store = self.store();
        let identifiers = &erasure.identifiers;
        let decision_state = store.decisions.load_state().await?;
        // The decision is recorded first, because it revokes the machine's credentials.
        let recorded_number = identifiers
            .endpoint_ids
            .iter()
            .filter_map(|id| decision_state.find_erasure_number(id))
            .find(|&number| number > erasure.previous_decision_number);
        let decision_number = match recorded_number {
            Some(number) => number,
            None => store.decisions.append_decision(&erasure.to_decision()).await?,
        };
        self.erase_streams(identifiers, promote_client, purger).await?;
        store.erasure().erase_orphan_records(identifiers, purger).await?;
        store.quarantine().erase_from_quarantine(identifiers, purger).await?;
        // The decisions determine which scans belong to the machine, so they are redacted after the scans are purged.
        store.decisions.rewrite_entries(decision_number, |decision| identifiers.redact_decision(decision)).await?;
        store.migrated_exceptions().erase_from_migrated_exceptions(identifiers, purger).await?;
        self.apply_pending_decisions(promote_client).await?;
        store.alert_state().erase_alerted_rows(&identifiers.endpoint_ids).await?;
        store.outbox().erase_from_alerts(identifiers, purger).await?;
        store.erasure().erase_from_state_objects(identifiers, purger).await?;

        self.query.wait_for_indexes().await;
        let package_index = self.refresh_package_index(None).await?;
        self.erase_name_index_entries(&erasure.name_index_entries, &package_index, promote_client, purger).await?;
        store.erasure().finish_erasure(erasure, purger).await?;
        Ok(decision_number)
    }

    /// Purges the machine's scans, and then promotes its streams. The promoter is the only writer of a stream's rows,
    /// and deletes those of a stream that has no raw chunks.
    async fn erase_streams(
        &self,
        identifiers: &ErasureIdentifiers,
        promote_client: &dyn PromoteClient,
        purger: &dyn Purger,
    ) -> Result<()> {
        for _ in 0..MAX_ERASE_ATTEMPTS {
            self.store().erasure().erase_scans(identifiers, purger).await?;
            let statuses = self.query.list_endpoint_statuses(identifiers.endpoint_ids.clone()).await?;
            if statuses.is_empty() {
                return Ok(());
            }
            let requests =
                statuses.into_keys().map(|stream_id| PromoteRequest::from_stream((*stream_id).clone())).collect();
            promote_client.promote_and_wait(requests).await?;
        }
        Err(Error::Retryable("the machine keeps reporting; stop that, and erase it again"))
    }

    /// Deletes from the name index those of `erased_entries` that refer to no package of another machine.
    ///
    /// A concurrent writer that has just found an entry in the index does not add it again. So after all such writers
    /// have finished, any deleted entry that is referenced is restored. Until then, the pending erasure prevents every
    /// exposure result from being clear.
    async fn erase_name_index_entries(
        &self,
        erased_entries: &BTreeSet<NameIndexEntry>,
        package_index: &FleetPackageIndex,
        promote_client: &dyn PromoteClient,
        purger: &dyn Purger,
    ) -> Result<()> {
        let mut candidates = erased_entries.clone();
        candidates.retain(|entry| entry.search_key != ECOSYSTEM_SEARCH_KEY);
        for variant in package_index.variants.keys() {
            candidates.remove(&NameIndexEntry {
                search_key: naming::to_search_key(&variant.name),
                index_name: naming::to_index_name(&variant.ecosystem, &variant.name).into(),
            });
        }
        let unreferenced_entries = &candidates - &self.find_referenced_entries(&candidates).await?;
        purger.purge_names(unreferenced_entries).await?;

        self.query.wait_for_indexes().await;
        let statuses = self.query.list_statuses(&QueryFilter::default()).await?;
        let dirty_streams = statuses.into_iter().filter(|(_, status)| status.writer.is_dirty);
        let requests = dirty_streams.map(|(stream_id, _)| PromoteRequest::from_stream((*stream_id).clone())).collect();
        promote_client.promote_and_wait(requests).await?;

        self.query.wait_for_indexes().await;
        let indexed_entries: BTreeSet<NameIndexEntry> =
            self.store().tables.list_names(None).await?.into_iter().collect();
        let missing_entries = erased_entries - &indexed_entries;
        self.store().tables.add_names(self.find_referenced_entries(&missing_entries).await?).await
    }

    /// Finds those of `entries` that some package row produces.
    async fn find_referenced_entries(&self, entries: &BTreeSet<NameIndexEntry>) -> Result<BTreeSet<NameIndexEntry>> {
        let search_package = |(index_name, mut remaining): (Text, BTreeSet<NameIndexEntry>)| async move {
            let mut rows = pin!(skep_store::downcast_rows(self.query.query_index(TableIndex::Name, index_name.into())));
            let mut referenced = BTreeSet::new();
            while !remaining.is_empty()
                && let Some(TableRow::<PackageItem> { item, .. }) = rows.try_next().await?
            {
                let mut item_entries = BTreeSet::new();
                item.collect_name_index_entries(&mut item_entries);
                referenced.extend(remaining.extract_if(.., |entry| item_entries.contains(entry)));
            }
            Result::Ok(referenced)
        };
        let by_index_name =
            entries.iter().map(|entry| (entry.index_name.clone(), entry.clone())).into_grouping_map().collect();
        stream::iter(by_index_name).map(search_package).buffer_unordered(MAX_CONCURRENT_QUERIES).try_concat().await
    }
}
