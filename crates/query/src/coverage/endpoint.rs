//! One machine's coverage, with its identity and its streams.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use skep_shared::{
    EndpointId, Time,
    decision::{Device, RescanRequest},
    tables::{Freshness, StreamStatus},
};

use super::{
    CoverageEvaluator, CoverageGap, CoverageGapKind, CoverageLimitation, IdentityWarning,
    evaluator::find_persistent_gaps, identity::find_identity_warnings,
};
use crate::StreamRow;

/// The values of the `standing` column, the worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum CoverageStatus {
    NeverSeen,
    /// A required stream has no complete run within its TTL.
    Stale,
    /// The machine has any other coverage gap.
    #[strum(serialize = "doubtful")]
    Uncovered,
    #[strum(serialize = "vouched")]
    Covered,
    Retired,
}

/// A machine that has reported or is expected to, evaluated against the requirements of one query.
#[derive(Debug)]
pub struct EndpointCoverage {
    pub endpoint_id: EndpointId,
    /// The machine's entry in the device inventory, or a default one.
    pub device: Device,
    pub streams: Vec<StreamRow<Freshness>>,
    pub coverage_status: CoverageStatus,
    /// Empty if the machine is covered or retired.
    pub gaps: Vec<CoverageGap>,
    pub warnings: Vec<IdentityWarning>,
    /// The time of a rescan request that the machine has not completed yet.
    pub rescan_requested_at: Option<Time>,
    pub is_revoked: bool,
    /// The agent checks the files of every relevant stream for changes.
    pub has_change_checks: bool,
    /// Those checks cover the queried ecosystems and the query's window.
    pub(super) is_covered_by_checks: bool,
    pub(super) limitations: BTreeSet<CoverageLimitation>,
}

/// A row of the `endpoints` listing: a stream, or an expected machine that has no streams.
pub type EndpointRow = StreamRow<(Freshness, Arc<EndpointCoverage>)>;

impl EndpointCoverage {
    /// `is_expected` is `true` if the machine is enrolled or in the device inventory, and not retired.
    pub(crate) fn evaluate(evaluator: &CoverageEvaluator, is_expected: bool) -> Self {
        let CoverageEvaluator { endpoint_id, streams, decision_state, .. } = *evaluator;
        let is_reactivated = decision_state.devices.reactivated_at.contains_key(endpoint_id)
            && !decision_state.devices.retired_endpoints.contains(endpoint_id);
        let is_retired = !is_expected
            && !is_reactivated
            && streams.iter().all(|row| row.item == Freshness::Retired && find_persistent_gaps(&row.status).is_empty());

        let mut gaps = if is_retired { Vec::new() } else { evaluator.find_gaps() };
        let warnings = find_identity_warnings(endpoint_id, streams.iter().map(|row| &*row.status), decision_state);
        for warning in &warnings {
            if let IdentityWarning::SharedId(hostnames) = warning {
                gaps.push(CoverageGap { stream: None, kind: CoverageGapKind::SharedId(hostnames.clone()) });
            }
        }

        let status_without_gaps = if is_retired { CoverageStatus::Retired } else { CoverageStatus::Covered };
        let coverage_status = gaps.iter().map(CoverageStatus::from_gap).min().unwrap_or(status_without_gaps);
        let pending_rescan = decision_state
            .find_rescan_request(endpoint_id)
            .filter(|request| !is_retired && !has_completed_rescan(streams, request));
        Self {
            endpoint_id: endpoint_id.clone(),
            device: decision_state.devices.inventory.find_device(endpoint_id).cloned().unwrap_or_default(),
            streams: streams.to_vec(),
            coverage_status,
            gaps,
            warnings,
            rescan_requested_at: pending_rescan.map(|request| request.requested_at),
            is_revoked: decision_state
                .devices
                .enrollments
                .get(endpoint_id)
                .is_some_and(|enrollment| enrollment.is_revoked),
            has_change_checks: evaluator.has_change_checks(),
            is_covered_by_checks: evaluator.is_covered_by_checks(),
            limitations: evaluator.find_limitations(),
        }
    }

    /// The status of the stream that scanned last.
    pub fn newest_status(&self) -> Option<&StreamStatus> {
        self.streams.iter().map(|row| &*row.status).max_by_key(|status| status.scan.scan_time)
    }

    /// The host name in the newest scan or, if there is none, in the device inventory.
    pub fn hostname(&self) -> &str {
        let scanned_hostname = self.newest_status().map(|status| &status.scan.hostname);
        scanned_hostname.filter(|hostname| !hostname.is_empty()).unwrap_or(&self.device.hostname)
    }

    /// The inventory's owner or, if there is none, the scanned accounts. `root` is omitted unless it is the only one.
    pub fn owner(&self) -> String {
        if !self.device.owner.is_empty() {
            return self.device.owner.to_string();
        }
        let includes_retired = self.coverage_status == CoverageStatus::Retired;
        let streams = self.streams.iter().filter(|row| includes_retired || row.item != Freshness::Retired);
        let usernames = streams.map(|row| &row.status.scan.username).filter(|username| !username.is_empty());
        usernames.min_set_by_key(|username| *username == "root").into_iter().sorted().dedup().join(", ")
    }

    pub fn has_agent(&self) -> bool {
        self.streams.iter().any(|row| row.status.accounts.is_some())
    }

    /// The oldest of the active recurring streams' last complete runs. `None` if any of those streams has none.
    pub fn last_complete_at(&self) -> Option<Time> {
        let statuses = select_recurring_statuses(&self.streams);
        statuses.map(|status| status.last_complete_run.as_ref().map(|run| run.time)).min().flatten()
    }
}

impl CoverageStatus {
    fn from_gap(gap: &CoverageGap) -> Self {
        match gap.kind {
            CoverageGapKind::NeverSeen => Self::NeverSeen,
            CoverageGapKind::Stale { .. } | CoverageGapKind::OnlyIncomplete { .. } => Self::Stale,
            _ => Self::Uncovered,
        }
    }
}

impl EndpointRow {
    pub fn freshness(&self) -> Freshness {
        let (freshness, _) = self.item;
        freshness
    }

    pub fn coverage(&self) -> &EndpointCoverage {
        let (_, coverage) = &self.item;
        coverage
    }

    pub fn hostname(&self) -> &str {
        if self.status.scan.hostname.is_empty() { self.coverage().hostname() } else { &self.status.scan.hostname }
    }

    /// The inventory's owner or, if there is none, the account that scanned.
    pub fn owner(&self) -> &str {
        let inventory_owner = &self.coverage().device.owner;
        if inventory_owner.is_empty() { &self.status.scan.username } else { inventory_owner }
    }
}

/// Selects the statuses of the recurring streams that are not retired.
fn select_recurring_statuses(streams: &[StreamRow<Freshness>]) -> impl Iterator<Item = &StreamStatus> {
    let streams = streams.iter().filter(|row| row.stream.profile.is_recurring() && row.item != Freshness::Retired);
    streams.map(|row| &*row.status)
}

/// An agent reports the number of the request that it has completed, because its clock may be wrong. For a scan with no
/// agent, the scan's time decides.
fn has_completed_rescan(streams: &[StreamRow<Freshness>], request: &RescanRequest) -> bool {
    let has_rescanned = |status: &StreamStatus| match (&status.scope, &status.accounts) {
        (Some(scope), Some(_)) => scope.rescan_number == request.decision_number,
        _ => status.last_complete_run.as_ref().is_some_and(|run| run.time >= request.requested_at),
    };
    let mut statuses = select_recurring_statuses(streams).peekable();
    statuses.peek().is_some() && statuses.all(has_rescanned)
}
