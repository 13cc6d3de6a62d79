//! Dismissal and review keys, by which a decision refers to one name in one line of one list.
//!
//! A dismissal key removes an occurrence. A review key only stops it from being a mention, so it can still give a row.
//! Decisions store these keys, so neither their format nor their hash input may change.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use skep_shared::{Text, naming, text::content_hash_hex};

use super::Matcher;
use crate::{AdvisoryList, ListEntry, ParseWarning, SourceLocation, UnparsedText};

const REVIEW_SUFFIX: &str = " reviewed";

/// The input of a dismissal key.
struct DismissalTarget<'a> {
    search_key: Text,
    location: &'a SourceLocation,
    text: String,
}

impl<'a> DismissalTarget<'a> {
    fn from_unparsed_text(key: &str, unparsed_text: &'a UnparsedText) -> Self {
        Self {
            search_key: key.into(),
            location: &unparsed_text.location,
            text: format!("{}{}", unparsed_text.quote, unparsed_text.content_hash),
        }
    }

    fn from_entry(entry: &'a ListEntry) -> Self {
        Self { search_key: entry.search_key(), location: &entry.location, text: entry.pattern.to_string() }
    }

    fn from_warning((location, warning): &'a (SourceLocation, ParseWarning)) -> Option<Self> {
        warning.dismissal_term().map(|word| Self {
            search_key: naming::to_search_key(word),
            location,
            text: word.into(),
        })
    }

    fn format_dismissal_key_in_scope(&self, scope: &str) -> Text {
        format!("{} {}", self.search_key, content_hash_hex(format!("{scope}\0{}", self.text).as_bytes())).into()
    }

    fn format_dismissal_key(&self) -> Text {
        self.format_dismissal_key_in_scope(&self.location.dismissal_scope)
    }

    fn format_review_key(&self) -> Text {
        self.format_dismissal_key() + REVIEW_SUFFIX
    }

    fn is_dismissed(&self, dismissal_keys: &BTreeSet<Text>, legacy_scopes: &LegacyDismissalScopes) -> bool {
        let legacy_scope = legacy_scopes.get(&self.location.dismissal_scope);
        dismissal_keys.contains(&self.format_dismissal_key())
            || legacy_scope.is_some_and(|scope| dismissal_keys.contains(&self.format_dismissal_key_in_scope(scope)))
    }
}

type LegacyDismissalScopes = HashMap<std::sync::Arc<str>, std::sync::Arc<str>>;

impl AdvisoryList {
    /// Removes what `dismissal_keys` dismiss, and flags what they review. Returns `true` if any occurrence is affected.
    pub(super) fn apply_dismissals(&mut self, dismissal_keys: &BTreeSet<Text>) -> bool {
        if dismissal_keys.is_empty() {
            return false;
        }
        let keys: HashSet<&str> = dismissal_keys.iter().filter_map(|key| key.split(' ').next()).collect();
        let mut is_applied = false;
        for (key, occurrences) in self.occurrences.iter_mut().filter(|(key, _)| keys.contains(key.as_str())) {
            occurrences.retain_mut(|occurrence| {
                let target =
                    DismissalTarget::from_unparsed_text(key, &self.unparsed_texts[occurrence.unparsed_text_index]);
                let is_dismissed = target.is_dismissed(dismissal_keys, &self.legacy_dismissal_scopes);
                occurrence.is_reviewed = dismissal_keys.contains(&target.format_review_key());
                is_applied |= is_dismissed || occurrence.is_reviewed;
                !is_dismissed
            });
        }
        self.warnings.retain(|warning| {
            DismissalTarget::from_warning(warning)
                .is_none_or(|target| !target.is_dismissed(dismissal_keys, &self.legacy_dismissal_scopes))
        });
        is_applied
    }

    pub(super) fn is_entry_dismissed(&self, entry: &ListEntry, dismissal_keys: &BTreeSet<Text>) -> bool {
        DismissalTarget::from_entry(entry).is_dismissed(dismissal_keys, &self.legacy_dismissal_scopes)
    }
}

impl Matcher {
    /// Lists the keys that dismiss the occurrences and warnings of `word`, and the entries with that name or ecosystem.
    pub fn list_dismissal_keys(&self, word: &str) -> BTreeSet<Text> {
        let key = naming::to_name_or_scope_search_key(word);
        let unparsed_texts = self
            .list_occurrences(&key)
            .map(|(_, unparsed_text)| DismissalTarget::from_unparsed_text(&key, unparsed_text));
        let is_named = |entry: &&ListEntry| {
            entry.search_key() == key || entry.pattern.ecosystem.as_deref() == Some(&naming::normalize_ecosystem(word))
        };
        let entries = self.list.entries.iter().filter(is_named).filter(|entry| entry.pattern.ecosystem.is_some());
        let warnings = self
            .list
            .warnings
            .iter()
            .filter_map(DismissalTarget::from_warning)
            .filter(|target| target.search_key == key);
        unparsed_texts
            .chain(entries.map(DismissalTarget::from_entry))
            .chain(warnings)
            .map(|target| target.format_dismissal_key())
            .collect()
    }

    /// Lists the keys that review each line in which the search `key` may be an unreviewed mention.
    pub fn list_review_keys(&self, key: &str) -> BTreeSet<Text> {
        let unreviewed =
            self.list_occurrences(key).filter(|(occurrence, _)| occurrence.is_significant() && !occurrence.is_reviewed);
        unreviewed
            .map(|(_, unparsed_text)| DismissalTarget::from_unparsed_text(key, unparsed_text).format_review_key())
            .collect()
    }
}
