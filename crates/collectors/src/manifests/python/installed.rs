//! Installed distributions that the scanner skips or rejects, and the `.egg-info` of the user's own project.

use skep_shared::record::PackageSource;

use super::project_directory::is_project_directory;
use crate::{
    CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize, manifests::split_extension,
    syntax::python::parse_stem, text::decode_text,
};

/// The name and the version are among the first headers.
const MAX_HEADER_BYTES: u64 = 16 << 10;

pub const DIST_INFO: Collector = Collector {
    ecosystem: "pypi",
    source_type: "pypi-dist-info",
    package_manager: "",
    role: FileRole::Fallback,
    input_size: InputSize::PathOnly,
    collect: collect_by_name,
};

static DIST_INFO_FALLBACK: Collector = DIST_INFO;
static EGG_INFO_FALLBACK: Collector = Collector { source_type: "pypi-egg-info", ..DIST_INFO };
static EGG_BY_NAME: Collector = Collector { role: FileRole::Package, ..EGG_INFO_FALLBACK };
static EGG_BY_HEADERS: Collector =
    Collector { input_size: InputSize::Prefix(MAX_HEADER_BYTES), collect: collect_by_headers, ..EGG_BY_NAME };

/// Returns the collector for a file called `METADATA`, `PKG-INFO`, `*.egg` or `*.egg-info`.
pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    let (stem, extension) = split_extension(locate_distribution(path).name);
    let (_, version) = parse_stem(stem);
    // A `_` in the version stands for `-` or `+`.
    let has_exact_version = !version.is_empty() && !version.contains('_');
    match (path.name, extension) {
        ("METADATA", "dist-info") => Some(&DIST_INFO_FALLBACK),
        ("METADATA", _) => None,
        ("PKG-INFO", "egg-info") if !version.is_empty() => Some(&EGG_INFO_FALLBACK),
        (_, "egg-info") if has_exact_version => Some(&EGG_BY_NAME),
        (_, "egg-info") => Some(&EGG_BY_HEADERS),
        ("PKG-INFO", "egg") => Some(if has_exact_version { &EGG_BY_NAME } else { &EGG_BY_HEADERS }),
        // Other programs use the extension too, but not the Python tag.
        (_, "egg") if stem.contains("-py") || path.directory.ends_with("-packages") => Some(&EGG_BY_NAME),
        _ => None,
    }
}

/// Returns the file or directory that is named after the distribution that the file at `path` describes.
fn locate_distribution(path: FilePath) -> FilePath {
    match path.name {
        "METADATA" | "PKG-INFO" | "direct_url.json" => FilePath::new(path.directory.trim_suffix("/EGG-INFO")),
        _ => path,
    }
}

/// Returns the distribution that the file at `path` describes, according to its path alone.
pub fn identify_by_name(path: FilePath) -> CollectedPackage {
    let (name, version) = parse_stem(split_extension(locate_distribution(path).name).0);
    CollectedPackage::new(name, version)
}

fn build_collection(path: FilePath, package: CollectedPackage) -> Collection {
    let project_path = Some(locate_distribution(path).directory.to_owned());
    Collection { packages: vec![package], project_path, ..Collection::default() }
}

fn collect_by_name(path: FilePath, _: &[u8]) -> Result<Collection, CollectError> {
    Ok(build_collection(path, identify_by_name(path)))
}

fn collect_by_headers(path: FilePath, bytes: &[u8]) -> Result<Collection, CollectError> {
    let text = decode_text(bytes);
    let by_name = identify_by_name(path);
    // setuptools puts the version in the directory's name when it installs, and omits it in a source tree.
    let is_own_project = by_name.version.is_empty()
        && path.directory.ends_with(".egg-info")
        && is_project_directory(locate_distribution(path).directory);
    let name = find_header(&text, "Name").unwrap_or(&by_name.name);
    let version = find_header(&text, "Version").unwrap_or(&by_name.version);
    Ok(build_collection(
        path,
        CollectedPackage::with_source(name, version, is_own_project.then_some(PackageSource::Path)),
    ))
}

fn find_header<'a>(metadata: &'a str, header_name: &str) -> Option<&'a str> {
    let headers = metadata.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
    headers
        .filter(|(name, _)| name.eq_ignore_ascii_case(header_name))
        .map(|(_, value)| value.trim())
        .find(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    const METADATA: &str = "Metadata-Version: 2.1\nName: fern-tool\nVersion: 1.2.3+a\n\nVersion: 9\n";

    #[test]
    fn distribution_is_identified_by_a_name_with_a_version() {
        let names = [
            "fern_tool-1.2.3.dist-info/METADATA",
            "fern_tool-1.2.3-py3.11.egg-info/PKG-INFO",
            "fern_tool-1.2.3-py3.11.egg-info",
            "fern_tool-1.2.3-py3.11-linux-x86_64.egg",
            "fern_tool-1.2.3-py3.11.egg/EGG-INFO/PKG-INFO",
        ];
        for name in names {
            assert_eq!(list_packages(&format!("/site-packages/{name}"), ""), ["fern_tool@1.2.3"], "{name}");
        }
    }

    #[test]
    fn headers_are_read_if_the_name_lacks_the_exact_version() {
        for name in ["fern_tool.egg-info", "fern_tool-1.2.3_a.egg-info", "fern_tool.egg-info/PKG-INFO"] {
            assert_eq!(list_packages(&format!("/site-packages/{name}"), METADATA), ["fern-tool@1.2.3+a"], "{name}");
        }
    }

    #[test]
    fn egg_info_of_a_source_tree_is_local() {
        assert_eq!(list_sample_packages("egg-info/code/app/src/fern_app.egg-info/PKG-INFO"), ["fern-app@0.1.0 path"]);
    }

    #[test]
    fn project_path_is_the_install_directory() {
        let collection = collect_file("/site-packages/fern-1.0-py3.11.egg/EGG-INFO/PKG-INFO", "").unwrap();
        assert_eq!(collection.project_path.as_deref(), Some("/site-packages"));
    }
}
