//! Tests that loss or alteration of a decision is detected, and that a long log costs no extra reads.

use std::sync::Arc;

use skep_actions::ActionService;
use skep_promote::Promoter;
use skep_query::QueryService;
use skep_shared::decision::Device;
use skep_test_support::{
    command::TestCli,
    contract::InlinePromoteClient,
    memory_store::InMemoryStore,
    scan_builder::{ScanBuilder, timestamp_at_hour},
};

use crate::harness::{fixtures::create_cli, queries::run_exposure, uploads::post_device_batch};

fn create_action_service(memory: &InMemoryStore) -> ActionService {
    ActionService {
        query: QueryService::new(memory.to_store()),
        promote_client: Arc::new(InlinePromoteClient(Promoter::new(memory.to_store()))),
        actor: "test".into(),
    }
}

/// Enrolls `DEV-1`, revokes it as decision 2, then enrolls `later_device_ids`. Returns the revoked credential.
fn enroll_and_revoke(skep: &TestCli, later_device_ids: &[&str]) -> String {
    let credential = skep.query_columns(&["enroll", "DEV-1"], "credential").remove(0);
    skep.run(&["revoke", "DEV-1"]).assert_exit_code(0);
    for id in later_device_ids {
        skep.run(&["enroll", id]).assert_exit_code(0);
    }
    credential
}

#[test]
fn deleted_or_altered_decision_fails_queries_and_restores_no_credential() {
    let corruptions = [
        "rm data/decisions/*2.json",
        "rm -r data/decisions/*2.json data/state",
        "rm data/decisions/*[23].json",
        "rm data/decisions/*[23].json data/state/*.snapshot",
        "sed -i s/DEV-1/DEV-7/ data/decisions/*2.json; rm -r data/state",
    ];
    for corruption in corruptions {
        let skep = create_cli();
        // The server reads the log while it is still empty.
        let server = skep.start_server();
        let credential = enroll_and_revoke(&skep, &["DEV-2"]);
        skep.run_shell(corruption).assert_exit_code(0);
        let batch = ScanBuilder::at_hour(1, &["a@1"]).to_ndjson();
        assert_ne!(post_device_batch(&server, "DEV-1", &credential, batch), 202, "{corruption}");
        run_exposure(&skep, "a@1").assert_exit_code(3).assert_stderr_contains("0000000002.json");
        skep.run(&["verify"]).assert_exit_code(3);
    }
}

#[tokio::test]
async fn lost_revocation_is_detected_at_any_reader_position() {
    for (reader_position, lost_numbers) in [(0, &[1, 2][..]), (0, &[2]), (1, &[2]), (2, &[2]), (3, &[2])] {
        let memory = InMemoryStore::from_time(timestamp_at_hour(1));
        let actions = create_action_service(&memory);
        let reader = memory.to_store().decisions;
        for decision_number in 0..=3 {
            match decision_number {
                0 => {}
                2 => {
                    actions.revoke_devices(vec!["DEV-1".into()]).await.unwrap();
                }
                _ => {
                    actions.enroll_devices(&[format!("DEV-{decision_number}").as_str().into()]).await.unwrap();
                }
            }
            if decision_number == reader_position {
                reader.load_state().await.unwrap();
            }
        }
        let is_lost = |key: &str| {
            key.starts_with("state/") || lost_numbers.iter().any(|number| key.ends_with(&format!("{number}.json")))
        };
        memory.lock_state().objects.retain(|key, _| !is_lost(key));
        match reader.load_state().await {
            Ok(state) => {
                assert!(
                    state.devices.enrollments.get(&"DEV-1".into()).is_some_and(|enrollment| enrollment.is_revoked),
                    "{reader_position}"
                )
            }
            Err(error) => assert!(error.to_string().contains("missing"), "{error}"),
        }
    }
}

#[test]
fn accept_loss_applies_only_to_a_lost_decision() {
    let skep = create_cli();
    enroll_and_revoke(&skep, &["DEV-2"]);
    skep.run_shell("rm data/decisions/*2.json").assert_exit_code(0);
    for other_number in ["1", "3", "4"] {
        skep.run(&["decisions", "accept-loss", other_number]).assert_exit_code(2).assert_stderr_contains(other_number);
    }
    skep.run(&["decisions", "accept-loss", "2", "--why", "no backup"])
        .assert_exit_code(0)
        .assert_stderr_contains("rotate-secret");
    assert_eq!(skep.query_columns(&["decisions"], "action"), ["enroll", "lost", "enroll"]);
    skep.run(&["verify"]).assert_exit_code(0);
}

#[tokio::test]
async fn read_count_of_decision_state_is_independent_of_log_length() {
    let memory = InMemoryStore::from_time(timestamp_at_hour(1));
    let actions = create_action_service(&memory);
    let mut read_counts = Vec::new();
    for day in 0..300 {
        let device = Device { id: "DEV-1".into(), owner: day.to_string().into(), ..Device::default() };
        let decision_number = actions.import_devices(vec![device], true).await.unwrap().unwrap().decision_number;
        if day == 150 {
            actions.undo_decision(decision_number, "").await.unwrap();
        }
        memory.lock_state().object_read_count = 0;
        let state = memory.to_store().decisions.load_state().await.unwrap();
        assert_eq!(state.devices.inventory.devices().next().unwrap().owner, (day - u32::from(day == 150)).to_string());
        read_counts.push(memory.lock_state().object_read_count);
    }
    assert!(read_counts.iter().all(|&count| count == read_counts[0]), "{read_counts:?}");
}

#[test]
fn author_is_the_os_account_regardless_of_environment_variables() {
    let mut skep = create_cli();
    skep.run(&["enroll", "DEV-1"]).assert_exit_code(0);
    skep.env.extend(["USER", "LOGNAME", "SUDO_USER"].map(|name| (name.into(), "someone-else".into())));
    skep.env.push(("SUDO_UID".into(), "1".into()));
    skep.run(&["enroll", "DEV-2"]).assert_exit_code(0);

    let account =
        skep.run_shell("id -un 2>/dev/null | grep -vx '[0-9]*' || echo uid $(id -u)").assert_exit_code(0).stdout;
    let authors = skep.query_columns(&["decisions"], "by");
    assert_eq!(authors[0].rsplit(" as ").next(), Some(account.trim()));
    assert_eq!(authors[1], authors[0]);
}
