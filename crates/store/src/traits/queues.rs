//! Submits promote requests, and measures the queues that carry them.

use std::time::Duration;

use async_trait::async_trait;
use skep_shared::Time;

use crate::{
    error::Result,
    model::{health::QueueDepth, promote::PromoteRequest},
};

#[async_trait]
pub trait PromoteQueue: Send + Sync {
    /// Ensures that each of `requests` is handled at least once, and no sooner than `delay` from now.
    async fn enqueue_requests(&self, requests: Vec<PromoteRequest>, delay: Duration) -> Result<()>;
}

/// Submits requests and waits for them, through an in-process promoter or a stack's queue.
#[async_trait]
pub trait PromoteClient: Send + Sync {
    /// Returns once the tables reflect `requests`.
    async fn promote_and_wait(&self, requests: Vec<PromoteRequest>) -> Result<()>;

    /// Prevents other processes from applying decisions until the guard is dropped, if the backend supports that.
    async fn acquire_decision_lock(&self) -> Result<Box<dyn Send>> {
        Ok(Box::new(()))
    }
}

#[async_trait]
pub trait QueueMonitor: Send + Sync {
    async fn fetch_total_depth(&self) -> Result<QueueDepth>;

    /// Lists the URLs of the uploads that were made before `time` and have not fully landed.
    async fn list_uploads_before(&self, time: Time) -> Result<Vec<String>>;
}
