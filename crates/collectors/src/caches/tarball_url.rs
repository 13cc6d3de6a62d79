//! Identifies an npm package from the URL or path of its tarball. The host and the path prefix are irrelevant.

use percent_encoding::percent_decode_str;
use skep_shared::{Text, record::PackageSource};

use crate::{
    CollectedPackage,
    syntax::npm::{is_package_name, is_version, split_archive_stem},
};

/// The number of trailing path segments in the longest supported URL shape.
const MAX_SEGMENT_COUNT: usize = 5;

/// Returns `None` if `url` is not that of a tarball, or does not contain a package's name and version.
pub fn parse_tarball_url(url: &str) -> Option<CollectedPackage> {
    let url = percent_decode_str(url.split(['?', '#']).next()?).decode_utf8().ok()?;
    let mut segments = [""; MAX_SEGMENT_COUNT];
    for (slot, segment) in segments.iter_mut().rev().zip(url.trim_prefix("file:").rsplit('/')) {
        *slot = segment;
    }
    let package = match segments {
        // GitHub Packages.
        ["download", scope, name, version, _] if scope.starts_with('@') && is_version(version) => {
            build_registry_package(scope, name, version)
        }
        [directories @ .., file_name] => {
            let stem = [".tgz", ".tar.gz", ".tar"].iter().find_map(|extension| file_name.strip_suffix(extension))?;
            parse_registry_path(directories, stem).or_else(|| {
                let (name, version) = split_archive_stem(stem)?;
                Some(CollectedPackage::with_source(name, version, Some(PackageSource::Tarball)))
            })?
        }
    };
    is_package_name(&package.name).then_some(package)
}

/// Parses a registry's path, in which one of the `directories` above the file `stem` is the package's name.
fn parse_registry_path(directories: [&str; MAX_SEGMENT_COUNT - 1], stem: &str) -> Option<CollectedPackage> {
    let strip_name = |name: &str| stem.strip_prefix(name)?.strip_prefix('-').filter(|version| is_version(version));
    let (scope, name, version) = match directories {
        // npm, Azure, Nexus, Verdaccio. Some registries name the file `SCOPE-NAME-VERSION`.
        [_, scope, name, "-"] => (scope, name, strip_name(name).or_else(|| Some(split_archive_stem(stem)?.1))?),
        // Artifactory and GitLab repeat the scope after the separator, and Gitea puts the version there.
        [scope, name, "-" | "download", _] | [_, scope, name, "download"] if let Some(version) = strip_name(name) => {
            (scope, name, version)
        }
        // The CDNs to which mirrors redirect.
        [_, scope, name, version] if strip_name(name) == Some(version) => (scope, name, version),
        // JSR.
        [.., scope, name] if scope.starts_with('@') && is_version(stem) => (scope, name, stem),
        _ => return None,
    };
    Some(build_registry_package(scope, name, version))
}

/// `parent` is the path segment before `name`. It is the package's scope if it starts with `@`.
fn build_registry_package(parent: &str, name: &str, version: &str) -> CollectedPackage {
    let full_name = if parent.starts_with('@') { Text::from_iter([parent, "/", name]) } else { name.into() };
    CollectedPackage::new(full_name, version)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_path(path: &str) -> Option<CollectedPackage> {
        parse_tarball_url(&format!("https://registry.example/{path}"))
    }

    #[test]
    fn scoped_name_is_read_from_every_registry_url_shape() {
        let paths = [
            "@moss/fern-pad/-/fern-pad-1.2.3.tgz",
            "@moss%2ffern-pad/-/fern-pad-1.2.3.tgz?token=secret",
            "%40moss%2Ffern-pad/-/moss-fern-pad-1.2.3.tgz",
            "org/_packaging/feed@Local/npm/registry/@moss/fern-pad/-/fern-pad-1.2.3.tgz",
            "artifactory/api/npm/all/@moss/fern-pad/-/@moss/fern-pad-1.2.3.tgz",
            "api/packages/ana/npm/%40moss%2Ffern-pad/-/1.2.3/fern-pad-1.2.3.tgz",
            "@moss/fern-pad/download/@moss/fern-pad-1.2.3.tgz",
            "download/@moss/fern-pad/1.2.3/0123abcd",
            "packages/%40moss/fern-pad/1.2.3/fern-pad-1.2.3.tgz",
            "~/11/@moss/fern-pad/1.2.3.tgz",
        ];
        for path in paths {
            assert_eq!(parse_path(path), Some(CollectedPackage::new("@moss/fern-pad", "1.2.3")), "{path}");
        }
    }

    #[test]
    fn name_and_version_may_contain_hyphens_and_digits() {
        for (name, version) in
            [("fern-2", "1.2.3-rc-1.0.0"), ("fern-1.0.0", "2.0.0"), ("Fern", "1.0.0+7"), ("-", "0.0.1")]
        {
            let package = parse_path(&format!("npm/{name}/-/{name}-{version}.tgz"));
            assert_eq!(package, Some(CollectedPackage::new(name, version)));
        }
    }

    #[test]
    fn archive_outside_a_registry_has_tarball_source() {
        let expected = CollectedPackage::with_source("fern", "1.2.3", Some(PackageSource::Tarball));
        for path in ["ana/fern/releases/download/v1.2.3/fern-1.2.3.tgz", "ana/site/-/raw/fern-1.2.3.tar.gz"] {
            assert_eq!(parse_path(path).as_ref(), Some(&expected), "{path}");
        }
    }

    #[test]
    fn metadata_url_has_no_package() {
        for path in ["fern-pad", "@moss%2ffern-pad", "fern-pad/1.2.3", "fern-1.2.3", "-/npm/v1/attestations/fern@1.2.3"]
        {
            assert_eq!(parse_path(path), None, "{path}");
        }
    }
}
