//! `Cargo.lock`, formats 1 to 4.

use serde::Deserialize;
use skep_shared::{Text, record::PackageSource};

use super::{
    lock_file::{ParseResult, check_format_version, collect_packages, define_collector},
    toml_sections::parse_sections,
};
use crate::{CollectedPackage, Collector};

pub static COLLECTOR: Collector = define_collector("cargo", "cargo-lock", "cargo", |_, bytes| {
    collect_packages(bytes, |text| parse_sections(text, list_packages))
});

#[derive(Deserialize)]
struct Section {
    /// Absent before format 3.
    version: Option<u32>,
    /// The project's own package, in early files.
    root: Option<Package>,
    #[serde(default)]
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: Text,
    version: Text,
    source: Option<String>,
}

fn list_packages(section: Section) -> ParseResult {
    section.version.map_or(Ok(()), |version| check_format_version(version, 1..=4))?;
    let packages = section.root.into_iter().chain(section.package).map(|package| {
        let source = match package.source {
            // The format does not distinguish a workspace member from another path dependency.
            None => Some(PackageSource::Workspace),
            Some(url) => url.starts_with("git+").then_some(PackageSource::Git),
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
        let expected = ["fern-app@0.1.0 workspace", "fern-crate@1.2.3", "fern-git@0.2.0 git"];
        assert_eq!(list_sample_packages("cargo/code/app/Cargo.lock"), expected);
    }

    #[test]
    fn format_1_has_a_root_package() {
        let text = "[root]\nname = 'fern'\nversion = '0.1.0'\n[metadata]\n'checksum a' = '0a'\n";
        assert_eq!(list_packages("/Cargo.lock", text), ["fern@0.1.0 workspace"]);
    }

    #[test]
    fn conflict_inside_a_package_gives_both_versions() {
        let text = "[[package]]\nname = 'fern'\n<<<<<<< HEAD\nversion = '1.0.0'\n=======\nversion = '2.0.0'\n\
                    >>>>>>> topic\nsource = 'registry+https://registry.example'\n";
        assert_eq!(list_packages("/Cargo.lock", text), ["fern@1.0.0", "fern@2.0.0"]);
    }

    #[test]
    fn newer_format_is_rejected() {
        assert!(has_unknown_version("/Cargo.lock", "version = 5\n"));
    }

    #[test]
    fn truncated_package_is_malformed() {
        assert!(is_malformed("/Cargo.lock", "version = 4\n[[package]]\nname = 'fern'\n"));
    }
}
