//! Tests the collector from a file's bytes to the packages that skep resolves from its records.

mod commands;
mod files;
mod secrets;

use serde_json::json;
use skep_shared::{Location, PackageVersion, Qualifier, naming::resolve_published_name, record::PackageRecord};

use crate::{CollectedPackage, Collection, testing::collect_file};

/// Collects a server named `notes`. `command_line` has its command and arguments, separated by spaces. Text between
/// backticks is one word.
fn collect_command(command_line: &str) -> Collection {
    let words: Vec<&str> = command_line
        .split('`')
        .enumerate()
        .flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() })
        .collect();
    let config = json!({"mcpServers": {"notes": {"command": words[0], "args": words[1..]}}});
    collect_file("/home/ana/.mcp.json", config.to_string()).unwrap()
}

/// Formats each package as `launcher name version (source)`, as skep interprets its record.
fn describe_packages(collection: &Collection) -> String {
    collection.packages.iter().map(describe_package).collect::<Vec<_>>().join(", ")
}

fn describe_package(package: &CollectedPackage) -> String {
    let server = package.mcp_server.as_deref().unwrap();
    let location =
        Location { ecosystem: "mcp".into(), normalized_name: package.name.to_lowercase(), ..Location::default() };
    let record = PackageRecord {
        package_name: package.name.clone(),
        package_manager: server.package_manager.clone(),
        requested_spec: server.requested_spec.clone(),
        server_name: server.server_name.clone(),
        ..PackageRecord::default()
    };
    let launcher = Qualifier::from_package(&location, &record).launcher;
    let reported = PackageVersion { ecosystem: "mcp", name: package.name.as_str(), version: package.version.as_str() };
    let (name, version) = resolve_published_name(reported, launcher, &server.requested_spec);
    let description = format!("{} {name} {version}", Qualifier { package_name: None, launcher });
    let source = package.source.map(|source| format!(" ({source})")).unwrap_or_default();
    format!("{}{source}", description.trim_end())
}

/// Asserts that each command line is complete, and has the expected [`describe_packages`].
#[track_caller]
fn assert_packages(cases: &[(&str, &str)]) {
    let mismatches: Vec<_> = cases
        .iter()
        .map(|&(command_line, expected)| (command_line, expected, collect_command(command_line)))
        .filter(|(_, expected, collection)| collection.is_incomplete || describe_packages(collection) != *expected)
        .map(|(command_line, _, collection)| (command_line, describe_packages(&collection), collection.is_incomplete))
        .collect();
    assert_eq!(mismatches, []);
}
