//! Local mode: runs the promoter in this process, against the embedded store.
//!
//! A promote request leaves the journal only after its job has succeeded.

use std::{sync::Arc, thread, time::Duration};

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use jiff::SignedDuration;
use skep_promote::{PromoteJob, Promoter, RunResult};
use skep_store::{
    Error, PromoteClient, PromoteRequest, Result, Store,
    backends::local::{ConsistencyCheck, LocalBackend, ProcessLock},
    join_task,
};
use tokio::{runtime, sync::Semaphore, task::spawn_blocking};

use crate::output::create_progress_bar;

/// A local lease is a file lock, which needs no expiry, so this timeout is effectively unlimited.
const PROMOTE_TIMEOUT: SignedDuration = SignedDuration::from_hours(24);

const MIN_RETRY_DELAY: Duration = Duration::from_millis(5);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(250);

const DEFAULT_WORKER_COUNT: usize = 2;

/// Each stream that is being processed needs tens of megabytes.
const MAX_WORKER_COUNT: usize = 8;

/// Returns the number of CPU cores to use.
pub fn get_worker_count() -> usize {
    thread::available_parallelism().map_or(DEFAULT_WORKER_COUNT, usize::from).min(MAX_WORKER_COUNT)
}

/// Returns twice the worker count, because promoting a small stream spends half its time waiting for the disk.
fn get_max_concurrent_promotions() -> usize {
    get_worker_count() * 2
}

#[derive(Clone)]
pub struct LocalPipeline {
    pub local_store: LocalBackend,
    promoter: Promoter,
    promotion_permits: Arc<Semaphore>,
}

impl LocalPipeline {
    pub fn new(local_store: LocalBackend) -> Self {
        Self {
            promoter: Promoter::new(local_store.store.clone()),
            local_store,
            promotion_permits: Semaphore::new(get_max_concurrent_promotions()).into(),
        }
    }

    pub fn store(&self) -> &Store {
        &self.local_store.store
    }

    /// Finishes the store's pending work. See [`skep_upkeep::reconcile_local_store`].
    pub async fn reconcile(&self, check: ConsistencyCheck) -> Result<()> {
        skep_upkeep::reconcile_local_store(&self.local_store, self, check).await
    }

    /// Runs all `jobs`, even if some fail. A failed job stays in the journal, with its error.
    pub async fn promote_jobs(&self, jobs: Vec<PromoteJob>, progress: &ProgressBar) -> Result<Vec<RunResult>> {
        let tasks = stream::iter(jobs).map(|job| join_task(tokio::spawn(self.clone().promote_stream(job))));
        let results: Vec<_> =
            tasks.buffer_unordered(get_max_concurrent_promotions()).inspect(|_| progress.inc(1)).collect().await;
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    /// Runs `job`, retrying while the error is [`Error::Retryable`], and records the outcome in the journal.
    pub async fn promote_stream(self, mut job: PromoteJob) -> Result<Vec<RunResult>> {
        let backoff = ExponentialBuilder::new().with_min_delay(MIN_RETRY_DELAY).with_max_delay(MAX_RETRY_DELAY);
        let mut retry_delays = backoff.without_max_times().build();
        loop {
            // Jobs wait here, because the blocking pool has too few threads for an entire fleet to wait on.
            let permit = self.promotion_permits.acquire().await;
            let promoter = self.promoter.clone();
            let deadline = self.store().clock.now() + PROMOTE_TIMEOUT;
            let result;
            (result, job) =
                run_on_current_thread_runtime(async move { (promoter.promote_job(&mut job, deadline).await, job) })
                    .await;
            match result {
                Ok(promote_result) => {
                    self.local_store.journal.acknowledge_requests(&job.requests)?;
                    return Ok(promote_result.run_results);
                }
                Err(Error::Retryable(_)) => drop(permit),
                Err(error) => {
                    self.local_store.journal.record_failure(&job.requests, &error);
                    return Err(error);
                }
            }
            tokio::time::sleep(retry_delays.next().unwrap_or(MAX_RETRY_DELAY)).await;
        }
    }
}

/// Runs `future` on a dedicated single-threaded runtime, where its many small reads and writes need no thread hand-off.
pub async fn run_on_current_thread_runtime<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let build_runtime = || runtime::Builder::new_current_thread().enable_time().build();
    join_task(spawn_blocking(move || {
        build_runtime().expect("building a runtime without I/O cannot fail").block_on(future)
    }))
    .await
}

#[async_trait]
impl PromoteClient for LocalPipeline {
    async fn promote_and_wait(&self, requests: Vec<PromoteRequest>) -> Result<()> {
        let jobs = PromoteJob::group_by_stream(requests, Default::default());
        if jobs.is_empty() {
            return Ok(());
        }
        let progress = create_progress_bar(Some(jobs.len() as u64), "streams");
        let result = self.promote_jobs(jobs, &progress).await;
        progress.finish_and_clear();
        result?;
        Ok(())
    }

    async fn acquire_decision_lock(&self) -> Result<Box<dyn Send>> {
        Ok(Box::new(self.local_store.acquire_lock(ProcessLock::ApplyingDecisions).await?))
    }
}
