//! Runs collectors in tests as the agent does.

use std::fs;

use tempfile::TempDir;

use crate::{CollectError, Collection, FilePath};

/// Selects the collector for `path`, and passes it the part of `content` that it requests.
pub fn collect_file(path: &str, content: impl AsRef<[u8]>) -> Result<Collection, CollectError> {
    let path = FilePath::new(path);
    let collector = crate::find_collector(path).expect("no collector matches the path");
    (collector.collect)(path, collector.input_size.select_bytes(content.as_ref()))
}

pub fn has_collector(path: &str) -> bool {
    crate::find_collector(FilePath::new(path)).is_some()
}

/// Returns each package of the file as `[ECOSYSTEM:]NAME@VERSION[ SOURCE]`.
pub fn list_packages(path: &str, content: impl AsRef<[u8]>) -> Vec<String> {
    let packages = collect_file(path, content).unwrap().packages.into_iter();
    packages
        .map(|package| {
            let ecosystem = package.ecosystem.map(|ecosystem| format!("{ecosystem}:")).unwrap_or_default();
            let source = package.source.map(|source| format!(" {source}")).unwrap_or_default();
            format!("{ecosystem}{}@{}{source}", package.name, package.version)
        })
        .collect()
}

pub fn get_cache_root(path: &str) -> String {
    collect_file(path, "").unwrap().project_path.unwrap()
}

/// Like [`list_packages`], for `<case>/<path relative to a home>` in the samples of `manifests`.
pub fn list_sample_packages(sample: &str) -> Vec<String> {
    let file = format!("{}/../../tests/collectors/samples/manifests/{sample}.sample", env!("CARGO_MANIFEST_DIR"));
    list_packages(&format!("/home/{sample}"), fs::read(file).unwrap())
}

pub fn is_malformed(path: &str, content: &str) -> bool {
    matches!(collect_file(path, content), Err(CollectError::Malformed { .. }))
}

pub fn has_unknown_version(path: &str, content: &str) -> bool {
    collect_file(path, content) == Err(CollectError::UnknownVersion)
}

/// A temporary directory, for the collectors that examine other files than their input.
pub struct TestDirectory(TempDir);

impl TestDirectory {
    pub fn create() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn format_path(&self, relative_path: &str) -> String {
        format!("{}/{relative_path}", self.0.path().display())
    }

    /// Creates the file and its ancestors, and returns its absolute path.
    pub fn write_file(&self, relative_path: &str, content: &str) -> String {
        let path = self.format_path(relative_path);
        fs::create_dir_all(FilePath::new(&path).directory).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Collects `content` as the file at `relative_path`. Returns each source hint as `RELATIVE_PATH SOURCE`.
    pub fn list_hints(&self, relative_path: &str, content: impl AsRef<[u8]>) -> Vec<String> {
        let hints = collect_file(&self.format_path(relative_path), content).unwrap().source_hints;
        let root = self.format_path("");
        hints.iter().map(|hint| format!("{} {}", hint.source_file.trim_prefix(&root), hint.source)).collect()
    }
}
