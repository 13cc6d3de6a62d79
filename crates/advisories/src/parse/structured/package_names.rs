//! Decides whether a word can be a package name. The more the context says that it is one, the laxer the test.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    lexing::{compile_regex, is_one_of},
    versions::{VersionShape, classify_version},
};

/// Returns `true` if `word` can be a package name in some ecosystem. An advisory id, a version or a URL cannot.
pub(super) fn is_package_name(word: &str) -> bool {
    is_declared_package_name(word)
        && !word.ends_with(['-', '_'])
        && word.contains(|c: char| c.is_ascii_alphabetic())
        && classify_version(word).is_none()
}

/// Like [`is_package_name`], for a `word` that a header, a key or an `@` declares to be a name. Such a name may have no
/// letters, or end in a separator.
pub(super) fn is_declared_package_name(word: &str) -> bool {
    let rest = word.trim_prefix('@');
    rest.trim_prefix("*-").starts_with(|c: char| c.is_ascii_alphanumeric())
        && rest.ends_with(|c: char| c.is_ascii_alphanumeric() || is_one_of(c, "+*/-_"))
        && rest.chars().all(|c| c.is_ascii_alphanumeric() || is_one_of(c, "-_./+~*"))
        && !rest.contains("**")
        && classify_version(word) < Some(VersionShape::Dotted)
        && !is_advisory_id(word)
}

/// Returns `true` if `text` can be one name with arbitrary characters, as a browser extension id may have.
pub(crate) fn is_freeform_package_name(text: &str) -> bool {
    let has_separator = text.contains(|c: char| c.is_whitespace() || is_one_of(c, "\"'`,"));
    let is_url = text.contains("://") || text.starts_with("pkg:");
    let is_version = classify_version(text) >= Some(VersionShape::Dotted);
    !(text.is_empty() || has_separator || is_url || is_version || is_advisory_id(text))
}

pub(super) fn is_advisory_id(word: &str) -> bool {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r"(?i-u)^((CVE|MAL|PYSEC|GO|RUSTSEC|OSV|GSD|GMS)-[0-9]{4}-[0-9]+|GHSA(-[a-z0-9]{4}){3})$")
    });
    // The cheap tests keep most words away from the regex.
    word.split('-').nth(1).is_some_and(|segment| segment.len() == 4)
        && word.matches('-').count() >= 2
        && ID.is_match(word)
}

/// Removes the quotes, emphasis or Markdown link around `text`.
pub(super) fn strip_decoration(text: &str) -> &str {
    let link = text.strip_prefix('[').and_then(|link| link.split_once("]("));
    let text = match link {
        Some((label, target)) if target.ends_with(')') && !target.contains(' ') => label,
        _ => text,
    };
    let trimmed = text.trim_start_matches(|c: char| c.is_whitespace() || "`*\"'“‘([<".contains(c));
    // A `*` before a dash is a wildcard, not emphasis.
    let starts_with_wildcard = trimmed.starts_with('-') && text.ends_with(&format!("*{trimmed}"));
    let text = &text[text.len() - trimmed.len() - usize::from(starts_with_wildcard)..];
    let text = text.trim_end_matches(|c: char| c.is_whitespace() || "`\"'”’,;.:>".contains(c));
    let text = text.trim_suffix("**");
    // Keep closing brackets if the text has opening ones.
    if text.contains(['(', '[']) { text } else { text.trim_end_matches([')', ']', '`', '"', '\'']) }
}
