//! The current, history and run tables.

use super::project_items;
use crate::{
    Outcome, Profile, Time,
    decision::StreamOverrides,
    fixture::{RunBuilder, at_hour, build_ledger, build_ledger_with},
    ledger::Ledger,
    tables::{CurrentItem, HistoryItem, RunItem},
};

fn list_current_names(ledger: &Ledger) -> Vec<String> {
    project_items::<CurrentItem>(ledger).iter().map(|item| item.location.normalized_name.to_string()).collect()
}

/// Returns `first_seen` and `ended_at` of each span.
fn list_spans(ledger: &Ledger) -> Vec<(Time, Option<Time>)> {
    project_items::<HistoryItem>(ledger).iter().map(|span| (span.first_seen, span.ended_at)).collect()
}

#[test]
fn current_state_is_the_newest_promoted_run() {
    let ledger = build_ledger([RunBuilder::new(2, &["debug", "ms"]), RunBuilder::new(1, &["chalk", "debug"])]);
    assert_eq!(list_current_names(&ledger), ["debug", "ms"]);
}

#[test]
fn timed_out_run_does_not_change_current_state() {
    let ledger = build_ledger([RunBuilder::new(1, &["chalk"]), RunBuilder::new(2, &["debug"]).with_timeout()]);
    assert_eq!(list_current_names(&ledger), ["chalk"]);
}

#[test]
fn voided_run_does_not_change_current_state() {
    let mut ledger = build_ledger([RunBuilder::new(1, &["chalk"]), RunBuilder::new(2, &["debug"])]);
    ledger.apply_overrides(StreamOverrides { voided_run_ids: ["run-2".into()].into(), ..StreamOverrides::default() });
    assert_eq!(list_current_names(&ledger), ["chalk"]);
}

#[test]
fn deep_profile_has_history_but_no_current_state() {
    let ledger = build_ledger_with("deep", StreamOverrides::default(), [RunBuilder::new(1, &["chalk"])]);
    assert!(list_current_names(&ledger).is_empty());
    assert_eq!(project_items::<HistoryItem>(&ledger)[0].is_present, None);
}

#[test]
fn retired_stream_has_no_current_state_until_it_reports_again() {
    let overrides = StreamOverrides { retired_at: Some(at_hour(2)), ..StreamOverrides::default() };
    let build = |hour| build_ledger_with(Profile::PROJECT, overrides.clone(), [RunBuilder::new(hour, &["chalk"])]);
    assert!(list_current_names(&build(2)).is_empty());
    assert_eq!(list_current_names(&build(3)), ["chalk"]);
}

#[test]
fn span_ends_at_the_first_run_without_the_location() {
    let ledger =
        build_ledger([RunBuilder::new(1, &["chalk"]), RunBuilder::new(2, &["chalk"]), RunBuilder::new(3, &[])]);
    let [span] = &project_items::<HistoryItem>(&ledger)[..] else { panic!("expected one span") };
    assert_eq!((span.first_seen, span.last_seen, span.ended_at), (at_hour(1), Some(at_hour(2)), Some(at_hour(3))));
    assert_eq!(span.is_present, Some(false));
}

#[test]
fn late_run_splits_a_span() {
    let late_run = RunBuilder::new(2, &[]).with_ingest_hour(4);
    let ledger = build_ledger([RunBuilder::new(1, &["chalk"]), RunBuilder::new(3, &["chalk"]), late_run]);
    assert_eq!(list_spans(&ledger), [(at_hour(1), Some(at_hour(2))), (at_hour(3), None)]);
}

#[test]
fn timed_out_run_does_not_split_a_span() {
    let ledger = build_ledger([
        RunBuilder::new(1, &["chalk"]),
        RunBuilder::new(2, &[]).with_timeout(),
        RunBuilder::new(3, &["chalk"]),
    ]);
    assert_eq!(list_spans(&ledger), [(at_hour(1), None)]);
}

#[test]
fn only_promoted_runs_count_added_and_removed_locations() {
    let ledger = build_ledger([
        RunBuilder::new(1, &["chalk", "debug"]),
        RunBuilder::new(2, &[]).with_timeout(),
        RunBuilder::new(3, &["debug", "ms"]),
    ]);
    let runs = project_items::<RunItem>(&ledger);
    let counts: Vec<_> = runs.iter().map(|run| (run.outcome, run.added_count, run.removed_count)).collect();
    assert_eq!(
        counts,
        [(Outcome::Promoted, Some(2), Some(0)), (Outcome::TimedOut, None, None), (Outcome::Promoted, Some(1), Some(1))]
    );
}

#[test]
fn run_reports_changed_roots() {
    let ledger = build_ledger([
        RunBuilder::new(1, &[]),
        RunBuilder::new(2, &[]).with_root("/code/"),
        RunBuilder::new(3, &[]).with_root("/opt"),
    ]);
    let flags: Vec<_> = project_items::<RunItem>(&ledger).iter().map(|run| run.roots_changed).collect();
    assert_eq!(flags, [false, false, true]);
}

#[test]
fn future_run_time_is_replaced_by_ingest_time() {
    let ledger = build_ledger([RunBuilder::new(100, &[]).with_ingest_hour(1)]);
    let key = &project_items::<RunItem>(&ledger)[0].key;
    assert_eq!((key.time, key.reported_time), (at_hour(1), at_hour(100)));
}
