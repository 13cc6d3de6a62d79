//! Extracts records from the events of a log shipper, which wraps each line of a file in a JSON object.

use serde_json::Value;

/// Returns the records in `event`, whether they are strings or objects, at any depth.
///
/// A malformed line next to a record in the same string is returned too, so that it is quarantined and not lost.
pub(crate) fn extract_records(event: &[u8]) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    if let Ok(event @ Value::Object(_)) = serde_json::from_slice(event) {
        collect_records(&event, &mut records);
    }
    records
}

fn collect_records(value: &Value, records: &mut Vec<Vec<u8>>) {
    match value {
        Value::String(text) if text.contains("\"record_type\"") => {
            records.extend(text.lines().filter(|line| !line.trim().is_empty()).map(Vec::from));
        }
        Value::Object(fields) if fields.contains_key("record_type") => records.push(value.to_string().into()),
        Value::Object(fields) => fields.values().for_each(|field| collect_records(field, records)),
        Value::Array(elements) => elements.iter().for_each(|element| collect_records(element, records)),
        _ => {}
    }
}
