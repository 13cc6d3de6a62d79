//! Checks whether another process has finished a job. Nothing here writes to the store.

use skep_shared::{
    StreamId, decision::DecisionState, limits::INGEST_LIMITS, record::RecordParser, tables, tables::StreamStatusItem,
};
use skep_store::{Result, Store, keys};

use crate::{job::PromoteJob, run_result::RunResult};

impl PromoteJob {
    /// Returns the results of the job's runs, or `None` if no promoter has finished the job yet.
    pub async fn poll_results(&mut self, store: &Store) -> Result<Option<Vec<RunResult>>> {
        let Some(run_jobs) = self.load_jobs_for_orphan_diagnostics(store).await? else {
            return self.poll_stream_results(store).await;
        };
        for mut run_job in run_jobs {
            if run_job.poll_stream_results(store).await?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(Vec::new()))
    }

    async fn poll_stream_results(&mut self, store: &Store) -> Result<Option<Vec<RunResult>>> {
        let decisions = store.decisions.load_state().await?;
        let Some(stream) = self.resolve_stream_id(store, &decisions, &mut RecordParser::default()).await? else {
            // A merge leaves prefixes without chunks, and a job for such a prefix has nothing to evaluate.
            let has_no_chunks = self.chunk_keys().next().is_none();
            return Ok(has_no_chunks.then(Vec::new));
        };
        let status = store.tables().load_stream_status(&stream).await?;
        if status == StreamStatusItem::default() {
            let is_pending = is_first_promotion_pending(store, &stream, &decisions).await?;
            return Ok(if is_pending { None } else { Some(Vec::new()) });
        }
        if status.writer.is_dirty {
            return Ok(None);
        }
        let stored_ledger = store.ledgers().load_ledger(&stream).await?;
        if let Some(prefix) = self.stream_prefix()
            && self.rebuild_token().is_none()
        {
            let ledger_chunk_ids = stored_ledger.ledger.collect_chunk_ids();
            if store.raw().list_chunk_keys(prefix).await?.iter().any(|key| !ledger_chunk_ids.contains(&key.id())) {
                return Ok(None);
            }
        }
        Ok(self.compute_results_if_done(&status.writer, &stored_ledger, &decisions))
    }
}

/// Returns `true` if `stream`, which has no status, will get one. It will not if it has no runs, or if its machine has
/// reached the stream limit.
pub(crate) async fn is_first_promotion_pending(
    store: &Store,
    stream: &StreamId,
    decisions: &DecisionState,
) -> Result<bool> {
    let statuses = store.tables().list_stream_statuses(&stream.endpoint_id).await?;
    if tables::is_stream_limit_reached(statuses.iter().map(|row| &*row.item.status), &INGEST_LIMITS) {
        return Ok(false);
    }
    let source_endpoint_ids = decisions.devices.inventory.list_source_endpoint_ids(&stream.endpoint_id);
    for prefix in keys::format_source_prefixes(stream, &source_endpoint_ids) {
        if !store.objects.list_child_prefixes(&prefix).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
