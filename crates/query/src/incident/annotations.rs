//! Operators' notes on an incident, and whether its closure is still valid.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use skep_shared::{
    EndpointId,
    decision::{Decision, DecisionState, IncidentClosure, OperatorNote},
};

use super::{collect_affected_endpoints, resolves_any_row};
use crate::{ExposureQuery, ExposureResult, ExposureRow, QueryResult, QueryService};

pub struct IncidentAnnotations {
    pub notes: Vec<OperatorNote>,
    pub closures: Vec<ClosureStatus>,
}

pub struct ClosureStatus {
    pub watchlist_name: String,
    pub closure: IncidentClosure,
    /// Set if the closure is no longer valid.
    pub reopen_reason: Option<ReopenReason>,
    /// The machines that the result does not cover, and that the closure did not name as exceptions.
    pub non_exempt_endpoint_ids: BTreeSet<EndpointId>,
    /// The result's list is not fully evaluated, or the store is not up to date.
    pub is_result_inconclusive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReopenReason {
    ListChanged,
    RowsOpen,
    /// Rows opened after the closure, and have been resolved since.
    RowsResolvedSince,
}

impl QueryService {
    /// Loads the closures of `watchlist_names`, their notes, and the notes on the machines that `result` concerns.
    pub async fn load_incident_annotations(
        &self,
        watchlist_names: &[String],
        result: &ExposureResult,
    ) -> QueryResult<IncidentAnnotations> {
        let decision_state = self.store.decisions.load_state().await?;
        let mut closures = Vec::new();
        for (name, closure) in
            decision_state.incidents.closures.iter().filter(|(name, _)| watchlist_names.contains(name))
        {
            let uncovered_ids = result.uncovered_endpoints().iter().map(|endpoint| endpoint.endpoint_id.clone());
            let non_exempt_endpoint_ids =
                uncovered_ids.filter(|endpoint_id| !closure.uncovered_endpoint_ids.contains(endpoint_id)).collect();
            closures.push(ClosureStatus {
                watchlist_name: name.clone(),
                closure: closure.clone(),
                reopen_reason: self.find_reopen_reason(name, closure, &decision_state).await?,
                non_exempt_endpoint_ids,
                is_result_inconclusive: !result.is_clear_ignoring_endpoint_gaps(),
            });
        }

        let affected_ids = collect_affected_endpoints(result);
        let is_relevant = |note: &&OperatorNote| match &note.watchlist_name {
            Some(name) => watchlist_names.contains(name),
            None => note.endpoint_id.as_ref().is_some_and(|endpoint_id| affected_ids.contains(endpoint_id)),
        };
        Ok(IncidentAnnotations {
            notes: decision_state.incidents.notes.iter().filter(is_relevant).cloned().collect(),
            closures,
        })
    }

    /// A closure applies to one list and the whole fleet, so this runs its own query, whatever the caller's filter was.
    async fn find_reopen_reason(
        &self,
        watchlist_name: &str,
        closure: &IncidentClosure,
        decision_state: &DecisionState,
    ) -> QueryResult<Option<ReopenReason>> {
        let watchlist = decision_state.incidents.watchlists.get(watchlist_name);
        let Some(watchlist) = watchlist.filter(|watchlist| watchlist.decision_number < closure.decision_number) else {
            return Ok(Some(ReopenReason::ListChanged));
        };
        let list = self.store.watchlists().load_watchlist(watchlist_name, &watchlist.sources).await?;
        let rows = self.run_exposure_query(ExposureQuery::rows_only(list)).await?.matches.rows;
        if rows.iter().any(ExposureRow::is_open) {
            return Ok(Some(ReopenReason::RowsOpen));
        }

        let numbers_since_closure = closure.decision_number..=decision_state.position;
        let later_decisions: Vec<Decision> =
            self.store.decisions.scan_entries(numbers_since_closure).try_collect().await?;
        let has_later_resolution = later_decisions.iter().any(|decision| resolves_any_row(&decision.action, &rows));
        Ok(has_later_resolution.then_some(ReopenReason::RowsResolvedSince))
    }
}
