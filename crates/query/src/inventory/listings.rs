//! Streams the tables as listings, in order of stream and then of sort key.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{
    StreamExt, TryFutureExt, TryStreamExt, future,
    stream::{self, BoxStream},
};
use itertools::Itertools;
use skep_shared::{
    Location, PackageVersion, StreamId, Text, Time,
    decision::DecisionState,
    projection::StreamProjection,
    record::PackageRecord,
    tables::{CurrentItem, FindingItem, HistoryItem, RunItem, TableIndex, TableItem, TableRow},
};
use skep_store::Result;

use crate::{MAX_CONCURRENT_QUERIES, QueryFilter, QueryService, StatusesByStream, StreamRow};

/// For more names than this, decoding a whole ledger once is faster than loading it for each name.
const MAX_PER_NAME_LEDGER_READS: usize = 8;

const MAX_PREFETCHED_LISTINGS: usize = MAX_CONCURRENT_QUERIES / 4;

/// A package record of a stream's newest promoted run.
#[derive(Clone, Debug)]
pub struct CurrentRecord {
    pub location: Arc<Location>,
    pub package: Arc<PackageRecord>,
}

type RowListing<'a, T> = BoxStream<'a, Result<StreamRow<T>>>;

impl QueryService {
    pub fn list_runs<'a>(&'a self, filter: &'a QueryFilter) -> RowListing<'a, RunItem> {
        self.list_statuses(filter).map_ok(|statuses| self.list_items_in_streams(statuses)).try_flatten_stream().boxed()
    }

    pub fn list_current_records<'a>(&'a self, filter: &'a QueryFilter) -> RowListing<'a, CurrentRecord> {
        let split_into_records = |mut row: StreamRow<CurrentItem>| {
            let mut records = std::mem::take(&mut row.item.records);
            records.retain(|record| filter.matches_package(row.item.location.package(), &record.requested_spec));
            stream::iter(records)
                .map(move |package| Ok(row.with_item(CurrentRecord { location: row.item.location.clone(), package })))
        };
        let rows = self.list_location_items(filter, |item: &CurrentItem| &item.location);
        rows.map_ok(split_into_records).try_flatten().boxed()
    }

    pub fn list_history<'a>(&'a self, filter: &'a QueryFilter) -> RowListing<'a, HistoryItem> {
        // A filter with a name has been applied to the package items. Only those have the requested specs.
        let matches_filter = |row: &StreamRow<HistoryItem>| {
            future::ready(filter.package.name.is_some() || filter.matches_package(row.item.location.package(), ""))
        };
        self.list_location_items(filter, |item: &HistoryItem| &item.location).try_filter(matches_filter).boxed()
    }

    /// Lists the history items that were current state at `time`.
    pub fn list_history_as_of<'a>(&'a self, filter: &'a QueryFilter, time: Time) -> RowListing<'a, HistoryItem> {
        self.list_history(filter)
            .try_filter(move |row| future::ready(row.item.is_present_at(time, &row.status)))
            .boxed()
    }

    /// Lists history from the ledgers, with a separate item for each requested spec.
    pub async fn list_history_by_requested_spec(
        &self,
        filter: &QueryFilter,
    ) -> Result<Vec<StreamRow<(Text, HistoryItem)>>> {
        let statuses = self.list_statuses(filter).await?;
        self.scan_projections(statuses, |projection| projection.project_history_by_requested_spec()).await
    }

    /// Lists the scanner's findings: those with `catalog_id` or, for `None`, all.
    pub fn list_findings<'a>(
        &'a self,
        filter: &'a QueryFilter,
        catalog_id: Option<&'a str>,
    ) -> RowListing<'a, FindingItem> {
        let listing = async move {
            let mut statuses = match catalog_id {
                None => self.list_statuses(filter).await?,
                Some(catalog_id) => {
                    let rows = self.query_index(TableIndex::Catalog, catalog_id.into());
                    let endpoint_ids = rows.map_ok(|row| row.stream.endpoint_id.clone()).try_collect().await?;
                    self.list_endpoint_statuses(endpoint_ids).await?
                }
            };
            // The `finding_count` of a dirty stream may be out of date.
            statuses.retain(|stream, item| {
                filter.matches_stream(stream) && (item.status.finding_count > 0 || item.writer.is_dirty)
            });
            Ok(self.list_items_in_streams(statuses))
        };
        let matches_filter = move |StreamRow { item, .. }: &StreamRow<FindingItem>| {
            let matches_catalog_id = catalog_id.is_none_or(|catalog_id| item.finding.catalog_id == catalog_id);
            future::ready(matches_catalog_id && filter.matches_package(item.location.package(), ""))
        };
        listing.try_flatten_stream().try_filter(matches_filter).boxed()
    }

    /// Lists the names of the packages that the selected streams have ever had at a location that `is_selected`.
    pub async fn list_package_names_by_location(
        &self,
        filter: &QueryFilter,
        is_selected: impl Fn(&Location) -> bool,
    ) -> Result<BTreeSet<Text>> {
        let list_names = |projection: &StreamProjection| {
            let locations = projection.ledger().all_observations().iter().map(|observation| &observation.location);
            let selected_locations = locations.filter(|location| is_selected(location));
            selected_locations.map(|location| location.normalized_name.clone()).dedup().collect()
        };
        let rows = self.scan_projections(self.list_statuses(filter).await?, list_names).await?;
        Ok(rows.into_iter().map(|row| row.item).collect())
    }

    /// Lists the items of a table that is keyed by location. If `filter` has a package name, it finds the streams through
    /// the name index and reads only that package's items.
    fn list_location_items<'a, T: TableItem>(
        &'a self,
        filter: &'a QueryFilter,
        get_location: fn(&T) -> &Location,
    ) -> RowListing<'a, T> {
        let listing = async move {
            if filter.package.name.is_none() {
                return Ok(self.list_items_in_streams(self.list_statuses(filter).await?));
            }
            let (package_rows, decision_state) =
                futures::try_join!(self.list_package_items(filter), self.store.decisions.load_state())?;
            let endpoint_ids = package_rows.iter().map(|row| row.stream.endpoint_id.clone()).collect();
            let statuses = self.list_endpoint_statuses(endpoint_ids).await?;

            let mut packages_by_stream: BTreeMap<Arc<StreamId>, BTreeSet<PackageVersion>> = BTreeMap::new();
            for TableRow { stream, item, .. } in package_rows {
                packages_by_stream.entry(stream).or_default().insert(item.package().into_owned());
            }
            let listings = packages_by_stream.into_iter().flat_map(move |(stream, packages)| {
                let status = statuses.get(&stream).map(|item| item.status.clone()).unwrap_or_default();
                let context = StreamRow { stream, status, decision_state: decision_state.clone(), item: () };
                self.list_stream_items_for_packages(context, packages, get_location)
            });
            Ok(concat_with_prefetch(listings))
        };
        listing.try_flatten_stream().boxed()
    }

    /// Returns the listings that together have the items of `packages` in the stream of `context`, in order.
    fn list_stream_items_for_packages<T: TableItem>(
        &self,
        context: StreamRow<()>,
        packages: BTreeSet<PackageVersion>,
        get_location: fn(&T) -> &Location,
    ) -> Vec<RowListing<'static, T>> {
        let list_items = |key_fields: &[&str], packages: BTreeSet<PackageVersion>| {
            // A key prefix also finds other versions and, if it was truncated, other names.
            let is_requested = move |row: &StreamRow<T>| {
                future::ready(packages.contains(&get_location(&row.item).package().into_owned()))
            };
            self.list_stream_items(context.clone(), key_fields).try_filter(is_requested).boxed()
        };
        let groups = packages.iter().chunk_by(|package| [&*package.ecosystem, &*package.name]);
        let groups = groups.into_iter().map(|(key_fields, versions)| (key_fields, versions.cloned().collect()));
        let groups = groups.collect_vec();
        if groups.len() > MAX_PER_NAME_LEDGER_READS && !self.store.tables.is_table_stored(T::TABLE) {
            return vec![list_items(&[], packages.clone())];
        }
        groups.into_iter().map(|(key_fields, versions)| list_items(&key_fields, versions)).collect()
    }

    fn list_items_in_streams<T: TableItem>(&self, statuses: StatusesByStream) -> RowListing<'_, T> {
        let list_items = move |decision_state: Arc<DecisionState>| {
            concat_with_prefetch(statuses.into_iter().map(move |(stream, item)| {
                let context =
                    StreamRow { stream, status: item.status, decision_state: decision_state.clone(), item: () };
                self.list_stream_items(context, &[])
            }))
        };
        self.store.decisions.load_state().map_ok(list_items).try_flatten_stream().boxed()
    }

    /// Lists the items in the stream of `context` whose sort keys continue with `key_fields`.
    fn list_stream_items<T: TableItem>(&self, context: StreamRow<()>, key_fields: &[&str]) -> RowListing<'static, T> {
        let rows = skep_store::downcast_rows(self.store.stream_rows().query_stream_rows(
            T::TABLE,
            &context.stream,
            key_fields,
        ));
        rows.map_ok(move |row| context.with_item(row.item)).boxed()
    }
}

/// Concatenates `listings` in order, while prefetching the first pages of the next few.
fn concat_with_prefetch<'a, T: Send + 'a>(
    listings: impl Iterator<Item = RowListing<'a, T>> + Send + 'a,
) -> RowListing<'a, T> {
    stream::iter(listings)
        .map(StreamExt::into_future)
        .buffered(MAX_PREFETCHED_LISTINGS)
        .flat_map(|(first_row, remaining_rows)| match first_row {
            Some(first_row) => stream::iter([first_row]).chain(remaining_rows).boxed(),
            None => stream::empty().boxed(),
        })
        .boxed()
}
