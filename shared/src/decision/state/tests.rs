//! Tests of each action's effect on the state, of undo, and of incremental replay.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};

use super::*;
use crate::{
    PackageVersion,
    decision::{
        DecisionAction as Action, Device, ExceptionRule, Resolution, ResolvedPackage, StreamSelector, WatchlistSource,
        hash_erased_id,
    },
    fixture::{at_hour, create_stream_id},
};

/// Returns a log in which decision `n` is made at hour `n`.
fn create_log(actions: impl IntoIterator<Item = Action>) -> Vec<Decision> {
    (1..)
        .zip(actions)
        .map(|(hour, action)| Decision {
            decided_at: at_hour(hour),
            actor: "ana".into(),
            reason: "test".into(),
            action,
        })
        .collect()
}

fn replay_actions(actions: impl IntoIterator<Item = Action>) -> DecisionState {
    DecisionState::replay(&create_log(actions))
}

fn enroll_device(id: &str) -> Action {
    Action::Enroll { device_ids: vec![id.into()] }
}

fn revoke_device(id: &str) -> Action {
    Action::Revoke { device_ids: vec![id.into()] }
}

fn import_device(id: &str, owner: &str) -> Action {
    let device = Device { id: id.into(), hostname: "laptop".into(), owner: owner.into(), team: "".into() };
    Action::Import { devices: vec![device], replace: false }
}

fn merge_ids(old_id: &str, new_id: &str) -> Action {
    Action::Merge { old_id: old_id.into(), new_id: new_id.into(), last_run_at: Some(at_hour(0)) }
}

fn select_streams(id: &str, profile: Option<&str>) -> StreamSelector {
    StreamSelector { endpoint_id: id.into(), profile: profile.map(Into::into), uid: None }
}

fn retire_machine(id: &str) -> Action {
    Action::Retire { selector: select_streams(id, None) }
}

fn watch_files(name: &str) -> Action {
    Action::Watch { name: name.into(), list_hash: "hash".into(), entry_count: 1 }
}

fn add_note(id: &str) -> Action {
    Action::Note { watchlist_name: None, endpoint_id: Some(id.into()), text: "reimaged".into() }
}

/// Returns the overrides of the `project` stream of `DEV-1`.
fn compute_overrides(state: &DecisionState) -> StreamOverrides {
    state.compute_overrides(&create_stream_id("project"))
}

fn list_expected_ids(state: &DecisionState) -> Vec<&str> {
    state.list_expected_endpoints().into_iter().map(|id| &**id).collect()
}

#[test]
fn enrolled_and_imported_devices_are_expected_unless_revoked() {
    let state = replay_actions([
        enroll_device("DEV-1"),
        import_device("DEV-2", ""),
        enroll_device("DEV-3"),
        revoke_device("DEV-3"),
    ]);
    assert_eq!(list_expected_ids(&state), ["DEV-1", "DEV-2"]);
}

#[test]
fn enrollment_after_revocation_has_a_new_generation() {
    let state = replay_actions([enroll_device("DEV-1"), revoke_device("DEV-1"), enroll_device("DEV-1")]);
    assert_eq!(
        state.get_enrollment(&"DEV-1".into()),
        Enrollment { generation: 2, is_revoked: false, enroll_decision_number: 3 }
    );
}

#[test]
fn erasure_revokes_credential_until_next_enrollment() {
    let id = EndpointId::from("DEV-1");
    for stored_id in [id.clone(), hash_erased_id(&id)] {
        let state =
            replay_actions([enroll_device(&id), Action::Erase { endpoint_ids: vec![stored_id], open_row_count: 0 }]);
        assert!(state.get_enrollment(&id).is_revoked);
        let state = state.apply_decisions(&create_log([enroll_device(&id)])).unwrap();
        assert_eq!(
            state.get_enrollment(&id),
            Enrollment { generation: 2, is_revoked: false, enroll_decision_number: 3 }
        );
    }
}

#[test]
fn import_records_changed_owner_but_not_empty_owner() {
    let state =
        replay_actions([import_device("DEV-1", ""), import_device("DEV-1", "ana"), import_device("DEV-1", "bo")]);
    let list_owners = |from, until| {
        let owners = state.list_owners_between(&"DEV-1".into(), at_hour(from), at_hour(until));
        owners.into_iter().map(|(owner, _team)| owner).collect::<Vec<_>>()
    };
    assert_eq!(list_owners(0, 1), ["ana"]);
    assert_eq!(list_owners(0, 4), ["ana", "bo"]);
    assert_eq!(list_owners(3, 4), ["bo"]);
}

#[test]
fn retired_machine_is_expected_again_after_enrollment() {
    assert!(list_expected_ids(&replay_actions([enroll_device("DEV-1"), retire_machine("DEV-1")])).is_empty());
    let state = replay_actions([retire_machine("DEV-1"), enroll_device("DEV-1")]);
    assert_eq!(list_expected_ids(&state), ["DEV-1"]);
    assert_eq!(state.devices.reactivated_at[&"DEV-1".into()], at_hour(2));
}

#[test]
fn stream_overrides_apply_only_to_selected_streams() {
    let state = replay_actions([
        Action::Retire { selector: select_streams("DEV-1", Some("baseline")) },
        Action::AcceptEmpty { selector: select_streams("DEV-1", Some("project")) },
    ]);
    let baseline = state.compute_overrides(&create_stream_id("baseline"));
    let project = compute_overrides(&state);
    assert_eq!((baseline.retired_at, baseline.accepts_empty), (Some(at_hour(1)), false));
    assert_eq!((project.retired_at, project.accepts_empty), (None, true));
    assert!(state.devices.retired_endpoints.is_empty());
}

#[test]
fn void_under_host_id_applies_to_imported_device() {
    let void = Action::Void { endpoint_id: "host:laptop".into(), run_id: "run-1".into() };
    assert_eq!(
        compute_overrides(&replay_actions([void, import_device("DEV-1", "")])).voided_run_ids,
        ["run-1".into()].into()
    );
}

#[test]
fn resolutions_of_one_package_keep_the_latest_ingest_time() {
    let package = PackageVersion { ecosystem: "npm", name: "chalk", version: "1.0.0" }.into_owned();
    let resolved = ResolvedPackage { package, requested_spec: None, qualifier: None };
    let state = replay_actions([9, 5].map(|hour| {
        let resolution = Resolution { ingested_through: at_hour(hour), packages: [resolved.clone()].into() };
        Action::Resolve { resolutions: [("DEV-1".into(), resolution)].into() }
    }));
    assert_eq!(compute_overrides(&state).resolved_packages[&resolved], at_hour(9));
}

#[test]
fn merge_moves_notes_exceptions_and_accepted_paths_to_new_id() {
    let old_id = Some(EndpointId::from("OLD"));
    let new_id = Some(EndpointId::from("DEV-1"));
    let state = replay_actions([
        add_note("OLD"),
        Action::Allow { rule: ExceptionRule { endpoint_id: old_id.clone(), ..ExceptionRule::default() } },
        Action::AcceptPath { endpoint_id: old_id, path: "/private".into() },
        merge_ids("OLD", "DEV-1"),
    ]);
    assert_eq!(state.incidents.notes[0].endpoint_id, new_id);
    assert_eq!(state.incidents.exceptions[0].rule.endpoint_id, new_id);
    assert_eq!(state.coverage.accepted_paths, [(new_id, ["/private".into()].into())].into());
}

#[test]
fn retirement_of_merged_id_does_not_retire_the_machine() {
    let overrides = compute_overrides(&replay_actions([retire_machine("OLD"), merge_ids("OLD", "DEV-1")]));
    assert!(overrides.source_endpoint_ids.contains(&"OLD".into()));
    assert_eq!(overrides.retired_at, None);
}

#[test]
fn amend_adds_and_removes_sources() {
    let files = WatchlistSource::Files { hash: "hash".into(), entry_count: 1 };
    let amend = Action::Amend {
        name: "worm".into(),
        added_sources: vec![WatchlistSource::Osv {}],
        removed_sources: vec![files],
    };
    let state = replay_actions([watch_files("worm"), amend]);
    let watchlist = &state.incidents.watchlists["worm"];
    assert_eq!(watchlist.sources, [WatchlistSource::Osv {}]);
    assert_eq!(watchlist.decision_number, 2);
}

#[test]
fn unwatch_removes_list_and_its_closure() {
    let close = Action::Close { watchlist_name: "worm".into(), uncovered_endpoint_ids: BTreeSet::new() };
    let state = replay_actions([watch_files("worm"), close]);
    assert_eq!(state.incidents.closures["worm"].closed_at, at_hour(2));
    let state = state.apply_decisions(&create_log([Action::Unwatch { name: "worm".into() }])).unwrap();
    assert_eq!(state.incidents, IncidentState::default());
}

#[test]
fn exception_is_active_until_it_expires() {
    let state = replay_actions([Action::Allow {
        rule: ExceptionRule { expires_at: Some(at_hour(5)), ..ExceptionRule::default() },
    }]);
    assert_eq!(state.list_active_exceptions(at_hour(4)).len(), 1);
    assert!(state.list_active_exceptions(at_hour(5)).is_empty());
}

#[test]
fn dismissal_keys_accumulate() {
    let state = replay_actions(
        ["first", "second"].map(|key| Action::Dismiss { word: "core".into(), dismissal_keys: [key.into()].into() }),
    );
    assert_eq!(state.incidents.dismissal_keys, ["first".into(), "second".into()].into());
}

#[test]
fn replayed_entries_accumulate() {
    let state =
        replay_actions([0, 2].map(|index| Action::Replay { entries: [("file".into(), [index].into())].into() }));
    assert_eq!(state.replayed_entries["file"], [0, 2].into());
}

#[test]
fn newest_applicable_rescan_request_is_returned() {
    let rescan_one = Action::Rescan { endpoint_ids: Some(["DEV-1".into()].into()) };
    let rescan_all = Action::Rescan { endpoint_ids: None };
    let find_number = |state: &DecisionState, id: &str| state.find_rescan_request(&id.into()).unwrap().decision_number;
    let state = replay_actions([rescan_all.clone(), rescan_one.clone()]);
    assert_eq!([find_number(&state, "DEV-1"), find_number(&state, "DEV-2")], [2, 1]);
    assert_eq!(find_number(&replay_actions([rescan_one, rescan_all]), "DEV-1"), 2);
}

#[test]
fn placeholder_decisions_only_advance_the_position() {
    assert_eq!(
        replay_actions([Action::Lost {}, Action::Erased {}]),
        DecisionState { position: 2, ..DecisionState::default() }
    );
}

#[test]
fn undo_cancels_a_decision() {
    let state = replay_actions([retire_machine("DEV-1"), Action::Undo { decision_number: 1 }]);
    assert_eq!(state, DecisionState { position: 2, undone_numbers: [1].into(), ..DecisionState::default() });
}

#[test]
fn undo_of_import_records_a_reassignment() {
    let devices = replay_actions([import_device("DEV-1", ""), Action::Undo { decision_number: 1 }]).devices;
    assert_eq!(devices.inventory.devices().count(), 0);
    assert_eq!(
        devices.reassignments[&"host:laptop".into()],
        IdentityReassignment { decision_number: 2, device_ids: ["DEV-1".into()].into() }
    );
}

#[test]
fn undo_cannot_be_applied_incrementally() {
    assert_eq!(
        replay_actions([enroll_device("DEV-1")]).apply_decisions(&create_log([Action::Undo { decision_number: 1 }])),
        None
    );
}

/// Generates an action other than an undo.
fn generate_action() -> impl Strategy<Value = Action> {
    let ids = || select(vec!["DEV-1", "DEV-2", "host:laptop"]);
    (ids(), ids()).prop_flat_map(|(id, other_id)| {
        select(vec![
            enroll_device(id),
            revoke_device(id),
            import_device(id, other_id),
            merge_ids(id, other_id),
            retire_machine(id),
            watch_files(id),
            add_note(id),
        ])
    })
}

proptest! {
    #[test]
    fn incremental_application_equals_full_replay(actions in vec(generate_action(), 0..12), split: Index) {
        let log = create_log(actions);
        let (earlier, later) = log.split_at(split.index(log.len() + 1));
        prop_assert_eq!(DecisionState::replay(earlier).apply_decisions(later), Some(DecisionState::replay(&log)));
    }
}
