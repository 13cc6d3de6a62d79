//! Renders an incident report.
//!
//! [`build_document`] turns it into a [`ReportDocument`] of plain text, which Markdown and HTML only escape and lay out.
//! [`build_json`] and [`build_owner_notices`] use the report directly.

mod cache_commands;
mod document;
mod json;
mod markdown;
mod notices;
mod owners;
mod row_text;
mod timeline;

use skep_query::incident::IncidentReport;

pub use self::{
    document::{DocumentBlock, ReportDocument, ReportTable, build_document},
    json::build_json,
    notices::{OwnerNotice, build_owner_notices},
};
use crate::messages::format_warnings;

const GENERAL_LIMITATIONS: [&str; 4] = [
    "skep sees that a package was on a disk. It cannot say whether the package's code ran, or what that code took or left \
     behind.",
    "A package that was installed and removed between two scans is seen only through a cache or a change check. A package arrived at some time before it was \
     first seen, and left at some time after it was last seen.",
    "Private directories, and ecosystems and files that the scanner does not read, are not covered. Nor is a machine that \
     was never enrolled or imported.",
    "Only some kinds of file say whether a package has install scripts, so a package that is not marked may have had them.",
];

/// Formats what the report cannot show: first the warnings of its own result, then the limits of every report.
fn format_limitations(report: &IncidentReport) -> Vec<String> {
    let mut limitations = format_warnings(&report.result);
    limitations.extend(GENERAL_LIMITATIONS.map(String::from));
    limitations
}
