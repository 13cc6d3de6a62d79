//! Truncation, escaping, redaction and formatting of text from a scanner.
//!
//! Truncation appends a hash of the full text, so distinct values remain distinct.

mod credentials;

use std::borrow::Cow;

use sha2::{Digest, Sha256};

pub use self::credentials::{may_contain_url, redact_credentials};

/// A string that stores short values inline, which suits most fields.
pub type Text = compact_str::CompactString;

/// The maximum length of a field in a table. It keeps every item under DynamoDB's limit of 400 KB.
pub const MAX_FIELD_BYTES: usize = 8 * 1024;

/// The length of the suffix that [`truncate_with_hash`] appends: `~` and 32 hex digits.
pub const HASH_SUFFIX_LEN: usize = 1 + 32;

/// The bytes that [`take_within_budget`] charges for each item, in addition to its length.
const ITEM_OVERHEAD_BYTES: usize = 16;

/// The maximum length of one item in [`format_abbreviated_list`].
const MAX_LIST_ITEM_BYTES: usize = 300;

/// Returns the first 128 bits of the SHA-256 of `bytes`.
pub fn content_hash(bytes: &[u8]) -> [u8; 16] {
    let digest = Sha256::digest(bytes);
    std::array::from_fn(|index| digest[index])
}

/// Returns the [`content_hash`] of `bytes` in hex.
pub fn content_hash_hex(bytes: &[u8]) -> String {
    hex::encode(content_hash(bytes))
}

/// Returns `text` if it has at most `max_bytes` bytes, and otherwise a prefix of `text`, `~` and the hash of `text`.
pub fn truncate_with_hash(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let prefix = &text[..text.floor_char_boundary(max_bytes - HASH_SUFFIX_LEN)];
    format!("{prefix}~{}", content_hash_hex(text.as_bytes())).into()
}

/// Truncates `text` to [`MAX_FIELD_BYTES`].
pub fn truncate_field(text: &str) -> Text {
    truncate_with_hash(text, MAX_FIELD_BYTES).into()
}

/// Returns the longest prefix of `items` that fits in `budget_bytes`. Each item costs `get_len(item)` plus a fixed
/// overhead.
pub fn take_within_budget<T>(
    budget_bytes: usize,
    items: impl Iterator<Item = T>,
    get_len: impl Fn(&T) -> usize,
) -> impl Iterator<Item = T> {
    items.scan(budget_bytes, move |remaining_bytes, item| {
        *remaining_bytes = remaining_bytes.checked_sub(get_len(&item) + ITEM_OVERHEAD_BYTES)?;
        Some(item)
    })
}

/// Returns `true` if a terminal would interpret `character`, or reorder text because of it, instead of displaying it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces each unprintable character of `text` with an escape such as `\u001b`.
pub fn escape_unprintable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    text.chars()
        .map(
            |character| {
                if is_unprintable(character) { format!("\\u{:04x}", character as u32) } else { character.to_string() }
            },
        )
        .collect()
}

/// Formats `count` with thousands separators and pluralizes `noun`: "1 run", "1,200 runs".
pub fn format_count(count: impl TryInto<u64>, noun: &str) -> String {
    let digits = count.try_into().unwrap_or_default().to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let plural_suffix = if digits == "1" {
        ""
    } else if noun.ends_with("ch") {
        "es"
    } else {
        "s"
    };
    format!("{} {noun}{plural_suffix}", groups.join(","))
}

/// Formats the first `max_items` of `items` and the number omitted: "a, b and 3 more".
pub fn format_abbreviated_list(max_items: usize, items: impl IntoIterator<Item: std::fmt::Display>) -> String {
    let mut items = items.into_iter();
    let listed: Vec<String> = items
        .by_ref()
        .take(max_items)
        .map(|item| truncate_with_hash(&item.to_string(), MAX_LIST_ITEM_BYTES).into_owned())
        .collect();
    match items.count() {
        0 => listed.join(", "),
        omitted_count => format!("{} and {omitted_count} more", listed.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncated_texts_fit_the_limit_and_stay_distinct() {
        let first = "é".repeat(600) + "a";
        let second = "é".repeat(600) + "b";
        assert!(truncate_with_hash(&first, 100).len() <= 100);
        assert_ne!(truncate_with_hash(&first, 100), truncate_with_hash(&second, 100));
        assert_eq!(truncate_with_hash(&first, first.len()), first);
    }
}
