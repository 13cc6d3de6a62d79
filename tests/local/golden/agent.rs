//! The agent's settings, state and spool files, and the scope record.

use axum::http::StatusCode;
use serde_json::json;
use skep_test_support::agent_fixture::AgentFixture;

use super::{
    Snapshot,
    scenario::{MockServer, create_store},
};

#[test]
fn agent_files_are_unchanged() {
    // The server rejects every batch, so the scans stay in the spool.
    let server = MockServer::start(StatusCode::SERVICE_UNAVAILABLE);
    let mut laptop = AgentFixture::default();
    laptop.write_lock_file("dev/app", "bad@1.0.0");
    laptop.write_lock_file(".tools/app", "tool@1.0.0");
    laptop.run_shell("mkdir -m 0 home/dev/locked");
    laptop.set_env("SKEP_OS", "Linux");
    laptop.set_env("SKEP_ADD_FOLDERS", "~/dev");
    laptop.set_env("SKEP_LEAVE_OUT", "~/private");
    laptop.enroll_and_install(&create_store(), &server.url);
    laptop.run_installed_agent("run").assert_exit_code(1);
    // The watch lists are named by uid, which depends on who runs the tests.
    laptop.run_shell("rmdir home/dev/locked; rm root/var/lib/skep-agent/changes-1/*.{paths,packages}");

    let mut snapshot = Snapshot::default();
    snapshot.add_directory(&laptop.path("root"));
    // `accounts` is null unless the agent runs as root. `scope_record_keys_are_unchanged` covers it.
    for key_paths in snapshot.0.values_mut() {
        key_paths.retain(|path| !path.starts_with(".accounts"));
    }
    snapshot.assert_matches("agent-files.txt");
}

/// Round-trips a scope that has every field. A renamed field is missing from the output.
#[test]
fn scope_record_keys_are_unchanged() {
    let scope = json!({
        "covers": ["/a"], "left_out": ["/a/b"], "homes": ["/a"], "ecosystems": ["npm"], "ended_by_itself": true,
        "accounts": [{"uid": "501", "name": "alice"}], "covered_by_others": [{"covers": ["/c"], "left_out": ["/c/d"]}],
        "rescan": 1, "is_narrowed": true, "scans_lost": 1,
    });
    let parsed: skep_shared::record::ScanScope = serde_json::from_value(scope.clone()).unwrap();
    assert_eq!(json!(parsed), scope);
}
