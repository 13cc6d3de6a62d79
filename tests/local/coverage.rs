//! Tests what scans must have covered for a package to count as removed and a machine as covered.

use serde_json::json;
use skep_test_support::{
    command::{TestCli, parse_json_lines, select_columns},
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

use crate::harness::{
    assertions::{assert_contains_all, assert_coverage_gap, assert_has_cause},
    console_client::fetch_page,
    fixtures::{create_cli, create_cli_with_scans},
    queries::{query_machine_counts, run_exposure},
    uploads::post_device_batch,
};

const BAD_SPEC: &str = "bad@1 in /code/app/package-lock.json";
const OTHER_SPEC: &str = "ok@1 in /code/other/package-lock.json";

/// Occurs only in the warning about machines without an agent, which has no structured form.
const NO_AGENT_TERM: &str = "no agent";

fn query_bad_package_state(skep: &TestCli) -> Vec<String> {
    skep.query_columns(&["who", "bad"], "state")
}

/// Returns a scan with `BAD_SPEC`, and two later scans without it, to which `modify` has been applied.
fn create_removal_scans(modify: impl Fn(ScanBuilder) -> ScanBuilder) -> [ScanBuilder; 3] {
    [
        ScanBuilder::hours_ago(3, &[BAD_SPEC, OTHER_SPEC]),
        modify(ScanBuilder::hours_ago(2, &[OTHER_SPEC])),
        modify(ScanBuilder::hours_ago(1, &[OTHER_SPEC])),
    ]
}

/// Splits `ndjson` into its other records and its diagnostics.
fn split_diagnostics(ndjson: &str) -> (String, String) {
    ndjson.split_inclusive('\n').partition(|line| !line.contains("\"diagnostic\""))
}

#[test]
fn run_does_not_cover_a_skipped_path_in_any_arrival_order() {
    for (skipped_path, expected) in
        [("/code/app", "unconfirmed"), ("/code/app/package-lock.json", "unconfirmed"), ("/code/ap", "removed")]
    {
        let ndjson = scans_to_ndjson(&create_removal_scans(|scan| scan.with_skipped_path(skipped_path)));
        let (records, diagnostics) = split_diagnostics(&ndjson);
        for uploads in [vec![&ndjson], vec![&diagnostics, &records], vec![&records, &diagnostics]] {
            let skep = create_cli();
            for upload in uploads {
                skep.ingest(upload);
            }
            assert_eq!(query_bad_package_state(&skep), [expected], "{skipped_path}");
            let reasons = assert_has_cause(&skep.query_rows(&["endpoints"]), "DEV-1", "unread");
            assert_contains_all(&reasons, &[&format!("{skipped_path} (")]);
            skep.run(&["verify"]).assert_exit_code(0);
        }
    }
}

#[test]
fn run_with_missing_diagnostics_proves_absence_only_if_their_count_did_not_grow() {
    let mut scans = create_removal_scans(|scan| scan.with_skipped_path("/code/ap"));
    let (records, _) = split_diagnostics(&scans_to_ndjson(&scans));
    assert_eq!(query_bad_package_state(&create_cli_with_scans(&records)), ["unconfirmed"]);
    scans[0] = scans[0].clone().with_skipped_path("/code/ap");
    let (records, _) = split_diagnostics(&scans_to_ndjson(&scans));
    assert_eq!(query_bad_package_state(&create_cli_with_scans(&records)), ["removed"]);
}

#[test]
fn diagnostics_from_a_device_count_only_for_its_own_runs() {
    let (records, diagnostics) =
        split_diagnostics(&scans_to_ndjson(&create_removal_scans(|scan| scan.with_skipped_path("/code/ap"))));
    let skep = create_cli_with_scans(&records);
    let server = skep.start_server();
    for (device, expected) in [("DEV-2", "unconfirmed"), ("DEV-1", "removed")] {
        let credential = skep.query_columns(&["enroll", device], "credential").remove(0);
        let batch = diagnostics.clone();
        assert_eq!(post_device_batch(&server, device, &credential, batch), 202);
        skep.run(&["verify"]).assert_exit_code(0);
        assert_eq!(query_bad_package_state(&skep), [expected]);
    }
}

#[test]
fn empty_run_with_a_scope_record_proves_absence_within_its_scope() {
    let cases = [
        (json!({}), "removed"),
        (json!({"left_out": ["/code/app"]}), "unconfirmed"),
        (json!({"not_covered": [{"path": "/code/app"}]}), "unconfirmed"),
        (json!({"covers": ["/elsewhere"]}), "unconfirmed"),
        (json!({"covers": [], "covered_by_others": [{"covers": ["/code"]}]}), "removed"),
        (json!({"ecosystems": ["pypi"]}), "unconfirmed"),
        (json!({"ended_by_itself": false}), "unconfirmed"),
    ];
    for (scope, expected) in cases {
        let remove_packages = |scan: ScanBuilder| ScanBuilder {
            packages: Vec::new(),
            ..scan.with_summary(json!({"files_considered": 0, "roots": []}))
        };
        let scans = create_removal_scans(|scan| remove_packages(scan).with_scope(scope.clone()));
        let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
        assert_eq!(query_bad_package_state(&skep), [expected], "{scope}");
    }
}

#[test]
fn empty_machine_with_scope_records_is_clear() {
    let scans = ["baseline", "project"]
        .map(|profile| ScanBuilder::hours_ago(1, &[]).with_profile(profile).with_scope(json!({})));
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    let output = run_exposure(&skep, "pypi:bad@1").assert_exit_code(0);
    assert!(!output.stderr.contains(NO_AGENT_TERM), "{}", output.stderr);
}

#[test]
fn clear_answer_warns_about_a_machine_without_an_agent() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &[OTHER_SPEC]).to_ndjson_with_baseline());
    run_exposure(&skep, "bad@1").assert_exit_code(0).assert_stderr_contains(NO_AGENT_TERM);
}

#[test]
fn ecosystem_that_the_scanner_does_not_support_is_a_coverage_gap() {
    let old_scanner_scans = ["baseline", "project"].map(|profile| {
        ScanBuilder::hours_ago(1, &[]).with_profile(profile).with_scope(json!({"ecosystems": ["npm", "mcp"]}))
    });
    let skep = create_cli_with_scans(
        &(scans_to_ndjson(&old_scanner_scans)
            + &ScanBuilder::hours_ago(1, &["go:a@1"]).with_device_id("DEV-2").to_ndjson_with_baseline()),
    );
    run_exposure(&skep, "npm:bad@1").assert_exit_code(0);
    assert_coverage_gap(&skep, &[], "go:bad@1", "DEV-1", "not_looked_for");
}

#[test]
fn skipped_path_is_a_coverage_gap_for_affected_ecosystems_until_accepted() {
    let scan = ScanBuilder::hours_ago(1, &[OTHER_SPEC, "go:a@1"])
        .with_skipped_path("/home/ana/app/yarn.lock")
        .with_skipped_path("/code/node_modules/a/yarn.lock");
    let second_scan = scan.clone().with_device_id("DEV-2").with_skipped_path("/srv");
    // Diagnostics name only their run, so the two machines need different run ids.
    let second_ndjson = second_scan.to_ndjson_with_baseline().replace("run-1", "run-9");
    let skep = create_cli_with_scans(&(scan.to_ndjson_with_baseline() + &second_ndjson));
    let run_machine_exposure = |machine, spec| skep.run_with_stdin(&["exposure", "-", "--endpoint", machine], spec);
    run_machine_exposure("DEV-1", "go:bad@1").assert_exit_code(0);
    let reasons = assert_coverage_gap(&skep, &["--endpoint", "DEV-1"], "npm:bad@1", "DEV-1", "unread");
    assert_contains_all(&reasons, &["/home/ana/app/yarn.lock ("]);
    run_machine_exposure("DEV-1", "npm:bad@1").assert_stderr_contains("skep accept-path");
    run_machine_exposure("DEV-2", "go:bad@1").assert_exit_code(4);

    let run_accept_path = |args: &[&str]| skep.run(&[&["accept-path", "--why", "x"], args].concat());
    for path in ["/srv", "/", "~"] {
        run_accept_path(&[path]).assert_exit_code(2);
    }
    run_accept_path(&["/srv/", "--endpoint", "DEV-1"]).assert_exit_code(0);
    run_accept_path(&["~/app"]).assert_exit_code(0);
    run_machine_exposure("DEV-1", "npm:bad@1").assert_exit_code(0).assert_stderr_contains("accepted");
    let reasons = assert_coverage_gap(&skep, &["--endpoint", "DEV-2"], "npm:bad@1", "DEV-2", "unread");
    assert_contains_all(&reasons, &["/srv ("]);
    run_accept_path(&["/srv", "--endpoint", "DEV-2"]).assert_exit_code(0);
    run_machine_exposure("DEV-2", "npm:bad@1").assert_exit_code(0);
}

#[test]
fn missing_profile_is_a_coverage_gap_for_its_ecosystems_until_accepted() {
    let skep = create_cli_with_scans(
        &ScanBuilder::hours_ago(1, &[OTHER_SPEC, "homebrew:git@2"]).with_profile("baseline").to_ndjson(),
    );
    run_exposure(&skep, "homebrew:bad@1").assert_exit_code(0);
    let reasons = assert_coverage_gap(&skep, &[], "npm:bad@1", "DEV-1", "missing_profile");
    assert_contains_all(&reasons, &["project"]);
    skep.run(&["accept-empty", "DEV-1", "--profile", "projcet"]).assert_exit_code(2);
    skep.run(&["accept-empty", "DEV-1", "--profile", "project"]).assert_exit_code(0);
    run_exposure(&skep, "npm:bad@1").assert_exit_code(0);
}

#[test]
fn window_requires_complete_scans_before_its_start_and_after_its_end() {
    let skep = create_cli_with_scans(
        &[20, 10, 2].map(|hours| ScanBuilder::hours_ago(hours, &[OTHER_SPEC]).to_ndjson_with_baseline()).concat(),
    );
    let run_window_exposure = |window| skep.run_with_stdin(&["exposure", "-", "--during", window], "bad@1");
    for window in ["15h..5h", "15h..", "..5h"] {
        run_window_exposure(window).assert_exit_code(0);
    }
    assert_coverage_gap(&skep, &["--during", "25h..5h"], "bad@1", "DEV-1", "no_scan_by");
    assert_coverage_gap(&skep, &["--during", "15h..1h"], "bad@1", "DEV-1", "no_scan_since");
}

#[test]
fn reactivated_machine_is_not_covered_until_it_reports() {
    for reactivation_args in [&["enroll", "DEV-2"][..], &["devices", "import", "-"]] {
        let format_scans =
            |hours| ScanBuilder::hours_ago(hours, &[OTHER_SPEC]).with_device_id("DEV-2").to_ndjson_with_baseline();
        let skep = create_cli_with_scans(
            &(ScanBuilder::hours_ago(1, &[OTHER_SPEC]).to_ndjson_with_baseline() + &format_scans(2)),
        );
        let device_list = "Serial Number,Owner\ndev-2,bo\n";
        skep.run_with_stdin(&["devices", "import", "-"], device_list).assert_exit_code(0);
        skep.run(&["retire", "DEV-2"]).assert_exit_code(0);
        run_exposure(&skep, "bad@1").assert_exit_code(0);
        skep.run_with_stdin(reactivation_args, device_list).assert_exit_code(0);
        assert_coverage_gap(&skep, &[], "bad@1", "DEV-2", "silent_since_return");
        skep.ingest(&format_scans(0));
        run_exposure(&skep, "bad@1").assert_exit_code(0);
        assert_eq!(query_machine_counts(&skep, &["-"], "bad@1", "unknown in_all"), "0 2");
    }
}

/// Formats both recurring scans of `uid`, whose scope records list the accounts `listed_uids`. Uid 502 has `BAD_SPEC`.
fn format_account_scans(hours: i64, uid: &str, listed_uids: &[&str]) -> String {
    let accounts = listed_uids.iter().map(|uid| json!({"uid": uid, "name": "someone"})).collect::<Vec<_>>();
    let packages = if uid == "502" { &[BAD_SPEC][..] } else { &[] };
    scans_to_ndjson(&["baseline", "project"].map(|profile| {
        ScanBuilder::hours_ago(hours, packages)
            .with_profile(profile)
            .with_uid(uid)
            .with_scope(json!({"accounts": accounts}))
    }))
}

#[test]
fn listed_account_without_a_scan_is_a_coverage_gap() {
    let skep = create_cli_with_scans(&format_account_scans(3, "0", &["0", "502"]));
    let reasons = assert_coverage_gap(&skep, &[], "none@1", "DEV-1", "account_not_scanned");
    assert_contains_all(&reasons, &["someone", "502", "baseline"]);
}

#[test]
fn streams_of_a_deleted_account_are_retired_in_any_arrival_order() {
    let uploads = [
        format_account_scans(100, "502", &["0", "502"]),
        format_account_scans(2, "0", &["0"]),
        format_account_scans(1, "0", &["0"]),
    ];
    for order in [[0, 1, 2], [2, 1, 0]] {
        let skep = create_cli();
        for index in order {
            skep.ingest(&uploads[index]);
        }
        assert_eq!(skep.query_columns(&["endpoints", "--state", "retired"], "uid standing"), ["502 vouched"; 2]);
        assert_eq!(query_bad_package_state(&skep), ["unconfirmed"]);
        skep.run(&["verify"]).assert_exit_code(0);
        for run in ["run-1", "run-2"] {
            skep.run(&["void", run]).assert_exit_code(0);
        }
        assert_eq!(query_bad_package_state(&skep), ["present"]);
    }
}

#[test]
fn endpoints_exposure_and_console_agree_on_standing_and_reasons() {
    let scans = [
        ScanBuilder::hours_ago(1, &[OTHER_SPEC]).with_device_id("fine").to_ndjson_with_baseline(),
        ScanBuilder::hours_ago(1, &[OTHER_SPEC]).with_device_id("half").to_ndjson(),
        ScanBuilder::hours_ago(99, &[OTHER_SPEC]).with_device_id("old").to_ndjson_with_baseline(),
        ScanBuilder::hours_ago(2, &[OTHER_SPEC])
            .with_device_id("shut")
            .with_skipped_path("/code/app")
            .to_ndjson_with_baseline(),
    ];
    let skep = create_cli_with_scans(&scans.concat());
    skep.run(&["enroll", "new"]).assert_exit_code(0);
    let columns = "endpoint_id standing reasons";
    let mut endpoint_rows = skep.query_columns(&["endpoints", "--standing", "never_seen,stale,doubtful"], columns);
    endpoint_rows.dedup();
    let output =
        skep.run_with_stdin(&["exposure", "-", "--unvouched", "--format", "ndjson"], "bad@1").assert_exit_code(4);
    let exposure_rows = parse_json_lines(&output.stdout);
    assert_eq!(select_columns(&exposure_rows, columns), endpoint_rows);
    assert_eq!(endpoint_rows.len(), 4);

    let html = fetch_page(&skep.start_server(), "/coverage");
    assert!(html.contains("1 of 5"));
    for reason in exposure_rows.iter().flat_map(|row| row["reasons"].as_array().unwrap()) {
        assert!(html.contains(reason.as_str().unwrap()), "{reason}");
    }
}
