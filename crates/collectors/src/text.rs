//! Decodes, tests and splits text, whatever its format.

use std::borrow::Cow;

/// Decodes `bytes` as UTF-8, or as their byte order mark says. An invalid sequence becomes U+FFFD.
///
/// A carriage return on its own ends a line in YAML and for pip, but not for `str::lines`, so it becomes a line feed.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    let has_bare_return = text.split('\r').skip(1).any(|rest| !rest.starts_with('\n'));
    if has_bare_return { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text }
}

/// Returns `true` if `text` is not empty, and has only ASCII letters, digits and `punctuation`.
pub fn consists_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}

pub fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|character: char| character.is_ascii_digit())
}

/// Returns the text before and after each occurrence of `separator`, except one at the start of `text`.
pub fn list_splits<'a>(text: &'a str, separator: &'static str) -> impl Iterator<Item = (&'a str, &'a str)> + Clone {
    // `match_indices` would skip overlapping occurrences, as in `is-npm-npm-1.0.0`.
    (1..text.len()).filter_map(move |index| {
        let (before, rest) = text.split_at_checked(index)?;
        Some((before, rest.strip_prefix(separator)?))
    })
}
