//! How the installed agent schedules, spools and uploads scans to `skep serve`.

use std::fs;

use serde_json::{Value, json};
use skep_agent::Spool;
use skep_test_support::{
    agent_fixture,
    agent_fixture::{AgentFixture, STATE_FILE},
    command::{parse_json_lines, wait_until},
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

use crate::fixture::{UNREACHABLE_URL, assert_exposure_exit_code, assert_path_is_unread, create_cli};

fn open_spool(fixture: &AgentFixture) -> Spool {
    Spool::new(&fixture.path("root/var/lib/skep-agent"))
}

fn count_spooled_scans(fixture: &AgentFixture) -> usize {
    open_spool(fixture).list_runs().unwrap().len()
}

#[test]
fn incident_clears_after_cleanup_and_rescan() {
    let cli = create_cli();
    agent_fixture::assert_incident_clears_after_rescan(&cli, &cli.start_server().url);
}

#[test]
fn scans_made_while_the_server_is_down_are_all_sent_later() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.enroll_and_install(&cli, UNREACHABLE_URL);
    for (package, round_count) in [("bad@1", 1), ("ok@1", 2)] {
        fixture.write_lock_file("dev", package);
        fixture.run_installed_agent("scan").assert_exit_code(1);
        assert_eq!(count_spooled_scans(&fixture), round_count * fixture.count_scanned_streams());
    }
    let status = fixture.run_installed_agent("status").assert_exit_code(1).stdout;
    let last_failure = fixture.load_agent_state()["failure"].take();
    assert!(status.contains(last_failure.as_str().unwrap()), "{status}");

    let server = cli.start_server();
    fixture.enroll_and_install(&cli, &server.url);
    fixture.run_installed_agent("run").assert_exit_code(0);
    assert_exposure_exit_code(&cli, "other@1", 0);
    assert_eq!(cli.query_columns(&["who", "bad"], "state"), ["removed"]);
    assert_eq!(fs::read_dir(fixture.path("root/var/lib/skep-agent/spool-1")).unwrap().count(), 0);
}

#[test]
fn full_spool_drops_the_oldest_scans_and_status_reports_the_count() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.set_env("SKEP_SPOOL_MIB", "0");
    fixture.enroll_and_install(&cli, UNREACHABLE_URL);
    fixture.run_installed_agent("run").assert_exit_code(1);
    assert_eq!(count_spooled_scans(&fixture), 1);
    let dropped_count = fixture.count_scanned_streams() - 1;
    assert_eq!(fixture.load_agent_state()["dropped"], dropped_count);
    let status = fixture.run_installed_agent("status").assert_exit_code(1).stdout;
    assert!(status.contains(&format!(": {dropped_count} scan")), "{status}");
}

#[test]
fn scan_that_evicts_older_scans_carries_the_increased_count() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.set_env("SKEP_SPOOL_MIB", "0");
    fixture.enroll_and_install(&cli, UNREACHABLE_URL);
    let mut scan_count = 0;
    for _ in 0..2 {
        fixture.run_installed_agent("scan").assert_exit_code(1);
        assert_eq!(count_spooled_scans(&fixture), 1);
        scan_count += fixture.count_scanned_streams();
    }
    assert!(scan_count >= 4);

    // `uninstall` sends the spool, and makes no further scan.
    let server = cli.start_server();
    fixture.run_shell(&format!("sed -i.old 's|{UNREACHABLE_URL}/|{}/|' root/etc/skep/agent.json", server.url));
    fixture.run_agent("uninstall").assert_exit_code(0);
    let records = parse_json_lines(&cli.query_columns(&["raw"], "payload").join("\n"));
    let scopes = records.iter().filter(|record| record["record_type"] == "skep_scope");
    assert_eq!(Vec::from_iter(scopes.map(|scope| &scope["scans_lost"])), [&json!(scan_count - 1)]);
}

#[test]
fn no_scan_is_evicted_unless_the_count_can_be_persisted() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.set_env("SKEP_SPOOL_MIB", "0");
    fixture.enroll_and_install(&cli, UNREACHABLE_URL);
    fixture.run_installed_agent("scan").assert_exit_code(1);
    let spool = open_spool(&fixture);
    let runs = spool.list_runs().unwrap();
    assert_eq!(runs.len(), 1);

    fixture.run_shell(&format!("rm {STATE_FILE}; mkdir {STATE_FILE}"));
    fixture.run_installed_agent("scan").assert_exit_code(1).assert_stderr_contains(STATE_FILE);
    assert_eq!(spool.list_runs().unwrap(), runs);
}

#[test]
fn scan_is_due_by_wall_clock_interval_or_if_the_clock_went_back() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    let server = cli.start_server();
    fixture.enroll_and_install(&cli, &server.url);
    fixture.run_installed_agent("run").assert_exit_code(0);
    let state_path = fixture.path(STATE_FILE);
    let uid = fixture.uid.to_string();
    for (hours_ago, expected_rescans) in
        [(5, [false, false]), (7, [true, false]), (25, [true, true]), (-2, [true, true])]
    {
        let mut state: Value = serde_json::from_slice(&fs::read(&state_path).unwrap()).unwrap();
        for scan in state["content"]["scans"][&uid].as_object_mut().unwrap().values_mut() {
            scan["at"] = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours_ago));
        }
        fs::write(&state_path, state.to_string()).unwrap();
        fixture.run_installed_agent("run").assert_exit_code(0);
        let new_state = fixture.load_agent_state();
        let parse_scan_time = |scan: &Value| scan["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        let rescans = ["baseline", "project"].map(|profile| {
            parse_scan_time(&new_state["scans"][&uid][profile])
                != parse_scan_time(&state["content"]["scans"][&uid][profile])
        });
        assert_eq!(rescans, expected_rescans, "{hours_ago}");
    }
}

#[test]
fn home_is_scanned_as_its_owner_who_cannot_report_for_another_account() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    let server = cli.start_server();
    fixture.write_lock_file("dev", "a@1\nforge\nb@1");
    fixture.run_shell("mkdir home/unreadable; chmod 0 home/unreadable");
    fixture.enroll_and_install(&cli, &server.url);
    fixture.run_agent("scan").assert_exit_code(0);
    assert_path_is_unread(&cli, "home/unreadable");
    assert_eq!(
        cli.query_columns(&["current"], "uid normalized_name"),
        ["a", "b"].map(|name| format!("{} {name}", fixture.uid))
    );
    assert!(cli.query_rows(&["endpoints", "--state", "retired"]).is_empty());
    fixture.run_shell("chmod 700 home/unreadable");
}

#[test]
fn migration_from_the_legacy_script_leaves_no_stale_stream_or_unconfirmed_row() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    let home = fixture.path("home").display().to_string();
    let uid = uzers::get_effective_uid().to_string();
    let legacy_scans = [("baseline", ".nvm"), ("project", "code")].map(|(profile, root)| {
        let packages = ["gone", "stays"].map(|name| format!("{name}@1 in {home}/{root}/package-lock.json"));
        fixture.write_lock_file(root, "stays@1");
        let scan = ScanBuilder::hours_ago(100, &[&packages[0], &packages[1]]).with_profile(profile).with_uid(&uid);
        scan.with_summary(json!({"roots": [{"path": format!("{home}/{root}")}]}))
    });
    cli.ingest(&scans_to_ndjson(&legacy_scans));
    let server = cli.start_server();
    fixture.enroll_and_install(&cli, &server.url);
    for _ in 0..2 {
        fixture.run_installed_agent("scan").assert_exit_code(0);
    }
    assert_exposure_exit_code(&cli, "other@1", 0);
    assert_eq!(
        ["gone", "stays"].map(|name| cli.query_columns(&["who", name], "state").concat()),
        ["removed", "present"]
    );
}

#[test]
fn rescan_request_reaches_only_selected_machines_with_a_valid_credential() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    let server = cli.start_server();
    fixture.enroll_and_install(&cli, &server.url);
    fixture.run_installed_agent("run").assert_exit_code(0);
    cli.ingest(&ScanBuilder::hours_ago(1, &["a@1"]).with_device_id("DEV-2").to_ndjson_with_baseline());
    cli.run(&["rescan", "nobody"]).assert_exit_code(2);
    cli.run(&["rescan", "dev-2-mac"]).assert_exit_code(0).assert_stderr_contains("DEV-2");
    assert_eq!(cli.query_columns(&["rescan", "--waiting"], "endpoint_id"), ["DEV-2"]);
    fixture.assert_no_scan_is_due();
    cli.run(&["rescan", "--all"]).assert_exit_code(0);
    let previous_scans = fixture.load_agent_state()["scans"].take();
    fixture.run_installed_agent("run").assert_exit_code(0);
    assert_ne!(fixture.load_agent_state()["scans"], previous_scans);
    wait_until("DEV-1 has rescanned", || cli.query_columns(&["rescan", "--waiting"], "endpoint_id") == ["DEV-2"]);
    cli.ingest(&ScanBuilder::hours_ago(0, &["a@1"]).with_device_id("DEV-2").to_ndjson_with_baseline());
    assert!(cli.query_rows(&["rescan", "--waiting"]).is_empty());

    cli.run(&["revoke", "DEV-1"]).assert_exit_code(0);
    fixture.run_installed_agent("run").assert_exit_code(1).assert_stderr_contains("401");
}
