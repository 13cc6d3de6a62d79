//! Feed URLs. The userinfo, path or query of a URL may be a credential, so no type here implements `Debug`.

use itertools::Itertools;
use skep_shared::{
    Text,
    decision::{WatchlistSource, format_feed_name},
};

#[derive(Clone, PartialEq)]
pub struct FeedUrl {
    /// Normalized.
    pub url: String,
    pub ecosystem: Option<Text>,
}

/// The contents of the secret that stores the URLs.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct FeedUrlSecret {
    /// Oldest first. The URL of a feed that is no longer watched remains, so that its removal can be undone.
    pub feeds: Vec<FeedUrl>,
    pub osv_mirror: Option<String>,
}

impl FeedUrl {
    pub fn to_source(&self) -> WatchlistSource {
        WatchlistSource::from_url(&self.url, self.ecosystem.clone())
    }
}

/// Replaces each URL in `text` with its feed name.
pub(crate) fn redact_urls(text: &str) -> String {
    let redact_word = |word: &str| {
        let url = word.trim_end_matches([':', ',']);
        match url.split_once("://") {
            Some(("http" | "https", rest)) if !rest.is_empty() => format_feed_name(url) + &word[url.len()..],
            _ => word.to_owned(),
        }
    };
    text.split(' ').map(redact_word).join(" ")
}
