//! The verdict for home directories whose evidence the scanner misses or misreads.

use serde_json::json;
use skep_test_support::{agent_fixture::AgentFixture, command::TestCli};

use crate::fixture::{
    assert_exposure_exit_code, assert_path_is_unread, create_cli, format_manifest, format_mcp_config,
    format_npm_cache_entry,
};

const NPM: &str = "npm:fern-pad@1.2.3";
const PYPI: &str = "pypi:fern-tool@1.2.3";
const TARBALL_URL: &str = "https://registry.example/fern-pad/-/fern-pad-1.2.3.tgz";
const DOWNLOAD_TIME: &str = "2026-09-08T13:16:00Z";

/// An OSV record for every version of `fern-pad`.
const SQUATTED: &str = r#"{"id": "MAL-2099-1", "affected": [{"package": {"ecosystem": "npm", "name": "fern-pad"},
    "ranges": [{"type": "SEMVER", "events": [{"introduced": "0"}]}]}]}"#;

fn scan_fixture(fixture: &AgentFixture) -> TestCli {
    let cli = create_cli();
    fixture.run_cli_scan(&cli).assert_exit_code(0);
    cli
}

fn scan_file(path: &str, content: &str) -> TestCli {
    let fixture = AgentFixture::default();
    fixture.write_file(path, content);
    scan_fixture(&fixture)
}

/// Asserts that `list` has one open and certain row, with exactly the kind of evidence `expected_evidence`.
#[track_caller]
fn assert_exposed(cli: &TestCli, list: &str, expected_evidence: &str) {
    assert_exposure_exit_code(cli, list, 1);
    let rows = cli.query_rows(&["who", list]);
    assert_eq!(rows.len(), 1, "{rows:?}");
    let expected_match = if expected_evidence == "configured" { "pinned" } else { "exact" };
    assert_eq!([&rows[0]["evidence"], &rows[0]["match"]], [&json!([expected_evidence]), &json!(expected_match)]);
}

#[test]
fn npm_cache_gives_the_download_time_and_no_current_package() {
    let (path, content) = format_npm_cache_entry(".npm", TARBALL_URL, DOWNLOAD_TIME);
    let cli = scan_file(&path, &content);
    assert_exposed(&cli, NPM, "cached");
    assert_eq!(cli.query_columns(&["who", NPM], "first_seen"), ["2026-09-08T13:16:00.000000000Z"]);
    assert!(cli.query_rows(&["current"]).is_empty());
}

#[test]
fn package_metadata_in_npm_cache_is_no_evidence() {
    let (path, content) = format_npm_cache_entry(".npm", "https://registry.example/fern-pad", DOWNLOAD_TIME);
    assert_exposure_exit_code(&scan_file(&path, &content), NPM, 0);
}

#[test]
fn other_caches_are_evidence() {
    let manifest = format_manifest("fern-pad", "1.2.3");
    for (path, content, list) in [
        (".yarn/berry/cache/fern-pad-npm-1.2.3-9e1101a471-10c0.zip", "", NPM),
        (".cache/pypoetry/artifacts/0a/1b/2c/3d4e/fern_tool-1.2.3-py3-none-any.whl", "", PYPI),
        (".bun/install/cache/fern-pad@1.2.3@@@1/package.json", &manifest, NPM),
        (".cargo/registry/cache/registry.example-1949cf8c/fern-crate-1.2.3.crate", "", "pkg:cargo/fern-crate@1.2.3"),
    ] {
        assert_exposed(&scan_file(path, content), list, "cached");
    }
}

#[test]
fn cache_outside_the_home_is_found_through_the_settings() {
    for (settings_file, template) in
        [(".npmrc", "cache=DIRECTORY\n"), (".zshrc", "export NPM_CONFIG_CACHE=DIRECTORY\n")]
    {
        let fixture = AgentFixture::default();
        let (path, content) = format_npm_cache_entry("../disk/npm", TARBALL_URL, DOWNLOAD_TIME);
        fixture.write_file(&path, content);
        fixture.write_file(settings_file, template.replace("DIRECTORY", fixture.path("disk/npm").to_str().unwrap()));
        assert_exposed(&scan_fixture(&fixture), NPM, "cached");
    }
}

#[test]
fn skep_scan_finds_a_cache_through_its_environment() {
    let mut fixture = AgentFixture::default();
    fixture.write_file("../disk/registry/cache/registry.example-1949cf8c/fern-crate-1.2.3.crate", "");
    fixture.set_env("CARGO_HOME", &fixture.path("disk").display().to_string());
    assert_exposed(&scan_fixture(&fixture), "pkg:cargo/fern-crate@1.2.3", "cached");
}

#[test]
fn lock_files_are_evidence() {
    let cargo_lock = "version = 4\n\n[[package]]\nname = \"fern-crate\"\nversion = \"1.2.3\"\n\
                      source = \"registry+https://github.com/rust-lang/crates.io-index\"\n";
    let uv_lock = "version = 1\n\n[[package]]\nname = \"fern-tool\"\nversion = \"1.2.3\"\n\
                   source = { registry = \"https://packages.example/simple\" }\n";
    let pnpm_format_13 = "---\n{\n\t\"lockfileVersion\": \"13.0\",\n\t\"packages\": {\n\t\t\"fern-pad@1.2.3\": {\n\
                          \t\t\t\"integrity\": \"sha512-AA\",\n\t\t},\n\t},\n}\n";
    let pnpm_conflict = "lockfileVersion: '9.0'\n\npackages:\n\n<<<<<<< HEAD\n  ash-pad@1.0.0:\n    resolution: {}\n\
                         =======\n  ash-pad@1.1.0:\n    resolution: {}\n>>>>>>> topic\n\n  fern-pad@1.2.3:\n    resolution: {}\n";
    let yarn_quoted_keys = "# yarn lockfile v1\n\n\"fern-pad@^1.2.0\":\n  \"version\" \"1.2.3\"\n";
    let yarn_alias = "__metadata:\n  version: 8\n\n\"tiny@npm:fern-pad@1.2.3\":\n  version: 1.2.3\n  \
                      resolution: \"fern-pad@npm:1.2.3\"\n";
    for (name, content, list) in [
        ("Cargo.lock", cargo_lock, "fern-crate@1.2.3"),
        ("uv.lock", uv_lock, PYPI),
        ("requirements.txt", "Fern_Tool[cli]==1.2.3 ; python_version > '3.9'\n", PYPI),
        ("pnpm-lock.yaml", pnpm_format_13, NPM),
        ("pnpm-lock.yaml", pnpm_conflict, NPM),
        ("yarn.lock", yarn_quoted_keys, NPM),
        ("yarn.lock", yarn_alias, NPM),
    ] {
        assert_exposed(&scan_file(&format!("code/a/{name}"), content), list, "locked");
    }
}

#[test]
fn installed_packages_are_evidence() {
    let extension =
        r#"{"name": "fern-lint", "version": "1.2.3", "publisher": "moss", "engines": {"vscode": "^1.9.0"}}"#;
    let extension_list = "editor-extension:moss.fern-lint@1.2.3";
    let metadata = "Metadata-Version: 2.1\nName: fern-tool\nVersion: 1.2.3\n";
    let manifest = format_manifest("fern-pad", "1.2.3");
    for (path, content, list) in [
        ("miniconda3/lib/python3.11/site-packages/fern_tool-1.2.3-py3.11.egg-info", metadata, PYPI),
        (".venv/lib/python3.11/site-packages/fern_tool-1.2.3.dist-info/METADATA", "", PYPI),
        (".vscode-oss/extensions/moss.fern-lint-1.2.3/package.json", extension, extension_list),
        (".local/share/code-server/extensions/moss.fern-lint-1.2.3/package.json", extension, extension_list),
        ("Library/CloudStorage/Dropbox/a/node_modules/fern-pad/package.json", &manifest, NPM),
    ] {
        assert_exposed(&scan_file(path, content), list, "installed");
    }
}

#[test]
fn linked_package_matches_its_version_but_not_an_advisory_for_every_version() {
    let fixture = AgentFixture::default();
    fixture.write_file("code/pad/package.json", format_manifest("fern-pad", "1.2.3"));
    fixture.run_shell("mkdir -p home/code/app/node_modules; ln -s ../../pad home/code/app/node_modules/fern-pad");
    let cli = scan_fixture(&fixture);
    assert_exposed(&cli, NPM, "installed");
    assert_exposure_exit_code(&cli, SQUATTED, 0);
}

#[test]
fn mcp_commands_are_evidence() {
    let codex = "[mcp_servers.notes]\ncommand = \"npx\"\nargs = [\"-y\", \"fern-pad@1.2.3\"]\n";
    let commented = "{\n// team\n\"servers\": {\"notes\": {\"command\": \"npx\", \"args\": [\"fern-pad@1.2.3\"]}}}";
    for (path, content, list) in [
        (".cursor/mcp.json", format_mcp_config(&["uvx", "--python", "3.12", "fern-tool==1.2.3"]), PYPI),
        (".cursor/mcp.json", format_mcp_config(&["bash", "-c", "npx -y fern-pad@1.2.3"]), NPM),
        (".codex/config.toml", codex.into(), NPM),
        (".vscode-server/data/Machine/settings.json", format!("{{\"mcp\": {commented}}}"), NPM),
        ("code/a/.vscode/mcp.json", commented.into(), NPM),
    ] {
        assert_exposed(&scan_file(path, &content), list, "configured");
    }
}

#[test]
fn configuration_is_found_through_a_symlink_to_a_dotfiles_repository() {
    let fixture = AgentFixture::default();
    fixture.write_file("dotfiles/ai/config.toml", "[mcp_servers.a]\ncommand = \"npx\"\nargs = [\"fern-pad@1.2.3\"]\n");
    fixture.run_shell("ln -s dotfiles/ai home/.codex");
    assert_exposed(&scan_fixture(&fixture), NPM, "configured");
}

#[test]
fn file_that_only_a_collector_can_parse_is_no_coverage_gap() {
    assert_exposure_exit_code(&scan_file("code/a/.vscode/mcp.json", "{\n// team\n\"servers\": {}}"), NPM, 0);
}

#[test]
fn workspace_with_a_squatted_name_is_clear() {
    let yarn_lock = "__metadata:\n  version: 8\n\n\"fern-pad@workspace:.\":\n  version: 0.0.0-use.local\n  \
                     resolution: \"fern-pad@workspace:.\"\n";
    let npm_lock = json!({"lockfileVersion": 3, "packages": {
        "": {"workspaces": ["packages/*"]},
        "node_modules/fern-pad": {"resolved": "packages/pad", "link": true},
        "packages/pad": {"name": "fern-pad", "version": "1.2.3"},
    }});
    for (path, content) in [("code/a/yarn.lock", yarn_lock), ("code/a/package-lock.json", &npm_lock.to_string())] {
        assert_exposure_exit_code(&scan_file(path, content), SQUATTED, 0);
    }
}

#[test]
fn package_that_the_scanner_and_a_collector_both_read_has_one_record() {
    let lock_file = json!({"lockfileVersion": 3, "packages": {"node_modules/fern-pad": {"version": "1.2.3"}}});
    let cli = scan_file("code/a/package-lock.json", &lock_file.to_string());
    assert_eq!(cli.query_columns(&["runs", "--profile", "project"], "outcome packages_landed"), ["promoted 1"]);
}

#[test]
fn unusable_manifest_costs_one_skipped_path_in_its_own_ecosystem() {
    for setup_script in [
        "echo '[[package' >home/code/uv.lock",
        "echo 'version = 99' >home/code/uv.lock",
        "truncate -s 1G home/code/uv.lock",
        "mkfifo home/code/uv.lock",
    ] {
        let fixture = AgentFixture::default();
        fixture.write_file("code/requirements.txt", "fern-tool==1.2.3\n");
        fixture.run_shell(setup_script);
        let cli = scan_fixture(&fixture);
        assert_exposed(&cli, PYPI, "locked");
        assert_exposure_exit_code(&cli, "pypi:other@1", 4);
        assert_exposure_exit_code(&cli, "npm:other@1", 0);
    }
}

#[test]
fn lock_file_of_an_unknown_version_is_a_gap_even_if_the_scanner_reads_it() {
    let lock_file = json!({"lockfileVersion": 99, "packages": {"node_modules/fern-pad": {"version": "1.2.3"}}});
    assert_path_is_unread(&scan_file("code/package-lock.json", &lock_file.to_string()), "code/package-lock.json");
}

#[test]
fn malformed_fixture_is_no_coverage_gap() {
    assert_exposure_exit_code(&scan_file("code/tests/fixtures/uv.lock", "[[package"), "pypi:other@1", 0);
}

#[test]
fn manifest_that_the_scanner_rejects_is_a_possible_match() {
    let cli = scan_file("code/node_modules/fern-pad/package.json", "{");
    assert_eq!(cli.query_columns(&["who", NPM], "match"), ["possible"]);
}

#[test]
fn fixture_that_the_scanner_rejects_is_not_a_possible_match() {
    assert_exposure_exit_code(&scan_file("code/tests/fixtures/node_modules/fern-pad/package.json", "{}"), NPM, 0);
}

#[test]
fn manifest_that_the_scanner_has_not_reached_is_not_a_possible_match() {
    let fixture = AgentFixture::default();
    let cli = create_cli();
    fixture.write_lock_file("a", "crash");
    fixture.write_file("b/node_modules/fern-pad/package.json", format_manifest("fern-pad", "1.0.0"));
    fixture.run_cli_scan(&cli).assert_exit_code(4);
    assert_exposure_exit_code(&cli, NPM, 4);
}
