//! Recognizes the entries of package managers' caches by their paths. Nothing here accesses a file system.
//!
//! A setting can move each cache, so only its layout identifies it. A match can make a row inert or produce a command
//! that deletes files, so an ambiguous path does not match.

use itertools::Itertools;

const SEPARATORS: [char; 2] = ['/', '\\'];

/// The entry of a cache that contains a given file.
#[derive(Debug, PartialEq)]
pub struct CacheEntry<'a> {
    pub cache_root: &'a str,
    /// The package of the entry, as the path spells it. `None` if the file is in another package that the entry bundles,
    /// and the path does not name the entry's own.
    pub package_name: Option<&'a str>,
}

/// Returns `true` if the directory with `components` is at or under a package in the cache of Go, Bun, Cargo or uv.
pub fn is_inside_cached_package(components: &[&str]) -> bool {
    // An environment of `uvx` is in uv's cache too, and is not a package.
    let is_environment = components.contains(&"site-packages");
    (1..=components.len()).map(|length| &components[..length]).any(|directory| match directory {
        [.., "pkg", "mod", _] | [.., ".bun", "install", "cache", _] | [.., ".cargo", "registry" | "git", _] => true,
        [.., "registry", "src", source, _] | [.., "git", "checkouts", source, _] if has_hex_suffix(source, 16) => true,
        _ => is_bun_entry(directory) || !is_environment && is_uv_entry(directory),
    })
}

/// Returns the components of the cache directory that contains `directory`, if that is an entry of Bun's cache.
pub fn strip_bun_entry<'a, 'b>(directory: &'a [&'b str]) -> Option<&'a [&'b str]> {
    let (entry, parent) = directory.split_last()?;
    let cache = match parent {
        [cache @ .., scope] if scope.rfind('@') == Some(0) => cache,
        _ => parent,
    };
    let is_external = ["@G@", "@GH@", "@T@"].iter().any(|prefix| entry.starts_with(prefix));
    let has_version =
        |name: &str| name.split_once('@').is_some_and(|(name, rest)| !name.is_empty() && is_version(rest));
    let has_format_suffix = entry.rsplit_once("@@@").is_some_and(|(_, suffix)| starts_with_digit(suffix));
    // Bun 1.0 wrote no suffix such as `@@@1`.
    let is_registry_package = has_version(entry) && (has_format_suffix || cache.ends_with(&["install", "cache"]));
    (is_external || is_registry_package).then_some(cache)
}

fn is_bun_entry(directory: &[&str]) -> bool {
    strip_bun_entry(directory).is_some()
}

/// Returns the directory of the entry of Bun's cache whose manifest is `file`.
pub fn find_bun_entry(file: &str) -> Option<&str> {
    file.strip_suffix("/package.json").filter(|directory| is_bun_entry(&split_components(directory)))
}

/// Returns the directory into which Cargo unpacks `archive`, which is `<root>/registry/cache/<index>/<crate>.crate`.
pub fn format_unpacked_crate_path(archive: &str) -> Option<String> {
    let (root, entry) = archive.strip_suffix(".crate")?.rsplit_once("/registry/cache/")?;
    let (_index, name_and_version) = entry.split('/').collect_tuple()?;
    name_and_version.split('-').skip(1).any(is_version).then(|| format!("{root}/registry/src/{entry}"))
}

/// Returns `true` if `directory` is `<bucket>/<id>` in uv's cache.
pub fn is_uv_entry(directory: &[&str]) -> bool {
    match directory {
        [.., "uv", bucket, _] | [.., "uv", "cache", bucket, _] => {
            ["archive-v", "sdists-v", "git-v"].iter().any(|prefix| is_versioned_name(bucket, prefix))
        }
        [.., "archive-v0", id] => is_uv_archive_id(id),
        _ => false,
    }
}

/// uv's ids are 16 or 21 characters of URL-safe Base64, or 24 of Base36. About 1 in 100 is too similar to a project's
/// name to match.
fn is_uv_archive_id(id: &str) -> bool {
    match id.len() {
        16 | 21 => {
            id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
                && id.bytes().filter(u8::is_ascii_uppercase).count() >= 3
                && id.bytes().any(|byte| byte.is_ascii_lowercase())
                && !id.split(['-', '_']).all(is_word_or_number)
        }
        24 => {
            let digit_groups = id.split(char::is_alphabetic).filter(|digits| !digits.is_empty());
            id.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) && digit_groups.count() >= 2
        }
        _ => false,
    }
}

/// Matches `<root>/archive-v<N>/<id>/…/<name>-<version>.dist-info/<file>`, except in an environment of `uvx`.
pub fn find_uv_entry(file: &str) -> Option<CacheEntry<'_>> {
    if !file.contains("archive-v") {
        return None;
    }
    let components = split_components(file);
    let bucket_index = (1..components.len().saturating_sub(3))
        .find(|&index| components[index].starts_with("archive-v") && is_uv_entry(&components[..index + 2]))?;
    let contents = &components[bucket_index + 2..];
    let package_name = match contents {
        [dist_info, _] => dist_info.split('-').next(),
        _ => None,
    };
    let cache_root = get_prefix(file, &components[..bucket_index]);
    (!contents.contains(&"site-packages")).then_some(CacheEntry { cache_root, package_name })
}

/// Matches `<root>/v<N>/npm-<name>-<version>-<suffix>/node_modules/<name>/…`.
pub fn find_yarn_classic_entry(file: &str) -> Option<CacheEntry<'_>> {
    if !file.contains("npm-") {
        return None;
    }
    let components = split_components(file);
    (1..components.len()).find_map(|bucket_index| {
        let [bucket, entry, "node_modules", contents @ ..] = &components[bucket_index..] else { return None };
        let name_length = match contents {
            [scope, _, _, ..] if scope.starts_with('@') => 2,
            [_, _, ..] => 1,
            _ => return None,
        };
        let name_start = get_prefix(file, &components[..bucket_index + 3]).len() + 1;
        let name = get_prefix(&file[name_start..], &contents[..name_length]);
        (is_versioned_name(bucket, "v") && is_yarn_classic_entry(entry, name))
            .then(|| CacheEntry { cache_root: get_prefix(file, &components[..bucket_index]), package_name: Some(name) })
    })
}

/// The suffix of `entry` is a SHA-1 hash, `integrity` or, for a `file:` dependency, a UUID and a time in milliseconds.
fn is_yarn_classic_entry(entry: &str, package_name: &str) -> bool {
    let is_separator = |character| !matches!(character, '@' | 'a'..='z' | '0'..='9');
    let slug = package_name.split(is_separator).filter(|word| !word.is_empty()).join("-");
    let has_uuid_suffix = entry.rsplit('-').take(6).map(str::len).eq([13, 12, 4, 4, 4, 8]);
    entry.strip_prefix(&format!("npm-{slug}-")).is_some_and(is_version)
        && (entry.ends_with("-integrity") || has_hex_suffix(entry, 40) || has_uuid_suffix)
}

/// Returns the `--store-dir` of the pnpm store at `root`. pnpm appends a directory such as `v10` to that option.
pub fn get_pnpm_store_directory(root: &str) -> &str {
    root.rsplit_once('/').filter(|(_, name)| is_versioned_name(name, "v")).map_or(root, |(parent, _)| parent)
}

fn split_components(path: &str) -> Vec<&str> {
    path.split(SEPARATORS).collect()
}

/// Returns the prefix of `path` that consists of `components`, which must be one or more of its first components.
fn get_prefix<'a>(path: &'a str, components: &[&str]) -> &'a str {
    &path[..components.iter().map(|name| name.len() + 1).sum::<usize>() - 1]
}

/// Returns `true` if `name` is `prefix` followed by a number, as `archive-v0` is.
fn is_versioned_name(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|number| number.parse::<u32>().is_ok())
}

fn has_hex_suffix(name: &str, digit_count: usize) -> bool {
    name.rsplit_once('-')
        .is_some_and(|(_, hash)| hash.len() == digit_count && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Returns `true` if `text` has no upper-case letter after its first character.
fn is_word_or_number(text: &str) -> bool {
    text.bytes().skip(1).all(|byte| !byte.is_ascii_uppercase())
}

fn is_version(text: &str) -> bool {
    starts_with_digit(text) && text.contains('.')
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHA1: &str = "0a1b2c3d4e0a1b2c3d4e0a1b2c3d4e0a1b2c3d4e";

    #[test]
    fn uv_entry_is_recognized_by_its_parent_or_its_id() {
        for (cache_root, entry) in [
            ("/data/wheels", "archive-v0/Zk3xQ9mPa1LrT7vB"),
            ("/data/wheels", "archive-v0/Zk3xQ9m-a1LrT7vB_e4Hs"),
            ("/data/wheels", "archive-v0/k3xq9mpa1lrt7vbw2c8dn5fe"),
            ("/uv", "archive-v12/a1"),
            (r"C:\uv\cache", r"archive-v0\a1"),
        ] {
            let file = format!("{cache_root}/{entry}/fern_pad-1.0.dist-info/METADATA");
            assert_eq!(find_uv_entry(&file), Some(CacheEntry { cache_root, package_name: Some("fern_pad") }));
        }
    }

    #[test]
    fn vendored_package_does_not_name_its_uv_entry() {
        let entry = find_uv_entry("/uv/archive-v0/a1/fern/_vendor/moss-2.0.dist-info/METADATA");
        assert_eq!(entry, Some(CacheEntry { cache_root: "/uv", package_name: None }));
    }

    #[test]
    fn project_or_environment_with_a_similar_path_is_no_uv_entry() {
        for directory in [
            "/code/archive-v1/lambda",
            "/code/archive-v1/Billing-Service-2023",
            "/code/archive-v1/customerportal2024",
            "/code/archive-v1/Zk3xQ9mPa1LrT7vB",
            "/code/archive-v0/Old-Billing-Site-2023",
            "/code/archive-v0/customerportalbackup2024",
            "/uv/archive-vendor/a1",
            "/uv/archive-v0/a1/lib/python3.12/site-packages",
        ] {
            assert_eq!(find_uv_entry(&format!("{directory}/fern-1.0.dist-info/METADATA")), None, "{directory}");
            assert!(!is_inside_cached_package(&split_components(directory)), "{directory}");
        }
    }

    #[test]
    fn yarn_classic_entry_names_its_package_and_has_a_suffix() {
        for (entry, name) in [
            (format!("npm-@a-fern-js-1.2.3-{SHA1}-integrity"), "@a/fern.js"),
            (format!("npm-fern-1.2.3-beta.1-{SHA1}"), "fern"),
            ("npm-fern-1.2.3-0a1b2c3d-0a1b-4a1b-8a1b-0a1b2c3d4e5f-1700000000000".into(), "fern"),
        ] {
            for manifest in ["package.json", "node_modules/moss/package.json"] {
                let file = format!("/y/v6/{entry}/node_modules/{name}/{manifest}");
                let expected = CacheEntry { cache_root: "/y", package_name: Some(name) };
                assert_eq!(find_yarn_classic_entry(&file), Some(expected));
            }
        }
    }

    #[test]
    fn project_with_a_similar_path_is_no_yarn_classic_entry() {
        for directory in [
            "/code/v2/npm-client-1.4.0",
            "/code/v2/npm-fern-1.4.0",
            &format!("/code/v2/npm-client-1.4.0-{SHA1}"),
            &format!("/code/npm-fern-1.4.0-{SHA1}"),
        ] {
            let file = format!("{directory}/node_modules/fern/package.json");
            assert_eq!(find_yarn_classic_entry(&file), None, "{directory}");
        }
    }

    #[test]
    fn bun_entry_has_a_version_and_a_suffix_or_the_default_location() {
        for (directory, expected) in [
            ("/data/fern@1.2.3@@@1", true),
            ("/data/@a/fern@1.2.3@@registry.example@@@1", true),
            ("/data/@T@0a1b", true),
            ("/bun/install/cache/@a/fern@1.2.3", true),
            ("/code/fern@1.2.3", false),
            ("/code/notes@@@1", false),
            ("/code/install/cache/app", false),
        ] {
            assert_eq!(find_bun_entry(&format!("{directory}/package.json")).is_some(), expected, "{directory}");
        }
    }

    #[test]
    fn unpacked_crate_is_beside_the_directory_of_archives() {
        let directory = format_unpacked_crate_path("/c/registry/cache/x/fern-2-1.2.3.crate");
        assert_eq!(directory.unwrap(), "/c/registry/src/x/fern-2-1.2.3");
        assert_eq!(format_unpacked_crate_path("/c/registry/cache/x/...crate"), None);
    }
}
