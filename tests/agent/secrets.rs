//! Secrets are removed on the machine, so that not even raw storage has them.

use skep_test_support::{agent_fixture::AgentFixture, command::TestCli};

use crate::fixture::{assert_exposure_exit_code, create_cli, format_mcp_config, format_npm_cache_entry};

const SECRET: &str = "hunter2secret";

/// Scans the home of `fixture`, and asserts that both runs are promoted and that no raw record has [`SECRET`].
fn scan_without_leak(fixture: &AgentFixture) -> TestCli {
    let cli = create_cli();
    fixture.run_cli_scan(&cli).assert_exit_code(0);
    assert_eq!(cli.query_columns(&["runs"], "outcome"), ["promoted"; 2]);
    let raw_records = cli.query_columns(&["raw"], "payload").concat();
    assert!(!raw_records.contains(SECRET), "{raw_records}");
    cli
}

#[test]
fn option_value_that_the_scanner_takes_for_a_package_is_not_sent() {
    let fixture = AgentFixture::default();
    fixture.write_file(".cursor/mcp.json", format_mcp_config(&["npx", "--token", SECRET, "fern-pad@1.2.3"]));
    assert_exposure_exit_code(&scan_without_leak(&fixture), "npm:fern-pad@1.2.3", 1);
}

#[test]
fn credentials_in_the_scanners_records_are_not_sent() {
    let fixture = AgentFixture::default();
    fixture.write_lock_file("dev", &format!("fern-pad@git+https://ci:{SECRET}@git.example/pad.git"));
    let cli = scan_without_leak(&fixture);
    assert_eq!(cli.query_columns(&["current"], "version"), ["git+https://git.example/pad.git"]);
}

#[test]
fn records_that_differ_only_in_a_credential_are_sent_once() {
    let url = "https://files.example/pad.tgz";
    let with_secret = format!("fern-pad@{url}?token={SECRET}");
    for lines in [format!("{with_secret}\nfern-pad@{url}"), format!("fern-pad@{url}\n{with_secret}\n{with_secret}2")] {
        let fixture = AgentFixture::default();
        fixture.write_lock_file("dev", &lines);
        assert_eq!(scan_without_leak(&fixture).query_columns(&["current"], "version"), [url]);
    }
}

#[test]
fn credentials_in_collected_files_are_not_sent() {
    let fixture = AgentFixture::default();
    let url = format!("https://ci:{SECRET}@registry.example/fern-pad/-/fern-pad-1.2.3.tgz?token={SECRET}");
    let (path, content) = format_npm_cache_entry(".npm", &url, "2026-09-08T13:16:00Z");
    fixture.write_file(&path, content);
    fixture.write_file(".npmrc", format!("//registry.example/:_authToken={SECRET}\n"));
    fixture.write_file("dev/requirements.txt", format!("fern-tool @ git+https://ci:{SECRET}@git.example/tool.git\n"));
    fixture.write_file("dev/uv.lock", format!("{SECRET} = ["));
    assert_exposure_exit_code(&scan_without_leak(&fixture), "npm:fern-pad@1.2.3", 1);
}
