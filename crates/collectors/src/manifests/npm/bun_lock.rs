//! `bun.lock`. As in the scanner's records, a package that is not from a registry has its reference as its version.

use serde::{Deserialize, de::IgnoredAny};

use super::reference::classify_reference;
use crate::{
    CollectError, CollectedPackage, Collector,
    manifests::lock_file::{ParseResult, check_format_version, collect_packages, define_collector},
    syntax::{
        json::{Members, parse_jsonc},
        npm::split_specifier,
    },
};

pub static COLLECTOR: Collector =
    define_collector("npm", "bun-lockfile", "bun", |_, bytes| collect_packages(bytes, parse_lock_file));

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LockFile {
    lockfile_version: u32,
    /// Each array starts with `name@reference`.
    #[serde(default)]
    packages: Members<Vec<Element>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Element {
    Text(String),
    Other(IgnoredAny),
}

fn parse_lock_file(text: &str) -> ParseResult {
    const MALFORMED: CollectError = CollectError::Malformed { format: "Bun lock file syntax" };
    let lock_file: LockFile = parse_jsonc(text)?;
    check_format_version(lock_file.lockfile_version, 0..=3)?;
    let packages = lock_file.packages.into_iter().map(|(_, elements)| {
        let Some(Element::Text(specifier)) = elements.first() else { return Err(MALFORMED) };
        let (name, reference) = split_specifier(specifier).ok_or(MALFORMED)?;
        Ok(CollectedPackage::with_source(name, reference, classify_reference(name, reference)))
    });
    packages.collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn packages_are_spelled_as_by_the_scanner() {
        let expected = [
            "@moss/member@workspace:packages/member workspace",
            "fern-dir@file:fern-dir path",
            "fern-git@github:moss/fern#0a1b2c3 git",
            "fern-pad@1.2.3",
            "fern-tar@./fern-tar-0.4.0.tgz tarball",
        ];
        assert_eq!(list_sample_packages("bun/code/app/bun.lock"), expected);
    }

    #[test]
    fn entry_without_specifier_is_malformed() {
        assert!(is_malformed("/bun.lock", r#"{"lockfileVersion": 1, "packages": {"fern": []}}"#));
    }

    #[test]
    fn newer_format_is_rejected() {
        assert!(has_unknown_version("/bun.lock", r#"{"lockfileVersion": 4}"#));
    }
}
