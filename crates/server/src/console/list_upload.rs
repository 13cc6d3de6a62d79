//! Converts an uploaded advisory list to a value for the `list` query parameter, and back.
//!
//! A list that is small when compressed is inlined in the value, so its link works on any console. A larger list is
//! cached in this process, and the value is its cache key.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use lru::LruCache;
use skep_shared::text::{content_hash_hex, take_within_budget};

pub const MAX_UPLOAD_BYTES: usize = 32 << 20;

/// Proxies often reject a request line of 8 KB.
const MAX_INLINE_COMPRESSED_BYTES: usize = 5000;
const MAX_INLINE_UNCOMPRESSED_BYTES: usize = 1 << 20;

/// The limit on the total compressed size, which is enough for thousands of real lists.
const MAX_CACHE_BYTES: usize = 256 << 20;

const INLINE_COMPRESSION_LEVEL: i32 = 9;
const CACHE_COMPRESSION_LEVEL: i32 = 1;

type CompressedLists = LruCache<String, Arc<[u8]>>;

/// Evicts the least recently uploaded list first. A read does not change the eviction order.
pub struct ListUploadCache {
    compressed_lists: Mutex<CompressedLists>,
}

impl Default for ListUploadCache {
    fn default() -> Self {
        Self { compressed_lists: Mutex::new(LruCache::unbounded()) }
    }
}

impl ListUploadCache {
    /// Returns the parameter value for which [`Self::load_list`] returns `list`.
    pub fn store_list(&self, list: &[u8]) -> String {
        if list.len() <= MAX_INLINE_UNCOMPRESSED_BYTES
            && let Ok(compressed) = zstd::bulk::compress(list, INLINE_COMPRESSION_LEVEL)
            && compressed.len() <= MAX_INLINE_COMPRESSED_BYTES
        {
            return BASE64_URL_SAFE_NO_PAD.encode(compressed);
        }
        // `.` is not in the base64 alphabet, so a cache key is never decoded as an inlined list.
        let cache_key = format!(".{}", content_hash_hex(list));
        let mut lists = self.lock_lists();
        lists.put(cache_key.clone(), zstd::bulk::compress(list, CACHE_COMPRESSION_LEVEL).unwrap_or_default().into());
        let retained_count =
            take_within_budget(MAX_CACHE_BYTES, lists.iter(), |(_, compressed)| compressed.len()).count();
        while lists.len() > retained_count {
            lists.pop_lru();
        }
        cache_key
    }

    /// Returns `None` if `parameter_value` is malformed, or is a key that is not in the cache.
    pub fn load_list(&self, parameter_value: &str) -> Option<Arc<[u8]>> {
        let list = match BASE64_URL_SAFE_NO_PAD.decode(parameter_value) {
            Ok(compressed) => zstd::bulk::decompress(&compressed, MAX_INLINE_UNCOMPRESSED_BYTES),
            Err(_) => {
                let compressed = self.lock_lists().peek(parameter_value)?.clone();
                zstd::decode_all(&*compressed)
            }
        };
        list.ok().map(Arc::from)
    }

    fn lock_lists(&self) -> MutexGuard<'_, CompressedLists> {
        self.compressed_lists.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_list_loads_on_any_server() {
        let parameter_value = ListUploadCache::default().store_list(b"chalk@5.6.1");

        assert_eq!(*ListUploadCache::default().load_list(&parameter_value).unwrap(), *b"chalk@5.6.1");
    }

    #[test]
    fn large_list_loads_only_on_the_server_that_cached_it() {
        let cache = ListUploadCache::default();
        let list = vec![b'a'; MAX_INLINE_UNCOMPRESSED_BYTES + 1];

        let parameter_value = cache.store_list(&list);

        assert!(*cache.load_list(&parameter_value).unwrap() == *list);
        assert!(ListUploadCache::default().load_list(&parameter_value).is_none());
    }
}
