//! The summaries that several commands print on standard error.

use std::cmp::Reverse;

use itertools::Itertools;
use skep_advisories::AdvisoryList;
use skep_output::messages::{describe_action, format_evidence_summary, format_summary};
use skep_query::{EndpointCoverage, ExposureResult};
use skep_shared::{
    decision::Decision,
    text::{format_abbreviated_list, format_count},
};
use skep_store::HealthIssue;

use super::status_line::print_status;

/// Up to this many uncovered machines get a line each. More are grouped by the kind of their coverage gaps.
const MAX_DETAILED_ENDPOINTS: usize = 20;

pub fn print_health_issues(issues: &[HealthIssue]) {
    for issue in issues {
        print_status!("The store is not up to date: {issue}.");
    }
}

pub fn print_decision(number: u64, decision: &Decision) {
    let (action_name, subject) = describe_action(&decision.action);
    print_status!("Decision {number}: {action_name} {subject}.");
}

pub fn print_list_summary(list: &AdvisoryList, source_name: &str) {
    if list.has_entries() || list.unresolved_advisory_ids.is_empty() {
        print_status!("Read {} from {source_name}.", list.format_size());
    } else {
        print_status!(
            "Read the ids of {} from {source_name}.",
            format_count(list.unresolved_advisory_ids.len(), "record")
        );
    }
    for note in list.format_parse_notes() {
        print_status!("  {note}");
    }
}

pub fn print_exposure_summary(result: &ExposureResult) {
    print_status!("{}", format_summary(result));
    if let Some(evidence_summary) = format_evidence_summary(result) {
        print_status!("{evidence_summary}");
    }
}

/// Prints the coverage gaps of `endpoints`. `listing_option` is the option or command that lists all of them.
pub fn print_uncovered_endpoints(endpoints: &[EndpointCoverage], listing_option: &str) {
    if endpoints.is_empty() {
        return;
    }
    let count = format_count(endpoints.len(), "machine");
    if endpoints.len() > MAX_DETAILED_ENDPOINTS {
        print_status!("Coverage gaps on {count}, which {listing_option} lists:");
        print_endpoints_by_gap_kind(endpoints);
        return;
    }
    print_status!("Coverage gaps on {count}:");
    for endpoint in endpoints {
        let names = [endpoint.hostname(), &endpoint.owner()].into_iter().filter(|name| !name.is_empty()).join(", ");
        let gaps = endpoint.gaps.iter().join("; ");
        if names.is_empty() {
            print_status!("  {}: {gaps}", endpoint.endpoint_id);
        } else {
            print_status!("  {} ({names}): {gaps}", endpoint.endpoint_id);
        }
    }
}

/// Prints a line for each kind of coverage gap, the most frequent first.
fn print_endpoints_by_gap_kind(endpoints: &[EndpointCoverage]) {
    let labeled_ids = endpoints.iter().flat_map(|endpoint| {
        let labels = endpoint.gaps.iter().map(|gap| gap.kind.label()).unique();
        labels.map(|label| (label, &endpoint.endpoint_id))
    });
    let groups = labeled_ids.into_group_map().into_iter();
    for (label, endpoint_ids) in groups.sorted_by_key(|(label, endpoint_ids)| (Reverse(endpoint_ids.len()), *label)) {
        print_status!("  {label} ({}): {}", endpoint_ids.len(), format_abbreviated_list(3, endpoint_ids));
    }
}
