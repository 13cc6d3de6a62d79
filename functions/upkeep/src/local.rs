//! Reconciles a store in a local directory, where journals take the place of queues.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use skep_actions::MaintenanceService;
use skep_query::QueryService;
use skep_store::{
    Error, HealthCheck, PromoteClient, PromoteRequest, Result,
    backends::local::{ConsistencyCheck, LocalBackend, ProcessLock, RawChangeScan},
};

use crate::audit::{AuditTotals, RawAudit, UnprojectedStream};

const MAX_CONCURRENT_AUDITS: usize = 4;

/// Finishes the work of killed commands, projects raw that is in no journal, and applies pending decisions.
///
/// A job that fails stays in the journal, where every query reports it, and does not block other jobs.
pub async fn reconcile_local_store(
    backend: &LocalBackend,
    promote_client: &dyn PromoteClient,
    check: ConsistencyCheck,
) -> Result<()> {
    // Other commands wait for this lock before they read, so none answers from tables that are about to be repaired.
    let _lock_guard = backend.acquire_lock(ProcessLock::Reconciling).await?;
    let query_service = QueryService::new(backend.store.clone());
    let maintenance = MaintenanceService::new(backend.store.clone());
    backend.store.decisions.load_state().await?;
    ignore_recoverable_error(promote_client.promote_and_wait(backend.journal.adopt_orphan_journals()?).await)?;
    ignore_recoverable_error(finish_erasures(backend, &maintenance, promote_client).await)?;

    if let Some(mut change_scan) = backend.scan_raw_changes(check).await? {
        let requests = audit_changed_endpoints(backend, &query_service, &mut change_scan).await?;
        let is_consistent = requests.is_empty();
        if !is_consistent {
            backend.journal.record_requests(requests.clone())?;
            ignore_recoverable_error(promote_client.promote_and_wait(requests).await)?;
        }
        if let Err(error) = change_scan.save_cache(is_consistent).await {
            tracing::debug!(%error, "cannot save the scan cache, so raw will be scanned again");
        }
    }
    ignore_recoverable_error(maintenance.apply_pending_decisions(promote_client).await)
}

async fn finish_erasures(
    backend: &LocalBackend,
    maintenance: &MaintenanceService,
    promote_client: &dyn PromoteClient,
) -> Result<()> {
    if backend.store.erasure().list_pending_erasures().await?.is_empty() {
        return Ok(());
    }
    let Some(_lock_guard) = backend.try_acquire_lock(ProcessLock::Erasing)? else { return Ok(()) };
    // The previous holder of the lock may have finished some erasures, so they are listed again.
    for erasure in backend.store.erasure().list_pending_erasures().await? {
        let decision_number = maintenance.execute_erasure(&erasure, promote_client, backend).await?;
        tracing::warn!("Finished the erasure that decision {decision_number} began.");
    }
    Ok(())
}

/// Audits the machines whose raw has changed, and returns the promote requests that no journal contains yet.
async fn audit_changed_endpoints(
    backend: &LocalBackend,
    query_service: &QueryService,
    change_scan: &mut RawChangeScan,
) -> Result<Vec<PromoteRequest>> {
    let changed_prefixes = change_scan.list_changed_prefixes();
    if changed_prefixes.is_empty() {
        backend.store.health().record_health_check(HealthCheck::RawChangeScan, None).await?;
        return Ok(Vec::new());
    }
    let audit = &RawAudit::load(query_service).await?;
    let audits = stream::iter(changed_prefixes).map(|prefix| async move {
        let result = audit.audit_endpoint(&prefix).await?;
        Result::Ok((prefix, result))
    });
    let results: Vec<_> = audits.buffer_unordered(MAX_CONCURRENT_AUDITS).try_collect().await?;
    let mut totals = AuditTotals::default();
    for (prefix, result) in results {
        if result.is_reconciled() {
            change_scan.mark_reconciled(&prefix, &result.complete_run_prefixes);
        }
        totals.add_result(prefix, result);
    }
    backend.store.health().record_health_check(HealthCheck::RawChangeScan, totals.build_misplaced_issue()).await?;

    // A request in a journal is left to the process that owns the journal, and every query waits for that process.
    let journaled_requests: BTreeSet<PromoteRequest> = backend.journal.list_all_requests()?.into_iter().collect();
    let busy_prefixes: BTreeSet<String> = journaled_requests.iter().map(PromoteRequest::endpoint_prefix).collect();
    let is_journaled = |stream: &UnprojectedStream| {
        let request = stream.to_promote_request();
        if journaled_requests.contains(&request) {
            return true;
        }
        busy_prefixes.contains(&request.endpoint_prefix())
            && PromoteRequest::from_chunk_keys(stream.missing_chunks.iter().cloned())
                .iter()
                .all(|chunk_request| journaled_requests.contains(chunk_request))
    };
    let catch_up_requests = audit
        .list_catch_up_requests()
        .filter(|(prefix, _)| !busy_prefixes.contains(prefix))
        .map(|(_, request)| request);
    let unjournaled_streams = totals.unprojected_streams.iter().filter(|stream| !is_journaled(stream));
    Ok(catch_up_requests.chain(unjournaled_streams.map(UnprojectedStream::to_promote_request)).collect())
}

/// Propagates only [`Error::UnsupportedVersion`], because a store of a newer format must not be read. Any other failure
/// is already recorded in the store, where queries report it.
fn ignore_recoverable_error<T>(result: Result<T>) -> Result<()> {
    match result {
        Ok(_) => {}
        Err(error @ Error::UnsupportedVersion { .. }) => return Err(error),
        Err(error) => tracing::warn!("The store is not up to date, so what follows may be incomplete: {error}"),
    }
    Ok(())
}
