//! Interprets the resolved references in the lock files of npm, pnpm, Yarn, Bun and Deno.

use percent_encoding::percent_decode_str;
use skep_shared::record::PackageSource;

use crate::syntax::{location::classify_location, npm::split_specifier};

/// Removes the peer dependencies that pnpm and Deno append to `version`.
pub fn strip_peer_suffix(version: &str) -> &str {
    version.split(['(', '_']).next().unwrap_or(version)
}

/// Returns the source that the resolved `reference` of the package `name` implies, or `None` for a registry.
pub fn classify_reference(name: &str, reference: &str) -> Option<PackageSource> {
    // Yarn appends parameters after `::`.
    let (location, parameters) = reference.split_once("::").unwrap_or((reference, ""));
    let source = match location.split_once(':') {
        Some(("workspace" | "root", _)) => Some(PackageSource::Workspace),
        Some(("link" | "portal", _)) => Some(PackageSource::Path),
        // Without a scheme, the reference may be a version or a repository's shorthand.
        None => classify_location(location).filter(|source| !source.is_local()),
        Some((scheme, _)) => classify_location(location)
            .filter(|&source| source != PackageSource::Tarball || scheme == "file" || !is_registry_url(name, location)),
    };
    source.filter(|&source| source != PackageSource::Path || is_declared_by_project(parameters))
}

/// Returns `false` if Yarn's `parameters` show that a path is relative to a dependency, which may be a download.
fn is_declared_by_project(parameters: &str) -> bool {
    parameters.split('&').filter_map(|parameter| parameter.strip_prefix("locator=")).all(|locator| {
        let locator = percent_decode_str(locator).decode_utf8_lossy();
        split_specifier(&locator).is_some_and(|(_, reference)| reference.starts_with("workspace:"))
    })
}

/// Returns `true` if `url` has a directory for the package `name`, as every registry's layout does.
fn is_registry_url(name: &str, url: &str) -> bool {
    let url = percent_decode_str(url).decode_utf8_lossy();
    url.contains(&format!("/{name}/")) && !url.contains("/releases/") && !url.contains("/archive/")
}

#[cfg(test)]
mod tests {
    use super::{PackageSource::*, *};

    #[test]
    fn reference_is_local_only_with_a_local_protocol() {
        let cases = [
            ("1.2.3", None),
            ("moss/fern#main", None),
            ("npm:1.2.3::__archiveUrl=https%3A%2F%2Fregistry.example%2Ffern.tgz", None),
            ("https://registry.example/api/npm/@moss%2ffern/-/fern-1.2.3.tgz", None),
            ("https://registry.example/download/@moss/fern/1.2.3/0a1b", None),
            ("https://git.example/@moss/fern/releases/download/v1/fern.tgz", Some(Tarball)),
            ("file:@moss/fern/fern.tgz::locator=app", Some(Tarball)),
            ("./fern.tgz", Some(Tarball)),
            ("github:moss/fern#0a1b", Some(Git)),
            ("file:../fern", Some(Path)),
            ("portal:../fern::locator=app%40workspace%3A.", Some(Path)),
            ("file:./fern#./fern::hash=0a&locator=ash%40npm%3A1.0.0", None),
            ("workspace:.", Some(Workspace)),
        ];
        for (reference, expected) in cases {
            assert_eq!(classify_reference("@moss/fern", reference), expected, "{reference}");
        }
    }
}
