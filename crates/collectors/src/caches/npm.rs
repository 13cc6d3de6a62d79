//! npm's cache index: `_cacache/index-v5/XX/YY/HASH`, an append-only log with one `CHECKSUM\tJSON` line for each write.
//!
//! A line that is not valid JSON is skipped, as npm skips it. A deletion does not cancel the downloads before it.

use std::borrow::Cow;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use skep_shared::Time;

use super::{build_collection, tarball_url::parse_tarball_url};
use crate::{
    CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize,
    syntax::{
        location::classify_location,
        npm::{is_package_name, is_version, parse_alias, split_valid_specifier},
    },
    text::{decode_text, is_hex},
};

const INDEX_VERSION: u32 = 5;
/// The length of a SHA-256 in hex, less the four digits in the directory names.
const FILE_NAME_LENGTH: usize = 60;

static INDEX_FILE: Collector = Collector {
    ecosystem: "npm",
    source_type: "npm-cache",
    package_manager: "npm",
    role: FileRole::Package,
    input_size: InputSize::Entire,
    collect: collect_index_file,
};

#[derive(Deserialize)]
struct IndexEntry<'a> {
    #[serde(borrow)]
    key: Cow<'a, str>,
    integrity: Option<IgnoredAny>,
    /// Milliseconds since the Unix epoch.
    time: Option<i64>,
    metadata: Option<ResponseMetadata>,
}

#[derive(Deserialize)]
struct ResponseMetadata {
    status: Option<u16>,
}

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    (path.name.len() == FILE_NAME_LENGTH && is_hex(path.name) && parse_index_version(path)? >= INDEX_VERSION)
        .then_some(&INDEX_FILE)
}

fn parse_index_version(path: FilePath) -> Option<u32> {
    let ["_cacache", index_directory, _, _] = path.ancestor_names() else { return None };
    index_directory.strip_prefix("index-v")?.parse().ok()
}

fn collect_index_file(path: FilePath, bytes: &[u8]) -> Result<Collection, CollectError> {
    if parse_index_version(path) != Some(INDEX_VERSION) {
        return Err(CollectError::UnknownVersion);
    }
    let text = decode_text(bytes);
    let downloads = text
        .lines()
        .filter_map(parse_download)
        .unique_by(|package| (package.name.clone(), package.version.clone(), package.download_time));
    Ok(build_collection(path, 4, downloads))
}

fn parse_download(line: &str) -> Option<CollectedPackage> {
    let (_checksum, json) = line.split_once('\t')?;
    let entry: IndexEntry = serde_json::from_str(json).ok()?;
    // An entry without content is a deletion or a permanent redirect, whose target may not name the package.
    let is_redirect = entry.metadata.is_some_and(|metadata| matches!(metadata.status, Some(301 | 308)));
    if entry.integrity.is_none() && !is_redirect {
        return None;
    }
    let package = match entry.key.strip_prefix("make-fetch-happen:request-cache:") {
        Some(url) => parse_tarball_url(url)?,
        None => parse_requested_spec(entry.key.strip_prefix("pacote:tarball:")?)?,
    };
    let download_time = entry.time.and_then(|time| Timestamp::from_millisecond(time).ok()).map(Time);
    Some(CollectedPackage { download_time, ..package })
}

/// Parses the `[NAME@]SPEC` under which npm stores a tarball that it has packed or copied.
fn parse_requested_spec(requested_spec: &str) -> Option<CollectedPackage> {
    let Some((name, spec)) = split_valid_specifier(requested_spec) else { return parse_tarball_url(requested_spec) };
    if let Some((name, version)) = parse_alias(spec) {
        return (is_package_name(name) && is_version(version)).then(|| CollectedPackage::new(name, version));
    }
    if is_version(spec) {
        return Some(CollectedPackage::new(name, spec));
    }
    if let Some(package) = parse_tarball_url(spec) {
        // A file name cannot express a scope, so outside a registry the requested name is more accurate.
        return Some(if package.source.is_some() {
            CollectedPackage { name: name.into(), ..package }
        } else {
            package
        });
    }
    // A range or a tag has no protocol. The request for its tarball has its own entry.
    let has_location = spec.contains(':') && !spec.starts_with("npm:");
    has_location.then(|| CollectedPackage::with_source(name, "", classify_location(spec)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{collect_file, get_cache_root, has_collector, list_packages};

    const PATH: &str = "/data/npm/_cacache/index-v5/0a/1b/0123456789abcdef0123456789abcdef0123456789abcdef0123456789ab";
    const KEY: &str = "make-fetch-happen:request-cache:https://registry.example/fern-pad/-/fern-pad-1.2.3.tgz";

    fn format_download(key: &str, time: i64) -> String {
        format!("\n00\t{}", json!({"key": key, "integrity": "sha512-AA", "time": time}))
    }

    #[test]
    fn each_distinct_download_has_its_time() {
        let content = [60_000, 60_000, 120_000].map(|time| format_download(KEY, time)).concat();
        let packages = collect_file(PATH, content).unwrap().packages;
        let times: Vec<_> = packages.iter().map(|package| package.download_time.unwrap().format_to_minute()).collect();
        assert_eq!(times, ["1970-01-01 00:01", "1970-01-01 00:02"]);
    }

    #[test]
    fn root_is_the_parent_of_cacache() {
        assert_eq!(get_cache_root(PATH), "/data/npm");
    }

    #[test]
    fn deletion_is_not_a_download_and_cancels_none() {
        let deletion = format!("\n00\t{}", json!({"key": KEY, "integrity": null, "time": 2}));
        assert_eq!(list_packages(PATH, format_download(KEY, 1) + &deletion), ["fern-pad@1.2.3"]);
    }

    #[test]
    fn permanent_redirect_is_a_download() {
        let redirect = format!("\n00\t{}", json!({"key": KEY, "integrity": null, "metadata": {"status": 301}}));
        assert_eq!(list_packages(PATH, redirect), ["fern-pad@1.2.3"]);
    }

    #[test]
    fn torn_lines_are_skipped() {
        let content = [b"\0\xff\n00\t{\"key\":\"make", format_download(KEY, 1).as_bytes(), b"\n0"].concat();
        assert_eq!(list_packages(PATH, content), ["fern-pad@1.2.3"]);
    }

    #[test]
    fn pacote_key_gives_the_package_that_it_names() {
        let cases: [(_, &[&str]); _] = [
            ("@moss/fern@1.2.3", &["@moss/fern@1.2.3"]),
            ("tiny@npm:fern@1.2.3", &["fern@1.2.3"]),
            ("tiny@https://registry.example/fern/-/fern-1.2.3.tgz", &["fern@1.2.3"]),
            ("file:../fern-1.2.3.tgz", &["fern@1.2.3 tarball"]),
            ("@moss/fern@file:moss-fern-1.2.3.tgz", &["@moss/fern@1.2.3 tarball"]),
            ("fern@github:ana/fern", &["fern@ git"]),
            ("fern@file:../fern", &["fern@ path"]),
            ("fern@^1.2.3", &[]),
            ("git+ssh://git@git.example/ana/fern.git", &[]),
        ];
        for (spec, expected) in cases {
            assert_eq!(list_packages(PATH, format_download(&format!("pacote:tarball:{spec}"), 1)), expected, "{spec}");
        }
    }

    #[test]
    fn later_index_version_is_an_error() {
        assert_eq!(collect_file(&PATH.replace("index-v5", "index-v6"), "x"), Err(CollectError::UnknownVersion));
    }

    #[test]
    fn content_files_are_not_read() {
        assert!(!has_collector(&PATH.replace("index-v5", "content-v2/sha512")));
    }
}
