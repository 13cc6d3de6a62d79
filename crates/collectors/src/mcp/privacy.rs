//! Detects the scanner's records that were made from a private argument.
//!
//! The scanner splits an argument at `@`, `:` or `=`, and may join the parts again or change their case. Both sides are
//! therefore compared as segments between those separators. `Collection::private_arguments` is the sorted set of the
//! segments, so a lookup is a binary search.

use std::cmp::Ordering;

use itertools::Itertools;
use skep_shared::Text;

use super::spec::PYTHON_MODULE_PREFIX;
use crate::Collection;

/// Returns `true` if a scanner's record for the file of `collection` has a field from an argument that is not a
/// package, or repeats a package that `collection` spells more exactly.
///
/// The fields must be as the scanner wrote them, and the record must equal no package of `collection`.
pub fn is_private_record(collection: &Collection, package_name: &str, version: &str, requested_spec: &str) -> bool {
    let is_private = |segment: &str| {
        collection.private_arguments.binary_search_by(|private| compare_ignoring_case(private, segment)).is_ok()
    };
    [package_name.trim_prefix(PYTHON_MODULE_PREFIX), version, requested_spec].into_iter().any(|field| {
        let mut segments = split_segments(field).peekable();
        segments.peek().is_some() && segments.all(is_private)
    })
}

/// Returns the value of `Collection::private_arguments` for `arguments`.
pub fn index_arguments(arguments: &[Text]) -> Vec<Text> {
    let segments = arguments.iter().flat_map(|argument| split_segments(argument));
    segments.sorted_by(|left, right| compare_ignoring_case(left, right)).dedup().map(Text::from).collect()
}

fn split_segments(text: &str) -> impl Iterator<Item = &str> {
    // Go and Rust replace an invalid sequence with different numbers of U+FFFD.
    let is_separator = |character: char| {
        matches!(character, '@' | ':' | '=' | char::REPLACEMENT_CHARACTER) || character.is_whitespace()
    };
    text.split(is_separator).filter(|segment| !segment.is_empty())
}

fn compare_ignoring_case(left: &str, right: &str) -> Ordering {
    left.chars().flat_map(char::to_lowercase).cmp(right.chars().flat_map(char::to_lowercase))
}
