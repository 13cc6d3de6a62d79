//! Which machines have, or ever had, the packages of an advisory list.
//!
//! Every command and screen runs one [`ExposureQuery`] and displays its [`ExposureResult`]. Alerts build their rows with
//! the same code.

mod advisory_ids;
mod counts;
mod exceptions;
mod feed_checks;
mod ledger_details;
mod matching;
mod query;
mod result;
mod row;
mod row_builder;

pub use self::{
    counts::{EvidenceCategory, ExposureCategory, ReportCounts, count_endpoints_by, count_endpoints_by_state},
    matching::{MatchResults, MatchSet, UnreviewedMention, match_items},
    query::{CoverageMode, ExposureQuery},
    result::{CoverageBasis, ExposureResult, Verdict},
    row::{ExposureRow, LocalPaths, RowEvidence, RowMatch, RowOwnership},
};
