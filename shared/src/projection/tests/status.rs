//! The stream status, including the gaps between complete runs.

use serde_json::json;

use crate::{
    Profile,
    decision::StreamOverrides,
    fixture::{RunBuilder, at_hour, build_ledger, build_ledger_with},
    projection::StreamProjection,
    tables::{DroppedScanInterval, StreamStatus},
};

fn compute_status(runs: impl IntoIterator<Item = RunBuilder>) -> StreamStatus {
    StreamProjection::new(&build_ledger(runs)).compute_status()
}

#[test]
fn empty_ledger_has_default_status() {
    assert_eq!(compute_status([]), StreamStatus::default());
}

#[test]
fn timed_out_truncated_and_empty_runs_are_not_complete() {
    let status = compute_status([
        RunBuilder::new(1, &["chalk"]),
        RunBuilder::new(2, &["chalk"]).with_timeout(),
        RunBuilder::new(3, &["chalk"]).with_summary_field("files_considered", 10),
        RunBuilder::new(4, &[]),
    ]);
    assert_eq!(status.last_complete_run.unwrap().time, at_hour(1));
    assert_eq!(status.incomplete_streak, 3);
}

#[test]
fn empty_run_with_verified_scope_is_complete() {
    assert!(compute_status([RunBuilder::new(1, &[]).with_scope(json!({}))]).last_complete_run.is_some());
}

#[test]
fn accepted_empty_run_is_complete() {
    let overrides = StreamOverrides { accepts_empty: true, ..StreamOverrides::default() };
    let ledger = build_ledger_with(Profile::PROJECT, overrides, [RunBuilder::new(1, &[])]);
    assert!(StreamProjection::new(&ledger).compute_status().last_complete_run.is_some());
}

#[test]
fn lost_root_and_ecosystem_remain_reported_after_a_second_run() {
    let status = compute_status([RunBuilder::new(1, &["chalk"]), RunBuilder::new(2, &[]), RunBuilder::new(3, &[])]);
    assert_eq!(status.lost_roots, ["/code"]);
    assert_eq!(status.lost_ecosystems, ["npm"]);
}

#[test]
fn hostnames_alternate_only_if_one_recurs() {
    let compute = |hostnames: [&'static str; 3]| {
        compute_status((1..).zip(hostnames).map(|(hour, name)| RunBuilder::new(hour, &[]).with_hostname(name)))
            .alternating_hostnames
    };
    assert!(compute(["first", "second", "second"]).is_empty());
    assert_eq!(compute(["first", "second", "first"]), ["first", "second"]);
}

#[test]
fn late_upload_of_older_run_is_out_of_order() {
    assert!(compute_status([RunBuilder::new(1, &[]).with_ingest_hour(3), RunBuilder::new(2, &[])]).is_out_of_order);
    assert!(!compute_status([RunBuilder::new(1, &[]), RunBuilder::new(2, &[])]).is_out_of_order);
}

#[test]
fn window_between_complete_runs_contains_none() {
    let status = compute_status([1, 2, 10].map(|hour| RunBuilder::new(hour, &["chalk"])));
    assert_eq!(status.complete_run_times.max_gap_seconds, 8 * 3600);
    assert_eq!(status.has_complete_run_in(&(at_hour(3)..=at_hour(9))), Some(false));
    assert_eq!(status.has_complete_run_in(&(at_hour(3)..=at_hour(10))), Some(true));
}

#[test]
fn dropped_scans_lie_before_the_run_that_increases_the_counter() {
    let create_run = |(hour, count): (i64, u64)| RunBuilder::new(hour, &[]).with_scope(json!({"scans_lost": count}));
    let status = compute_status([(1, 0), (2, 0), (9, 3), (10, 3), (11, 0)].map(create_run));
    assert_eq!(status.dropped_scans, [DroppedScanInterval { from: at_hour(2), until: at_hour(9) }]);
}

fn create_failed_report(hour: i64) -> RunBuilder {
    RunBuilder::new(hour, &["chalk"]).into_change_report().with_summary_field("http_batches_failed", 1)
}

#[test]
fn incomplete_change_report_is_not_an_incomplete_scan() {
    let status = compute_status([RunBuilder::new(1, &["chalk"]), create_failed_report(2)]);
    assert_eq!((status.incomplete_streak, status.recent_run_count), (0, 1));
}

#[test]
fn incomplete_change_report_splits_a_checked_period() {
    let checks = json!({"ecosystems": ["npm"], "periods": [{"from": at_hour(1), "until": at_hour(9)}]});
    let status = compute_status([
        RunBuilder::new(2, &["chalk"]).into_change_report(),
        create_failed_report(5),
        RunBuilder::new(9, &[]).with_scope(json!({"change_checks": checks})),
    ]);
    let periods = status.recent_change_checks.unwrap().periods;
    let is_checked = |(from, until)| periods.iter().any(|period| period.contains(&(at_hour(from)..=at_hour(until))));
    assert_eq!([(1, 4), (4, 6), (5, 6), (6, 9)].map(is_checked), [true, false, false, true]);
}
