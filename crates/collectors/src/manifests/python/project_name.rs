//! Checks the name that a source tree declares, without evaluating its build script.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use skep_shared::naming::normalize_name;

use crate::{syntax::python::split_distribution_name, text::decode_text};

const PROJECT_FILE_NAMES: [&str; 3] = ["pyproject.toml", "setup.cfg", "setup.py"];
const MAX_PROJECT_FILE_BYTES: u64 = 1 << 20;

/// Returns `true` if a project file in `directory` assigns `distribution_name` to a key or variable called `name`.
pub fn declares_name(directory: &Path, distribution_name: &str) -> bool {
    let expected_name = normalize_name("pypi", distribution_name);
    PROJECT_FILE_NAMES.iter().filter_map(|file_name| read_project_file(&directory.join(file_name))).any(|bytes| {
        let text = decode_text(&bytes).to_ascii_lowercase();
        list_declared_names(&text).any(|name| normalize_name("pypi", name) == expected_name)
    })
}

fn list_declared_names(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("name").filter_map(|(index, key)| {
        let value = text[index + key.len()..].trim_start().strip_prefix('=')?;
        Some(split_distribution_name(value.trim_start_matches([' ', '\t', '"', '\''])).0)
    })
}

fn read_project_file(path: &Path) -> Option<Vec<u8>> {
    let metadata = fs::symlink_metadata(path).ok()?;
    // A file that is only in cloud storage has no blocks, and reading it would download it.
    let is_readable = metadata.is_file() && metadata.blocks() > 0 && metadata.len() <= MAX_PROJECT_FILE_BYTES;
    if is_readable { fs::read(path).ok() } else { None }
}
