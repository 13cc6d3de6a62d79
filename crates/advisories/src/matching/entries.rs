//! Matches a list entry against one alias of a package.

use skep_shared::{
    Launcher, Qualifier, naming,
    naming::{AliasKind, PackageAlias},
};

use super::AdvisoryMatch;
use crate::{ListEntry, MatchConfidence, PackagePattern};

/// Returns `true` if an entry for the `listed` ecosystem (`None` for any) applies to a package of `ecosystem`.
pub(super) fn applies_to_ecosystem(listed: Option<&str>, ecosystem: &str, qualifier: &Qualifier) -> bool {
    match listed {
        Some(registry @ ("npm" | "pypi")) if ecosystem == "mcp" => qualifier.may_run_from(registry),
        _ => naming::matches_ecosystem(listed, ecosystem),
    }
}

/// Returns the ecosystem by whose rules the name of a package of `ecosystem` is compared with `pattern`.
fn select_registry<'a>(pattern: &'a PackagePattern, ecosystem: &'a str, qualifier: &Qualifier) -> &'a str {
    match (ecosystem, qualifier.launcher, pattern.ecosystem.as_deref()) {
        ("mcp", Some(Launcher::Npm), _) => "npm",
        ("mcp", _, Some(registry)) => registry,
        _ => ecosystem,
    }
}

/// Returns `true` if `name` and the name of `pattern` differ in letter case, and are thus different packages in npm.
fn differs_in_case(pattern: &PackagePattern, registry: &str, name: &str) -> bool {
    registry == "npm"
        && pattern.wildcard_scope().is_none()
        && pattern.name.as_ref().is_some_and(|listed| listed != name)
}

pub(super) fn match_entry<'a>(
    entry: &'a ListEntry,
    ecosystem: &str,
    qualifier: &Qualifier,
    alias: &PackageAlias,
) -> Option<AdvisoryMatch<'a>> {
    let pattern = &entry.pattern;
    let registry = select_registry(pattern, ecosystem, qualifier);
    if !applies_to_ecosystem(pattern.ecosystem.as_deref(), ecosystem, qualifier) {
        return None;
    }
    let is_listed_as = |listed| pattern.ecosystem.as_deref() == Some(listed);
    let differs_in_scope_prefix =
        |listed: &str| listed.contains('/') && listed.starts_with('@') != alias.name.starts_with('@');
    let name_uncertainty = match &alias.kind {
        AliasKind::Scope => None,
        AliasKind::Primary | AliasKind::Resolved if pattern.matches_name(registry, &alias.name) => {
            if qualifier.launcher == Some(Launcher::Unrecognized) && !is_listed_as("mcp") {
                Some("the name may be only a label, as the scanner does not report what launches this server")
            } else if !differs_in_case(pattern, registry, &alias.name) {
                None
            } else if entry.has_registry_case && qualifier.has_known_case() {
                return None;
            } else {
                Some("the list has its name in another letter case, which npm treats as another package")
            }
        }
        AliasKind::Primary
            if alias.name.contains('/') && pattern.name.as_deref().is_some_and(differs_in_scope_prefix) =>
        {
            Some("the list has its name with or without an @")
        }
        // In other ecosystems, a name that differs only in its separators is a typosquat.
        AliasKind::Primary if ecosystem.ends_with("-extension") => {
            Some("the list spells its name with other separators")
        }
        AliasKind::Title if pattern.matches_ecosystem(ecosystem) => Some("the list has only its display name"),
        AliasKind::WithoutPublisher if is_listed_as("editor-extension") => {
            Some("the list has its name without a publisher")
        }
        AliasKind::LastSegment { .. } => Some("the list has the two segments of its name separately"),
        _ => return None,
    };
    let version_confidence =
        pattern.versions.match_version(pattern.ecosystem.as_deref().unwrap_or(ecosystem), &alias.version)?;
    let uncertainty = name_uncertainty.map(String::from).or_else(|| match version_confidence {
        MatchConfidence::Possible if alias.version.is_empty() => Some("its version is not known".into()),
        MatchConfidence::Possible => Some(format!("{} may include {}", pattern, alias.version)),
        _ => None,
    });
    let confidence = match (&uncertainty, alias.is_pinned) {
        (Some(_), _) => MatchConfidence::Possible,
        (None, true) => MatchConfidence::Pinned,
        (None, false) => MatchConfidence::Exact,
    };
    let reason = match uncertainty {
        None if alias.kind == AliasKind::Resolved => {
            let separator = if alias.version.is_empty() { "" } else { "@" };
            Some(format!("it is {}{separator}{}", alias.name, alias.version))
        }
        uncertainty => uncertainty,
    };
    let is_exact_version = pattern.versions.has_exact_version(ecosystem, &alias.version);
    Some(AdvisoryMatch {
        confidence,
        advisory_id: entry.id_or_file_name(),
        entry: Some(entry),
        location: &entry.location,
        version: alias.version.clone(),
        reason,
        is_exact_version,
        is_name_only: pattern.versions.matches_only_as_any_version(ecosystem, &alias.version),
    })
}
