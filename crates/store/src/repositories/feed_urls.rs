//! The URLs of feeds. A URL may contain a credential, so it is stored only in a [`SecretStore`].
//!
//! Everything else refers to a feed by the id and name of its [`WatchlistSource`].

use std::sync::Arc;

use skep_shared::decision::WatchlistSource;

use super::decisions::DecisionLog;
use crate::{
    error::{Error, Result},
    model::feed_urls::{FeedUrl, FeedUrlSecret},
    schema::codecs::secrets::{decode_feed_urls, encode_feed_urls},
    traits::secret::SecretStore,
};

/// Secrets Manager stores 64 KiB. Above this size, the oldest URLs that no list watches are dropped.
const MAX_SECRET_BYTES: usize = 60 << 10;
const MAX_WRITE_ATTEMPTS: usize = 8;

/// The secrets that contain feed URLs.
#[derive(Clone)]
pub struct FeedUrlStore {
    secret: Arc<dyn SecretStore>,
    /// A stack's `OsvUrl`, which only a deployment changes.
    stack_mirror: Option<Arc<dyn SecretStore>>,
}

impl FeedUrlStore {
    pub fn new(secret: Arc<dyn SecretStore>, stack_mirror: Option<Arc<dyn SecretStore>>) -> Self {
        Self { secret, stack_mirror }
    }

    /// Loads the URL of the OSV mirror: the stack's, or the one that a local store last used.
    pub async fn load_mirror_url(&self) -> Result<Option<String>> {
        match &self.stack_mirror {
            Some(secret) => secret.get_secret().await,
            None => Ok(self.load_secret().await?.osv_mirror),
        }
    }

    /// Makes `url` the OSV mirror of a local store. It does nothing on a stack.
    pub async fn save_mirror_url(&self, url: &str) -> Result<()> {
        if self.stack_mirror.is_some() {
            return Ok(());
        }
        self.update_secret(|contents| contents.osv_mirror = Some(url.into())).await
    }

    async fn load_secret(&self) -> Result<FeedUrlSecret> {
        decode_feed_urls(self.secret.get_secret().await?.as_deref())
    }

    /// Applies the idempotent `modify` until a read reflects it. Secrets Manager has no conditional write.
    async fn update_secret(&self, modify: impl Fn(&mut FeedUrlSecret)) -> Result<()> {
        for _ in 0..MAX_WRITE_ATTEMPTS {
            let old_json = self.secret.get_secret().await?;
            let old_contents = decode_feed_urls(old_json.as_deref())?;
            let mut new_contents = old_contents.clone();
            modify(&mut new_contents);
            if new_contents == old_contents {
                return Ok(());
            }
            match self.secret.put_secret(encode_feed_urls(&new_contents)?, old_json.as_deref()).await {
                Ok(()) | Err(Error::Retryable(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::Retryable("other commands keep changing the feed URLs"))
    }
}

/// The URLs of the feeds that decisions watch.
#[derive(Clone, Copy)]
pub struct WatchedUrlRepository<'a> {
    pub(crate) feed_urls: &'a FeedUrlStore,
    pub(crate) decisions: &'a DecisionLog,
}

impl WatchedUrlRepository<'_> {
    /// Loads the URL of `feed` from the secret or, before the migration, from the decision log.
    pub async fn load_feed_url(self, feed: &WatchlistSource) -> Result<Option<String>> {
        let get_matching_url = |feed_url: FeedUrl| (feed_url.to_source() == *feed).then_some(feed_url.url);
        let url = self.feed_urls.load_secret().await?.feeds.into_iter().find_map(get_matching_url);
        if url.is_some() || self.decisions.load_progress().await?.has_migrated_feed_urls {
            return Ok(url);
        }
        let entries = self.decisions.scan_with_legacy_urls().await?;
        Ok(entries.into_iter().flat_map(|entry| entry.legacy_urls).find_map(get_matching_url))
    }

    /// Adds `feed_urls` to the secret. This precedes the decision that watches them.
    pub async fn save_feed_urls(self, feed_urls: &[FeedUrl]) -> Result<()> {
        let decision_state = self.decisions.load_state().await?;
        let is_unwatched = |feed_url: &FeedUrl| {
            let feed = feed_url.to_source();
            decision_state.incidents.watchlists.values().all(|watchlist| !watchlist.sources.contains(&feed))
        };
        let add_urls = |contents: &mut FeedUrlSecret| {
            contents.feeds.retain(|feed_url| !feed_urls.contains(feed_url));
            contents.feeds.extend_from_slice(feed_urls);
            while encode_feed_urls(contents).is_ok_and(|json| json.len() > MAX_SECRET_BYTES)
                && let Some(index) = contents.feeds.iter().position(is_unwatched)
            {
                contents.feeds.remove(index);
            }
        };
        self.feed_urls.update_secret(add_urls).await
    }
}
