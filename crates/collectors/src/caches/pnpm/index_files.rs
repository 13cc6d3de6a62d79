//! Stores that have one index file for each package.
//!
//! | Path | Content |
//! |---|---|
//! | `v3/files/XX/HASH-index.json` | JSON that starts with the name and the version. pnpm 6 and older wrote neither |
//! | `v10/index/XX/HASH-ID.json` | The same. It is read only if `ID` is not `NAME@VERSION` |
//! | `v3/ID/integrity.json`, `v10/ID/integrity.json` | The same, for git dependencies |
//! | `v11/index/XX/HASH` | With `storeIndexFormat: files`: the key's length, the key, and the entry's data |

use super::{CURRENT_STORE_VERSION, entry, parse_store_version};
use crate::{
    CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize,
    caches::build_collection,
    syntax::{
        location::classify_escaped_location,
        npm::{is_package_name, is_version, split_specifier},
        package_json::parse_package_identity,
    },
    text::is_hex,
};

/// The length of a SHA-256 in hex, less the two digits in the directory name.
const HASH_LENGTH: usize = 62;

const NAMED_JSON_FILE: Collector = Collector {
    ecosystem: "npm",
    source_type: "pnpm-store",
    package_manager: "pnpm",
    role: FileRole::Package,
    input_size: InputSize::PathOnly,
    collect: collect_hashed_json_file,
};
const HASHED_JSON_FILE: Collector = Collector { input_size: InputSize::Prefix(1024), ..NAMED_JSON_FILE };
const GIT_JSON_FILE: Collector = Collector { collect: collect_git_json_file, ..HASHED_JSON_FILE };
const ENTRY_FILE: Collector =
    Collector { input_size: InputSize::Prefix(16 * 1024), collect: collect_entry_file, ..NAMED_JSON_FILE };

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    if matches!(path.name, "integrity.json" | "integrity-not-built.json") {
        return matches!(path.ancestor_names(), ["v3" | "v10", id] if id.contains('+')).then_some(&GIT_JSON_FILE);
    }
    if path.name.len() == HASH_LENGTH && is_hex(path.name) {
        let [store_directory, "index", _] = path.ancestor_names() else { return None };
        return (parse_store_version(store_directory)? >= CURRENT_STORE_VERSION).then_some(&ENTRY_FILE);
    }
    let (hash, id) = split_json_file_name(path.name)?;
    match path.ancestor_names() {
        _ if !is_hex(hash) => None,
        ["v3", "files", _] if id == "index" => Some(&HASHED_JSON_FILE),
        ["v10", "index", _] if split_registry_id(id).is_some() => Some(&NAMED_JSON_FILE),
        ["v10", "index", _] => Some(&HASHED_JSON_FILE),
        _ => None,
    }
}

fn split_json_file_name(file_name: &str) -> Option<(&str, &str)> {
    file_name.strip_suffix(".json")?.split_once('-')
}

/// Splits `NAME@VERSION`, in which a scoped name is spelled `@SCOPE+NAME`.
fn split_registry_id(id: &str) -> Option<(&str, &str)> {
    let (name, version) = split_specifier(id)?;
    let unscoped_name = if name.starts_with('@') { name.split_once('+')?.1 } else { name };
    (is_package_name(unscoped_name) && is_version(version)).then_some((name, version))
}

fn collect_hashed_json_file(path: FilePath, json_prefix: &[u8]) -> Result<Collection, CollectError> {
    let (_, id) = split_json_file_name(path.name).unwrap_or_default();
    let package = match split_registry_id(id) {
        Some((name, version)) => Some(CollectedPackage::new(name.replace('+', "/"), version)),
        None => parse_json_index(id, json_prefix),
    };
    Ok(build_collection(path, 3, package))
}

fn collect_git_json_file(path: FilePath, json_prefix: &[u8]) -> Result<Collection, CollectError> {
    let [id] = path.ancestor_names();
    Ok(build_collection(path, 2, parse_json_index(id, json_prefix)))
}

fn parse_json_index(id: &str, json_prefix: &[u8]) -> Option<CollectedPackage> {
    Some(CollectedPackage { source: classify_escaped_location(id), ..parse_package_identity(json_prefix)? })
}

fn collect_entry_file(path: FilePath, bytes: &[u8]) -> Result<Collection, CollectError> {
    let [store_directory, _, _] = path.ancestor_names();
    if parse_store_version(store_directory) != Some(CURRENT_STORE_VERSION) {
        return Err(CollectError::UnknownVersion);
    }
    let (key, data) = split_entry_file(bytes).ok_or(CollectError::Malformed { format: "pnpm index data" })?;
    Ok(build_collection(path, 3, entry::parse_key(key).or_else(|| entry::parse_data(key, data))))
}

fn split_entry_file(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let (key_len, rest) = bytes.split_first_chunk()?;
    let (key, data) = rest.split_at_checked(u32::from_le_bytes(*key_len).try_into().ok()?)?;
    Some((str::from_utf8(key).ok()?, data))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{collect_file, get_cache_root, has_collector, list_packages};

    const JSON: &str = r#"{"name":"fern","version":"1.2.3","files":{"index.js":{"chec"#;

    #[test]
    fn v10_file_name_gives_a_registry_package() {
        let path = "/store/v10/index/0a/1b2c-@moss+fern-pad@1.2.3-rc.1+7.json";
        assert_eq!(list_packages(path, ""), ["@moss/fern-pad@1.2.3-rc.1+7"]);
    }

    #[test]
    fn json_prefix_gives_other_packages() {
        let cases = [
            ("v3/files/0a/1b2c-index.json", "fern@1.2.3"),
            ("v10/index/0a/1b2c-file+..+fern.tgz.json", "fern@1.2.3 tarball"),
            ("v10/https+++codeload.github.com+ana+fern+tar.gz+0a1b/integrity.json", "fern@1.2.3 git"),
        ];
        for (path, expected) in cases {
            assert_eq!(list_packages(&format!("/store/{path}"), JSON), [expected]);
        }
    }

    #[test]
    fn root_is_above_the_version_directory() {
        assert_eq!(get_cache_root("/store/v3/files/0a/1b2c-index.json"), "/store");
        assert_eq!(get_cache_root("/store/v10/git+ssh+++git.example+fern/integrity.json"), "/store");
    }

    #[test]
    fn v11_entry_file_gives_the_package_in_its_key() {
        let path = format!("/store/v11/index/0a/{}", "b".repeat(HASH_LENGTH));
        assert_eq!(list_packages(&path, b"\x14\0\0\0sha512-AA\tfern@1.2.3\x80"), ["fern@1.2.3"]);
    }

    #[test]
    fn entry_file_of_later_store_version_is_an_error() {
        let path = format!("/store/v12/index/0a/{}", "b".repeat(HASH_LENGTH));
        assert_eq!(collect_file(&path, "x"), Err(CollectError::UnknownVersion));
    }

    #[test]
    fn content_files_are_not_read() {
        assert!(!has_collector("/store/v3/files/0a/1b2c-exec"));
    }
}
