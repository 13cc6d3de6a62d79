//! Moves the feed URLs of a format 3 store into the secret, and removes them from every other object.
//!
//! Each step is idempotent. The decisions that have the URLs are rewritten last, so an interrupted migration is
//! repeated in full. Until then, readers convert the legacy names as they read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use skep_advisories::{AdvisoryList, ListFiles};
use skep_shared::{
    Text,
    alert::AlertKind,
    decision::{DecisionAction, WatchlistSource},
};

use super::{
    decisions::{DecisionLog, LogEntry},
    feed_urls::{FeedUrlStore, WatchedUrlRepository},
    feeds::FeedRepository,
    json_objects::encode_json,
    outbox::MAX_CONCURRENT_ENTRIES,
    watchlists::WatchlistRepository,
};
use crate::{
    error::{Error, Result},
    keys::{self, ALERT_PREFIXES, FEEDS_PREFIX},
    model::{
        alerts::OutboxEntry,
        feed_urls::{FeedUrl, redact_urls},
        feeds::FeedState,
    },
    schema::migrations::feed_names::FeedRename,
    traits::{clock::Clock, object_store::ObjectStore, purger::Purger},
};

#[derive(Clone, Copy)]
pub struct FeedUrlMigration<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
    pub(crate) clock: &'a Arc<dyn Clock>,
    pub(crate) decisions: &'a DecisionLog,
    pub(crate) feed_urls: &'a FeedUrlStore,
    pub(crate) feeds: FeedRepository<'a>,
    pub(crate) watchlists: WatchlistRepository<'a>,
    pub(crate) watched_urls: WatchedUrlRepository<'a>,
}

impl FeedUrlMigration<'_> {
    pub(crate) async fn needs_feed_url_migration(self) -> Result<bool> {
        Ok(!self.decisions.load_progress().await?.has_migrated_feed_urls
            && self.decisions.load_state().await?.position > 0)
    }

    /// Migrates the store, unless it is already migrated. On a stack it requires the operator's policy.
    pub async fn migrate_feed_urls(self) -> Result<()> {
        if !self.needs_feed_url_migration().await? {
            return Ok(());
        }
        let progress = self.decisions.load_progress().await?;
        let entries = self.decisions.scan_with_legacy_urls().await?;
        let feed_urls: Vec<FeedUrl> = entries
            .iter()
            .flat_map(|entry| &entry.legacy_urls)
            .unique_by(|feed_url| (&feed_url.url, &feed_url.ecosystem))
            .cloned()
            .collect();
        let had_mirror_url = self.migrate_mirror_url().await?;
        let had_url_in_error = self.redact_feed_errors().await?;
        if !feed_urls.is_empty() || had_mirror_url || had_url_in_error || progress.has_urls_in_old_versions {
            self.decisions.update_progress(|progress| progress.has_urls_in_old_versions = true).await?;
            self.watched_urls.save_feed_urls(&feed_urls).await?;
            let mut catalog_ids_in_use = self.list_watched_file_names(&entries).await?;
            for feed_url in &feed_urls {
                catalog_ids_in_use.extend(self.migrate_feed_downloads(&feed_url.to_source()).await?);
            }
            let mut renames = FeedRename::from_urls(feed_urls.iter());
            for rename in &mut renames {
                rename.removes_old_catalog_id = !catalog_ids_in_use.contains(&rename.old_catalog_id);
            }
            self.migrate_alerts(&renames).await?;
            self.migrate_decisions(entries, &renames).await?;
        }
        self.decisions.update_progress(|progress| progress.has_migrated_feed_urls = true).await
    }

    /// Deletes the old object versions that the migration left. On a stack it requires the erase policy.
    pub async fn purge_feed_url_versions(self, purger: &dyn Purger) -> Result<()> {
        let progress = self.decisions.load_progress().await?;
        if !(progress.has_migrated_feed_urls && progress.has_urls_in_old_versions) {
            return Ok(());
        }
        for prefix in
            [keys::DECISION_ENTRIES_PREFIX, keys::DECISION_STATE_PREFIX, FEEDS_PREFIX].into_iter().chain(ALERT_PREFIXES)
        {
            purger.purge_old_versions(prefix).await?;
        }
        self.decisions.update_progress(|progress| progress.has_urls_in_old_versions = false).await
    }

    /// Moves the mirror's URL from OSV's state to the secret. Returns `true` if the state had one.
    pub async fn migrate_mirror_url(self) -> Result<bool> {
        let osv = WatchlistSource::Osv {};
        let url = default_if_corrupt(self.feeds.load_feed_state(&osv).await)?.legacy_mirror_url;
        if url.is_empty() {
            return Ok(false);
        }
        self.feed_urls.save_mirror_url(&url).await?;
        self.feeds.update_feed_state(&osv, |state| state.legacy_mirror_url.clear()).await?;
        Ok(true)
    }

    /// Rewrites each feed state that quotes a URL, and returns `true` if any did. A refused `watch add` left one too.
    async fn redact_feed_errors(self) -> Result<bool> {
        let mut had_url = false;
        for key in self.objects.list_keys(FEEDS_PREFIX).await? {
            if keys::is_feed_state_key(&key)
                && let Some(object) = self.objects.get_object(&key).await?
                && String::from_utf8_lossy(&object.bytes).contains("://")
            {
                // Deserialization redacts `last_error`.
                let state: FeedState = self.objects.get_json_if_valid(&key).await?.unwrap_or_default();
                self.objects.put_object(&key, encode_json(&state)?, Some(&object.version)).await?;
                had_url = true;
            }
        }
        Ok(had_url)
    }

    /// Lists the `catalog_id` of each file that any of `entries` has added to a watched list.
    async fn list_watched_file_names(self, entries: &[LogEntry]) -> Result<BTreeSet<Text>> {
        let mut list_keys = BTreeSet::new();
        for entry in entries {
            match &entry.decision.action {
                DecisionAction::Watch { list_hash, .. } => {
                    list_keys.insert(keys::format_list_key(list_hash));
                }
                DecisionAction::Amend { added_sources, .. } => {
                    for source in added_sources {
                        if let WatchlistSource::Files { hash, .. } = source {
                            list_keys.insert(keys::format_list_key(hash));
                        }
                    }
                }
                _ => {}
            }
        }
        let mut file_names = BTreeSet::new();
        for key in list_keys {
            let ListFiles { files, .. } = default_if_corrupt(self.watchlists.load_list_files(&key).await)?;
            file_names.extend(files.iter().filter_map(|(path, _)| path.rsplit('/').next()).map(Text::from));
        }
        Ok(file_names)
    }

    /// Stores the downloads of `feed` again under its name, and returns the advisory ids in them.
    async fn migrate_feed_downloads(self, feed: &WatchlistSource) -> Result<BTreeSet<Text>> {
        let feed_name = feed.to_string();
        let state = default_if_corrupt(self.feeds.load_feed_state(feed).await)?;
        let mut object_keys = self.objects.list_keys(&keys::format_feed_prefix(feed)).await?;
        object_keys.retain(|key| !keys::is_feed_state_key(key));
        let mut new_keys = BTreeMap::new();
        let mut obsolete_keys = Vec::new();
        let mut advisory_ids = BTreeSet::new();
        for key in object_keys.iter().filter(|key| !key.ends_with(keys::LIST_INDEX_SUFFIX)) {
            let mut files = default_if_corrupt(self.watchlists.load_list_files(key).await)?;
            let is_legacy = files.files.first().is_none_or(|(file_name, _)| *file_name != feed_name);
            files.rename_files(&feed_name);
            let list = AdvisoryList::parse(&files, None, self.clock.now()).unwrap_or_default();
            advisory_ids.extend(list.entries.iter().map(|entry| entry.advisory.id.clone()));
            if is_legacy {
                // The keys of a download's indexes start with the download's key.
                obsolete_keys.extend(object_keys.iter().filter(|other_key| other_key.starts_with(key)));
                if !files.files.is_empty() && state.referenced_keys().contains(key) {
                    new_keys.insert(key, self.watchlists.save_feed_download(feed, &files, &list).await?);
                }
            }
        }
        // All three versions change identically, so that no difference between them raises an alert.
        let replace_keys = |state: &mut FeedState| {
            let versions = [&mut state.current_version, &mut state.alerted_version, &mut state.fully_matched_version];
            for key in versions.into_iter().flat_map(|version| version.values_mut().flatten()) {
                if let Some(new_key) = new_keys.get(&*key) {
                    key.clone_from(new_key);
                }
            }
        };
        self.feeds.commit_feed_objects(feed, replace_keys).await?;
        for key in obsolete_keys {
            self.objects.delete_object(key).await?;
        }
        Ok(advisory_ids)
    }

    async fn migrate_alerts(self, renames: &[FeedRename]) -> Result<()> {
        for prefix in ALERT_PREFIXES {
            let alert_keys = stream::iter(self.objects.list_keys(prefix).await?).map(Ok);
            alert_keys.try_for_each_concurrent(MAX_CONCURRENT_ENTRIES, |key| self.migrate_alert(key, renames)).await?;
        }
        Ok(())
    }

    /// The alert retains its id and its delivery state, so it is not sent again.
    async fn migrate_alert(self, key: String, renames: &[FeedRename]) -> Result<()> {
        while let Some((entry, version)) =
            default_if_corrupt(self.objects.get_versioned_json::<OutboxEntry>(&key).await)?
        {
            let mut alert = entry.alert.clone();
            for rename in renames {
                rename.apply_to_alert(&mut alert);
            }
            if alert.kind == AlertKind::Notice {
                for line in alert.lines.iter_mut().chain([&mut alert.headline]) {
                    *line = redact_urls(line);
                }
            }
            if alert == entry.alert {
                break;
            }
            let bytes = encode_json(&OutboxEntry { alert, ..entry })?;
            if self.objects.put_object(&key, bytes, Some(&version)).await?.is_some() {
                break;
            }
        }
        Ok(())
    }

    async fn migrate_decisions(self, mut entries: Vec<LogEntry>, renames: &[FeedRename]) -> Result<()> {
        entries.sort_by_key(|entry| !entry.legacy_urls.is_empty());
        for entry in entries {
            let mut decision = entry.decision.clone();
            for rename in renames {
                rename.apply_to_decision(&mut decision);
            }
            for rename in renames {
                rename.remove_old_catalog_id(&mut decision);
            }
            if decision != entry.decision || !entry.legacy_urls.is_empty() {
                self.decisions.overwrite_entry(entry.number, &decision).await?;
            }
        }
        self.decisions.invalidate_readers().await
    }
}

fn default_if_corrupt<T: Default>(result: Result<T>) -> Result<T> {
    match result {
        Err(Error::Corrupt { .. }) => Ok(T::default()),
        result => result,
    }
}
