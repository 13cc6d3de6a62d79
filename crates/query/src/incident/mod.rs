//! An incident: an exposure result, with the decisions, notes and closures that relate to it.

mod annotations;
mod report;
mod rescan;

use std::collections::BTreeSet;

use skep_shared::{EndpointId, decision::DecisionAction};

pub use self::{
    annotations::{ClosureStatus, IncidentAnnotations, ReopenReason},
    report::IncidentReport,
    rescan::{RescanScope, RescanSelection},
};
use crate::{ExposureResult, ExposureRow};

/// Collects the machines that have a row in `result` or are not covered.
fn collect_affected_endpoints(result: &ExposureResult) -> BTreeSet<&EndpointId> {
    let uncovered_ids = result.uncovered_endpoints().iter().map(|endpoint| &endpoint.endpoint_id);
    result.matches.rows.iter().map(|row| &row.endpoint_id).chain(uncovered_ids).collect()
}

/// Returns `true` if `action` is a resolution that names any of `rows`.
fn resolves_any_row(action: &DecisionAction, rows: &[ExposureRow]) -> bool {
    let DecisionAction::Resolve { resolutions } = action else { return false };
    rows.iter().any(|row| {
        let Some(resolution) = resolutions.get(&row.endpoint_id) else { return false };
        let mut resolved_packages = resolution.packages.iter();
        resolved_packages.any(|resolved| row.resolution_targets.iter().any(|target| resolved.includes(target)))
    })
}
