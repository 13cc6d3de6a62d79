//! The files that `install` and `uninstall` write and remove, under `DESTDIR`. No schedule is loaded.

use std::{fs, os::unix::fs::PermissionsExt};

use skep_agent::Spool;
use skep_test_support::agent_fixture::AgentFixture;

use crate::fixture::{UNREACHABLE_URL, create_cli};

fn list_installed_files(fixture: &AgentFixture) -> Vec<String> {
    fixture.run_shell("cd root; find . -type f | cut -c3- | LC_ALL=C sort >../files; cd ..");
    fs::read_to_string(fixture.path("files")).unwrap().lines().map(Into::into).collect()
}

#[test]
fn install_replaces_legacy_files_and_uninstall_removes_every_file() {
    let platforms = [
        ("Darwin", "Library/LaunchDaemons/dev.skep.", &["plist"][..], "StartCalendarInterval"),
        ("Linux", "etc/systemd/system/skep-", &["service", "timer"], "OnCalendar"),
    ];
    for (os, path_prefix, extensions, calendar_key) in platforms {
        let mut fixture = AgentFixture::default();
        let list_schedule_files =
            |name| extensions.iter().map(move |extension| format!("{path_prefix}{name}.{extension}"));
        for legacy_file in list_schedule_files("baseline")
            .chain(list_schedule_files("project"))
            .chain(["etc/skep/device.env", "etc/skep/scan"].map(Into::into))
        {
            fixture.run_shell(&format!("mkdir -p $(dirname root/{legacy_file}); touch root/{legacy_file}"));
        }
        fixture.set_env("SKEP_OS", os);
        fixture.enroll_and_install(&create_cli(), UNREACHABLE_URL);
        let mut expected: Vec<_> = list_schedule_files("agent")
            .chain(list_schedule_files("check"))
            .chain(["etc/skep/agent.json", "opt/skep/skep-agent"].map(Into::into))
            .collect();
        expected.sort();
        assert_eq!(list_installed_files(&fixture), expected);

        let schedule: String = list_schedule_files("agent")
            .map(|file| fs::read_to_string(fixture.path("root").join(file)).unwrap())
            .collect();
        assert!(schedule.contains(calendar_key) && schedule.contains("/opt/skep/skep-agent"));
        let (_, credential) = fixture.env.iter().find(|(name, _)| *name == "SKEP_CREDENTIAL").unwrap();
        assert!(!schedule.contains(credential), "the schedule contains the credential");
        assert_eq!(fs::metadata(fixture.path("root/etc/skep/agent.json")).unwrap().permissions().mode() & 0o777, 0o600);

        fixture.run_agent("uninstall").assert_exit_code(0);
        assert_eq!(list_installed_files(&fixture), [""; 0]);
        fixture.run_agent("status").assert_exit_code(1).assert_stderr_contains("skep-agent install");
    }
}

#[test]
fn scanner_that_a_user_can_overwrite_is_neither_installed_nor_run() {
    let mut fixture = AgentFixture::default();
    fixture.enroll_and_install(&create_cli(), UNREACHABLE_URL);
    let scanner_path = fixture.path("scanner").display().to_string();
    for (grant_write, revoke_write) in [("chmod g+w scanner", "chmod g-w scanner"), ("chmod o+w .", "chmod o-w .")] {
        fixture.run_shell(grant_write);
        fixture.run_agent("install").assert_exit_code(1).assert_stderr_contains(&scanner_path);
        fixture.run_installed_agent("run").assert_exit_code(1).assert_stderr_contains(&scanner_path);
        assert!(Spool::new(&fixture.path("root/var/lib/skep-agent")).list_runs().unwrap().is_empty());
        fixture.run_shell(revoke_write);
    }
    fixture.run_agent("install").assert_exit_code(0);
}

#[test]
fn uninstall_keeps_unsent_scans() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.write_lock_file("dev", "bad@1");
    fixture.enroll_and_install(&cli, UNREACHABLE_URL);
    fixture.run_installed_agent("run").assert_exit_code(1);
    fixture.run_agent("uninstall").assert_exit_code(0).assert_stderr_contains("root/var/lib/skep-agent");
    cli.run(&["ingest", fixture.path("root/var/lib/skep-agent/spool-1").to_str().unwrap()]).assert_exit_code(0);
    assert_eq!(cli.query_columns(&["who", "bad"], "state"), ["present"]);
}

#[test]
fn plain_http_is_rejected_for_a_non_loopback_host() {
    let mut fixture = AgentFixture::default();
    fixture.enroll_and_install(&create_cli(), UNREACHABLE_URL);
    fixture.set_env("SKEP_URL", "http://skep.example/v1/ingest/DEV-1");
    fixture.run_agent("install").assert_exit_code(1).assert_stderr_contains("https://");
}
