//! The store that the agent reports to, assertions on its coverage, and the files that package managers write.

use serde_json::json;
use skep_shared::text::content_hash_hex;
use skep_test_support::{
    agent_fixture::find_workspace_binary,
    command::{TestCli, select_columns},
};

/// No test binds this port, whereas a stopped server's port can be reassigned to another test.
pub const UNREACHABLE_URL: &str = "http://127.0.0.1:1";

pub fn create_cli() -> TestCli {
    TestCli::new_local(find_workspace_binary("skep").to_str().unwrap())
}

#[track_caller]
pub fn assert_exposure_exit_code(cli: &TestCli, package_spec: &str, expected: i32) {
    cli.run_exposure_when_idle(package_spec).assert_exit_code(expected);
}

/// Asserts that the only machine has a coverage gap because it could not read a path that ends in `path_suffix`.
/// Returns the `reasons` column.
#[track_caller]
pub fn assert_path_is_unread(cli: &TestCli, path_suffix: &str) -> String {
    assert_exposure_exit_code(cli, "npm:other@1", 4);
    let rows = cli.query_uncovered_endpoints("npm:other@1");
    assert!(rows[0]["causes"].as_array().unwrap().contains(&"unread".into()), "{rows:?}");
    let reasons = select_columns(&rows, "reasons").concat();
    assert!(reasons.contains(&format!("{path_suffix} (")), "{path_suffix} is not in {reasons}");
    reasons
}

pub fn format_manifest(name: &str, version: &str) -> String {
    json!({"name": name, "version": version}).to_string()
}

/// Formats an MCP configuration with one server, whose command line is `words`.
pub fn format_mcp_config(words: &[&str]) -> String {
    json!({"mcpServers": {"notes": {"command": words[0], "args": words[1..]}}}).to_string()
}

/// Returns the path and content of the index file that npm writes in `cache_directory` for a download of `url`.
pub fn format_npm_cache_entry(cache_directory: &str, url: &str, download_time: &str) -> (String, String) {
    let key = format!("make-fetch-happen:request-cache:{url}");
    let time = download_time.parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let entry = json!({"key": key, "integrity": "sha512-AA", "time": time, "size": 1, "metadata": {"url": url}});
    let digest = content_hash_hex(key.as_bytes()).repeat(2);
    let path = format!("{cache_directory}/_cacache/index-v5/{}/{}/{}", &digest[..2], &digest[2..4], &digest[4..]);
    (path, format!("\n{}\t{entry}", &digest[..40]))
}
