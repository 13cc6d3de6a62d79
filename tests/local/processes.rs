//! Tests real processes that are killed, run concurrently, run out of disk space, or are under load.

use std::{cell::Cell, process::Stdio, thread::sleep, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;
use skep_test_support::{
    command::{TestCli, wait_until},
    http,
    http::PostRequest,
    model,
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

use crate::harness::{
    fixtures::{FLEET_KEY, borrow_strings, create_cli, create_cli_with_fleet_key},
    uploads::compress_gzip,
};

/// Returns six scans of machine `M{machine_index}`. Each scan upgrades one more package.
fn create_scans(machine_index: usize) -> Vec<ScanBuilder> {
    let create_scan = |hour: i64| {
        let specs: Vec<String> = (0..6).map(|number| format!("p{number}@{}", i64::from(number < hour))).collect();
        ScanBuilder::at_hour(hour, &borrow_strings(&specs)).with_device_id(&format!("M{machine_index}"))
    };
    (0..6).map(create_scan).collect()
}

/// Writes each scan of `machine_count` machines to a file under `fleet/`, and returns the concatenated NDJSON.
fn write_fleet(skep: &TestCli, machine_count: usize) -> String {
    let scans: Vec<ScanBuilder> = (0..machine_count).flat_map(create_scans).collect();
    for (index, scan) in scans.iter().enumerate() {
        skep.write_file(&format!("fleet/{index}"), scan.to_ndjson());
    }
    scans_to_ndjson(&scans)
}

fn count_raw_files(skep: &TestCli) -> usize {
    let entries = walkdir::WalkDir::new(skep.path("data/raw")).into_iter();
    entries.flatten().filter(|entry| entry.file_type().is_file()).count()
}

/// Asserts that the listings equal those that the reference model computes from the store's raw records.
fn assert_listings_match_raw(skep: &TestCli) {
    model::compute_expected_listings(&skep.query_columns(&["raw"], "payload").join("\n"), Timestamp::now())
        .assert_matches_cli(skep);
}

#[test]
fn next_command_recovers_from_a_killed_ingest() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3 {
        let skep = create_cli();
        let ndjson = write_fleet(&skep, 12);
        skep.ingest("");
        for _ in 0..4 {
            let kill_threshold = count_raw_files(&skep) + rng.usize(1..20);
            let mut child = skep.build_command(&["ingest", "fleet"]).stderr(Stdio::null()).spawn().unwrap();
            while count_raw_files(&skep) < kill_threshold && child.try_wait().unwrap().is_none() {
                sleep(Duration::from_millis(1));
            }
            child.kill().and_then(|()| child.wait()).unwrap();
            assert!(count_raw_files(&skep) > 0);
            assert_listings_match_raw(&skep);
        }
        skep.run(&["ingest", "fleet"]).assert_exit_code(0);
        model::compute_expected_listings(&ndjson, Timestamp::now()).assert_matches_cli(&skep);
    }
}

#[test]
fn concurrent_commands_share_a_store() {
    let skep = create_cli();
    let ndjson = write_fleet(&skep, 6);
    skep.run_shell("split -n r/3 <(cat fleet/*) piece-").assert_exit_code(0);
    std::thread::scope(|scope| {
        for input in ["fleet", "piece-aa", "piece-ab", "piece-ac"] {
            scope.spawn(|| skep.run(&["ingest", input]).assert_exit_code(0));
        }
        wait_until("the store exists", || skep.path("data/raw").exists());
        skep.run(&["rebuild"]).assert_exit_code(0);
    });
    model::compute_expected_listings(&ndjson, Timestamp::now()).assert_matches_cli(&skep);
}

#[test]
fn full_disk_exits_3_and_needs_no_repair() {
    let skep = create_cli();
    let ndjson = write_fleet(&skep, 12);
    skep.ingest("");
    // A write beyond the file size limit fails, as it would on a full disk.
    skep.run_shell("trap '' XFSZ; ulimit -f 200; skep ingest fleet")
        .assert_exit_code(3)
        .assert_stderr_contains("stored");
    assert_listings_match_raw(&skep);
    skep.run(&["ingest", "fleet"]).assert_exit_code(0);
    model::compute_expected_listings(&ndjson, Timestamp::now()).assert_matches_cli(&skep);
}

/// Posts each machine's scans in order, with all machines concurrent, and returns the NDJSON of the accepted batches.
/// Calls `on_accepted` after each response with status 202.
async fn post_fleet_scans(
    url: &str,
    machines: impl Iterator<Item = Vec<ScanBuilder>>,
    on_accepted: impl Fn(),
) -> String {
    let client = &http::create_http_client();
    let on_accepted = &on_accepted;
    let post_scans = |scans: Vec<ScanBuilder>| async move {
        let mut accepted = String::new();
        for batch in scans_to_ndjson(&scans).split_inclusive('\n').collect::<Vec<_>>().chunks(5).map(<[&str]>::concat) {
            let post =
                PostRequest::new(&format!("{url}/v1/ingest"), compress_gzip(&batch)).with_bearer_token(FLEET_KEY);
            match post.send_with_client(client).await {
                Ok((202, _)) => accepted += &batch,
                _ => break,
            }
            on_accepted();
        }
        accepted
    };
    join_all(machines.map(post_scans)).await.concat()
}

#[tokio::test]
async fn accepted_batches_survive_a_server_killed_under_load() {
    let skep = create_cli_with_fleet_key();
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..4 {
        let server = skep.start_server();
        let url = server.url.clone();
        let create_fleet_scans = || (0..10).map(|machine_index| create_scans(round * 10 + machine_index));
        // The fleet has 90 batches, and at most 10 are in flight.
        let kill_threshold = rng.usize(1..70);
        let server = Cell::new(Some(server));
        let accepted_count = Cell::new(0);
        let kill_at_threshold = || {
            accepted_count.update(|count| count + 1);
            if accepted_count.get() == kill_threshold {
                drop(server.take());
            }
        };
        let accepted = post_fleet_scans(&url, create_fleet_scans(), kill_at_threshold).await;
        assert!((kill_threshold..kill_threshold + 10).contains(&accepted_count.get()), "{accepted_count:?}");

        let raw = skep.query_columns(&["raw"], "payload");
        let lost_lines = Vec::from_iter(accepted.lines().filter(|line| !raw.iter().any(|stored| stored == line)));
        assert_eq!(lost_lines, [""; 0]);
        assert_listings_match_raw(&skep);
    }
}

#[tokio::test]
async fn two_hundred_scanners_are_served_during_an_oversized_upload() {
    let skep = create_cli_with_fleet_key();
    let create_fleet_scans = || (0..200).map(|machine_index| create_scans(machine_index)[..1].to_vec());
    let server = skep.start_server();
    let oversized_body = compress_gzip(&"{".repeat(1 << 20)).repeat(1000);
    let oversized_post =
        PostRequest::new(&format!("{}/v1/ingest", server.url), oversized_body).with_bearer_token(FLEET_KEY);
    let (rejection, accepted) = tokio::join!(
        async { oversized_post.send_with_client(&http::create_http_client()).await },
        post_fleet_scans(&server.url, create_fleet_scans(), || {})
    );
    let (status, _) = rejection.unwrap();
    assert_eq!(status, 413);
    assert_eq!(accepted, scans_to_ndjson(&create_fleet_scans().flatten().collect::<Vec<_>>()));
    wait_until("every run is promoted", || skep.query_rows(&["runs", "--outcome", "promoted"]).len() == 200);
    model::compute_expected_listings(&accepted, Timestamp::now()).assert_matches_cli(&skep);
}
