//! Describes a decision's action, for the decision log, reports and alerts.

use itertools::Itertools;
use skep_shared::{
    EndpointId,
    decision::{DecisionAction, StreamSelector},
    text::format_count,
};

/// More machines than this are counted instead of listed.
const MAX_LISTED_ENDPOINTS: usize = 3;

/// Returns the values of the `action` and `what` columns: the action's public name, and what it applies to.
pub fn describe_action(action: &DecisionAction) -> (&'static str, String) {
    match action {
        DecisionAction::Enroll { device_ids } => ("enroll", format_endpoints(device_ids.iter())),
        DecisionAction::Revoke { device_ids } => ("revoke", format_endpoints(device_ids.iter())),
        DecisionAction::Import { devices, .. } => ("import", format_endpoints(devices.iter().map(|device| &device.id))),
        DecisionAction::Watch { name, entry_count, .. } => {
            ("watch", format!("{name}, of {}", format_count(*entry_count, "package")))
        }
        DecisionAction::Amend { name, added_sources, removed_sources } => {
            let mut description = name.clone();
            for (verb, sources) in [("adding", added_sources), ("dropping", removed_sources)] {
                if !sources.is_empty() {
                    description += &format!(", {verb} {}", sources.iter().join(" and "));
                }
            }
            ("watch", description)
        }
        DecisionAction::Allow { rule } => ("allow", rule.to_string()),
        DecisionAction::Note { watchlist_name, endpoint_id, text } => {
            let subjects = watchlist_name.as_deref().into_iter().chain(endpoint_id.as_deref()).join(" and ");
            ("note", format!("on {subjects}: {text}"))
        }
        DecisionAction::Close { watchlist_name, uncovered_endpoint_ids } if uncovered_endpoint_ids.is_empty() => {
            ("close", watchlist_name.clone())
        }
        DecisionAction::Close { watchlist_name, uncovered_endpoint_ids } => {
            ("close", format!("{watchlist_name}, without {}", format_endpoints(uncovered_endpoint_ids.iter())))
        }
        DecisionAction::Unwatch { name } => ("unwatch", name.clone()),
        DecisionAction::Dismiss { word, dismissal_keys } => {
            ("dismiss", format!("{word}, in {}", format_count(dismissal_keys.len(), "place")))
        }
        DecisionAction::Resolve { resolutions } => {
            let package_count: usize = resolutions.values().map(|resolution| resolution.packages.len()).sum();
            let packages = format_count(package_count, "package version");
            ("resolve", format!("{packages} on {}", format_endpoints(resolutions.keys())))
        }
        DecisionAction::Retire { selector } => ("retire", format_selector(selector)),
        DecisionAction::AcceptEmpty { selector } => ("accept_empty", format_selector(selector)),
        DecisionAction::AcceptPath { endpoint_id, path } => {
            ("accept_path", format!("{path} on {}", endpoint_id.as_deref().unwrap_or("every machine")))
        }
        DecisionAction::Rescan { endpoint_ids: Some(endpoint_ids) } => {
            ("rescan", format_endpoints(endpoint_ids.iter()))
        }
        DecisionAction::Rescan { endpoint_ids: None } => ("rescan", "every machine".into()),
        DecisionAction::Void { endpoint_id, run_id } => ("void", format!("run {run_id} of {endpoint_id}")),
        DecisionAction::Replay { entries } => {
            ("replay", format_count(entries.values().flatten().count(), "quarantined line"))
        }
        DecisionAction::Merge { old_id, new_id, .. } => ("merge", format!("{old_id} into {new_id}")),
        DecisionAction::Erase { endpoint_ids, open_row_count: 0 } => ("erase", endpoint_ids.iter().join(", ")),
        DecisionAction::Erase { endpoint_ids, open_row_count } => {
            ("erase", format!("{}, with {}", endpoint_ids.iter().join(", "), format_count(*open_row_count, "open row")))
        }
        DecisionAction::Erased {} => ("erased", "the decision was about a machine that has been erased".into()),
        DecisionAction::Undo { decision_number } => ("undo", format!("decision {decision_number}")),
        DecisionAction::Lost {} => ("lost", "the decision was missing or corrupt".into()),
    }
}

fn format_endpoints<'a>(mut endpoint_ids: impl ExactSizeIterator<Item = &'a EndpointId>) -> String {
    match endpoint_ids.len() {
        ..=MAX_LISTED_ENDPOINTS => endpoint_ids.join(", "),
        endpoint_count => format_count(endpoint_count, "machine"),
    }
}

fn format_selector(StreamSelector { endpoint_id, profile, uid }: &StreamSelector) -> String {
    let mut parts = vec![endpoint_id.to_string()];
    parts.extend(profile.as_ref().map(ToString::to_string));
    parts.extend(uid.as_ref().map(|uid| format!("uid {uid}")));
    parts.join(" ")
}
