//! Counts machines. Every count goes through [`count_endpoints_by`], which counts a machine once, under its strongest row.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use skep_shared::{EndpointId, State, projection::WindowPresence, record::EvidenceKind};

use super::{ExposureResult, ExposureRow};

/// Counts each machine in `keys` once, under the smallest of its keys.
pub fn count_endpoints_by<'a, Key: Ord>(keys: impl IntoIterator<Item = (&'a EndpointId, Key)>) -> BTreeMap<Key, usize> {
    let mut counts = BTreeMap::new();
    for smallest_key in keys.into_iter().into_grouping_map().min().into_values() {
        *counts.entry(smallest_key).or_default() += 1;
    }
    counts
}

pub fn count_endpoints_by_state<'a>(rows: impl IntoIterator<Item = &'a ExposureRow>) -> BTreeMap<State, usize> {
    count_endpoints_by(rows.into_iter().map(|row| (&row.endpoint_id, row.state)))
}

/// How a result's summary sentence describes a row, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExposureCategory {
    Present,
    PossiblyPresent,
    OnlyInCache,
    Removed,
    PossibleMatch,
    Allowed,
    Resolved,
    LocalOnly,
    BundledOnly,
}

impl ExposureCategory {
    pub fn from_row(row: &ExposureRow) -> Self {
        match row.state {
            State::Resolved => Self::Resolved,
            State::Allowed => Self::Allowed,
            _ if row.is_bundled_only() => Self::BundledOnly,
            _ if row.is_local_only() => Self::LocalOnly,
            _ if row.is_possible_match() => Self::PossibleMatch,
            _ if row.is_only_in_cache() => Self::OnlyInCache,
            State::Present => Self::Present,
            State::Sighted | State::Unconfirmed => Self::PossiblyPresent,
            State::Removed => Self::Removed,
        }
    }
}

/// The machine counts of an incident report. A machine that is or was exposed counts in exactly one of the first four
/// fields, and in exactly one of the next five.
#[derive(Debug, Serialize)]
pub struct ReportCounts {
    #[serde(rename = "installed")]
    pub installed_count: usize,
    /// A package manager downloaded it, and no scan found it installed or configured.
    #[serde(rename = "cached")]
    pub cached_count: usize,
    #[serde(rename = "locked_only")]
    pub lock_file_only_count: usize,
    #[serde(rename = "possible_only")]
    pub possible_only_count: usize,

    #[serde(rename = "has_it_now")]
    pub present_count: usize,
    #[serde(rename = "may_still_have_it")]
    pub possibly_present_count: usize,
    #[serde(rename = "only_in_cache_now")]
    pub only_in_cache_count: usize,
    /// Scans show that the package is removed, and no operator has resolved the row yet.
    #[serde(rename = "cleaned")]
    pub removed_count: usize,
    #[serde(rename = "resolved")]
    pub resolved_count: usize,

    #[serde(rename = "with_install_scripts")]
    pub with_install_scripts_count: usize,
    /// Both window counts are `None` if the query has no window.
    #[serde(rename = "seen_in_window")]
    pub seen_in_window_count: Option<usize>,
    #[serde(rename = "maybe_in_window")]
    pub maybe_in_window_count: Option<usize>,
    /// Not exposed, because exceptions cover every row that is not bundled.
    #[serde(rename = "allowed_only")]
    pub allowed_only_count: usize,
    /// Not exposed, because every row is in bundled lock files only.
    #[serde(rename = "bundled_only")]
    pub bundled_only_count: usize,
    /// Not exposed, because the list has only the names of the machine's own packages.
    #[serde(rename = "local_only")]
    pub local_only_count: usize,
    #[serde(rename = "unknown")]
    pub uncovered_count: usize,
    #[serde(rename = "in_all")]
    pub total_count: usize,
}

/// The strongest evidence of a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EvidenceCategory {
    Installed,
    Cached,
    LockFileOnly,
    PossibleMatch,
    Allowed,
    LocalOnly,
    BundledOnly,
}

impl EvidenceCategory {
    pub fn from_row(row: &ExposureRow) -> Self {
        if row.is_bundled_only() {
            Self::BundledOnly
        } else if row.is_local_only() {
            Self::LocalOnly
        } else if row.state == State::Allowed {
            Self::Allowed
        } else if row.is_possible_match() {
            Self::PossibleMatch
        } else if row.is_installed_or_configured() {
            Self::Installed
        } else if row.evidence.kinds.contains(&EvidenceKind::Cached) {
            Self::Cached
        } else {
            Self::LockFileOnly
        }
    }
}

impl ReportCounts {
    pub(crate) fn from_result(result: &ExposureResult, has_window: bool) -> Self {
        let rows = &result.matches.rows;
        let by_evidence =
            count_endpoints_by(rows.iter().map(|row| (&row.endpoint_id, EvidenceCategory::from_row(row))));

        let exposed_rows = rows.iter().filter(|row| row.is_open_or_resolved());
        // A machine with only a possible match "may still have" the package, even if the match is present.
        let by_state = count_endpoints_by(exposed_rows.clone().map(|row| {
            let category = match ExposureCategory::from_row(row) {
                ExposureCategory::PossibleMatch if row.state == State::Removed => ExposureCategory::Removed,
                ExposureCategory::PossibleMatch => ExposureCategory::PossiblyPresent,
                category => category,
            };
            (&row.endpoint_id, category)
        }));
        let by_presence =
            count_endpoints_by(exposed_rows.clone().filter_map(|row| Some((&row.endpoint_id, row.window_presence?))));
        let rows_with_scripts = exposed_rows.filter(|row| row.evidence.has_lifecycle_scripts);

        Self {
            installed_count: get_count(&by_evidence, EvidenceCategory::Installed),
            cached_count: get_count(&by_evidence, EvidenceCategory::Cached),
            lock_file_only_count: get_count(&by_evidence, EvidenceCategory::LockFileOnly),
            possible_only_count: get_count(&by_evidence, EvidenceCategory::PossibleMatch),
            present_count: get_count(&by_state, ExposureCategory::Present),
            possibly_present_count: get_count(&by_state, ExposureCategory::PossiblyPresent),
            only_in_cache_count: get_count(&by_state, ExposureCategory::OnlyInCache),
            removed_count: get_count(&by_state, ExposureCategory::Removed),
            resolved_count: get_count(&by_state, ExposureCategory::Resolved),
            with_install_scripts_count: rows_with_scripts.unique_by(|row| &row.endpoint_id).count(),
            seen_in_window_count: has_window.then(|| get_count(&by_presence, WindowPresence::Seen)),
            maybe_in_window_count: has_window.then(|| get_count(&by_presence, WindowPresence::Maybe)),
            allowed_only_count: get_count(&by_evidence, EvidenceCategory::Allowed),
            bundled_only_count: get_count(&by_evidence, EvidenceCategory::BundledOnly),
            local_only_count: get_count(&by_evidence, EvidenceCategory::LocalOnly),
            uncovered_count: result.uncovered_endpoints().len(),
            total_count: result.coverage.as_ref().map_or(0, |coverage| coverage.endpoint_count),
        }
    }
}

fn get_count<Key: Ord>(counts: &BTreeMap<Key, usize>, key: Key) -> usize {
    counts.get(&key).copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoint_counts_once_under_its_strongest_state() {
        let [first_id, second_id] = ["A", "B"].map(EndpointId::from);
        let states = [(&first_id, State::Removed), (&first_id, State::Present), (&second_id, State::Removed)];
        assert_eq!(count_endpoints_by(states), [(State::Present, 1), (State::Removed, 1)].into());
    }
}
