//! Summarizes watched lists: their size, their sources and the state of their feeds.
//!
//! An unreadable feed is reported as a failure of its list, so that the other lists can still be shown.

use skep_shared::{
    Time,
    decision::{Watchlist, WatchlistSource},
};
use skep_store::{Result, model::feeds::FeedState};

use crate::QueryService;

pub struct WatchlistSummary {
    pub name: String,
    pub entry_count: u64,
    /// The later of the last decision on the list and the last successful update of one of its feeds.
    pub updated_at: Time,
    pub updated_by: String,
    pub sources: Vec<SourceSummary>,
    /// The error of each feed that is unreadable, or whose last update failed.
    pub failures: Vec<String>,
}

pub struct SourceSummary {
    pub source: WatchlistSource,
    /// `None` for files.
    pub feed_state: Option<FeedState>,
}

impl QueryService {
    pub async fn list_watchlist_summaries(&self) -> Result<Vec<WatchlistSummary>> {
        let watchlists = self.list_watchlists().await?;
        let summaries = watchlists.into_iter().map(|(name, watchlist)| self.load_watchlist_summary(name, watchlist));
        futures::future::try_join_all(summaries).await
    }

    /// Summarizes `watchlist`, whose name is `name`.
    pub async fn load_watchlist_summary(&self, name: String, watchlist: Watchlist) -> Result<WatchlistSummary> {
        let Watchlist { updated_at, updated_by, sources, .. } = watchlist;
        let mut summary = WatchlistSummary {
            name,
            entry_count: 0,
            updated_at,
            updated_by,
            sources: Vec::new(),
            failures: Vec::new(),
        };
        for source in sources {
            if let WatchlistSource::Files { entry_count, .. } = &source {
                summary.entry_count += *entry_count as u64;
                summary.sources.push(SourceSummary { source, feed_state: None });
                continue;
            }
            let state = self.store.feeds().load_feed_state(&source).await?;
            match self.store.watchlists().load_watchlist_source(&summary.name, &source, &state.current_version).await {
                Ok(list) => {
                    let (_, package_count) = list.count_versions_and_packages();
                    summary.entry_count += package_count as u64;
                }
                Err(error) if error.is_unreadable() => summary.failures.push(error.to_string()),
                Err(error) => return Err(error),
            }
            summary.updated_at = summary.updated_at.max(state.last_success_at.unwrap_or_default());
            summary.failures.extend(state.last_error.clone());
            summary.sources.push(SourceSummary { source, feed_state: Some(state) });
        }
        Ok(summary)
    }
}
