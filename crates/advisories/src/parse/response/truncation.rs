//! Detects a response that was truncated inside its last line.
//!
//! Many complete lists have no final newline either, so the last line is compared with the lines before it.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    AdvisoryList, ListEntry,
    lexing::compile_regex,
    model::response::LastToken,
    parse::delimited,
    versions::{VersionBound, VersionRule},
};

/// Returns the byte offset of the last line of `body`.
pub(super) fn find_last_line_start(body: &[u8]) -> usize {
    memchr::memrchr2(b'\n', b'\r', body).map_or(0, |index| index + 1)
}

/// Returns `true` if `text` is an HTML or XML document whose root element has no end tag.
pub(super) fn has_unclosed_root_element(text: &str) -> bool {
    static ROOT: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r"(?i)^\s*(?:(?:<![^>]*>\s*)*<(html)|(?:<\?[^>]*>\s*)+(?:<![^>]*>\s*)*<([\w:]+))[\s>]")
    });
    let root_name = ROOT.captures(text).and_then(|captures| captures.get(1).or(captures.get(2)));
    root_name.is_some_and(|name| !text.contains(&format!("</{}", name.as_str())))
}

/// Returns `true` if the last line of `text` is missing something that every earlier line with an entry of `list` has.
pub(super) fn is_last_line_incomplete(text: &str, list: &AdvisoryList) -> bool {
    let lines: Vec<&str> = text.lines().collect();
    let last_line = lines.last().copied().unwrap_or_default().trim_end();
    let (last_entries, earlier_entries): (Vec<&ListEntry>, Vec<&ListEntry>) = list
        .entries
        .iter()
        .filter(|entry| entry.location.line > 0)
        .partition(|entry| entry.location.line as usize == lines.len());
    if last_line.trim().is_empty() || last_line.trim_start().starts_with(['#', '`']) {
        return false;
    }
    if last_line.ends_with(['@', '=', '<', '^', '~']) {
        return true;
    }
    let Some(previous_entry) = earlier_entries.last() else { return false };
    if last_entries.is_empty() {
        // Text that follows the entries after an empty line is a footer.
        return previous_entry.location.line as usize + 1 == lines.len();
    }
    let get_line = |entry: &ListEntry| lines.get(entry.location.line as usize - 1).copied().unwrap_or_default();
    let is_below_minimum = |measure: &dyn Fn(&ListEntry) -> usize| {
        last_entries.iter().map(|entry| measure(entry)).min() < earlier_entries.iter().map(|entry| measure(entry)).min()
    };
    let is_table = list.table_entry_count > 0;
    let has_open_quote = |entry: &ListEntry| get_line(entry).matches('"').count() % 2 == 1;
    let has_open_bracket = |entry: &ListEntry| {
        get_line(entry).matches(['(', '[', '{']).count() > get_line(entry).matches([')', ']', '}']).count()
    };
    let ends_in_separator =
        |entry: &ListEntry| get_line(entry).trim_end().ends_with(['.', '-', '_', '/', ',', '|', '>']);
    is_below_minimum(&count_version_components)
        || is_table && is_below_minimum(&|entry| count_cells(get_line(entry)))
        || is_below_minimum(&|entry| usize::from(!has_open_quote(entry) && !has_open_bracket(entry)))
        || !is_table && is_below_minimum(&|entry| usize::from(!ends_in_separator(entry)))
}

/// Counts the cells of `line`, using the first separator in it.
fn count_cells(line: &str) -> usize {
    let separator = line.bytes().find(|byte| b"\t,;|".contains(byte)).unwrap_or(b',');
    delimited::parse_rows(line, separator).next().map_or(0, |row| row.cells.len())
}

/// Counts the components of the last version of `entry`, up to three. Returns 0 if `entry` has no version.
fn count_version_components(entry: &ListEntry) -> usize {
    const MAX_COMPONENTS: usize = 3;
    match entry.pattern.versions.rules.last() {
        Some(VersionRule::Exact(version)) => {
            version.split('.').filter(|component| !component.is_empty()).count().min(MAX_COMPONENTS)
        }
        Some(VersionRule::Range(bounds, _)) if !bounds.is_empty() => MAX_COMPONENTS,
        _ => 0,
    }
}

/// Returns the name or version of the last entry of `list`, if `text` ends in it.
pub(super) fn find_last_token(text: &str, list: &AdvisoryList) -> Option<LastToken> {
    let pattern = &list.entries.last()?.pattern;
    let name = pattern.name.clone()?;
    let version = pattern.versions.rules.iter().rev().find_map(|rule| match rule {
        VersionRule::Exact(version) => Some(version),
        VersionRule::Range(bounds, _) => bounds.last().map(VersionBound::version),
    });
    match version {
        Some(version) if text.ends_with(version.as_str()) => Some(LastToken { name, version: Some(version.clone()) }),
        _ => text.ends_with(name.as_str()).then_some(LastToken { name, version: None }),
    }
}
