//! Rebuilds derived data from raw and the decision log, and records the result of a verification.
//!
//! Everything here must work when the tables are missing.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use skep_query::{QueryFilter, QueryService};
use skep_shared::Text;
use skep_store::{HealthCheck, HealthIssue, PromoteClient, PromoteRequest, Result, Store, generate_random_token, keys};

const MAX_CONCURRENT_LISTINGS: usize = 16;

pub struct RepairService {
    query: QueryService,
}

impl RepairService {
    pub fn new(store: Store) -> Self {
        Self { query: QueryService::new(store) }
    }

    fn store(&self) -> &Store {
        self.query.store()
    }

    /// Recomputes the snapshot of the decision state from the log.
    pub async fn rebuild_decision_snapshot(&self) -> Result<()> {
        self.store().decisions.rebuild_snapshot().await?;
        Ok(())
    }

    /// Builds a request to rebuild each stream of the endpoints in `filter`. All requests share one new rebuild token.
    pub async fn plan_rebuild(&self, filter: &QueryFilter) -> Result<Vec<PromoteRequest>> {
        let rebuild_token = Text::from(generate_random_token()?);
        let mut requests = self.build_promote_requests(filter).await?;
        for request in &mut requests {
            request.rebuild_token = Some(rebuild_token.clone());
        }
        Ok(requests)
    }

    /// Runs the `requests` that [`Self::plan_rebuild`] built for `filter`. A rebuild of every endpoint also clears the
    /// discrepancies of the last verification.
    pub async fn execute_rebuild(
        &self,
        requests: Vec<PromoteRequest>,
        filter: &QueryFilter,
        promote_client: &dyn PromoteClient,
    ) -> Result<()> {
        promote_client.promote_and_wait(requests).await?;
        if filter.endpoint_ids.is_none() {
            self.record_discrepancy_count(0).await?;
        }
        Ok(())
    }

    /// Records the result of a verification. While `count` is above zero, no exposure result is clear.
    pub async fn record_discrepancy_count(&self, count: u64) -> Result<()> {
        let issue = (count > 0).then_some(HealthIssue::VerifyDiscrepancies { count });
        self.store().health().record_health_check(HealthCheck::Verify, issue).await?;
        Ok(())
    }

    /// Builds a promote request for each stream of the endpoints in `filter` that has a status or any raw chunk.
    pub async fn build_promote_requests(&self, filter: &QueryFilter) -> Result<Vec<PromoteRequest>> {
        let store = self.store();
        let (statuses, decision_state) =
            futures::try_join!(self.query.list_statuses(filter), store.decisions.load_state())?;
        let mut prefixes_with_status = BTreeSet::new();
        for stream_id in statuses.keys() {
            let source_ids = decision_state.devices.inventory.list_source_endpoint_ids(&stream_id.endpoint_id);
            prefixes_with_status.extend(keys::format_source_prefixes(stream_id, &source_ids));
        }
        let mut stream_prefixes = stream::iter(self.list_endpoint_prefixes(filter).await?)
            .map(async |endpoint_prefix| store.raw().list_stream_prefixes(&endpoint_prefix).await)
            .buffered(MAX_CONCURRENT_LISTINGS)
            .try_concat()
            .await?;
        stream_prefixes.retain(|prefix| !prefixes_with_status.contains(prefix));

        let by_stream = statuses.into_keys().map(|stream_id| PromoteRequest::from_stream((*stream_id).clone()));
        let by_prefix = stream_prefixes.into_iter().map(PromoteRequest::from_prefix);
        Ok(by_stream.chain(by_prefix).collect())
    }

    /// Lists the raw key prefixes of the endpoints in `filter`, including those of the ids merged into them.
    pub async fn list_endpoint_prefixes(&self, filter: &QueryFilter) -> Result<Vec<String>> {
        let Some(endpoint_ids) = &filter.endpoint_ids else {
            return self.store().objects.list_child_prefixes(keys::RAW_PREFIX).await;
        };
        let decision_state = self.store().decisions.load_state().await?;
        let source_ids =
            endpoint_ids.iter().flat_map(|id| decision_state.devices.inventory.list_source_endpoint_ids(id));
        Ok(source_ids.map(|id| keys::format_endpoint_prefix(&id)).collect())
    }
}
