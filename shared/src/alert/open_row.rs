//! The rule for when an alert is due: a watched row has opened, or the evidence of an open row has become stronger.
//!
//! The cause is irrelevant. Scans, decisions and feeds all compare a machine's open rows with those that were last
//! recorded for it.

use std::collections::BTreeMap;

use crate::{PackageVersion, Qualifier, Text, Time, tables::Interruptions};

/// Identifies a row among the rows of one machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OpenRowKey {
    pub package: PackageVersion,
    pub qualifier: Qualifier,
    pub requested_spec: Text,
}

/// The strength of the evidence of an open row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RowStrength {
    /// The match is stronger than `possible`.
    pub is_certain: bool,
    /// The highest [`crate::record::EvidenceKind::rank`] of any location.
    pub highest_rank: u32,
    /// The highest rank of any location that is present or sighted, or 0.
    pub current_rank: u32,
    pub last_seen: Time,
    pub interruptions: Interruptions,
}

/// A machine's open rows as of the last comparison. Each has been reported in an alert.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlertedRows {
    /// Increases with each change to `rows`. Alert ids include it, so that a row which opens twice gets two ids.
    pub generation: u64,
    pub rows: BTreeMap<OpenRowKey, RowStrength>,
}

impl OpenRowKey {
    /// Scanner versions disagree on whether a gem's version includes its platform, so the key omits it.
    pub fn new(package: PackageVersion<&str>, qualifier: &Qualifier, requested_spec: &str) -> Self {
        let (version, _platform) = package.split_platform();
        let package = PackageVersion { version, ..package }.into_owned();
        Self { package, qualifier: qualifier.clone(), requested_spec: requested_spec.into() }
    }
}

impl RowStrength {
    /// Returns `true` if an open row with this strength needs an alert. `before` is `None` if the row was not open.
    pub fn needs_alert(&self, before: Option<&Self>) -> bool {
        before.is_none_or(|before| {
            self.is_stronger_than(before)
                || self.has_returned_since(before)
                || self.is_downloaded_since(before)
                || self.interruptions.resolved_through > before.interruptions.resolved_through
        })
    }

    /// Returns `true` if the last evidence in `before` was followed by a scan without the package, and then by new
    /// evidence.
    pub fn has_returned_since(&self, before: &Self) -> bool {
        self.interruptions.last_absent_at > before.interruptions.last_absent_at.max(Some(before.last_seen))
    }

    /// Returns `true` if the package was downloaded after the last download in `before` or, if `before` has none, after
    /// its last evidence. The first report of an old download therefore raises no alert.
    pub fn is_downloaded_since(&self, before: &Self) -> bool {
        self.interruptions.last_download_at > before.interruptions.last_download_at.or(Some(before.last_seen))
    }

    /// Returns `true` if `self` exceeds `other` in certainty or in either rank.
    pub fn is_stronger_than(&self, other: &Self) -> bool {
        self.is_certain && !other.is_certain
            || self.highest_rank > other.highest_rank
            || self.current_rank > other.current_rank
    }

    /// Returns the least strength against which neither `self` nor `other` needs an alert.
    pub fn join(self, other: Self) -> Self {
        let left = self.interruptions;
        let right = other.interruptions;
        Self {
            is_certain: self.is_certain || other.is_certain,
            highest_rank: self.highest_rank.max(other.highest_rank),
            current_rank: self.current_rank.max(other.current_rank),
            last_seen: self.last_seen.max(other.last_seen),
            interruptions: Interruptions {
                last_absent_at: left.last_absent_at.max(right.last_absent_at),
                resolved_through: left.resolved_through.max(right.resolved_through),
                last_download_at: left.last_download_at.max(right.last_download_at),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::at_hour;

    #[test]
    fn alert_is_due_only_when_a_row_opens_or_strengthens() {
        let interruptions = Interruptions::default();
        let before =
            RowStrength { is_certain: false, highest_rank: 1, current_rank: 1, last_seen: at_hour(5), interruptions };
        let absent_at = |hour| Interruptions { last_absent_at: Some(at_hour(hour)), ..interruptions };
        let resolved = Interruptions { resolved_through: Some(at_hour(6)), ..interruptions };
        let downloaded_at = |hour| Interruptions { last_download_at: Some(at_hour(hour)), ..interruptions };
        assert!(before.needs_alert(None));
        for (after, expected) in [
            (RowStrength { last_seen: at_hour(9), ..before }, false),
            (RowStrength { current_rank: 0, ..before }, false),
            (RowStrength { interruptions: absent_at(4), ..before }, false),
            (RowStrength { interruptions: absent_at(6), last_seen: at_hour(9), ..before }, true),
            (RowStrength { interruptions: resolved, ..before }, true),
            (RowStrength { interruptions: downloaded_at(4), ..before }, false),
            (RowStrength { interruptions: downloaded_at(6), ..before }, true),
            (RowStrength { is_certain: true, ..before }, true),
            (RowStrength { highest_rank: 2, ..before }, true),
            (RowStrength { current_rank: 2, ..before }, true),
        ] {
            assert_eq!(after.needs_alert(Some(&before)), expected, "{after:?}");
            assert!(!after.needs_alert(Some(&after.join(before))), "{after:?}");
        }
    }
}
