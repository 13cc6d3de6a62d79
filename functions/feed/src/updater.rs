//! The configuration and counters that every kind of feed update uses. The entry points are in the `update` module.

use std::{sync::Arc, time::Duration};

use skep_actions::{MaintenanceService, RetroMatchResult};
use skep_query::QueryService;
use skep_shared::decision::WatchlistSource;
use skep_store::{Result, Store};

use crate::web::HttpClient;

#[derive(Clone)]
pub struct FeedUpdater {
    pub query_service: QueryService,
    pub http_client: Arc<dyn HttpClient>,
    /// Overrides the OSV mirror URL in the store's secret.
    pub mirror_url: Option<String>,
    pub mode: FeedUpdateMode,
    /// The total time for the downloads of one feed.
    pub download_timeout: Duration,
}

/// The variants are ordered: from `Manual` on, each includes the behaviour of the previous one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum FeedUpdateMode {
    /// Skips the download until the delay that the server requested has passed.
    Scheduled,
    /// Ignores that delay.
    Manual,
    /// Downloads everything again.
    Full,
    /// Accepts a response however many entries it is missing.
    AcceptLosses,
}

/// The running totals of one update.
#[derive(Default)]
pub(crate) struct FeedUpdateStats {
    pub change_count: usize,
    pub retro_match: RetroMatchResult,
}

impl FeedUpdater {
    pub(crate) fn store(&self) -> &Store {
        self.query_service.store()
    }

    /// Matches the pending changes of `feed` against history, and raises their alerts.
    pub(crate) async fn raise_feed_alerts(&self, feed: &WatchlistSource) -> Result<RetroMatchResult> {
        MaintenanceService::new(self.store().clone()).raise_feed_alerts(feed).await
    }

    pub(crate) fn accepts_losses(&self) -> bool {
        self.mode == FeedUpdateMode::AcceptLosses
    }
}

impl FeedUpdateStats {
    pub fn add_retro_match(&mut self, result: RetroMatchResult) {
        self.retro_match.new_row_count += result.new_row_count;
        self.retro_match.withdrawn_row_count += result.withdrawn_row_count;
    }
}
