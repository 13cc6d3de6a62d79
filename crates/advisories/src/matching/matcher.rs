//! Indexes a list by search key, and matches a package against it under every alias of the package.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use skep_shared::{
    Qualifier, Text, naming,
    naming::{AliasKind, PackageAlias},
};

use super::{MatchResult, entries::match_entry};
use crate::{
    AdvisoryList, IndexReadError, ListEntry, PackagePattern, UnparsedText, model::unparsed_text::NameOccurrence,
};

/// A list with an index of its entries by search key.
#[derive(Debug, Default)]
pub struct Matcher {
    pub(super) list: AdvisoryList,
    /// With `next_entry_indexes`, forms a linked list of the entries that share a search key.
    first_entry_indexes: HashMap<Text, usize>,
    next_entry_indexes: Vec<Option<usize>>,
    /// The search keys of the npm scopes of the packages that entries name.
    pub(super) package_scopes: HashSet<Text>,
    /// The dismissal and review keys that operators have recorded.
    dismissal_keys: BTreeSet<Text>,
    has_dismissals: bool,
}

impl From<AdvisoryList> for Matcher {
    fn from(list: AdvisoryList) -> Self {
        Self::new(list, &BTreeSet::new())
    }
}

impl FromIterator<PackagePattern> for Matcher {
    fn from_iter<I: IntoIterator<Item = PackagePattern>>(patterns: I) -> Self {
        AdvisoryList::from_iter(patterns.into_iter().map(|pattern| ListEntry::from_pattern("", pattern))).into()
    }
}

impl Matcher {
    /// Indexes `list` after applying `dismissal_keys`. See [`Self::list_dismissal_keys`].
    pub fn new(mut list: AdvisoryList, dismissal_keys: &BTreeSet<Text>) -> Self {
        let has_dismissals = list.apply_dismissals(dismissal_keys);
        let mut first_entry_indexes = HashMap::default();
        first_entry_indexes.reserve(list.entries.len());
        let mut next_entry_indexes = Vec::with_capacity(list.entries.len());
        let mut package_scopes = HashSet::default();
        for (index, entry) in list.entries.iter().enumerate() {
            if let Some(scope) = entry.pattern.name.as_deref().and_then(naming::parse_npm_scope) {
                package_scopes.insert(naming::to_scope_search_key(&scope));
            }
            next_entry_indexes.push(first_entry_indexes.insert(entry.search_key(), index));
        }
        Self {
            list,
            first_entry_indexes,
            next_entry_indexes,
            package_scopes,
            dismissal_keys: dismissal_keys.clone(),
            has_dismissals,
        }
    }

    pub fn list(&self) -> &AdvisoryList {
        &self.list
    }

    pub fn into_list(self) -> AdvisoryList {
        self.list
    }

    /// Returns every search key that could match a package. A key may appear twice.
    pub fn search_keys(&self) -> impl Iterator<Item = &Text> {
        self.first_entry_indexes.keys().chain(self.list.occurrences.keys())
    }

    pub fn has_search_key(&self, key: &str) -> bool {
        self.first_entry_indexes.contains_key(key) || self.list.occurrences.contains_key(key)
    }

    /// Returns `true` if the free-text search found a token that could give a row without a matching version.
    pub fn has_significant_occurrences(&self) -> bool {
        self.list.occurrences.values().flatten().any(NameOccurrence::is_significant)
    }

    /// Returns `true` if the free-text search found `name` with a version beside it.
    pub fn has_versioned_occurrence(&self, name: &str) -> bool {
        self.list_occurrences(&naming::to_search_key(name)).any(|(occurrence, _)| occurrence.is_versioned)
    }

    /// Returns `true` if an operator has dismissed or reviewed any occurrence.
    pub fn has_dismissals(&self) -> bool {
        self.has_dismissals
    }

    /// Lists the ecosystems of the entries that are not dismissed. `None` means any ecosystem.
    pub fn list_ecosystems(&self) -> BTreeSet<Option<&str>> {
        let is_dismissed = |entry: &ListEntry| {
            !self.dismissal_keys.is_empty() && self.list.is_entry_dismissed(entry, &self.dismissal_keys)
        };
        let loaded =
            self.list.entries.iter().filter(|entry| !is_dismissed(entry)).map(|entry| &entry.pattern.ecosystem);
        let lazy = self.list.lazy_entries.iter().flat_map(|lazy| &lazy.ecosystems);
        loaded.chain(lazy).map(Option::as_deref).unique().collect()
    }

    /// Matches one package of `ecosystem` with `qualifier`. `aliases` are all of its names, with the primary name
    /// first.
    pub fn match_package(&self, ecosystem: &str, qualifier: &Qualifier, aliases: &[PackageAlias]) -> MatchResult<'_> {
        let mut result = MatchResult::default();
        for alias in
            aliases.iter().filter(|alias| self.has_search_key(&alias.search_key) && self.is_alias_applicable(alias))
        {
            let entries = self.list_entries(&alias.search_key);
            result.matches.extend(entries.filter_map(|entry| match_entry(entry, ecosystem, qualifier, alias)));
            self.match_occurrences(ecosystem, qualifier, alias, &aliases[0].search_key, &mut result);
        }
        if !result.matches.is_empty() {
            result.mention = None;
        }
        result
    }

    /// Like [`Self::match_package`], but adds the matches of `indexed_matcher`, from [`Self::load_indexed_matcher`].
    pub fn match_package_with_indexed<'a>(
        &'a self,
        indexed_matcher: &'a Self,
        ecosystem: &str,
        qualifier: &Qualifier,
        aliases: &[PackageAlias],
    ) -> MatchResult<'a> {
        let mut result = self.match_package(ecosystem, qualifier, aliases);
        result.matches.extend(indexed_matcher.match_package(ecosystem, qualifier, aliases).matches);
        if !result.matches.is_empty() {
            result.mention = None;
        }
        result
    }

    /// Loads the lazy entries that have one of the search `keys` into a new matcher.
    pub fn load_indexed_matcher(&self, keys: &[Text]) -> Result<Self, IndexReadError> {
        Ok(AdvisoryList::from_iter(self.list.load_matching_entries(Some(keys))?).into())
    }

    /// The last segment of a name is an alias only if the list also contains the name's prefix.
    pub(super) fn is_alias_applicable(&self, alias: &PackageAlias) -> bool {
        match &alias.kind {
            AliasKind::LastSegment { prefix } => self.has_search_key(prefix),
            _ => true,
        }
    }

    pub(super) fn list_entries(&self, key: &str) -> impl Iterator<Item = &ListEntry> {
        let indexes =
            std::iter::successors(self.first_entry_indexes.get(key).copied(), |&index| self.next_entry_indexes[index]);
        indexes.map(|index| &self.list.entries[index])
    }

    pub(super) fn list_occurrences(&self, key: &str) -> impl Iterator<Item = (&NameOccurrence, &UnparsedText)> {
        let occurrences = self.list.occurrences.get(key).into_iter().flatten();
        occurrences.map(|occurrence| (occurrence, &self.list.unparsed_texts[occurrence.unparsed_text_index]))
    }
}
