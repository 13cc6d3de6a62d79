//! The operator decisions that affect the model's listings.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::record::{ModelLocation, ModelStreamId, format_host_id, get_array_field, get_string_field};

/// The decisions that have not been undone, in their stored JSON form.
pub struct ModelDecisions(Vec<Value>);

impl ModelDecisions {
    pub fn from_log(decision_log: &[Value]) -> Self {
        let mut decisions = Vec::new();
        for (number, decision) in (1_usize..).zip(decision_log) {
            let is_undone = decision_log.iter().any(|other| other["action"] == "undo" && other["number"] == number);
            if !is_undone {
                decisions.push(decision.clone());
            }
        }
        Self(decisions)
    }

    fn filter_by_action(&self, action: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |decision| decision["action"] == action)
    }

    /// Returns the device id that the inventory maps `reported_id` to, or `reported_id` if there is not exactly one.
    pub fn resolve_endpoint_id(&self, reported_id: &str) -> String {
        let imports: Vec<&Value> = self.filter_by_action("import").collect();
        let last_replacement_index = imports.iter().rposition(|import| import["replace"] == true).unwrap_or(0);
        let mut device_ids: BTreeSet<String> = imports[last_replacement_index..]
            .iter()
            .flat_map(|import| get_array_field(import, "devices"))
            .filter(|device| format_host_id(device) == reported_id)
            .map(|device| get_string_field(device, "id"))
            .collect();
        if device_ids.len() == 1 { device_ids.pop_first().unwrap() } else { reported_id.into() }
    }

    pub fn is_run_voided(&self, [endpoint_id, ..]: &ModelStreamId, run_id: &str) -> bool {
        self.filter_by_action("void").any(|decision| {
            decision["run_id"] == run_id
                && self.resolve_endpoint_id(&get_string_field(decision, "endpoint_id")) == *endpoint_id
        })
    }

    /// Lists the times of the `action` decisions whose `streams` selector matches the stream.
    pub fn list_decision_times(
        &self,
        action: &str,
        [endpoint_id, profile, _]: &ModelStreamId,
    ) -> impl Iterator<Item = Timestamp> {
        let matches_stream = move |selector: &Value| {
            self.resolve_endpoint_id(&get_string_field(selector, "endpoint_id")) == *endpoint_id
                && (selector["profile"].is_null() || selector["profile"] == **profile)
        };
        self.filter_by_action(action)
            .filter(move |decision| matches_stream(&decision["streams"]))
            .map(parse_decision_time)
    }

    /// Returns the time of the latest `resolve` decision for the package version of `location` on the endpoint.
    pub fn find_resolution_time(
        &self,
        [endpoint_id, ..]: &ModelStreamId,
        location: &ModelLocation,
    ) -> Option<Timestamp> {
        let resolves_location = |(reported_id, packages): (&String, &Value)| {
            self.resolve_endpoint_id(reported_id) == *endpoint_id
                && packages.as_array().unwrap().contains(&json!(location[..3]))
        };
        self.filter_by_action("resolve")
            .filter(|decision| decision["packages"].as_object().unwrap().iter().any(resolves_location))
            .map(parse_decision_time)
            .max()
    }
}

fn parse_decision_time(decision: &Value) -> Timestamp {
    get_string_field(decision, "at").parse().unwrap()
}
