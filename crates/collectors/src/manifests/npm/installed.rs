//! The `package.json` of an installed package, where the scanner's reading of it is missing or incomplete.

use skep_shared::record::PackageSource;

use crate::{
    CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize,
    syntax::{
        location::{classify_escaped_location, is_in_installed_package},
        npm::split_specifier,
        package_json::read_identity_fields,
    },
    text::starts_with_digit,
};

/// pnpm and Bun may truncate a store directory's name to this length or more, including a hash.
const MIN_TRUNCATED_LENGTH: usize = 60;

/// For `node_modules/NAME/package.json`, where `NAME` is a symbolic link to a directory outside any `node_modules`.
/// It also serves for a known copy of such a directory.
pub static LINKED_PACKAGE: Collector = Collector {
    ecosystem: "npm",
    source_type: "npm-node_modules",
    package_manager: "npm",
    role: FileRole::Package,
    input_size: InputSize::Entire,
    collect: collect_linked_package,
};

/// For a manifest that the scanner rejects. The directory gives the name, and the version is unknown.
static REJECTED_MANIFEST: Collector = Collector {
    role: FileRole::Fallback,
    input_size: InputSize::PathOnly,
    collect: collect_by_directory_name,
    ..LINKED_PACKAGE
};

/// For a package in `node_modules/.pnpm` whose directory name, on which the scanner relies, lacks its version.
static PNPM_STORE_PACKAGE: Collector = Collector {
    source_type: "pnpm-node_modules",
    package_manager: "pnpm",
    collect: collect_store_package,
    ..LINKED_PACKAGE
};

/// For a package in `node_modules/.bun` that is not from a registry.
static BUN_STORE_PACKAGE: Collector = Collector { collect: collect_store_package, ..LINKED_PACKAGE };

/// The path `<parent>/node_modules/<name>` of a package.
#[derive(Clone, Copy)]
struct PackageDirectory<'a> {
    parent: &'a str,
    name: &'a str,
}

/// Returns the collector if the `package.json` at `path` is an installed package's.
pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    let directory = PackageDirectory::parse(path)?;
    Some(match FilePath::new(directory.parent).ancestor_names() {
        ["node_modules", ".pnpm"] if !directory.has_version_in_store_name() => &PNPM_STORE_PACKAGE,
        ["node_modules", ".bun"] if !directory.has_version_in_store_name() => &BUN_STORE_PACKAGE,
        [_, "v6"] if directory.is_local_copy_in_yarn_cache() => &LINKED_PACKAGE,
        _ => &REJECTED_MANIFEST,
    })
}

impl<'a> PackageDirectory<'a> {
    fn parse(manifest_path: FilePath<'a>) -> Option<Self> {
        let name_length = match manifest_path.ancestor_names() {
            [_, "node_modules", name] if !name.starts_with('@') => name.len(),
            ["node_modules", scope, name] if scope.starts_with('@') => scope.len() + 1 + name.len(),
            _ => return None,
        };
        let (prefix, name) = manifest_path.directory.split_at(manifest_path.directory.len() - name_length);
        Some(Self { parent: prefix.trim_suffix("/node_modules/"), name })
    }

    /// Returns the name of the package's entry in a store, such as `@moss+fern@1.2.3_peer@2.0.0`.
    fn store_name(self) -> &'a str {
        FilePath::new(self.parent).name
    }

    /// Returns what follows `name@` in the store name.
    fn find_store_reference(self) -> Option<&'a str> {
        let rest = match self.name.split_once('/') {
            Some((scope, name)) => self.store_name().strip_prefix(scope)?.strip_prefix('+')?.strip_prefix(name),
            None => self.store_name().strip_prefix(self.name),
        };
        rest?.strip_prefix('@')
    }

    fn has_version_in_store_name(self) -> bool {
        self.find_store_reference().is_some_and(|reference| starts_with_digit(reference) && !self.may_be_truncated())
    }

    /// Returns `true` if the store name may have been cut before its list of peer dependencies.
    fn may_be_truncated(self) -> bool {
        let reference = self.find_store_reference().unwrap_or(self.store_name());
        let Some((kept, hash)) = reference.rsplit_once(['_', '+']) else { return false };
        let has_hash = hash.len() >= 16 && hash.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let has_peers = kept.split_once('_').is_some_and(|(_, peers)| peers.contains('@'));
        self.store_name().len() >= MIN_TRUNCATED_LENGTH && has_hash && !has_peers
    }

    /// Derives the source from the reference in the store name.
    fn classify_store_name(self) -> Option<PackageSource> {
        let reference = self.find_store_reference().unwrap_or(self.store_name());
        let lowercase_reference = reference.to_ascii_lowercase();
        let is_archive = lowercase_reference.contains(".tgz") || lowercase_reference.contains(".tar");
        // Truncation may have removed an archive's extension.
        let is_directory = !is_archive && !self.may_be_truncated() && !is_in_installed_package(reference);
        match classify_escaped_location(reference) {
            Some(PackageSource::Git) => Some(PackageSource::Git),
            _ if is_archive => Some(PackageSource::Tarball),
            _ => (is_directory && reference.starts_with("file+")).then_some(PackageSource::Path),
        }
    }

    /// Yarn 1 caches a `file:` directory as `npm-<name>-<version>-<UUID>-<milliseconds>`, and others under a hash.
    fn is_local_copy_in_yarn_cache(self) -> bool {
        const SUFFIX_LENGTHS: [usize; 6] = [8, 4, 4, 4, 12, 13];
        let lengths_from_end = self.store_name().rsplit('-').take(SUFFIX_LENGTHS.len()).map(str::len);
        self.store_name().starts_with("npm-") && lengths_from_end.eq(SUFFIX_LENGTHS.into_iter().rev())
    }

    /// Returns the version that the scanner takes from the name of an entry in pnpm's store.
    fn spell_version_like_scanner(self) -> &'a str {
        let reference = split_specifier(self.store_name()).map_or("", |(_, reference)| reference);
        reference.split('_').next().unwrap_or(reference)
    }

    /// The directory gives the name if the manifest does not.
    fn parse_manifest(self, bytes: &[u8], source: Option<PackageSource>) -> CollectedPackage {
        let CollectedPackage { name, version, .. } = read_identity_fields(bytes);
        CollectedPackage::with_source(if name.is_empty() { self.name.into() } else { name }, version, source)
    }
}

fn collect_by_directory_name(path: FilePath, _: &[u8]) -> Result<Collection, CollectError> {
    // Tools keep their own files in directories such as `node_modules/.vite`. No package name starts with `.`.
    let directory = PackageDirectory::parse(path).filter(|directory| !directory.name.starts_with('.'));
    Ok(directory.map_or_default(|directory| {
        build_collection(directory.parent, vec![CollectedPackage::new(directory.name, "")])
    }))
}

fn collect_linked_package(path: FilePath, bytes: &[u8]) -> Result<Collection, CollectError> {
    let Some(directory) = PackageDirectory::parse(path) else { return Ok(Collection::default()) };
    Ok(build_collection(directory.parent, vec![directory.parse_manifest(bytes, Some(PackageSource::Path))]))
}

fn collect_store_package(path: FilePath, bytes: &[u8]) -> Result<Collection, CollectError> {
    let Some(directory) = PackageDirectory::parse(path) else { return Ok(Collection::default()) };
    let package = directory.parse_manifest(bytes, directory.classify_store_name());
    let Some(project_path) = FilePath::new(directory.parent).directory.strip_suffix("/node_modules/.pnpm") else {
        return Ok(build_collection(directory.parent, vec![package]));
    };
    let scanner_spelling =
        CollectedPackage::with_source(directory.name, directory.spell_version_like_scanner(), package.source);
    let scanner_spelling = (package.is_local() && scanner_spelling != package).then_some(scanner_spelling);
    Ok(build_collection(project_path, [package].into_iter().chain(scanner_spelling).collect()))
}

fn build_collection(project_path: &str, packages: Vec<CollectedPackage>) -> Collection {
    Collection { packages, project_path: Some(project_path.to_owned()), ..Collection::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    const MANIFEST: &str = r#"{"name": "fern", "version": "1.2.3"}"#;

    fn format_store_path(store_name: &str) -> String {
        format!("/app/node_modules/.pnpm/{store_name}/node_modules/fern/package.json")
    }

    #[test]
    fn linked_package_is_a_local_path() {
        let path = FilePath::new("/app/node_modules/@moss/alias/package.json");
        let expected =
            build_collection("/app", vec![CollectedPackage::with_source("fern", "1.2.3", Some(PackageSource::Path))]);
        assert_eq!((LINKED_PACKAGE.collect)(path, MANIFEST.as_bytes()), Ok(expected));
    }

    #[test]
    fn rejected_manifest_is_named_by_its_directory() {
        assert_eq!(list_packages("/app/node_modules/@moss/fern/package.json", ""), ["@moss/fern@"]);
    }

    #[test]
    fn tool_directory_is_not_a_package() {
        assert!(list_packages("/app/node_modules/.vite/package.json", "").is_empty());
    }

    #[test]
    fn registry_package_in_store_is_not_read() {
        let path = format_store_path(&format!("fern@1.2.3_ash@2.0.0_{}", "a".repeat(60)));
        assert_eq!(find_collector(FilePath::new(&path)).unwrap().input_size, InputSize::PathOnly);
    }

    #[test]
    fn injected_package_is_also_spelled_as_by_the_scanner() {
        let sample =
            "pnpm-injected/code/app/node_modules/.pnpm/fern@file+libs+fern_ash@2.0.0/node_modules/fern/package.json";
        assert_eq!(list_sample_packages(sample), ["fern@1.2.3 path", "fern@file+libs+fern path"]);
        assert_eq!(list_packages(&format_store_path("file+libs+fern"), MANIFEST), ["fern@1.2.3 path", "fern@ path"]);
    }

    #[test]
    fn archive_or_repository_in_store_has_its_real_version() {
        assert_eq!(list_packages(&format_store_path("fern@file+fern.tgz"), MANIFEST), ["fern@1.2.3 tarball"]);
        assert_eq!(list_packages(&format_store_path("github.com+moss+fern@0a1b"), MANIFEST), ["fern@1.2.3 git"]);
    }

    #[test]
    fn truncated_store_name_is_not_local() {
        let path = format_store_path(&format!("fern@file+{}_{}", "d".repeat(77), "0a".repeat(16)));
        assert_eq!(list_packages(&path, MANIFEST), ["fern@1.2.3"]);
    }

    #[test]
    fn only_a_copied_directory_in_yarn_cache_is_local() {
        let format_path = |suffix: &str| format!("/yarn/v6/npm-fern-1.2.3-{suffix}/node_modules/fern/package.json");
        let copy = format_path("0a1b2c3d-0a1b-4a1b-8a1b-0a1b2c3d4e5f-1700000000000");
        assert_eq!(list_packages(&copy, MANIFEST), ["fern@1.2.3 path"]);
        assert_eq!(find_collector(FilePath::new(&format_path("0a1b-integrity"))).unwrap().role, FileRole::Fallback);
    }

    #[test]
    fn directory_in_bun_store_is_local() {
        let path = "/app/node_modules/.bun/fern@file+libs+fern/node_modules/fern/package.json";
        assert_eq!(list_packages(path, MANIFEST), ["fern@1.2.3 path"]);
    }
}
