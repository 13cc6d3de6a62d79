//! `poetry.lock`, formats 1 and 2.

use serde::Deserialize;
use skep_shared::{Text, record::PackageSource};

use crate::{
    CollectedPackage, Collector,
    manifests::{
        lock_file::{ParseResult, check_format_version, collect_packages, define_collector},
        toml_sections::parse_sections,
    },
};

pub static COLLECTOR: Collector = define_collector("pypi", "poetry-lock", "poetry", |_, bytes| {
    collect_packages(bytes, |text| parse_sections(text, list_packages))
});

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    metadata: Metadata,
    package: Vec<Package>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    lock_version: Option<Text>,
}

#[derive(Deserialize)]
struct Package {
    name: Text,
    version: Text,
    source: Option<Source>,
}

#[derive(Deserialize)]
struct Source {
    r#type: Option<Text>,
}

fn list_packages(section: Section) -> ParseResult {
    section.metadata.lock_version.map_or(Ok(()), |version| check_format_version(version, 1..=2))?;
    let packages = section.package.into_iter().map(|package| {
        let source = match package.source.and_then(|source| source.r#type).as_deref() {
            Some("git") => Some(PackageSource::Git),
            Some("file" | "url") => Some(PackageSource::Tarball),
            Some("directory") => Some(PackageSource::Path),
            _ => None,
        };
        CollectedPackage::with_source(package.name, package.version, source)
    });
    Ok(packages.collect())
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn packages_have_their_sources() {
        let expected = ["fern-dir@0.3.0 path", "fern-git@0.2.0 git", "fern-tool@1.2.3"];
        assert_eq!(list_sample_packages("poetry/code/app/poetry.lock"), expected);
    }

    #[test]
    fn newer_format_is_rejected() {
        assert!(has_unknown_version("/poetry.lock", "[metadata]\nlock-version = '3.0'\n"));
    }
}
