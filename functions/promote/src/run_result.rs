//! The result of evaluating one run, as reported to the sender and in the log.

use std::collections::BTreeMap;

use skep_shared::{Outcome, RunId, StreamId, ledger::Ledger, run};
use skep_store::keys::ChunkKey;

#[derive(Clone, Debug, PartialEq)]
pub struct RunResult {
    pub stream: StreamId,
    pub run_id: RunId,
    pub outcome: Outcome,
    /// The reason that the run was not promoted, if it was not.
    pub reason: Option<String>,
    pub id_mismatch_count: u64,
    /// Of two results for one run, the one with the higher count is the more recent.
    pub chunk_count: usize,
}

impl RunResult {
    pub fn log(&self) {
        tracing::info!(
            endpoint_id = &*self.stream.endpoint_id,
            profile = &*self.stream.profile,
            run_id = &*self.run_id,
            outcome = self.outcome.into_str(),
            reason = self.reason,
            "evaluated"
        );
    }

    /// Returns the results of the runs in `ledger` that contain any of `keys`, oldest first.
    pub(crate) fn collect_from_ledger<'a>(ledger: &Ledger, keys: impl Iterator<Item = &'a ChunkKey>) -> Vec<Self> {
        let runs_by_chunk = ledger.index_runs_by_chunk();
        let runs: BTreeMap<_, _> =
            keys.filter_map(|key| runs_by_chunk.get(&key.id())).map(|run| (&run.key, run)).collect();
        let results = runs.into_values().map(|run| Self {
            stream: ledger.stream().clone(),
            run_id: run.key.run_id.clone(),
            outcome: run.outcome(),
            reason: run::format_not_promoted_reason(run.outcome(), run.summary.as_ref(), run.ingested_package_count),
            id_mismatch_count: run.id_mismatch_count,
            chunk_count: run.chunk_ids.len(),
        });
        results.collect()
    }
}
