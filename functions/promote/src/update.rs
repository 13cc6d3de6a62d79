//! One update of a stream, under its lease: build the ledger, save it, write the row diff, and raise alerts.
//!
//! The ledger is saved before any row is written. The caller commits the resulting status.

use std::collections::BTreeSet;

use skep_actions::MaintenanceService;
use skep_shared::{
    Time,
    decision::DecisionState,
    ledger::{ExcludedChunk, Ledger},
    projection,
    projection::StreamProjection,
    record::RecordParser,
    run::{ChunkId, Run},
    tables::{PROJECTION_VERSION, PackageItem, RowDiff, StreamStatusItem, Table, TableRow, WriterState},
};
use skep_store::{Result, model::alerts::OutboxEntry, repositories::ledgers::StoredLedger};

use crate::{
    deadline::check_deadline,
    evaluate::{EvaluationResult, OrphanDiagnosticsLookup},
    job::PromoteJob,
    promoter::Promoter,
    table_writer,
    update_mode::StreamUpdateMode,
};

pub(crate) struct StreamUpdateResult {
    /// `None` if the stream has no raw.
    pub status: Option<StreamStatusItem>,
    pub ledger: Ledger,
    pub is_awaiting_late_batches: bool,
    /// The alerts that were raised, or the error that left them pending.
    pub raised_alerts: Result<Vec<OutboxEntry>>,
}

/// The inputs of one update.
pub(crate) struct StreamUpdate<'a> {
    pub promoter: &'a Promoter,
    pub job: &'a PromoteJob,
    /// The stream status just before the lease was acquired.
    pub initial_status: &'a StreamStatusItem,
    pub stored_ledger: StoredLedger,
    pub account_removed_at: Option<Time>,
    pub deadline: Time,
}

impl StreamUpdate<'_> {
    pub async fn run(mut self, parser: &mut RecordParser) -> Result<StreamUpdateResult> {
        let store = &self.promoter.store;
        let last_seen_mode = self.promoter.last_seen_mode;
        let initial_writer = &self.initial_status.writer;
        let stream = self.stored_ledger.ledger.stream().clone();
        if !self.stored_ledger.is_materialized_in(initial_writer) {
            // The ledger was loaded before the lease was acquired, and another writer may have replaced it since.
            self.stored_ledger = store.ledgers().load_ledger(&stream).await?;
        }
        let mode =
            StreamUpdateMode::select(&self.stored_ledger, initial_writer, self.job.rebuild_token(), last_seen_mode);
        let decisions = store.decisions.load_state().await?;
        let (ledger, evaluation) = self.build_ledger(mode, &decisions, parser).await?;

        let maintenance = MaintenanceService::new(store.clone());
        if self.is_missing_alerted_rows().await? {
            maintenance.seed_stream_alerts(self.select_alerted_runs(&ledger)).await?;
        }
        let previous_ledger = &self.stored_ledger.ledger;
        let mut old_projection = StreamProjection::new(previous_ledger).with_last_seen_mode(last_seen_mode);
        let mut new_projection = StreamProjection::new(&ledger).with_last_seen_mode(last_seen_mode);
        let alerts_only_on_changes = mode == StreamUpdateMode::Incremental && !initial_writer.has_pending_alerts;
        if alerts_only_on_changes {
            projection::prune_unchanged(&mut old_projection, &mut new_projection);
        }

        let has_scan_changes =
            evaluation.has_ledger_changes || ledger.account_removed_at != previous_ledger.account_removed_at;
        let is_ledger_unchanged =
            mode.extends_stored_ledger() && !has_scan_changes && ledger.overrides() == previous_ledger.overrides();
        check_deadline(store, self.deadline)?;
        let ledger_version = match &self.stored_ledger.version {
            Some(version) if is_ledger_unchanged => version.clone(),
            // An erased stream must have no remaining object, so no empty ledger is created.
            None if ledger.collect_chunk_ids().is_empty() => Default::default(),
            version => store.ledgers().save_ledger(&ledger, version.as_deref()).await?,
        };
        let stored_projection = (mode == StreamUpdateMode::Incremental).then_some(&old_projection);
        let has_package_changes =
            table_writer::write_diff(store, &stream, stored_projection, &new_projection, self.deadline).await?;

        let chunk_ids = ledger.collect_chunk_ids();
        let has_raw = !chunk_ids.is_empty();
        let mut status = StreamStatusItem {
            status: new_projection.compute_status().into(),
            writer: WriterState {
                is_dirty: false,
                projection_version: PROJECTION_VERSION,
                ledger_version,
                chunk_checksum: ChunkId::compute_checksum(chunk_ids),
                last_seen_mode,
                decision_position: decisions.position,
                has_pending_alerts: false,
                rebuild_token: self.job.rebuild_token().unwrap_or(&initial_writer.rebuild_token).clone(),
            },
        };
        // If only a decision changed the rows, the process that applies the decision raises one alert for all its machines.
        let raised_alerts = if !alerts_only_on_changes || (has_scan_changes && has_package_changes) {
            let packages = list_changed_packages(alerts_only_on_changes.then_some(&old_projection), &new_projection);
            maintenance.raise_scan_alerts(&stream, &status, packages).await
        } else {
            Ok(Vec::new())
        };
        status.writer.has_pending_alerts = raised_alerts.is_err();
        if has_raw && raised_alerts.is_ok() && (!initial_writer.is_written() || initial_writer.has_pending_alerts) {
            store.ledgers().mark_stream_evaluated(&stream).await?;
        }
        drop(new_projection);
        Ok(StreamUpdateResult {
            status: has_raw.then_some(status),
            ledger,
            is_awaiting_late_batches: evaluation.is_awaiting_late_batches,
            raised_alerts,
        })
    }

    /// Builds the new ledger from the stored ledger, raw and `decisions`.
    async fn build_ledger(
        &self,
        mode: StreamUpdateMode,
        decisions: &DecisionState,
        parser: &mut RecordParser,
    ) -> Result<(Ledger, EvaluationResult)> {
        let job = self.job;
        let previous_ledger = &self.stored_ledger.ledger;
        let overrides = decisions.compute_overrides(previous_ledger.stream());
        let keeps_sources = previous_ledger.overrides().source_endpoint_ids.is_subset(&overrides.source_endpoint_ids);
        let mut ledger = if mode.extends_stored_ledger() {
            previous_ledger.clone()
        } else {
            Ledger::new(previous_ledger.stream().clone(), overrides.clone())
        };
        ledger.apply_overrides(overrides);
        ledger.account_removed_at = self.account_removed_at;

        // After a reassignment all runs are listed, even if the sources are unchanged: in the meantime, the stream's runs may
        // have been assigned to another machine.
        let lists_only_requested_runs = mode == StreamUpdateMode::Incremental
            && !job.is_catch_up()
            && self.initial_status.writer.decision_position >= decisions.devices.last_reassignment_number;
        let run_segments = lists_only_requested_runs.then(|| {
            let ledger_chunk_ids = ledger.collect_chunk_ids();
            job.chunk_keys()
                .filter(|key| !ledger_chunk_ids.contains(&key.id()) || job.orphan_diagnostics_key.is_some())
                .map(|key| key.run_segment())
                .collect()
        });
        let runs = self.promoter.list_raw_runs(&ledger, run_segments).await?;
        let raw_chunk_ids: BTreeSet<ChunkId> = runs.values().flatten().map(|key| key.id()).collect();
        let mut evaluation = self
            .promoter
            .evaluate_runs(job, runs, &mut ledger, previous_ledger, OrphanDiagnosticsLookup::All, parser)
            .await?;

        if !lists_only_requested_runs {
            // A corrupt chunk that has been deleted from raw is no longer reported.
            let excluded_count = ledger.excluded_chunks.len();
            ledger.excluded_chunks.retain(|chunk_id, reason| {
                raw_chunk_ids.contains(chunk_id) || !matches!(reason, ExcludedChunk::Corrupt { .. })
            });
            evaluation.has_ledger_changes |= ledger.excluded_chunks.len() < excluded_count;
        }
        if mode == StreamUpdateMode::Outdated && job.rebuild_token().is_none() && keeps_sources {
            // An upgrade keeps the runs whose raw has been deleted.
            for run in previous_ledger.runs() {
                if run.chunk_ids.iter().any(|chunk_id| !raw_chunk_ids.contains(chunk_id)) {
                    ledger.insert_run(run.clone(), previous_ledger.list_run_observations(run), None);
                }
            }
        }
        Ok((ledger, evaluation))
    }

    /// Returns `true` if alerts were raised for the stream's earlier runs, but the store may have no record of their rows.
    ///
    /// Release 0.3.0 kept no such record, and a store that has lost its tables has usually lost the record too.
    async fn is_missing_alerted_rows(&self) -> Result<bool> {
        let writer = &self.initial_status.writer;
        if !writer.is_written() {
            return self.promoter.store.ledgers().is_stream_evaluated(self.stored_ledger.ledger.stream()).await;
        }
        // A writer that replaced the ledger and then crashed has already recorded the rows, and may have added runs.
        let is_ledger_replaced = writer.is_dirty
            && self.stored_ledger.version.as_ref().is_some_and(|version| *version != writer.ledger_version);
        Ok(writer.predates_alerted_rows() && !writer.has_pending_alerts && !is_ledger_replaced)
    }

    /// Returns `ledger` with only the runs whose alerts have been raised, as far as the stored ledger, the stream status and
    /// the job's requests show.
    fn select_alerted_runs(&self, ledger: &Ledger) -> Ledger {
        let StreamStatusItem { status, writer } = self.initial_status;
        let requested_chunk_ids: BTreeSet<ChunkId> = self.job.chunk_keys().map(|key| key.id()).collect();
        // A chunk that was excluded as corrupt is in no run, and its rows have had no alert.
        let stored_chunk_ids: BTreeSet<&ChunkId> =
            self.stored_ledger.ledger.runs().flat_map(|run| &run.chunk_ids).collect();
        let is_new = |run: &&Run| {
            if self.stored_ledger.is_valid && run.chunk_ids.iter().any(|chunk_id| !stored_chunk_ids.contains(chunk_id))
            {
                true
            } else if writer.is_written() {
                status.newest_runs.get(&run.outcome()) < Some(&run.key)
                    || status.last_ingested_at.is_some_and(|last_ingested_at| last_ingested_at < run.ingested_at)
            } else {
                run.chunk_ids.iter().any(|chunk_id| requested_chunk_ids.contains(chunk_id))
            }
        };
        let mut alerted_ledger = ledger.clone();
        for run in ledger.runs().filter(is_new) {
            alerted_ledger.remove_run(&run.key.run_id);
        }
        alerted_ledger
    }
}

/// Lists the package rows of `new` that are not in `old`. Nothing is projected until the iterator is advanced.
fn list_changed_packages<'a>(
    old: Option<&'a StreamProjection>,
    new: &'a StreamProjection,
) -> impl Iterator<Item = TableRow<PackageItem>> + Send + 'a {
    let changed = std::iter::once_with(move || {
        let mut diff = RowDiff::default();
        diff.extend(old.into_iter().flat_map(|old| old.project_rows(Table::Packages)));
        new.project_rows(Table::Packages).filter(move |row| diff.mark_expected(row))
    });
    changed.flatten().filter_map(TableRow::into_typed)
}
