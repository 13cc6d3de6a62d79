//! The sign-in state of one server process: its token, its cookie names, and the URLs to return to after sign-in.

use std::{
    num::NonZeroUsize,
    sync::{Mutex, MutexGuard, PoisonError},
};

use lru::LruCache;
use skep_shared::text::content_hash_hex;
use subtle::ConstantTimeEq;

use crate::console::link::Link;

pub(super) const SIGN_IN_PATH: &str = "/sign-in";

const MAX_RETURN_URLS: NonZeroUsize = NonZeroUsize::new(500).unwrap();

/// The token is valid until the server process exits.
pub struct SignIn {
    pub(super) token: String,
    /// Includes the port, because browsers share cookies between the ports of a host.
    pub(super) session_cookie_name: String,
    /// The cookie whose value is a key of `return_urls`.
    pub(super) return_cookie_name: String,
    /// The URLs that visitors requested before they signed in, by id. The cookie contains only the id, because a URL
    /// may embed an advisory list, and a proxy would reject a cookie of that size.
    return_urls: Mutex<LruCache<String, String>>,
}

impl SignIn {
    pub fn new(port: u16) -> skep_store::Result<Self> {
        Ok(Self {
            token: skep_store::generate_random_token()?,
            session_cookie_name: format!("skep-{port}"),
            return_cookie_name: format!("skep-{port}-wanted"),
            return_urls: Mutex::new(LruCache::new(MAX_RETURN_URLS)),
        })
    }

    /// Returns the path and query of the sign-in link.
    pub fn link(&self) -> String {
        Link::new(SIGN_IN_PATH).with("token", &self.token).to_string()
    }

    /// Compares `candidate` with the token in constant time.
    pub(super) fn is_valid_token(&self, candidate: &str) -> bool {
        self.token.as_bytes().ct_eq(candidate.as_bytes()).into()
    }

    /// Stores `url` and returns its id. If the cache is full, evicts the least recently stored URL.
    pub(super) fn store_return_url(&self, url: String) -> String {
        let id = content_hash_hex(url.as_bytes());
        self.lock_return_urls().put(id.clone(), url);
        id
    }

    pub(super) fn find_return_url(&self, id: &str) -> Option<String> {
        self.lock_return_urls().peek(id).cloned()
    }

    fn lock_return_urls(&self) -> MutexGuard<'_, LruCache<String, String>> {
        self.return_urls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_token_is_valid() {
        let sign_in = SignIn::new(8080).unwrap();
        let other_sign_in = SignIn::new(8080).unwrap();
        let token = &sign_in.token;

        assert!(sign_in.is_valid_token(token));
        for candidate in ["", &token[..token.len() - 1], &format!("{token}0"), &other_sign_in.token] {
            assert!(!sign_in.is_valid_token(candidate), "{candidate:?} was accepted");
        }
    }

    #[test]
    fn full_cache_evicts_least_recently_stored_return_url() {
        let sign_in = SignIn::new(8080).unwrap();
        let ids: Vec<_> =
            (0..MAX_RETURN_URLS.get()).map(|index| sign_in.store_return_url(format!("/?q={index}"))).collect();
        assert_eq!(sign_in.find_return_url(&ids[0]).as_deref(), Some("/?q=0"));

        sign_in.store_return_url("/findings".into());

        assert_eq!(sign_in.find_return_url(&ids[0]), None);
        assert_eq!(sign_in.find_return_url(&ids[1]).as_deref(), Some("/?q=1"));
    }
}
