//! Loads watched lists, and applies operators' dismissals to any list.

mod findings;
mod summary;

use std::collections::BTreeMap;

use skep_advisories::{AdvisoryList, Matcher};
use skep_shared::decision::{Watchlist, format_feed_name};
use skep_store::Result;

pub use self::summary::{SourceSummary, WatchlistSummary};
use crate::{QueryError, QueryResult, QueryService};

impl QueryService {
    /// Builds a matcher for `list`, without the entries and mentions that operators have dismissed.
    pub async fn build_matcher(&self, list: AdvisoryList) -> Result<Matcher> {
        let decision_state = self.store.decisions.load_state().await?;
        Ok(Matcher::new(list, &decision_state.incidents.dismissal_keys))
    }

    /// Lists the definition of every watched list, by name.
    pub async fn list_watchlists(&self) -> Result<BTreeMap<String, Watchlist>> {
        let decision_state = self.store.decisions.load_state().await?;
        self.store.watchlists().list_watchlists(&decision_state).await
    }

    /// Loads the definition of the watched list `name`.
    pub async fn load_watchlist(&self, name: &str) -> QueryResult<Watchlist> {
        self.list_watchlists().await?.remove(name).ok_or_else(|| {
            // A URL that was given in place of a name may contain a credential.
            let name = if name.contains("://") { format_feed_name(name) } else { name.into() };
            QueryError::UnknownWatchlist { name }
        })
    }

    /// Loads the contents of the watched list `name`.
    pub async fn load_advisory_list(&self, name: &str) -> QueryResult<AdvisoryList> {
        let watchlist = self.load_watchlist(name).await?;
        Ok(self.store.watchlists().load_watchlist(name, &watchlist.sources).await?)
    }

    /// Loads the contents of every watched list into one list.
    pub async fn load_combined_advisory_list(&self) -> Result<AdvisoryList> {
        let mut combined_list = AdvisoryList::default();
        for (name, watchlist) in self.list_watchlists().await? {
            combined_list.append(self.store.watchlists().load_watchlist(&name, &watchlist.sources).await?);
        }
        Ok(combined_list)
    }
}
