//! Compares a stream's table rows with those that raw and the decisions imply. Nothing here writes to the store.
//!
//! The stream is projected again from exactly the chunks and decisions that its stored ledger contains, so concurrent
//! ingestion and decisions do not affect the result. Whether the store is up to date is a separate check.

use std::{collections::BTreeSet, pin::pin, time::Duration};

use futures::{Stream, TryStreamExt};
use skep_shared::{
    ledger::{ExcludedChunk, Ledger},
    naming::NameIndexEntry,
    projection::StreamProjection,
    record::RecordParser,
    tables::{RowDiff, StreamStatusItem, Table, TableRow, key},
};
use skep_store::{Error, Result, Store, keys};
use strum::VariantArray;

use crate::{evaluate::OrphanDiagnosticsLookup, job::PromoteJob, promoter::Promoter, table_writer};

/// The number of attempts to verify a stream that is being written.
const MAX_ATTEMPTS: usize = 40;
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// The state of the store before any stream was verified.
pub struct VerifyBaseline {
    /// The number of the last decision that was known to be applied.
    pub applied_position: u64,
    pub name_index: foldhash::HashSet<NameIndexEntry>,
}

impl VerifyBaseline {
    pub async fn load(store: &Store) -> Result<Self> {
        let (progress, names) = futures::try_join!(store.decisions.load_progress(), store.tables.list_names(None))?;
        Ok(Self { applied_position: progress.applied_position, name_index: names.into_iter().collect() })
    }
}

#[derive(Debug, PartialEq)]
pub enum VerifyOutcome {
    /// The list is empty if the stream is consistent.
    Checked(Vec<Discrepancy>),
    /// A writer was updating the stream during every attempt.
    StillUpdating,
}

#[derive(Debug, PartialEq)]
pub struct Discrepancy {
    pub endpoint_id: String,
    /// A table name, or the top-level prefix of an object.
    pub location: &'static str,
    pub key: String,
    pub kind: DiscrepancyKind,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::Display)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum DiscrepancyKind {
    Missing,
    Different,
    Unexpected,
    #[strum(serialize = "damaged")]
    Corrupt,
    #[strum(serialize = "not_derived")]
    NotProjected,
}

impl Promoter {
    /// Verifies the stream of `job`.
    pub async fn verify_stream(&self, job: &mut PromoteJob, baseline: &VerifyBaseline) -> Result<VerifyOutcome> {
        let store = &self.store;
        let mut parser = RecordParser::default();
        let decisions = store.decisions.load_state().await?;
        let stream = match job.resolve_stream_id(store, &decisions, &mut parser).await {
            Ok(Some(stream)) => stream,
            Ok(None) => return Ok(VerifyOutcome::Checked(Vec::new())),
            Err(Error::Corrupt { resource, .. }) => {
                let discrepancy = Discrepancy {
                    endpoint_id: String::new(),
                    location: "raw",
                    key: resource,
                    kind: DiscrepancyKind::Corrupt,
                };
                return Ok(VerifyOutcome::Checked(vec![discrepancy]));
            }
            Err(error) => return Err(error),
        };
        let mut expected_ledger = Ledger::new(stream.clone(), Default::default());
        for _ in 0..MAX_ATTEMPTS {
            let status = store.tables().load_stream_status(&stream).await?;
            if !status.writer.is_updating() {
                let discrepancies =
                    self.find_discrepancies(job, &status, &mut expected_ledger, baseline, &mut parser).await?;
                // If the status has changed, a concurrent writer may have caused the discrepancies.
                if discrepancies.is_empty() || store.tables().load_stream_status(&stream).await? == status {
                    return Ok(VerifyOutcome::Checked(discrepancies));
                }
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
        Ok(VerifyOutcome::StillUpdating)
    }

    /// Makes one attempt. `expected_ledger` retains the runs that earlier attempts evaluated.
    async fn find_discrepancies(
        &self,
        job: &PromoteJob,
        status: &StreamStatusItem,
        expected_ledger: &mut Ledger,
        baseline: &VerifyBaseline,
        parser: &mut RecordParser,
    ) -> Result<Vec<Discrepancy>> {
        let store = &self.store;
        let stream = expected_ledger.stream().clone();
        let stored = store.ledgers().load_ledger(&stream).await?;
        let decisions = store.decisions.load_state().await?;
        let mut discrepancies = Vec::new();
        let mut add_discrepancy = |location, key, kind| {
            discrepancies.push(Discrepancy { endpoint_id: stream.endpoint_id.to_string(), location, key, kind });
        };

        let is_materialized = stored.is_materialized_in(&status.writer);
        if status.writer.is_written() && !is_materialized {
            let kind = if stored.is_valid { DiscrepancyKind::Different } else { DiscrepancyKind::Corrupt };
            add_discrepancy("ledgers", keys::format_ledger_key(&stream), kind);
        }

        let may_have_unapplied_decisions = is_materialized && decisions.position > baseline.applied_position;
        let overrides = if may_have_unapplied_decisions {
            stored.ledger.overrides().clone()
        } else {
            decisions.compute_overrides(&stream)
        };
        expected_ledger.apply_overrides(overrides);
        expected_ledger.account_removed_at = stored.ledger.account_removed_at;
        let mut runs = self.list_raw_runs(expected_ledger, None).await?;
        let is_ledger_lost = !stored.is_valid && status.writer.is_written();
        if !is_ledger_lost {
            let ledger_chunk_ids = stored.ledger.collect_chunk_ids();
            for keys in runs.values_mut() {
                keys.retain(|key| ledger_chunk_ids.contains(&key.id()));
            }
        }
        let orphan_lookup = OrphanDiagnosticsLookup::KnownToLedger(&stored.ledger);
        self.evaluate_runs(job, runs, expected_ledger, &stored.ledger, orphan_lookup, parser).await?;
        for excluded_chunk in expected_ledger.excluded_chunks.values() {
            if let ExcludedChunk::Corrupt { key } = excluded_chunk {
                add_discrepancy("raw", key.to_string(), DiscrepancyKind::Corrupt);
            }
        }

        let projection = StreamProjection::new(expected_ledger).with_last_seen_mode(status.writer.last_seen_mode);
        for &table in Table::VARIANTS {
            // A table that the backend does not store is computed from the ledger, which must then be materialized.
            let is_readable = is_materialized || store.tables.is_table_stored(table);
            if table == Table::Endpoints || !is_readable {
                continue;
            }
            let stored_rows = store.stream_rows().query_stream_rows(table, &stream, &[]);
            for (key, kind) in compare_rows(|| projection.project_rows(table), stored_rows).await? {
                add_discrepancy(table.into_str(), key, kind);
            }
        }
        for entry in find_missing_name_entries(store, &projection, baseline).await? {
            add_discrepancy(
                "inventory_names",
                format!("{}#{}", entry.search_key, entry.index_name),
                DiscrepancyKind::Missing,
            );
        }
        if *status.status != projection.compute_status() {
            add_discrepancy(
                Table::Endpoints.into_str(),
                key::format_sort_key(&stream, &[]),
                DiscrepancyKind::Different,
            );
        }
        Ok(discrepancies)
    }
}

async fn find_missing_name_entries(
    store: &Store,
    projection: &StreamProjection<'_>,
    baseline: &VerifyBaseline,
) -> Result<BTreeSet<NameIndexEntry>> {
    let mut entries: BTreeSet<_> = table_writer::list_ecosystem_name_entries(projection).collect();
    for package in projection.project_packages() {
        package.collect_name_index_entries(&mut entries);
    }
    entries.retain(|entry| !baseline.name_index.contains(entry));
    if !entries.is_empty() {
        // The entries may have been added after `baseline` was loaded.
        let latest = VerifyBaseline::load(store).await?;
        entries.retain(|entry| !latest.name_index.contains(entry));
    }
    Ok(entries)
}

/// Returns the keys of the different and unexpected rows in stored order, followed by the sorted keys of missing rows.
async fn compare_rows<Rows: Iterator<Item = TableRow>>(
    list_expected_rows: impl Fn() -> Rows,
    stored_rows: impl Stream<Item = Result<TableRow>>,
) -> Result<Vec<(String, DiscrepancyKind)>> {
    // The diff runs from the expected rows to the stored rows, so that the stored rows can be streamed. Its obsolete
    // keys are therefore the missing rows.
    let mut diff = RowDiff::default();
    diff.extend(list_expected_rows());
    let mut discrepancies = Vec::new();
    let mut stored_rows = pin!(stored_rows);
    while let Some(row) = stored_rows.try_next().await? {
        if diff.mark_expected(&row) {
            discrepancies.push((row.key, DiscrepancyKind::Unexpected));
        }
    }
    if !discrepancies.is_empty() {
        let expected_keys: foldhash::HashSet<String> = list_expected_rows().map(|row| row.key).collect();
        for (key, kind) in &mut discrepancies {
            if expected_keys.contains(key) {
                *kind = DiscrepancyKind::Different;
            }
        }
    }
    discrepancies.extend(diff.into_obsolete_keys().into_iter().map(|key| (key, DiscrepancyKind::Missing)));
    Ok(discrepancies)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use skep_shared::{
        State, StreamId, Time,
        record::FindingRecord,
        tables::{FindingItem, SeenTimes},
    };

    use super::{DiscrepancyKind::*, *};

    fn build_row(&(key, evidence): &(&str, &str)) -> TableRow {
        let stream = StreamId { endpoint_id: "dev-1".into(), profile: "project".into(), uid: "501".into() };
        let finding = FindingRecord { evidence: evidence.into(), ..FindingRecord::default() }.into();
        let seen = SeenTimes { first_seen: Time::default(), seen_by_outcomes: Vec::new(), last_seen: None };
        let item = FindingItem { location: Arc::default(), finding, state: State::Present, seen, last_run: None };
        TableRow { stream: stream.into(), key: key.into(), item: item.into() }
    }

    /// Each row is a key and a value.
    async fn compare(expected: &[(&str, &str)], stored: &[(&str, &str)]) -> Vec<(String, DiscrepancyKind)> {
        let stored_rows = futures::stream::iter(stored.iter().map(build_row).map(Ok));
        compare_rows(|| expected.iter().map(build_row), stored_rows).await.unwrap()
    }

    #[tokio::test]
    async fn equal_rows_have_no_discrepancies() {
        assert_eq!(compare(&[("b", "2"), ("a", "1")], &[("a", "1"), ("b", "2")]).await, []);
    }

    #[tokio::test]
    async fn stored_mismatches_precede_sorted_missing_rows() {
        let discrepancies = compare(&[("b", "1"), ("a", "1"), ("d", "1")], &[("c", "1"), ("d", "2")]).await;
        let expected = [("c", Unexpected), ("d", Different), ("a", Missing), ("b", Missing)];
        assert_eq!(discrepancies, expected.map(|(key, kind)| (key.to_owned(), kind)));
    }

    #[tokio::test]
    async fn row_after_the_last_expected_row_is_unexpected() {
        assert_eq!(compare(&[("a", "1")], &[("a", "1"), ("b", "1")]).await, [("b".into(), Unexpected)]);
    }
}
