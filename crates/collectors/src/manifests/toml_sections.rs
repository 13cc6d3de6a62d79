//! Parses a TOML lock file one package at a time.
//!
//! The `toml` crate builds a tree many times the size of its input. Each `[[package]]` table, with the tables that
//! follow it, is a valid document, so only one package's tree needs to be in memory.

use serde::de::DeserializeOwned;

use super::lock_file::ParseResult;
use crate::syntax::tree::parse_toml;

/// Splits `text` before each line that starts with `[[package`, and applies `list_packages` to each section.
pub fn parse_sections<T: DeserializeOwned>(text: &str, list_packages: fn(T) -> ParseResult) -> ParseResult {
    let header_offsets = text
        .match_indices("\n[[package")
        .filter(|(offset, prefix)| text[offset + prefix.len()..].trim_prefix('s').starts_with("]]"))
        .map(|(offset, _)| offset + 1);
    let mut packages = Vec::new();
    let mut start = 0;
    for end in header_offsets.chain([text.len()]) {
        packages.append(&mut list_packages(parse_toml(&text[start..end])?)?);
        start = end;
    }
    Ok(packages)
}
