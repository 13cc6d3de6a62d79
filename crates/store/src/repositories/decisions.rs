//! The decision log: one object for each entry, numbered from 1 with no gaps.
//!
//! Entries are created conditionally, so two writers cannot take the same number, and a missing entry is detected. Only
//! an erasure and the feed URL migration modify one. A reader starts from a snapshot and reads the entries after it, so
//! its work does not grow with the log.

use std::{ops::RangeInclusive, sync::Arc};

use futures::{Stream, StreamExt, TryStreamExt, lock::Mutex, stream};
use skep_shared::decision::{Decision, DecisionState};

use crate::{
    error::{Corruption, Error, Result},
    keys::{self, DECISION_PROGRESS_KEY, DECISION_SNAPSHOT_KEY, DECISIONS_PREFIX},
    model::{decisions::DecisionProgress, feed_urls::FeedUrl},
    schema::{codecs, current::snapshot, migrations::feed_names::FeedRename},
    traits::object_store::ObjectStore,
};

/// How many entries before its snapshot a reader checks for gaps: one page of a listing. Upkeep checks all entries.
const GAP_CHECK_WINDOW: u64 = 900;
const MAX_CONCURRENT_READS: usize = 32;

/// The log, with the state that this process last read. Clones share the cache.
#[derive(Clone)]
pub struct DecisionLog {
    objects: Arc<dyn ObjectStore>,
    cache: Arc<Mutex<Option<CachedDecisionState>>>,
}

#[derive(Clone)]
struct CachedDecisionState {
    state: Arc<DecisionState>,
    /// The position of the stored snapshot when it was last read or written.
    snapshot_position: u64,
    /// [`DecisionProgress::cache_generation`] when `state` was read.
    cache_generation: u64,
}

/// An entry of the log, with the feed URLs that format 3 stored in it.
pub(crate) struct LogEntry {
    pub number: u64,
    pub decision: Decision,
    pub legacy_urls: Vec<FeedUrl>,
}

impl DecisionLog {
    pub(crate) fn new(objects: Arc<dyn ObjectStore>) -> Self {
        Self { objects, cache: Arc::default() }
    }

    /// Returns the state after every decision that was recorded before this call.
    pub async fn load_state(&self) -> Result<Arc<DecisionState>> {
        let cached = self.cache.lock().await.clone();
        if let Some(CachedDecisionState { state, cache_generation, .. }) = &cached {
            let next_key = keys::format_decision_key(state.position + 1);
            let (next_entry, progress) = futures::try_join!(self.objects.get_object(&next_key), self.load_progress())?;
            if next_entry.is_none()
                && progress.cache_generation == *cache_generation
                && self.is_last_position(state.position, &progress).await?
            {
                return Ok(state.clone());
            }
        }
        let mut cache = self.cache.lock().await;
        let refreshed = self.refresh_state(cache.clone()).await?;
        Ok(cache.insert(refreshed).state.clone())
    }

    /// Appends `decision`, and returns its number.
    pub async fn append_decision(&self, decision: &Decision) -> Result<u64> {
        let number = loop {
            let number = self.load_state().await?.position + 1;
            let bytes = codecs::decision::encode(number, decision)?;
            let is_created =
                self.objects.put_object(&keys::format_decision_key(number), bytes.into(), None).await?.is_some();
            // The existing entry may be this decision, if the response to a write was lost.
            if is_created || self.load_entry(number).await? == *decision {
                break number;
            }
        };
        self.update_progress(|progress| {
            progress.last_position = progress.last_position.max(number);
            progress.has_migrated_feed_urls |= number == 1;
        })
        .await?;
        self.save_snapshot().await?;
        Ok(number)
    }

    /// Writes `decision` as entry `number`, which must be missing or corrupt.
    pub async fn replace_lost_entry(&self, number: u64, decision: &Decision) -> Result<()> {
        let listed_numbers = self.list_entry_numbers(0).await?;
        let last_position = self.find_last_position(&listed_numbers, 0).await?;
        let last_position = last_position.max(self.load_snapshot().await?.position);
        let is_lost = (1..=last_position).contains(&number)
            && matches!(self.load_entry(number).await, Err(Error::Corrupt { .. }));
        if !is_lost {
            return Err(Error::InvalidRequest(format!("decision {number} is neither missing nor corrupt")));
        }
        self.update_progress(|progress| progress.applied_position = progress.applied_position.min(number - 1)).await?;
        self.discard_cached_state().await?;
        self.overwrite_entry(number, decision).await
    }

    /// Applies `redact` to every entry before `end_number`, for an erasure. It must preserve other endpoints' data.
    pub async fn rewrite_entries(&self, end_number: u64, redact: impl Fn(Decision) -> Decision) -> Result<()> {
        let decisions: Vec<Decision> = self.scan_entries(1..=end_number - 1).try_collect().await?;
        for (number, decision) in (1..).zip(decisions) {
            let redacted = redact(decision.clone());
            if redacted != decision {
                self.overwrite_entry(number, &redacted).await?;
            }
        }
        self.invalidate_readers().await
    }

    /// Streams the entries `numbers` in order. A missing entry is an [`Error::Corrupt`].
    pub fn scan_entries(&self, numbers: RangeInclusive<u64>) -> impl Stream<Item = Result<Decision>> + Send + '_ {
        stream::iter(numbers).map(|number| self.load_entry(number)).buffered(MAX_CONCURRENT_READS)
    }

    pub async fn load_entry(&self, number: u64) -> Result<Decision> {
        Ok(self.load_with_legacy_urls(number).await?.decision)
    }

    pub async fn load_progress(&self) -> Result<DecisionProgress> {
        Ok(self.objects.get_json_if_valid(DECISION_PROGRESS_KEY).await?.unwrap_or_default())
    }

    /// `modify` is called again after a concurrent write.
    pub async fn update_progress(&self, modify: impl Fn(&mut DecisionProgress)) -> Result<()> {
        self.objects.update_json(DECISION_PROGRESS_KEY, modify).await?;
        Ok(())
    }

    /// Writes the snapshot if the log has entries after it.
    pub async fn save_snapshot(&self) -> Result<()> {
        self.load_state().await?;
        if let Some(CachedDecisionState { state, snapshot_position, .. }) = &mut *self.cache.lock().await
            && *snapshot_position < state.position
        {
            self.objects.overwrite_object(DECISION_SNAPSHOT_KEY, snapshot::encode(state)?.into()).await?;
            *snapshot_position = state.position;
        }
        Ok(())
    }

    /// Fails if any entry is missing, however old.
    pub async fn check_for_gaps(&self) -> Result<()> {
        let position = self.load_state().await?.position;
        let listed_numbers = self.list_entry_numbers(0).await?;
        let last_position = self.find_last_position(&listed_numbers, position).await?;
        self.invalidate_on_corruption(self.check_entries_exist(&listed_numbers, 1..=last_position).await).await
    }

    /// Replays the entire log, and returns `true` if the result equals the state that was loaded from the snapshot.
    pub async fn is_snapshot_consistent(&self) -> Result<bool> {
        let state = self.load_state().await?;
        let mut replayed = self.invalidate_on_corruption(self.replay_entries(state.position).await).await?;
        // Reassignments are a conservative estimate that depends on how the log was read, so they are not compared.
        replayed.devices.reassignments.clone_from(&state.devices.reassignments);
        replayed.devices.last_reassignment_number = state.devices.last_reassignment_number;
        Ok(*state == replayed)
    }

    /// Replays the entire log, and saves the result as the snapshot.
    pub async fn rebuild_snapshot(&self) -> Result<()> {
        let position = self.load_state().await?.position;
        let cache_generation = self.load_progress().await?.cache_generation;
        let state = self.invalidate_on_corruption(self.replay_entries(position).await).await?.into();
        *self.cache.lock().await = Some(CachedDecisionState { state, snapshot_position: 0, cache_generation });
        self.save_snapshot().await
    }

    /// Writes entry `number` in the current format. The caller must invalidate the readers' caches.
    pub(crate) async fn overwrite_entry(&self, number: u64, decision: &Decision) -> Result<()> {
        let bytes = codecs::decision::encode(number, decision)?;
        self.objects.overwrite_object(&keys::format_decision_key(number), bytes.into()).await
    }

    /// Rebuilds the snapshot after entries were overwritten, and makes every process read it again.
    pub(crate) async fn invalidate_readers(&self) -> Result<()> {
        self.discard_cached_state().await?;
        self.rebuild_snapshot().await
    }

    /// Loads every entry except corrupt ones, which `verify` reports.
    pub(crate) async fn scan_with_legacy_urls(&self) -> Result<Vec<LogEntry>> {
        let load_if_valid = |number| async move {
            match self.load_with_legacy_urls(number).await {
                Err(Error::Corrupt { .. }) => Ok(None),
                result => result.map(Some),
            }
        };
        let numbers = 1..=self.load_state().await?.position;
        let entries = stream::iter(numbers).map(load_if_valid).buffered(MAX_CONCURRENT_READS);
        entries.try_filter_map(futures::future::ok).try_collect().await
    }

    async fn load_with_legacy_urls(&self, number: u64) -> Result<LogEntry> {
        let key = keys::format_decision_key(number);
        let add_hint = |error: Error| {
            error.with_repair_hint(format_args!(
                "restore it from a backup, or accept the loss with `skep decisions accept-loss {number}`"
            ))
        };
        let Some(object) = self.objects.get_object(&key).await? else {
            return Err(add_hint(Error::corrupt_with_source(&key, Corruption::Missing)));
        };
        let decision = codecs::decision::decode(&key, number, &object.bytes).map_err(add_hint)?;
        Ok(LogEntry { number, decision, legacy_urls: codecs::decision::decode_legacy_urls(&object.bytes) })
    }

    /// Loads the entries `numbers`. Exceptions that name a feed by a URL in one of them get the feed's name.
    async fn load_for_replay(&self, numbers: RangeInclusive<u64>) -> Result<Vec<Decision>> {
        let (mut decisions, legacy_urls): (Vec<Decision>, Vec<Vec<FeedUrl>>) = stream::iter(numbers)
            .map(|number| self.load_with_legacy_urls(number))
            .buffered(MAX_CONCURRENT_READS)
            .map_ok(|entry| (entry.decision, entry.legacy_urls))
            .try_collect()
            .await?;
        for rename in FeedRename::from_urls(legacy_urls.iter().flatten()) {
            for decision in &mut decisions {
                rename.apply_to_decision(decision);
            }
        }
        Ok(decisions)
    }

    /// Returns `true` if no decision follows `position`. The absence of the next entry is no proof, as it may be lost.
    async fn is_last_position(&self, position: u64, progress: &DecisionProgress) -> Result<bool> {
        if progress.last_position > position {
            return Ok(false);
        }
        if progress.last_position == position && position > 0 {
            return Ok(true);
        }
        // `progress` is lost or outdated, so a listing is required.
        Ok(self.list_entry_numbers(position).await?.is_empty())
    }

    /// Makes every reader, in any process, replay the log from the first decision.
    async fn discard_cached_state(&self) -> Result<()> {
        self.objects.overwrite_object(DECISION_SNAPSHOT_KEY, Default::default()).await?;
        self.update_progress(|progress| progress.cache_generation += 1).await
    }

    /// Returns `result`. If it reports corruption, discards all caches so that every reader detects it too.
    async fn invalidate_on_corruption<T>(&self, result: Result<T>) -> Result<T> {
        if let Err(Error::Corrupt { .. }) = result
            && let Err(error) = self.discard_cached_state().await
        {
            tracing::warn!(%error, "other readers may not see that a decision is corrupt");
        }
        result
    }

    /// Applies the new entries to `cached`, or to the snapshot if that is at least as recent.
    async fn refresh_state(&self, cached: Option<CachedDecisionState>) -> Result<CachedDecisionState> {
        let cache_generation = self.load_progress().await?.cache_generation;
        let snapshot = self.load_snapshot().await?;
        let snapshot_position = snapshot.position;
        let base_state = match cached {
            Some(cached)
                if cached.cache_generation == cache_generation && cached.state.position > snapshot_position =>
            {
                Arc::unwrap_or_clone(cached.state)
            }
            _ => snapshot,
        };

        let window_start = base_state.position.saturating_sub(GAP_CHECK_WINDOW);
        let listed_numbers = self.list_entry_numbers(window_start).await?;
        self.check_entries_exist(&listed_numbers, window_start + 1..=base_state.position).await?;
        let last_position = self.find_last_position(&listed_numbers, base_state.position).await?;
        let new_decisions = self.load_for_replay(base_state.position + 1..=last_position).await?;
        let state = if base_state.position == 0 {
            DecisionState::replay(&new_decisions)
        } else if let Some(state) = base_state.apply_decisions(&new_decisions) {
            state
        } else {
            self.replay_entries(last_position).await?
        };
        Ok(CachedDecisionState { state: state.into(), snapshot_position, cache_generation })
    }

    async fn replay_entries(&self, last_position: u64) -> Result<DecisionState> {
        Ok(DecisionState::replay(&self.load_for_replay(1..=last_position).await?))
    }

    /// Returns the initial state if the snapshot is missing or unreadable.
    async fn load_snapshot(&self) -> Result<DecisionState> {
        let object = self.objects.get_object(DECISION_SNAPSHOT_KEY).await?;
        Ok(object.and_then(|object| snapshot::decode(DECISION_SNAPSHOT_KEY, &object.bytes)).unwrap_or_default())
    }

    /// Lists the numbers of the entries after `start_after`, in order.
    async fn list_entry_numbers(&self, start_after: u64) -> Result<Vec<u64>> {
        let entry_keys =
            self.objects.list_child_keys(DECISIONS_PREFIX, &keys::format_decision_key(start_after)).await?;
        Ok(entry_keys.iter().filter_map(|key| keys::parse_decision_number(key)).collect())
    }

    /// Returns the greatest number that the log is known to have reached.
    async fn find_last_position(&self, listed_numbers: &[u64], min_position: u64) -> Result<u64> {
        let last_listed = listed_numbers.last().copied().unwrap_or_default();
        Ok(self.load_progress().await?.last_position.max(last_listed).max(min_position))
    }

    async fn check_entries_exist(&self, listed_numbers: &[u64], expected_numbers: RangeInclusive<u64>) -> Result<()> {
        for number in expected_numbers {
            if listed_numbers.binary_search(&number).is_err() {
                self.load_entry(number).await?;
            }
        }
        Ok(())
    }
}
