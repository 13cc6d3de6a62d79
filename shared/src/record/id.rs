//! Computes a `record_id` with the same algorithm as the scanner.

use sha2::{Digest, Sha256};

use crate::{Text, text::truncate_field};

pub(super) const FIELD_SEPARATOR: &str = "\x1e";

/// Returns `<record_type>:` followed by the SHA-256 of `record_type`, a zero byte, and `fields` joined by
/// [`FIELD_SEPARATOR`].
pub(super) fn compute_record_id(record_type: &str, fields: &[&str]) -> Text {
    let digest = Sha256::digest([record_type, "\0", &fields.join(FIELD_SEPARATOR)].concat());
    let mut digits = [0; 64];
    hex::encode_to_slice(digest, &mut digits).expect("a SHA-256 has 64 hex digits");
    truncate_field(&[record_type, ":", str::from_utf8(&digits).expect("hex digits are text")].concat())
}

/// Returns the id to use for a record, and whether it equals `computed_id`. A mismatch is counted, never rejected.
pub(super) fn choose_record_id(reported_id: &str, computed_id: Text) -> (Text, bool) {
    if reported_id.is_empty() || reported_id == computed_id {
        (computed_id, true)
    } else {
        (truncate_field(reported_id), false)
    }
}

pub(super) fn format_bool(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}
