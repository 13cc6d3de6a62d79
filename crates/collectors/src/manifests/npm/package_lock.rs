//! `package-lock.json`, `npm-shrinkwrap.json` and `node_modules/.package-lock.json`.

use serde::Deserialize;
use skep_shared::{Text, record::PackageSource};

use super::reference::classify_reference;
use crate::{
    CollectedPackage, Collector, FilePath,
    manifests::lock_file::{ParseResult, check_format_version, collect_packages, define_collector},
    syntax::{
        json::{Members, parse_json},
        npm::parse_alias,
    },
};

pub static COLLECTOR: Collector =
    define_collector("npm", "npm-lockfile", "npm", |_, bytes| collect_packages(bytes, parse_lock_file));

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LockFile {
    lockfile_version: Option<u32>,
    /// Keyed by directory, since format 2. The project's own key is empty.
    packages: Option<Members<Package>>,
    /// Keyed by name, until format 2.
    dependencies: Option<Members<Dependency>>,
}

#[derive(Deserialize)]
struct Package {
    name: Option<Text>,
    version: Option<Text>,
    #[serde(default)]
    resolved: Resolved,
    #[serde(default)]
    link: bool,
    workspaces: Option<Box<serde_json::Value>>,
}

#[derive(Deserialize)]
struct Dependency {
    /// A version, or the specifier of an alias, a URL or a path.
    version: Option<Text>,
    #[serde(default)]
    resolved: Resolved,
    dependencies: Option<Members<Dependency>>,
}

/// The `resolved` field. Some releases of npm write `false` for a bundled package.
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Resolved(serde_json::Value);

impl Resolved {
    fn url(&self) -> Option<&str> {
        self.0.as_str()
    }
}

fn parse_lock_file(text: &str) -> ParseResult {
    let lock_file: LockFile = parse_json(text)?;
    lock_file.lockfile_version.map_or(Ok(()), |version| check_format_version(version, 0..=4))?;
    let Members(entries) = lock_file.packages.unwrap_or_default();
    if entries.is_empty() {
        let mut packages = Vec::new();
        add_dependencies(lock_file.dependencies, &mut packages);
        return Ok(packages);
    }
    let patterns = entries.iter().find(|(key, _)| key.is_empty()).map(|(_, root)| list_workspace_patterns(root));
    let patterns = patterns.unwrap_or_default();
    Ok(entries.iter().filter_map(|(directory, entry)| convert_package(directory, entry, &patterns)).collect())
}

/// Returns the directory, relative to the project, of each package in `text` that is a copy of a local directory.
pub fn list_copied_directories(text: &str) -> Vec<Text> {
    let entries = parse_json::<LockFile>(text).ok().and_then(|lock_file| lock_file.packages).unwrap_or_default();
    let copies = entries.into_iter().filter(|(directory, entry)| {
        convert_package(directory, entry, &[]).is_some_and(|package| package.is_local())
            && entry.resolved.url().is_some()
    });
    copies.map(|(directory, _)| directory).collect()
}

/// Returns the project's workspace patterns, within limits that keep matching linear in the file's size.
fn list_workspace_patterns(root: &Package) -> Vec<&str> {
    const MAX_PATTERNS: usize = 256;
    const MAX_PATTERN_BYTES: usize = 256;
    let patterns = root.workspaces.as_deref().and_then(|value| value.get("packages").unwrap_or(value).as_array());
    let patterns = patterns.into_iter().flatten().filter_map(serde_json::Value::as_str);
    patterns.filter(|pattern| pattern.len() <= MAX_PATTERN_BYTES).take(MAX_PATTERNS).collect()
}

fn convert_package(directory: &str, entry: &Package, workspace_patterns: &[&str]) -> Option<CollectedPackage> {
    // A link's target has an entry of its own. An optional package that was never resolved has an empty entry.
    if directory.is_empty() || entry.link || (entry.version.is_none() && entry.resolved.url().is_none()) {
        return None;
    }
    let name = entry.name.clone().filter(|name| !name.is_empty()).unwrap_or_else(|| derive_name(directory));
    let source = match entry.resolved.url() {
        Some(url) => classify_reference(&name, url),
        None if directory.split(['/', '\\']).any(|component| component == "node_modules") => None,
        None if workspace_patterns.iter().any(|pattern| matches_pattern(pattern, directory)) => {
            Some(PackageSource::Workspace)
        }
        None => Some(PackageSource::Path),
    };
    Some(CollectedPackage::with_source(name, entry.version.clone().unwrap_or_default(), source))
}

/// Returns the name that npm assumes for the package in `directory`.
fn derive_name(directory: &str) -> Text {
    match (FilePath { directory: directory.trim_end_matches('/'), name: "" }).ancestor_names() {
        [scope, name] if scope.starts_with('@') => format!("{scope}/{name}").into(),
        [_, name] => name.into(),
    }
}

/// Compares `directory` with the part of `pattern` before its first wildcard.
fn matches_pattern(pattern: &str, directory: &str) -> bool {
    let pattern = pattern.trim_prefix("./").trim_suffix('/');
    pattern.split_once('*').map_or(pattern == directory, |(prefix, _)| directory.starts_with(prefix))
}

/// Adds a tree of format 1 to `packages`. The JSON parser limits its depth.
fn add_dependencies(dependencies: Option<Members<Dependency>>, packages: &mut Vec<CollectedPackage>) {
    for (key, dependency) in dependencies.unwrap_or_default() {
        if let Some(reference) = dependency.version.as_deref().or(dependency.resolved.url()) {
            let (name, version) = parse_alias(reference).unwrap_or((&key, reference));
            let source = classify_reference(name, dependency.resolved.url().unwrap_or(version));
            packages.push(CollectedPackage::with_source(name, version, source));
        }
        add_dependencies(dependency.dependencies, packages);
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn packages_have_real_names_and_sources() {
        let expected = [
            "@moss/bundled@2.0.0",
            "fern-dir@0.3.0 path",
            "fern-git@0.2.0 git",
            "fern-member@0.1.0 workspace",
            "fern-pad@1.2.3",
            "fern-tar@0.4.0 tarball",
        ];
        assert_eq!(list_sample_packages("npm-3/code/app/package-lock.json"), expected);
    }

    #[test]
    fn format_1_has_nested_dependencies_and_aliases() {
        let expected = ["@moss/bundled@2.0.0", "fern-dir@file:../fern-dir path", "fern-pad@1.2.3"];
        assert_eq!(list_sample_packages("npm-1/code/app/npm-shrinkwrap.json"), expected);
    }

    #[test]
    fn link_into_another_node_modules_is_not_local() {
        let text = r#"{"packages": {"../other/node_modules/fern": {"version": "1.0.0"}}}"#;
        assert_eq!(list_packages("/package-lock.json", text), ["fern@1.0.0"]);
    }

    #[test]
    fn duplicate_keys_are_all_listed() {
        let text = r#"{"dependencies": {"fern": {"version": "1.0.0"}, "fern": {"version": "2.0.0"}}}"#;
        assert_eq!(list_packages("/package-lock.json", text), ["fern@1.0.0", "fern@2.0.0"]);
    }

    #[test]
    fn newer_format_is_rejected() {
        assert!(has_unknown_version("/package-lock.json", r#"{"lockfileVersion": 5}"#));
    }

    #[test]
    fn excessive_nesting_is_malformed() {
        assert!(is_malformed("/package-lock.json", &r#"{"dependencies": {"a": "#.repeat(100_000)));
    }
}
