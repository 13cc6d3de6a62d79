//! Adds notes to incidents and machines, and closes incidents.

use std::collections::BTreeSet;

use itertools::Itertools;
use skep_output::messages::{format_summary, format_warnings};
use skep_query::{CoverageRequirements, ExposureQuery};
use skep_shared::{EndpointId, decision::DecisionAction};

use super::ActionService;
use crate::error::{ActionError, ReasonPurpose, Result};

const MAX_NOTE_BYTES: usize = 4000;

/// At least one of `watchlist_name` and `endpoint_id` must be set.
pub struct NoteRequest {
    pub watchlist_name: Option<String>,
    pub endpoint_id: Option<EndpointId>,
    pub text: String,
}

pub struct CloseIncidentRequest {
    pub watchlist_name: String,
    pub requirements: CoverageRequirements,
    /// The machines that may have coverage gaps.
    pub exempt_endpoint_ids: BTreeSet<EndpointId>,
    pub reason: String,
}

pub struct CloseIncidentResult {
    pub decision_number: u64,
    /// The exempt machines that have coverage gaps.
    pub uncovered_endpoint_ids: BTreeSet<EndpointId>,
    /// The exempt machines that are covered, and so needed no exemption.
    pub covered_exempt_endpoint_ids: BTreeSet<EndpointId>,
}

impl ActionService {
    pub async fn add_note(&self, request: NoteRequest) -> Result<u64> {
        let NoteRequest { watchlist_name, endpoint_id, text } = request;
        if let Some(name) = &watchlist_name {
            // Fails if no list has this name.
            self.query.load_watchlist(name).await?;
        }
        let text = text.trim();
        if text.is_empty() {
            return Err(ActionError::EmptyNote);
        }
        if text.len() > MAX_NOTE_BYTES {
            return Err(ActionError::NoteTooLong { max_bytes: MAX_NOTE_BYTES });
        }
        if watchlist_name.is_none() && endpoint_id.is_none() {
            return Err(ActionError::NoteWithoutSubject);
        }
        self.submit_decision(DecisionAction::Note { watchlist_name, endpoint_id, text: text.into() }, "").await
    }

    /// Records that an incident is over. The list's exposure result must be clear, except for the exempt machines.
    pub async fn close_incident(&self, request: CloseIncidentRequest) -> Result<CloseIncidentResult> {
        let CloseIncidentRequest { watchlist_name, requirements, exempt_endpoint_ids, reason } = request;
        let list = self.query.load_advisory_list(&watchlist_name).await?;
        let result = self.query.run_exposure_query(ExposureQuery::new(list, requirements)).await?;

        let annotations = self.query.load_incident_annotations(std::slice::from_ref(&watchlist_name), &result).await?;
        for status in &annotations.closures {
            if status.reopen_reason.is_none() && status.non_exempt_endpoint_ids.is_empty() {
                return Err(ActionError::AlreadyClosed {
                    watchlist_name,
                    decision_number: status.closure.decision_number,
                });
            }
        }
        ReasonPurpose::Close.validate_reason(&reason)?;

        let open_rows = result.matches.rows.iter().filter(|row| row.is_open());
        let exposed_ids = open_rows.map(|row| &row.endpoint_id).unique().cloned().collect_vec();
        if !exposed_ids.is_empty() {
            return Err(ActionError::RowsStillOpen { endpoint_ids: exposed_ids });
        }
        if !result.is_clear_ignoring_endpoint_gaps() {
            let mut explanation = vec![format_summary(&result)];
            explanation.extend(format_warnings(&result));
            return Err(ActionError::ResultNotClear { explanation });
        }
        let uncovered_endpoints = result.coverage.iter().flat_map(|coverage| &coverage.uncovered_endpoints);
        let uncovered_endpoint_ids: BTreeSet<_> =
            uncovered_endpoints.map(|endpoint| endpoint.endpoint_id.clone()).collect();
        let non_exempt_ids = &uncovered_endpoint_ids - &exempt_endpoint_ids;
        if !non_exempt_ids.is_empty() {
            return Err(ActionError::UncoveredEndpoints { endpoint_ids: non_exempt_ids });
        }

        let action = DecisionAction::Close { watchlist_name, uncovered_endpoint_ids: uncovered_endpoint_ids.clone() };
        let decision_number = self.submit_decision(action, &reason).await?;
        let covered_exempt_endpoint_ids = &exempt_endpoint_ids - &uncovered_endpoint_ids;
        Ok(CloseIncidentResult { decision_number, uncovered_endpoint_ids, covered_exempt_endpoint_ids })
    }
}
