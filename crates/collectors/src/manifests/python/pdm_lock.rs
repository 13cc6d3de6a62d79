//! `pdm.lock`, formats 1 to 4.

use serde::{Deserialize, de::IgnoredAny};
use skep_shared::{Text, record::PackageSource};

use crate::{
    CollectedPackage, Collector,
    manifests::{
        lock_file::{ParseResult, check_format_version, collect_packages, define_collector},
        toml_sections::parse_sections,
    },
    syntax::location::classify_location,
};

pub static COLLECTOR: Collector = define_collector("pypi", "pdm-lock", "pdm", |_, bytes| {
    collect_packages(bytes, |text| parse_sections(text, list_packages))
});

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    metadata: Metadata,
    package: Vec<Package>,
}

#[derive(Default, Deserialize)]
struct Metadata {
    lock_version: Option<Text>,
}

#[derive(Deserialize)]
struct Package {
    name: Text,
    #[serde(default)]
    version: Text,
    #[serde(alias = "hg", alias = "svn", alias = "bzr")]
    git: Option<IgnoredAny>,
    path: Option<String>,
    url: Option<String>,
}

fn list_packages(section: Section) -> ParseResult {
    section.metadata.lock_version.map_or(Ok(()), |version| check_format_version(version, 1..=4))?;
    let packages = section.package.into_iter().map(|package| {
        let source = match package.git {
            Some(_) => Some(PackageSource::Git),
            None => package.url.or(package.path).as_deref().and_then(classify_location),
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
        assert_eq!(list_sample_packages("pdm/code/app/pdm.lock"), expected);
    }

    #[test]
    fn newer_format_is_rejected() {
        assert!(has_unknown_version("/pdm.lock", "[metadata]\nlock_version = '5.0.0'\n"));
    }
}
