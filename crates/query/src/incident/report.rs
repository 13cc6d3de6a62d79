//! The data of an incident report. `skep_output::report` renders it.

use std::{collections::BTreeSet, ops::RangeInclusive};

use futures::TryStreamExt;
use skep_shared::{
    EndpointId, Time,
    decision::{Decision, DecisionAction},
    naming,
};

use super::{IncidentAnnotations, collect_affected_endpoints, resolves_any_row};
use crate::{ExposureQuery, ExposureResult, ExposureRow, QueryResult, QueryService, exposure::ReportCounts};

pub struct IncidentReport {
    /// A short description of the queried lists and machines.
    pub subject: String,
    pub generated_at: Time,
    pub window: Option<RangeInclusive<Time>>,
    /// Each row has all its paths.
    pub result: ExposureResult,
    pub annotations: IncidentAnnotations,
    /// The relevant decisions that have not been undone, with their numbers.
    pub decisions: Vec<(u64, Decision)>,
}

impl IncidentReport {
    pub fn rows(&self) -> &[ExposureRow] {
        &self.result.matches.rows
    }

    pub fn compute_counts(&self) -> ReportCounts {
        ReportCounts::from_result(&self.result, self.window.is_some())
    }
}

impl QueryService {
    /// `watchlist_names` are the watched lists that `query.list` includes.
    pub async fn build_incident_report(
        &self,
        subject: String,
        watchlist_names: &[String],
        query: ExposureQuery,
    ) -> QueryResult<IncidentReport> {
        let generated_at = self.store.clock.now();
        let window = query.requirements.window.clone();
        let mut result = self.run_exposure_query(query).await?;
        self.populate_all_paths(&mut result.matches.rows).await?;
        let annotations = self.load_incident_annotations(watchlist_names, &result).await?;

        let decision_state = self.store.decisions.load_state().await?;
        let log: Vec<Decision> = self.store.decisions.scan_entries(1..=decision_state.position).try_collect().await?;
        let affected_ids = collect_affected_endpoints(&result);
        let mut decisions = Vec::new();
        for (number, decision) in (1..).zip(log) {
            if !decision_state.undone_numbers.contains(&number)
                && is_relevant_decision(number, &decision.action, &result, watchlist_names, &affected_ids)
            {
                decisions.push((number, decision));
            }
        }
        Ok(IncidentReport { subject, generated_at, window, result, annotations, decisions })
    }
}

fn is_relevant_decision(
    number: u64,
    action: &DecisionAction,
    result: &ExposureResult,
    watchlist_names: &[String],
    affected_ids: &BTreeSet<&EndpointId>,
) -> bool {
    let rows = &result.matches.rows;
    let is_affected = |endpoint_id: &EndpointId| affected_ids.contains(endpoint_id);
    match action {
        DecisionAction::Watch { name, .. }
        | DecisionAction::Amend { name, .. }
        | DecisionAction::Close { watchlist_name: name, .. } => watchlist_names.contains(name),
        DecisionAction::Resolve { .. } => resolves_any_row(action, rows),
        DecisionAction::Allow { .. } => rows.iter().any(|row| row.allowed_by.contains_key(&number)),
        DecisionAction::Dismiss { word, .. } => result.matcher.has_search_key(&naming::to_search_key(word)),
        DecisionAction::Rescan { endpoint_ids: Some(endpoint_ids) } => endpoint_ids.iter().any(is_affected),
        DecisionAction::Rescan { endpoint_ids: None } => true,
        // These remove machines or directories from what every result covers.
        DecisionAction::Retire { .. }
        | DecisionAction::AcceptEmpty { .. }
        | DecisionAction::AcceptPath { .. }
        | DecisionAction::Erase { .. } => true,
        DecisionAction::Merge { new_id, .. } => is_affected(new_id),
        _ => action.list_overridden_endpoints().into_iter().any(is_affected),
    }
}
