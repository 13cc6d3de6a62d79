//! `pylock.toml` and `pylock.*.toml` (PEP 751).

use serde::{Deserialize, de::IgnoredAny};
use skep_shared::{Text, record::PackageSource};

use crate::{
    CollectedPackage, Collector,
    manifests::{
        lock_file::{ParseResult, check_format_version, collect_packages, define_collector},
        toml_sections::parse_sections,
    },
    syntax::python::parse_archive_location,
};

pub static COLLECTOR: Collector = define_collector("pypi", "pylock", "pip", |_, bytes| {
    collect_packages(bytes, |text| parse_sections(text, list_packages))
});

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Section {
    lock_version: Option<Text>,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: Text,
    version: Option<Text>,
    vcs: Option<IgnoredAny>,
    directory: Option<IgnoredAny>,
    archive: Option<File>,
    sdist: Option<File>,
    #[serde(default)]
    wheels: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    name: Option<String>,
    url: Option<String>,
    path: Option<String>,
}

fn list_packages(section: Section) -> ParseResult {
    section.lock_version.map_or(Ok(()), |version| check_format_version(version, 1..=1))?;
    Ok(section.packages.into_iter().map(convert_package).collect())
}

fn convert_package(package: Package) -> CollectedPackage {
    let source = match package {
        Package { vcs: Some(_), .. } => Some(PackageSource::Git),
        Package { archive: Some(_), .. } => Some(PackageSource::Tarball),
        Package { directory: Some(_), .. } => Some(PackageSource::Path),
        _ => None,
    };
    let version = package.version.or_else(|| {
        let files = package.wheels.into_iter().chain(package.sdist).chain(package.archive);
        let mut locations = files.filter_map(|file| file.name.or(file.url).or(file.path));
        locations.find_map(|location| parse_archive_location(&location)).map(|archive| archive.version)
    });
    CollectedPackage::with_source(package.name, version.unwrap_or_default(), source)
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn packages_have_their_sources() {
        let expected = ["fern-git@ git", "fern-tool@1.2.3", "fern-wheel@0.4.0 tarball"];
        assert_eq!(list_sample_packages("pylock/code/app/pylock.toml"), expected);
    }

    #[test]
    fn newer_format_is_rejected() {
        assert!(has_unknown_version("/pylock.toml", "lock-version = '2.0'\n"));
    }
}
