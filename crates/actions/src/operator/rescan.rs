//! Requests new scans. The request is a decision, which agents poll for.

use skep_query::{
    CoverageStatus, EndpointCoverage,
    incident::{RescanScope, RescanSelection},
};
use skep_shared::decision::DecisionAction;

use super::ActionService;
use crate::error::Result;

pub struct RescanResult {
    pub decision_number: u64,
    /// The machines that were asked to scan.
    pub endpoints: Vec<EndpointCoverage>,
}

impl ActionService {
    /// Asks the machines of `selection` to scan again. A retired machine is asked only if it is selected by name.
    ///
    /// Returns `None`, and records nothing, if no machine is left to ask.
    pub async fn request_rescan(&self, selection: &RescanSelection) -> Result<Option<RescanResult>> {
        let mut endpoints = self.query.list_rescan_candidates(selection).await?;
        if !matches!(selection.scope, RescanScope::Named(_)) {
            endpoints.retain(|endpoint| endpoint.coverage_status != CoverageStatus::Retired);
        }
        if endpoints.is_empty() {
            return Ok(None);
        }
        let is_whole_fleet = matches!(selection.scope, RescanScope::All) && selection.team.is_none();
        let endpoint_ids = if is_whole_fleet {
            None
        } else {
            Some(endpoints.iter().map(|endpoint| endpoint.endpoint_id.clone()).collect())
        };
        let decision_number = self.submit_decision(DecisionAction::Rescan { endpoint_ids }, "").await?;
        Ok(Some(RescanResult { decision_number, endpoints }))
    }
}
