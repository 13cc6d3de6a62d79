//! Objects under keys, read and written atomically, with conditional writes. Every `prefix` ends with `/`.

use async_trait::async_trait;
use bytes::Bytes;
use skep_shared::Text;

use crate::error::Result;

pub struct StoredObject {
    pub bytes: Bytes,
    /// Changes whenever `bytes` does.
    pub version: Text,
}

#[async_trait]
pub trait ObjectStore: Send + Sync {
    async fn get_object(&self, key: &str) -> Result<Option<StoredObject>>;

    /// Writes `bytes` durably if the object has `expected_version` or, for `None`, does not exist.
    ///
    /// Returns the new version, or `None` if the condition failed. A retried write can fail the condition because its
    /// first attempt succeeded.
    async fn put_object(&self, key: &str, bytes: Bytes, expected_version: Option<&str>) -> Result<Option<Text>>;

    /// Lists every key under `prefix`, sorted.
    async fn list_keys(&self, prefix: &str) -> Result<Vec<String>>;

    /// Lists the prefixes directly under `prefix`, sorted.
    async fn list_child_prefixes(&self, prefix: &str) -> Result<Vec<String>>;

    /// Lists the keys directly under `prefix` that sort after `start_after`, sorted.
    async fn list_child_keys(&self, prefix: &str, start_after: &str) -> Result<Vec<String>>;

    /// Only for records of pending work and obsolete feed objects. Other data requires a [`crate::Purger`].
    async fn delete_object(&self, key: &str) -> Result<()>;
}
