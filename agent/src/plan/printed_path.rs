//! Formats paths exactly as the scanner prints them, so that the paths in a scope record match those in its records.

use std::{io, iter, path::Path};

/// Returns `path` with U+FFFD for each invalid byte. (`to_string_lossy` has one for each invalid sequence.)
pub fn format_path(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    let mut formatted = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        formatted.push_str(chunk.valid());
        formatted.extend(iter::repeat_n(char::REPLACEMENT_CHARACTER, chunk.invalid().len()));
    }
    formatted
}

/// Formats `error` as the reason for a skipped path, without an error number.
pub fn format_io_error(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::Other => error.to_string(),
        io::ErrorKind::NotFound => "not found".into(),
        kind => kind.to_string(),
    }
}
