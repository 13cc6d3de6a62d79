//! Reconciles a store that has queues.
//!
//! Listing all of raw in every pass would cost more than the rest of skep. Each pass therefore audits the next slice of
//! the machines, which covers all of them in a day. For an hour after it finds unprojected raw, it audits every machine.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::SignedDuration;
use skep_actions::MaintenanceService;
use skep_promote::QueuePromoteClient;
use skep_query::QueryService;
use skep_store::{
    HealthIssue, PromoteClient, PromoteQueue, Result, Store, keys::RAW_PREFIX, model::health::ReconciliationReport,
    repositories::delivery::OutboxSelection, traits::queues::QueueMonitor,
};
use tokio::time::Instant;

use crate::audit::{AuditTotals, RawAudit, UnprojectedStream};

const PASSES_PER_DAY: usize = 288;
const MIN_ENDPOINTS_PER_PASS: usize = 10;
const MAX_CONCURRENT_READS: usize = 16;

/// A pass starts no machine's audit after this long.
const AUDIT_TIMEOUT: Duration = Duration::from_secs(100);

/// The maximum number of streams that one step of a pass enqueues.
const MAX_PROMOTE_REQUESTS: usize = 20_000;

/// Raw that is being copied in is expected to keep arriving for this long after any was found.
const FULL_AUDIT_WINDOW: SignedDuration = SignedDuration::from_hours(1);

/// A function runs for at most 15 minutes, and a run waits at most as long for its summary.
const OVERDUE_THRESHOLD: SignedDuration = SignedDuration::from_mins(20);

const ALERT_DELIVERY_TIMEOUT: SignedDuration = SignedDuration::from_secs(60);

pub struct Reconciler {
    pub store: Store,
    pub queues: Arc<dyn QueueMonitor>,
    pub promote_queue: Arc<dyn PromoteQueue>,
    /// A client of the promoter that consumes `promote_queue`.
    pub promote_client: Arc<dyn PromoteClient>,
}

impl Reconciler {
    /// Creates a reconciler that waits up to `promote_timeout` for the stack's promoter.
    pub fn new(
        store: Store,
        queues: Arc<dyn QueueMonitor>,
        promote_queue: Arc<dyn PromoteQueue>,
        promote_timeout: Duration,
    ) -> Self {
        let client =
            QueuePromoteClient { store: store.clone(), queue: promote_queue.clone(), timeout: promote_timeout };
        Self { store, queues, promote_queue, promote_client: Arc::new(client) }
    }

    /// Runs one pass, and returns the health issues that remain. A step that fails does not prevent the other steps.
    pub async fn reconcile(&self) -> Result<Vec<HealthIssue>> {
        let query_service = QueryService::new(self.store.clone());
        // Delivery runs concurrently with the audit, so that no alert waits for the audit.
        let (audit_result, mut delivery_result) = futures::join!(
            self.reconcile_raw(&query_service),
            self.store.delivery().drain_outbox_or_fail(OutboxSelection::NotInFlight, ALERT_DELIVERY_TIMEOUT)
        );
        let maintenance = MaintenanceService::new(self.store.clone());
        let decisions_result = maintenance.apply_pending_decisions(&*self.promote_client).await;
        let stale_alert_result = maintenance.raise_stale_endpoint_alert(Default::default()).await;
        if delivery_result.is_ok() {
            // The two previous steps may have raised alerts.
            delivery_result = self
                .store
                .delivery()
                .drain_outbox_or_fail(OutboxSelection::NotInFlightOrOwn, ALERT_DELIVERY_TIMEOUT / 2)
                .await;
        }
        decisions_result?;
        stale_alert_result?;
        delivery_result?;
        audit_result
    }

    /// Like [`Self::reconcile`], but leaves the outbox to the caller, so that no webhook delays the pass.
    pub async fn reconcile_without_delivery(&self) -> Result<Vec<HealthIssue>> {
        let query_service = QueryService::new(self.store.clone());
        let audit_result = self.reconcile_raw(&query_service).await;
        MaintenanceService::new(self.store.clone()).apply_pending_decisions(&*self.promote_client).await?;
        audit_result
    }

    /// Returns the streams under `endpoint_prefixes` that no queued work will project. Does not write to the store.
    pub async fn find_unprojected_streams(&self, endpoint_prefixes: Vec<String>) -> Result<Vec<UnprojectedStream>> {
        let audit = RawAudit::load(&QueryService::new(self.store.clone())).await?;
        Ok(self.audit_endpoints(&audit, endpoint_prefixes, None, AuditTotals::default()).await?.unprojected_streams)
    }

    async fn reconcile_raw(&self, query_service: &QueryService) -> Result<Vec<HealthIssue>> {
        let checked_at = self.store.clock.now();
        let previous = self.store.health().load_reconciliation_report().await?.unwrap_or_default();
        self.store.decisions.check_for_gaps().await?;
        self.store.health().clear_stale_message_failures(&*self.queues).await?;
        let (audit, all_prefixes) =
            futures::try_join!(RawAudit::load(query_service), self.store.objects.list_child_prefixes(RAW_PREFIX))?;
        // While messages are waiting, they may be the previous pass's requests, so none are added.
        let can_enqueue = self.queues.fetch_total_depth().await?.ready_count == 0;
        if can_enqueue {
            let requests = audit.list_catch_up_requests().take(MAX_PROMOTE_REQUESTS).map(|(_, request)| request);
            self.promote_queue.enqueue_requests(requests.collect(), Duration::ZERO).await?;
        }

        let next_prefixes = select_next_endpoints(&all_prefixes, &previous.last_audited_prefix);
        let last_audited_prefix = next_prefixes.last().cloned().unwrap_or_default();
        let unknown_prefixes = all_prefixes.iter().filter(|prefix| !audit.has_endpoint_prefix(prefix)).cloned();
        let due_prefixes: BTreeSet<String> =
            previous.recheck_prefixes.into_iter().chain(next_prefixes).chain(unknown_prefixes).collect();
        let deadline = Some(Instant::now() + AUDIT_TIMEOUT);
        let mut totals = self
            .audit_endpoints(&audit, due_prefixes.iter().cloned().collect(), deadline, AuditTotals::default())
            .await?;

        let has_recent_gap = previous.last_gap_at.is_some_and(|gap_at| checked_at < gap_at + FULL_AUDIT_WINDOW);
        let has_backlog = previous.issues.iter().any(|issue| matches!(issue, HealthIssue::UnprojectedRaw { .. }));
        if (!totals.unprojected_streams.is_empty() || has_recent_gap) && !has_backlog {
            // Raw has been copied in, and more of it may be under any prefix.
            let other_prefixes = all_prefixes.into_iter().filter(|prefix| !due_prefixes.contains(prefix)).collect();
            totals = self.audit_endpoints(&audit, other_prefixes, deadline, totals).await?;
        }

        let has_gap = !totals.unprojected_streams.is_empty();
        let last_gap_at = if has_gap { Some(checked_at) } else { previous.last_gap_at };
        let mut report =
            ReconciliationReport { checked_at, last_audited_prefix, last_gap_at, ..ReconciliationReport::default() };
        self.save_report(&mut report, &totals).await?;
        if can_enqueue && has_gap {
            let remaining = self.promote_and_reaudit(query_service, totals).await?;
            self.save_report(&mut report, &remaining).await?;
        }
        Ok(report.issues)
    }

    /// Promotes the unprojected streams in `totals`, and audits the unreconciled machines again.
    async fn promote_and_reaudit(&self, query_service: &QueryService, totals: AuditTotals) -> Result<AuditTotals> {
        let requests =
            totals.unprojected_streams.iter().take(MAX_PROMOTE_REQUESTS).map(UnprojectedStream::to_promote_request);
        if let Err(error) = self.promote_client.promote_and_wait(requests.collect()).await {
            tracing::warn!(%error, "some raw is still being projected");
        }
        let audit = RawAudit::load(query_service).await?;
        let deadline = Some(Instant::now() + AUDIT_TIMEOUT / 2);
        let remaining = AuditTotals { deferred_prefixes: totals.deferred_prefixes, ..AuditTotals::default() };
        self.audit_endpoints(&audit, Vec::from_iter(totals.recheck_prefixes), deadline, remaining).await
    }

    /// Adds the results of `endpoint_prefixes` to `totals`. Machines that are reached after `deadline` are deferred.
    async fn audit_endpoints(
        &self,
        audit: &RawAudit,
        endpoint_prefixes: Vec<String>,
        deadline: Option<Instant>,
        mut totals: AuditTotals,
    ) -> Result<AuditTotals> {
        let audits = stream::iter(endpoint_prefixes).map(|prefix| async move {
            let is_past_deadline = deadline.is_some_and(|deadline| Instant::now() > deadline);
            let result = if is_past_deadline { None } else { Some(audit.audit_endpoint(&prefix).await?) };
            Result::Ok((prefix, result))
        });
        let mut audits = audits.buffered(MAX_CONCURRENT_READS);
        while let Some((prefix, result)) = audits.try_next().await? {
            match result {
                Some(result) => totals.add_result(prefix, result),
                None => totals.deferred_prefixes.push(prefix),
            }
        }
        // If the queues are not empty, a recent chunk may have a request in them, so only overdue streams count.
        let depth = self.queues.fetch_total_depth().await?;
        if depth.ready_count + depth.in_flight_or_delayed_count > 0 {
            let checks = stream::iter(totals.unprojected_streams)
                .map(|stream| async { Result::Ok(self.is_overdue(&stream).await?.then_some(stream)) });
            totals.unprojected_streams =
                checks.buffered(MAX_CONCURRENT_READS).try_filter_map(futures::future::ok).try_collect().await?;
        }
        Ok(totals)
    }

    async fn is_overdue(&self, stream: &UnprojectedStream) -> Result<bool> {
        match self.store.raw().load_chunk(&stream.example_key).await {
            Ok(Some(chunk)) => Ok(chunk.ingest_ts + OVERDUE_THRESHOLD < self.store.clock.now()),
            Ok(None) => Ok(true),
            Err(error) if error.is_unreadable() => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Sets the issues and the recheck prefixes of `report` from `totals` and the stuck uploads, and saves it.
    async fn save_report(&self, report: &mut ReconciliationReport, totals: &AuditTotals) -> Result<()> {
        let stuck_uploads = self.queues.list_uploads_before(self.store.clock.now() + -OVERDUE_THRESHOLD).await?;
        report.issues = Vec::from_iter(totals.build_misplaced_issue());
        if let Some(example) = stuck_uploads.first() {
            report
                .issues
                .push(HealthIssue::StuckUploads { count: stuck_uploads.len() as u64, example: example.clone() });
        }
        let first_unprojected_prefix = totals.unprojected_streams.first().map(|stream| &*stream.prefix);
        if let Some(example) = first_unprojected_prefix.or(totals.deferred_prefixes.first().map(String::as_str)) {
            let count = totals.unprojected_streams.len() + totals.deferred_prefixes.len();
            report.issues.push(HealthIssue::UnprojectedRaw { count: count as u64, example: example.into() });
        }
        report.recheck_prefixes = totals.recheck_prefixes.iter().chain(&totals.deferred_prefixes).cloned().collect();
        self.store.health().save_reconciliation_report(report).await
    }
}

/// Returns one pass's share of `sorted_prefixes`, starting after `last_audited_prefix` and wrapping around.
fn select_next_endpoints(sorted_prefixes: &[String], last_audited_prefix: &str) -> Vec<String> {
    let start = sorted_prefixes.partition_point(|prefix| prefix.as_str() <= last_audited_prefix);
    let count = sorted_prefixes.len().div_ceil(PASSES_PER_DAY).max(MIN_ENDPOINTS_PER_PASS);
    sorted_prefixes[start..].iter().chain(&sorted_prefixes[..start]).take(count).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_of_one_day_cover_every_machine_from_any_start() {
        for machine_count in [1, 11, 3000] {
            let prefixes: Vec<_> = (0..machine_count).map(|index| format!("{index:04}/")).collect();
            let mut audited = vec!["0005".to_owned()];
            for _ in 0..PASSES_PER_DAY {
                audited.extend(select_next_endpoints(&prefixes, &audited[audited.len() - 1]));
            }
            assert_eq!(BTreeSet::from_iter(&audited[1..]), BTreeSet::from_iter(&prefixes));
        }
    }
}
