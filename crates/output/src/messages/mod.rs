//! The sentences that describe query results. Every command and screen prints these, and has no wording of its own.

mod decision;
mod incident;
mod packages;
mod query_error;
mod row;
mod summary;
mod warnings;

use std::fmt::Display;

use skep_advisories::SourceLocation;
use skep_store::HealthIssue;

pub use self::{
    decision::describe_action,
    incident::{format_annotations, format_closure},
    packages::format_package_result,
    query_error::format_query_error,
    row::{format_identity_changes, format_row_details},
    summary::{format_evidence_summary, format_summary},
    warnings::format_warnings,
};

/// The maximum number of names or warnings of one kind in a message. The rest are counted.
const MAX_NAMES_PER_MESSAGE: usize = 8;

pub fn format_health_issue(issue: &HealthIssue) -> String {
    match issue {
        HealthIssue::UnhealthyFeed { feed, cause } => format!("The feed {feed} {cause}."),
        _ => format!("The store is not up to date: {issue}."),
    }
}

/// Typed input has no file, and so gets no location.
fn format_with_location(location: &SourceLocation, text: impl Display) -> String {
    if location.file.is_empty() { text.to_string() } else { format!("{location}: {text}") }
}
