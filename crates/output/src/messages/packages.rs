//! The lines that follow the fleet-wide package listing.

use skep_query::PackageQueryResult;
use skep_shared::text::format_count;

use super::format_health_issue;

/// Formats what was counted and when, and then each reason why there may be more.
pub fn format_package_result(result: &PackageQueryResult) -> Vec<String> {
    let rows = format_count(result.rows.len(), "row");
    let machines = format_count(result.endpoint_count, "machine");
    let mut lines = vec![match result.as_of {
        Some(time) => format!("{rows} for {machines}, counted at {} UTC.", time.format_to_minute()),
        None => format!("{rows} for {machines}."),
    }];
    if result.unindexed_endpoint_count > 0 {
        let machines = format_count(result.unindexed_endpoint_count, "machine");
        lines.push(format!("The latest scans of {machines} are not counted yet, so there may be more."));
    }
    lines.extend(result.health_issues.iter().map(format_health_issue));
    lines
}
