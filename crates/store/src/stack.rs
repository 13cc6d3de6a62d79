//! The interface that the CLI needs to a deployed stack.
//!
//! Only the AWS backend implements it, so a local-only build needs no AWS SDK. It is not in `traits` because it opens a
//! [`Store`], which is built on those.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;

use crate::{
    error::Result,
    model::health::QueueDepth,
    store::Store,
    traits::{
        purger::Purger,
        queues::{PromoteQueue, QueueMonitor},
        secret::SecretStore,
    },
};

#[async_trait]
pub trait DeployedStack: Send + Sync {
    fn name(&self) -> &str;

    /// Returns the value of the CloudFormation output `key`.
    fn get_output(&self, key: &str) -> Result<&str>;

    /// Returns the ARN of the principal that owns the current credentials.
    async fn fetch_caller_arn(&self) -> Result<String>;

    fn open_store(&self) -> Result<Store>;

    /// Opens the secret whose ARN is the value of the output `output_key`.
    fn open_secret(&self, output_key: &str) -> Result<Arc<dyn SecretStore>>;

    fn create_purger(&self) -> Result<Box<dyn Purger>>;

    fn queue_monitor(&self) -> Arc<dyn QueueMonitor>;

    fn promote_queue(&self) -> Arc<dyn PromoteQueue>;

    /// Writes `file` to `key` in the uploads bucket.
    async fn upload_file(&self, key: &str, file: &Path) -> Result<()>;

    /// Returns the depths of the land queue and the promote queue, in that order.
    async fn fetch_queue_depths(&self) -> Result<[QueueDepth; 2]>;

    /// Moves dead letters back to the land queue and the promote queue, and returns the two counts.
    async fn redrive_dead_letters(&self) -> Result<[u64; 2]>;
}
