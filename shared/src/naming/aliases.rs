//! The alternative names of a package. The scanner sometimes reports the published name inside another field, and users
//! search by titles and short names.

use itertools::Itertools;

use super::{Launcher, PackageVersion, names};
use crate::Text;

/// One name of a package, with the version that it has under that name.
#[derive(Clone, Debug, PartialEq)]
pub struct PackageAlias {
    pub kind: AliasKind,
    /// See [`names::to_search_key`].
    pub search_key: Text,
    pub name: Text,
    /// Empty if the version is unknown.
    pub version: Text,
    /// `version` is requested by a configuration, and was not found on disk.
    pub is_pinned: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AliasKind {
    Primary,
    /// The published package, such as the target of an npm alias.
    Resolved,
    /// A browser extension's title, an MCP server's name or host, or a Go module without its host.
    Title,
    /// The name after a scope, or the last segment of a Go module's path. `prefix` is the search key of the rest.
    LastSegment {
        prefix: Text,
    },
    Scope,
    /// An editor extension's name without its publisher.
    WithoutPublisher,
}

/// An entry of the fleet's name index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameIndexEntry {
    /// A [`PackageAlias::search_key`], or [`ECOSYSTEM_SEARCH_KEY`].
    pub search_key: Text,
    /// The [`names::to_index_name`] of the package, or the name of the ecosystem.
    pub index_name: Text,
}

/// The search key of every ecosystem that a scan has reported or searched for. No package name has this key.
pub const ECOSYSTEM_SEARCH_KEY: &str = "an ecosystem";

impl NameIndexEntry {
    pub fn from_ecosystem(ecosystem: &str) -> Self {
        Self { search_key: ECOSYSTEM_SEARCH_KEY.into(), index_name: names::normalize_ecosystem(ecosystem).into() }
    }
}

/// Returns the name and version under which `package` is published. A remote MCP server is identified by its host.
pub fn resolve_published_name<'a>(
    package: PackageVersion<&'a str>,
    launcher: Option<Launcher>,
    requested_spec: &'a str,
) -> (&'a str, &'a str) {
    if launcher == Some(Launcher::Remote)
        && let Some(authority) = parse_url_authority(requested_spec)
    {
        return (authority, "");
    }
    let package = PackageVersion { version: resolve_effective_version(package, requested_spec), ..package };
    // In other ecosystems, the embedded name is only an informal abbreviation.
    if matches!(package.ecosystem, "npm" | "mcp")
        && let Some(embedded) = parse_embedded_package(package, launcher, requested_spec)
    {
        return embedded;
    }
    (package.name, package.version)
}

/// Returns the name and version of `package` as reported, followed by its resolved forms if they differ.
pub fn list_reported_and_resolved_names<'a>(
    package: PackageVersion<&'a str>,
    requested_spec: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let effective = PackageVersion { version: resolve_effective_version(package, requested_spec), ..package };
    let embedded = parse_embedded_package(effective, None, requested_spec);
    [(package.name, package.version), (effective.name, effective.version)].into_iter().dedup().chain(embedded)
}

/// Returns `version` without any peer suffix or, if `version` is empty, the version that `requested_spec` pins.
fn resolve_effective_version<'a>(
    PackageVersion { ecosystem, version, .. }: PackageVersion<&'a str>,
    requested_spec: &'a str,
) -> &'a str {
    if version.is_empty() {
        parse_pinned_version(requested_spec).unwrap_or(version)
    } else if ecosystem == "npm" {
        strip_peer_suffix(version)
    } else {
        version
    }
}

/// Returns the name and version of the published package, if they are embedded in another field of the record.
fn parse_embedded_package<'a>(
    package: PackageVersion<&'a str>,
    launcher: Option<Launcher>,
    requested_spec: &'a str,
) -> Option<(&'a str, &'a str)> {
    let PackageVersion { ecosystem, name, version } = package;
    match ecosystem {
        "npm" => parse_npm_alias(version)
            .or_else(|| parse_tarball_url(version))
            .or_else(|| parse_url_key(name))
            .or_else(|| parse_pnpm5_key(name)),
        "mcp" if matches!(launcher, Some(Launcher::Docker | Launcher::Remote)) => None,
        "mcp" => {
            let alias_target = requested_spec.find("@npm:").map_or("", |index| &requested_spec[index + 1..]);
            parse_npm_alias(alias_target).or_else(|| parse_npm_alias(name)).or_else(|| parse_requirement(name, version))
        }
        "go" => {
            let (module, major_version) = name.rsplit_once("/v")?;
            major_version.parse::<u32>().is_ok().then_some((module, version))
        }
        "homebrew" => name.split_once('@').map(|(formula, _)| (formula, version)),
        _ => None,
    }
}

/// Parses a Python requirement such as `name[extra] == 1.0`. A label of several words is not one.
fn parse_requirement<'a>(requirement: &'a str, default_version: &'a str) -> Option<(&'a str, &'a str)> {
    let name = requirement[..requirement.find(['[', '=', '<', '>', '~', '!', ';'])?].trim_end();
    (!name.is_empty() && !name.contains(' '))
        .then(|| (name, parse_pinned_version(requirement).unwrap_or(default_version)))
}

/// Parses the start of a pnpm key such as `name@https://host/file.tgz`, which the scanner sends as a name.
fn parse_url_key(key: &str) -> Option<(&str, &str)> {
    let (before_colon, _) = key.split_once(':')?;
    let (name, _scheme) = before_colon.rsplit_once('@')?;
    (!name.is_empty()).then_some((name, ""))
}

/// Parses `npm:name@1.0.0`. The version is empty if the alias has a range.
fn parse_npm_alias(text: &str) -> Option<(&str, &str)> {
    let spec = text.strip_prefix("npm:")?;
    let name = spec.rsplit_once('@').map(|(name, _)| name).filter(|name| !name.is_empty()).unwrap_or(spec);
    Some((name, parse_pinned_version(spec).unwrap_or_default()))
}

/// Parses `https://host/@scope/name/-/name-1.0.0.tgz`, or any other URL of a tarball with such a file name.
fn parse_tarball_url(url: &str) -> Option<(&str, &str)> {
    let (directory, file_stem) = url.split(['#', '?']).next()?.strip_suffix(".tgz")?.rsplit_once(['/', ':'])?;
    let is_version = |text: &str| {
        let major = text.split('.').next().unwrap_or(text);
        parse_exact_npm_version(text).is_some() && !major.contains('-')
    };
    let mut splits = file_stem.match_indices('-').map(|(index, _)| (&file_stem[..index], &file_stem[index + 1..]));
    let (name, version) = splits.find(|(_, version)| is_version(version))?;
    let scoped_name = directory.strip_suffix("/-").and_then(|path| Some(&path[path.rfind("/@")? + 1..]));
    Some((scoped_name.unwrap_or(name), version))
}

/// Removes the suffix that pnpm appends to `version` for peer dependencies.
fn strip_peer_suffix(version: &str) -> &str {
    version.split(['_', '(']).next().filter(|prefix| starts_with_digit(prefix)).unwrap_or(version)
}

/// Returns the host and port, if `requested_spec` is a URL.
fn parse_url_authority(requested_spec: &str) -> Option<&str> {
    let (scheme, rest) = requested_spec.split_once("//")?;
    rest.split(['/', '?', '#']).next().filter(|authority| !authority.is_empty() && !scheme.contains('@'))
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|character: char| character.is_ascii_digit())
}

/// Returns the version that `requested_spec` pins, as in `name@1.2.3` or `name==1.2`. Returns `None` for a range.
pub fn parse_pinned_version(requested_spec: &str) -> Option<&str> {
    match requested_spec.split_once("==") {
        Some((_, version)) => Some(version.trim_start_matches('=').trim()).filter(|version| is_exact_version(version)),
        None => parse_exact_npm_version(requested_spec.rsplit_once('@')?.1),
    }
}

/// Returns `version` if it is exact. npm treats a version with fewer than three components as a range.
fn parse_exact_npm_version(version: &str) -> Option<&str> {
    let core = version.split(['-', '+']).next()?;
    (core.split('.').count() >= 3 && is_exact_version(version)).then_some(version)
}

fn is_exact_version(text: &str) -> bool {
    starts_with_digit(text.trim_prefix('v'))
        && text.chars().all(|character| character.is_ascii_alphanumeric() || ".+-_!".contains(character))
        && !text.split('.').any(|component| component.eq_ignore_ascii_case("x"))
}

/// Parses the start of a pnpm 5 key such as `name/1.0.0_peer@2.0.0`, which the scanner splits at the last `@`.
fn parse_pnpm5_key(key: &str) -> Option<(&str, &str)> {
    let scope_separator_count = usize::from(key.starts_with('@'));
    let (name_end, _) = key.match_indices('/').nth(scope_separator_count)?;
    let version = strip_peer_suffix(&key[name_end + 1..]);
    starts_with_digit(version).then_some((&key[..name_end], version))
}

/// Returns every name of `package` when it is requested as `requested_spec`. The primary name is first.
pub(crate) fn list_aliases(
    package: PackageVersion<&str>,
    launcher: Option<Launcher>,
    titles: &[Text],
    requested_spec: &str,
) -> Vec<PackageAlias> {
    let PackageVersion { ecosystem, name, version } = package;
    let effective_version = resolve_effective_version(package, requested_spec);
    let mut aliases = Vec::new();
    let mut add_alias = |kind: AliasKind, alias_name: &str, alias_version: &str| {
        let search_key = if kind == AliasKind::Scope {
            names::to_scope_search_key(alias_name)
        } else {
            names::to_search_key(alias_name)
        };
        let is_pinned = version.is_empty() && !alias_version.is_empty();
        aliases.push(PackageAlias {
            kind,
            search_key,
            name: alias_name.into(),
            version: alias_version.into(),
            is_pinned,
        });
    };

    add_alias(AliasKind::Primary, name, effective_version);
    let embedded =
        parse_embedded_package(PackageVersion { version: effective_version, ..package }, launcher, requested_spec);
    if let Some((name, version)) = embedded {
        add_alias(AliasKind::Resolved, name, version);
    }
    for (name, version) in std::iter::once((name, effective_version)).chain(embedded) {
        let is_scoped = name.starts_with('@');
        if (ecosystem == "go" || is_scoped)
            && let Some((prefix, last_segment)) = name.rsplit_once('/')
        {
            let prefix = if is_scoped { names::to_scope_search_key(prefix) } else { names::to_search_key(prefix) };
            add_alias(AliasKind::LastSegment { prefix }, last_segment, version);
        }
        if let Some(scope) = names::parse_npm_scope(name) {
            add_alias(AliasKind::Scope, &scope, version);
        }
    }
    if ecosystem == "editor-extension"
        && let Some((_publisher, short_name)) = name.split_once('.')
    {
        add_alias(AliasKind::WithoutPublisher, short_name, version);
    }
    for title in titles {
        add_alias(AliasKind::Title, title, effective_version);
    }
    if let Some(host) = parse_url_authority(requested_spec).and_then(|authority| authority.split(':').next()) {
        add_alias(AliasKind::Title, host, effective_version);
    }
    if ecosystem == "go"
        && let Some((_host, module_path)) = name.split_once('/')
        && module_path.contains('/')
    {
        add_alias(AliasKind::Title, module_path, effective_version);
    }
    aliases
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_spec_pins_a_version() {
        assert_eq!(parse_pinned_version("@scope/name@1.2.3"), Some("1.2.3"));
        assert_eq!(parse_pinned_version("name==1.2"), Some("1.2"));
        for range_spec in ["name", "@scope/name", "name@latest", "name@1", "name@^1.2.3", "name@1.2.x", "name==1.*"] {
            assert_eq!(parse_pinned_version(range_spec), None, "{range_spec}");
        }
    }

    #[test]
    fn embedded_package_is_parsed_from_other_fields() {
        let cases = [
            ("npm", "old", "npm:@a/b@1.0.0", "", Some(("@a/b", "1.0.0"))),
            ("npm", "old", "npm:b@^1.0.0", "", Some(("b", ""))),
            ("npm", "x", "https://h.example/@a/b-2/-/b-2-1.0.0-rc.1.tgz#ab", "", Some(("@a/b-2", "1.0.0-rc.1"))),
            ("npm", "x", "file:vendor/b-1.0.0.tgz", "", Some(("b", "1.0.0"))),
            ("npm", "@a/b/1.0.0_@c+d", "2.0.0", "", Some(("@a/b", "1.0.0"))),
            ("npm", "@a/b", "1.0.0", "", None),
            ("mcp", "b[cli]==1.0", "", "", Some(("b", "1.0"))),
            ("mcp", "b >= 1.0", "", "", Some(("b", ""))),
            ("mcp", "fern wallet helper", "", "", None),
            ("mcp", "fern drive!", "", "", None),
            ("npm", "@a/b@https://h.example", "x.tgz", "", Some(("@a/b", ""))),
            ("mcp", "x", "", "x@npm:@a/b@1.0.0", Some(("@a/b", "1.0.0"))),
            ("go", "h.example/b/v2", "v2.0.0", "", Some(("h.example/b", "v2.0.0"))),
            ("go", "h.example/vault", "v2.0.0", "", None),
        ];
        for (ecosystem, name, version, spec, expected) in cases {
            assert_eq!(
                parse_embedded_package(PackageVersion { ecosystem, name, version }, None, spec),
                expected,
                "{name} {version}"
            );
        }
    }
}
