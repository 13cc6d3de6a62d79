//! The units of work in a simulation, and the product code that an actor runs for each.

use std::{io::Cursor, sync::Arc, time::Duration};

use jiff::SignedDuration;
use skep_actions::{ActionError, ActionService, AddWatchRequest};
use skep_advisories::ListFiles;
use skep_feed::{FeedUpdateMode, FeedUpdater};
use skep_land::{RawWriter, Upload};
use skep_promote::{PromoteJob, Promoter};
use skep_query::QueryService;
use skep_shared::Time;
use skep_store::{
    PromoteClient, PromoteRequest, Result, Store, repositories::delivery::OutboxSelection, schedule::PromoteSchedule,
};
use skep_upkeep::Reconciler;

use crate::{decisions::DecisionTargets, fault_injection::FaultInjectingStore, osv::MIRROR_URL};

pub const FUNCTION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
const PROMOTE_SCHEDULE: PromoteSchedule = PromoteSchedule { summary_wait: Duration::from_secs(300) };

#[derive(Clone)]
pub enum Work {
    Land(String),
    Promote(Vec<PromoteRequest>),
    /// Writes raw without a promote request, as restoring a backup does.
    CopyRaw(String),
    /// An operator watches a package name.
    Watch(&'static str),
    /// An operator makes the decision that the seed selects.
    Decide(Arc<DecisionTargets>, u64),
    Reconcile,
    /// OSV publishes its change with this index, and then the feed function runs.
    PublishAdvisory(usize),
    UpdateFeeds,
}

/// The promote client for a store that has no streams yet.
pub struct EmptyStorePromoteClient;

#[async_trait::async_trait]
impl PromoteClient for EmptyStorePromoteClient {
    async fn promote_and_wait(&self, requests: Vec<PromoteRequest>) -> Result<()> {
        assert!(requests.is_empty());
        Ok(())
    }
}

pub fn create_operator(store: Store, promote_client: Arc<dyn PromoteClient>) -> ActionService {
    ActionService { query: QueryService::new(store), promote_client, actor: "test".into() }
}

pub fn create_watch_request(package_spec: &str) -> AddWatchRequest {
    ListFiles::from_file("W", package_spec).into()
}

impl Work {
    /// Returns `true` if this work arrives through an SQS queue, which counts it and may deliver it twice.
    pub fn is_queue_message(&self) -> bool {
        matches!(self, Self::Land(_) | Self::Promote(_))
    }

    /// Returns `false` for operator commands and scheduled functions, which nobody retries after a failure.
    pub fn is_retried(&self) -> bool {
        matches!(self, Self::Land(_) | Self::Promote(_) | Self::CopyRaw(_))
    }

    pub async fn execute(
        self,
        adapter: FaultInjectingStore,
        is_retry: bool,
        deadline: Time,
    ) -> Result<(), ActionError> {
        let store = adapter.to_store();
        let adapter = Arc::new(adapter);
        let land_upload =
            async |ndjson| RawWriter::new(store.clone()).land_upload(Upload::new("upload", Cursor::new(ndjson))).await;
        match self {
            Self::Land(ndjson) => {
                land_upload(ndjson).await?.enqueue_promote_requests(&*adapter, PROMOTE_SCHEDULE).await?;
            }
            Self::CopyRaw(ndjson) => {
                land_upload(ndjson).await?;
            }
            Self::Promote(requests) => promote_streams(store, requests, is_retry, deadline).await?,
            Self::Watch(name) => {
                create_operator(store, adapter).add_watchlist_sources(name, create_watch_request(name)).await?;
            }
            Self::Decide(targets, seed) => {
                targets.submit_random_decision(&create_operator(store, adapter), seed).await?
            }
            Self::PublishAdvisory(change_index) => {
                adapter.environment.publish_osv_change(change_index);
                update_feeds(store, adapter).await?;
            }
            Self::UpdateFeeds => update_feeds(store, adapter).await?,
            Self::Reconcile => {
                let reconciler = Reconciler {
                    store,
                    queues: adapter.clone(),
                    promote_queue: adapter.clone(),
                    promote_client: adapter,
                };
                reconciler.reconcile().await?;
            }
        }
        Ok(())
    }
}

/// Promotes every stream in `requests`, even after one fails.
async fn promote_streams(store: Store, requests: Vec<PromoteRequest>, is_retry: bool, deadline: Time) -> Result<()> {
    let promoter = Promoter { late_batch_grace: PROMOTE_SCHEDULE.late_batch_grace(), ..Promoter::new(store) };
    let mut result = Ok(());
    for mut job in PromoteJob::group_by_stream(requests, Default::default()) {
        job.is_retry = is_retry;
        result = promoter.promote_and_alert(&mut job, deadline).await.and(result);
    }
    result
}

/// Updates the feeds, and drains the outbox even if the update fails.
async fn update_feeds(store: Store, adapter: Arc<FaultInjectingStore>) -> Result<()> {
    let updater = FeedUpdater {
        query_service: QueryService::new(store.clone()),
        http_client: adapter,
        mirror_url: Some(MIRROR_URL.into()),
        mode: FeedUpdateMode::Scheduled,
        download_timeout: Duration::from_hours(1),
    };
    let update_result = updater.update_all_feeds().await;
    let drain_result = store.delivery().drain_outbox_or_fail(OutboxSelection::NotInFlightOrOwn, FUNCTION_TIMEOUT).await;
    update_result.and(drain_result)
}
