//! The lines that accompany one exposure row.

use std::collections::BTreeSet;

use itertools::Itertools;
use skep_query::ExposureRow;
use skep_shared::Text;

const MAX_ADVISORY_SUMMARIES: usize = 3;

/// Formats the row's advisory summaries, its exceptions, its sources, and why it is not open.
pub fn format_row_details(row: &ExposureRow) -> Vec<String> {
    let summaries = row.matching.advisories.iter().filter_map(|advisory| advisory.format_summary_line());
    let mut lines = summaries.take(MAX_ADVISORY_SUMMARIES).collect_vec();
    for (decision_number, reason) in &row.allowed_by {
        lines.push(format!("allowed by decision {decision_number}: {reason}"));
    }
    if row.evidence.has_lifecycle_scripts {
        lines.push("it has install scripts".into());
    }
    let sources = row.list_package_sources();
    if !sources.is_empty() {
        lines.push(format!("source: {}", sources.iter().join(", ")));
    }
    if row.is_local_only() {
        lines.push("not open: it is the machine's own package, and the list has only its name".into());
    }
    if row.is_bundled_only() {
        lines.push("not open: only a lock file inside another package names it".into());
    }
    lines
}

/// Formats the machine's host names and owners that differ from those in the row's own columns.
pub fn format_identity_changes(row: &ExposureRow) -> Vec<String> {
    let ExposureRow { evidence, ownership, .. } = row;
    let mut lines = Vec::new();
    if let Some(hostnames) = join_other_values(&evidence.hostnames, &evidence.hostname) {
        lines.push(format!("the machine also had the package while it was named {hostnames}"));
    }
    if let Some(owners) = join_other_values(&ownership.owners, &ownership.inventory_owner) {
        lines.push(format!("the machine also had the package while it belonged to {owners}"));
    }
    if !ownership.current_hostname.is_empty() && ownership.current_hostname != evidence.hostname {
        lines.push(format!("the machine is now named {}", ownership.current_hostname));
    }
    if !ownership.device.owner.is_empty() && ownership.device.owner != ownership.inventory_owner {
        lines.push(format!("the machine now belongs to {}", ownership.device.owner));
    }
    lines
}

/// Joins `values` except `shown_value`. Returns `None` if nothing remains.
fn join_other_values(values: &BTreeSet<Text>, shown_value: &Text) -> Option<String> {
    let joined = values.iter().filter(|value| *value != shown_value).join(", ");
    (!joined.is_empty()).then_some(joined)
}
