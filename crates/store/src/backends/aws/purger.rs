//! Permanent deletion on a stack. It requires the stack's `ErasePolicy`.

use std::collections::BTreeSet;

use async_trait::async_trait;
use skep_shared::{EndpointId, naming::NameIndexEntry};

use super::{bucket::S3Bucket, dynamo::DynamoTableStore};
use crate::{error::Result, keys::format_device_prefix, traits::purger::Purger};

pub(super) struct AwsPurger {
    pub data_bucket: S3Bucket,
    pub uploads_bucket: S3Bucket,
    pub tables: DynamoTableStore,
}

#[async_trait]
impl Purger for AwsPurger {
    async fn purge_objects(&self, key: &str) -> Result<()> {
        self.data_bucket.delete_versions(key, |listed_key, _| key.ends_with('/') || listed_key == key).await
    }

    async fn purge_old_versions(&self, prefix: &str) -> Result<()> {
        self.data_bucket.delete_versions(prefix, |_, is_current| !is_current).await
    }

    async fn purge_uploads(&self, device_id: &EndpointId) -> Result<()> {
        self.uploads_bucket.delete_versions(&format_device_prefix(device_id), |_, _| true).await
    }

    async fn purge_names(&self, names: BTreeSet<NameIndexEntry>) -> Result<()> {
        self.tables.remove_names(names).await
    }

    /// AWS manages the physical storage.
    async fn compact_storage(&self) -> Result<()> {
        Ok(())
    }
}
