//! Finds the spans of a text that could be names or versions, without knowing the text's format.
//!
//! A word is a sequence of segments joined by `-_./@+`. A segment is a maximal sequence of letters and digits.

use std::{cell::OnceCell, ops::Range, sync::LazyLock};

use foldhash::HashSet;
use skep_shared::{Text, naming};

use crate::{
    lexing::is_one_of,
    versions::{VersionShape, classify_version, is_version_text, starts_with_version, vocabulary::is_range_word},
};

/// The maximum number of URL or path components in one name.
pub(super) const MAX_NAME_SEGMENTS: usize = 8;

/// The length of a Chrome extension id.
pub(super) const EXTENSION_ID_BYTES: usize = 32;

const MAX_NAME_BYTES: usize = 256;
const MAX_SCANNED_WORD_BYTES: usize = 300;

/// A longer word with no dot or dash is encoded data, such as an image.
const MAX_PLAIN_WORD_BYTES: usize = 2000;

/// The maximum number of words, such as "all versions before", between a name and its versions.
const MAX_WORDS_BEFORE_VERSION: usize = 6;

/// In a registry URL, the component after one of these is a package name.
const REGISTRY_PATH_SEGMENTS: [&str; 7] = ["package", "packages", "project", "gems", "formula", "cask", "node_modules"];

/// A slice of text that could be a package name.
pub(super) struct NameSpan<'a> {
    pub text: &'a str,
    pub boundary: SpanBoundary,
    pub following_text: &'a str,
    /// Caches the offset in `following_text` that [`Self::find_following_version`] computes.
    version_offset: OnceCell<Option<usize>>,
}

/// How a span is delimited from the surrounding text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SpanBoundary {
    /// The span is a whole word, except for its version.
    WholeWord,
    /// The span is at the position of the name in a registry URL.
    RegistryUrl,
    /// The span is one or more components of a URL or a path.
    PathSegment,
    /// Only a dot or a number delimits the span.
    Weak,
}

impl<'a> NameSpan<'a> {
    pub fn new(text: &'a str, boundary: SpanBoundary, following_text: &'a str) -> Self {
        Self { text, boundary, following_text, version_offset: OnceCell::new() }
    }

    /// Returns `following_text` from the first version on, if only punctuation and range words precede that version.
    pub fn find_following_version(&self) -> Option<&'a str> {
        let offset = self.version_offset.get_or_init(|| find_version_offset(self.following_text));
        offset.map(|offset| &self.following_text[offset..])
    }
}

fn find_version_offset(text: &str) -> Option<usize> {
    let mut rest = text;
    for _ in 0..MAX_WORDS_BEFORE_VERSION {
        rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
        if starts_with_version(rest) {
            return Some(text.len() - rest.len());
        }
        let (word, after_word) = rest.split_at(rest.bytes().take(16).take_while(u8::is_ascii_alphabetic).count());
        // Yarn's cache has `name-npm-1.0.0`.
        if !is_range_word(word) && word != "npm" {
            return None;
        }
        rest = after_word;
    }
    None
}

/// Returns the leading words of `following_text` that the range parser may accept.
pub(super) fn take_version_text(following_text: &str) -> &str {
    let text = following_text.trim_start_matches(|c: char| !c.is_alphanumeric() && !"<>=^~![(≥≤".contains(c));
    let mut len = 0;
    while let Some(word) = truncate_long_word(&text[len..])
        .split_inclusive([' ', '\t', '\n', ','])
        .next()
        .filter(|word| is_version_text(word))
    {
        len += word.len();
    }
    &text[..len]
}

/// Truncates `text` inside its first word if that word is very long, to bound the work for each of the word's spans.
pub(super) fn truncate_long_word(text: &str) -> &str {
    let prefix = &text[..text.floor_char_boundary(MAX_SCANNED_WORD_BYTES)];
    if prefix.bytes().any(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b',')) { text } else { prefix }
}

/// Returns `true` if `word` has only letters and is not an extension id.
pub(crate) fn is_alphabetic_word(word: &str) -> bool {
    word.chars().all(char::is_alphabetic) && !is_browser_extension_id(word)
}

pub(super) fn is_browser_extension_id(word: &str) -> bool {
    word.len() == EXTENSION_ID_BYTES && word.bytes().all(|byte| matches!(byte.to_ascii_lowercase(), b'a'..=b'p'))
}

/// Returns `true` if `word` is an English stop word or an ecosystem name. In prose, neither refers to a package.
pub(crate) fn is_stop_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| stop_words::get("en").iter().copied().collect());
    let word = Text::from(word).to_lowercase();
    WORDS.contains(&*word) || naming::parse_known_ecosystem(&word).is_some()
}

/// Yields the byte ranges of the segments of each word in `text`. Each word has at least one segment.
fn split_words(text: &str) -> impl Iterator<Item = Vec<Range<usize>>> {
    // The characters of scripts without spaces, such as Chinese, separate words as punctuation does.
    let is_segment_character = |c: char| c.is_alphanumeric() && c < '\u{2e80}';
    let mut characters = text.char_indices().chain([(text.len(), ' ')]);
    std::iter::from_fn(move || {
        let mut segments = Vec::new();
        let mut segment_start = None;
        for (offset, character) in characters.by_ref() {
            if is_segment_character(character) {
                segment_start.get_or_insert(offset);
                continue;
            }
            if let Some(start) = segment_start.take() {
                segments.push(start..offset);
            }
            if !is_one_of(character, "-_./@+") && !segments.is_empty() {
                return Some(segments);
            }
        }
        None
    })
}

/// Returns the byte range of the word that consists of `segments`.
fn get_word_range(segments: &[Range<usize>]) -> Range<usize> {
    segments[0].start..segments[segments.len() - 1].end
}

fn has_only_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(crate) fn has_version(text: &str) -> bool {
    text.contains('.') && find_versions(text).next().is_some()
}

pub(crate) fn has_full_version(text: &str) -> bool {
    text.contains('.')
        && find_versions(text).any(|version| classify_version(version) == Some(VersionShape::ThreeComponent))
}

/// Splits `text` into its leading list of versions and the text after that list.
pub(super) fn split_version_list(text: &str) -> (Vec<&str>, &str) {
    let is_range_character = |c: char| is_one_of(c, "-~<>") || !c.is_ascii() && !c.is_whitespace() && c != '、';
    let mut versions = Vec::new();
    let mut list_end = 0;
    for segments in split_words(text) {
        let Range { start, end } = get_word_range(&segments);
        let word = &text[start..end];
        if starts_with_version(word) && !text[list_end..start].contains(is_range_character) {
            versions.push(word);
            list_end = end;
        } else if !matches!(word, "and" | "or" | "version" | "und" | "et") {
            break;
        }
    }
    (versions, &text[list_end..])
}

/// Yields every slice that could be a version. For `name-1.2.3-py3.whl`: `1.2.3`, `1.2.3-py3` and `1.2.3-py3.whl`.
pub(super) fn find_versions(text: &str) -> impl Iterator<Item = &str> {
    split_words(text).flat_map(move |segments| {
        // A version cannot start or end between two dotted numbers.
        let continues_number = |index: usize| {
            if index == 0 || index >= segments.len() {
                return false;
            }
            let previous = segments[index - 1].clone();
            let start = segments[index].start;
            &text[previous.end..start] == "."
                && has_only_digits(text[previous].trim_start_matches(['v', 'V']))
                && text[start..].starts_with(char::is_numeric)
        };
        let mut versions = Vec::new();
        for (first_index, first) in segments.iter().enumerate() {
            if !starts_with_version(&text[first.start..]) || continues_number(first_index) {
                continue;
            }
            for last_index in (first_index + 1..segments.len()).take(MAX_NAME_SEGMENTS) {
                let version = &text[first.start..segments[last_index].end];
                if !continues_number(last_index + 1) && !version.contains(['/', '@']) {
                    versions.push(version);
                }
            }
        }
        versions
    })
}

/// Returns `true` if `text` ends like the part of a registry URL or a purl before the name.
fn ends_with_registry_prefix(text: &str) -> bool {
    let text = text.trim_end_matches(['/', '@']);
    REGISTRY_PATH_SEGMENTS.iter().any(|segment| text.ends_with(segment))
        || text.trim_end_matches(char::is_alphabetic).ends_with("pkg:")
}

/// A position in a word at which a name may start or end.
#[derive(Clone, Copy)]
struct SplitPoint {
    /// The index of the segment after this position.
    segment_index: usize,
    /// Only a dot or a number marks this position.
    is_weak: bool,
}

/// Returns `true` if the segment at the byte `offset` follows the `@` of an npm scope.
fn is_scope_start(text: &str, offset: usize) -> bool {
    text[..offset].strip_suffix('@').is_some_and(|before| !before.ends_with(char::is_alphanumeric))
}

/// Lists the split points of the word that consists of `segments`, including both of its ends.
fn list_split_points(text: &str, segments: &[Range<usize>]) -> Vec<SplitPoint> {
    let mut split_points = vec![SplitPoint { segment_index: 0, is_weak: false }];
    let mut is_in_scope = is_scope_start(text, segments[0].start);
    for segment_index in 1..segments.len() {
        let previous = &segments[segment_index - 1];
        let current = &segments[segment_index];
        let separator = &text[previous.end..current.start];
        let segment = &text[current.clone()];
        let follows_number = has_only_digits(&text[previous.clone()]);
        let is_version_start = starts_with_version(&text[current.start..]) && !(separator == "." && follows_number);
        if is_in_scope && matches!(separator, "/" | "+") {
            // The scope is part of the name.
            is_in_scope = false;
        } else if separator.len() > 1 || separator.contains(['/', '@', '+']) || is_version_start {
            split_points.push(SplitPoint { segment_index, is_weak: false });
        } else if separator == "." || follows_number || has_only_digits(segment) || segment == "npm" {
            // Yarn's cache has `name-npm-1.0.0`.
            split_points.push(SplitPoint { segment_index, is_weak: true });
        }
        is_in_scope |= is_scope_start(text, current.start);
    }
    split_points.push(SplitPoint { segment_index: segments.len(), is_weak: false });
    split_points
}

/// Returns the span from `start` to `end` in the word that consists of `segments`, if that span could be a name.
fn build_name_span<'a>(
    text: &'a str,
    segments: &[Range<usize>],
    start: SplitPoint,
    end: SplitPoint,
    is_version_word: bool,
) -> Option<NameSpan<'a>> {
    let start_offset = segments[start.segment_index].start;
    let (through_name, rest) = text.split_at(segments[end.segment_index - 1].end);
    let name = &through_name[start_offset - usize::from(is_scope_start(text, start_offset))..];
    // An extension id may have only digits.
    let may_be_name = name.len() <= MAX_NAME_BYTES
        && (name.contains(char::is_alphabetic) || name.len() >= EXTENSION_ID_BYTES)
        && !starts_with_version(name);
    if !may_be_name {
        return None;
    }
    // Each `rc` in a list of pre-releases is a span, and must not scan all the versions after it.
    let rest = if is_version_word {
        &rest[..rest.floor_char_boundary(MAX_SCANNED_WORD_BYTES / 4)]
    } else {
        truncate_long_word(rest)
    };
    let mut span = NameSpan::new(name, SpanBoundary::PathSegment, rest);
    let starts_word = start.segment_index == 0;
    if start.is_weak || end.is_weak {
        span.boundary = SpanBoundary::Weak;
    } else if starts_word && (end.segment_index == segments.len() || span.find_following_version().is_some()) {
        span.boundary = SpanBoundary::WholeWord;
    } else if !starts_word && ends_with_registry_prefix(&text[..start_offset]) {
        span.boundary = SpanBoundary::RegistryUrl;
    }
    Some(span)
}

/// Yields every span that could be a name. `a-b` is a span, but `a` and `b` are not. Each component of a path is one.
pub(super) fn find_name_spans(text: &str) -> impl Iterator<Item = NameSpan<'_>> {
    let is_encoded_data = |segments: &[Range<usize>]| {
        let word = &text[get_word_range(segments)];
        word.len() > MAX_PLAIN_WORD_BYTES && !word.contains(['.', '-'])
    };
    split_words(text).filter(move |segments| !is_encoded_data(segments)).flat_map(move |segments| {
        let split_points = list_split_points(text, &segments);
        let is_version_word = starts_with_version(&text[segments[0].start..]);
        let mut spans = Vec::new();
        for (index, &start) in split_points.iter().enumerate() {
            let ends = split_points[index + 1..].iter().take(2 * MAX_NAME_SEGMENTS);
            spans.extend(ends.filter_map(|&end| build_name_span(text, &segments, start, end, is_version_word)));
        }
        spans
    })
}
