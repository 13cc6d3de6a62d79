//! The `feed` Lambda function. A schedule invokes it, and the event payload is ignored.

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;
use lambda_runtime::{Error, LambdaEvent};
use serde_json::{Value, json};
use skep_lambda::require_env_var;
use skep_query::QueryService;
use skep_shared::decision::WatchlistSource;
use skep_store::{Store, backends::aws, repositories::delivery::OutboxSelection};

use crate::{FeedUpdateMode, FeedUpdater, web::ReqwestClient};

/// The rest of the function's ten minutes is for matching the changes against history, and for delivering alerts.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_mins(6);
const ALERT_DELIVERY_TIMEOUT: SignedDuration = SignedDuration::from_secs(60);

pub struct FeedHandler {
    updater: FeedUpdater,
    is_osv_enabled: bool,
}

impl FeedHandler {
    pub async fn from_env() -> Result<Self, Error> {
        let config = aws::load_config().await;
        let feed_urls = aws::open_feed_urls(
            &config,
            &require_env_var("SKEP_FEED_URLS_SECRET")?,
            &require_env_var("SKEP_OSV_URL_SECRET")?,
        );
        let query_service = QueryService::new(Store { feed_urls, ..skep_lambda::open_store_with_alerts(&config)? });
        let updater = FeedUpdater {
            query_service,
            http_client: Arc::new(ReqwestClient::new()?),
            mirror_url: None,
            mode: FeedUpdateMode::Scheduled,
            download_timeout: DOWNLOAD_TIMEOUT,
        };
        Ok(Self { updater, is_osv_enabled: require_env_var("SKEP_FOLLOW_OSV")?.parse()? })
    }

    /// Returns an error while any feed is stale, which triggers the stack's alarm.
    pub async fn handle(&self, _event: LambdaEvent<Value>) -> Result<Value, Error> {
        let store = self.updater.store();
        store
            .feeds()
            .update_feed_state(&WatchlistSource::Osv {}, |state| state.is_default = self.is_osv_enabled)
            .await?;
        store.feed_url_migration().migrate_mirror_url().await?;
        let update_result = self.updater.update_all_feeds().await;
        if let Err(error) =
            store.delivery().drain_outbox_or_fail(OutboxSelection::NotInFlightOrOwn, ALERT_DELIVERY_TIMEOUT).await
        {
            tracing::error!(%error, "an alert was not sent");
        }
        let results = update_result?;
        let mut failures = Vec::new();
        for result in &results {
            if let Some(cause) = &result.failure {
                tracing::warn!(feed = result.feed.to_string(), cause, "an update failed, and will be tried again");
                failures.push(cause);
            }
        }
        if let Some(stale_result) = results.iter().find(|result| result.is_stale) {
            return Err(format!("the feed {} is stale", stale_result.feed).into());
        }
        let change_count: usize = results.iter().map(|result| result.change_count).sum();
        Ok(json!({"changes": change_count, "failures": failures}))
    }
}
