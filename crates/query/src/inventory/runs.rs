//! Queries about runs that need the ledgers. The runs table has only the runs that sent a summary.

use std::sync::Arc;

use itertools::Itertools;
use skep_shared::{
    Outcome, RunId,
    projection::{RunChange, StreamProjection},
    run::RunKey,
    tables::RunItem,
};
use skep_store::{Error, Result};

use crate::{QueryFilter, QueryService, StreamRow};

const UNFINISHED_OUTCOMES: [Outcome; 2] = [Outcome::Waiting, Outcome::Unfinished];

/// A run, and how it differs from the run before it.
pub struct RunDiff {
    pub run: RunItem,
    pub previous_run_key: Option<RunKey>,
    pub changes: Vec<RunChange>,
}

impl QueryService {
    /// Lists every run of the selected streams, the newest first, and the errors of the ledgers that are corrupt.
    /// `needs_changes` gets each run's index and item, and selects the runs whose changes are computed.
    pub async fn list_run_diffs(
        &self,
        filter: &QueryFilter,
        needs_changes: impl Fn(usize, &RunItem) -> bool,
    ) -> Result<(Vec<StreamRow<RunDiff>>, Vec<Error>)> {
        let mut ledgers = Vec::new();
        let mut corruption_errors = Vec::new();
        for (stream, item) in self.list_statuses(filter).await? {
            match self.store.ledgers().load_valid_ledger(&stream).await {
                Ok(ledger) => ledgers.push((ledger, stream, item.status)),
                Err(error @ Error::Corrupt { .. }) => corruption_errors.push(error),
                Err(error) => return Err(error),
            }
        }

        let decision_state = self.store.decisions.load_state().await?;
        let projections = ledgers.iter().map(|(ledger, stream, status)| StreamRow {
            stream: Arc::clone(stream),
            status: Arc::clone(status),
            decision_state: decision_state.clone(),
            item: StreamProjection::new(ledger),
        });
        let projections = projections.collect_vec();
        let runs = projections
            .iter()
            .flat_map(|projection| projection.item.project_runs().map(move |(run, item)| (projection, run, item)))
            .sorted_by(|(.., left), (.., right)| right.key.cmp(&left.key));

        let mut rows = Vec::new();
        for (run_index, (projection, run, item)) in runs.enumerate() {
            let (previous_run, changes) = if needs_changes(run_index, &item) {
                projection.item.compute_run_changes(run)
            } else {
                Default::default()
            };
            let previous_run_key = previous_run.map(|run| run.key.clone());
            rows.push(projection.with_item(RunDiff { run: item, previous_run_key, changes }));
        }
        Ok((rows, corruption_errors))
    }

    /// Lists the runs that are waiting for records or never sent a summary.
    pub async fn list_unfinished_runs(&self, filter: &QueryFilter) -> Result<Vec<StreamRow<RunItem>>> {
        let mut statuses = self.list_statuses(filter).await?;
        statuses
            .retain(|_, item| UNFINISHED_OUTCOMES.iter().any(|outcome| item.status.newest_runs.contains_key(outcome)));
        let select_unfinished = |projection: &StreamProjection| {
            let items = projection.project_runs().map(|(_, item)| item);
            let unfinished_items = items.filter(|item| UNFINISHED_OUTCOMES.contains(&item.outcome));
            unfinished_items.sorted_by(|left, right| left.key.cmp(&right.key)).collect()
        };
        self.scan_projections(statuses, select_unfinished).await
    }

    /// Finds, in each selected stream, the one run whose id starts with `id_prefix`. If any id equals `id_prefix`, only
    /// those runs are returned.
    pub async fn find_runs_by_id_prefix(&self, filter: &QueryFilter, id_prefix: &str) -> Result<Vec<StreamRow<RunId>>> {
        let find_run_id = |projection: &StreamProjection| {
            Vec::from_iter(projection.ledger().find_run(id_prefix).map(|run| run.key.run_id.clone()))
        };
        let rows = self.scan_projections(self.list_statuses(filter).await?, find_run_id).await?;
        Ok(rows.into_iter().max_set_by_key(|row| *row.item == *id_prefix))
    }
}
