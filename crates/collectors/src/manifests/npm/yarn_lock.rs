//! `yarn.lock`, in Yarn 1's own syntax, in the YAML of Yarn 2 to 4, and in the JSON of Yarn 6.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use skep_shared::{Text, record::PackageSource};

use super::{
    outline::{list_lines, unquote},
    reference::classify_reference,
};
use crate::{
    CollectError, CollectedPackage, Collector,
    manifests::lock_file::{ParseResult, check_format_version, collect_packages, define_collector},
    syntax::{
        json::{Members, parse_json},
        npm::{parse_alias, split_specifier},
    },
};

const MALFORMED: CollectError = CollectError::Malformed { format: "Yarn lock file syntax" };
const MAX_FORMAT_VERSION: u32 = 10;

/// A patch may apply to a patched package. Beyond this depth the source is unknown.
const MAX_PATCH_DEPTH: usize = 4;

pub static COLLECTOR: Collector = define_collector("npm", "yarn-lockfile", "yarn", |_, bytes| {
    collect_packages(bytes, |text| {
        if text.trim_start().starts_with('{') { parse_json_file(text) } else { parse_text_file(text) }
    })
});

#[derive(Default)]
struct Entry<'a> {
    /// The comma-separated `name@range` descriptors that resolve to this entry.
    header: &'a str,
    version: Option<&'a str>,
    /// The URL, in Yarn 1.
    resolved: Option<&'a str>,
    /// The `name@reference` locator, since Yarn 2.
    resolution: Option<&'a str>,
}

#[derive(Deserialize)]
struct JsonFile {
    #[serde(rename = "__metadata")]
    metadata: JsonMetadata,
    entries: Members<JsonEntry>,
}

#[derive(Deserialize)]
struct JsonMetadata {
    version: u32,
}

#[derive(Deserialize)]
struct JsonEntry {
    resolution: JsonResolution,
}

#[derive(Deserialize)]
struct JsonResolution {
    resolution: String,
    version: Text,
}

fn parse_json_file(text: &str) -> ParseResult {
    let file: JsonFile = parse_json(text)?;
    check_format_version(file.metadata.version, ..=MAX_FORMAT_VERSION)?;
    file.entries
        .into_iter()
        .map(|(_, entry)| parse_locator(&entry.resolution.resolution, &entry.resolution.version))
        .collect()
}

fn parse_text_file(text: &str) -> ParseResult {
    let mut packages = Vec::new();
    for entry in parse_entries(text)? {
        if unquote(entry.header) == "__metadata" {
            check_format_version(entry.version.ok_or(MALFORMED)?, ..=MAX_FORMAT_VERSION)?;
            continue;
        }
        let package = entry.to_package()?;
        // The scanner names a package after its first descriptor, which may be an alias.
        if package.is_local()
            && let Some((name, _)) = entry.list_descriptors().next()
        {
            packages.push(CollectedPackage::with_source(name, package.version.clone(), package.source));
        }
        packages.push(package);
    }
    Ok(packages)
}

fn parse_entries(text: &str) -> Result<Vec<Entry<'_>>, CollectError> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut field_indentation = None;
    for mut line in list_lines(text).filter(|line| !matches!(line.content, "---" | ":")) {
        // The first field after a long YAML key is on the line of the `:`.
        if let Some(content) = line.content.strip_prefix(": ") {
            (line.content, line.indentation) = (content, line.indentation + 2);
        }
        if line.indentation == 0 {
            entries.push(Entry { header: line.parse_header().ok_or(MALFORMED)?, ..Entry::default() });
            field_indentation = None;
        } else if line.indentation <= *field_indentation.get_or_insert(line.indentation) {
            let entry = entries.last_mut().ok_or(MALFORMED)?;
            let (key, value) = line.parse_field();
            let field = match key {
                "version" => &mut entry.version,
                "resolved" => &mut entry.resolved,
                "resolution" => &mut entry.resolution,
                _ => continue,
            };
            // A repeated field belongs to an entry whose header is missing.
            if field.replace(value).is_some_and(|previous| previous != value) {
                return Err(MALFORMED);
            }
        }
    }
    Ok(entries)
}

impl Entry<'_> {
    /// Returns the name and range of each descriptor.
    fn list_descriptors(&self) -> impl Iterator<Item = (&str, &str)> {
        self.header.split(", ").map(unquote).map(|descriptor| split_specifier(descriptor).unwrap_or((descriptor, "")))
    }

    fn to_package(&self) -> Result<CollectedPackage, CollectError> {
        if let Some(locator) = self.resolution {
            return parse_locator(locator, self.version.unwrap_or_default());
        }
        let (first_name, _) = self.list_descriptors().next().ok_or(MALFORMED)?;
        let name = self.list_descriptors().find_map(|(_, range)| parse_alias_name(range)).unwrap_or(first_name);
        let source = match self.resolved {
            // An offline mirror has the file name of a registry package's tarball.
            Some(url) if !url.contains(':') => None,
            Some(url) => classify_reference(name, url),
            None => self.list_descriptors().find_map(|(_, range)| classify_range(name, range)),
        };
        // npm omits the version of a local package that has none.
        let version = self.version.or(source.map(|_| "")).or(self.resolved.map(|_| "")).ok_or(MALFORMED)?;
        Ok(CollectedPackage::with_source(name, version, source))
    }
}

/// Returns the real name if the Yarn 1 `range` is an alias, which need not have a range of its own.
fn parse_alias_name(range: &str) -> Option<&str> {
    let is_name = |target: &&str| target.starts_with(|first: char| first == '@' || first.is_ascii_alphabetic());
    parse_alias(range).map(|(name, _)| name).or_else(|| range.strip_prefix("npm:").filter(is_name))
}

/// Yarn 1 accepts a path without `file:`.
pub fn classify_range(name: &str, range: &str) -> Option<PackageSource> {
    let is_path = ["./", "../", "/"].iter().any(|prefix| range.starts_with(prefix));
    classify_reference(name, range).or(is_path.then_some(PackageSource::Path))
}

pub fn parse_locator(locator: &str, version: &str) -> Result<CollectedPackage, CollectError> {
    let (name, reference) = split_specifier(locator).ok_or(MALFORMED)?;
    let name = parse_alias(reference).map(|(name, _)| name).filter(|name| !name.contains(':')).unwrap_or(name);
    let mut reference = reference.to_owned();
    for _ in 0..MAX_PATCH_DEPTH {
        let Some((patched_locator, _)) = reference.strip_prefix("patch:").and_then(|rest| rest.split_once('#')) else {
            break;
        };
        let patched_locator = percent_decode_str(patched_locator).decode_utf8_lossy();
        reference = split_specifier(&patched_locator).ok_or(MALFORMED)?.1.to_owned();
    }
    Ok(CollectedPackage::with_source(name, version, classify_reference(name, &reference)))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn yarn_1_has_quoted_keys_and_aliases() {
        let expected = ["@moss/real@2.0.0", "fern-dir@0.3.0 path", "fern-git@0.2.0 git", "fern-pad@1.2.3"];
        assert_eq!(list_sample_packages("yarn-1/code/app/yarn.lock"), expected);
    }

    #[test]
    fn berry_packages_are_identified_by_resolution() {
        let expected = [
            "fern-app@0.0.0-use.local workspace",
            "fern-git@0.2.0 git",
            "fern-link@0.0.0-use.local path",
            "fern-pad@1.2.3",
            "fern-patched@2.0.0",
        ];
        assert_eq!(list_sample_packages("yarn-4/code/app/yarn.lock"), expected);
    }

    #[test]
    fn yarn_6_writes_json() {
        assert_eq!(list_sample_packages("yarn-6/code/app/yarn.lock"), ["fern-pad@1.2.3"]);
    }

    #[test]
    fn dependency_called_version_is_not_a_field() {
        let text = "fern@^1.0.0:\n  version \"1.2.3\"\n  dependencies:\n    version \"^0.1.0\"\n";
        assert_eq!(list_packages("/yarn.lock", text), ["fern@1.2.3"]);
    }

    #[test]
    fn long_key_has_explicit_syntax() {
        let text = "? \"fern@npm:^1.0.0\"\n:\n  version: 1.2.3\n  resolution: \"fern@npm:1.2.3\"\n\
                    ? \"ash@npm:^1.0.0\"\n: version: 1.0.0\n  resolution: \"ash@npm:1.0.0\"\n";
        assert_eq!(list_packages("/yarn.lock", text), ["ash@1.0.0", "fern@1.2.3"]);
    }

    #[test]
    fn alias_of_workspace_is_local_under_both_names() {
        let text = "\"ash@workspace:fern@*\":\n  version: 0.0.0\n  resolution: \"fern@workspace:fern\"\n";
        assert_eq!(list_packages("/yarn.lock", text), ["ash@0.0.0 workspace", "fern@0.0.0 workspace"]);
    }

    #[test]
    fn newer_format_is_rejected() {
        assert!(has_unknown_version("/yarn.lock", "__metadata:\n  version: 11\n"));
    }

    #[test]
    fn incomplete_entry_is_malformed() {
        for text in ["fern@^1.0.0:\n", "fern@^1", "  version \"1.0.0\"\n", "a@1:\n  version \"1\"\n  version \"2\"\n"] {
            assert!(is_malformed("/yarn.lock", text), "{text}");
        }
    }
}
