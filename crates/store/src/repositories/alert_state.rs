//! What has already been alerted. Losing the alerted rows repeats alerts, and loses none. If the stale alert watermark is
//! lost, only the machines that became stale in the last 24 hours are alerted.
//!
//! Each endpoint's open rows, as of its last comparison, are stored in one of a fixed number of shards, so that a
//! fleet-wide change takes few requests.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use skep_shared::{EndpointId, Text, Time};

use super::json_objects::encode_json;
use crate::{
    error::{Error, Result},
    keys::{self, ALERTED_ROWS_PREFIX, STALE_ALERT_WATERMARK_KEY},
    model::alerts::{AlertedRowsByEndpoint, NoticedMentions, StaleAlertWatermark},
    schema::codecs::alerted_rows,
    traits::object_store::ObjectStore,
};

const MAX_CONCURRENT_SHARDS: usize = 16;

#[derive(Clone, Copy)]
pub struct AlertStateRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
}

impl AlertStateRepository<'_> {
    /// Loads the alerted rows of `endpoint_ids`, or of every endpoint for `None`. One that never had any is omitted.
    pub async fn load_alerted_rows(self, endpoint_ids: Option<&BTreeSet<EndpointId>>) -> Result<AlertedRowsByEndpoint> {
        let shard_keys = match endpoint_ids {
            Some(ids) => ids.iter().map(keys::format_alerted_rows_key).sorted().dedup().collect(),
            None => self.objects.list_keys(ALERTED_ROWS_PREFIX).await?,
        };
        let shards = stream::iter(shard_keys).map(|key| async move {
            let (shard, _version) = self.load_shard(&key).await?;
            Result::Ok(shard)
        });
        let mut rows = shards.buffered(MAX_CONCURRENT_SHARDS).try_concat().await?;
        rows.retain(|endpoint_id, _| endpoint_ids.is_none_or(|ids| ids.contains(endpoint_id)));
        Ok(rows)
    }

    /// Stores each of `updates` if its generation follows the stored one. Returns the endpoints for which it does not.
    pub async fn update_alerted_rows(self, updates: AlertedRowsByEndpoint) -> Result<BTreeSet<EndpointId>> {
        let mut updates_by_shard: BTreeMap<String, AlertedRowsByEndpoint> = BTreeMap::new();
        for (endpoint_id, rows) in updates {
            updates_by_shard.entry(keys::format_alerted_rows_key(&endpoint_id)).or_default().insert(endpoint_id, rows);
        }
        stream::iter(updates_by_shard)
            .map(|(key, updates)| self.update_shard(key, updates))
            .buffered(MAX_CONCURRENT_SHARDS)
            .try_concat()
            .await
    }

    pub async fn erase_alerted_rows(self, endpoint_ids: &BTreeSet<EndpointId>) -> Result<()> {
        for endpoint_id in endpoint_ids {
            let remove_endpoint = |shard: &mut AlertedRowsByEndpoint| {
                shard.remove(endpoint_id);
            };
            self.modify_shard(&keys::format_alerted_rows_key(endpoint_id), remove_endpoint).await?;
        }
        Ok(())
    }

    /// Loads the ids of the mentions in `list_name` for which a notice has been raised.
    pub async fn load_noticed_mentions(self, list_name: &str) -> Result<BTreeSet<Text>> {
        let key = keys::format_notified_mentions_key(list_name);
        Ok(self.objects.get_json_if_valid::<NoticedMentions>(&key).await?.unwrap_or_default().ids)
    }

    pub async fn add_noticed_mentions(self, list_name: &str, ids: &BTreeSet<Text>) -> Result<()> {
        let add_ids = |noticed: &mut NoticedMentions| noticed.ids.extend(ids.iter().cloned());
        self.objects.update_json(&keys::format_notified_mentions_key(list_name), add_ids).await?;
        Ok(())
    }

    /// Loads the time up to which alerts have been raised for machines that stopped reporting.
    pub async fn load_stale_alert_watermark(self) -> Result<Option<Time>> {
        let watermark = self.objects.get_json_if_valid::<StaleAlertWatermark>(STALE_ALERT_WATERMARK_KEY).await?;
        Ok(watermark.map(|watermark| watermark.alerted_until))
    }

    pub async fn save_stale_alert_watermark(self, alerted_until: Time) -> Result<()> {
        let bytes = encode_json(&StaleAlertWatermark { alerted_until })?;
        self.objects.overwrite_object(STALE_ALERT_WATERMARK_KEY, bytes).await
    }

    /// Returns `true` if the list that `decision_number` set has been matched against history, and alerted.
    pub async fn is_decision_alerted(self, decision_number: u64) -> Result<bool> {
        Ok(self.objects.get_object(&keys::format_alerted_marker_key(decision_number)).await?.is_some())
    }

    pub async fn mark_decision_alerted(self, decision_number: u64) -> Result<()> {
        self.objects.put_object(&keys::format_alerted_marker_key(decision_number), Default::default(), None).await?;
        Ok(())
    }

    /// Applies `updates` to the shard at `key`, and returns the endpoints whose update conflicted.
    async fn update_shard(self, key: String, updates: AlertedRowsByEndpoint) -> Result<BTreeSet<EndpointId>> {
        let apply_updates = |shard: &mut AlertedRowsByEndpoint| {
            for (endpoint_id, rows) in &updates {
                let stored_generation = shard.get(endpoint_id).map_or(0, |stored| stored.generation);
                if stored_generation + 1 == rows.generation {
                    shard.insert(endpoint_id.clone(), rows.clone());
                }
            }
        };
        let shard = self.modify_shard(&key, apply_updates).await?;
        let conflicts = updates.into_iter().filter(|(endpoint_id, rows)| shard.get(endpoint_id) != Some(rows));
        Ok(conflicts.map(|(endpoint_id, _)| endpoint_id).collect())
    }

    /// Applies `modify` until its result is stored, and returns that result.
    async fn modify_shard(
        self,
        key: &str,
        modify: impl Fn(&mut AlertedRowsByEndpoint),
    ) -> Result<AlertedRowsByEndpoint> {
        loop {
            let (stored, version) = self.load_shard(key).await?;
            let mut shard = stored.clone();
            modify(&mut shard);
            if shard == stored {
                return Ok(shard);
            }
            let bytes = alerted_rows::encode(&shard)?;
            if self.objects.put_object(key, bytes.into(), version.as_deref()).await?.is_some() {
                return Ok(shard);
            }
        }
    }

    /// Returns the shard at `key` and its object version. A missing or corrupt shard is empty.
    async fn load_shard(self, key: &str) -> Result<(AlertedRowsByEndpoint, Option<Text>)> {
        let Some(object) = self.objects.get_object(key).await? else { return Ok(Default::default()) };
        match alerted_rows::decode(key, &object.bytes) {
            Err(error @ Error::Corrupt { .. }) => {
                tracing::warn!("Some alerts may be repeated: {error}");
                Ok((BTreeMap::new(), Some(object.version)))
            }
            result => Ok((result?, Some(object.version))),
        }
    }
}
