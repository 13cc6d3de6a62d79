//! Permanent deletion, for `skep erase` and the feed URL migration. No Lambda function has these permissions.

use std::collections::BTreeSet;

use async_trait::async_trait;
use skep_shared::{EndpointId, naming::NameIndexEntry};

use crate::error::Result;

#[async_trait]
pub trait Purger: Send + Sync {
    /// Deletes every version of the object at `key` or, if `key` ends with `/`, of every object under it.
    async fn purge_objects(&self, key: &str) -> Result<()>;

    /// Deletes the noncurrent versions of the objects whose keys start with `prefix`.
    async fn purge_old_versions(&self, prefix: &str) -> Result<()>;

    /// Deletes the uploads of `device_id` that have not landed.
    async fn purge_uploads(&self, device_id: &EndpointId) -> Result<()>;

    async fn purge_names(&self, names: BTreeSet<NameIndexEntry>) -> Result<()>;

    /// Ensures that no deleted bytes remain in any file.
    async fn compact_storage(&self) -> Result<()>;
}
