//! The global or project cache of Yarn 2 and later: `SLUG-PROTOCOL[-VERSION]-LOCATOR_HASH-CACHE_KEY.zip`.
//!
//! The start of a zip is read only if its file name does not identify the package.

use itertools::Itertools;
use sha2::{Digest, Sha512};
use skep_shared::record::PackageSource;

use super::{PackageName, list_possible_names, zip_entries::list_zip_entries};
use crate::{
    CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize,
    caches::build_collection,
    syntax::{npm::is_version, package_json::parse_package_identity},
    text::{is_hex, list_splits},
};

const LOCATOR_HASH_LENGTH: usize = 10;
/// Includes the first entries, whose paths contain the package's name.
const NAME_PREFIX_LENGTH: u64 = 4 * 1024;
/// Includes the `package.json` of most packages.
const MANIFEST_PREFIX_LENGTH: u64 = 1024 * 1024;

const IDENTIFIED_BY_PATH: Collector = Collector {
    ecosystem: "npm",
    source_type: "yarn-cache",
    package_manager: "yarn",
    role: FileRole::Package,
    input_size: InputSize::PathOnly,
    collect: collect_zip,
};
const IDENTIFIED_BY_ENTRY_PATHS: Collector =
    Collector { input_size: InputSize::Prefix(NAME_PREFIX_LENGTH), ..IDENTIFIED_BY_PATH };
const IDENTIFIED_BY_MANIFEST: Collector =
    Collector { input_size: InputSize::Prefix(MANIFEST_PREFIX_LENGTH), ..IDENTIFIED_BY_PATH };

struct ZipName<'a> {
    slug: &'a str,
    protocol: Protocol<'a>,
    locator_hash: &'a str,
}

#[derive(Clone, Copy)]
enum Protocol<'a> {
    Npm { version: &'a str },
    Patch,
    External(PackageSource),
}

impl<'a> ZipName<'a> {
    fn parse(file_name: &'a str) -> Option<Self> {
        let (rest, cache_key) = file_name.strip_suffix(".zip")?.rsplit_once('-')?;
        let (locator, locator_hash) = rest.rsplit_once('-')?;
        if !is_hex(cache_key) || !is_hex(locator_hash) || locator_hash.len() != LOCATOR_HASH_LENGTH {
            return None;
        }
        if let Some((slug, version)) = list_splits(locator, "-npm-").find(|(_, version)| is_version(version)) {
            return Some(Self { slug, protocol: Protocol::Npm { version }, locator_hash });
        }
        let (slug, protocol) = locator.rsplit_once('-')?;
        let protocol = match protocol {
            "patch" => Protocol::Patch,
            // `https` also covers git repositories, and `file` directories. The file name does not distinguish them.
            "http" | "https" | "file" | "exotic" => Protocol::External(PackageSource::Tarball),
            _ if protocol == "ssh" || protocol.starts_with("git") => Protocol::External(PackageSource::Git),
            _ => return None,
        };
        Some(Self { slug, protocol, locator_hash })
    }

    /// Returns the package's name if the slug is unambiguous or the locator hash confirms one reading of it. The hash
    /// cannot be reproduced if the locator contains a URL, as it does for some private registries.
    fn resolve_name(&self) -> Option<PackageName<'a>> {
        list_possible_names(self.slug).exactly_one().ok().or_else(|| {
            let Protocol::Npm { version } = self.protocol else { return None };
            list_possible_names(self.slug).find(|&name| matches_locator_hash(name, version, self.locator_hash))
        })
    }
}

/// Implements `makeIdent` and `makeLocator` of Yarn's `structUtils`.
fn matches_locator_hash(package: PackageName, version: &str, expected_hash: &str) -> bool {
    let identity_hash =
        Sha512::new().chain_update(package.scope.unwrap_or_default()).chain_update(package.name).finalize();
    let mut identity_hex = [0; 128];
    let mut expected_prefix = [0; LOCATOR_HASH_LENGTH / 2];
    hex::encode_to_slice(identity_hash, &mut identity_hex).is_ok()
        && hex::decode_to_slice(expected_hash, &mut expected_prefix).is_ok()
        && Sha512::new()
            .chain_update(identity_hex)
            .chain_update("npm:")
            .chain_update(version)
            .finalize()
            .starts_with(&expected_prefix)
}

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    let zip_name = ZipName::parse(path.name)?;
    Some(match zip_name.protocol {
        Protocol::Npm { .. } if zip_name.resolve_name().is_some() => &IDENTIFIED_BY_PATH,
        Protocol::Npm { .. } => &IDENTIFIED_BY_ENTRY_PATHS,
        Protocol::Patch | Protocol::External(_) => &IDENTIFIED_BY_MANIFEST,
    })
}

fn collect_zip(path: FilePath, zip_prefix: &[u8]) -> Result<Collection, CollectError> {
    let Some(zip_name) = ZipName::parse(path.name) else { return Ok(Collection::default()) };
    let archived_name = find_archived_name(zip_name.slug, zip_prefix);
    let packages = match zip_name.protocol {
        Protocol::Npm { version } => {
            let names = match archived_name.or_else(|| Some(zip_name.resolve_name()?.to_string())) {
                Some(name) => vec![name],
                None => list_possible_names(zip_name.slug).map(|name| name.to_string()).collect(),
            };
            names.into_iter().map(|name| CollectedPackage::new(name, version)).collect()
        }
        // If the manifest is compressed, nothing is lost: Yarn also caches the unpatched package.
        Protocol::Patch => Vec::from_iter(archived_name.and_then(|name| parse_archived_manifest(&name, zip_prefix))),
        Protocol::External(source) => Vec::from_iter(archived_name.map(|name| CollectedPackage {
            source: Some(source),
            ..parse_archived_manifest(&name, zip_prefix).unwrap_or_else(|| CollectedPackage::new(name, ""))
        })),
    };
    Ok(build_collection(path, 0, packages))
}

/// Returns the reading of `slug` under which the zip stores its files, in `node_modules/NAME/`.
fn find_archived_name(slug: &str, zip_prefix: &[u8]) -> Option<String> {
    list_possible_names(slug).map(|name| name.to_string()).find(|name| {
        let directory = format!("node_modules/{name}/");
        list_zip_entries(zip_prefix).any(|entry| entry.path.starts_with(&directory))
    })
}

fn parse_archived_manifest(name: &str, zip_prefix: &[u8]) -> Option<CollectedPackage> {
    let manifest_path = format!("node_modules/{name}/package.json");
    parse_package_identity(list_zip_entries(zip_prefix).find(|entry| entry.path == manifest_path)?.stored_content)
}

#[cfg(test)]
mod tests {
    use crate::testing::{get_cache_root, has_collector, list_packages};

    const MANIFEST: &str = r#"{"name": "fern", "version": "1.2.3"}"#;

    fn build_zip(entries: &[(&str, &str)]) -> Vec<u8> {
        let mut zip = Vec::new();
        for (path, content) in entries {
            zip.extend(b"PK\x03\x04");
            zip.extend([0; 14]);
            zip.extend([(content.len() as u32).to_le_bytes(); 2].as_flattened());
            zip.extend((path.len() as u32).to_le_bytes());
            zip.extend(path.bytes().chain(content.bytes()));
        }
        zip
    }

    #[test]
    fn unambiguous_file_name_gives_the_package() {
        let cases = [
            ("fern-pad-npm-1.2.3-9e1101a471-10c0.zip", "fern-pad@1.2.3"),
            ("fern-npm-npm-1.2.3-rc-1-9e1101a471-8.zip", "fern-npm@1.2.3-rc-1"),
            ("@moss-fern-npm-1.2.3-9e1101a471-27acde77c8.zip", "@moss/fern@1.2.3"),
        ];
        for (file_name, expected) in cases {
            assert_eq!(list_packages(&format!("/data/{file_name}"), ""), [expected]);
        }
    }

    #[test]
    fn locator_hash_resolves_the_scope() {
        let path = "/data/@moss-works-fern-pad-npm-1.2.3-e70c23bf22-10c0.zip";
        assert_eq!(list_packages(path, ""), ["@moss-works/fern-pad@1.2.3"]);
    }

    #[test]
    fn entry_paths_resolve_the_scope_if_the_hash_does_not() {
        let zip = build_zip(&[("node_modules/", ""), ("node_modules/@moss-works/fern/", "")]);
        assert_eq!(list_packages("/data/@moss-works-fern-npm-1.2.3-0000000000-8.zip", zip), ["@moss-works/fern@1.2.3"]);
    }

    #[test]
    fn unresolved_scope_gives_every_possible_name() {
        let packages = list_packages("/data/@moss-works-fern-npm-1.2.3-0000000000-8.zip", "corrupt");
        assert_eq!(packages, ["@moss/works-fern@1.2.3", "@moss-works/fern@1.2.3"]);
    }

    #[test]
    fn stored_manifest_gives_the_version_for_other_protocols() {
        let zip = build_zip(&[("node_modules/fern/LICENSE", "text"), ("node_modules/fern/package.json", MANIFEST)]);
        for (protocol, expected) in
            [("patch", "fern@1.2.3"), ("https", "fern@1.2.3 tarball"), ("git+ssh", "fern@1.2.3 git")]
        {
            assert_eq!(list_packages(&format!("/data/fern-{protocol}-9e1101a471-10c0.zip"), &zip), [expected]);
        }
    }

    #[test]
    fn patch_without_a_readable_manifest_gives_nothing() {
        let zip = build_zip(&[("node_modules/fern/", "")]);
        assert!(list_packages("/data/fern-patch-9e1101a471-8.zip", zip).is_empty());
    }

    #[test]
    fn root_is_the_directory_of_the_zips() {
        assert_eq!(get_cache_root("/code/a/.yarn/cache/fern-npm-1.2.3-9e1101a471-8.zip"), "/code/a/.yarn/cache");
    }

    #[test]
    fn other_zips_are_not_cache_entries() {
        assert!(!has_collector("/home/ana/fern-npm-1.2.3.zip"));
        assert!(!has_collector("/home/ana/backup-9e1101a471-10.zip"));
    }
}
