//! The archives that Poetry downloads and the wheels that pip builds: `artifacts/XX/YY/ZZ/HASH/FILE` and
//! `wheels/XX/YY/ZZ/HASH/FILE`. The file's name has the package's name and version.
//!
//! pip keeps a wheel that it only downloads in an HTTP cache, under a hash and with no name.

use super::build_collection;
use crate::{
    CollectError, Collection, Collector, FilePath, FileRole, InputSize,
    syntax::{location::strip_archive_extension, python::parse_archive_location},
    text::is_hex,
};

static POETRY_ARTIFACT: Collector = Collector {
    ecosystem: "pypi",
    source_type: "wheel-cache",
    package_manager: "poetry",
    role: FileRole::Package,
    input_size: InputSize::PathOnly,
    collect: collect_archive,
};

static PIP_WHEEL: Collector = Collector { package_manager: "pip", ..POETRY_ARTIFACT };

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    strip_archive_extension(path.name)?;
    let [cache_name, buckets @ .., hash] = path.ancestor_names::<5>();
    if !buckets.iter().all(|bucket| bucket.len() == 2 && is_hex(bucket)) || !is_hex(hash) {
        return None;
    }
    match cache_name {
        "artifacts" => Some(&POETRY_ARTIFACT),
        "wheels" => Some(&PIP_WHEEL),
        _ => None,
    }
}

fn collect_archive(path: FilePath, _: &[u8]) -> Result<Collection, CollectError> {
    Ok(build_collection(path, 5, parse_archive_location(path.name)))
}

#[cfg(test)]
mod tests {
    use crate::testing::{get_cache_root, has_collector, list_packages};

    #[test]
    fn archive_name_gives_the_package() {
        let poetry_path = "/data/pypoetry/artifacts/0a/1b/2c/3d4e5f/fern_tool-1.2.3.tar.gz";
        assert_eq!(list_packages(poetry_path, ""), ["fern_tool@1.2.3"]);
        assert_eq!(get_cache_root(poetry_path), "/data/pypoetry");
        assert_eq!(list_packages("/pip/wheels/0a/1b/2c/3d4e5f/fern-1.0-py3-none-any.whl", ""), ["fern@1.0"]);
    }

    #[test]
    fn wheel_in_a_project_is_not_cached() {
        assert!(!has_collector("/code/artifacts/a/b/c/dist/fern-1.0-py3-none-any.whl"));
    }
}
