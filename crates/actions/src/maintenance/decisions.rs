//! Applies recorded decisions: promotes the affected streams again, and raises alerts for the rows that open.
//!
//! The applied position advances only after both steps have succeeded on complete data. Applying a decision twice is
//! harmless.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
};

use futures::{StreamExt, TryStreamExt, stream};
use skep_output::messages::describe_action;
use skep_query::QueryFilter;
use skep_shared::{
    EndpointId,
    decision::{DecisionAction, DecisionState, Exception},
};
use skep_store::{DecisionProgress, PromoteClient, PromoteRequest, Result, keys, model::decisions::MigratedExceptions};

use super::{
    MAX_CONCURRENT_QUERIES, MaintenanceService, RetroMatchResult,
    alerts::{AlertTrigger, ComparisonResult, DecisionCauses, RowSelection},
};

/// What the pending decisions affect.
#[derive(Default)]
struct AffectedEntities {
    endpoint_ids: BTreeSet<EndpointId>,
    removed_watchlists: BTreeSet<String>,
    undone_exceptions: Vec<Exception>,
    /// A decision changed a list, an exception or a dismissal, so it can affect the rows of any machine.
    is_fleet_wide: bool,
    /// A decision was lost, so it could have affected anything.
    has_lost_decision: bool,
    /// A description of each decision that can open a row.
    decision_descriptions: Vec<String>,
}

impl MaintenanceService {
    /// Applies every decision after the applied position, and raises the alerts for exceptions that have ended.
    ///
    /// Returns a result for each watched list that has gained a source, by list name.
    pub async fn apply_pending_decisions(
        &self,
        promote_client: &dyn PromoteClient,
    ) -> Result<BTreeMap<String, RetroMatchResult>> {
        let log = &self.store().decisions;
        log.save_snapshot().await?;
        let decision_state = log.load_state().await?;
        let progress = log.load_progress().await?;
        let migration = self.migrate_exceptions(&decision_state).await?;
        if decision_state.position <= progress.applied_position
            && self.list_newly_expired_exceptions(&decision_state, &progress).is_empty()
            && migration.is_none()
        {
            return Ok(BTreeMap::new());
        }

        // Another process may have applied decisions while this one waited for the lock, so reload both.
        let _lock_guard = promote_client.acquire_decision_lock().await?;
        let progress = log.load_progress().await?;
        let decision_state = log.load_state().await?;
        let mut affected = self.compute_affected_entities(progress.applied_position, &decision_state).await?;
        // A stream that fails blocks neither the other streams nor the alerts. The first error is returned at the end.
        let mut promotion_result = Ok(());
        for batch in self.build_promote_batches(&mut affected, progress.applied_position, &decision_state).await? {
            let batch_result = promote_client.promote_and_wait(batch).await;
            promotion_result = promotion_result.and(batch_result);
        }

        let expired_exceptions = self.list_newly_expired_exceptions(&decision_state, &progress);
        let mut ended_exceptions = expired_exceptions.clone();
        if migration.is_some() {
            ended_exceptions.extend(
                decision_state
                    .incidents
                    .exceptions
                    .iter()
                    .filter(|exception| exception.is_missing_qualifiers())
                    .cloned(),
            );
        }
        ended_exceptions.append(&mut affected.undone_exceptions);
        let causes = DecisionCauses {
            changed_watchlists: self.list_changed_watchlists(&decision_state, &progress, &affected).await?,
            ended_exceptions,
            decision_descriptions: affected.decision_descriptions,
        };
        let is_fleet_wide =
            affected.is_fleet_wide || !causes.changed_watchlists.is_empty() || !causes.ended_exceptions.is_empty();
        let mut is_complete = promotion_result.is_ok() && (!is_fleet_wide || self.query.is_history_complete().await?);
        if progress.applied_position == 0 {
            self.seed_fleet_alerts().await?;
        }
        let mut comparison = ComparisonResult::default();
        if is_fleet_wide || !affected.endpoint_ids.is_empty() {
            let endpoint_ids = if is_fleet_wide { None } else { Some(affected.endpoint_ids.clone()) };
            let selection = RowSelection::AllWatched { endpoint_ids, finding_endpoint_ids: affected.endpoint_ids };
            comparison = self.compare_open_rows(&selection, &AlertTrigger::Decisions(&causes)).await?;
            is_complete &= !comparison.is_partial;
        }

        if is_complete {
            for name in &causes.changed_watchlists {
                self.store()
                    .alert_state()
                    .mark_decision_alerted(decision_state.incidents.watchlists[name].decision_number)
                    .await?;
            }
            if let Some(migration) = migration {
                self.store()
                    .migrated_exceptions()
                    .save_migrated_exceptions(&MigratedExceptions { is_alerted: true, ..migration })
                    .await?;
            }
            log.update_progress(|progress: &mut DecisionProgress| {
                advance_progress(progress, &decision_state, &expired_exceptions)
            })
            .await?;
        }
        promotion_result?;
        Ok(causes.changed_watchlists.iter().map(|name| (name.clone(), count_new_rows(&comparison, name))).collect())
    }

    /// Lists the expired exceptions for which no alert has been raised.
    fn list_newly_expired_exceptions(
        &self,
        decision_state: &DecisionState,
        progress: &DecisionProgress,
    ) -> Vec<Exception> {
        decision_state
            .incidents
            .exceptions
            .iter()
            .filter(|exception| exception.is_expired(self.store().clock.now()))
            .filter(|exception| !progress.alerted_ended_exceptions.contains(&exception.decision_number))
            .cloned()
            .collect()
    }

    /// Computes and stores the migration of exceptions that have no qualifiers, if one is needed and can be computed.
    ///
    /// Returns the migration, unless its alerts have already been raised.
    async fn migrate_exceptions(&self, decision_state: &DecisionState) -> Result<Option<MigratedExceptions>> {
        if !decision_state.incidents.exceptions.iter().any(Exception::is_missing_qualifiers) {
            return Ok(None);
        }
        if let Some(stored) = self.store().migrated_exceptions().load_migrated_exceptions().await? {
            return Ok(if stored.is_alerted { None } else { Some(stored) });
        }
        let Some(migration) = self.query.compute_exception_migration(decision_state).await? else { return Ok(None) };
        self.store().migrated_exceptions().save_migrated_exceptions(&migration).await?;
        Ok(Some(migration))
    }

    /// Lists the names of the watched lists with a source that has not been matched against history.
    async fn list_changed_watchlists(
        &self,
        decision_state: &DecisionState,
        progress: &DecisionProgress,
        affected: &AffectedEntities,
    ) -> Result<Vec<String>> {
        let mut changed_names = Vec::new();
        for (name, watchlist) in &decision_state.incidents.watchlists {
            let has_only_alerted_sources = progress.alerted_sources.get(name).is_some_and(|alerted_sources| {
                watchlist
                    .sources
                    .iter()
                    .all(|source| alerted_sources.iter().any(|alerted| alerted.is_same_source(source)))
            });
            if has_only_alerted_sources && !affected.removed_watchlists.contains(name) {
                continue;
            }
            // A restored store has no progress record, so use the marker that is stored beside the decision.
            if progress.applied_position == 0
                && self.store().alert_state().is_decision_alerted(watchlist.decision_number).await?
            {
                continue;
            }
            changed_names.push(name.clone());
        }
        Ok(changed_names)
    }

    /// Reads the decisions after `applied_position`. An undo affects whatever the undone decision affected.
    async fn compute_affected_entities(
        &self,
        applied_position: u64,
        decision_state: &DecisionState,
    ) -> Result<AffectedEntities> {
        let log = &self.store().decisions;
        let mut affected = AffectedEntities::default();
        let mut pending_decisions = pin!(log.scan_entries(applied_position + 1..=decision_state.position));
        let mut number = applied_position;
        while let Some(decision) = pending_decisions.try_next().await? {
            number += 1;
            let mut action = decision.action;
            if matches!(
                action,
                DecisionAction::Undo { .. }
                    | DecisionAction::Void { .. }
                    | DecisionAction::Merge { .. }
                    | DecisionAction::Import { .. }
            ) {
                let (name, subject) = describe_action(&action);
                affected.decision_descriptions.push(format!("decision {number} ({name} {subject})"));
            }
            if let DecisionAction::Undo { decision_number } = action {
                let undone = log.load_entry(decision_number).await?;
                if let DecisionAction::Allow { rule } = &undone.action {
                    affected.undone_exceptions.push(Exception {
                        decision_number,
                        created_at: undone.decided_at,
                        reason: undone.reason,
                        rule: rule.clone(),
                    });
                }
                action = undone.action;
            }
            affected.add_action(action, decision_state);
        }
        Ok(affected)
    }

    /// Builds the promote requests for `affected`, as two batches to run in order.
    ///
    /// The first has the streams that gain a reassigned host's scans, so that no query misses those scans in the
    /// meantime. The second has every stream of the affected machines. Machines that gain or lose scans are added to
    /// `affected`.
    async fn build_promote_batches(
        &self,
        affected: &mut AffectedEntities,
        applied_position: u64,
        decision_state: &DecisionState,
    ) -> Result<[Vec<PromoteRequest>; 2]> {
        let mut reassignment_batch = Vec::new();
        if decision_state.devices.last_reassignment_number > applied_position || affected.has_lost_decision {
            let raw_prefixes: BTreeSet<String> =
                self.store().objects.list_child_prefixes(keys::RAW_PREFIX).await?.into_iter().collect();
            let mut endpoint_prefixes = Vec::new();
            if affected.has_lost_decision {
                endpoint_prefixes.extend(raw_prefixes.iter().cloned());
                let statuses = self.query.list_statuses(&QueryFilter::default()).await?;
                affected.endpoint_ids.extend(statuses.keys().map(|stream_id| stream_id.endpoint_id.clone()));
            }
            for (host_id, reassignment) in &decision_state.devices.reassignments {
                if reassignment.decision_number > applied_position
                    && let Some(prefix) = raw_prefixes.get(&keys::format_endpoint_prefix(host_id))
                {
                    for id in reassignment.device_ids.iter().chain([host_id]) {
                        affected.endpoint_ids.insert(id.clone());
                        affected.endpoint_ids.insert(decision_state.devices.inventory.resolve_endpoint_id(id).clone());
                    }
                    endpoint_prefixes.push(prefix.clone());
                }
            }
            let stream_prefixes = stream::iter(endpoint_prefixes)
                .map(|prefix| async move { self.store().raw().list_stream_prefixes(&prefix).await })
                .buffered(MAX_CONCURRENT_QUERIES)
                .try_concat()
                .await?;
            reassignment_batch = stream_prefixes.into_iter().map(PromoteRequest::from_prefix).collect();
        }
        let statuses = self.query.list_endpoint_statuses(affected.endpoint_ids.clone()).await?;
        let endpoint_batch =
            statuses.into_keys().map(|stream_id| PromoteRequest::from_stream((*stream_id).clone())).collect();
        Ok([reassignment_batch, endpoint_batch])
    }
}

impl AffectedEntities {
    fn add_action(&mut self, action: DecisionAction, decision_state: &DecisionState) {
        for id in action.list_overridden_endpoints() {
            self.endpoint_ids.insert(decision_state.devices.inventory.resolve_endpoint_id(id).clone());
        }
        match action {
            DecisionAction::Watch { .. }
            | DecisionAction::Amend { .. }
            | DecisionAction::Allow { .. }
            | DecisionAction::Dismiss { .. } => self.is_fleet_wide = true,
            DecisionAction::Unwatch { name } => {
                self.is_fleet_wide = true;
                self.removed_watchlists.insert(name);
            }
            DecisionAction::Lost {} => {
                self.is_fleet_wide = true;
                self.has_lost_decision = true;
            }
            _ => {}
        }
    }
}

/// Records that `decision_state` has been applied, and that the alerts for `expired_exceptions` have been raised.
fn advance_progress(progress: &mut DecisionProgress, decision_state: &DecisionState, expired_exceptions: &[Exception]) {
    progress.alerted_ended_exceptions.extend(expired_exceptions.iter().map(|exception| exception.decision_number));
    if progress.applied_position < decision_state.position {
        progress.alerted_sources = decision_state
            .incidents
            .watchlists
            .iter()
            .map(|(name, watchlist)| (name.clone(), watchlist.sources.clone()))
            .collect();
        progress.last_position = progress.last_position.max(decision_state.position);
        progress.applied_position = decision_state.position;
    }
}

/// Counts the rows of the list `watchlist_name` for which `comparison` raised an alert.
fn count_new_rows(comparison: &ComparisonResult, watchlist_name: &String) -> RetroMatchResult {
    let events = comparison.outbox_entries.iter().flat_map(|entry| &entry.alert.events);
    let package_matches = events.flat_map(|event| &event.package_match);
    let new_row_count =
        package_matches.filter(|package_match| package_match.watchlist_names.contains(watchlist_name)).count();
    RetroMatchResult { new_row_count, withdrawn_row_count: 0 }
}
