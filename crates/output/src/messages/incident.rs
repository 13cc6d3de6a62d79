//! The sentences for an incident's closures and notes.

use skep_query::incident::{ClosureStatus, IncidentAnnotations, ReopenReason};
use skep_shared::text::{format_abbreviated_list, format_count};

const MAX_UNCOVERED_IDS: usize = 20;

pub fn format_annotations(annotations: &IncidentAnnotations) -> Vec<String> {
    let notes = annotations.notes.iter().map(ToString::to_string);
    annotations.closures.iter().map(format_closure).chain(notes).collect()
}

/// Formats who closed the incident and why, the machines that it excepted, and whether the closure is still valid.
pub fn format_closure(status: &ClosureStatus) -> String {
    let closure = &status.closure;
    let mut sentences = vec![format!(
        "{} was closed on {} by {}: {}.",
        status.watchlist_name,
        closure.closed_at.format_to_minute(),
        closure.closed_by,
        closure.reason.trim_end_matches('.')
    )];
    if !closure.uncovered_endpoint_ids.is_empty() {
        sentences.push(format!(
            "It was closed without coverage of {}: {}.",
            format_count(closure.uncovered_endpoint_ids.len(), "machine"),
            format_abbreviated_list(MAX_UNCOVERED_IDS, &closure.uncovered_endpoint_ids)
        ));
    }

    if let Some(reopen_reason) = status.reopen_reason {
        let reason = match reopen_reason {
            ReopenReason::ListChanged => "the list has changed since",
            ReopenReason::RowsOpen => "rows are open again",
            ReopenReason::RowsResolvedSince => "rows have been open since",
        };
        sentences.push(format!("The closure is no longer valid, because {reason}."));
    } else if !status.non_exempt_endpoint_ids.is_empty() {
        let machines = format_count(status.non_exempt_endpoint_ids.len(), "other machine");
        sentences.push(format!("But this answer does not cover {machines}."));
    } else if status.is_result_inconclusive {
        sentences.push("But today's answer is not clear.".into());
    }
    sentences.join(" ")
}
