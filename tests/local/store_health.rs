//! Tests that a store whose tables are not up to date either reconciles them or withholds a clear answer.

use std::assert_matches;

use skep_test_support::{
    command::{TestCli, wait_until},
    scan_builder::{ScanBuilder, scans_to_ndjson},
    webhook::MockWebhook,
};

use crate::harness::{
    assertions::{assert_contains_all, assert_coverage_gap},
    fixtures::{create_cli, create_cli_with_fleet_key, create_cli_with_scans},
    queries::{list_health_issues, run_exposure, take_events},
    uploads::post_batch,
};

#[test]
fn exposure_exits_4_when_promotion_of_accepted_batch_fails() {
    let skep = create_cli_with_fleet_key();
    skep.ingest(&ScanBuilder::hours_ago(2, &["ok@1"]).with_device_id("dev-1").to_ndjson_with_baseline());
    run_exposure(&skep, "bad@1").assert_exit_code(0);
    // A file in place of the ledger directory fails every ledger operation of `dev-2`, as a full disk would.
    skep.write_file("data/ledgers/dev-2", "");
    let server = skep.start_server();
    let batch = ScanBuilder::hours_ago(1, &["bad@1"]).with_device_id("dev-2").to_ndjson();
    assert_eq!(post_batch(&server, batch), 202);

    skep.run_exposure_when_idle("bad@1").assert_exit_code(4).assert_stderr_contains("dev-2");
    skep.run(&["who", "bad"]).assert_exit_code(0).assert_stderr_contains("dev-2");
    assert_matches!(&list_health_issues(&skep)[..], [issue] if issue.contains("dev-2"));
    skep.run(&["verify"]).assert_exit_code(3);
    drop(server);
    run_exposure(&skep, "bad@1").assert_exit_code(4).assert_stderr_contains("dev-2");

    std::fs::remove_file(skep.path("data/ledgers/dev-2")).unwrap();
    run_exposure(&skep, "bad@1").assert_exit_code(1);
    assert_eq!(skep.query_columns(&["status"], "behind"), ["[]"]);
}

#[test]
fn exposure_waits_for_a_batch_that_was_already_accepted() {
    let skep = create_cli_with_fleet_key();
    skep.ingest(&ScanBuilder::hours_ago(2, &["ok@1"]).to_ndjson_with_baseline());
    let server = skep.start_server();
    run_exposure(&skep, "bad@1").assert_exit_code(0);
    // The server defers a run that has no summary, so a query that did not wait would still be clear.
    let batch = ScanBuilder::hours_ago(1, &["bad@1"]).without_summary().to_ndjson();
    assert_eq!(post_batch(&server, batch), 202);
    skep.run_exposure_when_idle("bad@1").assert_exit_code(1);
    assert_eq!(skep.query_columns(&["who", "bad"], "state"), ["sighted"]);
}

/// Returns a store with two machines. `DEV-1` has `bad@1` in a run of several chunks.
fn create_backup_source() -> TestCli {
    let skep = create_cli_with_scans(&scans_to_ndjson(&[
        ScanBuilder::hours_ago(3, &["ok@1"]),
        ScanBuilder::hours_ago(3, &["ok@1"]).with_device_id("DEV-2"),
    ]));
    let exposed_scan = ScanBuilder::hours_ago(1, &["ok@1", "bad@1"]).timed_out().to_ndjson();
    for line in exposed_scan.lines() {
        skep.ingest(line);
    }
    skep
}

#[test]
fn raw_files_copied_in_any_order_are_projected() {
    let source = create_backup_source();
    let listing = source.run_shell("cd data; find raw -type f | sort").assert_exit_code(0).stdout;
    let mut files: Vec<&str> = listing.lines().collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..4 {
        let skep = create_cli();
        rng.shuffle(&mut files);
        for file in &files {
            let source_directory = source.path("data").display().to_string();
            let target_directory = skep.path("data").display().to_string();
            let copy = format!("cp -a --parents '{file}' {target_directory}");
            skep.run_shell(&format!("mkdir -p {target_directory}; cd {source_directory}; {copy}; sleep 0.1"))
                .assert_exit_code(0);
            for _ in 0..2 {
                skep.run(&["who", "ok"]).assert_exit_code(0);
            }
        }
        run_exposure(&skep, "bad@1").assert_exit_code(1);
        skep.run(&["verify"]).assert_exit_code(0);
        assert_eq!(skep.query_rows(&["runs"]), source.query_rows(&["runs"]));
    }
}

#[test]
fn partly_copied_chunk_is_read_again_when_complete() {
    let source = create_cli_with_scans(&scans_to_ndjson(&[
        ScanBuilder::hours_ago(2, &["ok@1"]),
        ScanBuilder::hours_ago(1, &["ok@1", "bad@1"]),
    ]));
    let skep = create_cli();
    let source_directory = source.path("data/raw").display().to_string();
    skep.run_shell(&format!("mkdir data; cp -a {source_directory} data/; truncate -s 100 data/raw/*/*/run-1/*"))
        .assert_exit_code(0);
    assert_coverage_gap(&skep, &[], "bad@1", "DEV-1", "damaged_parts");
    skep.run_shell(&format!("cp -a {source_directory} data/")).assert_exit_code(0);
    run_exposure(&skep, "bad@1").assert_exit_code(1);
}

#[test]
fn server_projects_raw_that_is_copied_in() {
    let source = create_backup_source();
    let skep = create_cli();
    let _server = skep.start_server();
    skep.run_shell(&format!("cp -a {} data/", source.path("data/raw").display())).assert_exit_code(0);
    wait_until("both ledgers exist", || skep.run_shell("ls data/ledgers/*/*").stdout.lines().count() == 2);
}

#[test]
fn chunk_copied_into_a_complete_run_is_projected() {
    let source = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["bad@2"]).to_ndjson());
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["bad@1"]).to_ndjson_with_baseline());
    skep.run_shell("sleep 0.1").assert_exit_code(0);
    run_exposure(&skep, "bad@2").assert_exit_code(0);
    skep.run_shell(&format!("cp -a {} data/", source.path("data/raw").display())).assert_exit_code(0);
    run_exposure(&skep, "bad@2").assert_exit_code(1);
}

#[test]
fn copied_raw_is_projected_while_its_stream_has_a_pending_batch() {
    let source = create_cli_with_scans(&ScanBuilder::hours_ago(2, &["bad@1"]).to_ndjson());
    let skep = create_cli_with_fleet_key();
    skep.ingest(&ScanBuilder::hours_ago(3, &["ok@1"]).to_ndjson());
    let server = skep.start_server();
    skep.run_shell(&format!("cp -a {} data/", source.path("data/raw").display())).assert_exit_code(0);
    let batch = ScanBuilder::hours_ago(1, &["ok@1"]).without_summary().to_ndjson();
    assert_eq!(post_batch(&server, batch), 202);
    run_exposure(&skep, "bad@1").assert_exit_code(1);
}

#[test]
fn backup_copied_one_directory_too_deep_is_reported() {
    let source = create_backup_source();
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["ok@1"]).to_ndjson_with_baseline());
    skep.run_shell(&format!("cp -r {} data/raw", source.path("data/raw").display())).assert_exit_code(0);
    run_exposure(&skep, "bad@1").assert_exit_code(4).assert_stderr_contains("raw/raw/");
    skep.run(&["verify"]).assert_exit_code(4);
    skep.run_shell("rm -r data/raw/raw").assert_exit_code(0);
    run_exposure(&skep, "bad@1").assert_exit_code(0);
}

#[test]
fn stream_missing_from_the_tables_alerts_once_it_is_restored() {
    let skep = create_cli_with_scans(&scans_to_ndjson(&[
        ScanBuilder::hours_ago(1, &["bad@1"]).with_device_id("one"),
        ScanBuilder::hours_ago(1, &["bad@1"]).with_device_id("two"),
    ]));
    let webhook = MockWebhook::start_json(&skep);
    skep.run_shell("rm data/tables.sqlite*; mv data/ledgers/two aside; touch data/ledgers/two").assert_exit_code(0);
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "bad@1").assert_exit_code(0);
    skep.run(&["redrive"]);
    assert_eq!(take_events(&webhook), ["list one bad@1 present"]);
    skep.run_shell("rm data/ledgers/two; mv aside data/ledgers/two").assert_exit_code(0);
    skep.run(&["redrive"]).assert_exit_code(0);
    assert_contains_all(&take_events(&webhook).concat(), &[" two bad@1 present"]);
}

#[test]
fn run_id_cannot_collide_with_a_marker_file() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(2, &["ok@1"]).to_ndjson());
    for run_id in ["judged", "judged.mark"] {
        skep.ingest(&ScanBuilder::hours_ago(1, &["bad@1"]).to_ndjson().replace("run-1", run_id));
    }
    assert_eq!(skep.query_rows(&["runs"]).len(), 3);
}

#[test]
fn retired_machine_that_reports_with_a_slow_clock_is_not_covered() {
    let skep = create_cli_with_scans(
        &(ScanBuilder::hours_ago(30, &["ok@1"]).with_device_id("slow").to_ndjson()
            + &ScanBuilder::hours_ago(1, &["ok@1"]).to_ndjson_with_baseline()),
    );
    skep.run(&["retire", "slow"]).assert_exit_code(0);
    skep.ingest(&ScanBuilder::hours_ago(24, &["ok@2"]).with_device_id("slow").to_ndjson());
    assert_coverage_gap(&skep, &[], "bad@1", "slow", "reported_since_retired");
    skep.run(&["retire", "slow"]).assert_exit_code(0);
    run_exposure(&skep, "bad@1").assert_exit_code(0);
}
