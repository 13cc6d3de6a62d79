//! Matches an advisory list against the fleet: one index query for each listed name that a machine has had, and then the
//! statuses of the machines that matched.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;
use futures::TryStreamExt;
use itertools::Itertools;
use skep_advisories::{MatchResult, Matcher, Mention, SourceLocation};
use skep_shared::{
    PackageVersion, Qualifier, State, Text, naming,
    tables::{PackageItem, TableRow},
};
use skep_store::Result;

use super::ExposureRow;
use crate::{QueryFilter, QueryService};

/// Everything that a list matches in the fleet.
#[derive(Default)]
pub struct MatchSet {
    /// The most urgent row first.
    pub rows: Vec<ExposureRow>,
    /// By package name: the unreviewed mentions of packages that machines have.
    pub mentions: BTreeMap<Text, UnreviewedMention>,
    /// Versions that machines have under a listed name, and that the list does not match.
    pub unmatched_packages: BTreeSet<PackageVersion>,
}

/// The first unreviewed mention of a name.
pub struct UnreviewedMention {
    pub search_key: Text,
    pub location: SourceLocation,
    pub excerpt: Text,
}

/// One result for each of an item's [`PackageItem::spec_variants`].
pub type MatchResults<'a> = Arc<[MatchResult<'a>]>;

/// Returns the index and results of each of `items` that `matcher` or `indexed_matcher` matches. It adds mentions and
/// unmatched packages to `match_set`, but no rows.
pub fn match_items<'a>(
    matcher: &'a Matcher,
    indexed_matcher: &'a Matcher,
    items: &[TableRow<PackageItem>],
    match_set: &mut MatchSet,
) -> Vec<(usize, MatchResults<'a>)> {
    // Thousands of machines may have the same version.
    let mut cache: HashMap<(PackageVersion<&str>, &Qualifier), MatchResults> = HashMap::default();
    let mut matched_items = Vec::new();
    for (index, TableRow { item, .. }) in items.iter().enumerate() {
        let match_variants = || {
            let variant_aliases = item.spec_variants().map(|variant| item.compute_aliases(variant.requested_spec));
            variant_aliases
                .map(|aliases| {
                    matcher.match_package_with_indexed(indexed_matcher, &item.ecosystem, &item.qualifier, &aliases)
                })
                .collect()
        };
        let is_cacheable = item.requests.is_empty() && item.titles.is_empty();
        let results: MatchResults = if is_cacheable {
            cache.entry((item.package(), &item.qualifier)).or_insert_with(match_variants).clone()
        } else {
            match_variants()
        };

        if item.state != State::Resolved && !item.is_bundled_only() {
            for mention in results.iter().filter_map(|result| result.mention.as_ref()) {
                match_set.add_mention(mention);
            }
        }
        if results.iter().any(|result| !result.matches.is_empty()) {
            matched_items.push((index, results));
        } else if matcher.has_search_key(&naming::to_search_key(&item.normalized_name)) {
            match_set.unmatched_packages.insert(item.package().with_registry_name(&item.qualifier).into_owned());
        }
    }
    matched_items
}

impl MatchSet {
    fn add_mention(&mut self, Mention { name, search_key, unparsed_text }: &Mention) {
        self.mentions.entry(name.clone()).or_insert_with(|| UnreviewedMention {
            search_key: search_key.clone(),
            location: unparsed_text.location.clone(),
            excerpt: unparsed_text.format_excerpt(name),
        });
    }
}

impl QueryService {
    /// Finds the rows that `matcher` matches. It checks neither coverage nor health, so no rows does not mean clear.
    pub async fn find_exposures(&self, matcher: &Matcher, filter: &QueryFilter) -> Result<Vec<ExposureRow>> {
        Ok(self.find_matches(matcher, filter).await?.rows)
    }

    /// Like [`Self::find_exposures`], but also returns the mentions and the unmatched versions.
    pub async fn find_matches(&self, matcher: &Matcher, filter: &QueryFilter) -> Result<MatchSet> {
        let (indexed_matcher, lookups) = self.plan_index_lookups(matcher, filter).await?;
        let mut match_set = MatchSet::default();
        let mut matched_items = Vec::new();
        let mut batches = self.look_up_package_items(lookups, filter);
        while let Some(mut batch) = batches.try_next().await? {
            batch.retain(|row| filter.matches_stream(&row.stream));
            let mut matches = match_items(matcher, &indexed_matcher, &batch, &mut match_set).into_iter().peekable();
            for (index, row) in batch.into_iter().enumerate() {
                if let Some((_, results)) = matches.next_if(|(matched_index, _)| *matched_index == index) {
                    matched_items.push((row, results));
                }
            }
        }
        if matched_items.is_empty() {
            return Ok(match_set);
        }

        let endpoint_ids = matched_items.iter().map(|(row, _)| row.stream.endpoint_id.clone()).collect();
        let (statuses, decision_state) =
            futures::try_join!(self.list_endpoint_statuses(endpoint_ids), self.store.decisions.load_state())?;
        let exceptions = self.load_exceptions(&decision_state).await?;
        let matched_items = matched_items.iter().map(|(row, results)| (row, results.clone())).collect_vec();
        match_set.rows = self
            .build_exposure_rows(
                &matched_items,
                &statuses,
                &decision_state,
                &exceptions,
                filter.splits_by_requested_spec,
            )
            .await?;
        match_set.rows.sort_by_cached_key(ExposureRow::compute_sort_key);
        Ok(match_set)
    }
}
