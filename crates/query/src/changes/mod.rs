//! The packages that runs added and removed, computed from the ledgers.

mod cursor;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use skep_shared::{
    EndpointId, RunId, Text, Time,
    projection::{ChangeCause, LocationDiff, StreamProjection},
    run::{Run, RunKey},
    tables::StreamStatus,
    text::content_hash_hex,
};
use skep_store::Result;

pub use self::cursor::{ChangeCursor, ChangeCursorSet};
use crate::{QueryFilter, QueryService, StreamRow};

/// A change is attributed to a new scanner version if it occurs on at least this many machines, and on at least half of
/// the machines that upgraded to that version.
const SCANNER_CHANGE_ENDPOINT_THRESHOLD: usize = 2;

#[derive(Clone, Debug)]
pub struct ChangeEvent {
    pub difference: LocationDiff,
    pub previous_run_id: RunId,
    pub run_key: RunKey,
    /// The time by which both runs had been ingested.
    pub arrived_at: Time,
    /// Set if the later run has a different scanner version.
    pub new_scanner_version: Option<Text>,
}

/// The changes between two runs of a stream.
struct ChangeBatch {
    new_scanner_version: Option<Text>,
    changes: Vec<ChangeEvent>,
}

/// Selects recent runs.
#[derive(Clone, Copy)]
pub enum ChangesSince {
    /// By the time of the scan.
    Scanned(Time),
    /// By the time at which the scan was ingested.
    Arrived(Time),
}

impl QueryService {
    /// Lists the changes of each promoted run that `since` selects, by cause and then the newest first. A stream's first
    /// run has no changes.
    pub async fn list_changes(&self, filter: &QueryFilter, since: ChangesSince) -> Result<Vec<StreamRow<ChangeEvent>>> {
        let mut batches = self.list_change_batches(filter, since).await?;
        // Attributing a change to a scanner version takes the changes of the whole fleet.
        if filter.endpoint_ids.is_some() && batches.iter().any(|batch| batch.item.new_scanner_version.is_some()) {
            batches = self.list_change_batches(&QueryFilter::default(), since).await?;
        }
        Ok(attribute_change_causes(&batches, filter))
    }

    /// Lists the changes that `cursor` has not returned before, and advances it past them.
    pub async fn list_changes_after_cursor(
        &self,
        filter: &QueryFilter,
        cursor: &mut ChangeCursor,
    ) -> Result<Vec<StreamRow<ChangeEvent>>> {
        let mut statuses = self.list_statuses(filter).await?;
        statuses.retain(|stream, item| cursor.advance_ledger_version(stream, item));
        let compute_batches = |projection: &StreamProjection| {
            let new_run_ids = cursor.consume_new_runs(projection.ledger());
            compute_new_change_batches(projection, |run| new_run_ids.contains(&run.key.run_id))
        };
        let batches = self.scan_projections(statuses, compute_batches).await?;
        Ok(attribute_change_causes(&batches, filter))
    }

    /// Lists the differences between two runs, each given by a prefix of its id. Returns `None` if no stream has both.
    pub async fn list_changes_between_runs(
        &self,
        filter: &QueryFilter,
        run_id_prefixes: [&str; 2],
    ) -> Result<Option<Vec<StreamRow<ChangeEvent>>>> {
        let compare_runs = |projection: &StreamProjection| match run_id_prefixes
            .map(|id_prefix| projection.ledger().find_run(id_prefix))
        {
            [Some(previous_run), Some(run)] => vec![compute_change_batch(projection, previous_run, run)],
            _ => Vec::new(),
        };
        let statuses = self.list_statuses(filter).await?;
        let Some(batch) = self.scan_projections(statuses, compare_runs).await?.pop() else { return Ok(None) };
        let changes = batch.item.changes.iter().filter(|change| change.matches_filter(filter));
        Ok(Some(changes.map(|change| batch.with_item(change.clone())).collect()))
    }

    async fn list_change_batches(
        &self,
        filter: &QueryFilter,
        since: ChangesSince,
    ) -> Result<Vec<StreamRow<ChangeBatch>>> {
        let mut statuses = self.list_statuses(filter).await?;
        statuses.retain(|_, item| since.may_include_stream(&item.status));
        self.scan_projections(statuses, |projection| {
            compute_new_change_batches(projection, |run| since.includes_run(run))
        })
        .await
    }
}

impl ChangesSince {
    /// Returns `false` if `status` shows that the stream's ledger need not be read.
    fn may_include_stream(self, status: &StreamStatus) -> bool {
        match self {
            Self::Scanned(time) => status.last_change_at >= Some(time),
            Self::Arrived(time) => status.last_change_at.is_some() && status.last_ingested_at >= Some(time),
        }
    }

    fn includes_run(self, run: &Run) -> bool {
        match self {
            Self::Scanned(time) => run.key.time >= time,
            Self::Arrived(time) => run.ingested_at >= time,
        }
    }
}

/// Computes the changes that the new runs add to those between the old runs. A run that arrives late also alters the
/// changes of the old run after it, so a package that only the late run had is listed as both added and removed.
fn compute_new_change_batches(projection: &StreamProjection, is_new: impl Fn(&Run) -> bool) -> Vec<ChangeBatch> {
    let mut batches = Vec::new();
    let mut last_old_run = None;
    for (previous_run, run) in projection.promoted_run_pairs() {
        if !is_new(previous_run) {
            last_old_run = Some(previous_run);
            if !is_new(run) {
                continue;
            }
        }
        let mut batch = compute_change_batch(projection, previous_run, run);
        if let Some(last_old_run) = last_old_run
            && !is_new(run)
        {
            let listed_differences = projection.diff_runs(last_old_run, run);
            let listed_locations: BTreeSet<_> =
                listed_differences.iter().map(|difference| &difference.location).collect();
            batch.changes.retain(|change| !listed_locations.contains(&change.difference.location));
        }
        batches.push(batch);
    }
    batches
}

fn compute_change_batch(projection: &StreamProjection, previous_run: &Run, run: &Run) -> ChangeBatch {
    let is_upgrade = previous_run.scan.scanner_version != run.scan.scanner_version;
    let new_scanner_version = is_upgrade.then(|| run.scan.scanner_version.clone());
    let to_event = |difference| ChangeEvent {
        difference,
        previous_run_id: previous_run.key.run_id.clone(),
        run_key: run.key.clone(),
        arrived_at: previous_run.ingested_at.max(run.ingested_at),
        new_scanner_version: new_scanner_version.clone(),
    };
    let changes = projection.diff_runs(previous_run, run).into_iter().map(to_event).collect();
    ChangeBatch { new_scanner_version, changes }
}

/// Returns the changes that match `filter`, with the cause `Scanner` on those that a new scanner version explains.
fn attribute_change_causes(batches: &[StreamRow<ChangeBatch>], filter: &QueryFilter) -> Vec<StreamRow<ChangeEvent>> {
    let mut endpoints_by_version: BTreeMap<&Text, BTreeSet<&EndpointId>> = BTreeMap::new();
    let mut endpoints_by_change: BTreeMap<_, BTreeSet<&EndpointId>> = BTreeMap::new();
    for StreamRow { stream, item: batch, .. } in batches {
        let Some(version) = &batch.new_scanner_version else { continue };
        endpoints_by_version.entry(version).or_default().insert(&stream.endpoint_id);
        for change in &batch.changes {
            endpoints_by_change.entry((version, change.signature())).or_default().insert(&stream.endpoint_id);
        }
    }
    let is_caused_by_scanner = |change: &ChangeEvent| {
        let Some(version) = &change.new_scanner_version else { return false };
        let changed_count = endpoints_by_change[&(version, change.signature())].len();
        changed_count >= SCANNER_CHANGE_ENDPOINT_THRESHOLD && changed_count * 2 >= endpoints_by_version[version].len()
    };

    let mut rows = Vec::new();
    for batch in batches.iter().filter(|batch| filter.matches_stream(&batch.stream)) {
        for change in batch.item.changes.iter().filter(|change| change.matches_filter(filter)) {
            let mut row = batch.with_item(change.clone());
            if change.difference.cause != ChangeCause::Roots && is_caused_by_scanner(change) {
                row.item.difference.cause = ChangeCause::Scanner;
            }
            rows.push(row);
        }
    }
    rows.sort_by_key(|row| (row.item.difference.cause, std::cmp::Reverse(row.item.run_key.time)));
    rows
}

impl StreamRow<ChangeEvent> {
    /// Computes the `change_id` column, by which consumers deduplicate. The hashed text must not change.
    pub fn compute_change_id(&self) -> String {
        let LocationDiff { location, is_added, .. } = &self.item.difference;
        let package = location.package().to_string();
        let fields = [&*self.stream.endpoint_id, &self.item.run_key.run_id, &package, &location.source_file];
        content_hash_hex(format!("{is_added}\0{}", fields.iter().join("\0")).as_bytes())
    }
}

impl ChangeEvent {
    fn matches_filter(&self, filter: &QueryFilter) -> bool {
        filter.matches_package(self.difference.location.package(), &self.difference.requested_spec)
    }

    /// What the same change has in common across machines. A new parser finds different packages on each machine, but
    /// all with one `source_type`, so the name is omitted if that source type is new.
    fn signature(&self) -> (bool, &Text, Option<&Text>) {
        let LocationDiff { location, source_type, is_added, is_new_source_type, .. } = &self.difference;
        (*is_added, source_type, (!is_new_source_type).then_some(&location.normalized_name))
    }
}
