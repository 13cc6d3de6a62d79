//! Deterministic simulation: the real handlers run on a fault-injecting store, under a seeded scheduler and clock.
//!
//! `SKEP_SEEDS=from..to` runs other seeds. A seed always gives the same execution. The seeds that are pinned below
//! depend on the number and order of random draws and store calls.

mod alerts;
mod concurrency;
mod decisions;
mod environment;
mod fault_injection;
mod invariants;
mod osv;
mod scheduler;
mod simulation;
mod upgrade;
mod work;

use itertools::Itertools;
use skep_test_support::{get_seed_range, histories::Sender};

use self::{
    environment::Safeguard,
    simulation::{Workload, simulate},
};

/// How many seeds are tried in search of one that needs a safeguard.
const MAX_SEARCHED_SEEDS: u64 = 3000;

/// Returns the number of steps, or a description of the violated invariant.
fn run_simulation(
    seed: u64,
    workload: Workload,
    sender: Sender,
    disabled_safeguard: Option<Safeguard>,
) -> Result<u64, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(simulate(seed, workload, sender, disabled_safeguard))
}

fn assert_invariants(seeds: impl Iterator<Item = u64>, workload: Workload, sender: Sender) {
    for seed in seeds {
        if let Err(violation) = run_simulation(seed, workload, sender, None) {
            panic!("seed {seed}: {violation}");
        }
    }
}

/// Asserts that some seed violates an invariant only if `safeguard` is disabled. `first_seed` is one that did before,
/// which keeps the search short.
fn assert_safeguard_is_required(safeguard: Safeguard, first_seed: u64) {
    let seed = (first_seed..first_seed + MAX_SEARCHED_SEEDS)
        .find(|&seed| run_simulation(seed, Workload::Scans, Sender::Scanner, Some(safeguard)).is_err())
        .unwrap_or_else(|| panic!("no seed fails with {safeguard:?} disabled"));
    println!("seed {seed} fails with {safeguard:?} disabled");
    assert!(
        run_simulation(seed, Workload::Scans, Sender::Scanner, None).is_ok(),
        "seed {seed} also fails with every safeguard enabled"
    );
}

#[test]
fn nothing_is_lost_and_nothing_is_wrongly_cleared() {
    // In seeds 566 and 1002, a run that landed before an upgrade is evaluated after it.
    assert_invariants(get_seed_range(0..200).chain([566, 1002]), Workload::Scans, Sender::Scanner);
}

#[test]
fn every_open_row_is_alerted_whichever_decision_opens_it() {
    // In seed 148, undoing a merge returns a run to its stream before the run was compared with any list.
    // Seed 345 once lost an alert during an upgrade, with a resolution and its undo both pending.
    assert_invariants(get_seed_range(0..16).chain([148, 345]), Workload::Decisions, Sender::Scanner);
}

#[test]
fn simulation_is_deterministic() {
    for seed in get_seed_range(0..10) {
        let first_result = run_simulation(seed, Workload::Scans, Sender::Scanner, None);
        assert_eq!(run_simulation(seed, Workload::Scans, Sender::Scanner, None), first_result, "seed {seed}");
    }
}

#[test]
fn disabling_dirty_flag_is_detected() {
    assert_safeguard_is_required(Safeguard::DirtyFlag, 3);
}

#[test]
fn disabling_delayed_promote_request_is_detected() {
    assert_safeguard_is_required(Safeguard::DelayedPromoteRequest, 190);
}

#[test]
fn disabling_reconciliation_is_detected() {
    assert_safeguard_is_required(Safeguard::Reconciliation, 7);
}

#[test]
fn disabling_dead_letter_count_is_detected() {
    assert_safeguard_is_required(Safeguard::DeadLetterCount, 1015);
}

#[test]
fn disabling_lease_is_detected() {
    assert_safeguard_is_required(Safeguard::Lease, 4564);
}

#[test]
fn cache_entries_and_change_reports_are_neither_lost_nor_left_without_an_alert() {
    // In seed 49, a feed update is suspended while garbage collection deletes its objects. In seed 60, duplicate jobs
    // once contended forever for the leases of two streams that a merge had emptied.
    for workload in [Workload::Scans, Workload::Decisions] {
        let seeds = get_seed_range(0..80).chain([40, 49, 60]).unique();
        assert_invariants(seeds, workload, Sender::Agent);
    }
}
