//! Records rows as alerted without raising an alert, for a store that has no alerted rows: one that release 0.3.0
//! wrote, or one that was restored from raw and the decision log.
//!
//! A row is recorded only if it is open under the decisions and feed versions of the last complete comparison, and
//! under each later state. So a pending change that opens a row still raises its alert. So does a row that a pending
//! change had closed when its scan or advisory was compared, and that has reopened since.

use std::{collections::BTreeMap, sync::Arc};

use futures::TryStreamExt;
use itertools::Itertools;
use skep_advisories::{AdvisoryList, Matcher};
use skep_query::QueryFilter;
use skep_shared::{
    decision::{Decision, DecisionState, WatchlistSource},
    ledger::Ledger,
    projection::StreamProjection,
    tables::{StreamStatusItem, Table, TableRow},
};
use skep_store::{
    DecisionProgress, Error, Result,
    model::feeds::{FeedState, FeedVersion},
};

use super::{
    comparison::MAX_COMPARISON_ATTEMPTS,
    mentions::MentionsByWatchlist,
    open_rows::{AlertContext, OpenRows},
};
use crate::maintenance::{MaintenanceService, requires_application};

struct ContextHistory {
    /// The context of the last complete comparison.
    compared: AlertContext,
    /// Each later context, oldest first.
    pending: Vec<AlertContext>,
}

impl MaintenanceService {
    /// Records the open rows of `ledger` as alerted. `ledger` must contain only runs that earlier alerts have covered.
    pub async fn seed_stream_alerts(&self, ledger: Ledger) -> Result<()> {
        let history = self.load_context_history().await?;
        if history.compared.watchlists.is_empty()
            && ledger.all_observations().iter().all(|observation| observation.finding().is_none())
        {
            return Ok(());
        }
        let mut open_rows = self.build_ledger_open_rows(&history.compared, ledger.clone()).await?;
        for context in &history.pending {
            open_rows.intersect(&self.build_ledger_open_rows(context, ledger.clone()).await?);
        }
        self.record_rows_as_alerted(open_rows).await
    }

    async fn build_ledger_open_rows(&self, context: &AlertContext, mut ledger: Ledger) -> Result<OpenRows> {
        ledger.apply_overrides(context.decision_state.compute_overrides(ledger.stream()));
        let (items, status) = {
            let projection = StreamProjection::new(&ledger);
            let items = projection.project_rows(Table::Packages).filter_map(TableRow::into_typed).collect();
            (items, projection.compute_status())
        };
        let status_item = StreamStatusItem { status: status.into(), ..StreamStatusItem::default() };
        let statuses = [(ledger.stream().clone().into(), status_item)].into();
        let watched_items = context.select_watched_items(items, &mut MentionsByWatchlist::default())?;
        let mut open_rows = self.build_open_rows(context, watched_items, &statuses).await?;
        if context.exceptions.iter().any(|exception| exception.is_missing_qualifiers()) {
            // Such an exception used to cover versions with a higher epoch (`1!2.0`). The upgrade opens their rows.
            for rows in open_rows.by_endpoint.values_mut() {
                rows.retain(|key, _| !key.package.version.contains('!'));
            }
        }
        Ok(open_rows)
    }

    /// If the store has no alerted rows at all, records the open rows of every stream that has no pending alerts.
    pub(crate) async fn seed_fleet_alerts(&self) -> Result<()> {
        if !self.store().alert_state().load_alerted_rows(None).await?.is_empty() {
            return Ok(());
        }
        let ContextHistory { compared, pending } = self.load_context_history().await?;
        if compared.watchlists.is_empty() {
            return Ok(());
        }
        let filter = QueryFilter::default();
        let lookups = self.list_watched_lookups(&compared, &filter, None).await?;
        let (mut items, statuses) =
            self.load_watched_items(&compared, lookups, &filter, &mut MentionsByWatchlist::default()).await?;
        items.retain(|row| {
            statuses.get(&row.stream).is_some_and(|status| !status.writer.is_dirty && !status.writer.has_pending_alerts)
        });
        let mut open_rows = self.build_open_rows(&compared, items.clone(), &statuses).await?;
        for context in &pending {
            open_rows.intersect(&self.build_open_rows(context, items.clone(), &statuses).await?);
        }
        self.record_rows_as_alerted(open_rows).await
    }

    async fn record_rows_as_alerted(&self, open_rows: OpenRows) -> Result<()> {
        let mut unrecorded = open_rows.by_endpoint;
        for _ in 0..MAX_COMPARISON_ATTEMPTS {
            let mut updates =
                self.store().alert_state().load_alerted_rows(Some(&unrecorded.keys().cloned().collect())).await?;
            for (endpoint_id, rows) in &unrecorded {
                let alerted = updates.entry(endpoint_id.clone()).or_default();
                alerted.generation += 1;
                for (key, open_row) in rows {
                    let strength = alerted.rows.entry(key.clone()).or_insert(open_row.strength);
                    *strength = strength.join(open_row.strength);
                }
            }
            let conflicting_ids = self.store().alert_state().update_alerted_rows(updates).await?;
            unrecorded.retain(|endpoint_id, _| conflicting_ids.contains(endpoint_id));
            if unrecorded.is_empty() {
                return Ok(());
            }
        }
        Err(Error::Retryable("the open rows keep changing while they are recorded"))
    }

    async fn load_context_history(&self) -> Result<ContextHistory> {
        let log = &self.store().decisions;
        let progress = log.load_progress().await?;
        let current_state = log.load_state().await?;
        let states = if (1..current_state.position).contains(&progress.applied_position) {
            let entries: Vec<Decision> = log.scan_entries(1..=current_state.position).try_collect().await?;
            let applied_count = progress.applied_position as usize;
            (applied_count..=entries.len())
                .filter(|&count| count == applied_count || requires_application(&entries[count - 1].action))
                .map(|count| Arc::new(DecisionState::replay(&entries[..count])))
                .collect()
        } else {
            vec![current_state]
        };
        let mut contexts = Vec::new();
        for decision_state in states {
            contexts.extend(self.load_contexts_by_feed_version(decision_state, &progress).await?);
        }
        let compared = contexts.remove(0);
        Ok(ContextHistory { compared, pending: contexts })
    }

    /// Loads the context of `decision_state` with each feed's fully matched version, then with its alerted version, and
    /// then with its current version. A context that repeats the previous one is omitted.
    async fn load_contexts_by_feed_version(
        &self,
        decision_state: Arc<DecisionState>,
        progress: &DecisionProgress,
    ) -> Result<Vec<AlertContext>> {
        // A restored store has no progress record, only the markers that are stored beside the decisions.
        let is_progress_lost = progress.applied_position == 0;
        let mut sources_by_watchlist = Vec::new();
        // Each of these has one element for each source, in the order of `sources_by_watchlist`.
        let mut fully_matched_versions = Vec::new();
        let mut alerted_versions = Vec::new();
        let mut current_versions = Vec::new();
        for (name, watchlist) in self.store().watchlists().list_watchlists(&decision_state).await? {
            if is_progress_lost
                && watchlist.decision_number > 0
                && !self.store().alert_state().is_decision_alerted(watchlist.decision_number).await?
            {
                continue;
            }
            for source in &watchlist.sources {
                let state = if source.is_feed() {
                    self.store().feeds().load_feed_state(source).await?
                } else {
                    FeedState::default()
                };
                fully_matched_versions.push(state.fully_matched_version);
                alerted_versions.push(state.alerted_version);
                current_versions.push(state.current_version);
            }
            sources_by_watchlist.push((name, watchlist.sources));
        }
        let mut exceptions = decision_state.incidents.exceptions.clone();
        exceptions.retain(|exception| !progress.alerted_ended_exceptions.contains(&exception.decision_number));

        let mut contexts = Vec::new();
        for versions in [fully_matched_versions, alerted_versions, current_versions].into_iter().dedup().collect_vec() {
            let mut watchlists = BTreeMap::new();
            let mut remaining_versions = &versions[..];
            for (name, sources) in &sources_by_watchlist {
                let list_versions;
                (list_versions, remaining_versions) = remaining_versions.split_at(sources.len());
                let list = self.load_alerted_entries(name, sources, list_versions).await?;
                watchlists.insert(name.clone(), Matcher::new(list, &decision_state.incidents.dismissal_keys));
            }
            contexts.push(AlertContext {
                watchlists: watchlists.into(),
                exceptions: exceptions.clone(),
                decision_state: decision_state.clone(),
            });
        }
        Ok(contexts)
    }

    /// Loads the entries of `sources` at `versions` that earlier alerts can have covered.
    async fn load_alerted_entries(
        &self,
        watchlist_name: &str,
        sources: &[WatchlistSource],
        versions: &[FeedVersion],
    ) -> Result<AdvisoryList> {
        let mut list = AdvisoryList::default();
        for (source, version) in sources.iter().zip(versions) {
            match self.store().watchlists().load_watchlist_source(watchlist_name, source, version).await {
                // The rows of a corrupt source are alerted again.
                Err(Error::Corrupt { .. }) => {}
                result => list.append(result?),
            }
        }
        // The previous release missed these entries, so the upgrade opens their rows.
        list.entries.retain(|entry| !list.legacy_missed_search_keys.contains(&entry.search_key()));
        Ok(list)
    }
}

impl OpenRows {
    /// Retains the rows that would need no alert if `other` had been alerted.
    fn intersect(&mut self, other: &Self) {
        for (endpoint_id, rows) in &mut self.by_endpoint {
            let other_rows = other.by_endpoint.get(endpoint_id);
            rows.retain(|key, open_row| {
                let other_row = other_rows.and_then(|rows| rows.get(key));
                !open_row.strength.needs_alert(other_row.map(|row| &row.strength))
            });
        }
    }
}
