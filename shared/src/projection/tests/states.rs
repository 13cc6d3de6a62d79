//! The states and interruptions of package items.

use serde_json::json;

use super::project_package;
use crate::{
    PackageVersion, Profile, State,
    decision::{ResolvedPackage, StreamOverrides},
    fixture::{RunBuilder, at_hour, build_ledger, build_ledger_with},
    ledger::Ledger,
};

/// Returns the state of `chalk`, which a run observed at hour 1, after `later_runs`.
fn compute_state_after(later_runs: impl IntoIterator<Item = RunBuilder>) -> State {
    let ledger = build_ledger(std::iter::once(RunBuilder::new(1, &["chalk"])).chain(later_runs));
    project_package(&ledger, "chalk").state
}

/// Builds a ledger in which `chalk` is resolved for the evidence that was ingested up to hour 5.
fn build_resolved_ledger(runs: impl IntoIterator<Item = RunBuilder>) -> Ledger {
    let package = PackageVersion { ecosystem: "npm", name: "chalk", version: "1.0.0" }.into_owned();
    let resolved = ResolvedPackage { package, requested_spec: None, qualifier: None };
    let overrides =
        StreamOverrides { resolved_packages: [(resolved, at_hour(5))].into(), ..StreamOverrides::default() };
    build_ledger_with(Profile::PROJECT, overrides, runs)
}

#[test]
fn package_in_newest_promoted_run_is_present() {
    assert_eq!(compute_state_after([]), State::Present);
}

#[test]
fn package_is_unconfirmed_after_one_covering_run() {
    assert_eq!(compute_state_after([RunBuilder::new(2, &["debug"])]), State::Unconfirmed);
}

#[test]
fn package_is_removed_after_two_covering_runs() {
    assert_eq!(compute_state_after([RunBuilder::new(2, &["debug"]), RunBuilder::new(3, &["debug"])]), State::Removed);
}

#[test]
fn package_stays_unconfirmed_while_later_runs_do_not_cover_it() {
    assert_eq!(compute_state_after([RunBuilder::new(2, &[]), RunBuilder::new(3, &[])]), State::Unconfirmed);
}

#[test]
fn package_last_observed_by_unpromoted_run_is_sighted() {
    assert_eq!(
        compute_state_after([RunBuilder::new(2, &["debug"]), RunBuilder::new(3, &["chalk"]).with_timeout()]),
        State::Sighted
    );
}

#[test]
fn package_of_retired_stream_is_unconfirmed() {
    let overrides = StreamOverrides { retired_at: Some(at_hour(2)), ..StreamOverrides::default() };
    let ledger = build_ledger_with(Profile::PROJECT, overrides, [RunBuilder::new(1, &["chalk"])]);
    assert_eq!(project_package(&ledger, "chalk").state, State::Unconfirmed);
}

#[test]
fn resolution_covers_only_evidence_ingested_before_it() {
    for (ingest_hour, expected) in [(5, State::Resolved), (6, State::Unconfirmed)] {
        let ledger = build_resolved_ledger([
            RunBuilder::new(1, &["chalk"]).with_ingest_hour(ingest_hour),
            RunBuilder::new(2, &["debug"]),
        ]);
        assert_eq!(project_package(&ledger, "chalk").state, expected);
    }
}

#[test]
fn resolution_of_present_package_is_only_an_interruption() {
    let item = project_package(&build_resolved_ledger([RunBuilder::new(1, &["chalk"])]), "chalk");
    assert_eq!((item.state, item.interruptions.resolved_through), (State::Present, Some(at_hour(5))));
}

#[test]
fn bundled_location_does_not_keep_package_present() {
    let run = RunBuilder::new(2, &[]).with_package("npm", "chalk", "/code/app/node_modules/ui/package-lock.json");
    assert_eq!(compute_state_after([run]), State::Unconfirmed);
}

#[test]
fn last_absence_before_a_return_is_an_interruption() {
    let ledger = build_ledger([
        RunBuilder::new(1, &["chalk"]),
        RunBuilder::new(2, &[]),
        RunBuilder::new(3, &[]),
        RunBuilder::new(4, &["chalk"]),
        RunBuilder::new(5, &["chalk"]),
    ]);
    assert_eq!(project_package(&ledger, "chalk").interruptions.last_absent_at, Some(at_hour(3)));
}

#[test]
fn absence_before_first_or_after_last_evidence_is_not_an_interruption() {
    let ledger = build_ledger([RunBuilder::new(1, &[]), RunBuilder::new(2, &["chalk"]), RunBuilder::new(3, &[])]);
    assert_eq!(project_package(&ledger, "chalk").interruptions.last_absent_at, None);
}

fn create_collector_scan(hour: i64) -> RunBuilder {
    RunBuilder::new(hour, &["debug"]).with_scope(json!({"ecosystems": ["npm", "cargo"]}))
}

#[test]
fn change_report_with_an_undated_cache_entry_is_a_new_download() {
    let ledger = build_resolved_ledger([
        create_collector_scan(1).with_cache_entry("chalk", None),
        RunBuilder::new(6, &[]).with_cache_entry("chalk", None).into_change_report(),
        create_collector_scan(7).with_cache_entry("chalk", None),
    ]);
    let item = project_package(&ledger, "chalk");
    assert_eq!((item.state, item.interruptions.last_download_at), (State::Sighted, Some(at_hour(6))));
}

#[test]
fn resolution_covers_a_download_up_to_the_newest_run_that_had_landed() {
    for (download_hour, expected) in [(0, State::Resolved), (3, State::Resolved), (4, State::Sighted)] {
        let ledger = build_resolved_ledger([
            RunBuilder::new(1, &["chalk"]),
            RunBuilder::new(3, &["debug"]),
            create_collector_scan(7).with_cache_entry("chalk", Some(download_hour)),
        ]);
        assert_eq!(project_package(&ledger, "chalk").state, expected, "{download_hour}");
    }
}

#[test]
fn eviction_needs_an_undated_entry_and_a_scan_that_read_its_cache() {
    let scan_without_cache =
        RunBuilder::new(6, &[]).with_scope(json!({"ecosystems": ["npm", "cargo"], "left_out": ["/code/.npm"]}));
    for (download_hour, scan, expected) in [
        (None, create_collector_scan(6), (State::Sighted, Some(7))),
        (None, scan_without_cache, (State::Resolved, None)),
        (None, RunBuilder::new(6, &[]).with_scope(json!({})), (State::Resolved, None)),
        (Some(0), create_collector_scan(6), (State::Resolved, Some(0))),
    ] {
        let [first, last] = [1, 7].map(|hour| create_collector_scan(hour).with_cache_entry("chalk", download_hour));
        let item = project_package(&build_resolved_ledger([first, scan, last]), "chalk");
        assert_eq!((item.state, item.interruptions.last_download_at), (expected.0, expected.1.map(at_hour)));
    }
}

#[test]
fn scan_shows_absence_only_if_it_started_after_the_change_report() {
    for (start_hour, expected_state, absent_hour) in [(2, State::Sighted, None), (3, State::Unconfirmed, Some(4))] {
        let report = RunBuilder::new(2, &["chalk"]).into_change_report();
        let mut runs = vec![report, create_collector_scan(4).with_start_hour(start_hour)];
        assert_eq!(project_package(&build_ledger(runs.clone()), "chalk").state, expected_state);
        runs.push(RunBuilder::new(5, &["chalk"]));
        let interruptions = project_package(&build_ledger(runs), "chalk").interruptions;
        assert_eq!(interruptions.last_absent_at, absent_hour.map(at_hour));
    }
}

#[test]
fn package_is_only_in_cache_once_its_other_location_is_removed() {
    let mut runs = vec![RunBuilder::new(1, &["chalk"])];
    for (hour, expected) in [(2, false), (3, true)] {
        runs.push(create_collector_scan(hour).with_cache_entry("chalk", None));
        assert_eq!(project_package(&build_ledger(runs.clone()), "chalk").is_only_in_cache(), expected);
    }
}
