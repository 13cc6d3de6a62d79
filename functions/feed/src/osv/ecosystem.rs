//! One update of one OSV ecosystem.
//!
//! A stored record is replaced only by a later revision, or by an earlier revision whose time the change list confirms.
//! It is removed only when both the full export and the change list are missing it.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use foldhash::HashSet;
use futures::{StreamExt, stream};
use indexmap::IndexMap;
use skep_advisories::parse::osv_feed::OsvFeedRecord;
use skep_shared::{Text, Time, decision::WatchlistSource, naming, text::format_count};
use skep_store::{
    Error,
    index::{IndexSegment, SegmentedIndex},
    model::feeds::{FeedRecordState, FeedState, SyncCursor},
    run_blocking,
};

use super::{
    change_list::{ListedRecord, OsvChangeList, find_latest_time, is_later},
    client::{FetchOutcome, FullExport, MOVED_RECORDS_DIRECTORY, OsvClient},
    segments::{SegmentKind, merge_segments},
};
use crate::{error::FeedError, updater::FeedUpdater};

/// The maximum number of records that one step fetches individually. With more, the full export is faster.
const MAX_RECORD_FETCHES: usize = 2000;
const MAX_CONCURRENT_FETCHES: usize = 16;

/// Fetching stops at the first error after there are more than this many.
const MAX_FETCH_FAILURES: usize = 4 * MAX_CONCURRENT_FETCHES;

/// If `ecosystems.txt` is missing one of these, it may be truncated.
const EXPECTED_DIRECTORIES: [&str; 7] = ["npm", "PyPI", "Go", "RubyGems", "Packagist", "VSCode", "crates.io"];

#[derive(Clone, Copy, PartialEq)]
pub enum SyncMode {
    /// Downloads the full export only if the stored state or the change list requires it.
    Incremental,
    FullExport,
}

pub struct EcosystemUpdate<'a> {
    updater: &'a FeedUpdater,
    client: &'a OsvClient<'a>,
    ecosystem: &'a Text,
    /// The segment keys and the cursor at the start of the update. The commit is conditional on both.
    initial_segment_keys: Option<&'a Vec<String>>,
    initial_cursor: Option<&'a SyncCursor>,
    is_full_export_due: bool,
    cursor: SyncCursor,
    record_states: IndexMap<Text, FeedRecordState>,
    has_record_state_changes: bool,
    /// The records that this update has fetched individually.
    fetched_ids: HashSet<Text>,
    /// The records that this update has applied.
    records: BTreeMap<Text, OsvFeedRecord>,
    /// `records` includes a full export.
    has_full_export: bool,
}

impl<'a> EcosystemUpdate<'a> {
    pub fn new(
        updater: &'a FeedUpdater,
        client: &'a OsvClient<'a>,
        ecosystem: &'a Text,
        state: &'a FeedState,
        mode: SyncMode,
    ) -> Self {
        let initial_cursor = state.cursors.get(ecosystem);
        Self {
            updater,
            client,
            ecosystem,
            initial_segment_keys: state.current_version.get(ecosystem),
            initial_cursor,
            is_full_export_due: mode == SyncMode::FullExport,
            cursor: initial_cursor.cloned().unwrap_or_default(),
            record_states: IndexMap::new(),
            has_record_state_changes: false,
            fetched_ids: HashSet::default(),
            records: BTreeMap::new(),
            has_full_export: false,
        }
    }

    /// Runs the update. `moved_records` is the change list of [`MOVED_RECORDS_DIRECTORY`], if it has changed.
    pub async fn run(
        mut self,
        moved_records: Option<&OsvChangeList>,
        change_count: &mut usize,
    ) -> Result<(), FeedError> {
        let Some(directory) = self.resolve_directory().await? else { return self.commit_feed_state(Vec::new()).await };
        let mut segments = self.load_segments().await?;
        let needs_change_list = self.is_full_export_due || moved_records.is_some();
        let etag = if needs_change_list { None } else { self.cursor.etag.as_deref() };
        let change_list = match self.client.fetch_change_list(&directory, etag).await {
            Ok(FetchOutcome::NotModified) => return Ok(()),
            Ok(FetchOutcome::Found(change_list)) => Ok(change_list),
            Ok(FetchOutcome::NotFound) => Err(self.client.build_change_list_error(&directory, "was not found")),
            Err(error) => Err(error),
        };
        // A full export that is due can still be applied without the change list.
        if let Err(error) = &change_list
            && (error.is_rate_limited() || self.client.is_unavailable() || !self.is_full_export_due)
        {
            return Err(error.clone());
        }
        let has_stored_records = !segments.is_empty() && self.try_load_record_states().await?;
        if !has_stored_records {
            segments.clear();
            self.is_full_export_due = true;
        }

        let previous_states = self.record_states.clone();
        let sync_result = self.sync_records(&directory, change_list, moved_records, has_stored_records).await;
        if !has_stored_records && !self.has_full_export {
            return sync_result;
        }
        let modified_times = self.record_states.values().map(|state| state.modified_at_ms);
        self.cursor.changed_at = find_latest_time(modified_times, self.updater.store().clock.now()).unwrap_or_default();
        // Most OSV records describe ordinary vulnerabilities, which are not stored.
        let is_malware = |state: Option<&FeedRecordState>| state.is_some_and(|state| state.is_malware);
        self.records.retain(|id, _| is_malware(previous_states.get(id)) || is_malware(self.record_states.get(id)));
        let get_modified_time = |state: Option<&FeedRecordState>| state.map(|state| state.modified_at_ms);
        let has_changed =
            |id: &Text| get_modified_time(previous_states.get(id)) != get_modified_time(self.record_states.get(id));
        *change_count += self.records.keys().filter(|id| has_changed(id)).count();

        let segment_keys = self.write_segments(segments).await?;
        self.commit_feed_state(segment_keys).await?;
        sync_result
    }

    /// Applies everything that can be downloaded, continuing after a failed step, and returns the first error.
    async fn sync_records(
        &mut self,
        directory: &str,
        change_list: Result<OsvChangeList, FeedError>,
        moved_records: Option<&OsvChangeList>,
        has_stored_records: bool,
    ) -> Result<(), FeedError> {
        let mut result = self.sync_moved_records(moved_records).await;

        let change_list = change_list.and_then(|change_list| self.reject_emptied_change_list(directory, change_list));
        let (listed_records, unlisted_ids) = match &change_list {
            Ok(OsvChangeList { records, .. }) => (records.as_slice(), self.collect_unlisted_malware_ids(records)),
            Err(_) => (&[][..], BTreeSet::new()),
        };
        let has_delisted_records = unlisted_ids.iter().any(|id| self.record_states[id].was_in_change_list);
        if self.is_full_export_due
            || has_delisted_records
            || self.select_outdated_records(listed_records).len() > MAX_RECORD_FETCHES
        {
            let export_result = self.sync_full_export(directory, &unlisted_ids, has_delisted_records).await;
            if export_result.as_ref().is_err_and(|error| error.is_rate_limited() || !has_stored_records) {
                self.cursor.unfetched_count = self.cursor.unfetched_count.max(self.count_unfetched(listed_records));
                self.cursor.etag = None;
                return export_result;
            }
            result = result.and(export_result).and(self.sync_moved_records(moved_records).await);
        }
        result = result.and(self.fetch_records(directory, self.select_outdated_records(listed_records)).await);

        for listed in listed_records {
            if let Some(state) = self.record_states.get_mut(&listed.id)
                && !state.was_in_change_list
            {
                state.was_in_change_list = true;
                self.has_record_state_changes = true;
            }
        }
        if change_list.is_ok() {
            self.cursor.unfetched_count = self.count_unfetched(listed_records);
        }
        self.cursor.malware_count =
            self.record_states.iter().filter(|(id, state)| state.is_malware || id.starts_with("MAL-")).count() as u64;

        // The ETag is kept only after a sync without errors, so that the next update repeats a failed one.
        self.cursor.etag = None;
        // The full export may have added the first malware records, so the check is repeated.
        let change_list = self.reject_emptied_change_list(directory, change_list?)?;
        result?;
        self.cursor.etag = change_list.etag;
        Ok(())
    }

    fn collect_unlisted_malware_ids(&self, listed_records: &[ListedRecord]) -> BTreeSet<Text> {
        let listed_ids: HashSet<&Text> = listed_records.iter().map(|listed| &listed.id).collect();
        let unlisted = self.record_states.iter().filter(|(id, state)| state.is_malware && !listed_ids.contains(id));
        unlisted.map(|(id, _)| id.clone()).collect()
    }

    /// Counts the records whose listed revision is not stored. Only a record's content shows whether it is malware.
    fn count_unfetched(&self, listed_records: &[ListedRecord]) -> u64 {
        let is_unfetched = |listed: &ListedRecord| {
            !self.fetched_ids.contains(&listed.id)
                || self
                    .record_states
                    .get(&listed.id)
                    .is_none_or(|state| is_later(listed.modified_at_ms, state.modified_at_ms))
        };
        self.select_outdated_records(listed_records).into_iter().filter(is_unfetched).count() as u64
    }

    fn reject_emptied_change_list(
        &self,
        directory: &str,
        change_list: OsvChangeList,
    ) -> Result<OsvChangeList, FeedError> {
        if change_list.records.is_empty()
            && self.record_states.values().any(|state| state.is_malware)
            && !self.updater.accepts_losses()
        {
            return Err(self.client.build_change_list_error(directory, "is empty"));
        }
        Ok(change_list)
    }

    /// Fetches those of `moved_records` that are later revisions of this ecosystem's malware records.
    async fn sync_moved_records(&mut self, moved_records: Option<&OsvChangeList>) -> Result<(), FeedError> {
        let Some(change_list) = moved_records else { return Ok(()) };
        let is_later_revision = |listed: &&ListedRecord| {
            let state = self.record_states.get(&listed.id);
            state.is_some_and(|state| state.is_malware && is_later(listed.modified_at_ms, state.modified_at_ms))
        };
        let outdated_records = change_list.records.iter().filter(is_later_revision).cloned().collect();
        self.fetch_records(MOVED_RECORDS_DIRECTORY, outdated_records).await
    }

    /// Applies the full export, and removes those of `unlisted_ids` that the export is missing too.
    ///
    /// `unlisted_ids` are the malware records that the change list is missing. `has_delisted_records` is `true` if an
    /// earlier change list contained any of them.
    async fn sync_full_export(
        &mut self,
        directory: &str,
        unlisted_ids: &BTreeSet<Text>,
        has_delisted_records: bool,
    ) -> Result<(), FeedError> {
        let known_etag = if self.is_full_export_due { None } else { self.cursor.full_export_etag.as_deref() };
        let Some(FullExport { records, etag }) =
            self.client.fetch_full_export(directory, known_etag, self.ecosystem).await?
        else {
            if has_delisted_records {
                return Err(self
                    .client
                    .build_change_list_error(directory, "is missing records that the full export has"));
            }
            return Ok(());
        };
        let exported_ids: HashSet<&Text> = records.iter().map(|record| &record.id).collect();
        let malware_count = self.record_states.values().filter(|state| state.is_malware).count();
        if exported_ids.is_empty() && malware_count > 0 && !self.updater.accepts_losses() {
            return Err(self.client.build_path_error(&format!("{directory}/all.zip"), "is empty"));
        }
        let (retained_ids, deleted_ids): (Vec<_>, Vec<_>) =
            unlisted_ids.iter().partition(|id| exported_ids.contains(id));
        let has_all_malware =
            self.record_states.iter().all(|(id, state)| !state.is_malware || exported_ids.contains(id));
        drop(exported_ids);

        for id in retained_ids {
            self.record_states[id].was_in_change_list = false;
        }
        self.cursor.next_withdrawal_at =
            self.records.values().filter_map(|record| record.scheduled_withdrawal_at).min();
        for record in records {
            self.apply_record(record);
        }
        self.has_full_export = true;
        self.has_record_state_changes = true;
        self.cursor.full_export_at = self.updater.store().clock.now();
        // A later update assumes that an export with the stored ETag contains every record.
        self.cursor.full_export_etag = if has_all_malware { etag } else { None };

        if is_implausible_deletion(deleted_ids.len(), malware_count) && !self.updater.accepts_losses() {
            let hint = "which still match; if that is right, run `skep watch update --accept-losses`";
            let cause = format!("has lost {}, {hint}", format_count(deleted_ids.len(), "record"));
            return Err(self.client.build_path_error(directory, &cause));
        }
        for id in deleted_ids {
            self.record_states.swap_remove(id);
            self.records.insert(id.clone(), build_tombstone(id));
        }
        Ok(())
    }

    /// Fetches and applies up to [`MAX_RECORD_FETCHES`] of `listed_records`. Returns an error unless all were applied.
    async fn fetch_records(&mut self, directory: &str, listed_records: Vec<ListedRecord>) -> Result<(), FeedError> {
        let client = self.client;
        let ecosystem = self.ecosystem;
        let skipped_count = listed_records.len().saturating_sub(MAX_RECORD_FETCHES);
        let mut fetches = stream::iter(listed_records)
            .take(MAX_RECORD_FETCHES)
            .map(|listed| async move {
                (client.fetch_record(directory, &listed.id, ecosystem).await, listed.modified_at_ms)
            })
            .buffered(MAX_CONCURRENT_FETCHES);
        let mut errors = Vec::new();
        while let Some((fetch_result, listed_at_ms)) = fetches.next().await {
            let record = match fetch_result {
                Ok(record) => record,
                Err(error) if error.is_rate_limited() || errors.len() > MAX_FETCH_FAILURES => return Err(error),
                Err(error) => {
                    errors.push(error);
                    continue;
                }
            };
            let modified_at_ms = get_modified_at_ms(&record);
            self.fetched_ids.insert(record.id.clone());
            if is_later(listed_at_ms, modified_at_ms) {
                errors.push(
                    client.build_path_error(&format!("{directory}/{}.json", record.id), "is older than its list says"),
                );
            } else if !is_later(modified_at_ms, listed_at_ms)
                && let Some(state) = self.record_states.get_mut(&record.id)
            {
                // The change list confirms the record's time, so a backdated revision is accepted.
                state.modified_at_ms = state.modified_at_ms.min(modified_at_ms);
            }
            self.apply_record(record);
        }
        if skipped_count > 0 {
            errors.push(FeedError::new(format!(
                "{} of {directory} have not been fetched yet",
                format_count(skipped_count, "record")
            )));
        }
        errors.into_iter().next().map_or(Ok(()), Err)
    }

    /// Applies `record` unless a later revision is stored.
    fn apply_record(&mut self, record: OsvFeedRecord) {
        let modified_at_ms = get_modified_at_ms(&record);
        let stored_state = self.record_states.get(&record.id).copied();
        if stored_state.is_some_and(|state| is_later(state.modified_at_ms, modified_at_ms)) {
            return;
        }
        let is_malware = !record.entries.is_empty() || record.is_malware_without_packages;
        let state = FeedRecordState { modified_at_ms, is_malware, ..stored_state.unwrap_or_default() };
        self.record_states.insert(record.id.clone(), state);
        let withdrawal_times = self.cursor.next_withdrawal_at.into_iter().chain(record.scheduled_withdrawal_at);
        self.cursor.next_withdrawal_at = withdrawal_times.min();
        self.records.insert(record.id.clone(), record);
        self.has_record_state_changes = true;
    }

    /// Selects the records that are unknown, have a later revision, or are malware that has been backdated.
    fn select_outdated_records(&self, listed_records: &[ListedRecord]) -> Vec<ListedRecord> {
        let is_outdated = |listed: &&ListedRecord| {
            self.record_states.get(&listed.id).is_none_or(|state| {
                is_later(listed.modified_at_ms, state.modified_at_ms)
                    || (state.is_malware && is_later(state.modified_at_ms, listed.modified_at_ms))
            })
        };
        listed_records.iter().filter(is_outdated).cloned().collect()
    }

    /// Returns the ecosystem's directory, or `None` if OSV has none.
    ///
    /// A missing directory is looked up again when a full export is due, or always if it is in [`EXPECTED_DIRECTORIES`].
    async fn resolve_directory(&mut self) -> Result<Option<String>, FeedError> {
        let ecosystem = self.ecosystem;
        let is_known_name = |directory: &str| naming::parse_known_ecosystem(directory) == Some(ecosystem);
        let is_expected = EXPECTED_DIRECTORIES.into_iter().any(is_known_name);
        if self.cursor.osv_directory.is_some() || !(self.is_full_export_due || is_expected) {
            return Ok(self.cursor.osv_directory.clone());
        }
        let is_match = |directory: &str| is_known_name(directory) || directory.eq_ignore_ascii_case(ecosystem);
        let mut directory = self.client.list_directories().await?.into_iter().find(|directory| is_match(directory));
        if directory.is_none()
            && let Some(expected) = EXPECTED_DIRECTORIES.into_iter().find(|directory| is_match(directory))
            && let FetchOutcome::Found(_) = self.client.fetch_change_list(expected, None).await?
        {
            directory = Some(expected.into());
        }
        if directory.is_some() {
            self.is_full_export_due = true;
        } else if self.is_full_export_due {
            self.cursor.full_export_at = self.updater.store().clock.now();
        }
        self.cursor.osv_directory.clone_from(&directory);
        Ok(directory)
    }

    /// Loads the stored segments. If any is corrupt, returns none and makes a full export due, which rebuilds them.
    async fn load_segments(&mut self) -> Result<Vec<IndexSegment>, FeedError> {
        match self
            .updater
            .store()
            .feeds()
            .load_index_segments(self.initial_segment_keys.map_or(&[], Vec::as_slice))
            .await
        {
            Ok(SegmentedIndex(segments)) => Ok(segments),
            Err(Error::Corrupt { .. }) => {
                self.is_full_export_due = true;
                Ok(Vec::new())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Loads `record_states`. Returns `false` if the cursor names no object, or the object is corrupt.
    async fn try_load_record_states(&mut self) -> Result<bool, FeedError> {
        let Some(key) = &self.cursor.record_states_key else { return Ok(false) };
        self.record_states = match self.updater.store().feeds().load_feed_record_states(key).await {
            Err(Error::Corrupt { .. }) => return Ok(false),
            result => result?,
        };
        Ok(true)
    }

    /// Saves the record states and the applied records, and returns the ecosystem's new segment keys.
    async fn write_segments(&mut self, mut segments: Vec<IndexSegment>) -> Result<Vec<String>, FeedError> {
        let store = self.updater.store();
        let mut keys = self.initial_segment_keys.cloned().unwrap_or_default();
        if self.has_record_state_changes {
            let key = store.feeds().save_feed_record_states(&WatchlistSource::Osv {}, &self.record_states).await?;
            self.cursor.record_states_key = Some(key);
        }
        if self.has_full_export || !self.records.is_empty() {
            let (kind, retained_count) =
                if self.has_full_export { (SegmentKind::Base, 0) } else { (SegmentKind::Delta, 1) };
            let replaced_segments = SegmentedIndex(segments.split_off(retained_count));
            let records = mem::take(&mut self.records);
            let segment = run_blocking(move || merge_segments(&replaced_segments, records, kind)).await?;
            keys.truncate(retained_count);
            keys.push(store.feeds().save_feed_object(&WatchlistSource::Osv {}, segment).await?);
        }
        Ok(keys)
    }

    /// Commits `segment_keys` and the cursor, unless a concurrent update has changed either. The next update then fetches
    /// whatever the concurrent one missed.
    async fn commit_feed_state(&self, segment_keys: Vec<String>) -> Result<(), FeedError> {
        if self.initial_segment_keys == Some(&segment_keys) && self.initial_cursor == Some(&self.cursor) {
            return Ok(());
        }
        let commit = |state: &mut FeedState| {
            if state.current_version.get(self.ecosystem) == self.initial_segment_keys
                && state.cursors.get(self.ecosystem) == self.initial_cursor
            {
                state.current_version.insert(self.ecosystem.clone(), segment_keys.clone());
                state.cursors.insert(self.ecosystem.clone(), self.cursor.clone());
            }
        };
        let state = self.updater.store().feeds().commit_feed_objects(&WatchlistSource::Osv {}, commit).await?;
        if state.current_version.get(self.ecosystem) != Some(&segment_keys) {
            return Err(FeedError::new("another update was under way; the next update fetches what it missed"));
        }
        Ok(())
    }
}

/// OSV withdraws records and rarely deletes one. Losing over half, or over both 10 and 1%, suggests a faulty mirror.
fn is_implausible_deletion(deleted_count: usize, malware_count: usize) -> bool {
    deleted_count * 2 > malware_count || deleted_count > 10.max(malware_count / 100)
}

/// Builds a record without entries, which removes the stored entries of `id` when it is merged.
fn build_tombstone(id: &Text) -> OsvFeedRecord {
    OsvFeedRecord {
        id: id.clone(),
        modified_at: Time::default(),
        entries: Vec::new(),
        is_malware_without_packages: false,
        scheduled_withdrawal_at: None,
    }
}

fn get_modified_at_ms(record: &OsvFeedRecord) -> i64 {
    let Time(modified_at) = record.modified_at;
    modified_at.as_millisecond()
}
