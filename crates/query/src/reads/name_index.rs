//! Reads the name index, which maps each search key that any machine has ever had to the index name of its package.

use std::collections::BTreeSet;

use itertools::Itertools;
use skep_advisories::Matcher;
use skep_shared::{Text, naming, naming::ECOSYSTEM_SEARCH_KEY, tables::TableIndex};
use skep_store::{Error, Result};

use super::IndexLookups;
use crate::{QueryError, QueryFilter, QueryResult, QueryService};

/// Up to this many search keys are looked up individually. For more, reading the whole name index is cheaper.
pub(crate) const MAX_INDIVIDUAL_LOOKUPS: usize = 48;

const MAX_SUGGESTIONS: usize = 5;

impl QueryService {
    /// Reads every search key in the name index.
    pub async fn list_search_keys(&self) -> Result<Vec<Text>> {
        let entries = self.store.tables.list_names(None).await?;
        Ok(entries.into_iter().map(|entry| entry.search_key).collect())
    }

    /// Returns a matcher with those lazily loaded entries of `matcher` that name a package of the fleet, and the index
    /// queries that together find every match of both.
    pub async fn plan_index_lookups(&self, matcher: &Matcher, filter: &QueryFilter) -> Result<(Matcher, IndexLookups)> {
        let search_keys = matcher.search_keys().take(MAX_INDIVIDUAL_LOOKUPS + 1).cloned().collect_vec();
        let has_few_keys = search_keys.len() <= MAX_INDIVIDUAL_LOOKUPS && matcher.list().lazy_entries.is_empty();
        let name_entries = self.store.tables.list_names(has_few_keys.then_some(search_keys)).await?;

        let fleet_keys = name_entries.iter().map(|entry| entry.search_key.clone()).collect_vec();
        let indexed_matcher = matcher.load_indexed_matcher(&fleet_keys).map_err(Error::from_index_error)?;
        let mut lookups = IndexLookups::new();
        for entry in name_entries {
            if matcher.has_search_key(&entry.search_key) || indexed_matcher.has_search_key(&entry.search_key) {
                lookups.insert((TableIndex::Name, entry.index_name.into()));
            }
        }

        // A stream with an outdated projection may have no entries in the name index.
        let list_entries = &matcher.list().entries;
        if list_entries.len() <= MAX_INDIVIDUAL_LOOKUPS || self.has_outdated_projection(filter).await? {
            lookups.extend(list_entries.iter().flat_map(|entry| entry.pattern.list_index_lookups()));
        }
        Ok((indexed_matcher, lookups))
    }

    /// Lists package names that are within a short edit distance of a name in `matcher`, the closest first.
    pub(crate) async fn suggest_package_names(&self, matcher: &Matcher) -> Result<Vec<Text>> {
        let queried_keys = matcher.search_keys().take(MAX_INDIVIDUAL_LOOKUPS).unique().collect_vec();
        let mut candidates = Vec::new();
        for entry in self.store.tables.list_names(None).await? {
            if entry.search_key.starts_with('@') {
                continue;
            }
            let distances = queried_keys.iter().filter_map(|key| compute_typo_distance(key, &entry.search_key));
            if let Some(distance) = distances.min() {
                candidates.push((distance, entry.index_name));
            }
        }
        candidates.sort();

        let is_queried = |name: &Text| {
            let mut queried_names = matcher.list().entries.iter().filter_map(|entry| entry.pattern.name.as_ref());
            queried_names.any(|queried_name| queried_name.eq_ignore_ascii_case(name))
        };
        let names = candidates.into_iter().map(|(_, name)| name).unique();
        Ok(names.filter(|name| !is_queried(name)).take(MAX_SUGGESTIONS).collect())
    }

    /// Lists the ecosystems that any scan has reported or looked for.
    pub async fn list_scanned_ecosystems(&self) -> Result<BTreeSet<Text>> {
        let entries = self.store.tables.list_names(Some(vec![ECOSYSTEM_SEARCH_KEY.into()])).await?;
        Ok(entries.into_iter().map(|entry| entry.index_name).collect())
    }

    /// Normalizes the ecosystem `name`. One that neither skep nor any scan knows is rejected, because it would silently
    /// match nothing.
    pub async fn resolve_ecosystem(&self, name: &str) -> QueryResult<Text> {
        let ecosystem = Text::from(naming::normalize_ecosystem(name));
        let is_built_in = naming::parse_known_ecosystem(&ecosystem).is_some();
        if is_built_in || self.list_scanned_ecosystems().await?.contains(&ecosystem) {
            Ok(ecosystem)
        } else {
            Err(QueryError::UnknownEcosystem { name: name.into() })
        }
    }
}

/// Returns the edit distance, if it is at most one for every four bytes of `queried_key` and at most two in all.
fn compute_typo_distance(queried_key: &str, candidate_key: &str) -> Option<usize> {
    let max_distance = (queried_key.len() / 4).min(2);
    if queried_key.len().abs_diff(candidate_key.len()) > max_distance {
        return None;
    }
    let distance = strsim::osa_distance(queried_key, candidate_key);
    (distance <= max_distance).then_some(distance)
}
