//! The steps that every feed update has: download, record the outcome, match the changes, and alert if the feed is stale.
//!
//! A failed download is recorded in the feed's state. Only a store failure is returned as an error.

use std::{collections::BTreeSet, time::Duration};

use jiff::SignedDuration;
use skep_actions::RetroMatchResult;
use skep_shared::{Time, alert::Alert, decision::WatchlistSource, text::truncate_with_hash};
use skep_store::{Error, Result, keys::FEEDS_PREFIX, model::feeds::FeedState};

use crate::{
    error::FeedError,
    osv,
    updater::{FeedUpdateMode, FeedUpdateStats, FeedUpdater},
    url_feed,
};

/// A scheduled update that finds no change is recorded at most this often.
const HEARTBEAT_INTERVAL: SignedDuration = SignedDuration::from_mins(10);

/// After its downloads have timed out, an update has this long to store what it received and what it is missing.
const SAVE_TIMEOUT: Duration = Duration::from_mins(1);

const MAX_STORED_ERROR_BYTES: usize = 500;

pub struct FeedUpdateResult {
    pub feed: WatchlistSource,
    /// The number of new or changed records or entries.
    pub change_count: usize,
    pub retro_match: RetroMatchResult,
    pub failure: Option<String>,
    pub is_stale: bool,
}

impl FeedUpdater {
    /// Updates the feeds of all watched lists concurrently, and builds the missing index of any large list of files.
    pub async fn update_all_feeds(&self) -> Result<Vec<FeedUpdateResult>> {
        let watchlists = match self.query_service.list_watchlists().await {
            // A feed's state is a cache of the download, so it can be reset and rebuilt by the update.
            Err(Error::Corrupt { resource, .. }) if resource.starts_with(FEEDS_PREFIX) => {
                self.store().feeds().update_feed_state(&WatchlistSource::Osv {}, |_| {}).await?;
                self.query_service.list_watchlists().await?
            }
            result => result?,
        };
        let sources: BTreeSet<WatchlistSource> =
            watchlists.into_values().flat_map(|watchlist| watchlist.sources).collect();
        let (feeds, file_sources): (Vec<_>, Vec<_>) = sources.into_iter().partition(WatchlistSource::is_feed);
        let results = futures::future::join_all(feeds.iter().map(|feed| self.update_feed(feed))).await;
        for source in &file_sources {
            if let Err(error) = self.store().watchlists().ensure_list_index(source).await {
                tracing::warn!(%error, "cannot index a large list, so it is slow to read");
            }
        }
        results.into_iter().collect()
    }

    /// Updates `feed`. A failed download is reported in [`FeedUpdateResult::failure`].
    pub async fn update_feed(&self, feed: &WatchlistSource) -> Result<FeedUpdateResult> {
        let store = self.store();
        let started_at = store.clock.now();
        let record_first_attempt =
            |state: &mut FeedState| state.first_attempt_at = state.first_attempt_at.or(Some(started_at));
        let mut state = store.feeds().update_feed_state(feed, record_first_attempt).await?;
        let mut stats = FeedUpdateStats::default();
        if state.alerted_version != state.current_version {
            // This update may revert a change of an interrupted update. Matched together, the two would cancel out.
            stats.add_retro_match(self.raise_feed_alerts(feed).await?);
        }
        if self.mode != FeedUpdateMode::Scheduled || state.retry_at <= started_at {
            state = self.fetch_and_record_outcome(feed, &state, started_at, &mut stats).await?;
        }
        stats.add_retro_match(self.raise_feed_alerts(feed).await?);
        let is_stale = state.is_stale(store.clock.now());
        if is_stale && !state.has_raised_stale_alert {
            self.raise_stale_alert(feed, &state).await?;
        }
        let FeedUpdateStats { change_count, retro_match } = stats;
        Ok(FeedUpdateResult { feed: feed.clone(), change_count, retro_match, failure: state.last_error, is_stale })
    }

    /// Returns the new state of `feed`.
    async fn fetch_and_record_outcome(
        &self,
        feed: &WatchlistSource,
        state: &FeedState,
        started_at: Time,
        stats: &mut FeedUpdateStats,
    ) -> Result<FeedState> {
        let is_heartbeat_due = state
            .last_success_at
            .is_none_or(|success_at| !(success_at..success_at + HEARTBEAT_INTERVAL).contains(&started_at));
        if is_heartbeat_due {
            self.store().feeds().collect_feed_garbage(feed).await?;
        }
        let fetch = tokio::time::timeout(self.download_timeout + SAVE_TIMEOUT, self.fetch_feed(feed, state, stats));
        let fetch_result = fetch.await.unwrap_or_else(|_| Err(FeedError::new("the download timed out")));
        let must_record_success = is_heartbeat_due || stats.change_count > 0 || self.mode != FeedUpdateMode::Scheduled;
        let record_outcome = |state: &mut FeedState| match &fetch_result {
            Err(error) => record_failure(state, error, started_at),
            Ok(()) if must_record_success || state.last_error.is_some() => record_success(state, started_at),
            Ok(()) => {}
        };
        self.store().feeds().update_feed_state(feed, record_outcome).await
    }

    async fn fetch_feed(
        &self,
        feed: &WatchlistSource,
        state: &FeedState,
        stats: &mut FeedUpdateStats,
    ) -> Result<(), FeedError> {
        match feed {
            WatchlistSource::Osv {} => osv::update_osv_feed(self, state, stats).await,
            WatchlistSource::Url { ecosystem, .. } => {
                url_feed::update_url_feed(self, feed, ecosystem.as_ref(), state, &mut stats.change_count).await
            }
            WatchlistSource::Files { .. } => Ok(()),
        }
    }

    async fn raise_stale_alert(&self, feed: &WatchlistSource, state: &FeedState) -> Result<()> {
        let since = state.last_success_at.or(state.first_attempt_at).unwrap_or_default();
        let headline = format!(
            "The feed {feed} has had no successful update since {}, so new advisories are missed",
            since.format_to_minute()
        );
        self.store()
            .outbox()
            .enqueue_alert(Alert::new_notice(&(feed.to_string(), since), &headline, state.last_error.clone()))
            .await?;
        self.store().feeds().update_feed_state(feed, |state| state.has_raised_stale_alert = true).await?;
        Ok(())
    }
}

fn record_failure(state: &mut FeedState, error: &FeedError, started_at: Time) {
    state.last_error = Some(truncate_with_hash(&error.cause, MAX_STORED_ERROR_BYTES).into());
    if let Some(Ok(delay)) = error.retry_after.map(SignedDuration::try_from) {
        state.retry_at = started_at + delay;
    }
}

fn record_success(state: &mut FeedState, started_at: Time) {
    state.last_success_at = Some(started_at);
    state.last_error = None;
    state.has_raised_stale_alert = false;
}
