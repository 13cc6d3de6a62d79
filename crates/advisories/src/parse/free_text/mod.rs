//! The free-text search. It splits the input that the structured parser did not consume into spans, and records each
//! span as a [`NameOccurrence`] in case some machine has a package of that name.

mod context;
mod lines;
mod pairs;
mod version_index;
mod words;

use std::ops::Range;

use foldhash::HashSet;
use itertools::Itertools;
use skep_shared::{Text, naming};

pub(crate) use self::{
    context::TextContext,
    lines::{split_comment, strip_ansi_codes, strip_line_marker},
    words::{has_full_version, has_version, is_alphabetic_word, is_stop_word},
};
use self::{
    version_index::VersionIndex,
    words::{NameSpan, SpanBoundary},
};
use crate::{
    AdvisoryList, SourceLocation, UnparsedText, VersionSet,
    model::unparsed_text::{NameOccurrence, SyntacticPosition},
    versions::{
        VersionShape, classify_version, is_version_text,
        vocabulary::{has_range_syntax, is_bound_key, is_range_word},
    },
};

/// The input of one search.
#[derive(Default)]
pub(crate) struct UnparsedInput<'a> {
    pub quote: &'a str,
    pub cells: Vec<&'a str>,
    /// Table headers, or the keys of an object.
    pub keys: Vec<&'a str>,
    /// The search keys of the entries that came from the same line or row.
    pub entry_search_keys: Vec<Text>,
    /// The search keys of an earlier line, which this input may continue.
    pub preceding_search_keys: Vec<Text>,
    /// A name in `cells` that is already an entry.
    pub entry_name: Option<&'a str>,
    pub ecosystem: Option<&'a str>,
    /// The input is part of a larger structure, so a version in another cell need not be a name's only version.
    pub is_partial: bool,
    /// A header or key names a bound of a range.
    pub has_range_bound: bool,
    pub is_skipped: bool,
    pub is_about_extensions: bool,
}

impl<'a> UnparsedInput<'a> {
    pub fn new(quote: &'a str, cells: Vec<&'a str>) -> Self {
        Self { quote, cells, ..Self::default() }
    }
}

/// Parses `text` if it has range syntax.
fn parse_range(text: &str) -> Option<Box<VersionSet>> {
    has_range_syntax(text).then(|| VersionSet::parse(text).into())
}

/// The decoded and joined cells of an [`UnparsedInput`], with the properties that apply to all of their spans.
struct DecodedRow<'a> {
    text: &'a str,
    context: TextContext,
    version_index: &'a VersionIndex<'a>,
    has_range: bool,
    has_version_cell: bool,
}

impl<'a> DecodedRow<'a> {
    fn find_occurrences(&self, cell: &'a str) -> impl Iterator<Item = NameOccurrence> {
        let items = if self.context == TextContext::Code { Vec::new() } else { lines::extract_items(cell) };
        // `find_name_spans` does not yield a title or a name without letters.
        let is_span = |item: &str| !item.contains(' ') && item.contains(char::is_alphabetic);
        let other_items =
            items.iter().filter(|item| !is_span(item) && classify_version(item) < Some(VersionShape::Dotted));
        let other_spans = other_items.map(|&text| NameSpan::new(text, SpanBoundary::WholeWord, "")).collect_vec();
        // Items and spans are slices of `cell`, so they are compared by address.
        let item_starts: HashSet<*const u8> = items.iter().map(|item| item.as_ptr()).collect();
        let items: HashSet<*const str> = items.into_iter().map(std::ptr::from_ref).collect();
        let (content, _has_marker) = lines::strip_line_marker(cell);
        let is_one_word = !content.contains(' ') && !items.is_empty();
        words::find_name_spans(cell).chain(other_spans).map(move |span| {
            let is_item = items.contains(&std::ptr::from_ref(span.text))
                || span.boundary == SpanBoundary::WholeWord
                    && item_starts.contains(&span.text.as_ptr())
                    && span.following_text.starts_with('@');
            let position = self.classify_position(&span, is_item, is_one_word);
            self.build_occurrence(&span, position, is_item)
        })
    }

    /// `is_item` is `true` if `span` is a complete item, and `is_one_word` if its cell is an item with no space.
    fn classify_position(&self, span: &NameSpan, is_item: bool, is_one_word: bool) -> SyntacticPosition {
        let is_word = is_alphabetic_word(span.text);
        if span.boundary == SpanBoundary::Weak {
            return if is_word { SyntacticPosition::Incidental } else { SyntacticPosition::FreeText };
        }
        let is_number = !span.text.contains(char::is_alphabetic) && span.text.len() < words::EXTENSION_ID_BYTES;
        let is_delimited =
            span.boundary == SpanBoundary::RegistryUrl || span.following_text.starts_with(['`', '"', '”', '@']);
        if is_number || is_word && naming::parse_known_ecosystem(span.text).is_some() {
            SyntacticPosition::Incidental
        } else if self.context == TextContext::Query && (is_item || !is_range_word(span.text)) {
            SyntacticPosition::Query
        } else if span.boundary == SpanBoundary::RegistryUrl && is_one_word {
            SyntacticPosition::RegistryUrl
        } else if is_item {
            SyntacticPosition::Item
        } else if is_word && !is_delimited && is_stop_word(span.text) {
            SyntacticPosition::Incidental
        } else {
            SyntacticPosition::FreeText
        }
    }

    /// Returns the occurrence for `span`, with the versions and the range that may belong to it.
    fn build_occurrence(&self, span: &NameSpan<'a>, position: SyntacticPosition, is_item: bool) -> NameOccurrence {
        let bytes: Range<usize> = self.version_index.locate_slice(span.text);
        let has_version_beside = span.boundary != SpanBoundary::Weak && span.find_following_version().is_some();
        // A stop word gives no mention, so its version counts at any distance.
        let is_incidental_word = position == SyntacticPosition::Incidental && span.boundary == SpanBoundary::WholeWord;
        let needs_adjacent_version =
            !is_item && !has_version_beside && !is_incidental_word && is_alphabetic_word(span.text);
        let nearby_versions = if needs_adjacent_version {
            self.version_index.find_adjacent_versions(&bytes)
        } else {
            self.version_index.find_nearby_versions(bytes.end)
        };
        let occurrence = NameOccurrence { position, ..NameOccurrence::new(span.text, nearby_versions) };
        if position == SyntacticPosition::Incidental || is_range_word(span.text) && !is_item {
            return occurrence;
        }
        // A range may continue after a comma that ended the cell.
        let following_text = if has_version_beside && span.boundary != SpanBoundary::PathSegment {
            words::truncate_long_word(&self.text[bytes.end..])
        } else {
            span.following_text
        };
        let version_text = (span.boundary != SpanBoundary::Weak).then(|| words::take_version_text(following_text));
        if version_text.is_some_and(|text| self.context.is_dependency_range(text)) {
            return NameOccurrence { nearby_version_indexes: 0..0, ..occurrence };
        }
        let is_complete_item = position <= SyntacticPosition::Item;
        let version_range = version_text
            .and_then(parse_range)
            .or_else(|| (is_complete_item && self.has_range).then(|| VersionSet::AMBIGUOUS.into()));
        let is_versioned = has_version_beside || is_complete_item && self.has_version_cell;
        NameOccurrence { version_range, is_versioned, ..occurrence }
    }
}

impl AdvisoryList {
    fn add_unparsed_text(&mut self, unparsed_text: UnparsedText, occurrences: Vec<(Text, NameOccurrence)>) {
        let unparsed_text_index = self.unparsed_texts.len();
        for (key, occurrence) in occurrences {
            let occurrence = NameOccurrence { unparsed_text_index, ..occurrence };
            let key_occurrences = self.occurrences.entry(key).or_default();
            if key_occurrences.last() != Some(&occurrence) {
                key_occurrences.push(occurrence);
            }
        }
        self.unparsed_texts.push(unparsed_text);
    }

    /// Records that the versions in `text` may belong to `name`, which is the key of `text` or a sibling name.
    pub(crate) fn search_nested_versions(
        &mut self,
        location: &SourceLocation,
        name: &str,
        text: &str,
        context: TextContext,
    ) {
        let versions = words::find_versions(text).unique().map(Text::from).collect_vec();
        let mut occurrence = NameOccurrence::new(name, 0..versions.len());
        if context.is_dependency_range(text) {
            occurrence =
                NameOccurrence { position: SyntacticPosition::FreeText, nearby_version_indexes: 0..0, ..occurrence };
        } else if is_version_text(text) {
            occurrence.version_range =
                parse_range(text).or_else(|| versions.is_empty().then(|| VersionSet::parse(text).into()));
            occurrence.is_versioned = true;
        } else if context != TextContext::Code && (has_range_syntax(text) || is_bound_key(text)) {
            occurrence.version_range = Some(VersionSet::AMBIGUOUS.into());
        }
        if !versions.is_empty() || occurrence.is_significant() {
            let unparsed_text = UnparsedText::new(location, &format!("{name}: {text}"), versions);
            self.add_unparsed_text(unparsed_text, vec![(naming::to_search_key(name), occurrence)]);
        }
    }

    /// Records every span of `input` that could be a package name.
    pub(crate) fn search_free_text(&mut self, location: &SourceLocation, input: UnparsedInput, context: TextContext) {
        let UnparsedInput {
            quote,
            entry_search_keys,
            preceding_search_keys,
            ecosystem,
            is_skipped,
            is_about_extensions,
            ..
        } = input;
        let text = input.cells.iter().map(|cell| lines::decode_escapes(cell)).join("\n");
        let cells = lines::split_cells(&text).collect_vec();
        let version_index = VersionIndex::new(&text);
        // A number such as 9.8 in another cell need not be a version.
        let is_version_cell = |cell: &&str| has_full_version(cell) && is_version_text(cell);
        let row = DecodedRow {
            text: &text,
            context,
            version_index: &version_index,
            has_range: context != TextContext::Code
                && (input.has_range_bound
                    || has_range_syntax(&text)
                    || cells.iter().any(|cell| cell.len() <= 3 && has_range_syntax(cell))),
            has_version_cell: !input.is_partial && cells.iter().any(is_version_cell),
        };
        let key_position =
            if context == TextContext::Code { SyntacticPosition::FreeText } else { SyntacticPosition::Item };
        let keys = input.keys.iter().flat_map(|key| words::find_name_spans(key));
        let keys = keys.filter(|span| span.boundary == SpanBoundary::WholeWord && !is_alphabetic_word(span.text));
        let candidates = cells.iter().flat_map(|cell| row.find_occurrences(cell));
        let candidates = candidates
            .chain(keys.map(|span| NameOccurrence { position: key_position, ..NameOccurrence::new(span.text, 0..0) }));

        // The entries from the same line already have their versions, so their names need no occurrence.
        let entry_key = input.entry_name.map(naming::to_search_key);
        let mut occurrences = candidates
            .filter(|occurrence| occurrence.is_significant() || !occurrence.nearby_version_indexes.is_empty())
            .map(|occurrence| (naming::to_name_or_scope_search_key(&occurrence.spelling), occurrence))
            .filter(|(key, _)| Some(key) != entry_key.as_ref() && !entry_search_keys.contains(key))
            .collect_vec();
        self.has_unlisted_specs |= occurrences.iter().any(|(key, _)| words::is_browser_extension_id(key));
        // The input may add versions or a range to those entries.
        let continuation = NameOccurrence {
            version_range: row.has_range.then(|| VersionSet::AMBIGUOUS.into()),
            ..NameOccurrence::new("", version_index.find_nearby_versions(0))
        };
        if continuation.is_significant() || !continuation.nearby_version_indexes.is_empty() {
            occurrences.extend(
                entry_search_keys.iter().chain(&preceding_search_keys).map(|key| (key.clone(), continuation.clone())),
            );
        }
        if !occurrences.is_empty() || is_skipped {
            let unparsed_text = UnparsedText::new(location, quote, version_index.list_versions());
            let ecosystem = ecosystem.map(Into::into);
            self.add_unparsed_text(
                UnparsedText { is_skipped, is_about_extensions, entry_search_keys, ecosystem, ..unparsed_text },
                occurrences,
            );
        }
    }
}
