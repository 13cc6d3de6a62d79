//! The structured parser. It creates entries from the formats that it knows, and does not guess: all other input goes
//! to the free-text search.
//!
//! This module has the parser's state and the dispatch by format. Each format adds its methods in a submodule.

mod fields;
mod items;
mod json;
mod layout;
mod markup;
pub(super) mod package_names;
mod roles;
pub(super) mod schemas;
mod spec;
mod table;
mod text;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use skep_shared::{Text, Time, naming};

use self::{layout::DocumentLayout, package_names::is_advisory_id, roles::KeyClass};
use super::free_text::{self, TextContext, UnparsedInput};
use crate::{
    Advisory, AdvisoryList, ListEntry, PackagePattern, ParseWarning, PatternError, SourceLocation, VersionSet,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum InputOrigin {
    File,
    Query,
}

/// The state for parsing one file into `list`.
pub(crate) struct StructuredParser<'a> {
    list: &'a mut AdvisoryList,
    location: SourceLocation,
    origin: InputOrigin,
    /// The time with which withdrawals are compared.
    now: Time,
    /// The advisory of the entries for which the input gives none.
    default_advisory: Arc<Advisory>,
    paragraph: ParagraphState,
    layout: DocumentLayout,
    /// The number of parsed records that have a known schema.
    record_count: usize,
    /// The versionless notes that have already been searched. A table may repeat a note in every row.
    searched_notes: HashSet<Text>,
    /// Every object in a long list has the same keys, so each key is classified once.
    key_class_cache: HashMap<Text, KeyClass>,
}

/// The state that carries over from one line of a paragraph to the next.
#[derive(Default)]
struct ParagraphState {
    pending_name: Option<PendingName>,
    /// The search keys of the names on the current line.
    entry_search_keys: Vec<Text>,
    /// The search keys of the last earlier line that had any.
    preceding_search_keys: Vec<Text>,
    /// The last non-empty line, joined with the lines that it continues.
    previous_line: String,
    /// A line of versions preceded its name, so names and versions cannot be paired.
    has_versions_before_name: bool,
}

/// A name whose versions may follow on later lines.
struct PendingName {
    name: String,
    line: String,
    line_number: u32,
    versions: Vec<VersionSet>,
    /// The name is an entry even if no versions follow.
    is_listed: bool,
}

impl<'a> StructuredParser<'a> {
    pub fn new(list: &'a mut AdvisoryList, location: SourceLocation, origin: InputOrigin, now: Time) -> Self {
        Self {
            list,
            location,
            origin,
            now,
            default_advisory: Arc::default(),
            paragraph: Default::default(),
            layout: Default::default(),
            record_count: 0,
            searched_notes: Default::default(),
            key_class_cache: Default::default(),
        }
    }

    /// Parses all of `text`. JSON and tables may start at any line, as they do in an article.
    pub fn parse_document(mut self, text: &str) {
        let text = &*free_text::strip_ansi_codes(text);
        if self.parse_osv_yaml(text) {
            return;
        }
        if text.contains("protected]") && text.contains("[email") {
            self.add_warning(ParseWarning::EmailObfuscation);
        }
        let markup_text = markup::convert_markup_to_text(text);
        let mut rest = markup_text.as_deref().unwrap_or(text);
        let mut line_number = 1;
        if self.origin == InputOrigin::File {
            self.layout = layout::DocumentLayout::detect(rest);
        }
        while !rest.is_empty() && !self.list.is_over_entry_limit() {
            self.location.line =
                if markup_text.is_some() || self.origin == InputOrigin::Query { 0 } else { line_number };
            let consumed_len =
                self.parse_json(rest).or_else(|| self.parse_table_and_count_entries(rest)).unwrap_or_else(|| {
                    let line = rest.split_inclusive('\n').next().unwrap_or(rest);
                    self.process_text_line(line.trim_end());
                    line.len()
                });
            line_number += memchr::memchr_iter(b'\n', &rest.as_bytes()[..consumed_len]).count() as u32;
            rest = &rest[consumed_len..];
        }
        self.end_paragraph();
    }

    fn parse_table_and_count_entries(&mut self, text: &str) -> Option<usize> {
        let entry_count = self.list.entries.len();
        let consumed_len = self.parse_table(text)?;
        self.list.table_entry_count += self.list.entries.len() - entry_count;
        Some(consumed_len)
    }

    fn add_entry(&mut self, pattern: PackagePattern, advisory: Option<&Arc<Advisory>>) {
        let advisory = advisory.unwrap_or(&self.default_advisory).clone();
        self.list.entries.push(ListEntry {
            pattern,
            advisory,
            location: self.location.clone(),
            has_registry_case: false,
        });
    }

    /// Adds an entry for `name`. A name that could also be a path, a URL or a file name is searched as well.
    fn add_named_entry(
        &mut self,
        ecosystem: Option<&str>,
        name: &str,
        versions: VersionSet,
        advisory: Option<&Arc<Advisory>>,
    ) {
        let may_contain_extension_id = name.len() > 32 && name.contains(['.', '_']) && !name.contains('-');
        if free_text::has_version(name)
            || may_contain_extension_id
            || name.matches('/').count() > usize::from(name.starts_with('@'))
        {
            let versions_text = if versions.matches_all_versions() { String::new() } else { versions.to_string() };
            let text = format!("{name} {versions_text}");
            self.search_free_text(UnparsedInput {
                ecosystem,
                entry_name: Some(name),
                ..UnparsedInput::new(name, vec![&text])
            });
        }
        if name.ends_with(['-', '_']) || !name.contains(char::is_alphabetic) {
            self.list.legacy_missed_search_keys.insert(naming::to_search_key(name));
        }
        match PackagePattern::new(ecosystem, Some(name), versions) {
            Ok(pattern) => self.add_entry(pattern, advisory),
            Err(PatternError::UnsupportedWildcard(name)) => {
                self.add_warning(ParseWarning::UnsupportedWildcard(name.into()))
            }
            Err(_) => {}
        }
    }

    /// Records the advisory ids in `text`, which gave no entry.
    fn collect_advisory_ids(&mut self, text: &str) {
        const MAX_DEDUPLICATED_IDS: usize = 8;
        for id in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| is_advisory_id(word)) {
            let mut recent_ids = self.list.unresolved_advisory_ids.iter().rev().take(MAX_DEDUPLICATED_IDS);
            if !recent_ids.any(|(location, recent_id)| *location == self.location && recent_id == id) {
                self.list.unresolved_advisory_ids.push((self.location.clone(), id.into()));
            }
        }
    }

    fn search_free_text(&mut self, input: UnparsedInput) {
        if input.entry_search_keys.is_empty() {
            for cell in &input.cells {
                self.collect_advisory_ids(cell);
            }
        }
        self.list.search_free_text(&self.location, input, self.text_context());
    }

    fn search_name_version_pairs(&mut self, text: &str, first_entry_index: usize) {
        self.list.search_name_version_pairs(&self.location, text, first_entry_index, self.text_context());
    }

    fn search_nested_versions(&mut self, name: &str, text: &str) {
        self.list.search_nested_versions(&self.location, name, text, self.text_context());
    }

    fn text_context(&self) -> TextContext {
        match self.origin {
            InputOrigin::Query => TextContext::Query,
            InputOrigin::File if self.layout.is_code() => TextContext::Code,
            InputOrigin::File => TextContext::Document,
        }
    }

    fn add_warning(&mut self, warning: ParseWarning) {
        self.list.warnings.push((self.location.clone(), warning));
    }

    /// Returns the search keys of the last few entries from `first_entry_index` on. Following text may refer to them.
    fn list_search_keys_since(&self, first_entry_index: usize) -> Vec<Text> {
        const MAX_NAMES: usize = 8;
        let names =
            self.list.entries[first_entry_index..].iter().rev().filter_map(|entry| entry.pattern.name.as_deref());
        names.take(MAX_NAMES).map(naming::to_search_key).collect()
    }
}
