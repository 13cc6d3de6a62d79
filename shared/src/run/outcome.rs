//! The promotion rule: only a run that is known to have been ingested in full may change current state and history.

use std::cmp::Ordering;

use crate::record::{CHANGE_REPORT_STATUS, ScanSummary};

/// The classification of a run. Every run is evidence, regardless of its outcome.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Outcome {
    Promoted,
    Error,
    Partial,
    TimedOut,
    FindingsOnly,
    /// Fewer packages were ingested than the summary counts. The run is evaluated again when more arrive.
    Waiting,
    /// More packages were ingested than the summary counts.
    Inconsistent,
    /// No summary was ingested, so the run has no row.
    Unfinished,
    /// An operator has voided the run.
    Void,
    /// The packages that a change check found to be new. The run is healthy, but it is not a scan.
    ChangeReport,
}

impl Outcome {
    /// Classifies a run from its `summary` and its number of distinct package records, `ingested_count`.
    pub fn classify(summary: Option<&ScanSummary>, ingested_count: u64) -> Self {
        let Some(summary) = summary else { return Self::Unfinished };
        let status = summary.status.as_str();
        if status == "error" {
            Self::Error
        } else if summary.timed_out && matches!(status, "complete" | "partial") {
            Self::TimedOut
        } else if !is_success_status(status) || summary.http_batches_failed > 0 || !summary.error.is_empty() {
            Self::Partial
        } else if summary.package_records_suppressed > 0 {
            Self::FindingsOnly
        } else {
            match ingested_count.cmp(&summary.package_records_emitted) {
                Ordering::Less => Self::Waiting,
                _ if status == CHANGE_REPORT_STATUS => Self::ChangeReport,
                Ordering::Greater => Self::Inconsistent,
                Ordering::Equal => Self::Promoted,
            }
        }
    }

    /// Returns `false` for a change report, which says nothing about the health of a stream's scans.
    pub fn is_scan(self) -> bool {
        self != Self::ChangeReport
    }
}

fn is_success_status(status: &str) -> bool {
    matches!(status, "complete" | CHANGE_REPORT_STATUS)
}

/// Explains why a run with `outcome` was not promoted. Returns `None` if it was promoted, or is a change report.
pub fn format_not_promoted_reason(
    outcome: Outcome,
    summary: Option<&ScanSummary>,
    ingested_count: u64,
) -> Option<String> {
    let empty_summary = ScanSummary::default();
    let summary = summary.unwrap_or(&empty_summary);
    let ScanSummary {
        status, error, package_records_emitted: emitted_count, http_batches_failed: failed_count, ..
    } = summary;
    Some(match outcome {
        Outcome::Void => "an operator has voided it".into(),
        Outcome::Unfinished => "no scan_summary has arrived".into(),
        Outcome::Promoted | Outcome::ChangeReport => return None,
        Outcome::TimedOut => "the scan hit its time limit".into(),
        Outcome::FindingsOnly => "the scan left out its package records".into(),
        Outcome::Waiting => format!("{ingested_count} of its {emitted_count} package records have arrived"),
        Outcome::Inconsistent if ingested_count <= *emitted_count => {
            "it has more records than the limit for a run".into()
        }
        Outcome::Inconsistent => {
            format!("{ingested_count} package records arrived, but its summary counts {emitted_count}")
        }
        Outcome::Error | Outcome::Partial => {
            if !error.is_empty() {
                format!("the scanner reported: {error}")
            } else if !is_success_status(status) {
                format!("its status is {status:?}")
            } else {
                format!("{failed_count} of its HTTP batches failed")
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_matching_rule_determines_outcome() {
        let mut summary =
            ScanSummary { status: "complete".into(), package_records_emitted: 2, ..ScanSummary::default() };
        let outcomes = [1, 2, 3].map(|ingested_count| Outcome::classify(Some(&summary), ingested_count));
        assert_eq!(outcomes, [Outcome::Waiting, Outcome::Promoted, Outcome::Inconsistent]);

        let mut classify_after = |change: fn(&mut ScanSummary)| {
            change(&mut summary);
            Outcome::classify(Some(&summary), 1)
        };
        assert_eq!(classify_after(|summary| summary.package_records_suppressed = 1), Outcome::FindingsOnly);
        assert_eq!(classify_after(|summary| summary.http_batches_failed = 1), Outcome::Partial);
        assert_eq!(classify_after(|summary| summary.timed_out = true), Outcome::TimedOut);
        assert_eq!(classify_after(|summary| summary.status = "cancelled".into()), Outcome::Partial);
        assert_eq!(classify_after(|summary| summary.status = "error".into()), Outcome::Error);
    }
}
