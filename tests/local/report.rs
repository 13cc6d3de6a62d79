//! Tests `skep report`, `skep note` and `skep close`.

use serde_json::{Value, json};
use skep_test_support::{
    command::{TestCli, parse_json_lines, select_columns},
    scan_builder::{ScanBuilder, merge_json, scans_to_ndjson},
};

use crate::harness::{
    assertions::{CommandOutputExt, assert_contains_all},
    console_client::{extract_report_body, fetch_page},
    fixtures::{borrow_strings, create_cli_with_scans},
    queries::{query_machine_counts, query_report, run_watched_exposure},
};

/// Returns a store that watches `bad@1.0.0` as `worm`. `M1` has it installed at five paths, with install scripts.
/// `M2` had it in a lock file, `M3` never had it, and `M4` has never reported.
fn create_incident_store() -> TestCli {
    let specs: Vec<String> =
        (0..5).map(|index| format!("bad@1.0.0 in /code/{index}/node_modules/bad/package.json")).collect();
    let mut installed = ScanBuilder::hours_ago(2, &borrow_strings(&specs)).with_device_id("M1");
    let fields = json!({"source_type": "npm-node_modules", "has_lifecycle_scripts": true});
    for package in &mut installed.packages {
        *package = merge_json(package.take(), fields.clone());
    }
    let earlier_scans = [
        ScanBuilder::hours_ago(60, &["ok@1.0.0", "bad@1.0.0"]).with_device_id("M2"),
        ScanBuilder::hours_ago(3, &["ok@1.0.0"]).with_device_id("M2"),
    ];
    let latest_scans = [
        installed,
        ScanBuilder::hours_ago(1, &["ok@1.0.0"]).with_device_id("M2"),
        ScanBuilder::hours_ago(1, &["ok@1.0.0"]).with_device_id("M3"),
    ];
    let skep = create_cli_with_scans(
        &(scans_to_ndjson(&earlier_scans) + &latest_scans.map(|scan| scan.to_ndjson_with_baseline()).concat()),
    );
    let devices = "Serial,Email,Team\nM1,ana@example.com,IT\nM2,bo@example.com,Security\nM3,cy@example.com,IT\nM4,di@example.com,IT";
    skep.run_with_stdin(&["devices", "import", "-"], devices).assert_exit_code(0);
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "bad@1.0.0").assert_exit_code(0);
    skep
}

fn query_worm_report(skep: &TestCli, extra_args: &[&str]) -> Value {
    query_report(skep, &[&["--watch", "worm"], extra_args].concat(), "")
}

#[test]
fn report_has_machine_counts_and_the_exposure_rows_with_every_path() {
    let skep = create_incident_store();
    let report = query_worm_report(&skep, &["--during", "70h..50h"]);
    let count_keys =
        "installed locked_only with_install_scripts seen_in_window maybe_in_window has_it_now cleaned resolved in_all";
    assert_eq!(select_columns(&[report["machines"].clone()], count_keys), ["1 1 1 1 1 1 1 0 4"]);
    let exposure =
        skep.run(&["exposure", "--watch", "worm", "--during", "70h..50h", "--format", "ndjson"]).assert_exit_code(1);
    let columns = "endpoint_id owner state during has_lifecycle_scripts";
    assert_eq!(
        select_columns(report["rows"].as_array().unwrap(), columns),
        select_columns(&parse_json_lines(&exposure.stdout), columns)
    );
    exposure.assert_stderr_contains(report["headline"].as_str().unwrap());
    let path_counts = report["rows"].as_array().unwrap().iter().map(|row| row["paths"].as_array().unwrap().len());
    assert_eq!(path_counts.collect::<Vec<_>>(), [1, 5]);
    assert_eq!(select_columns(report["over_time"].as_array().unwrap(), "machines"), ["1", "0", "1", "1"]);
}

#[test]
fn lifecycle_script_flag_is_retained_after_removal() {
    let skep = create_incident_store();
    skep.ingest(&scans_to_ndjson(&[
        ScanBuilder::hours_ago(1, &["ok@1.0.0"]).with_device_id("M1"),
        ScanBuilder::hours_ago(0, &["ok@1.0.0"]).with_device_id("M1"),
    ]));
    assert_eq!(
        skep.query_columns(&["who", "bad"], "endpoint_id state has_lifecycle_scripts"),
        ["M1 removed true", "M2 removed false"]
    );
}

#[test]
fn team_filter_requires_the_full_name_and_applies_to_counts() {
    let skep = create_incident_store();
    let args = ["--watch", "worm", "--team", "it"];
    assert_eq!(query_machine_counts(&skep, &args, "", "installed locked_only in_all"), "1 0 3");
    assert_eq!(skep.query_columns(&["who", "bad", "--team", "Security"], "endpoint_id"), ["M2"]);
    skep.run(&["exposure", "--watch", "worm", "--team", "Sec"])
        .assert_exit_code(2)
        .assert_stderr_contains("IT, Security");
}

#[test]
fn team_filter_applies_to_rescan_and_resolve() {
    let skep = create_incident_store();
    let list_waiting = || skep.query_columns(&["rescan", "--waiting"], "endpoint_id");
    skep.run(&["rescan", "--team", "IT"]).assert_exit_code(0);
    assert_eq!(list_waiting(), ["M1", "M3", "M4"]);
    skep.run(&["rescan", "--watch", "worm", "--team", "Security"]).assert_exit_code(0).assert_stderr_has_number(1);
    assert_eq!(list_waiting(), ["M1", "M2", "M3", "M4"]);
    skep.run(&["resolve", "--watch", "worm", "--team", "Security", "--why", " "])
        .assert_exit_code(2)
        .assert_stderr_contains("--why");
    skep.ingest(&ScanBuilder::hours_ago(0, &["bad@1.0.0"]).with_device_id("M3").timed_out().to_ndjson());
    skep.run(&["resolve", "--watch", "worm", "--team", "IT", "--why", "done"])
        .assert_exit_code(2)
        .assert_stderr_contains("sighted");
    skep.run(&["resolve", "--watch", "worm", "--team", "Security", "--why", "done"]).assert_exit_code(0);
    assert_eq!(skep.query_columns(&["who", "bad", "--state", "resolved"], "endpoint_id"), ["M2"]);
}

#[test]
fn report_page_table_downloads_as_csv() {
    let skep = create_incident_store();
    let owners = fetch_page(&skep.start_server(), "/report?watch=worm&csv=who-owned-them-then");
    assert!(owners.starts_with("Owner,Team,Machines,State\nana@example.com,IT,"), "{owners}");
}

#[test]
fn owner_notice_has_only_that_owners_machines() {
    let skep = create_incident_store();
    skep.run_with_stdin(&["devices", "import", "-"], "Serial,Email\nM2,../Eve\nM1,fay@example.com").assert_exit_code(0);
    skep.run(&["report", "--watch", "worm", "--by-owner", "out"]).assert_exit_code(0);
    let expected_files = "ana@example.com.txt\nbo@example.com.txt\ndi@example.com.txt\nfay@example.com.txt\n";
    assert_eq!(skep.run_shell("ls -A out").stdout, expected_files);
    let read_notice = |owner| std::fs::read_to_string(skep.path(format!("out/{owner}@example.com.txt"))).unwrap();
    assert_eq!(read_notice("fay").matches("/node_modules/bad/").count(), 5);
    assert!(read_notice("ana").contains("may have run"));
    assert_contains_all(&read_notice("bo"), &["M2", "bad@1.0.0", "removed"]);
    assert!(!read_notice("bo").contains("M1"));
    assert_contains_all(&read_notice("di"), &["M4", "never"]);
    skep.run(&["report", "--watch", "worm", "--by-owner", "out"])
        .assert_exit_code(2)
        .assert_stderr_contains("not empty");
}

#[test]
fn closure_with_an_excepted_machine_ends_when_that_machine_is_exposed() {
    let skep = create_incident_store();
    let run_close = |extra_args: &[&str]| {
        skep.run(&[&["close", "--watch", "worm", "--why", "Di is on leave"], extra_args].concat())
    };
    run_close(&["--except", "M4"]).assert_exit_code(2).assert_stderr_contains("open").assert_stderr_has_number(2);
    skep.ingest(&scans_to_ndjson(&[
        ScanBuilder::hours_ago(1, &["ok@1.0.0"]).with_device_id("M1"),
        ScanBuilder::hours_ago(0, &["ok@1.0.0"]).with_device_id("M1"),
    ]));
    skep.run(&["resolve", "--watch", "worm", "--why", "reimaged"]).assert_exit_code(0);
    run_close(&[]).assert_exit_code(2).assert_stderr_contains("M4");
    run_close(&["--except", "M4,M3"]).assert_exit_code(0).assert_stderr_contains("M3");
    run_close(&["--except", "M4"]).assert_exit_code(2).assert_stderr_contains("already");
    assert_eq!(
        query_worm_report(&skep, &["--baseline-ttl", "1m"])["closed"][0]["other_unknown"],
        json!(["M1", "M2", "M3"])
    );
    assert!(fetch_page(&skep.start_server(), "/findings").contains("Di is on leave"));
    skep.run(&["exposure", "--watch", "worm"]).assert_exit_code(4).assert_stderr_contains("Di is on leave");
    let query_closures =
        |skep| select_columns(query_worm_report(skep, &[])["closed"].as_array().unwrap(), "why unknown stands");
    assert_eq!(query_closures(&skep), [r#"Di is on leave ["M4"] true"#]);
    assert_eq!(
        select_columns(query_worm_report(&skep, &[])["decisions"].as_array().unwrap(), "action"),
        ["watch", "resolve", "close"]
    );

    skep.ingest(&ScanBuilder::hours_ago(2, &["bad@1.0.0"]).with_device_id("M4").to_ndjson());
    assert_eq!(query_closures(&skep), [r#"Di is on leave ["M4"] false"#]);
    assert_eq!(query_worm_report(&skep, &["--endpoint", "M3"])["closed"][0]["stands"], false);
    skep.ingest(&scans_to_ndjson(&[
        ScanBuilder::hours_ago(1, &["ok@1.0.0"]).with_device_id("M4"),
        ScanBuilder::hours_ago(0, &["ok@1.0.0"]).with_device_id("M4"),
    ]));
    skep.run(&["resolve", "--watch", "worm", "--endpoint", "M4", "--why", "reimaged"]).assert_exit_code(0);
    assert_eq!(query_closures(&skep), [r#"Di is on leave ["M4"] false"#]);
}

#[test]
fn advisory_id_in_a_list_matches_and_findings_alone_are_not_clear() {
    let scans = [
        ScanBuilder::hours_ago(1, &["a@1.0.0", "b@1.0.0"]).with_finding("worm-sept", "b@1.0.0").with_device_id("M1"),
        ScanBuilder::hours_ago(1, &["ok@1.0.0"]).with_device_id("M2"),
    ];
    let skep = create_cli_with_scans(&scans.map(|scan| scan.to_ndjson_with_baseline()).concat());
    skep.run_with_stdin(&["watch", "add", "ours", "-"], "id,package,version\nEXAMPLE-0002,a,1.0.0").assert_exit_code(0);
    for list in ["EXAMPLE-0002", "worm-sept", "other\nEXAMPLE-0002"] {
        skep.run_with_stdin(&["exposure", "-"], list).assert_exit_code(1);
        assert_eq!(query_machine_counts(&skep, &["-"], list, "has_it_now"), "1");
    }
    skep.run_with_stdin(&["exposure", "-", "--endpoint", "M2"], "EXAMPLE-0002").assert_exit_code(0);
    skep.run_with_stdin(&["exposure", "-", "--endpoint", "M2"], "worm-sept")
        .assert_exit_code(4)
        .assert_stderr_contains("worm-sept");
}

#[test]
fn same_username_on_two_machines_gets_separate_notices() {
    let skep = create_cli_with_scans(&scans_to_ndjson(
        &["M1", "M2"].map(|machine| ScanBuilder::hours_ago(1, &["bad@1.0.0"]).with_device_id(machine)),
    ));
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "bad").assert_exit_code(0);
    skep.run(&["report", "--watch", "worm", "--by-owner", "out"]).assert_exit_code(0);
    let mut machine_mentions = Vec::new();
    for entry in std::fs::read_dir(skep.path("out")).unwrap() {
        let notice = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        machine_mentions.push((notice.contains("M1"), notice.contains("M2")));
    }
    machine_mentions.sort();
    assert_eq!(machine_mentions, [(false, true), (true, false)]);
}

#[test]
fn note_is_shown_for_its_list_or_machine_until_undone() {
    let skep = create_incident_store();
    for ([flag, value], text) in
        [(["--watch", "worm"], "tokens next"), (["--endpoint", "M1"], "with IT"), (["--endpoint", "M3"], "unrelated")]
    {
        skep.run(&["note", flag, value, text]).assert_exit_code(0);
    }
    skep.run(&["note", "on what?"]).assert_exit_code(2);
    skep.run(&["note", "--watch", "wrom", "slip"]).assert_exit_code(2);
    assert_eq!(skep.query_columns(&["note", "--endpoint", "M3"], "text"), ["unrelated"]);
    assert_eq!(
        select_columns(query_worm_report(&skep, &[])["notes"].as_array().unwrap(), "text"),
        ["tokens next", "with IT"]
    );
    skep.run(&["decisions", "undo", "3"]).assert_exit_code(0);
    let output = run_watched_exposure(&skep, "worm").assert_stderr_contains("with IT");
    assert!(!output.stderr.contains("tokens next"), "{}", output.stderr);
}

#[test]
fn scanner_input_is_escaped_in_every_report_format() {
    let path = "/a/<script>alert(1)</script>|[x](https://x.example)\n# forged\u{1b}[2J";
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &[&format!("bad@1.0.0 in {path}")]).to_ndjson());
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "bad").assert_exit_code(0);
    let write_report = |format| skep.run(&["report", "--watch", "worm", "--format", format]).assert_exit_code(0).stdout;
    let html = write_report("html");
    let markdown = write_report("markdown");
    assert!(!html.contains("<script"));
    assert!(!html.contains('\u{1b}'));
    assert!(!html.contains("href="));
    assert!(html.contains("<polygon"));
    assert!(markdown.contains(r"\<script\>alert(1)\</script\>\|\[x\](https\://x.example)"));
    assert!(!markdown.contains("\n# forged"));
    skep.run(&["report", "--watch", "worm", "--by-owner", "out"]).assert_exit_code(0);
    assert!(!skep.run_shell("cat out/*").stdout.contains(['\u{1b}']));
}

#[test]
fn console_report_matches_the_html_report() {
    let skep = create_incident_store();

    let server = skep.start_server();

    let report_html = skep.run(&["report", "--watch", "worm", "--format", "html"]).stdout;
    let remove_chart =
        |html: String| format!("{}{}", html.split("<figure>").next().unwrap(), html.split("</figure>").nth(1).unwrap());
    assert_eq!(
        remove_chart(extract_report_body(&fetch_page(&server, "/report?watch=worm"))),
        remove_chart(extract_report_body(&report_html))
    );
}

#[test]
fn findings_page_shows_an_unmatched_list_as_not_known_if_a_machine_is_uncovered() {
    let skep = create_incident_store();
    skep.run_with_stdin(&["watch", "add", "other", "-"], "none@1.0.0").assert_exit_code(0);
    let report = query_report(&skep, &["--watch", "other"], "");
    assert_eq!(report["verdict"], "not_known");
    assert_contains_all(&fetch_page(&skep.start_server(), "/findings"), &[report["headline"].as_str().unwrap()]);
}

#[test]
fn advisory_is_found_by_an_id_of_any_form() {
    let skep = create_cli_with_scans(
        &ScanBuilder::hours_ago(1, &["bad@1.0.0", "worse@1.0.0"]).with_finding("shai-hulud", "worse@1.0.0").to_ndjson(),
    );
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "id,package,version\nINC-7,bad,1.0.0").assert_exit_code(0);
    for (id, name) in [("INC-7", "bad"), ("inc-7", "bad"), ("shai-hulud", "worse")] {
        assert_eq!(skep.query_columns(&["who", id], "normalized_name"), [name]);
    }
}
