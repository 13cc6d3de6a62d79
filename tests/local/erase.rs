//! Tests that `skep erase` removes every identifier of one machine and changes nothing of any other.

use std::{path::Path, process::Stdio, time::Duration};

use skep_test_support::{
    command::TestCli,
    erasure::{
        PERSONAL_IDENTIFIERS, append_decompressed_frames, assert_endpoint_is_erased, populate_erasure_fixture,
        query_retained_endpoint,
    },
    scan_builder::{ScanBuilder, scans_to_ndjson},
    webhook::MockWebhook,
};

use crate::harness::{
    assertions::{assert_contains_all, assert_coverage_gap},
    fixtures::{create_cli, create_cli_with_scans},
    queries::query_machine_counts,
    uploads::post_device_batch,
};

const ERASE_ARGS: [&str; 5] = ["erase", "hyrule-mac", "--why", "HR-1: Zelda has left", "--yes"];

/// Returns the names and contents, also decompressed, of `path` and every file under it.
fn read_stored_bytes(path: &Path) -> Vec<u8> {
    let contents = match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| read_stored_bytes(&entry.unwrap().path())).collect(),
        Err(_) => append_decompressed_frames(&std::fs::read(path).unwrap_or_default()),
    };
    [path.file_name().unwrap().as_encoded_bytes(), b"\n", &contents].concat()
}

#[test]
fn erasure_removes_all_identifiers_and_leaves_other_machines_unchanged() {
    let skep = create_cli();
    let _webhook = MockWebhook::start_text(&skep);
    let credential = populate_erasure_fixture(&skep);
    let server = skep.start_server();
    let retained_rows = query_retained_endpoint(&skep);
    let stored_text = String::from_utf8_lossy_owned(read_stored_bytes(&skep.path("data")));
    assert!(PERSONAL_IDENTIFIERS.iter().all(|identifier| stored_text.contains(identifier)));
    for confirmation in ["", "no"] {
        skep.run_with_stdin(&ERASE_ARGS[..4], confirmation)
            .assert_exit_code(2)
            .assert_stderr_contains("npm:bad@1")
            .assert_stderr_contains("1 quarantined");
    }
    assert_eq!(skep.query_rows(&["who", "bad"]).len(), 2);

    skep.run_with_stdin(&ERASE_ARGS[..4], "yes").assert_exit_code(0);
    assert_endpoint_is_erased(&skep, &read_stored_bytes(&skep.path("data")));
    assert_eq!(query_retained_endpoint(&skep), retained_rows);
    assert!(skep.run(&["alerts", "--format", "json"]).stdout.contains("worm"));
    let post_scan = |credential: &str| {
        let scan = ScanBuilder::hours_ago(0, &["a@1"]).with_device_id("GONE");
        post_device_batch(&server, "GONE", credential, scan.to_ndjson())
    };
    assert_eq!(post_scan(&credential), 401);
    let number = skep.query_columns(&["decisions"], "number").pop().unwrap();
    skep.run(&["decisions", "undo", &number]).assert_exit_code(2);
    skep.run(&["erase", "GONE", "--why", "again"])
        .assert_exit_code(0)
        .assert_stderr_contains(&format!("decision {number}"));
    assert_eq!(
        skep.query_columns(&["decisions"], "number action undone").pop().unwrap(),
        format!("{number} erase false")
    );

    // The device is enrolled again for a new owner.
    let new_credential = skep.query_columns(&["enroll", "GONE"], "credential").remove(0);
    assert_eq!([post_scan(&credential), post_scan(&new_credential)], [401, 202]);
}

#[test]
fn interrupted_erasure_is_finished_by_the_next_command_and_survives_a_rebuild() {
    let template = create_cli();
    populate_erasure_fixture(&template);
    let retained_rows = query_retained_endpoint(&template);
    for delay_ms in [0, 5, 15, 30, 60, 120, 250] {
        let skep = create_cli();
        skep.run_shell(&format!("cp -a {} data", template.path("data").display())).assert_exit_code(0);
        let mut child = skep.build_command(&ERASE_ARGS).stderr(Stdio::null()).spawn().unwrap();
        while !has_erasure_started(&skep) && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_millis(delay_ms));
        child.kill().and_then(|()| child.wait()).unwrap();

        assert_eq!(query_retained_endpoint(&skep), retained_rows, "{delay_ms}");
        assert_endpoint_is_erased(&skep, &read_stored_bytes(&skep.path("data")));
        skep.run_shell("rm -r data/tables.sqlite* data/ledgers data/state && skep rebuild").assert_exit_code(0);
        assert_endpoint_is_erased(&skep, &read_stored_bytes(&skep.path("data")));
    }
}

fn has_erasure_started(skep: &TestCli) -> bool {
    skep.path("data/decisions/erasing").read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

#[test]
fn endpoint_id_derived_from_a_hostname_is_erased() {
    let mut scan = ScanBuilder::at_hour(1, &["a@1"]).with_device_id("");
    scan.endpoint["hostname"] = "hyrule-mac".into();
    let skep = create_cli_with_scans(&scans_to_ndjson(&[scan, ScanBuilder::at_hour(1, &["a@1"])]));
    skep.run(&ERASE_ARGS).assert_exit_code(0);
    assert!(!String::from_utf8_lossy(&read_stored_bytes(&skep.path("data"))).contains("hyrule"));
    skep.run(&ERASE_ARGS).assert_exit_code(0).assert_stderr_contains("decision 1");
}

#[test]
fn unknown_or_blank_machine_name_is_rejected() {
    let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
    skep.run(&["erase", "nobody", "--why", "typo", "--yes"]).assert_exit_code(2);
    skep.run(&["erase", " ", "--why", "unset", "--yes"]).assert_exit_code(2).assert_stderr_contains("empty");
}

#[test]
fn erasure_retains_diagnostics_of_another_machine() {
    let mut erased_scan = ScanBuilder::hours_ago(2, &["a@1"]).with_device_id("GONE");
    erased_scan.endpoint["username"] = "admin".into();
    let retained_scan = ScanBuilder::hours_ago(1, &["a@1"]).with_skipped_path("/code/home/admin/package-lock.json");
    let skep = create_cli_with_scans(&(erased_scan.to_ndjson() + &retained_scan.to_ndjson_with_baseline()));

    skep.run(&["erase", "GONE", "--why", "left", "--yes"]).assert_exit_code(0);
    skep.run(&["verify"]).assert_exit_code(0);
    skep.run(&["rebuild"]).assert_exit_code(0);
    let reasons = assert_coverage_gap(&skep, &[], "bad@1", "DEV-1", "unread");
    assert_contains_all(&reasons, &["/code/home/admin"]);
}

#[test]
fn erasure_redacts_exceptions_for_packages_unique_to_the_machine() {
    let scans = [
        ScanBuilder::at_hour(1, &["secret-plan@1", "@acme/side-job@1", "@acme/common@1"]),
        ScanBuilder::at_hour(1, &["@acme/common@1"]).with_device_id("B"),
    ];
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    skep.run_with_stdin(&["watch", "add", "squats", "-"], "secret-plan\n@acme/side-job\n@acme/common")
        .assert_exit_code(0);
    skep.run(&["allow", "secret-plan", "--why", "ours"]).assert_exit_code(0);
    skep.run(&["allow", "@acme/*", "--why", "ours, like @acme/side-job"]).assert_exit_code(0);
    skep.run(&["erase", "DEV-1", "--why", "left", "--yes"]).assert_exit_code(0);
    let decisions = skep.run_shell("cat data/decisions/0*.json").assert_exit_code(0).stdout;
    assert!(!decisions.contains("secret-plan"), "{decisions}");
    assert!(!decisions.contains("side-job"), "{decisions}");
    assert_eq!(skep.query_columns(&["decisions"], "action"), ["watch", "erased", "allow", "erase"]);
    assert_eq!(skep.query_columns(&["who", "@acme/common"], "endpoint_id"), ["B"]);
    assert_eq!(query_machine_counts(&skep, &["--watch", "squats"], "", "allowed_only"), "1");
}
