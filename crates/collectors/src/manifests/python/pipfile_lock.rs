//! `Pipfile.lock`. Each top-level key except `_meta` is a category of packages.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use skep_shared::{Text, naming::parse_pinned_version, record::PackageSource};

use crate::{
    CollectedPackage, Collector,
    manifests::lock_file::{ParseResult, check_format_version, collect_packages, define_collector},
    syntax::{
        json::{Members, parse_json},
        location::classify_location,
        python::parse_archive_location,
    },
};

pub static COLLECTOR: Collector =
    define_collector("pypi", "pipfile-lock", "pipenv", |_, bytes| collect_packages(bytes, parse_lock_file));

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    pipfile_spec: Option<u32>,
}

#[derive(Deserialize)]
struct Package {
    /// A specifier such as `==1.2.3`.
    version: Option<Text>,
    #[serde(alias = "hg", alias = "svn", alias = "bzr")]
    git: Option<IgnoredAny>,
    file: Option<String>,
    path: Option<String>,
}

fn parse_lock_file(text: &str) -> ParseResult {
    let mut packages = Vec::new();
    for (key, value) in parse_json::<Members<&RawValue>>(text)? {
        if key == "_meta" {
            let metadata: Metadata = parse_json(value.get())?;
            metadata.pipfile_spec.map_or(Ok(()), |version| check_format_version(version, ..=6))?;
        } else {
            let category: Members<Package> = parse_json(value.get())?;
            packages.extend(category.into_iter().map(|(name, package)| convert_package(name, package)));
        }
    }
    Ok(packages)
}

fn convert_package(name: Text, package: Package) -> CollectedPackage {
    let location = package.file.or(package.path);
    let source = package.git.map(|_| PackageSource::Git).or_else(|| classify_location(location.as_deref()?));
    match (
        package.version.as_deref().and_then(parse_pinned_version),
        location.as_deref().and_then(parse_archive_location),
    ) {
        (Some(version), _) => CollectedPackage::with_source(name, version, source),
        // Older releases of Pipenv use a hash as the key of a file.
        (None, Some(archive)) if name.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            CollectedPackage { source, ..archive }
        }
        (None, archive) => {
            CollectedPackage::with_source(name, archive.map_or_default(|archive| archive.version), source)
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn packages_of_every_category_are_listed() {
        let expected = ["fern-git@ git", "fern-tool@1.2.3", "fern_wheel@0.4.0 tarball"];
        assert_eq!(list_sample_packages("pipenv/code/app/Pipfile.lock"), expected);
    }

    #[test]
    fn newer_format_is_rejected() {
        assert!(has_unknown_version("/Pipfile.lock", r#"{"_meta": {"pipfile-spec": 7}}"#));
    }
}
