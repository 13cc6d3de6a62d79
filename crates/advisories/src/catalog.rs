//! Converts a list to a catalog for the scanner, which matches only by ecosystem, name and exact version.
//!
//! Anything that the catalog cannot express is reported in [`ScannerCatalog::warnings`].

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value, json};
use skep_shared::{
    naming::SCANNED_ECOSYSTEMS,
    text::{format_abbreviated_list, format_count},
};

use crate::{AdvisoryList, ListEntry, PackagePattern, versions::VersionRule};

/// The ecosystems in which skep matches packages that the scanner does not.
const PARTIALLY_MATCHED_ECOSYSTEMS: [&str; 4] = ["npm", "pypi", "rubygems", "homebrew"];

/// Every scanner accepts 0.1.0. 0.2.0 adds `*`, for every version, and needs scanner v0.2.0 or later.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
pub enum CatalogSchemaVersion {
    #[strum(to_string = "0.1.0")]
    ExactVersionsOnly,
    #[strum(to_string = "0.2.0")]
    WithWildcard,
}

pub struct ScannerCatalog {
    pub json: Value,
    pub entry_count: usize,
    /// What the catalog cannot express, and what it contains instead.
    pub warnings: Vec<String>,
}

impl ScannerCatalog {
    /// If `schema` is `None`, uses the oldest schema that omits no version of a named package.
    pub fn new(list: &AdvisoryList, schema: Option<CatalogSchemaVersion>) -> Self {
        let needs_wildcard =
            |entry: &ListEntry| entry.pattern.wildcard_scope().is_none() && has_version_range(&entry.pattern);
        let oldest_schema = if list.entries.iter().any(needs_wildcard) {
            CatalogSchemaVersion::WithWildcard
        } else {
            CatalogSchemaVersion::ExactVersionsOnly
        };
        let schema = schema.unwrap_or(oldest_schema);
        let supports_wildcard = schema == CatalogSchemaVersion::WithWildcard;
        let mut entries = BTreeMap::<_, (&ListEntry, BTreeSet<String>)>::new();
        let mut scope_patterns = Vec::new();
        let mut range_patterns = Vec::new();
        for entry @ ListEntry { pattern, .. } in &list.entries {
            if pattern.wildcard_scope().is_some() {
                scope_patterns.push(pattern);
                continue;
            }
            let has_range = has_version_range(pattern);
            if has_range && !(supports_wildcard && pattern.versions.matches_all_versions()) {
                range_patterns.push(pattern);
            }
            let ecosystems =
                pattern.ecosystem.as_deref().map_or(SCANNED_ECOSYSTEMS.to_vec(), |ecosystem| vec![ecosystem]);
            for ecosystem in ecosystems {
                let (_, versions) = entries
                    .entry((entry.id_or_file_name(), ecosystem, &pattern.name))
                    .or_insert((entry, BTreeSet::new()));
                for rule in &pattern.versions.rules {
                    if let VersionRule::Exact(version) = rule {
                        versions.extend(list_version_spellings(ecosystem, version));
                    }
                }
                if has_range && supports_wildcard {
                    versions.insert("*".into());
                }
            }
        }
        entries.retain(|_, (_, versions)| !versions.is_empty());

        let mut warnings = format_omissions(list, schema, &scope_patterns, &range_patterns);
        if entries.keys().any(|(_, ecosystem, _)| PARTIALLY_MATCHED_ECOSYSTEMS.contains(ecosystem)) {
            warnings.push(
                "The scanner will not match pinned MCP servers, aliases, gems for a platform, Homebrew revisions or another \
                 spelling of a PyPI version. Without --findings-only, `skep exposure` still does."
                    .into()
);
        }

        let entries = entries.into_iter().map(|((id, ecosystem, package), (entry, versions))| {
            let versions = if versions.contains("*") { json!(["*"]) } else { json!(versions) };
            let mut json = json!({"id": id, "ecosystem": ecosystem, "package": package, "versions": versions});
            for (key, value) in [("name", &entry.advisory.title), ("severity", &entry.advisory.severity)] {
                if !value.is_empty() {
                    json[key] = value.as_str().into();
                }
            }
            json
        });
        let entries = entries.collect_vec();
        Self {
            entry_count: entries.len(),
            json: json!({"schema_version": schema.to_string(), "entries": entries}),
            warnings,
        }
    }
}

/// Describes the parts of `list` that a catalog with `schema` omits or widens.
fn format_omissions(
    list: &AdvisoryList,
    schema: CatalogSchemaVersion,
    scope_patterns: &[&PackagePattern],
    range_patterns: &[&PackagePattern],
) -> Vec<String> {
    const MAX_LISTED_PATTERNS: usize = 20;
    const MAX_LISTED_WARNINGS: usize = 3;
    let mut messages = Vec::new();
    if schema == CatalogSchemaVersion::WithWildcard {
        messages.push("This catalog has schema 0.2.0, which needs scanner v0.2.0 or later.".into());
    }
    if !scope_patterns.is_empty() {
        let patterns = format_abbreviated_list(MAX_LISTED_PATTERNS, scope_patterns);
        messages.push(format!("Left out, as a catalog needs each package's full name: {patterns}"));
    }
    if !range_patterns.is_empty() {
        let patterns = format_abbreviated_list(MAX_LISTED_PATTERNS, range_patterns);
        messages.push(match schema {
            CatalogSchemaVersion::WithWildcard => {
                format!("Listed in every version, as a catalog has no ranges: {patterns}")
            }
            CatalogSchemaVersion::ExactVersionsOnly => format!(
                "Left out except for their exact versions, which are all that schema 0.1.0 can express: {patterns}. \
                 Schema 0.2.0 lists them in every version."
            ),
        });
    }
    if !list.warnings.is_empty() {
        let warnings = list.warnings.iter().map(|(_, warning)| warning);
        messages.push(format!("Not fully parsed: {}.", format_abbreviated_list(MAX_LISTED_WARNINGS, warnings)));
    }
    let skipped_line_count = list.skipped_lines().count();
    if skipped_line_count > 0 {
        let lines = format_count(skipped_line_count, "line");
        messages.push(format!("Left out, as no entry could be read from them: {lines}."));
    }
    messages
}

/// Returns `true` if `pattern` may match a version that it does not list exactly.
fn has_version_range(pattern: &PackagePattern) -> bool {
    pattern.versions.is_ambiguous || pattern.versions.rules.iter().any(|rule| !matches!(rule, VersionRule::Exact(_)))
}

/// Lists the spellings that `version` may have on disk in `ecosystem`.
fn list_version_spellings(ecosystem: &str, version: &str) -> Vec<String> {
    let number = version.trim_prefix(['v', 'V']);
    if !number.starts_with(|c: char| c.is_ascii_digit()) {
        return vec![version.into()];
    }
    match ecosystem {
        "go" | "packagist" | "mcp" => vec![number.into(), format!("v{number}")],
        _ => vec![number.into()],
    }
}
