//! The output of the free-text search: the input that the structured parser did not consume, and the tokens in it.
//!
//! `quote` and `content_hash` are inputs of stored dismissal keys, so the way they are computed must not change.

use std::ops::Range;

use skep_shared::{Text, text::content_hash_hex};

use crate::{SourceLocation, VersionSet};

const MAX_QUOTE_BYTES: usize = 200;
/// Excerpts are taken from this many leading bytes.
const MAX_EXCERPTED_BYTES: usize = 4000;

/// The part of a line, row or object that the structured parser did not consume.
#[derive(Debug, Default)]
pub struct UnparsedText {
    pub location: SourceLocation,
    pub quote: Text,
    /// A hash of the full text if `quote` is truncated, and otherwise empty.
    pub(crate) content_hash: Text,
    /// The text after `quote`, up to [`MAX_EXCERPTED_BYTES`].
    pub(crate) text_after_quote: Text,
    /// The line gave no entry.
    pub is_skipped: bool,
    /// Every token that could be a version.
    pub(crate) versions: Vec<Text>,
    /// The search keys of the entries that this text annotates.
    pub(crate) entry_search_keys: Vec<Text>,
    pub(crate) ecosystem: Option<Text>,
    /// The header or key introduces browser or editor extensions.
    pub(crate) is_about_extensions: bool,
}

impl UnparsedText {
    pub(crate) fn new(location: &SourceLocation, text: &str, versions: Vec<Text>) -> Self {
        let text = text.trim();
        let quote_end = text.floor_char_boundary(MAX_QUOTE_BYTES);
        let (quote, content_hash) = if text.len() > MAX_QUOTE_BYTES {
            (format!("{}…", &text[..quote_end]).into(), content_hash_hex(text.as_bytes()).into())
        } else {
            (text.into(), Text::default())
        };
        let text_after_quote = text[quote_end..text.floor_char_boundary(MAX_EXCERPTED_BYTES)].into();
        Self { location: location.clone(), quote, content_hash, text_after_quote, versions, ..Self::default() }
    }

    /// Returns the first occurrence of `name` with a few words on either side.
    pub fn format_excerpt(&self, name: &str) -> Text {
        const CONTEXT_BYTES: usize = 32;
        let line = if self.content_hash.is_empty() {
            self.quote.to_string()
        } else {
            format!("{}{}", self.quote.trim_suffix('…'), self.text_after_quote)
        };
        let lower_line = line.to_ascii_lowercase();
        let lower_name = name.to_ascii_lowercase();
        let is_whole_word = |&offset: &usize| {
            !line[..offset].ends_with(char::is_alphanumeric)
                && !line[offset + name.len()..].starts_with(char::is_alphanumeric)
        };
        let offset =
            lower_line.match_indices(&lower_name).map(|(offset, _)| offset).find(is_whole_word).unwrap_or_default();
        let start = line.floor_char_boundary(offset.saturating_sub(CONTEXT_BYTES));
        let end = line.floor_char_boundary(offset + name.len() + CONTEXT_BYTES);
        let ellipsis = |is_truncated: bool| if is_truncated { "…" } else { "" };
        format!("{}{}{}", ellipsis(start > 0), line[start..end].replace('\n', " "), ellipsis(end < line.len())).into()
    }
}

/// A token of an [`UnparsedText`] that could be a package name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NameOccurrence {
    pub unparsed_text_index: usize,
    pub spelling: Text,
    pub position: SyntacticPosition,
    /// The indexes in [`UnparsedText::versions`] of the versions that may belong to this name.
    pub nearby_version_indexes: Range<usize>,
    /// A version follows the token, or the token is an item in a row that has a cell of versions.
    pub is_versioned: bool,
    /// The version range beside the token.
    pub version_range: Option<Box<VersionSet>>,
    /// An operator has reviewed this occurrence as a mention.
    pub is_reviewed: bool,
}

/// Where a token appears. The variants are ordered by the evidence that the token is a package name, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SyntacticPosition {
    /// In a query that a user typed.
    Query,
    /// The name in a registry URL that is a complete item.
    RegistryUrl,
    /// A complete cell, value or list item.
    Item,
    /// In a sentence, a note or code.
    FreeText,
    /// A stop word or a part of a longer name, which counts only with a matching version.
    Incidental,
}

impl NameOccurrence {
    pub fn new(spelling: &str, nearby_version_indexes: Range<usize>) -> Self {
        Self {
            unparsed_text_index: 0,
            spelling: spelling.into(),
            position: SyntacticPosition::Incidental,
            nearby_version_indexes,
            is_versioned: false,
            version_range: None,
            is_reviewed: false,
        }
    }

    /// Returns `true` if the occurrence can give a row or a mention without a matching version.
    pub fn is_significant(&self) -> bool {
        self.position < SyntacticPosition::Incidental || self.version_range.is_some()
    }
}
