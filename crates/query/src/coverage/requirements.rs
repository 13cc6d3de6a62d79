//! What a query requires of a machine's scans.

use std::{collections::BTreeSet, ops::RangeInclusive, time::Duration};

use jiff::Timestamp;
use skep_shared::{Profile, Text, Time, naming, record::ChangeChecks, tables::ProfileTtls};

/// These ecosystems never occur in a `project` scan.
const BASELINE_ONLY_ECOSYSTEMS: [&str; 2] = ["browser-extension", "homebrew"];

/// This ecosystem occurs in a `project` scan only if collectors find a portable editor.
const EDITOR_ECOSYSTEM: &str = "editor-extension";

const DEFAULT_PENDING_WORK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct CoverageRequirements {
    /// The maximum age of each profile's last complete run.
    pub ttls: ProfileTtls,
    /// Requires a complete run at or after this time.
    pub since: Option<Time>,
    /// Requires a complete run by the window's start, one inside it, and one since its end. An omitted bound requires
    /// nothing, and change checks throughout the window replace the run inside it.
    pub window: Option<RangeInclusive<Time>>,
    /// The queried ecosystems, or `None` for all.
    pub ecosystems: Option<BTreeSet<Text>>,
    pub cargo: CargoRequirement,
    /// How long to wait for scans that were acknowledged just before the query.
    pub pending_work_timeout: Duration,
}

/// What it means for a machine that its scans do not look for crates, as those of the scanner alone do not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CargoRequirement {
    None,
    /// The query could match a crate, so the machine has a limitation.
    Optional,
    /// The list names a crate, so the machine has a gap.
    Required,
}

impl Default for CoverageRequirements {
    fn default() -> Self {
        Self::new(ProfileTtls::default())
    }
}

impl CoverageRequirements {
    pub fn new(ttls: ProfileTtls) -> Self {
        Self {
            ttls,
            since: None,
            window: None,
            ecosystems: None,
            cargo: CargoRequirement::None,
            pending_work_timeout: DEFAULT_PENDING_WORK_TIMEOUT,
        }
    }

    /// Returns `true` if the query could match a package of `ecosystem`.
    pub(crate) fn includes_ecosystem(&self, ecosystem: &str) -> bool {
        naming::matches_any_ecosystem(self.ecosystems.as_ref(), ecosystem)
    }

    /// The profiles whose scans could contain a package of the queried ecosystems, on a machine whose agent
    /// `has_collectors` or not.
    pub(super) fn required_profiles(&self, has_collectors: bool) -> &'static [&'static str] {
        let is_baseline_only = |ecosystem: &Text| {
            BASELINE_ONLY_ECOSYSTEMS.contains(&ecosystem.as_str()) || ecosystem == EDITOR_ECOSYSTEM && !has_collectors
        };
        match &self.ecosystems {
            Some(ecosystems) if !ecosystems.is_empty() && ecosystems.iter().all(is_baseline_only) => {
                &[Profile::BASELINE]
            }
            _ => &Profile::RECURRING,
        }
    }

    /// Lists the ecosystems that the query could match in a stream of `profile`, all of which change checks must cover.
    pub(super) fn list_ecosystems_to_check(&self, profile: &Profile) -> BTreeSet<Text> {
        let known_ecosystems = naming::SCANNED_ECOSYSTEMS.into_iter().chain([naming::CARGO_ECOSYSTEM]);
        known_ecosystems
            .filter(|ecosystem| self.includes_ecosystem(ecosystem))
            .chain(self.ecosystems.iter().flatten().map(Text::as_str))
            .filter(|ecosystem| **profile == *Profile::BASELINE || !BASELINE_ONLY_ECOSYSTEMS.contains(ecosystem))
            .map(Text::from)
            .collect()
    }

    /// Returns `true` if the change `checks` of a stream of `profile` cover the queried ecosystems and all of `window`.
    pub(super) fn is_covered_by_checks(&self, checks: &ChangeChecks, profile: &Profile) -> bool {
        self.window.as_ref().is_none_or(|window| checks.periods.iter().any(|period| period.contains(window)))
            && checks.ecosystems.is_superset(&self.list_ecosystems_to_check(profile))
    }

    /// The time by which a stream must have had its first complete run.
    pub(super) fn required_scan_by(&self) -> Option<Time> {
        let window_start = self.window.as_ref().map(|window| *window.start());
        window_start.filter(|start| *start > Time(Timestamp::MIN))
    }

    /// The time at or after which a stream must have a complete run.
    pub(super) fn required_scan_since(&self) -> Option<Time> {
        let window_end = self.window.as_ref().map(|window| *window.end());
        window_end.filter(|end| *end < Time(Timestamp::MAX)).max(self.since)
    }
}
