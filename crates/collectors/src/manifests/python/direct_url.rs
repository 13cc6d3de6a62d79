//! `direct_url.json` (PEP 610), which gives the source of a distribution that was not installed from an index.
//!
//! A wheel can contain this file, and pip and uv then install it like any other. A distribution is therefore local
//! only if the directory in the URL declares its name, and is not one to which the wheel could have added files.

use std::{fs, path::Path};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, de::IgnoredAny};
use skep_shared::{
    path::{find_home_directory, normalize_path},
    record::PackageSource,
};

use super::{
    installed::{DIST_INFO, identify_by_name},
    project_directory::is_project_directory,
    project_name::declares_name,
};
use crate::{
    CollectError, Collection, Collector, FilePath, FileRole, InputSize, SourceHint, syntax::json::parse_json,
    text::decode_text,
};

pub static COLLECTOR: Collector =
    Collector { role: FileRole::Package, input_size: InputSize::Entire, collect: collect_source, ..DIST_INFO };

#[derive(Deserialize)]
struct DirectUrl {
    url: String,
    vcs_info: Option<IgnoredAny>,
    archive_info: Option<IgnoredAny>,
    dir_info: Option<IgnoredAny>,
}

/// A malformed file is no coverage gap, because `METADATA` still identifies the package.
fn collect_source(path: FilePath, bytes: &[u8]) -> Result<Collection, CollectError> {
    let source = match parse_json(&decode_text(bytes)) {
        Ok(DirectUrl { vcs_info: Some(_), .. }) => PackageSource::Git,
        Ok(DirectUrl { archive_info: Some(_), .. }) => PackageSource::Tarball,
        Ok(DirectUrl { dir_info: Some(_), url, .. }) if is_own_project(path, &url) => PackageSource::Path,
        _ => return Ok(Collection::default()),
    };
    Ok(Collection::from_iter([SourceHint { source_file: format!("{}/METADATA", path.directory), source }]))
}

/// Returns `true` if `url` is the source tree of the distribution that the file at `path` belongs to.
fn is_own_project(path: FilePath, url: &str) -> bool {
    let (Some(prefix), Some(url_path)) = (find_install_prefix(path), url.strip_prefix("file://")) else { return false };
    let url_path = percent_decode_str(url_path).decode_utf8_lossy();
    let directory = normalize_path(&url_path);
    // A lookup anywhere else could mount a remote file system, as in `/net/HOST`.
    let is_nearby =
        find_home_directory(&directory).is_some() || directory.split('/').take(2).eq(path.directory.split('/').take(2));
    if !is_nearby || !is_project_directory(&directory) {
        return false;
    }
    let (Ok(directory), Ok(prefix)) = (fs::canonicalize(&*directory), fs::canonicalize(prefix)) else { return false };
    !directory.starts_with(prefix) && declares_name(&directory, &identify_by_name(path).name)
}

/// Returns the `PREFIX` of `PREFIX/lib/pythonX.Y/site-packages`, anywhere below which a wheel can install files.
fn find_install_prefix(path: FilePath<'_>) -> Option<&Path> {
    let ["site-packages" | "dist-packages", _] = path.ancestor_names() else { return None };
    Path::new(path.directory).ancestors().nth(4)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::TestDirectory;

    const DIST_INFO: &str = "app/.venv/lib/python3.12/site-packages/fern_names-1.0.dist-info";
    const PYPROJECT: &str = "[project]\nname = \"Fern-Names\"\n";

    /// Returns the hints of a `direct_url.json` in `dist_info` that names the directory of `project_file`.
    fn list_hints(dist_info: &str, project_file: &str, content: &str) -> Vec<String> {
        let directory = TestDirectory::create();
        directory.write_file(&format!("{dist_info}/METADATA"), "");
        let project_file = directory.write_file(project_file, content);
        let project_path = project_file.rsplit_once('/').unwrap().0.replace(' ', "%20");
        let direct_url = json!({"url": format!("file://{project_path}"), "dir_info": {}});
        directory.list_hints(&format!("{dist_info}/direct_url.json"), direct_url.to_string())
    }

    #[test]
    fn directory_that_declares_the_name_is_local() {
        let projects = [
            ("app/pyproject.toml", PYPROJECT),
            ("my code/setup.py", "setup(name='fern_names', version='1.0')"),
            ("lib/setup.cfg", "[metadata]\nname = fern.names\n"),
        ];
        for (project_file, content) in projects {
            assert_eq!(list_hints(DIST_INFO, project_file, content), [format!("{DIST_INFO}/METADATA path")]);
        }
    }

    #[test]
    fn directory_without_a_project_is_not_local() {
        assert!(list_hints(DIST_INFO, "app/notes.txt", PYPROJECT).is_empty());
    }

    #[test]
    fn project_that_only_depends_on_the_name_is_not_local() {
        let pyproject = "[project]\nname = 'app'\ndependencies = ['fern-names']\n";
        assert!(list_hints(DIST_INFO, "app/pyproject.toml", pyproject).is_empty());
    }

    #[test]
    fn project_that_the_wheel_could_have_installed_is_not_local() {
        assert!(list_hints(DIST_INFO, "app/.venv/share/fern/pyproject.toml", PYPROJECT).is_empty());
    }

    #[test]
    fn unpacked_wheel_in_a_cache_is_not_local() {
        assert!(list_hints("uv/archive-v0/a1/fern_names-1.0.dist-info", "app/pyproject.toml", PYPROJECT).is_empty());
    }

    #[test]
    fn conda_build_directory_is_not_local() {
        assert!(list_hints(DIST_INFO, "build/fern_1700000000/work/python/pyproject.toml", PYPROJECT).is_empty());
    }

    #[test]
    fn repository_or_archive_needs_no_confirmation() {
        for (field, expected) in [("vcs_info", "git"), ("archive_info", "tarball")] {
            let direct_url = json!({"url": "file:///fern", field: {}}).to_string();
            let hints = TestDirectory::create().list_hints(&format!("{DIST_INFO}/direct_url.json"), direct_url);
            assert_eq!(hints, [format!("{DIST_INFO}/METADATA {expected}")]);
        }
    }

    #[test]
    fn malformed_file_has_no_hints() {
        assert!(TestDirectory::create().list_hints(&format!("{DIST_INFO}/direct_url.json"), "{").is_empty());
    }
}
