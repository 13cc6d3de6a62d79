//! Raises the alerts for a new version of a feed.
//!
//! Only the rows of package names whose entries differ between the two versions are compared.

use std::collections::BTreeSet;

use itertools::Itertools;
use skep_advisories::{AdvisoryList, ListEntry, Matcher};
use skep_query::{ExposureRow, QueryFilter};
use skep_shared::decision::WatchlistSource;
use skep_store::{
    Error, Result,
    model::feeds::{FeedState, FeedVersion},
};

use super::{
    MaintenanceService, RetroMatchResult,
    alerts::{AlertTrigger, RowSelection, format_withdrawn_alert},
};

/// Two versions of a feed, each reduced to the entries in which they differ.
struct FeedDiff {
    old_entries: Matcher,
    new_entries: Matcher,
}

impl MaintenanceService {
    /// Raises the alerts for the entries that `feed` has added or withdrawn since its last comparison.
    pub async fn raise_feed_alerts(&self, feed: &WatchlistSource) -> Result<RetroMatchResult> {
        let FeedState { current_version, alerted_version, fully_matched_version, .. } =
            self.store().feeds().load_feed_state(feed).await?;
        if current_version == alerted_version && current_version == fully_matched_version {
            return Ok(RetroMatchResult::default());
        }
        // The lists are read after the feed state. A process that adds the feed to a list later compares this version
        // itself.
        let mut watchlists = self.query.list_watchlists().await?;
        watchlists.retain(|_, watchlist| watchlist.sources.contains(feed));
        let watchlist_names = watchlists.into_keys().collect_vec();

        let mut result = RetroMatchResult::default();
        let mut is_complete = true;
        if let Some(watchlist_name) = watchlist_names.first() {
            let all_endpoints = QueryFilter::default();
            // Streams in the first storage format have no entries in the name index.
            let has_new_ecosystem =
                current_version.keys().any(|ecosystem| !fully_matched_version.contains_key(ecosystem));
            is_complete = self.query.is_history_complete().await?
                && !(has_new_ecosystem && self.query.has_outdated_projection(&all_endpoints).await?);
            self.query.wait_for_indexes().await;

            let diff = self.load_feed_diff(watchlist_name, feed, &alerted_version, &current_version).await?;
            let withdrawn_rows = self.find_withdrawn_rows(&diff).await?;
            if !withdrawn_rows.is_empty() {
                self.store()
                    .outbox()
                    .enqueue_alert(format_withdrawn_alert(&watchlist_names, &alerted_version, &withdrawn_rows))
                    .await?;
            }
            result.withdrawn_row_count = withdrawn_rows.len();

            let mut diffs = vec![diff];
            if is_complete && fully_matched_version != alerted_version {
                diffs.push(self.load_feed_diff(watchlist_name, feed, &fully_matched_version, &current_version).await?);
            }
            let mut lookups = BTreeSet::new();
            for diff in &diffs {
                for matcher in [&diff.old_entries, &diff.new_entries] {
                    let (_, matcher_lookups) = self.query.plan_index_lookups(matcher, &all_endpoints).await?;
                    lookups.extend(matcher_lookups);
                }
            }
            if !lookups.is_empty() {
                let comparison = self
                    .compare_open_rows(&RowSelection::IndexLookups(lookups), &AlertTrigger::Feed(&watchlist_names))
                    .await?;
                is_complete &= !comparison.is_partial;
                result.new_row_count = comparison.outbox_entries.iter().map(|entry| entry.alert.events.len()).sum();
            }
        }

        let record_comparison = |state: &mut FeedState| {
            if state.alerted_version == alerted_version {
                state.alerted_version = current_version.clone();
                if is_complete {
                    state.fully_matched_version = current_version.clone();
                }
            }
        };
        self.store().feeds().update_feed_state(feed, record_comparison).await?;
        Ok(result)
    }

    /// Loads the entries for the fleet's package names in which `old_version` and `new_version` of `feed` differ. A
    /// corrupt `old_version` counts as empty.
    async fn load_feed_diff(
        &self,
        watchlist_name: &str,
        feed: &WatchlistSource,
        old_version: &FeedVersion,
        new_version: &FeedVersion,
    ) -> Result<FeedDiff> {
        let mut old_list =
            match self.store().watchlists().load_watchlist_source(watchlist_name, feed, old_version).await {
                Err(Error::Corrupt { .. }) => AdvisoryList::default(),
                result => result?,
            };
        let mut new_list = self.store().watchlists().load_watchlist_source(watchlist_name, feed, new_version).await?;
        if !old_list.lazy_entries.is_empty() || !new_list.lazy_entries.is_empty() {
            let search_keys = self.query.list_search_keys().await?;
            old_list.load_indexed_entries(Some(&search_keys)).map_err(Error::from_index_error)?;
            new_list.load_indexed_entries(Some(&search_keys)).map_err(Error::from_index_error)?;
        }

        // Free-text matches are not diffed, and any entry may suppress one. So a list with free text keeps all entries.
        let has_free_text = !old_list.unparsed_texts.is_empty() || !new_list.unparsed_texts.is_empty();
        if !has_free_text {
            let group_by_search_key = |list: &AdvisoryList| {
                list.entries
                    .iter()
                    .map(|entry| (entry.search_key(), (entry.pattern.clone(), entry.advisory.id.clone())))
                    .into_group_map()
            };
            let old_groups = group_by_search_key(&old_list);
            let new_groups = group_by_search_key(&new_list);
            let is_changed = |entry: &ListEntry| {
                let search_key = entry.search_key();
                old_groups.get(&search_key) != new_groups.get(&search_key)
            };
            old_list.entries.retain(is_changed);
            new_list.entries.retain(is_changed);
        }
        Ok(FeedDiff {
            old_entries: self.query.build_matcher(old_list).await?,
            new_entries: self.query.build_matcher(new_list).await?,
        })
    }

    /// Finds the open rows of the old entries that neither the new entries nor any other watched list matches.
    async fn find_withdrawn_rows(&self, diff: &FeedDiff) -> Result<Vec<ExposureRow>> {
        let all_endpoints = QueryFilter::default();
        let mut rows = self.query.find_exposures(&diff.old_entries, &all_endpoints).await?;
        rows.retain(ExposureRow::is_open);
        if !rows.is_empty() {
            let new_rows = self.query.find_exposures(&diff.new_entries, &all_endpoints).await?;
            let matched_keys: BTreeSet<_> = new_rows.iter().map(ExposureRow::compute_key).collect();
            rows.retain(|row| !matched_keys.contains(&row.compute_key()));
        }
        if !rows.is_empty() {
            let watched_matcher = self.query.build_matcher(self.query.load_combined_advisory_list().await?).await?;
            let watched_rows = self.query.find_exposures(&watched_matcher, &all_endpoints).await?;
            let open_keys: BTreeSet<_> =
                watched_rows.iter().filter(|row| row.is_open()).map(ExposureRow::compute_key).collect();
            rows.retain(|row| !open_keys.contains(&row.compute_key()));
        }
        Ok(rows)
    }
}
