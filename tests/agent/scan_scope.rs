//! Which directories a scan covers, and how it reports those that it cannot cover.

use std::path::PathBuf;

use skep_test_support::{
    agent_fixture::AgentFixture,
    command::{TestCli, parse_json_lines, select_columns},
};

use crate::fixture::{assert_exposure_exit_code, assert_path_is_unread, create_cli};

/// A location becomes `removed` only after two covering runs.
fn scan_twice(fixture: &AgentFixture, cli: &TestCli) {
    for _ in 0..2 {
        fixture.run_cli_scan(cli).assert_exit_code(0);
    }
}

/// Scans a home that has one package and whatever `setup_script` creates, and asserts that the package is found.
fn scan_home_after(setup_script: &str) -> TestCli {
    let fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.write_lock_file("dev/app", "bad@1");
    fixture.run_shell(setup_script);
    fixture.run_cli_scan(&cli).assert_exit_code(0);
    assert_eq!(cli.query_columns(&["current"], "normalized_name"), ["bad"], "{setup_script}");
    cli
}

#[test]
fn each_directory_is_scanned_by_one_profile_unless_it_is_private() {
    let browser_profile = "Library/Application Support/Google/Chrome/Profile 12";
    let extension = format!("{browser_profile}/Extensions/a");
    let baseline_directories = [
        ".npm/_npx/1",
        ".cache/uv/env",
        ".local/share/mise",
        "Library/Caches/pypoetry/a",
        "go/src/a",
        &extension,
        "Library/CloudStorage/Dropbox/a",
        "Library/Mobile Documents/com~apple~CloudDocs/a",
    ];
    let project_directories = [
        ".",
        "dev/app",
        "Documents/GitHub/app",
        "dev/app/.tox/py",
        "dev/app/.docker/api",
        "ends in a space ",
        "dev/Library/Accounts",
    ];
    let private_directories = [
        ".ssh/a",
        ".docker/a",
        ".cache/mozilla/a",
        "Library/Mail/a",
        "Library/VoiceTrigger/a",
        "Library/Caches/com.apple.x",
        "dev/.git/a",
        browser_profile,
    ];
    let fixture = AgentFixture::default();
    let cli = create_cli();
    for directory in baseline_directories.iter().chain(&project_directories).chain(&private_directories) {
        fixture.write_lock_file(directory, "a@1");
    }
    fixture.run_cli_scan(&cli).assert_exit_code(0);

    for (profile, directories) in [("baseline", &baseline_directories[..]), ("project", &project_directories[..])] {
        let mut expected: Vec<PathBuf> = directories
            .iter()
            .map(|directory| fixture.path("home").join(directory).join("package-lock.json").components().collect())
            .collect();
        let mut actual: Vec<PathBuf> =
            cli.query_columns(&["current", "--profile", profile], "source_file").iter().map(Into::into).collect();
        expected.sort();
        actual.sort();
        assert_eq!(actual, expected);
    }
    assert_exposure_exit_code(&cli, "pypi:bad@1", 0);
}

#[test]
fn entry_that_may_hide_a_package_is_reported_as_unread() {
    // The setup script, the reported path, and a keyword that identifies the cause.
    let cases = [
        ("mkdir -p home/dev/b; mkfifo home/dev/b/package-lock.json", "dev/b/package-lock.json", "regular"),
        ("mkfifo pipe; ln -s ../pipe home/package-lock.json", "home/package-lock.json", "regular"),
        ("mkdir home/a,b; touch home/a,b/yarn.lock", "home/a,b", "comma"),
        ("ln -s /nowhere/code home/code", "home/code", "link"),
        ("ln -s / home/all", "home/all", "system"),
        ("mkdir -p home/Library/Containers/x; ln -s Library/Containers/x home/x", "home/x", "link"),
        ("mkdir -p home/Library/Containers/x; ln -s ../Library/Containers/x home/dev/x", "dev/x", "link"),
        ("mkdir disk; ln -s $PWD/disk home/code", "home/code", "empty"),
        ("ln -s /Volumes/disk/x home/dev/app/x", "app/x", "link"),
        ("echo broken >home/dev/package-lock.json", "dev/package-lock.json", "unexpected end"),
    ];
    for (setup_script, path, keyword) in cases {
        let reasons = assert_path_is_unread(&scan_home_after(setup_script), path);
        assert!(reasons.contains(keyword), "{setup_script}: {reasons}");
    }
}

#[test]
fn entry_that_cannot_hide_a_package_causes_no_coverage_gap() {
    for setup_script in [
        "ln -s /home/author/x home/dev/app/x; ln -s $PWD/gone home/.vimrc; ln -s /usr home/dev/app/usr",
        "mkdir 'home/Photos, 2019' home/dev/a,b; touch home/dev/a,b/yarn.lock; mkfifo home/dev/pipe",
        "ln -s dev home/code; ln -s gone home/old; ln -s . home/loop; ln -s ../.. home/dev/up",
        "mkdir -p home/Library/CloudStorage/x; ln -s Library/CloudStorage/x home/x",
        "mkdir -p home/dev/node_modules/a/test; echo broken >home/dev/node_modules/a/test/package-lock.json",
    ] {
        assert_exposure_exit_code(&scan_home_after(setup_script), "npm:other@1", 0);
    }
}

#[test]
fn packages_under_symlinks_and_non_utf8_names_are_found_and_later_removed() {
    let fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.run_shell(
        r"mkdir -p disk/code/a disk/cache/uv disk/cache/mozilla home/$'caf\xe9\n' home/dev/deep disk/deep
          ln -s ../disk/code home/code; ln -s ../disk/cache home/.cache; ln -s ../../disk/deep home/dev/work
          for directory in disk/code/a disk/cache/* disk/deep; do echo bad@1 >$directory/package-lock.json; done
          echo bad@1 >home/$'caf\xe9\n'/package-lock.json",
    );
    fixture.run_cli_scan(&cli).assert_exit_code(0);
    assert_eq!(cli.query_rows(&["current"]).len(), 4);
    fixture.run_shell("rm -r disk/*/* home/caf*; touch disk/{code,cache,deep}/notes");
    scan_twice(&fixture, &cli);
    assert_eq!(cli.query_columns(&["who", "bad"], "state"), ["removed"]);
    assert_exposure_exit_code(&cli, "other@1", 0);
}

#[test]
fn symlink_is_followed_at_any_depth_and_keeps_a_name_that_the_scanner_recognizes() {
    let fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.write_lock_file("dev/app/modules.nosync/a", "a@1");
    fixture.write_lock_file("../disk/repo", "b@1");
    fixture.write_lock_file("../disk/editor/extensions/c", "c@1");
    fixture.run_shell(
        "ln -s modules.nosync home/dev/app/node_modules; ln -s $PWD/disk/editor home/.vscode
         mkdir -p home/src/host/team; ln -s $PWD/disk/repo home/src/host/team/repo; ln -s . home/src/vendor",
    );
    fixture.run_cli_scan(&cli).assert_exit_code(0);
    let files = cli.query_columns(&["current"], "source_file");
    for path in ["app/node_modules/a/", "disk/repo/", "home/.vscode/extensions/c/"] {
        assert!(files.iter().any(|file| file.contains(path)), "{path}: {files:?}");
    }
}

#[test]
fn changing_directory_settings_never_marks_an_installed_package_removed() {
    for (name, value) in [("SKEP_ADD_FOLDERS", "home"), ("SKEP_ADD_FOLDERS", "."), ("SKEP_LEAVE_OUT", "home")] {
        let mut fixture = AgentFixture::default();
        let cli = create_cli();
        fixture.write_lock_file(".npm/a", "bad@1");
        fixture.write_lock_file("dev/a", "bad@1");
        fixture.run_cli_scan(&cli).assert_exit_code(0);
        fixture.set_env(name, &fixture.path(value).display().to_string());
        scan_twice(&fixture, &cli);
        let is_excluded = name == "SKEP_LEAVE_OUT";
        assert_eq!(cli.query_columns(&["who", "bad"], "state"), [if is_excluded { "unconfirmed" } else { "present" }]);
        assert_exposure_exit_code(&cli, "other@1", if is_excluded { 4 } else { 0 });
    }
}

#[test]
fn added_and_excluded_directories_change_the_scan_scope() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    for directory in ["dev/secret/a", "dev/b", "Library/Containers/code/c", "../srv/d", "../lib1/e", "../f"] {
        let package_name = &directory[directory.len() - 1..];
        fixture.write_lock_file(directory, &format!("{package_name}@1"));
    }
    fixture.set_env("SKEP_ADD_FOLDERS", &format!("~/Library/Containers/code:{}", fixture.path("srv").display()));
    fixture.set_env("SKEP_LEAVE_OUT", "~/dev/secret/");
    fixture.set_env("SKEP_SYSTEM_ROOTS", &format!("{}*:/not/there", fixture.path("lib").display()));
    fixture.run_cli_scan(&cli).assert_exit_code(0);
    assert_eq!(
        cli.query_columns(&["current"], "profile normalized_name"),
        ["baseline c", "baseline e", "project b", "project d"]
    );
    assert_exposure_exit_code(&cli, "other@1", 0);
    // A report for the same fleet with nothing excluded has one limitation fewer.
    let count_limitations = || cli.query_report(&["-"], "other@1")["limits"].as_array().unwrap().len();
    let count_with_exclusion = count_limitations();
    fixture.set_env("SKEP_LEAVE_OUT", "");
    fixture.run_cli_scan(&cli).assert_exit_code(0);
    assert_eq!(count_limitations(), count_with_exclusion - 1);

    fixture.run_shell("rm -r srv");
    fixture.run_cli_scan(&cli).assert_exit_code(0);
    assert_path_is_unread(&cli, "srv");
}

#[test]
fn skipping_a_directory_without_manifests_does_not_hide_its_copy_in_a_backup_of_the_home() {
    let fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.run_shell("mkdir -p home/notes; touch home/notes/{1..100}");
    fixture.write_lock_file(&format!("backup{}", fixture.path("home/notes").display()), "bad@1");
    fixture.run_cli_scan(&cli).assert_exit_code(0);
    assert_eq!(cli.query_columns(&["current"], "normalized_name"), ["bad"]);
}

#[test]
fn comma_separated_directory_list_is_rejected() {
    let mut fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.set_env("SKEP_LEAVE_OUT", "~/a,~/b");
    fixture.run_cli_scan(&cli).assert_exit_code(2).assert_stderr_contains("`:`");
}

#[test]
fn interrupted_scan_reports_its_outcome_and_keeps_its_records() {
    for (directive, outcome) in [("sigterm", "partial"), ("crash", "error"), ("timeout-warning", "timed_out")] {
        let fixture = AgentFixture::default();
        let cli = create_cli();
        fixture.write_lock_file("dev", &format!("bad@1\n{directive}"));
        fixture.run_cli_scan(&cli).assert_exit_code(4);
        assert_eq!(cli.query_columns(&["runs", "--profile", "project"], "outcome"), [outcome]);
        assert_eq!(cli.query_columns(&["who", "bad"], "state"), ["sighted"]);
        assert_exposure_exit_code(&cli, "other@1", 4);
    }
}

#[test]
fn timeout_warning_is_forwarded_and_counted() {
    let fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.write_lock_file("dev", "timeout-warning");
    fixture.run_cli_scan(&cli).assert_exit_code(4);
    let mut records = parse_json_lines(&cli.query_columns(&["raw"], "payload").join("\n"));
    records.retain(|record| record["profile"] == "project" && record["record_type"] != "skep_scope");
    let mut counts = select_columns(&records, "record_type level diagnostics_count");
    counts.sort();
    assert_eq!(counts, ["diagnostic warn null", "scan_summary null 1"]);
}

#[test]
fn timeout_with_status_partial_is_a_timeout_and_not_a_failure() {
    let fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.write_lock_file("dev", "bad@1\ntimeout-partial");
    fixture.run_cli_scan(&cli).assert_exit_code(4);
    assert_eq!(cli.query_columns(&["runs", "--profile", "project"], "outcome packages_landed"), ["timed_out 1"]);
    assert_eq!(cli.query_columns(&["who", "bad"], "state"), ["sighted"]);
    assert_exposure_exit_code(&cli, "other@1", 4);
}

#[test]
fn scanner_that_hangs_is_killed_and_its_records_are_kept() {
    // On a busy machine, a short limit can expire before the scanner has reached the package.
    let has_sighted_package = ["1s", "8s", "60s"].into_iter().any(|time_limit| {
        let mut fixture = AgentFixture::default();
        let cli = create_cli();
        fixture.write_lock_file("dev", "bad@1\nhang");
        fixture.set_env("SKEP_TIME_LIMIT", time_limit);
        fixture.run_cli_scan(&cli).assert_exit_code(4);
        assert_eq!(cli.query_columns(&["runs", "--profile", "project"], "outcome"), ["timed_out"]);
        assert_exposure_exit_code(&cli, "other@1", 4);
        cli.query_columns(&["who", "bad"], "state") == ["sighted"]
    });
    assert!(has_sighted_package);
}

#[test]
fn missing_home_is_reported_as_unread() {
    let fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.run_shell("rmdir home");
    fixture.run_cli_scan(&cli).assert_exit_code(0);
    assert_path_is_unread(&cli, "home");
}

#[test]
fn missing_scanner_is_an_error_with_installation_instructions() {
    let fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.run_shell("rm scanner");
    fixture.run_cli_scan(&cli).assert_exit_code(2).assert_stderr_contains("go install");
}
