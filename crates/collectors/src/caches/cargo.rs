//! Cargo's registry cache: `registry/cache/INDEX/NAME-VERSION.crate`, and its unpacked copy under `registry/src`.
//!
//! Either can be deleted without the other. Both are reported under the archive's path, so they are one package.

use super::build_collection;
use crate::{
    CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize,
    syntax::npm::split_archive_stem,
};

static CACHED_CRATE: Collector = Collector {
    ecosystem: "cargo",
    source_type: "cargo-cache",
    package_manager: "cargo",
    role: FileRole::Package,
    input_size: InputSize::PathOnly,
    collect: collect_crate,
};

struct CachedCrate<'a> {
    name: &'a str,
    version: &'a str,
    index_directory: &'a str,
    /// The number of directories between `CARGO_HOME` and the file.
    depth: usize,
}

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    parse_path(path).map(|_| &CACHED_CRATE)
}

fn parse_path(path: FilePath<'_>) -> Option<CachedCrate<'_>> {
    let (index_directory, stem, depth) = if path.name == "Cargo.toml" {
        let ["registry", "src", index_directory, stem] = path.ancestor_names() else { return None };
        (index_directory, stem, 4)
    } else {
        let stem = path.name.strip_suffix(".crate")?;
        let ["registry", "cache", index_directory] = path.ancestor_names() else { return None };
        (index_directory, stem, 3)
    };
    let (name, version) = split_archive_stem(stem)?;
    Some(CachedCrate { name, version, index_directory, depth })
}

fn collect_crate(path: FilePath, _: &[u8]) -> Result<Collection, CollectError> {
    let Some(CachedCrate { name, version, index_directory, depth }) = parse_path(path) else {
        return Ok(Collection::default());
    };
    let collection = build_collection(path, depth, [CollectedPackage::new(name, version)]);
    let source_file = collection.project_path.as_ref().map(|cargo_home| {
        format!("{}/registry/cache/{index_directory}/{name}-{version}.crate", cargo_home.trim_suffix('/'))
    });
    Ok(Collection { source_file, ..collection })
}

#[cfg(test)]
mod tests {
    use crate::testing::{collect_file, get_cache_root, has_collector, list_packages};

    const ARCHIVE: &str = "/data/cargo/registry/cache/registry.example-0a1b/fern-2-1.2.3+spec-1.0.0.crate";

    #[test]
    fn archive_name_gives_the_crate() {
        assert_eq!(list_packages(ARCHIVE, ""), ["fern-2@1.2.3+spec-1.0.0"]);
    }

    #[test]
    fn root_is_cargo_home() {
        assert_eq!(get_cache_root(ARCHIVE), "/data/cargo");
    }

    #[test]
    fn unpacked_crate_is_reported_as_its_archive() {
        let manifest = "/data/cargo/registry/src/registry.example-0a1b/fern-2-1.2.3+spec-1.0.0/Cargo.toml";
        assert_eq!(collect_file(manifest, ""), collect_file(ARCHIVE, ""));
    }

    #[test]
    fn locally_packaged_crate_is_not_cached() {
        assert!(!has_collector("/home/ana/fern/target/package/fern-1.2.3.crate"));
    }
}
