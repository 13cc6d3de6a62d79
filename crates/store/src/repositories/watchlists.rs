//! Loads watched lists from their sources: stored files and [feeds](super::feeds).
//!
//! A long list that the structured parser reads completely also gets an index, so that it is not parsed again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use futures::{future::try_join_all, lock::Mutex};
use skep_advisories::{
    AdvisoryList, FeedStatus, ListFiles, Matcher, ParseWarning, SourceLocation, parse::response::inspect_response,
};
use skep_shared::{
    Text, Time,
    decision::{DecisionState, Watchlist, WatchlistSource},
    text::content_hash_hex,
};

use super::feeds::FeedRepository;
use crate::{
    error::{Context, Corruption, Error, Result},
    index::{IndexSegment, SegmentedIndex},
    keys,
    model::{
        feeds::{FeedState, FeedVersion, ReplyStatus, URL_FEED_KEY},
        lists::{OSV_WATCHLIST_NAME, StoredList},
    },
    runtime::run_blocking,
    schema::codecs,
    traits::{clock::Clock, object_store::ObjectStore},
};

/// A shorter list is parsed in a few milliseconds.
const MIN_INDEXED_ENTRIES: usize = 2000;
const LIST_COMPRESSION_LEVEL: i32 = 3;

/// The matchers of the lists that were last loaded. Parsing one list may take a second.
#[derive(Default)]
pub struct CachedWatchlists {
    /// Each list name, with each of its sources and that source's version.
    sources: Vec<(String, WatchlistSource, FeedVersion)>,
    dismissal_keys: BTreeSet<Text>,
    /// When the first scheduled withdrawal in any of the lists takes effect.
    expires_at: Option<Time>,
    matchers: Arc<BTreeMap<String, Matcher>>,
}

pub type WatchlistCache = Arc<Mutex<CachedWatchlists>>;

#[derive(Clone, Copy)]
pub struct WatchlistRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
    pub(crate) clock: &'a Arc<dyn Clock>,
    pub(crate) feeds: FeedRepository<'a>,
    pub(crate) cache: &'a WatchlistCache,
}

impl WatchlistRepository<'_> {
    /// Lists the watched lists of `decision_state`, and OSV if a stack follows it by default.
    pub async fn list_watchlists(self, decision_state: &DecisionState) -> Result<BTreeMap<String, Watchlist>> {
        let mut watchlists = decision_state.incidents.watchlists.clone();
        let osv = WatchlistSource::Osv {};
        let osv_state = self.feeds.load_feed_state(&osv).await?;
        if osv_state.is_default {
            let default_watchlist = Watchlist {
                updated_at: osv_state.first_attempt_at.unwrap_or_default(),
                updated_by: "the stack".into(),
                ..Watchlist::default()
            };
            let sources = &mut watchlists.entry(OSV_WATCHLIST_NAME.into()).or_insert(default_watchlist).sources;
            if !sources.contains(&osv) {
                sources.push(osv);
            }
        }
        Ok(watchlists)
    }

    /// Stores `files`, from which `list` was parsed. A corrupt copy is replaced.
    pub async fn save_list_files(self, files: &ListFiles, list: &AdvisoryList) -> Result<WatchlistSource> {
        let (hash, bytes) = encode_list_files(files)?;
        let key = keys::format_list_key(&hash);
        let already_exists = self.objects.put_object(&key, bytes.clone(), None).await?.is_none();
        if already_exists && self.load_stored_list(&key).await.is_err() {
            self.objects.overwrite_object(&key, bytes).await?;
        }
        self.save_list_index(&key, list).await?;
        Ok(WatchlistSource::Files { hash, entry_count: list.entries.len() })
    }

    /// Stores `files`, a response of the URL feed `feed` from which `list` was parsed, and returns the key.
    pub async fn save_feed_download(
        self,
        feed: &WatchlistSource,
        files: &ListFiles,
        list: &AdvisoryList,
    ) -> Result<String> {
        let (_hash, bytes) = encode_list_files(files)?;
        let key = self.feeds.save_feed_object(feed, bytes).await?;
        self.save_list_index(&key, list).await?;
        Ok(key)
    }

    /// Creates the index of `source`, if it is a long list that this release has not indexed.
    pub async fn ensure_list_index(self, source: &WatchlistSource) -> Result<()> {
        let WatchlistSource::Files { hash, entry_count: MIN_INDEXED_ENTRIES.. } = source else { return Ok(()) };
        let key = keys::format_list_key(hash);
        if self.objects.list_keys(keys::LIST_INDEXES_PREFIX).await?.contains(&keys::format_list_index_key(&key)) {
            return Ok(());
        }
        let list = self.load_unindexed_list(&key, "", None).await?;
        self.save_list_index(&key, &list).await
    }

    /// Loads the files that are stored at `key`. A list of format 1 has none.
    pub async fn load_list_files(self, key: &str) -> Result<ListFiles> {
        match self.load_stored_list(key).await? {
            StoredList::Files(files) => Ok(files),
            StoredList::LegacyEntries(_) => Ok(ListFiles::default()),
        }
    }

    /// Parses the files that have `hash` with the current parsers, ignoring any index.
    pub async fn load_list_by_hash(self, list_name: &str, hash: &str) -> Result<AdvisoryList> {
        self.load_unindexed_list(&keys::format_list_key(hash), list_name, None).await
    }

    /// Loads the list that is or was watched as `list_name`, with the current version of each feed in `sources`.
    pub async fn load_watchlist(self, list_name: &str, sources: &[WatchlistSource]) -> Result<AdvisoryList> {
        let mut list = AdvisoryList::default();
        for source in sources {
            let state = self.load_source_state(source).await?;
            list.append(self.load_watchlist_source(list_name, source, &state.current_version).await?);
            let reply_status = self.load_reply_status(source, &state).await?;
            if let Some(token) = reply_status.last_token {
                list.last_tokens.push((create_location(&source.to_string(), list_name), token));
            }
            if source.is_feed() {
                list.feed_statuses.push(self.build_feed_status(source, state, reply_status.defect));
            }
        }
        Ok(list)
    }

    /// Returns the status of a URL feed's responses. If `state` is of format 3, it validates the stored response.
    pub async fn load_reply_status(self, feed: &WatchlistSource, state: &FeedState) -> Result<ReplyStatus> {
        if let Some(status) = state.cursors.get(URL_FEED_KEY).and_then(|cursor| cursor.reply_status.clone()) {
            return Ok(status);
        }
        let Some(key) = state.current_version.get(URL_FEED_KEY).and_then(|object_keys| object_keys.last()) else {
            return Ok(ReplyStatus::default());
        };
        let files = ListFiles { ecosystem_filter: None, ..self.load_list_files(key).await? };
        let list = AdvisoryList::parse(&files, None, self.clock.now())
            .map_err(|error| Error::corrupt_with_source(key, error))?;
        let inspection = inspect_response(files.first_file_bytes(), &list);
        Ok(ReplyStatus {
            defect: inspection.defect.map(|defect| format!("the stored reply of {feed} {defect}")),
            expects_final_newline: files.first_file_bytes().ends_with(b"\n"),
            last_token: inspection.last_token,
        })
    }

    /// Loads one `source` of `list_name`. `version` applies only to feeds.
    pub async fn load_watchlist_source(
        self,
        list_name: &str,
        source: &WatchlistSource,
        version: &FeedVersion,
    ) -> Result<AdvisoryList> {
        match source {
            WatchlistSource::Files { hash, entry_count: MIN_INDEXED_ENTRIES.. } => {
                self.load_list_preferring_index(&keys::format_list_key(hash), list_name, None).await
            }
            WatchlistSource::Files { hash, .. } => self.load_list_by_hash(list_name, hash).await,
            WatchlistSource::Url { name: feed_name, .. } => {
                let mut list = AdvisoryList::default();
                for key in version.values().flatten() {
                    list.append(self.load_list_preferring_index(key, list_name, Some(feed_name)).await?);
                }
                Ok(list)
            }
            WatchlistSource::Osv {} => self.load_osv_list(list_name, version).await,
        }
    }

    /// Returns a matcher for every watched list, by list name.
    pub async fn load_watchlist_matchers(
        self,
        decision_state: &DecisionState,
    ) -> Result<Arc<BTreeMap<String, Matcher>>> {
        let mut sources = Vec::new();
        for (list_name, watchlist) in self.list_watchlists(decision_state).await? {
            for source in watchlist.sources {
                let version = self.load_source_state(&source).await?.current_version;
                sources.push((list_name.clone(), source, version));
            }
        }
        let dismissal_keys = &decision_state.incidents.dismissal_keys;
        let mut cache = self.cache.lock().await;
        let is_expired = cache.expires_at.is_some_and(|time| time <= self.clock.now());
        if is_expired || cache.sources != sources || cache.dismissal_keys != *dismissal_keys {
            let mut lists: BTreeMap<String, AdvisoryList> = BTreeMap::new();
            for (list_name, source, version) in &sources {
                let list = self.load_watchlist_source(list_name, source, version).await?;
                lists.entry(list_name.clone()).or_default().append(list);
            }
            let expires_at = lists.values().filter_map(|list| list.scheduled_withdrawals.first().copied()).min();
            let matchers = lists.into_iter().map(|(name, list)| (name, Matcher::new(list, dismissal_keys))).collect();
            *cache = CachedWatchlists {
                sources,
                dismissal_keys: dismissal_keys.clone(),
                expires_at,
                matchers: Arc::new(matchers),
            };
        }
        Ok(cache.matchers.clone())
    }

    /// Returns the default state if `source` is not a feed.
    async fn load_source_state(self, source: &WatchlistSource) -> Result<FeedState> {
        if source.is_feed() { self.feeds.load_feed_state(source).await } else { Ok(FeedState::default()) }
    }

    fn build_feed_status(self, feed: &WatchlistSource, state: FeedState, reply_defect: Option<String>) -> FeedStatus {
        let mut status = FeedStatus {
            feed_name: feed.to_string(),
            incomplete_reason: reply_defect.or_else(|| state.describe_outdated_mirror(self.clock.now())),
            last_success_at: state.last_success_at,
            last_error: state.last_error,
            missing_ecosystems: Default::default(),
            unfetched_record_count: state.cursors.values().map(|cursor| cursor.unfetched_count).sum(),
            loaded_ecosystems: None,
        };
        if matches!(feed, WatchlistSource::Osv {}) {
            let empty_cursors = state.cursors.into_iter().filter(|(_, cursor)| cursor.malware_count == 0);
            status.missing_ecosystems = empty_cursors.map(|(ecosystem, _)| ecosystem).collect();
            status.loaded_ecosystems = Some(state.current_version.into_keys().collect());
        }
        status
    }

    async fn load_osv_list(self, list_name: &str, version: &FeedVersion) -> Result<AdvisoryList> {
        let location = create_location(OSV_WATCHLIST_NAME, list_name);
        let indexes =
            try_join_all(version.values().map(|segment_keys| self.feeds.load_index_segments(segment_keys))).await?;
        let mut list = AdvisoryList::default();
        for index in indexes {
            for advisory_id in index.collect_unparsed_advisory_ids() {
                list.warnings.push((location.clone(), ParseWarning::AdvisoryWithoutPackages(advisory_id)));
            }
            list.append(index.into_list(location.dismissal_scope.clone()));
        }
        Ok(list)
    }

    /// Stores the index of a long `list`. An empty object records that the list cannot be indexed.
    async fn save_list_index(self, list_key: &str, list: &AdvisoryList) -> Result<()> {
        if list.entries.len() < MIN_INDEXED_ENTRIES {
            return Ok(());
        }
        // `legacy_missed_search_keys` includes advisories with a scheduled withdrawal, so such a list is always parsed.
        let is_indexable =
            list.unparsed_texts.is_empty() && list.warnings.is_empty() && list.legacy_missed_search_keys.is_empty();
        let bytes =
            if is_indexable { IndexSegment::encode(list, BTreeSet::new(), BTreeSet::new())? } else { Bytes::new() };
        self.objects.overwrite_object(&keys::format_list_index_key(list_key), bytes).await
    }

    async fn load_stored_list(self, key: &str) -> Result<StoredList> {
        let Some(object) = self.objects.get_object(key).await? else {
            return Err(Error::corrupt_with_source(key, Corruption::Missing).with_repair_hint("add the list again"));
        };
        let json = zstd::decode_all(&*object.bytes).map_err(|error| Error::corrupt_with_source(key, error))?;
        let hashed_bytes: &[u8] = if key.starts_with(keys::FEEDS_PREFIX) { &object.bytes } else { &json };
        if !key.contains(&content_hash_hex(hashed_bytes)) {
            return Err(Error::corrupt_with_source(key, Corruption::ContentHashMismatch));
        }
        codecs::list::decode(key, &json)
    }

    /// `feed_name` replaces the stored file name of a download, which in format 3 is the URL.
    async fn load_unindexed_list(self, key: &str, list_name: &str, feed_name: Option<&str>) -> Result<AdvisoryList> {
        let now = self.clock.now();
        match self.load_stored_list(key).await? {
            StoredList::Files(mut files) => {
                if let Some(feed_name) = feed_name {
                    files.rename_files(feed_name);
                }
                let list_name = list_name.to_owned();
                let parsed = run_blocking(move || AdvisoryList::parse(&files, Some(&list_name), now)).await;
                parsed.map_err(|error| Error::corrupt_with_source(key, error))
            }
            StoredList::LegacyEntries(entries) => {
                let mut list = AdvisoryList::from_iter(entries);
                let location = SourceLocation { file: list_name.into(), ..SourceLocation::default() };
                list.warnings.push((location, ParseWarning::LegacyEntriesOnly));
                Ok(list)
            }
        }
    }

    async fn load_list_preferring_index(
        self,
        key: &str,
        list_name: &str,
        feed_name: Option<&str>,
    ) -> Result<AdvisoryList> {
        if let Some(object) = self.objects.get_object(&keys::format_list_index_key(key)).await?
            && let Ok(segment) = IndexSegment::decode(key, object.bytes)
        {
            return Ok(SegmentedIndex(vec![segment]).into_list(SourceLocation::format_watchlist_scope(list_name)));
        }
        self.load_unindexed_list(key, list_name, feed_name).await
    }
}

/// Returns the location that stands for all of `file_name` in the watched list `list_name`.
fn create_location(file_name: &str, list_name: &str) -> SourceLocation {
    SourceLocation {
        file: file_name.into(),
        line: 0,
        dismissal_scope: SourceLocation::format_watchlist_scope(list_name),
    }
}

/// Returns the hash of the JSON of `files`, and the compressed JSON.
fn encode_list_files(files: &ListFiles) -> Result<(String, Bytes)> {
    let json = codecs::list::encode(files)?;
    let compressed = zstd::encode_all(&*json, LIST_COMPRESSION_LEVEL).context("compress a list")?;
    Ok((content_hash_hex(&json), compressed.into()))
}
