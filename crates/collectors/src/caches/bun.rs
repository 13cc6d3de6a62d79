//! Bun's cache, which has one directory for each unpacked package.
//!
//! A registry package is in `[@SCOPE/]NAME@VERSION[@@HOST]@@@1[_patch_hash=HASH]`, where the pre-release and build
//! parts of the version are replaced by hashes. Other packages are in `@G@…` and `@GH@…` (git) or `@T@…` (tarball).

use skep_shared::record::PackageSource;

use super::build_collection;
use crate::{
    CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize,
    syntax::{
        npm::{is_version, split_valid_specifier},
        package_json::parse_package_identity,
    },
    text::is_hex,
};

const MAX_MANIFEST_LENGTH: u64 = 1024 * 1024;

const IDENTIFIED_BY_PATH: Collector = Collector {
    ecosystem: "npm",
    source_type: "bun-cache",
    package_manager: "bun",
    role: FileRole::Package,
    input_size: InputSize::PathOnly,
    collect: collect_entry,
};
const IDENTIFIED_BY_MANIFEST: Collector =
    Collector { input_size: InputSize::Prefix(MAX_MANIFEST_LENGTH), ..IDENTIFIED_BY_PATH };

enum CacheEntry<'a> {
    /// `version` is `None` if the directory name contains a hash instead.
    Registry {
        scope: Option<&'a str>,
        name: &'a str,
        version: Option<&'a str>,
    },
    External(PackageSource),
}

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    if path.name != "package.json" {
        return None;
    }
    Some(match parse_entry(path)? {
        CacheEntry::Registry { version: Some(_), .. } => &IDENTIFIED_BY_PATH,
        _ => &IDENTIFIED_BY_MANIFEST,
    })
}

fn parse_entry(path: FilePath<'_>) -> Option<CacheEntry<'_>> {
    let [parent, directory] = path.ancestor_names();
    if directory.starts_with("@G@") || directory.starts_with("@GH@") {
        return Some(CacheEntry::External(PackageSource::Git));
    }
    if directory.starts_with("@T@") {
        return Some(CacheEntry::External(PackageSource::Tarball));
    }
    let (name, suffix) = split_valid_specifier(directory)?;
    let scope = parent.starts_with('@').then_some(parent);
    // Bun 1.0 wrote no `@@@1`, so only the location distinguishes its entries from other directories.
    let is_in_default_cache = match path.ancestor_names() {
        [_, "install", "cache", _] => true,
        ["install", "cache", _, _] => scope.is_some(),
        _ => false,
    };
    let version = suffix.split(['@', '_']).next().filter(|version| is_version(version))?;
    let is_hashed = version.split(['-', '+']).skip(1).any(is_hex);
    (suffix.contains("@@@") || is_in_default_cache).then_some(CacheEntry::Registry {
        scope,
        name,
        version: (!is_hashed).then_some(version),
    })
}

fn collect_entry(path: FilePath, manifest: &[u8]) -> Result<Collection, CollectError> {
    let declared_package = parse_package_identity(manifest);
    Ok(match parse_entry(path) {
        Some(CacheEntry::Registry { scope, name, version }) => {
            let version =
                version.map(Into::into).or(declared_package.map(|package| package.version)).unwrap_or_default();
            match scope {
                Some(scope) => build_collection(path, 2, [CollectedPackage::new(format!("{scope}/{name}"), version)]),
                None => build_collection(path, 1, [CollectedPackage::new(name, version)]),
            }
        }
        Some(CacheEntry::External(source)) => build_collection(
            path,
            1,
            declared_package.map(|package| CollectedPackage { source: Some(source), ..package }),
        ),
        None => Collection::default(),
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::{get_cache_root, has_collector, list_packages};

    const MANIFEST: &str = r#"{"name": "fern", "version": "1.2.3-beta.2"}"#;

    #[test]
    fn directory_name_gives_the_package_without_a_manifest() {
        let cases = [
            ("fern_pad@1.2.3@@@1", "fern_pad@1.2.3"),
            ("@moss/fern@1.2.3@@@1", "@moss/fern@1.2.3"),
            ("fern@1.2.3@@registry.example@@@1", "fern@1.2.3"),
            ("fern@1.2.3@@@1_patch_hash=0a1b", "fern@1.2.3"),
            ("install/cache/fern@1.2.3", "fern@1.2.3"),
            ("install/cache/@moss/fern@1.2.3", "@moss/fern@1.2.3"),
            ("fern@1.2.3-4049f5e8f1219d89@@@1", "fern@"),
        ];
        for (directory, expected) in cases {
            assert_eq!(list_packages(&format!("/data/{directory}/package.json"), "{"), [expected]);
        }
    }

    #[test]
    fn manifest_supplies_what_the_directory_name_hashes() {
        let cases = [
            ("fern@1.2.3-4049f5e8f1219d89@@@1", "fern@1.2.3-beta.2"),
            ("@GH@ana-fern-0a1b2c3@@@1", "fern@1.2.3-beta.2 git"),
            ("@G@0a1b2c3", "fern@1.2.3-beta.2 git"),
            ("@T@sha512-0a1b@@@1", "fern@1.2.3-beta.2 tarball"),
        ];
        for (directory, expected) in cases {
            assert_eq!(list_packages(&format!("/data/{directory}/package.json"), MANIFEST), [expected]);
        }
    }

    #[test]
    fn root_is_above_the_scope_directory() {
        assert_eq!(get_cache_root("/data/bun/@moss/fern@1.2.3@@@1/package.json"), "/data/bun");
    }

    #[test]
    fn other_manifests_are_not_cache_entries() {
        assert!(!has_collector("/data/fern@1.2.3@@@1/esm/package.json"));
        assert!(!has_collector("/home/ana/code/fern@1.2.3/package.json"));
    }
}
