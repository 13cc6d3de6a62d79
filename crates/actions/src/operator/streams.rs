//! Decisions that correct scan data with facts that only an operator has.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use skep_query::{CoverageRequirements, QueryFilter, coverage::CoverageGapKind};
use skep_shared::{
    EndpointId,
    decision::{DecisionAction, StreamSelector},
    path::normalize_path,
    text::truncate_field,
};

use super::ActionService;
use crate::error::{ActionError, Result};

/// Paths that contain every home directory.
const TOO_BROAD_PATHS: [&str; 4] = ["/", ".", "/home", "/Users"];

pub struct AcceptPathRequest {
    /// `None` selects every machine, and requires a `path` that starts with `~/`.
    pub endpoint_id: Option<EndpointId>,
    pub path: String,
    pub reason: String,
}

pub struct AcceptPathResult {
    pub decision_number: u64,
    /// The number of skipped paths that are no longer coverage gaps. The decision stands even if counting them fails.
    pub accepted_path_count: Result<usize>,
}

impl ActionService {
    /// Removes the streams of `selector` from current state and from coverage.
    pub async fn retire_streams(&self, selector: StreamSelector, reason: &str) -> Result<u64> {
        self.validate_stream_selector(&selector).await?;
        self.submit_decision(DecisionAction::Retire { selector }, reason).await
    }

    /// Accepts that the streams of `selector` have no packages, or send no scans.
    pub async fn accept_empty_streams(&self, selector: StreamSelector, reason: &str) -> Result<u64> {
        // A recurring profile can be accepted even if the machine has never sent it.
        let profile = selector.profile.clone().filter(|profile| !profile.is_recurring());
        self.validate_stream_selector(&StreamSelector { profile, ..selector.clone() }).await?;
        self.submit_decision(DecisionAction::AcceptEmpty { selector }, reason).await
    }

    /// Accepts that scans cannot read a path, so that it is no longer a coverage gap.
    pub async fn accept_skipped_path(&self, request: AcceptPathRequest) -> Result<AcceptPathResult> {
        let AcceptPathRequest { endpoint_id, path, reason } = request;
        let count_before = self.count_skipped_paths().await?;
        let path = truncate_field(&normalize_path(path.trim()));
        let is_fleet_wide = endpoint_id.is_none();
        if TOO_BROAD_PATHS.contains(&&*path) || (is_fleet_wide && path == "~") {
            return Err(ActionError::PathTooBroad { path });
        }
        if is_fleet_wide && !path.starts_with("~/") {
            return Err(ActionError::PathRequiresEndpoint { path });
        }
        let decision_number = self.submit_decision(DecisionAction::AcceptPath { endpoint_id, path }, &reason).await?;
        let accepted_path_count =
            self.count_skipped_paths().await.map(|count_after| count_before.saturating_sub(count_after));
        Ok(AcceptPathResult { decision_number, accepted_path_count })
    }

    /// Counts the skipped paths that are coverage gaps, over all machines.
    async fn count_skipped_paths(&self) -> Result<usize> {
        let endpoints =
            self.query.list_endpoint_coverage(&QueryFilter::default(), &CoverageRequirements::default()).await?;
        let mut path_count = 0;
        for gap in endpoints.iter().flat_map(|endpoint| &endpoint.gaps) {
            if let CoverageGapKind::SkippedPaths(paths) = &gap.kind {
                path_count += paths.len();
            }
        }
        Ok(path_count)
    }

    /// Removes from current state and history the one run in `filter` whose id starts with `run_id_prefix`.
    pub async fn void_run(&self, filter: &QueryFilter, run_id_prefix: &str, reason: &str) -> Result<u64> {
        let rows = self.query.find_runs_by_id_prefix(filter, run_id_prefix).await?;
        let mut runs = rows.into_iter().map(|row| (row.stream.endpoint_id.clone(), row.item)).dedup();
        let Some((endpoint_id, run_id)) = runs.next() else {
            return Err(ActionError::RunNotFound { prefix: run_id_prefix.into() });
        };
        if runs.next().is_some() {
            return Err(ActionError::AmbiguousRun { prefix: run_id_prefix.into() });
        }
        self.submit_decision(DecisionAction::Void { endpoint_id, run_id }, reason).await
    }

    /// Records that quarantined lines have been ingested. `entries` maps each quarantine file's key to entry indexes.
    pub async fn record_quarantine_replay(&self, entries: BTreeMap<String, BTreeSet<usize>>) -> Result<u64> {
        self.submit_decision(DecisionAction::Replay { entries }, "").await
    }

    /// Rejects a `selector` whose profile or uid matches no stream, so that a typo is not recorded as a decision.
    async fn validate_stream_selector(&self, selector: &StreamSelector) -> Result<()> {
        let statuses = self.store().tables().list_stream_statuses(&selector.endpoint_id).await?;
        let selects_all_streams = selector.profile.is_none() && selector.uid.is_none();
        if !selects_all_streams && !statuses.iter().any(|status| selector.matches_stream(&status.stream)) {
            return Err(ActionError::StreamNotFound { endpoint_id: selector.endpoint_id.clone() });
        }
        Ok(())
    }
}
