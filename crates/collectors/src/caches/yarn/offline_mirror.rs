//! Yarn 1's offline mirror: a flat directory of `NAME-VERSION.tgz`.
//!
//! That layout is not distinctive, so the directory must also have one of the conventional names.

use super::list_possible_names;
use crate::{
    CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize, caches::build_collection,
    syntax::npm::split_archive_stem,
};

static MIRRORED_TARBALL: Collector = Collector {
    ecosystem: "npm",
    source_type: "yarn-cache",
    package_manager: "yarn",
    role: FileRole::Package,
    input_size: InputSize::PathOnly,
    collect: collect_tarball,
};

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    parse_file_name(path.name)?;
    let [directory] = path.ancestor_names();
    let has_conventional_name =
        directory.contains("offline") && ["mirror", "cache", "yarn"].iter().any(|word| directory.contains(word));
    has_conventional_name.then_some(&MIRRORED_TARBALL)
}

fn parse_file_name(file_name: &str) -> Option<(&str, &str)> {
    split_archive_stem(file_name.strip_suffix(".tgz")?)
}

fn collect_tarball(path: FilePath, _: &[u8]) -> Result<Collection, CollectError> {
    let packages = parse_file_name(path.name).into_iter().flat_map(|(slug, version)| {
        list_possible_names(slug).map(move |name| CollectedPackage::new(name.to_string(), version))
    });
    Ok(build_collection(path, 0, packages))
}

#[cfg(test)]
mod tests {
    use crate::testing::{has_collector, list_packages};

    #[test]
    fn tarball_in_mirror_is_cached() {
        assert_eq!(list_packages("/data/npm-packages-offline-cache/@moss-fern-1.2.3.tgz", ""), ["@moss/fern@1.2.3"]);
    }

    #[test]
    fn tarball_elsewhere_is_not_cached() {
        assert!(!has_collector("/home/ana/Downloads/fern-1.2.3.tgz"));
    }
}
