//! Human-readable sort keys: fields joined by `#`, from the most general to the most specific.
//!
//! `#` and `%` within a field are percent-encoded, so different field lists never produce the same key.

use crate::{
    StreamId,
    limits::MAX_SORT_KEY_BYTES,
    text::{HASH_SUFFIX_LEN, truncate_with_hash},
};

/// Returns the sort key of an item of `stream`. A key that is too long is truncated and ends in a hash.
pub fn format_sort_key(stream: &StreamId, fields: &[&str]) -> String {
    let key = join_key_fields(stream, fields);
    if key.len() <= MAX_SORT_KEY_BYTES { key } else { truncate_with_hash(&key, MAX_SORT_KEY_BYTES).into() }
}

/// Returns the prefix of every key that extends `fields`. If the prefix had to be truncated, it may also match other
/// keys.
pub fn format_key_prefix(stream: &StreamId, fields: &[&str]) -> String {
    let mut prefix = join_key_fields(stream, fields) + "#";
    prefix.truncate(prefix.floor_char_boundary(MAX_SORT_KEY_BYTES - HASH_SUFFIX_LEN));
    prefix
}

fn join_key_fields(stream: &StreamId, fields: &[&str]) -> String {
    let all_fields = || [&*stream.profile, &stream.uid].into_iter().chain(fields.iter().copied());
    let mut key = String::with_capacity(all_fields().map(|field| field.len() + 1).sum());
    for field in all_fields() {
        match memchr::memchr2(b'%', b'#', field.as_bytes()) {
            None => key.push_str(field),
            Some(_) => key.push_str(&field.replace('%', "%25").replace('#', "%23")),
        }
        key.push('#');
    }
    key.pop();
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_stream_id() -> StreamId {
        StreamId { endpoint_id: "DEV-1".into(), profile: "project".into(), uid: "501".into() }
    }

    #[test]
    fn separator_in_a_field_cannot_forge_another_key() {
        assert_eq!(format_sort_key(&create_stream_id(), &["a#b", "%23"]), "project#501#a%23b#%2523");
    }

    #[test]
    fn truncated_key_fits_the_limit_and_keeps_its_prefixes() {
        let long_field = "é".repeat(700);
        let key = format_sort_key(&create_stream_id(), &["npm", &long_field, "1.0"]);
        assert!(key.len() <= MAX_SORT_KEY_BYTES);
        assert!(
            key.starts_with(&format_key_prefix(&create_stream_id(), &["npm"]))
                && key.starts_with(&format_key_prefix(&create_stream_id(), &["npm", &long_field]))
        );
        assert_ne!(key, format_sort_key(&create_stream_id(), &["npm", &long_field, "1.1"]));
    }
}
