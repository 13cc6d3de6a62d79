//! `composer.lock` and `vendor/composer/installed.json`. The scanner fails on merge conflicts, and does not report
//! which packages come from a path repository.

use serde::Deserialize;
use skep_shared::{Text, record::PackageSource};

use super::lock_file::{ParseResult, collect_packages, define_collector};
use crate::{CollectedPackage, Collection, Collector, syntax::json::parse_json};

pub static LOCK_FILE: Collector =
    define_collector("packagist", "composer-lock", "composer", |_, bytes| collect_packages(bytes, parse_listing));

pub static INSTALLED: Collector = define_collector("packagist", "composer-installed", "composer", |path, bytes| {
    let project_path = path.directory.strip_suffix("/vendor/composer").map(str::to_owned);
    Ok(Collection { project_path, ..collect_packages(bytes, parse_listing)? })
});

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Listing {
    packages: Option<Vec<Package>>,
    packages_dev: Option<Vec<Package>>,
}

#[derive(Deserialize)]
struct Package {
    #[serde(alias = "package")]
    name: Text,
    #[serde(default)]
    version: Text,
    dist: Option<Distribution>,
}

#[derive(Deserialize)]
struct Distribution {
    r#type: Option<Text>,
}

fn parse_listing(text: &str) -> ParseResult {
    // Composer 1 writes `installed.json` as an array.
    let packages: Vec<Package> = if text.trim_start().starts_with('[') {
        parse_json(text)?
    } else {
        let listing: Listing = parse_json(text)?;
        listing.packages.into_iter().chain(listing.packages_dev).flatten().collect()
    };
    let packages = packages.into_iter().map(|package| {
        let is_path = package.dist.is_some_and(|dist| dist.r#type.as_deref() == Some("path"));
        CollectedPackage::with_source(package.name, package.version, is_path.then_some(PackageSource::Path))
    });
    Ok(packages.collect())
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn package_from_path_repository_is_local() {
        assert_eq!(
            list_sample_packages("composer/code/app/composer.lock"),
            ["moss/fern@v1.2.3", "moss/own@dev-main path"]
        );
    }

    #[test]
    fn installed_packages_may_be_an_array() {
        let text = r#"[{"name": "moss/fern", "version": "1.2.3"}]"#;
        assert_eq!(list_packages("/app/vendor/composer/installed.json", text), ["moss/fern@1.2.3"]);
    }
}
