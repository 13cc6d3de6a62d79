//! The keys of a JSON record, and field accessors that return a default for a missing field.

use serde_json::Value;

/// Endpoint id, profile and uid.
pub type ModelStreamId = [String; 3];
/// Ecosystem, normalized name, version and source file.
pub type ModelLocation = [String; 4];

/// Returns the endpoint id of a machine with no device id. `machine` has a `hostname` field.
pub fn format_host_id(machine: &Value) -> String {
    format!("host:{}", get_string_field(machine, "hostname").to_lowercase())
}

pub fn get_string_field(record: &Value, name: &str) -> String {
    record[name].as_str().unwrap_or_default().into()
}

pub fn get_u64_field(record: &Value, name: &str) -> u64 {
    record[name].as_u64().unwrap_or_default()
}

pub fn get_array_field<'a>(record: &'a Value, name: &str) -> &'a [Value] {
    record[name].as_array().map_or(&[], Vec::as_slice)
}
