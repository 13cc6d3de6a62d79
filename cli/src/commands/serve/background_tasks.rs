//! The periodic tasks of a server with a local store, which replace a stack's scheduled functions.
//!
//! Each task logs its errors and runs again, until the process exits.

use std::time::Duration;

use jiff::SignedDuration;
use skep_actions::MaintenanceService;
use skep_feed::FeedUpdateMode;
use skep_shared::{Time, tables::ProfileTtls};
use skep_store::{
    Result,
    backends::local::{ConsistencyCheck, LocalBackend, ProcessLock},
    repositories::delivery::{BatchingMode, OutboxSelection},
};
use tokio::time::sleep;

use super::batch_sink::LocalBatchSink;
use crate::{local::LocalPipeline, session::Session};

const RECONCILE_INTERVAL: Duration = Duration::from_secs(10);
const FEED_UPDATE_INTERVAL: Duration = Duration::from_secs(60);
const PACKAGE_INDEX_REFRESH_INTERVAL: Duration = Duration::from_secs(120);
const OUTBOX_POLL_INTERVAL: Duration = Duration::from_millis(250);
const OUTBOX_ERROR_DELAY: Duration = Duration::from_secs(10);
const DELIVERY_TIMEOUT: SignedDuration = SignedDuration::from_secs(60);

pub fn spawn_all(session: &Session, pipeline: &LocalPipeline, batch_sink: LocalBatchSink, ttls: ProfileTtls) {
    tokio::spawn(run_reconcile_loop(pipeline.clone(), batch_sink));
    tokio::spawn(run_feed_update_loop(session.clone(), ttls));
    tokio::spawn(run_package_index_loop(MaintenanceService::new(pipeline.store().clone())));
    tokio::spawn(run_alert_delivery_loop(pipeline.local_store.clone()));
}

/// Finishes the work of killed commands, and projects raw that was copied in.
async fn run_reconcile_loop(pipeline: LocalPipeline, batch_sink: LocalBatchSink) {
    loop {
        sleep(RECONCILE_INTERVAL).await;
        batch_sink.requeue_overdue(pipeline.local_store.journal.list_overdue_requests());
        let gap_check_result = pipeline.store().decisions.check_for_gaps().await;
        let reconcile_result = pipeline.reconcile(ConsistencyCheck::Required).await;
        if let Err(error) = gap_check_result.and(reconcile_result) {
            tracing::error!(%error, "cannot reconcile the store");
        }
    }
}

async fn run_feed_update_loop(session: Session, ttls: ProfileTtls) {
    loop {
        if let Err(error) = update_feeds(&session, ttls).await {
            tracing::error!(%error, "cannot update the feeds");
        }
        sleep(FEED_UPDATE_INTERVAL).await;
    }
}

/// Updates the feeds, and raises the daily alert for machines that have stopped reporting.
async fn update_feeds(session: &Session, ttls: ProfileTtls) -> Result<()> {
    let _lock_guard = session.acquire_feed_update_lock().await?;
    let stale_alert_result =
        MaintenanceService::new(session.query_service.store().clone()).raise_stale_endpoint_alert(ttls).await;
    let update_result = session.create_feed_updater(FeedUpdateMode::Scheduled)?.update_all_feeds().await;
    stale_alert_result?;
    for cause in update_result?.into_iter().filter_map(|result| result.failure) {
        tracing::warn!(cause, "an update of a feed failed, and will be tried again");
    }
    Ok(())
}

/// Keeps the fleet's package index nearly up to date, so that a query has few streams left to count.
async fn run_package_index_loop(maintenance: MaintenanceService) {
    loop {
        sleep(PACKAGE_INDEX_REFRESH_INTERVAL).await;
        if let Err(error) = maintenance.refresh_package_index(Some(PACKAGE_INDEX_REFRESH_INTERVAL / 2)).await {
            tracing::error!(%error, "cannot count the fleet's packages");
        }
    }
}

/// Sends each alert when it enters the outbox, and again whenever a retry is due.
async fn run_alert_delivery_loop(backend: LocalBackend) {
    let mut poller = OutboxPoller::default();
    loop {
        if let Err(error) = poller.deliver_due_alerts(&backend).await {
            tracing::error!(%error, "cannot send alerts");
            sleep(OUTBOX_ERROR_DELAY).await;
        }
        sleep(OUTBOX_POLL_INTERVAL).await;
    }
}

/// Remembers the last delivery pass, so that polling an unchanged outbox costs only one listing.
#[derive(Default)]
struct OutboxPoller {
    outbox_keys: Vec<String>,
    next_due_at: Time,
}

impl OutboxPoller {
    async fn deliver_due_alerts(&mut self, backend: &LocalBackend) -> Result<()> {
        let store = &backend.store;
        let now = store.clock.now();
        let outbox_keys = store.outbox().list_outbox_keys().await?;
        if outbox_keys.is_empty() || (outbox_keys == self.outbox_keys && now < self.next_due_at) {
            return Ok(());
        }
        let Some(_lock_guard) = backend.try_acquire_lock(ProcessLock::SendingAlerts)? else { return Ok(()) };
        let report =
            store.delivery().drain_outbox(OutboxSelection::Due, DELIVERY_TIMEOUT, BatchingMode::Enabled).await?;
        if let Some(cause) = report.last_error {
            tracing::error!(
                cause,
                left = report.unsent_entries.len(),
                "an alert was not sent, and will be tried again"
            );
        }
        // Entries that were skipped because their destination is down are still due. They wait for the retry of an entry
        // that was attempted.
        let attempt_times = report.unsent_entries.iter().map(|entry| entry.next_attempt_at);
        let next_attempt_at = attempt_times.filter(|&attempt_at| attempt_at > now).min().unwrap_or(now);
        *self = Self { outbox_keys, next_due_at: next_attempt_at.min(now + DELIVERY_TIMEOUT) };
        Ok(())
    }
}
