//! A parsed advisory list: its entries, its indexed free text, and everything that makes it incomplete.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use skep_shared::{
    Text, Time,
    text::{format_abbreviated_list, format_count},
};

use super::{response::LastToken, unparsed_text::NameOccurrence};
use crate::{FeedStatus, IndexReadError, LazyEntries, ListEntry, ParseWarning, SourceLocation, UnparsedText};

/// The limit on entries, and on unparsed lines, in one list. OSV has about a quarter as many entries for all of npm.
pub const MAX_ENTRIES: usize = 1_000_000;

const MAX_EXAMPLES_PER_NOTE: usize = 3;

#[derive(Debug, Default)]
pub struct AdvisoryList {
    pub entries: Vec<ListEntry>,
    /// The input that the structured parser did not consume.
    pub unparsed_texts: Vec<UnparsedText>,
    /// The tokens of `unparsed_texts`, by search key.
    pub(crate) occurrences: HashMap<Text, Vec<NameOccurrence>>,
    /// A package with a version, or an extension id, appears where it gives no entry, such as in a sentence.
    pub has_unlisted_specs: bool,
    /// Maps a file's dismissal scope to the hash of its raw bytes, which was its scope in store format 3. Contains only
    /// files whose bytes differ from their canonical text.
    pub(crate) legacy_dismissal_scopes: HashMap<Arc<str>, Arc<str>>,
    /// The ids of advisories that have been withdrawn, and so match nothing.
    pub withdrawn_advisories: Vec<(SourceLocation, Text)>,
    /// The future times at which advisories are withdrawn. The list must be parsed again after the first one.
    pub scheduled_withdrawals: BTreeSet<Time>,
    /// The search keys of entries that release 0.3.0 parsed as fewer versions or not at all. Their rows raised no
    /// alert.
    pub legacy_missed_search_keys: BTreeSet<Text>,
    /// The number of entries that came from tables with a header.
    pub(crate) table_entry_count: usize,
    /// One for each download that ends in a name or a version, with no newline after it.
    pub last_tokens: Vec<(SourceLocation, LastToken)>,
    /// The rows that list a domain, a hash or a similar indicator, each with its type.
    pub non_package_indicators: Vec<(SourceLocation, Text)>,
    pub warnings: Vec<(SourceLocation, ParseWarning)>,
    /// The advisory ids that appear without a package. A watched list may resolve them to packages.
    pub unresolved_advisory_ids: Vec<(SourceLocation, Text)>,
    pub lazy_entries: Vec<LazyEntries>,
    pub feed_statuses: Vec<FeedStatus>,
}

#[derive(Debug, thiserror::Error)]
pub enum ListParseError {
    #[error("{0} is a spreadsheet or a document; save it as CSV or as text")]
    OfficeDocument(String),
    #[error("{0} cannot be unzipped: {1}")]
    InvalidZip(String, String),
    #[error(
        "{0} exceeds the limit of {MAX_ENTRIES} entries or lines, 64 MiB for a file, or 4 GiB for a zip's files together"
    )]
    TooLarge(String),
    #[error("it lists no packages of {0}")]
    NoEntriesForEcosystem(String),
}

impl AdvisoryList {
    /// Removes the entries of other ecosystems, and assigns `ecosystem` to entries and text that name none.
    pub fn restrict_to_ecosystem(&mut self, ecosystem: &str) -> Result<(), ListParseError> {
        let had_entries = self.has_entries();
        self.entries.retain_mut(|entry| entry.restrict_to_ecosystem(ecosystem));
        self.lazy_entries.retain_mut(|lazy| lazy.restrict_to_ecosystem(ecosystem));
        for unparsed_text in &mut self.unparsed_texts {
            unparsed_text.ecosystem = Some(ecosystem.into());
        }
        if had_entries && !self.has_entries() {
            Err(ListParseError::NoEntriesForEcosystem(ecosystem.into()))
        } else {
            Ok(())
        }
    }

    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty() || !self.lazy_entries.is_empty()
    }

    /// Moves the content of `other` to the end of this list.
    pub fn append(&mut self, mut other: Self) {
        self.occurrences.reserve(other.occurrences.len());
        for (key, mut occurrences) in other.occurrences {
            for occurrence in &mut occurrences {
                occurrence.unparsed_text_index += self.unparsed_texts.len();
            }
            self.occurrences.entry(key).or_default().extend(occurrences);
        }
        self.has_unlisted_specs |= other.has_unlisted_specs;
        self.legacy_dismissal_scopes.extend(other.legacy_dismissal_scopes);
        // Avoid copying the first list, which may be very long.
        if self.entries.is_empty() {
            std::mem::swap(&mut self.entries, &mut other.entries);
        }
        self.entries.extend(other.entries);
        self.unparsed_texts.extend(other.unparsed_texts);
        self.withdrawn_advisories.extend(other.withdrawn_advisories);
        self.scheduled_withdrawals.extend(other.scheduled_withdrawals);
        self.legacy_missed_search_keys.extend(other.legacy_missed_search_keys);
        self.table_entry_count += other.table_entry_count;
        self.last_tokens.extend(other.last_tokens);
        self.non_package_indicators.extend(other.non_package_indicators);
        self.warnings.extend(other.warnings);
        self.unresolved_advisory_ids.extend(other.unresolved_advisory_ids);
        self.lazy_entries.extend(other.lazy_entries);
        self.feed_statuses.extend(other.feed_statuses);
    }

    /// Returns a phrase such as "3 versions of 2 packages".
    pub fn format_size(&self) -> String {
        let (version_count, package_count) = self.count_versions_and_packages();
        format!("{} of {}", format_count(version_count, "version"), format_count(package_count, "package"))
    }

    /// Returns the number of versions, in which a range counts as one, and the number of packages.
    pub fn count_versions_and_packages(&self) -> (usize, usize) {
        let patterns = || self.entries.iter().map(|entry| &entry.pattern);
        let packages: HashSet<_> = patterns().map(|pattern| (&pattern.ecosystem, &pattern.name)).collect();
        let mut version_count: usize = patterns().map(|pattern| pattern.versions.rules.len().max(1)).sum();
        let mut package_count = packages.len();
        for lazy in &self.lazy_entries {
            version_count += lazy.version_count;
            package_count += lazy.package_count;
        }
        (version_count, package_count)
    }

    /// Returns the lines from which the structured parser created no entry.
    pub fn skipped_lines(&self) -> impl Iterator<Item = &UnparsedText> {
        self.unparsed_texts.iter().filter(|text| text.is_skipped)
    }

    /// Returns notes for the user on how the list was parsed: one line for each kind of note, with a few examples.
    pub fn format_parse_notes(&self) -> Vec<String> {
        let patterns = self.entries.iter().map(|entry| &entry.pattern);
        let ambiguous_patterns = patterns.filter(|pattern| pattern.versions.is_ambiguous).map(ToString::to_string);
        let withdrawn_ids = self.withdrawn_advisories.iter().map(|(_, id)| id.to_string());
        let indicator_types = self.non_package_indicators.iter().map(|(_, kind)| kind.to_string());
        let skipped_line_count = self.skipped_lines().count();
        let notes = [
            format_note_with_examples(ambiguous_patterns, "package", "Any version is a possible match of"),
            format_note_with_examples(withdrawn_ids, "withdrawn record", "Skipped"),
            format_note_with_examples(indicator_types, "row", "No scan looks for what is in"),
            (skipped_line_count > 0).then(|| {
                format!(
                    "Searched {} with no parsable entry for the fleet's package names.",
                    format_count(skipped_line_count, "line")
                )
            }),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Loads the lazy entries that have one of the search `keys`, or all of them if `keys` is `None`.
    pub fn load_matching_entries(&self, keys: Option<&[Text]>) -> Result<Vec<ListEntry>, IndexReadError> {
        let mut matching_entries = Vec::new();
        for lazy in &self.lazy_entries {
            let mut entries = lazy.index.load_entries(keys)?;
            entries.retain_mut(|entry| {
                entry.location.dismissal_scope = lazy.dismissal_scope.clone();
                lazy.ecosystem_filter.as_ref().is_none_or(|ecosystem| entry.restrict_to_ecosystem(ecosystem))
            });
            matching_entries.append(&mut entries);
        }
        Ok(matching_entries)
    }

    /// Keeps only the entries of the advisories `ids`, and loads the lazy ones. See [`ListEntry::advisory_ids`].
    pub fn retain_advisories(&mut self, ids: &BTreeSet<Text>) -> Result<(), IndexReadError> {
        let keys: Vec<_> =
            self.lazy_entries.iter().map(|lazy| lazy.index.find_advisory_search_keys(ids)).collect::<Result<_, _>>()?;
        self.load_indexed_entries(Some(&keys.concat()))?;
        self.entries.retain(|entry| entry.advisory_ids().any(|id| ids.contains(&id)));
        Ok(())
    }

    /// Adds the result of [`Self::load_matching_entries`] to `entries`, and clears `lazy_entries`.
    pub fn load_indexed_entries(&mut self, keys: Option<&[Text]>) -> Result<(), IndexReadError> {
        self.entries.extend(self.load_matching_entries(keys)?);
        self.lazy_entries.clear();
        Ok(())
    }

    pub(crate) fn is_over_entry_limit(&self) -> bool {
        self.entries.len().max(self.unparsed_texts.len()) > MAX_ENTRIES
    }
}

impl FromIterator<ListEntry> for AdvisoryList {
    fn from_iter<I: IntoIterator<Item = ListEntry>>(entries: I) -> Self {
        Self { entries: entries.into_iter().collect(), ..Self::default() }
    }
}

/// Returns a note such as "Skipped 5 records: a, b, c and 2 more.", or `None` if `items` is empty.
fn format_note_with_examples(items: impl Iterator<Item = String>, noun: &str, prefix: &str) -> Option<String> {
    let items = items.collect_vec();
    let examples = format_abbreviated_list(MAX_EXAMPLES_PER_NOTE, items.iter().unique());
    (!items.is_empty()).then(|| format!("{prefix} {}: {examples}.", format_count(items.len(), noun)))
}
