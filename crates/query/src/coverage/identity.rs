//! Detects an id that several machines share, and a host name that several devices have had.

use std::{collections::BTreeSet, fmt};

use itertools::Itertools;
use skep_shared::{EndpointId, Text, Time, decision::DecisionState, tables::StreamStatus};

use super::gap::{CoverageGapKind, format_names};

/// The maximum number of host names in one [`IdentityWarning::SharedId`].
const MAX_SHARED_ID_HOSTNAMES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum IdentityWarning {
    /// The host names that report with the same id.
    SharedId(Vec<Text>),
    /// The devices that have had the same host name.
    SharedHostname(Vec<EndpointId>),
}

/// The period in which one stream has reported its current host name.
#[derive(Clone, Copy)]
struct HostnamePeriod<'a> {
    hostname: &'a Text,
    start: Option<Time>,
    end: Option<Time>,
}

/// `statuses` are those of every stream of `endpoint_id`.
pub(super) fn find_identity_warnings<'a>(
    endpoint_id: &EndpointId,
    statuses: impl Iterator<Item = &'a StreamStatus>,
    decision_state: &DecisionState,
) -> Vec<IdentityWarning> {
    let mut warnings = Vec::new();
    let hostnames = find_concurrent_hostnames(statuses);
    if !hostnames.is_empty() {
        warnings.push(IdentityWarning::SharedId(hostnames.into_iter().take(MAX_SHARED_ID_HOSTNAMES).collect()));
    }
    let device_ids = decision_state.devices.inventory.device_ids_for_host(endpoint_id).cloned().collect_vec();
    if device_ids.len() > 1 {
        warnings.push(IdentityWarning::SharedHostname(device_ids));
    }
    warnings
}

/// Finds the host names that alternate within one stream, or whose periods overlap in two streams. A rename causes no
/// overlap, because no stream reports the old name after another has reported the new one.
fn find_concurrent_hostnames<'a>(statuses: impl Iterator<Item = &'a StreamStatus>) -> BTreeSet<Text> {
    let mut hostnames = BTreeSet::new();
    let mut periods = Vec::new();
    for status in statuses.filter(|status| status.retired_at.is_none() && status.hostname_since.is_some()) {
        hostnames.extend(status.alternating_hostnames.iter().cloned());
        let end = status.last_scan().map(|(_, run)| run.time);
        periods.push(HostnamePeriod { hostname: &status.scan.hostname, start: status.hostname_since, end });
    }
    periods.sort_by_key(|period| (period.start, period.end));

    let mut latest_ending: Option<HostnamePeriod> = None;
    for period in periods {
        if let Some(earlier) = latest_ending
            && !period.hostname.eq_ignore_ascii_case(earlier.hostname)
            && earlier.end > period.start
            && period.end > earlier.start
        {
            hostnames.extend([period.hostname.to_lowercase(), earlier.hostname.to_lowercase()]);
        }
        if latest_ending.is_none_or(|earlier| earlier.end < period.end) {
            latest_ending = Some(period);
        }
    }
    hostnames
}

impl fmt::Display for IdentityWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SharedId(hostnames) => CoverageGapKind::SharedId(hostnames.clone()).fmt(f),
            Self::SharedHostname(device_ids) => {
                write!(f, "several devices have had this host name: {}", format_names(device_ids))
            }
        }
    }
}
