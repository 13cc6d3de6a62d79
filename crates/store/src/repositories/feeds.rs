//! The downloaded data of each feed: its state, and the objects that the state references.
//!
//! The objects are immutable. An update writes new ones and then replaces the state, so a reader sees one complete
//! version. The current version never references an object that garbage collection has deleted.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use bytes::Bytes;
use futures::future::try_join_all;
use indexmap::IndexMap;
use jiff::SignedDuration;
use skep_shared::{Text, decision::WatchlistSource};

use crate::{
    error::{Corruption, Error, Result},
    index::{IndexSegment, SegmentedIndex},
    keys,
    model::feeds::{FeedRecordState, FeedState},
    runtime::run_blocking,
    schema::current::feeds::{decode_record_states, encode_record_states},
    traits::{clock::Clock, object_store::ObjectStore},
};

/// A younger object may belong to an update that is in progress.
const GARBAGE_COLLECTION_GRACE: SignedDuration = SignedDuration::from_hours(1);
/// An older object cannot be added to a state. The rest of [`GARBAGE_COLLECTION_GRACE`] allows for clock skew.
const COMMIT_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Copy)]
pub struct FeedRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
    pub(crate) clock: &'a Arc<dyn Clock>,
}

impl FeedRepository<'_> {
    /// Returns the default state if no update of `feed` has been attempted.
    pub async fn load_feed_state(self, feed: &WatchlistSource) -> Result<FeedState> {
        Ok(self.objects.get_json(&keys::format_feed_state_key(feed)).await?.unwrap_or_default())
    }

    /// `modify` is called again after a concurrent write. A corrupt state is reset to the default.
    pub async fn update_feed_state(self, feed: &WatchlistSource, modify: impl Fn(&mut FeedState)) -> Result<FeedState> {
        self.objects.update_json(&keys::format_feed_state_key(feed), modify).await
    }

    /// Like [`Self::update_feed_state`], for a `modify` that adds references to new objects.
    ///
    /// Changes nothing and returns an error if one of them is older than [`COMMIT_TIMEOUT`], as it is after the process
    /// has been suspended. Garbage collection may have deleted that object.
    pub async fn commit_feed_objects(
        self,
        feed: &WatchlistSource,
        modify: impl Fn(&mut FeedState),
    ) -> Result<FeedState> {
        let is_expired = AtomicBool::new(false);
        let modify_unless_expired = |state: &mut FeedState| {
            let mut new_state = state.clone();
            modify(&mut new_state);
            let has_expired_key =
                new_state.referenced_keys().any(|key| self.is_unreferenced_after(feed, state, key, COMMIT_TIMEOUT));
            is_expired.store(has_expired_key, Relaxed);
            if !has_expired_key {
                *state = new_state;
            }
        };
        let state = self.update_feed_state(feed, modify_unless_expired).await?;
        if is_expired.into_inner() {
            return Err(Error::Retryable("the download expired before it was committed; the next update repeats it"));
        }
        Ok(state)
    }

    /// Stores `bytes` under a key that ends with the current time and their hash, and returns the key.
    pub async fn save_feed_object(self, feed: &WatchlistSource, bytes: Bytes) -> Result<String> {
        let key = keys::format_feed_object_key(feed, self.clock.now(), &bytes);
        // An existing object at `key` may be the corrupt one that this update repairs.
        self.objects.overwrite_object(&key, bytes).await?;
        Ok(key)
    }

    pub async fn load_index_segments(self, segment_keys: &[String]) -> Result<SegmentedIndex> {
        let segments =
            segment_keys.iter().map(|key| async move { IndexSegment::decode(key, self.load_feed_object(key).await?) });
        Ok(SegmentedIndex(try_join_all(segments).await?))
    }

    pub async fn load_feed_record_states(self, key: &str) -> Result<IndexMap<Text, FeedRecordState>> {
        let bytes = self.load_feed_object(key).await?;
        let key = key.to_owned();
        run_blocking(move || decode_record_states(&key, &bytes)).await
    }

    /// Stores `record_states` as a new object, and returns its key.
    pub async fn save_feed_record_states(
        self,
        feed: &WatchlistSource,
        record_states: &IndexMap<Text, FeedRecordState>,
    ) -> Result<String> {
        self.save_feed_object(feed, encode_record_states(record_states)?.into()).await
    }

    /// Deletes the objects that the state of `feed` no longer references, and their indexes.
    pub async fn collect_feed_garbage(self, feed: &WatchlistSource) -> Result<()> {
        let mut garbage_keys = self.objects.list_keys(&keys::format_feed_prefix(feed)).await?;
        let state = self.load_feed_state(feed).await?;
        garbage_keys.retain(|key| self.is_unreferenced_after(feed, &state, key, GARBAGE_COLLECTION_GRACE));
        if garbage_keys.is_empty() {
            return Ok(());
        }
        // A commit that passed its check before it was suspended now fails its precondition, and checks again.
        let state = self.update_feed_state(feed, |state| state.garbage_collection_count += 1).await?;
        garbage_keys.retain(|key| self.is_unreferenced_after(feed, &state, key, GARBAGE_COLLECTION_GRACE));
        for key in &garbage_keys {
            self.objects.delete_object(key).await?;
        }
        Ok(())
    }

    /// Returns `true` if the object at `key` is older than `age`, and is neither referenced by `state` nor an index of
    /// a referenced object.
    fn is_unreferenced_after(self, feed: &WatchlistSource, state: &FeedState, key: &str, age: SignedDuration) -> bool {
        let cutoff_seconds = (self.clock.now() + -age).0.as_second();
        !state.referenced_keys().any(|referenced_key| key.starts_with(referenced_key))
            && keys::parse_feed_object_time(&keys::format_feed_prefix(feed), key)
                .is_some_and(|seconds| seconds < cutoff_seconds)
    }

    async fn load_feed_object(self, key: &str) -> Result<Bytes> {
        match self.objects.get_object(key).await? {
            Some(object) => Ok(object.bytes),
            None => Err(Error::corrupt_with_source(key, Corruption::Missing)
                .with_repair_hint("`skep watch update` downloads it again")),
        }
    }
}
