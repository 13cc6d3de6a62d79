//! `uv.lock`, and the lock file of a script.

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

pub static PROJECT_LOCK: Collector =
    define_collector("pypi", "uv-lock", "uv", |_, bytes| collect_packages(bytes, parse_lock_file));

/// Programs also use the name `*.py.lock` for mutual exclusion.
pub static SCRIPT_LOCK: Collector = define_collector("pypi", "uv-lock", "uv", |_, bytes| {
    let is_uv_format = |text: &str| text.contains("requires-python") || text.contains("[[package]]");
    collect_packages(bytes, |text| if is_uv_format(text) { parse_lock_file(text) } else { Ok(Vec::new()) })
});

#[derive(Deserialize)]
struct Section {
    version: Option<u32>,
    #[serde(default, alias = "distribution")]
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: Text,
    /// Absent if a source tree's version is dynamic.
    #[serde(default)]
    version: Text,
    source: Option<Source>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Source {
    Git {
        #[serde(rename = "git")]
        _url: Text,
    },
    /// The project or one of its members, unless the directory is outside the project.
    Project {
        #[serde(alias = "virtual")]
        editable: Text,
    },
    Location {
        #[serde(alias = "path", alias = "directory")]
        url: Text,
    },
    Registry(IgnoredAny),
}

fn parse_lock_file(text: &str) -> ParseResult {
    parse_sections(text, |section: Section| {
        section.version.map_or(Ok(()), |version| check_format_version(version, 1..=1))?;
        let packages = section.package.into_iter();
        Ok(packages
            .map(|package| {
                CollectedPackage::with_source(package.name, package.version, package.source.and_then(classify_source))
            })
            .collect())
    })
}

fn classify_source(source: Source) -> Option<PackageSource> {
    match source {
        Source::Git { .. } => Some(PackageSource::Git),
        Source::Project { editable } if editable.starts_with("..") || editable.starts_with('/') => {
            Some(PackageSource::Path)
        }
        Source::Project { .. } => Some(PackageSource::Workspace),
        Source::Location { url } => classify_location(&url),
        Source::Registry(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn packages_have_their_sources() {
        let expected = [
            "fern-app@0.1.0 workspace",
            "fern-dir@0.3.0 path",
            "fern-git@0.2.0 git",
            "fern-tool@1.2.3",
            "fern-wheel@0.4.0 tarball",
        ];
        assert_eq!(list_sample_packages("uv/code/app/uv.lock"), expected);
    }

    #[test]
    fn registry_in_a_directory_is_not_local() {
        let text = "version = 1\n[[package]]\nname = 'fern'\nversion = '1.0'\nsource = { registry = '../wheels' }\n";
        assert_eq!(list_packages("/tool.py.lock", text), ["fern@1.0"]);
    }

    #[test]
    fn process_lock_of_a_script_has_no_packages() {
        assert!(list_packages("/tool.py.lock", "4242\n").is_empty());
    }

    #[test]
    fn newer_format_is_rejected() {
        assert!(has_unknown_version("/uv.lock", "version = 2\n"));
    }
}
