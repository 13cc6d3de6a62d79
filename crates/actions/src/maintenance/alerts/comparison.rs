//! Compares the rows that are open with the rows that have been alerted, and raises alerts for the difference.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use skep_query::QueryFilter;
use skep_shared::{
    EndpointId, StreamId, Text,
    alert::{AlertedRows, OpenRowKey, RowStrength},
    naming,
    tables::{PackageItem, StreamStatusItem, Table, TableIndex, TableRow},
};
use skep_store::{
    Error, Result,
    model::alerts::{AlertedRowsByEndpoint, OutboxEntry},
};

use super::{
    mentions::MentionsByWatchlist,
    messages::{AlertTrigger, RowToAlert},
    open_rows::{AlertContext, OpenRow, OpenRows},
};
use crate::maintenance::{MAX_CONCURRENT_QUERIES, MaintenanceService};

/// How many times a comparison runs if concurrent comparisons keep changing the same machine's rows.
pub(super) const MAX_COMPARISON_ATTEMPTS: usize = 10;
/// Above this number of package names, reading all items of a stream takes fewer requests than one query per name.
const MAX_NAME_QUERIES: usize = 16;

/// The rows that a comparison evaluates.
pub(crate) enum RowSelection<'a> {
    /// The rows of the machine of `stream_id` for `package_names`, each an ecosystem and a normalized name. The stream
    /// is being promoted, and `status` is its next status.
    Scan { stream_id: &'a StreamId, status: &'a StreamStatusItem, package_names: BTreeSet<(Text, Text)> },
    /// The rows under these index keys, on every machine.
    IndexLookups(BTreeSet<(TableIndex, String)>),
    /// The rows of every watched list and every earlier alert, on `endpoint_ids` or, for `None`, on every machine. The
    /// scanner's findings are included for `finding_endpoint_ids`.
    AllWatched { endpoint_ids: Option<BTreeSet<EndpointId>>, finding_endpoint_ids: BTreeSet<EndpointId> },
}

#[derive(Default)]
pub(crate) struct ComparisonResult {
    pub outbox_entries: Vec<OutboxEntry>,
    /// A matching item with an outdated projection was omitted, so the comparison must be repeated after the upgrade.
    pub is_partial: bool,
}

/// The evaluation of a [`RowSelection`].
struct Evaluation<'a> {
    open_rows: OpenRows,
    /// Returns `true` if the row with this key would be in `open_rows` if it were open.
    is_evaluated: Box<dyn Fn(&OpenRowKey) -> bool + Send + 'a>,
}

struct AlertedRowUpdates {
    /// The next generation of each machine whose alerted rows have changed.
    by_endpoint: AlertedRowsByEndpoint,
    /// The machines for which more than a `last_seen` has changed. These are compared again: a row may have changed
    /// back in the meantime, and the comparison for that change may have found nothing to do.
    endpoints_to_recheck: BTreeSet<EndpointId>,
}

impl MaintenanceService {
    /// Raises the alerts that are due after `promote` has written `changed_items` of `stream_id`, whose next status is
    /// `status`.
    pub async fn raise_scan_alerts(
        &self,
        stream_id: &StreamId,
        status: &StreamStatusItem,
        changed_items: impl Iterator<Item = TableRow<PackageItem>> + Send,
    ) -> Result<Vec<OutboxEntry>> {
        let context = self.load_alert_context().await?;
        if context.watchlists.is_empty() && status.status.finding_count == 0 {
            return Ok(Vec::new());
        }
        let mut mentions = MentionsByWatchlist::default();
        let watched_items = context.select_watched_items(changed_items.collect(), &mut mentions)?;
        let package_names: BTreeSet<_> =
            watched_items.into_iter().map(|row| (row.item.ecosystem, row.item.normalized_name)).collect();
        let mut outbox_entries = self.raise_mention_notices(mentions).await?;
        if !package_names.is_empty() {
            let selection = RowSelection::Scan { stream_id, status, package_names };
            outbox_entries.extend(self.compare_open_rows(&selection, &AlertTrigger::Scan).await?.outbox_entries);
        }
        Ok(outbox_entries)
    }

    /// Raises an alert for each row of `selection` that has opened or strengthened, and stores the open rows as
    /// alerted.
    pub(crate) async fn compare_open_rows(
        &self,
        selection: &RowSelection<'_>,
        trigger: &AlertTrigger<'_>,
    ) -> Result<ComparisonResult> {
        let mut comparison = ComparisonResult::default();
        let mut endpoint_ids = match selection {
            RowSelection::Scan { stream_id, .. } => Some([stream_id.endpoint_id.clone()].into()),
            RowSelection::IndexLookups(_) => None,
            RowSelection::AllWatched { endpoint_ids, .. } => endpoint_ids.clone(),
        };
        for _ in 0..MAX_COMPARISON_ATTEMPTS {
            // The alerted rows are read first, so that every other input is at least as new as the last comparison's.
            let alerted_rows = self.store().alert_state().load_alerted_rows(endpoint_ids.as_ref()).await?;
            let context = self.load_alert_context().await?;
            let filter = QueryFilter { endpoint_ids, ..QueryFilter::default() };
            let mut mentions = MentionsByWatchlist::default();
            let Evaluation { open_rows, is_evaluated } =
                self.evaluate_selection(selection, &filter, &context, &alerted_rows, &mut mentions).await?;
            comparison.outbox_entries.extend(self.raise_mention_notices(mentions).await?);
            comparison.is_partial |= open_rows.is_partial;

            let rows_to_alert = self.find_rows_to_alert(&open_rows, &alerted_rows, &context).await?;
            for alert in trigger.format_alerts(rows_to_alert) {
                comparison.outbox_entries.push(self.store().outbox().enqueue_alert(alert).await?);
            }
            let AlertedRowUpdates { by_endpoint, mut endpoints_to_recheck } =
                compute_alerted_row_updates(&open_rows, &alerted_rows, is_evaluated);
            let conflicting_ids = self.store().alert_state().update_alerted_rows(by_endpoint).await?;
            endpoints_to_recheck.extend(conflicting_ids);
            if endpoints_to_recheck.is_empty() {
                return Ok(comparison);
            }
            endpoint_ids = Some(endpoints_to_recheck);
        }
        Err(Error::Retryable("the open rows keep changing while they are compared"))
    }

    /// Finds the open rows of `selection` within `filter`, and adds the unreviewed mentions that it sees to `mentions`.
    async fn evaluate_selection<'s>(
        &self,
        selection: &'s RowSelection<'_>,
        filter: &QueryFilter,
        context: &AlertContext,
        alerted_rows: &AlertedRowsByEndpoint,
        mentions: &mut MentionsByWatchlist,
    ) -> Result<Evaluation<'s>> {
        let lookups = match selection {
            RowSelection::Scan { stream_id, status, package_names } => {
                let mut statuses = self.query.list_endpoint_statuses([stream_id.endpoint_id.clone()].into()).await?;
                statuses.insert((*stream_id).clone().into(), (*status).clone());
                let stream_ids = statuses.keys().map(|stream_id| (**stream_id).clone()).collect();
                let items = self.load_items_by_name(stream_ids, package_names).await?;
                let watched_items = context.select_watched_items(items, mentions)?;
                let open_rows = self.build_open_rows(context, watched_items, &statuses).await?;
                let is_evaluated = |key: &OpenRowKey| {
                    package_names.contains(&(key.package.ecosystem.clone(), key.package.name.clone()))
                };
                return Ok(Evaluation { open_rows, is_evaluated: Box::new(is_evaluated) });
            }
            RowSelection::IndexLookups(lookups) => lookups.clone(),
            RowSelection::AllWatched { finding_endpoint_ids, .. } => {
                let mut lookups = self.list_watched_lookups(context, filter, Some(finding_endpoint_ids)).await?;
                lookups.extend(alerted_rows.values().flat_map(|alerted| alerted.rows.keys()).map(to_index_lookup));
                lookups
            }
        };
        let (items, statuses) = self.load_watched_items(context, lookups.clone(), filter, mentions).await?;
        let open_rows = self.build_open_rows(context, items, &statuses).await?;
        Ok(Evaluation { open_rows, is_evaluated: Box::new(move |key| lookups.contains(&to_index_lookup(key))) })
    }

    /// Loads the items of `stream_ids` for `package_names`, each an ecosystem and a normalized name.
    async fn load_items_by_name(
        &self,
        stream_ids: Vec<StreamId>,
        package_names: &BTreeSet<(Text, Text)>,
    ) -> Result<Vec<TableRow<PackageItem>>> {
        let key_prefixes: Vec<Vec<&str>> = if package_names.len() > MAX_NAME_QUERIES {
            vec![Vec::new()]
        } else {
            package_names.iter().map(|(ecosystem, name)| vec![ecosystem.as_str(), name]).collect()
        };
        let mut queries = Vec::new();
        for (stream_id, key_prefix) in itertools::iproduct!(&stream_ids, &key_prefixes) {
            let rows = skep_store::downcast_rows(self.store().stream_rows().query_stream_rows(
                Table::Packages,
                stream_id,
                key_prefix,
            ));
            queries.push(rows.try_collect::<Vec<TableRow<PackageItem>>>());
        }
        let mut items = stream::iter(queries).buffered(MAX_CONCURRENT_QUERIES).try_concat().await?;
        items.retain(|row| package_names.contains(&(row.item.ecosystem.clone(), row.item.normalized_name.clone())));
        Ok(items)
    }

    /// Finds the `open_rows` that are new or stronger than their entry in `alerted_rows`.
    async fn find_rows_to_alert<'a>(
        &self,
        open_rows: &'a OpenRows,
        alerted_rows: &AlertedRowsByEndpoint,
        context: &AlertContext,
    ) -> Result<Vec<RowToAlert<'a>>> {
        let mut rows_to_alert = Vec::new();
        for (endpoint_id, rows) in &open_rows.by_endpoint {
            let alerted = alerted_rows.get(endpoint_id);
            let generation = alerted.map_or(0, |alerted| alerted.generation);
            for (key, open_row) in rows {
                let previous_strength = alerted.and_then(|alerted| alerted.rows.get(key)).copied();
                if open_row.strength.needs_alert(previous_strength.as_ref()) {
                    rows_to_alert.push(RowToAlert { key, open_row, generation, previous_strength });
                }
            }
        }
        if rows_to_alert.is_empty() || context.decision_state.devices.last_reassignment_number == 0 {
            return Ok(rows_to_alert);
        }

        // A merge or an import gives a machine the rows of its other ids, which may have been alerted under those ids.
        let list_other_ids = |candidate: &RowToAlert| {
            let endpoint_id = &candidate.open_row.row.endpoint_id;
            let mut source_ids = context.decision_state.devices.inventory.list_source_endpoint_ids(endpoint_id);
            source_ids.remove(endpoint_id);
            source_ids
        };
        let all_other_ids = rows_to_alert.iter().flat_map(list_other_ids).collect();
        let inherited_rows = self.store().alert_state().load_alerted_rows(Some(&all_other_ids)).await?;
        rows_to_alert.retain(|candidate| {
            let other_ids = list_other_ids(candidate);
            let inherited_strengths =
                other_ids.iter().filter_map(|id| inherited_rows.get(id)?.rows.get(candidate.key)).copied();
            let alerted_strength = inherited_strengths.chain(candidate.previous_strength).reduce(RowStrength::join);
            candidate.open_row.strength.needs_alert(alerted_strength.as_ref())
        });
        Ok(rows_to_alert)
    }
}

/// Replaces the `alerted_rows` for which `is_evaluated` returns `true` with `open_rows`.
fn compute_alerted_row_updates(
    open_rows: &OpenRows,
    alerted_rows: &AlertedRowsByEndpoint,
    is_evaluated: impl Fn(&OpenRowKey) -> bool,
) -> AlertedRowUpdates {
    let mut updates = AlertedRowUpdates { by_endpoint: BTreeMap::new(), endpoints_to_recheck: BTreeSet::new() };
    let no_rows = AlertedRows::default();
    let endpoint_ids: BTreeSet<_> = open_rows.by_endpoint.keys().chain(alerted_rows.keys()).collect();
    for endpoint_id in endpoint_ids {
        let previous = alerted_rows.get(endpoint_id).unwrap_or(&no_rows);
        let mut rows = previous.rows.clone();
        rows.retain(|key, _| !is_evaluated(key));
        for (key, OpenRow { strength, .. }) in open_rows.by_endpoint.get(endpoint_id).into_iter().flatten() {
            let mut new_strength = *strength;
            if let Some(old_strength) = previous.rows.get(key) {
                new_strength.last_seen = old_strength.last_seen.max(strength.last_seen);
            }
            rows.insert(key.clone(), new_strength);
        }
        let has_same_strength = |(key, new): (&OpenRowKey, &RowStrength)| {
            previous.rows.get(key).is_some_and(|old| !old.is_stronger_than(new) && !new.is_stronger_than(old))
        };
        if rows.len() != previous.rows.len() || !rows.iter().all(has_same_strength) {
            updates.endpoints_to_recheck.insert(endpoint_id.clone());
        }
        if rows != previous.rows {
            updates.by_endpoint.insert(endpoint_id.clone(), AlertedRows { generation: previous.generation + 1, rows });
        }
    }
    updates
}

fn to_index_lookup(key: &OpenRowKey) -> (TableIndex, String) {
    (TableIndex::Name, naming::to_index_name(&key.package.ecosystem, &key.package.name))
}
