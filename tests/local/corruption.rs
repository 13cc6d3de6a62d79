//! Tests that corruption in a store is detected, is repairable, and affects no other machine's answers.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use skep_test_support::{
    command::{TestCli, select_columns},
    operations::query_all_listings,
    scan_builder::{ScanBuilder, scans_to_ndjson},
    webhook::MockWebhook,
};

use crate::harness::{
    assertions::{assert_contains_all, assert_coverage_gap},
    fixtures::create_cli_with_scans,
    queries::{run_exposure, select_output_columns, take_events},
};

/// Returns a store with the machines `one` and `two`, both exempt from the `baseline` profile.
fn create_store_with_two_machines() -> TestCli {
    let skep = create_cli_with_scans(&scans_to_ndjson(&[
        ScanBuilder::hours_ago(2, &["a@1", "needle@1"]).with_device_id("one"),
        ScanBuilder::hours_ago(2, &["a@1"]).with_device_id("two"),
        ScanBuilder::hours_ago(1, &["a@2"]).with_device_id("two"),
    ]));
    for machine in ["one", "two"] {
        skep.run(&["accept-empty", machine, "--profile", "baseline"]).assert_exit_code(0);
    }
    skep
}

/// Asserts that `skep verify` exits with status 1 and lists a row whose `table sort_key problem` ends in `expected`.
#[track_caller]
fn assert_verify_reports(skep: &TestCli, expected: &str) {
    let output = skep.run(&["verify", "--format", "ndjson"]).assert_exit_code(1);
    let rows = select_output_columns(&output, "table sort_key problem");
    assert!(rows.iter().any(|row| row.ends_with(expected)), "{rows:?}");
}

#[test]
fn bit_flip_in_a_stored_name_is_detected_and_repaired() {
    let skep = create_store_with_two_machines();
    let path = skep.path("data/tables.sqlite");
    let expected_listings = query_all_listings(&skep);
    let valid_bytes = fs::read(&path).unwrap();
    let offsets: Vec<usize> =
        (0..valid_bytes.len()).filter(|&offset| valid_bytes[offset..].starts_with(b"needle")).collect();
    let mut detected_count = 0;
    for offset in offsets {
        let mut bytes = valid_bytes.clone();
        bytes[offset] ^= 1;
        fs::write(&path, bytes).unwrap();
        // Some copies of the name are in unused space, where a flip has no effect.
        let is_row_found = skep.run(&["who", "needle", "--format", "csv"]).stdout.contains("one,");
        let verify_exit_code = skep.run(&["verify"]).exit_code;
        assert!(is_row_found || verify_exit_code != 0, "offset {offset}");
        assert!(verify_exit_code == 0 || run_exposure(&skep, "other").exit_code != 0, "offset {offset}");
        detected_count += usize::from(verify_exit_code != 0);
        skep.run(&["rebuild"]).assert_exit_code(0);
        assert_eq!(query_all_listings(&skep), expected_listings, "offset {offset}");
        assert_eq!(skep.query_rows(&["who", "needle"]).len(), 1, "offset {offset}");
    }
    assert!(detected_count >= 4, "the name must occur in the index, the keys and the items");
}

#[test]
fn rebuild_recreates_a_database_that_cannot_be_opened() {
    for corruption in ["truncate -s 20000", "truncate -s 50", "truncate -s 0", "truncate -s -16384", "shred -n 1"] {
        let skep = create_store_with_two_machines();
        let expected_listings = query_all_listings(&skep);
        skep.run_shell(&format!("{corruption} data/tables.sqlite")).assert_exit_code(0);
        assert_ne!(run_exposure(&skep, "needle").exit_code, 0, "{corruption}");
        skep.run(&["rebuild"]).assert_exit_code(0);
        assert_eq!(query_all_listings(&skep), expected_listings, "{corruption}");
    }
}

#[test]
fn altered_ingest_time_of_a_chunk_is_detected() {
    let skep = create_store_with_two_machines();
    skep.run_shell("LC_ALL=C sed -i '1s/\"ingest_ts\":\"20/\"ingest_ts\":\"19/' data/raw/one/*/*/*.zst")
        .assert_exit_code(0);
    assert_verify_reports(&skep, ".ndjson.zst damaged");
    run_exposure(&skep, "none@1").assert_exit_code(4).assert_stderr_contains("`skep verify`");
}

#[test]
fn lost_watched_list_is_detected_and_defers_alerts_until_added_again() {
    let skep = create_store_with_two_machines();
    let webhook = MockWebhook::start_json(&skep);
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "bad@1").assert_exit_code(0);
    skep.run_shell("rm data/decisions/lists/*").assert_exit_code(0);
    assert_verify_reports(&skep, "watched_lists worm damaged");
    skep.ingest(&ScanBuilder::hours_ago(0, &["bad@1"]).with_device_id("one").to_ndjson())
        .assert_stderr_contains("decisions/lists/");
    assert_eq!(skep.query_columns(&["status"], "unsent_alerts"), ["1"]);

    skep.run_with_stdin(&["watch", "add", "worm", "-"], "bad@1").assert_exit_code(0);
    assert_contains_all(&take_events(&webhook).concat(), &[" one bad@1 present"]);
}

#[test]
fn verify_reports_no_difference_during_concurrent_writes() {
    let skep = create_store_with_two_machines();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in (3..).take_while(|_| !is_done.load(SeqCst)) {
                skep.ingest(
                    &ScanBuilder::at_hour(round, &["a@1", &format!("b@{round}")]).with_device_id("two").to_ndjson(),
                );
                skep.run(&["void", &format!("run-{round}"), "--endpoint", "two"]).assert_exit_code(0);
                skep.run(&["rebuild"]).assert_exit_code(0);
            }
        });
        let outputs: Vec<_> = (0..25).map(|_| skep.run(&["verify"])).collect();
        is_done.store(true, SeqCst);
        for output in outputs {
            output.assert_exit_code(0);
        }
    });
}

#[test]
fn corrupt_chunk_affects_only_its_stream_and_retains_known_rows() {
    let skep = create_store_with_two_machines();
    skep.run_shell("cp -a data/raw backup; truncate -s -9 data/raw/two/*/run-2/*.zst").assert_exit_code(0);
    skep.run(&["rebuild"]).assert_exit_code(0).assert_stderr_contains("raw/two/project.501/run-2/");
    assert_eq!(skep.query_columns(&["who", "a@1"], "endpoint_id state"), ["one present", "two unconfirmed"]);
    assert_coverage_gap(&skep, &[], "none@1", "two", "damaged_parts");
    skep.run_with_stdin(&["exposure", "-", "--endpoint", "one"], "none@1").assert_exit_code(0);
    assert_eq!(skep.query_rows(&["raw", "--type", "scan_summary"]).len(), 2);
    skep.ingest(&ScanBuilder::hours_ago(0, &["a@3"]).with_device_id("two").to_ndjson());

    skep.run_shell("cp -a backup/. data/raw/").assert_exit_code(0);
    run_exposure(&skep, "none@1").assert_exit_code(0);
    skep.run(&["verify"]).assert_exit_code(0);
}

#[test]
fn stream_with_only_corrupt_chunks_is_reported_until_they_are_deleted() {
    let skep = create_store_with_two_machines();
    skep.run_shell("truncate -s -9 data/raw/two/*/*/*.zst; rm -r data/tables.sqlite data/ledgers").assert_exit_code(0);
    assert_eq!(skep.query_columns(&["who", "a"], "endpoint_id"), ["one"]);
    run_exposure(&skep, "none@1").assert_exit_code(4).assert_stderr_contains("raw/two/project.501/");
    skep.run_with_stdin(&["exposure", "-", "--endpoint", "one"], "none@1").assert_exit_code(0);
    skep.run(&["rebuild"]).assert_exit_code(0);
    skep.run_shell("rm data/raw/two/*/*/*.zst").assert_exit_code(0);
    skep.run(&["rebuild"]).assert_exit_code(0);
    run_exposure(&skep, "none@1").assert_exit_code(0);
}

#[test]
fn chunk_with_a_newer_format_affects_only_its_machine() {
    let skep = create_store_with_two_machines();
    skep.run_shell("LC_ALL=C sed -i '1s/\"format\":2/\"format\":3/' data/raw/two/*/*/*.zst").assert_exit_code(0);
    skep.run_shell("rm -r data/tables.sqlite data/ledgers").assert_exit_code(0);
    assert_coverage_gap(&skep, &[], "none@1", "two", "damaged_parts");
    skep.run_with_stdin(&["exposure", "-", "--endpoint", "one"], "none@1").assert_exit_code(0);
}

#[test]
fn corrupt_outbox_entry_is_counted_and_replaced_by_a_notice() {
    let skep = create_store_with_two_machines();
    let webhook = MockWebhook::start_json(&skep);
    skep.write_file("data/outbox/0a1b.json", "{\"form");
    assert_eq!(skep.query_columns(&["status"], "unsent_alerts"), ["1"]);
    skep.run(&["redrive"]).assert_exit_code(0);
    assert_eq!(select_columns(&webhook.take_json_messages(), "kind"), ["notice"]);
    assert_eq!(skep.query_columns(&["status"], "unsent_alerts"), ["0"]);
}

#[test]
fn corrupt_decision_fails_queries_until_its_loss_is_accepted() {
    let skep = create_store_with_two_machines();
    skep.run_with_stdin(&["resolve", "-", "--endpoint", "two", "--why", "done"], "a@1").assert_exit_code(0);
    skep.run(&["enroll", "three"]).assert_exit_code(0);
    skep.write_file("data/decisions/0000000003.json", "");
    skep.run(&["verify"]).assert_exit_code(3);
    run_exposure(&skep, "none@1").assert_exit_code(3).assert_stderr_contains("accept-loss 3");
    skep.run(&["decisions", "accept-loss", "3"]).assert_exit_code(0);
    assert_eq!(skep.query_columns(&["who", "a@1", "--endpoint", "two"], "state"), ["unconfirmed"]);
    skep.run(&["verify"]).assert_exit_code(0);
}

#[test]
fn missing_name_index_entry_is_detected_and_rebuilt() {
    let skep = create_store_with_two_machines();
    let tables = rusqlite::Connection::open(skep.path("data/tables.sqlite")).unwrap();
    tables.execute("DELETE FROM inventory_names WHERE name = 'needle'", ()).unwrap();
    assert_verify_reports(&skep, "inventory_names needle#needle missing");
    skep.run(&["rebuild"]).assert_exit_code(0);
    run_exposure(&skep, "other@1.0.0\nWe found needle >=0.0.1").assert_exit_code(1);
}

#[test]
fn missing_or_outdated_ledger_is_not_used_for_queries() {
    for corruption in ["cp older data/ledgers/one/project.501", "rm data/ledgers/one/project.501"] {
        let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["other@1"]).with_device_id("one").to_ndjson());
        skep.run_shell("cp data/ledgers/one/project.501 older").assert_exit_code(0);
        skep.ingest(&ScanBuilder::at_hour(2, &["needle@1"]).with_device_id("one").to_ndjson());
        skep.run_shell(corruption).assert_exit_code(0);
        for command in [&["current", "--name", "needle"][..], &["history"], &["sbom", "one"]] {
            skep.run(command).assert_exit_code(3).assert_stderr_contains("`skep rebuild`");
        }
        let output = skep
            .run_with_stdin(&["exposure", "-", "--during", "2026-01-01..2026-12-31", "--format", "ndjson"], "needle");
        assert_eq!(select_output_columns(&output, "during"), ["maybe"]);
        assert_contains_all(&output.stdout, &["skep rebuild"]);
        skep.run(&["verify"]).assert_exit_code(1);
        skep.run(&["rebuild"]).assert_exit_code(0);
        assert_eq!(skep.query_columns(&["current"], "normalized_name"), ["needle"]);
    }
}
