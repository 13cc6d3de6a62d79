//! Normalization of ecosystem names and package names. Two spellings are equivalent if they normalize to the same text.

use std::{borrow::Cow, collections::BTreeSet};

use itertools::Itertools;

use crate::{
    limits::MAX_SORT_KEY_BYTES,
    text::{Text, truncate_with_hash},
};

/// The maximum length of a search key. A longer key is truncated and ends in a hash.
const MAX_SEARCH_KEY_BYTES: usize = 300;

/// The ecosystems that the scanner itself reads.
pub const SCANNED_ECOSYSTEMS: [&str; 10] = [
    "npm",
    "pypi",
    "go",
    "rubygems",
    "packagist",
    "mcp",
    "agent-skill",
    "editor-extension",
    "browser-extension",
    "homebrew",
];

/// The ecosystem that only the agent's collectors read.
pub const CARGO_ECOSYSTEM: &str = "cargo";

/// Returns the scanner's name for the ecosystem `name`, or `None` if `name` is not a known name or alias.
pub fn parse_known_ecosystem(name: &str) -> Option<&'static str> {
    Some(match name.trim().to_lowercase().as_str() {
        "npm" | "node" | "nodejs" | "npmjs" | "yarn" | "pnpm" => "npm",
        "pypi" | "pip" | "python" => "pypi",
        "go" | "golang" => "go",
        "rubygems" | "rubygem" | "gem" | "gems" | "ruby" => "rubygems",
        "packagist" | "composer" | "php" => "packagist",
        "homebrew" | "brew" => "homebrew",
        "cargo" | "crates.io" | "crates" | "crate" | "rust" => "cargo",
        "editor-extension" | "vscode" | "vscode-extension" | "openvsx" | "open-vsx" | "vsx" => "editor-extension",
        "browser-extension" | "chrome" | "chrome-extension" | "firefox" => "browser-extension",
        "mcp" => "mcp",
        "agent-skill" => "agent-skill",
        "maven" => "maven",
        "nuget" => "nuget",
        "conda" => "conda",
        _ => return None,
    })
}

/// Returns the canonical form of the ecosystem `name`. OSV may append `:` and a registry to a known ecosystem.
pub fn normalize_ecosystem(name: &str) -> Cow<'static, str> {
    parse_known_ecosystem(name.split(':').next().unwrap_or(name))
        .map_or_else(|| name.trim().to_lowercase().into(), Cow::from)
}

/// Returns the canonical form of the package `name` in `ecosystem`.
pub fn normalize_name(ecosystem: &str, name: &str) -> String {
    // An MCP server may be a PyPI package, which its record does not indicate.
    let folds_separators = ecosystem != "npm" && matches!(&*normalize_ecosystem(ecosystem), "pypi" | "mcp" | "cargo");
    let name = name.trim().to_lowercase();
    if folds_separators { name.split(['-', '_', '.', ' ']).filter(|word| !word.is_empty()).join("-") } else { name }
}

/// Returns the key under which free-text search finds `name`: its words in lower case, joined by `-`.
pub fn to_search_key(name: &str) -> Text {
    let mut key = Text::default();
    for word in name.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if !key.is_empty() {
            key.push('-');
        }
        key.push_str(word);
    }
    if key.is_empty() {
        key = name.trim().into();
    } else if key.bytes().any(|byte| !byte.is_ascii() || byte.is_ascii_uppercase()) {
        key = key.to_lowercase();
    }
    if key.len() <= MAX_SEARCH_KEY_BYTES { key } else { truncate_with_hash(&key, MAX_SEARCH_KEY_BYTES).into() }
}

/// Returns the search key of an npm `scope`. The leading `@` distinguishes it from the key of a package.
pub fn to_scope_search_key(scope: &str) -> Text {
    format!("@{}", to_search_key(scope)).into()
}

/// Returns the search key of `word`, which is treated as a scope if it has the form `@scope`.
pub fn to_name_or_scope_search_key(word: &str) -> Text {
    if word.starts_with('@') && !word.contains('/') { to_scope_search_key(word) } else { to_search_key(word) }
}

/// Returns `true` if an entry for the ecosystem `listed` (`None` for any) applies to a package of the ecosystem
/// `found`. An MCP server counts as the npm or PyPI package that it runs.
pub fn matches_ecosystem(listed: Option<&str>, found: &str) -> bool {
    listed.is_none_or(|ecosystem| {
        ecosystem == found
            || ecosystem == normalize_ecosystem(found)
            || found == "mcp" && matches!(ecosystem, "npm" | "pypi")
    })
}

/// Returns the ecosystems under which an advisory may list a package of the ecosystem `found`.
pub fn to_advisory_ecosystems(found: &str) -> Vec<Text> {
    if found == "mcp" { vec!["npm".into(), "pypi".into()] } else { vec![found.into()] }
}

/// Applies [`matches_ecosystem`] to each of `listed`. `None` matches every ecosystem.
pub fn matches_any_ecosystem(listed: Option<&BTreeSet<Text>>, found: &str) -> bool {
    listed.is_none_or(|listed| listed.iter().any(|ecosystem| matches_ecosystem(Some(ecosystem), found)))
}

/// Returns the key of a package in the name index. The key fits DynamoDB's limit.
pub fn to_index_name(ecosystem: &str, name: &str) -> String {
    let name = normalize_name(ecosystem, name);
    if name.len() <= MAX_SORT_KEY_BYTES { name } else { truncate_with_hash(&name, MAX_SORT_KEY_BYTES).into() }
}

/// Returns every key that `name` can have in the name index, in any ecosystem.
pub fn list_index_names(name: &str) -> Vec<String> {
    ["npm", "pypi"].map(|ecosystem| to_index_name(ecosystem, name)).into_iter().dedup().collect()
}

/// Returns the lower-case `@scope` of `@scope/name`.
pub fn parse_npm_scope(name: &str) -> Option<String> {
    let (scope, _) = name.split_once('/')?;
    scope.starts_with('@').then(|| scope.to_lowercase())
}

/// Builds the full name of a package from a separate `namespace` and `name`.
pub fn join_namespace(ecosystem: Option<&str>, namespace: &str, name: &str) -> String {
    if namespace.is_empty() || name.starts_with('@') || name.starts_with(&format!("{namespace}/")) {
        return name.into();
    }
    match ecosystem {
        Some("editor-extension") if name.contains('.') => name.into(),
        Some("editor-extension") => format!("{namespace}.{name}"),
        Some("maven") => format!("{namespace}:{name}"),
        Some("npm") | None => format!("@{}/{name}", namespace.trim_start_matches('@')),
        Some("go" | "packagist" | "agent-skill" | "mcp") => format!("{namespace}/{name}"),
        Some(_) => name.into(),
    }
}

/// Returns an editor extension's name without its publisher, as `.name`. Advisories often omit the publisher.
pub fn to_short_extension_name(ecosystem: &str, name: &str) -> Option<String> {
    if ecosystem != "editor-extension" {
        return None;
    }
    let short_name = name.split_once('.').map_or(name, |(_publisher, short_name)| short_name);
    Some(format!(".{}", short_name.to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_normalization_depends_on_ecosystem() {
        assert_eq!(normalize_name("PyPI", "Flask__Caching.Ext"), "flask-caching-ext");
        assert_eq!(normalize_name("npm", "Lodash.Get"), "lodash.get");
        assert_eq!(to_search_key("@Types/Lodash.get"), "types-lodash-get");
    }
}
