//! Runs a promote job: skips it if the tables already reflect it, and otherwise updates the stream under its lease.
//!
//! A lease is always committed or abandoned, and a failed job can be run again.

use std::time::Duration;

use jiff::SignedDuration;
use skep_shared::{
    StreamId, Time,
    record::RecordParser,
    tables,
    tables::{StreamStatusItem, TableRow},
};
use skep_store::{Error, PromoteRequest, Result, model::alerts::OutboxEntry, repositories::ledgers::StoredLedger};

use crate::{
    deadline::DEADLINE_EXCEEDED, job::PromoteJob, poll::is_first_promotion_pending, promoter::Promoter,
    run_result::RunResult, update::StreamUpdate,
};

/// How long a write that was abandoned may still be in flight.
const IN_FLIGHT_WRITE_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);

type StatusRow = TableRow<StreamStatusItem>;

#[derive(Debug, Default)]
pub struct PromoteResult {
    /// The results of the runs that contain the job's chunks.
    pub run_results: Vec<RunResult>,
    /// The entries that the job added to the outbox.
    pub alerts: Vec<OutboxEntry>,
}

impl Promoter {
    /// Runs `job`, and writes nothing after `deadline`. After any error, running the job again resumes it.
    pub async fn promote_job(&self, job: &mut PromoteJob, deadline: Time) -> Result<PromoteResult> {
        let Some(run_jobs) = job.load_jobs_for_orphan_diagnostics(&self.store).await? else {
            return self.promote_stream(job, deadline).await;
        };
        for mut run_job in run_jobs {
            self.promote_stream(&mut run_job, deadline).await?;
        }
        Ok(PromoteResult::default())
    }

    async fn promote_stream(&self, job: &mut PromoteJob, deadline: Time) -> Result<PromoteResult> {
        let store = &self.store;
        let mut parser = RecordParser::default();
        let decisions = store.decisions.load_state().await?;
        let Some(stream) = job.resolve_stream_id(store, &decisions, &mut parser).await? else {
            return Ok(PromoteResult::default());
        };
        let prefetched_ledger = job.prefetched_ledger.take().filter(|stored| *stored.ledger.stream() == stream);
        let load_ledger = async {
            match prefetched_ledger {
                Some(stored_ledger) => Ok(stored_ledger),
                None => store.ledgers().load_ledger(&stream).await,
            }
        };
        let (mut statuses, stored_ledger) =
            futures::try_join!(store.tables().list_stream_statuses(&stream.endpoint_id), load_ledger)?;
        let status = statuses.iter().find(|row| *row.stream == stream).map(|row| row.item.clone()).unwrap_or_default();
        let is_new_stream = status == StreamStatusItem::default();
        if is_new_stream && tables::is_stream_limit_reached(statuses.iter().map(|row| &*row.item.status), &self.limits)
        {
            tracing::warn!("{stream} is not projected, since its machine has reached the limit on streams");
            return Ok(PromoteResult::default());
        }

        let result = if let Some(run_results) = job.compute_results_if_done(&status.writer, &stored_ledger, &decisions)
            && !status.writer.has_pending_alerts
            && job.stream_prefix().is_none()
        {
            PromoteResult { run_results, alerts: Vec::new() }
        } else if is_new_stream
            && job.is_stream_refresh()
            && stored_ledger.ledger.collect_chunk_ids().is_empty()
            && !is_first_promotion_pending(store, &stream, &decisions).await?
        {
            // A merge or an erasure has emptied the stream, so no status can show that the job is done. Without this
            // case, every duplicate of the job would contend for the lease.
            PromoteResult::default()
        } else {
            let removed_at = find_account_removal_time(&statuses, &stream);
            let result = self.update_under_lease(job, stored_ledger, removed_at, deadline, &mut parser).await?;
            statuses = store.tables().list_stream_statuses(&stream.endpoint_id).await?;
            result
        };
        self.sync_account_removals(statuses, deadline).await?;
        Ok(result)
    }

    /// Retires the streams of accounts that the machine no longer has, and restores those of accounts that reappear.
    ///
    /// Every writer ends with this step, so the last of several concurrent writers sees what all of them wrote.
    async fn sync_account_removals(&self, mut statuses: Vec<StatusRow>, deadline: Time) -> Result<()> {
        while let Some(row) = statuses.iter().find(|row| is_account_removal_outdated(&statuses, row)) {
            let stream = (*row.stream).clone();
            let job =
                PromoteJob { requests: vec![PromoteRequest::from_stream(stream.clone())], ..PromoteJob::default() };
            let stored_ledger = self.store.ledgers().load_ledger(&stream).await?;
            let removed_at = find_account_removal_time(&statuses, &stream);
            self.update_under_lease(&job, stored_ledger, removed_at, deadline, &mut RecordParser::default()).await?;
            statuses = self.store.tables().list_stream_statuses(&stream.endpoint_id).await?;
        }
        Ok(())
    }

    async fn update_under_lease(
        &self,
        job: &PromoteJob,
        stored_ledger: StoredLedger,
        account_removed_at: Option<Time>,
        deadline: Time,
        parser: &mut RecordParser,
    ) -> Result<PromoteResult> {
        let store = &self.store;
        let stream = stored_ledger.ledger.stream().clone();
        let lease_expiry = deadline + IN_FLIGHT_WRITE_TIMEOUT * 2;
        let acquired = store.tables.try_acquire_lease(&stream, store.clock.now(), lease_expiry).await?;
        let (lease, initial_status) = acquired.ok_or(Error::Retryable("another writer holds the stream"))?;

        let update = StreamUpdate {
            promoter: self,
            job,
            initial_status: &initial_status,
            stored_ledger,
            account_removed_at,
            deadline,
        };
        let update_result = match compute_remaining_time(store.clock.now(), deadline) {
            Some(timeout) => tokio::time::timeout(timeout, update.run(parser)).await.unwrap_or(Err(DEADLINE_EXCEEDED)),
            None => Err(DEADLINE_EXCEEDED),
        };
        let updated = match update_result {
            Ok(updated) => updated,
            Err(error) => {
                if let Err(error) = lease.abandon(store.clock.now() + IN_FLIGHT_WRITE_TIMEOUT).await {
                    tracing::warn!(%error, "cannot release the lease, so it will expire instead");
                }
                return Err(error);
            }
        };
        lease.commit(updated.status).await?;

        let alerts = match updated.raised_alerts {
            Ok(alerts) => alerts,
            // An immediate retry would fail too. The status has `has_pending_alerts`, so `upkeep` retries later.
            Err(error @ Error::Corrupt { .. }) => {
                tracing::error!("Alerts for {stream} are deferred: {error}");
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        if updated.is_awaiting_late_batches {
            return Err(Error::Retryable("a run is waiting for late batches"));
        }
        Ok(PromoteResult { run_results: RunResult::collect_from_ledger(&updated.ledger, job.chunk_keys()), alerts })
    }
}

/// Returns `None` if `deadline` is not after `now`.
fn compute_remaining_time(Time(now): Time, Time(deadline): Time) -> Option<Duration> {
    Duration::try_from(deadline.duration_since(now)).ok().filter(|remaining| !remaining.is_zero())
}

fn find_account_removal_time(statuses: &[StatusRow], stream: &StreamId) -> Option<Time> {
    tables::find_account_removal_time(statuses.iter().map(|row| &*row.item.status), &stream.uid)
}

/// Returns `false` for a stream that has never been written: its own first writer sets the removal time.
fn is_account_removal_outdated(statuses: &[StatusRow], row: &StatusRow) -> bool {
    row.item.writer.is_written()
        && row.item.status.account_removed_at != find_account_removal_time(statuses, &row.stream)
}
