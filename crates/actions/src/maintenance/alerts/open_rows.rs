//! Finds the open rows of the watched lists and of the scanner's findings.
//!
//! It uses the same matching code as an exposure query, so that alerts and query results agree.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashSet;
use futures::TryStreamExt;
use itertools::Itertools;
use skep_advisories::{AdvisoryMatch, ListEntry, MatchConfidence, MatchResult, Matcher, PackagePattern};
use skep_query::{
    ExposureRow, QueryFilter, StatusesByStream,
    exposure::{MatchSet, match_items},
};
use skep_shared::{
    EndpointId,
    alert::{OpenRowKey, RowStrength},
    decision::{DecisionState, Exception},
    naming,
    tables::{PackageItem, TableIndex, TableRow},
};
use skep_store::{Error, Result};

use super::mentions::MentionsByWatchlist;
use crate::maintenance::MaintenanceService;

/// Everything besides the package items that determines which rows are open.
pub(super) struct AlertContext {
    pub watchlists: Arc<BTreeMap<String, Matcher>>,
    pub exceptions: Vec<Exception>,
    pub decision_state: Arc<DecisionState>,
}

pub(super) struct OpenRow {
    pub row: ExposureRow,
    pub strength: RowStrength,
    /// The watched lists under which the row is open. Empty if only a scanner finding opens it.
    pub watchlist_names: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct OpenRows {
    pub by_endpoint: BTreeMap<EndpointId, BTreeMap<OpenRowKey, OpenRow>>,
    /// Items whose projection is too old for a comparison were omitted.
    pub is_partial: bool,
}

impl AlertContext {
    /// Returns the `items` that match a watched list or have a scanner finding. Adds the unreviewed mentions among
    /// `items` to `mentions`.
    pub fn select_watched_items(
        &self,
        mut items: Vec<TableRow<PackageItem>>,
        mentions: &mut MentionsByWatchlist,
    ) -> Result<Vec<TableRow<PackageItem>>> {
        let mut matched_indexes = HashSet::default();
        for (name, matcher) in &*self.watchlists {
            let indexed_matcher = load_matching_entries(matcher, &items)?;
            let mut match_set = MatchSet::default();
            let matches = match_items(matcher, &indexed_matcher, &items, &mut match_set);
            matched_indexes.extend(matches.into_iter().map(|(index, _)| index));
            mentions.add_mentions(name, matcher, match_set.mentions);
        }
        let mut index = 0;
        items.retain(|row| {
            let is_matched = matched_indexes.contains(&index);
            index += 1;
            is_matched || !row.item.catalog_ids.is_empty()
        });
        Ok(items)
    }
}

/// Loads the indexed entries of `matcher` that could match any of `items`.
fn load_matching_entries(matcher: &Matcher, items: &[TableRow<PackageItem>]) -> Result<Matcher> {
    if matcher.list().lazy_entries.is_empty() {
        return Ok(Matcher::default());
    }
    let aliases = items
        .iter()
        .flat_map(|row| row.item.spec_variants().flat_map(|variant| row.item.compute_aliases(variant.requested_spec)));
    let search_keys = aliases.map(|alias| alias.search_key).unique().collect_vec();
    matcher.load_indexed_matcher(&search_keys).map_err(Error::from_index_error)
}

impl OpenRows {
    /// Inserts `row` if it is open, merging it with any row that has the same key.
    fn insert_if_open(&mut self, mut row: ExposureRow, watchlist_name: Option<&str>) {
        if !row.is_open() {
            return;
        }
        let requested_spec = row.matching.requested_specs.first().map_or("", |spec| spec);
        let key = OpenRowKey::new(row.package(), &row.qualifier, requested_spec);
        let mut watchlist_names: BTreeSet<String> = watchlist_name.map(String::from).into_iter().collect();
        let endpoint_rows = self.by_endpoint.entry(row.endpoint_id.clone()).or_default();
        if let Some(existing) = endpoint_rows.remove(&key) {
            watchlist_names.extend(existing.watchlist_names);
            let match_kind = row.matching.confidence.min(existing.row.matching.confidence);
            row = existing.row.merge(row);
            row.matching.confidence = match_kind;
        }
        endpoint_rows.insert(key, OpenRow { strength: row.compute_strength(), row, watchlist_names });
    }
}

impl MaintenanceService {
    pub(super) async fn load_alert_context(&self) -> Result<AlertContext> {
        let decision_state = self.store().decisions.load_state().await?;
        let watchlists = self.store().watchlists().load_watchlist_matchers(&decision_state).await?;
        let exceptions = self.query.load_alerting_exceptions(&decision_state).await?;
        Ok(AlertContext { watchlists, exceptions, decision_state })
    }

    /// Lists the index keys of every package that the lists of `context` could match, and of the findings on
    /// `finding_endpoint_ids` or, for `None`, on every machine.
    pub(super) async fn list_watched_lookups(
        &self,
        context: &AlertContext,
        filter: &QueryFilter,
        finding_endpoint_ids: Option<&BTreeSet<EndpointId>>,
    ) -> Result<BTreeSet<(TableIndex, String)>> {
        let mut lookups = BTreeSet::new();
        for matcher in context.watchlists.values() {
            let (_, matcher_lookups) = self.query.plan_index_lookups(matcher, filter).await?;
            lookups.extend(matcher_lookups);
        }
        let finding_filter = QueryFilter { endpoint_ids: finding_endpoint_ids.cloned(), ..QueryFilter::default() };
        let mut findings = self.query.list_findings(&finding_filter, None);
        while let Some(finding) = findings.try_next().await? {
            let location = finding.item.location;
            lookups.insert((TableIndex::Name, naming::to_index_name(&location.ecosystem, &location.normalized_name)));
        }
        Ok(lookups)
    }

    /// Loads the watched items under `lookups`, and the stream statuses of their machines.
    pub(super) async fn load_watched_items(
        &self,
        context: &AlertContext,
        lookups: BTreeSet<(TableIndex, String)>,
        filter: &QueryFilter,
        mentions: &mut MentionsByWatchlist,
    ) -> Result<(Vec<TableRow<PackageItem>>, StatusesByStream)> {
        // The items of a single machine are read from the base table, which has no lag.
        let uses_indexes = filter.endpoint_ids.as_ref().is_none_or(|endpoint_ids| endpoint_ids.len() > 1);
        if uses_indexes && !lookups.is_empty() {
            self.query.wait_for_indexes().await;
        }
        let mut items = Vec::new();
        let mut batches = self.query.look_up_package_items(lookups, filter);
        while let Some(mut batch) = batches.try_next().await? {
            batch.retain(|row| filter.matches_stream(&row.stream));
            items.extend(context.select_watched_items(batch, mentions)?);
        }
        let endpoint_ids = items.iter().map(|row| row.stream.endpoint_id.clone()).collect();
        let statuses = self.query.list_endpoint_statuses(endpoint_ids).await?;
        Ok((items, statuses))
    }

    /// Builds the open rows of the watched `items`. `statuses` must include every stream of their machines.
    pub(super) async fn build_open_rows(
        &self,
        context: &AlertContext,
        mut items: Vec<TableRow<PackageItem>>,
        statuses: &StatusesByStream,
    ) -> Result<OpenRows> {
        let item_count = items.len();
        // Omitting any other outdated item would forget its alerted row, which the upgrade would then alert again.
        items.retain(|row| !statuses.get(&row.stream).is_some_and(|status| status.writer.predates_alerted_rows()));
        let mut open_rows = OpenRows { is_partial: items.len() < item_count, ..OpenRows::default() };

        for (name, matcher) in &*context.watchlists {
            let indexed_matcher = load_matching_entries(matcher, &items)?;
            let matches = match_items(matcher, &indexed_matcher, &items, &mut MatchSet::default());
            let matched_items = matches.into_iter().map(|(index, results)| (&items[index], results)).collect_vec();
            for row in self
                .query
                .build_exposure_rows(&matched_items, statuses, &context.decision_state, &context.exceptions, true)
                .await?
            {
                open_rows.insert_if_open(row, Some(name));
            }
        }

        let finding_items = items.iter().filter(|row| !row.item.catalog_ids.is_empty()).collect_vec();
        let finding_entries = finding_items.iter().map(|row| build_finding_entries(&row.item)).collect_vec();
        let mut matched_items = Vec::new();
        for (row, entries) in finding_items.into_iter().zip(&finding_entries) {
            matched_items.push((row, match_findings(&row.item, entries).collect()));
        }
        // No exception applies to a finding.
        for row in self.query.build_exposure_rows(&matched_items, statuses, &context.decision_state, &[], true).await? {
            open_rows.insert_if_open(row, None);
        }
        Ok(open_rows)
    }
}

/// Builds a list entry for each catalog id that the scanner reported for `item`.
fn build_finding_entries(item: &PackageItem) -> Vec<ListEntry> {
    item.catalog_ids.iter().map(|id| ListEntry::from_pattern(id, PackagePattern::default())).collect()
}

/// Returns a result for each spec variant of `item`. A finding names no requested spec, so `finding_entries` match only
/// the variant whose spec is empty.
fn match_findings<'a>(
    item: &'a PackageItem,
    finding_entries: &'a [ListEntry],
) -> impl Iterator<Item = MatchResult<'a>> {
    let to_match = move |entry: &'a ListEntry| AdvisoryMatch {
        confidence: MatchConfidence::Exact,
        advisory_id: entry.id_or_file_name(),
        entry: Some(entry),
        location: &entry.location,
        version: item.version.clone(),
        reason: None,
        is_exact_version: true,
        is_name_only: false,
    };
    item.spec_variants().map(move |variant| {
        let entries = if variant.requested_spec.is_empty() { finding_entries } else { &[] };
        MatchResult { matches: entries.iter().map(to_match).collect(), mention: None }
    })
}
