//! What `skep-agent check` reports between two scans, and what skep concludes from it.

use std::{fs, thread, time::Duration};

use jiff::Timestamp;
use skep_agent::Spool;
use skep_test_support::{
    agent_fixture::AgentFixture,
    command::{ServerProcess, TestCli, wait_until},
    webhook::MockWebhook,
};

use crate::fixture::{
    UNREACHABLE_URL, assert_exposure_exit_code, create_cli, format_manifest, format_mcp_config, format_npm_cache_entry,
};

const BAD_PACKAGE: &str = "npm:bad@1.0.0";
const BAD_MANIFEST_PATH: &str = "dev/app/node_modules/bad/package.json";

/// An installed agent that has scanned a home with one project, and the server that it reports to.
struct Laptop {
    fixture: AgentFixture,
    cli: TestCli,
    server: ServerProcess,
}

impl Laptop {
    fn create() -> Self {
        Self::create_with(AgentFixture::default())
    }

    fn create_with(mut fixture: AgentFixture) -> Self {
        let cli = create_cli();
        let server = cli.start_server();
        fixture.write_lock_file("dev/app", "ok@1.0.0");
        fixture.write_file("dev/app/node_modules/ok/package.json", format_manifest("ok", "1.0.0"));
        fixture.enroll_and_install(&cli, &server.url);
        fixture.run_installed_agent("run").assert_exit_code(0);
        Self { fixture, cli, server }
    }

    /// Unlike [`AgentFixture::write_file`], this changes no other file's status.
    fn write_file(&self, path: &str, content: &str) {
        let path = self.fixture.path("home").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn install_bad_package(&self) {
        self.write_file(BAD_MANIFEST_PATH, &format_manifest("bad", "1.0.0"));
    }

    fn remove_bad_package(&self) {
        fs::remove_dir_all(self.fixture.path("home/dev/app/node_modules/bad")).unwrap();
    }

    /// Runs a check, and returns the number of package records that it says it reported.
    fn check(&self) -> usize {
        let log = self.fixture.run_installed_agent("check").assert_exit_code(0).stderr;
        let counts = log.lines().filter_map(|line| line.split_once(": ")?.1.split(' ').next());
        counts.map(|count| count.replace(',', "").parse::<usize>().unwrap()).sum()
    }

    fn query_bad_package(&self) -> Vec<String> {
        self.cli.run_exposure_when_idle(BAD_PACKAGE);
        self.cli.query_columns(&["who", "bad"], "state")
    }

    fn redirect_agent(&self, old_url: &str, new_url: &str) {
        let path = self.fixture.path("root/etc/skep/agent.json");
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(old_url, new_url)).unwrap();
    }
}

#[test]
fn package_that_is_installed_and_removed_between_scans_is_alerted_and_recorded() {
    let laptop = Laptop::create();
    let webhook = MockWebhook::start_text(&laptop.cli);
    laptop.cli.run_with_stdin(&["watch", "add", "worm", "-"], BAD_PACKAGE).assert_exit_code(0);
    laptop.install_bad_package();
    assert_eq!(laptop.check(), 1);
    wait_until("the alert has arrived", || webhook.take_messages().iter().any(|message| message.contains("bad@1.0.0")));

    laptop.remove_bad_package();
    assert_eq!(laptop.check(), 0);
    assert_eq!(laptop.query_bad_package(), ["sighted"]);
    assert_eq!(laptop.cli.query_columns(&["current"], "normalized_name"), ["ok"; 2]);
    for _ in 0..2 {
        laptop.fixture.run_installed_agent("scan").assert_exit_code(0);
    }
    assert_eq!(laptop.query_bad_package(), ["removed"]);
}

#[test]
fn check_that_finds_nothing_new_makes_no_request() {
    let laptop = Laptop::create();
    laptop.install_bad_package();
    assert_eq!(laptop.check(), 1);
    laptop.redirect_agent(&laptop.server.url, UNREACHABLE_URL);
    assert_eq!(laptop.check(), 0);
    laptop.write_file("dev/app/package-lock.json", "ok@1.0.0\n");
    laptop.write_file("dev/app/src/main.js", "");
    assert_eq!(laptop.check(), 0);
}

#[test]
fn each_kind_of_change_is_reported() {
    let tarball_url = "https://registry.example/bad/-/bad-1.0.0.tgz";
    let (cache_path, cache_entry) = format_npm_cache_entry(".npm", tarball_url, &Timestamp::now().to_string());
    let manifest = format_manifest("bad", "1.0.0");
    for (path, content) in [
        ("dev/app/package-lock.json", "ok@1.0.0\nbad@1.0.0\n"),
        ("dev/app/yarn.lock", "# yarn lockfile v1\n\nbad@^1.0.0:\n  version \"1.0.0\"\n"),
        ("dev/new/project/node_modules/bad/package.json", &manifest),
        ("dev/Acme, Inc/node_modules/bad/package.json", &manifest),
        (".cursor/mcp.json", &format_mcp_config(&["npx", "bad@1.0.0"])),
        (&cache_path, &cache_entry),
    ] {
        let laptop = Laptop::create();
        laptop.write_file(path, content);
        assert_eq!(laptop.check(), 1, "{path}");
        assert_eq!(laptop.query_bad_package(), ["sighted"], "{path}");
        assert_eq!(laptop.check(), 0, "{path}");
    }
}

#[test]
fn only_the_new_entry_of_an_existing_npm_cache_is_reported() {
    let format_entry = |name: &str, time| {
        format_npm_cache_entry(".npm", &format!("https://registry.example/{name}/-/{name}-1.0.0.tgz"), time)
    };
    let fixture = AgentFixture::default();
    let (path, first_download) = format_entry("bad", "2026-01-01T00:00:00Z");
    fixture.write_file(&path, &first_download);
    let laptop = Laptop::create_with(fixture);
    let (other_path, other_download) = format_entry("other", "2026-01-02T00:00:00Z");
    laptop.write_file(&other_path, &other_download);
    assert_eq!(laptop.check(), 1);
}

#[test]
fn package_whose_directory_was_still_empty_is_reported_by_the_next_check() {
    let laptop = Laptop::create();
    fs::create_dir(laptop.fixture.path("home/dev/app/node_modules/bad")).unwrap();
    assert_eq!(laptop.check(), 0);
    laptop.install_bad_package();
    assert_eq!(laptop.check(), 1);
}

#[test]
fn reinstall_reopens_a_resolved_row() {
    let laptop = Laptop::create();
    laptop.install_bad_package();
    laptop.check();
    laptop.remove_bad_package();
    laptop.query_bad_package();
    laptop
        .cli
        .run_with_stdin(&["resolve", "-", "--endpoint", "DEV-1", "--why", "cleaned"], BAD_PACKAGE)
        .assert_exit_code(0);
    assert_exposure_exit_code(&laptop.cli, BAD_PACKAGE, 0);
    laptop.install_bad_package();
    assert_eq!(laptop.check(), 1);
    assert_exposure_exit_code(&laptop.cli, BAD_PACKAGE, 1);
}

#[test]
fn lock_file_that_is_deleted_and_restored_is_reported_again() {
    let laptop = Laptop::create();
    fs::remove_file(laptop.fixture.path("home/dev/app/package-lock.json")).unwrap();
    assert_eq!(laptop.check(), 0);
    laptop.write_file("dev/app/package-lock.json", "ok@1.0.0\n");
    assert_eq!(laptop.check(), 1);
}

#[test]
fn private_and_excluded_directories_are_not_checked() {
    let mut fixture = AgentFixture::default();
    fixture.set_env("SKEP_LEAVE_OUT", "~/dev/secret");
    let laptop = Laptop::create_with(fixture);
    for directory in [".ssh/a", "dev/secret", "dev/app/.git/a"] {
        laptop.write_file(&format!("{directory}/package-lock.json"), "bad@1.0.0");
    }
    assert_eq!(laptop.check(), 0);
}

#[test]
fn report_made_while_the_server_is_down_is_sent_by_a_later_check() {
    let laptop = Laptop::create();
    laptop.redirect_agent(&laptop.server.url, UNREACHABLE_URL);
    laptop.install_bad_package();
    laptop.fixture.run_installed_agent("check").assert_exit_code(1);
    assert_eq!(Spool::new(&laptop.fixture.path("root/var/lib/skep-agent")).list_runs().unwrap().len(), 1);
    laptop.remove_bad_package();

    laptop.redirect_agent(UNREACHABLE_URL, &laptop.server.url);
    assert_eq!(laptop.check(), 0);
    assert_eq!(laptop.query_bad_package(), ["sighted"]);
}

#[test]
fn lost_check_state_makes_a_scan_due_and_repeats_no_report() {
    for damage_script in ["rm -r changes-1", "for file in changes-1/*; do echo corrupt >>$file; done"] {
        let laptop = Laptop::create();
        laptop.fixture.run_shell(&format!("(cd root/var/lib/skep-agent; {damage_script})"));
        assert_eq!(laptop.check(), 0);
        laptop.fixture.run_installed_agent("run").assert_exit_code(0);
        laptop.install_bad_package();
        assert_eq!(laptop.check(), 1);
    }
}

/// Runs `change` between two checks that have no scan between them, and returns the exit code for that window.
fn query_window_of_change(change: impl FnOnce(&Laptop)) -> i32 {
    // Scans are compared with a window to the second.
    let wait_for_next_second = || thread::sleep(Duration::from_millis(1100));
    let laptop = Laptop::create();
    laptop.check();
    wait_for_next_second();
    let window_start = Timestamp::now();
    change(&laptop);
    let window = format!("{window_start}..{}", Timestamp::now());
    wait_for_next_second();
    laptop.check();
    laptop.fixture.run_installed_agent("scan").assert_exit_code(0);
    assert_exposure_exit_code(&laptop.cli, BAD_PACKAGE, 0);
    laptop.cli.run_with_stdin(&["exposure", "-", "--during", &window], BAD_PACKAGE).exit_code
}

#[test]
fn checks_cover_a_window_that_contains_no_scan() {
    assert_eq!(query_window_of_change(|laptop| assert_eq!(laptop.check(), 0)), 0);
}

#[test]
fn check_that_could_not_read_a_lock_file_does_not_cover_its_window() {
    let exit_code = query_window_of_change(|laptop| {
        laptop.write_file("dev/app/pnpm-lock.yaml", "lockfileVersion: '99.0'\n");
        laptop.check();
        fs::remove_file(laptop.fixture.path("home/dev/app/pnpm-lock.yaml")).unwrap();
    });
    assert_eq!(exit_code, 4);
}

#[test]
fn check_while_the_home_is_missing_does_not_cover_its_window() {
    let exit_code = query_window_of_change(|laptop| {
        let [home, moved_home] = ["home", "moved"].map(|name| laptop.fixture.path(name));
        fs::rename(&home, &moved_home).unwrap();
        laptop.check();
        fs::rename(&moved_home, &home).unwrap();
    });
    assert_eq!(exit_code, 4);
}

#[test]
fn install_of_more_packages_than_fit_on_a_command_line_is_reported_in_full() {
    let laptop = Laptop::create();
    for index in 0..4100 {
        let name = format!("new-{index}");
        laptop.write_file(&format!("dev/app/node_modules/{name}/package.json"), &format_manifest(&name, "1.0.0"));
    }
    assert_eq!(laptop.check(), 4100);
}

#[test]
fn first_entry_of_an_empty_cache_is_reported() {
    let fixture = AgentFixture::default();
    fixture.run_shell("mkdir -p home/.yarn/berry/cache");
    let laptop = Laptop::create_with(fixture);
    laptop.write_file(".yarn/berry/cache/bad-npm-1.0.0-9e1101a471-10c0.zip", "");
    assert_eq!(laptop.check(), 1);
}

#[test]
fn first_use_of_a_cache_outside_the_home_is_reported() {
    let fixture = AgentFixture::default();
    fixture.write_file(".bashrc", format!("export CARGO_HOME={}", fixture.path("disk").display()));
    let laptop = Laptop::create_with(fixture);
    laptop.write_file("../disk/registry/cache/registry.example-1949cf8c/bad-1.0.0.crate", "");
    assert_eq!(laptop.check(), 1);
}

#[test]
fn manifest_that_was_still_empty_is_reported_when_it_is_written() {
    let laptop = Laptop::create();
    laptop.write_file(BAD_MANIFEST_PATH, "");
    assert_eq!(laptop.check(), 0);
    laptop.install_bad_package();
    assert_eq!(laptop.check(), 1);
}

#[test]
fn lock_file_that_was_briefly_malformed_is_not_reported_again() {
    let lock_file = "lockfileVersion: '9.0'\n\npackages:\n\n  ok@1.0.0:\n    resolution: {}\n";
    let laptop = Laptop::create();
    for (content, expected_count) in [(lock_file, 1), ("lockfileVersion: '99.0'\n", 0), (lock_file, 0)] {
        laptop.write_file("dev/app/pnpm-lock.yaml", content);
        assert_eq!(laptop.check(), expected_count);
    }
}

#[test]
fn watched_directory_that_becomes_a_symlink_to_another_accounts_directory_is_not_followed() {
    let mut fixture = AgentFixture::default();
    fixture.run_shell("mkdir -p shared/app; touch shared/app/yarn.lock");
    fixture.set_env("SKEP_ADD_FOLDERS", &fixture.path("shared").display().to_string());
    let laptop = Laptop::create_with(fixture);
    // Root could read `private`, and any other account cannot.
    let uid = laptop.fixture.uid;
    laptop.fixture.run_shell(&format!(
        "rm -r shared/app; mkdir private; echo bad==1.0 >private/requirements.txt; chmod 0 private
         ln -s ../private shared/app; chown -h {uid} shared/app"
    ));
    laptop.check();
    assert_exposure_exit_code(&laptop.cli, "pypi:bad@1.0", 0);
    laptop.fixture.run_shell("chmod 700 private");
}

#[test]
fn verdict_counts_the_machine_as_checked_only_if_the_agent_is_installed() {
    let count_checked = |cli: &TestCli| {
        cli.run_exposure_when_idle(BAD_PACKAGE);
        cli.query_report(&["-"], BAD_PACKAGE)["basis"]["with_change_checks"].clone()
    };
    assert_eq!(count_checked(&Laptop::create().cli), 1);
    let cli = create_cli();
    AgentFixture::default().run_cli_scan(&cli).assert_exit_code(0);
    assert_eq!(count_checked(&cli), 0);
}
