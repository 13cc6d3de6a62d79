//! Selects packages by ecosystem, name and versions.
//!
//! The `Display` output of a pattern is part of stored dismissal keys and exceptions, so it must not change.

use std::fmt;

use skep_shared::{Text, naming, tables::TableIndex, text::truncate_field};

use crate::{MatchConfidence, VersionSet};

/// A package selector. A field that is `None` matches any value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PackagePattern {
    pub ecosystem: Option<Text>,
    /// A package name, or `@scope/*`.
    pub name: Option<Text>,
    pub versions: VersionSet,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PatternError {
    #[error("no package name was given")]
    EmptyName,
    #[error("{0:?} is a pattern; the only one that can be looked up is @scope/*")]
    UnsupportedWildcard(String),
    #[error("{0:?} is not a valid package URL")]
    InvalidPurl(String),
}

impl PackagePattern {
    /// Returns an error for a `name` that would silently match nothing.
    pub fn new(ecosystem: Option<&str>, name: Option<&str>, versions: VersionSet) -> Result<Self, PatternError> {
        let ecosystem = ecosystem.map(|ecosystem| Text::from(naming::normalize_ecosystem(ecosystem)));
        let name = match name.map(str::trim) {
            Some("") => return Err(PatternError::EmptyName),
            Some(name) if name.contains('*') && parse_wildcard_scope(name).is_none() => {
                return Err(PatternError::UnsupportedWildcard(name.into()));
            }
            // The scanner omits a formula's tap.
            Some(name) if ecosystem.as_deref() == Some("homebrew") => name.rsplit('/').next(),
            name => name,
        };
        Ok(Self { ecosystem, name: name.map(truncate_field), versions })
    }

    /// Parses a purl such as `pkg:npm/%40scope/name@1.0.0`. The `@` of the scope need not be escaped.
    pub fn from_purl(text: &str) -> Result<Self, PatternError> {
        let parse_purl =
            |purl: &str| purl.parse::<packageurl::PackageUrl>().map_err(|_| PatternError::InvalidPurl(text.into()));
        let escaped = text.replacen("/@", "/%40", 1);
        let mut purl = parse_purl(&escaped)?;
        let ecosystem = naming::normalize_ecosystem(purl.ty());
        // The parser lower-cases an npm name, although the registry is case-sensitive. It preserves a generic one.
        if purl.ty() == "npm"
            && let Some((_, after_type)) = escaped.trim_prefix("pkg:").trim_start_matches('/').split_once('/')
        {
            purl = parse_purl(&format!("pkg:generic/{after_type}"))?;
        }
        let name = naming::join_namespace(Some(&ecosystem), purl.namespace().unwrap_or_default(), purl.name());
        Self::new(Some(&ecosystem), Some(&name), purl.version().map(VersionSet::parse).unwrap_or_default())
    }

    /// Returns the npm scope, if the pattern selects every package in one.
    pub fn wildcard_scope(&self) -> Option<String> {
        parse_wildcard_scope(self.name.as_ref()?)
    }

    /// Lists the index keys of the packages that have exactly this name or scope. Empty if `name` is `None`.
    pub fn list_index_lookups(&self) -> Vec<(TableIndex, String)> {
        match (self.wildcard_scope(), &self.name) {
            (Some(scope), _) => vec![(TableIndex::Scope, scope)],
            (None, name) => {
                let index_names = name.iter().flat_map(|name| naming::list_index_names(name));
                index_names.map(|index_name| (TableIndex::Name, index_name)).collect()
            }
        }
    }

    /// Returns `true` if the given fields match with [`MatchConfidence::Exact`]. Aliases are not considered.
    pub fn matches_package(&self, ecosystem: &str, name: &str, version: &str) -> bool {
        self.matches_ecosystem(ecosystem)
            && self.matches_name(ecosystem, name)
            && self.versions.match_version(ecosystem, version) == Some(MatchConfidence::Exact)
    }

    pub fn matches_ecosystem(&self, ecosystem: &str) -> bool {
        self.ecosystem
            .as_ref()
            .is_none_or(|expected| expected == ecosystem || *expected == naming::normalize_ecosystem(ecosystem))
    }

    pub(crate) fn matches_name(&self, ecosystem: &str, name: &str) -> bool {
        self.name.as_ref().is_none_or(|expected| {
            expected == name
                || match parse_wildcard_scope(expected) {
                    Some(scope) => naming::parse_npm_scope(name) == Some(scope),
                    None => naming::normalize_name(ecosystem, expected) == naming::normalize_name(ecosystem, name),
                }
        })
    }
}

impl fmt::Display for PackagePattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ecosystem = self.ecosystem.as_ref().map(|ecosystem| format!("{ecosystem}:")).unwrap_or_default();
        write!(formatter, "{ecosystem}{}@{}", self.name.as_deref().unwrap_or("*"), self.versions)
    }
}

/// Returns the lower-case scope if `name` has the form `@scope/*`, `@scope/` or `@scope`.
fn parse_wildcard_scope(name: &str) -> Option<String> {
    let scope = name.strip_suffix("/*").unwrap_or(name.trim_end_matches('/'));
    (scope.starts_with('@') && !scope.contains(['/', '*'])).then(|| scope.to_lowercase())
}
