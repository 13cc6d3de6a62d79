//! An entry of a v11 index. Its tab-separated key includes the package's id, and its data is MessagePack.

use super::message_pack::parse_manifest;
use crate::{
    CollectedPackage,
    caches::tarball_url::parse_tarball_url,
    syntax::{
        location::{classify_escaped_location, strip_archive_extension},
        npm::{is_version, split_valid_specifier},
        python::parse_stem,
    },
};

/// Returns the package if `key` alone identifies it, which is the case for every default-registry package.
pub fn parse_key(key: &str) -> Option<CollectedPackage> {
    let (_, package_id) = key.rsplit_once('\t')?;
    let (ecosystem, name, version) =
        if let Some(file_name) = package_id.strip_prefix("python:").and_then(strip_archive_extension) {
            let (name, version) = parse_stem(file_name);
            (Some("pypi"), name, version)
        } else if let Some(crate_id) = package_id.strip_prefix("crate:") {
            let (name, version) = split_valid_specifier(crate_id)?;
            (Some("cargo"), name, version)
        } else {
            let (name, version) = split_valid_specifier(package_id).filter(|(_, version)| is_version(version))?;
            (None, name, version)
        };
    Some(CollectedPackage { ecosystem: ecosystem.map(Into::into), ..CollectedPackage::new(name, version) })
}

/// Identifies a package from the manifest in `data`, or else from a tarball URL in `key`.
pub fn parse_data(key: &str, data: &[u8]) -> Option<CollectedPackage> {
    match parse_manifest(data) {
        Some(package) => {
            Some(CollectedPackage { source: key.split('\t').find_map(classify_escaped_location), ..package })
        }
        None => key.split('\t').find_map(parse_tarball_url),
    }
}
