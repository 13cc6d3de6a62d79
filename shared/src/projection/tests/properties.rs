//! Properties that hold for any sequence of runs.

use proptest::{collection::vec, prelude::*, sample::subsequence};
use strum::VariantArray;

use crate::{
    fixture::{RunBuilder, build_ledger},
    ledger::Ledger,
    projection::{StreamProjection, prune_unchanged},
    tables::{RowDiff, StreamStatus, Table, TableRow},
};

/// Generates runs at distinct hours, in random order.
fn generate_runs() -> impl Strategy<Value = Vec<RunBuilder>> {
    let cache_entries = subsequence(vec![("chalk", Some(0)), ("chalk", Some(3)), ("ms", None), ("zod", None)], 0..=4);
    let contents = (subsequence(vec!["chalk", "debug", "ms"], 0..=3), cache_entries, 0..5, 0..3_i64);
    let runs = vec(contents, 1..7).prop_map(|contents| {
        let runs = (1..).zip(contents).map(|(hour, (names, cache_entries, outcome_index, duration_hours))| {
            let mut run = RunBuilder::new(hour, &names).with_start_hour(hour - duration_hours);
            for (name, download_hour) in cache_entries {
                run = run.with_cache_entry(name, download_hour);
            }
            match outcome_index {
                0 => run.with_timeout(),
                1 => run.into_change_report(),
                _ => run,
            }
        });
        runs.collect::<Vec<_>>()
    });
    runs.prop_shuffle()
}

fn project_all(ledger: &Ledger) -> (StreamStatus, Vec<TableRow>) {
    let projection = StreamProjection::new(ledger);
    let rows = Table::VARIANTS.iter().flat_map(|&table| projection.project_rows(table));
    (projection.compute_status(), rows.collect())
}

/// Returns the rows to write and the keys to delete in `table`.
fn compute_writes(before: &StreamProjection, after: &StreamProjection, table: Table) -> (Vec<TableRow>, Vec<String>) {
    let mut diff = RowDiff::default();
    diff.extend(before.project_rows(table));
    let changed_rows = after.project_rows(table).filter(|row| diff.mark_expected(row)).collect();
    (changed_rows, diff.into_obsolete_keys())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(256))]

    #[test]
    fn insertion_order_and_duplicates_do_not_change_items(runs in generate_runs()) {
        let reordered = runs.iter().rev().chain(runs.first()).cloned();
        prop_assert_eq!(project_all(&build_ledger(reordered)), project_all(&build_ledger(runs)));
    }

    #[test]
    fn removing_a_run_equals_never_inserting_it(runs in generate_runs()) {
        let mut ledger = build_ledger(runs.clone());
        let (removed_run, _) = runs[0].clone().build();
        ledger.remove_run(&removed_run.key.run_id);
        prop_assert_eq!(project_all(&ledger), project_all(&build_ledger(runs.into_iter().skip(1))));
    }

    #[test]
    fn pruning_does_not_change_the_writes(runs in generate_runs()) {
        let old_ledger = build_ledger(runs.iter().skip(1).cloned());
        let new_ledger = build_ledger(runs);
        for &table in Table::VARIANTS {
            let mut before = StreamProjection::new(&old_ledger);
            let mut after = StreamProjection::new(&new_ledger);
            let expected = compute_writes(&before, &after, table);
            prune_unchanged(&mut before, &mut after);
            prop_assert_eq!(compute_writes(&before, &after, table), expected);
        }
    }
}

#[test]
fn unchanged_cache_entries_are_pruned_and_not_written_after_any_run() {
    let with_entries = |run: RunBuilder| run.with_cache_entry("chalk", Some(0)).with_cache_entry("ms", None);
    let runs = [
        with_entries(RunBuilder::new(1, &[])),
        with_entries(RunBuilder::new(2, &[])),
        with_entries(RunBuilder::new(3, &[])).with_timeout(),
        RunBuilder::new(4, &[]).with_timeout(),
        RunBuilder::new(5, &[]).with_cache_entry("chalk", Some(0)).into_change_report(),
        RunBuilder::new(6, &[]).into_change_report(),
        with_entries(RunBuilder::new(7, &[])),
    ];
    for run_count in 1..runs.len() {
        let old_ledger = build_ledger(runs[..run_count].to_vec());
        let new_ledger = build_ledger(runs[..=run_count].to_vec());
        let mut before = StreamProjection::new(&old_ledger);
        let mut after = StreamProjection::new(&new_ledger);
        for table in [Table::Packages, Table::Current, Table::History] {
            assert_eq!(compute_writes(&before, &after, table), (vec![], vec![]), "{table} after {run_count} runs");
        }
        prune_unchanged(&mut before, &mut after);
        assert_eq!(after.project_packages().count(), 0, "after {run_count} runs");
    }
}
