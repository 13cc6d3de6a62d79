//! Access to the fields of a record that has no type of its own.

use serde_json::{Map, Value};

pub type JsonObject = Map<String, Value>;

/// Returns an empty object if `value` is not an object.
pub fn into_json_object(value: Value) -> JsonObject {
    if let Value::Object(fields) = value { fields } else { Map::new() }
}

/// Returns `""` if the field is missing or is not a string.
pub fn get_string_field<'a>(record: &'a JsonObject, name: &str) -> &'a str {
    record.get(name).and_then(Value::as_str).unwrap_or_default()
}

/// Returns 0 if the field is missing or is not an unsigned integer.
pub fn get_count_field(record: &JsonObject, name: &str) -> u64 {
    record.get(name).and_then(Value::as_u64).unwrap_or_default()
}

pub fn to_ndjson_line(record: JsonObject) -> Vec<u8> {
    format!("{}\n", Value::Object(record)).into()
}
