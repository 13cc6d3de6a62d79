//! A client of a remote promoter: it enqueues requests, and polls the store until they are done.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use skep_store::{PromoteClient, PromoteQueue, PromoteRequest, Result, Store};
use tokio::time::Instant;

use crate::{backoff::Backoff, job::PromoteJob, run_result::RunResult};

const MAX_CONCURRENT_POLLS: usize = 8;

#[derive(Clone)]
pub struct QueuePromoteClient {
    pub store: Store,
    pub queue: Arc<dyn PromoteQueue>,
    /// How long one call waits for the promoter.
    pub timeout: Duration,
}

impl QueuePromoteClient {
    /// Enqueues `requests`, and returns once the tables reflect all of them.
    pub async fn promote_and_wait(&self, requests: Vec<PromoteRequest>) -> Result<Vec<RunResult>> {
        self.queue.enqueue_requests(requests.clone(), Duration::ZERO).await?;
        let deadline = Instant::now() + self.timeout;
        let jobs = stream::iter(PromoteJob::group_by_stream(requests, Default::default()));
        jobs.map(|job| self.wait_for_job(job, deadline)).buffer_unordered(MAX_CONCURRENT_POLLS).try_concat().await
    }

    async fn wait_for_job(&self, mut job: PromoteJob, deadline: Instant) -> Result<Vec<RunResult>> {
        let mut backoff = Backoff::with_deadline(deadline);
        loop {
            if let Some(run_results) = job.poll_results(&self.store).await? {
                return Ok(run_results);
            }
            backoff.wait().await?;
        }
    }
}

#[async_trait]
impl PromoteClient for QueuePromoteClient {
    async fn promote_and_wait(&self, requests: Vec<PromoteRequest>) -> Result<()> {
        QueuePromoteClient::promote_and_wait(self, requests).await?;
        Ok(())
    }
}
