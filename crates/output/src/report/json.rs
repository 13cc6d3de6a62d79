//! The report as JSON. Its keys are public API.

use serde_json::{Value, json};
use skep_query::{
    incident::{ClosureStatus, IncidentReport},
    time_parse::to_finite_bound,
};
use skep_shared::decision::{Decision, OperatorNote};

use super::{
    format_limitations,
    timeline::{build_timeline, compute_exposure_series},
};
use crate::{
    columns::rows_to_json,
    messages::{describe_action, format_summary},
};

/// Increases with every change that a consumer of the JSON would have to follow.
const JSON_VERSION: u32 = 1;

pub fn build_json(report: &IncidentReport) -> Value {
    let IncidentReport { result, annotations, .. } = report;
    let window = report
        .window
        .as_ref()
        .map(|window| json!({"from": to_finite_bound(window.start()), "to": to_finite_bound(window.end())}));
    let timeline = build_timeline(report).into_iter().map(|event| json!({"at": event.at, "text": event.text}));
    let series =
        compute_exposure_series(report).into_iter().map(|(time, count)| json!({"at": time, "machines": count}));
    let decisions = report.decisions.iter().map(|(number, decision)| decision_to_json(*number, decision));
    json!({
        "version": JSON_VERSION,
        "subject": report.subject,
        "made_at": report.generated_at,
        "during": window,
        "verdict": result.verdict().to_string(),
        "headline": format_summary(result),
        "complete_until": result.complete_until,
        "basis": result.compute_basis(),
        "machines": report.compute_counts(),
        "closed": Value::from_iter(annotations.closures.iter().map(closure_to_json)),
        "timeline": Value::from_iter(timeline),
        "over_time": Value::from_iter(series),
        "rows": rows_to_json(report.rows()),
        "unvouched": rows_to_json(result.uncovered_endpoints()),
        "decisions": Value::from_iter(decisions),
        "notes": Value::from_iter(annotations.notes.iter().map(note_to_json)),
        "limits": format_limitations(report),
    })
}

fn closure_to_json(status: &ClosureStatus) -> Value {
    json!({
        "list": status.watchlist_name,
        "at": status.closure.closed_at,
        "by": status.closure.closed_by,
        "why": status.closure.reason,
        "unknown": status.closure.uncovered_endpoint_ids,
        "other_unknown": status.non_exempt_endpoint_ids,
        "stands": status.reopen_reason.is_none(),
    })
}

fn decision_to_json(number: u64, decision: &Decision) -> Value {
    let (action_name, subject) = describe_action(&decision.action);
    json!({
        "number": number,
        "at": decision.decided_at,
        "by": decision.actor,
        "action": action_name,
        "what": subject,
        "why": decision.reason,
    })
}

fn note_to_json(note: &OperatorNote) -> Value {
    json!({
        "at": note.created_at,
        "by": note.author,
        "list": note.watchlist_name,
        "endpoint_id": note.endpoint_id,
        "text": note.text,
    })
}
