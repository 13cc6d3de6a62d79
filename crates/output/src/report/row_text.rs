//! The texts for a row's machine, package and paths that the document and the notices share.

use skep_query::ExposureRow;
use skep_shared::PackageVersion;

pub(super) fn format_endpoint(hostname: &str, endpoint_id: &str) -> String {
    if hostname.is_empty() { endpoint_id.into() } else { format!("{hostname} ({endpoint_id})") }
}

pub(super) fn format_package(row: &ExposureRow) -> String {
    PackageVersion { version: &*row.matched_version(), ..row.qualified_package() }.to_string()
}

pub(super) fn format_paths(row: &ExposureRow) -> Vec<String> {
    let mut lines = Vec::new();
    for path in &row.evidence.paths {
        lines.push(format!("{} ({}, {})", path.source_file, path.evidence_kind, path.state));
    }
    if row.evidence.has_more_paths {
        lines.push("and more paths, which could not be read from the store".into());
    }
    lines
}
