//! Fixtures, test doubles and the reference model for skep's end-to-end tests.
//!
//! A function named `assert_*` is a test body that runs against both a local store and an emulated AWS stack.

pub mod agent_fixture;
pub mod browser;
pub mod command;
pub mod contract;
pub mod emulator;
pub mod erasure;
pub mod feed_urls;
pub mod feeds;
pub mod fleet;
pub mod formats;
pub mod histories;
pub mod http;
pub mod listings;
pub mod memory_store;
pub mod model;
pub mod operations;
pub mod osv;
pub mod proxy;
pub mod receiver;
pub mod scan_builder;
pub mod strategies;
pub mod transcript;
pub mod webhook;

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

/// Resolves `path` against the repository root.
pub fn get_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Lists, in sorted order, the NDJSON files of the scanner captures whose directory name starts with `prefix`.
pub fn list_capture_files(prefix: &str) -> Vec<PathBuf> {
    let list_entries = |directory: &Path| directory.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = list_entries(&get_repository_path("tests/captures"))
        .filter(|capture| capture.file_name().unwrap().to_string_lossy().starts_with(prefix))
        .flat_map(|capture| list_entries(&capture))
        .filter(|file| file.extension().unwrap() == "ndjson")
        .collect();
    assert!(!files.is_empty(), "no capture starts with {prefix}");
    files.sort();
    files
}

pub fn read_and_concatenate(files: &[PathBuf]) -> String {
    files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect()
}

/// Parses `SKEP_SEEDS` as `from..to`. Returns `default_range` if the variable is unset.
pub fn get_seed_range(default_range: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("SKEP_SEEDS") else { return default_range };
    let (start, end) = range.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}
