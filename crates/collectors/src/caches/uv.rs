//! The wheels in uv's cache that it has built from a local directory.
//!
//! The scanner reports each unpacked wheel in `archive-v0/ID`. One that uv has built is the target of a symbolic link
//! `sdists-vN/KIND/HASH/REVISION/WHEEL_NAME`, and `KIND` tells where its source is from.

use std::{
    fs,
    path::{Path, PathBuf},
};

use skep_shared::record::PackageSource;

use crate::{CollectError, Collection, Collector, FilePath, FileRole, InputSize, SourceHint};

/// The kind `path` also covers archives. Only a directory's revision has this MessagePack map, of its subdirectories.
const DIRECTORY_MARKER: &[u8] = b"\x81\xa3src";

static REVISION_FILE: Collector = Collector {
    ecosystem: "pypi",
    source_type: "uv-cache",
    package_manager: "uv",
    role: FileRole::Listing,
    input_size: InputSize::Prefix(4096),
    collect: collect_built_wheels,
};

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    let is_revision_file = path.name == "revision.rev"
        && matches!(path.ancestor_names(), [bucket, "editable" | "path", _] if bucket.starts_with("sdists-v"));
    is_revision_file.then_some(&REVISION_FILE)
}

fn collect_built_wheels(path: FilePath, revision: &[u8]) -> Result<Collection, CollectError> {
    let [kind, _] = path.ancestor_names();
    let is_directory =
        kind == "editable" || revision.windows(DIRECTORY_MARKER.len()).any(|window| window == DIRECTORY_MARKER);
    let source_directory = Path::new(path.directory);
    let Some(cache_root) = source_directory.ancestors().nth(3).filter(|_| is_directory) else {
        return Ok(Collection::default());
    };
    let hints = list_entries(source_directory)
        .flat_map(|revision_directory| list_entries(&revision_directory))
        .filter_map(|entry| resolve_archive_link(&entry, cache_root))
        .flat_map(|archive| list_entries(&archive))
        .filter(|entry| entry.extension().is_some_and(|extension| extension == "dist-info"))
        .map(|entry| SourceHint { source_file: format!("{}/METADATA", entry.display()), source: PackageSource::Path });
    Ok(hints.collect())
}

/// Only the target's name is used, so a copy of this layout inside a package cannot refer to the real cache.
fn resolve_archive_link(link: &Path, cache_root: &Path) -> Option<PathBuf> {
    Some(cache_root.join("archive-v0").join(fs::read_link(link).ok()?.file_name()?))
}

fn list_entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().map_while(Result::ok).map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use crate::testing::{TestDirectory, has_collector};

    const HINT: &str = "uv/archive-v0/a1/fern-1.0.dist-info/METADATA path";

    /// Returns the hints for a wheel that was built in `bucket`, and unpacked in the cache `uv`.
    fn list_hints(bucket: &str, revision: &[u8]) -> Vec<String> {
        let directory = TestDirectory::create();
        directory.write_file("uv/archive-v0/a1/fern-1.0.dist-info/METADATA", "");
        directory.write_file("uv/archive-v0/b2/fern-1.0.dist-info/METADATA", "");
        let wheel = directory.write_file(&format!("{bucket}/0a1b/r1/fern-1.0-py3-none-any.whl"), "");
        symlink(directory.format_path("uv/archive-v0/a1"), wheel.trim_suffix(".whl")).unwrap();
        directory.list_hints(&format!("{bucket}/0a1b/revision.rev"), revision)
    }

    #[test]
    fn wheel_built_from_a_directory_is_local() {
        assert_eq!(list_hints("uv/sdists-v11/editable", b""), [HINT]);
        assert_eq!(list_hints("uv/sdists-v11/path", b"\xc0\x80\x81\xa3src\xc0"), [HINT]);
    }

    #[test]
    fn wheel_built_from_an_archive_is_not_local() {
        assert!(list_hints("uv/sdists-v11/path", b"\xc0\x80\x80").is_empty());
    }

    #[test]
    fn wheel_built_from_a_download_is_not_local() {
        for kind in ["pypi", "index", "url", "git"] {
            assert!(!has_collector(&format!("/uv/sdists-v11/{kind}/0a1b/revision.rev")), "{kind}");
        }
    }

    #[test]
    fn layout_inside_a_source_distribution_marks_nothing() {
        assert!(list_hints("uv/sdists-v11/pypi/ash/1.0/r2/src/sdists-v11/editable", b"").is_empty());
    }
}
