//! Fixtures of the stores that released versions wrote, with the listings that those versions returned.
//!
//! `tests/formats/make` documents their contents.

use std::fs;

use crate::{
    command::{TestCli, parse_json_lines},
    get_repository_path,
};

/// Lists the archives in `tests/formats` whose names start with `prefix`.
pub fn list_format_fixtures(prefix: &str) -> Vec<String> {
    let names = fs::read_dir(get_repository_path("tests/formats"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
    assert!(!names.is_empty());
    names
}

/// Extracts the archive `name` into the temporary directory of `cli`.
pub fn extract_format_fixture(cli: &TestCli, name: &str) {
    let file = fs::File::open(get_repository_path("tests/formats").join(name)).unwrap();
    zip::ZipArchive::new(file).unwrap().extract(cli.path("")).unwrap();
}

/// Asserts that the listings match the extracted fixture after `verify`, and again after `rebuild`.
pub fn assert_listings_match_after_verify_and_rebuild(cli: &TestCli) {
    for command in ["verify", "rebuild"] {
        cli.run(&[command]).assert_exit_code(0);
        assert_listings_match_fixture(cli);
    }
}

/// Asserts that the listings match the extracted fixture. They may have additional columns.
pub fn assert_listings_match_fixture(cli: &TestCli) {
    for file in fs::read_dir(cli.path("answers")).unwrap().map(Result::unwrap) {
        let listing = file.file_name().into_string().unwrap();
        let expected_rows = parse_json_lines(&fs::read_to_string(file.path()).unwrap());
        let actual_rows = cli.query_rows(&listing.split(' ').collect::<Vec<_>>());
        assert!(!expected_rows.is_empty() && actual_rows.len() == expected_rows.len(), "{listing}: {actual_rows:?}");
        for (actual_row, expected_row) in actual_rows.iter().zip(&expected_rows) {
            for (column, expected_cell) in expected_row.as_object().unwrap() {
                // Since format 4, an MCP server has the purl of its launcher's registry.
                if expected_row["ecosystem"] == "mcp" && column == "purl" {
                    continue;
                }
                assert_eq!(actual_row[column], *expected_cell, "{listing}: {column}");
            }
        }
    }
}

/// Asserts that a window without a scan is clear for the agent in a fixture of format 5 or later.
pub fn assert_checked_period_covers_its_window(cli: &TestCli) {
    let mut args = vec!["exposure", "-", "--endpoint", "DEV-AGENT", "--project-ttl", "36500d"];
    args.extend(["--baseline-ttl", "36500d", "--during", "2026-05-01T14:00:00Z..2026-05-01T16:00:00Z"]);
    cli.run_with_stdin(&args, "npm:absent@1.0.0").assert_exit_code(0);
}
