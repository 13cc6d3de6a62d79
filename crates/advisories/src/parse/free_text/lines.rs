//! Splits a line into its marker, comment, cells and items.

use std::{borrow::Cow, sync::LazyLock};

use itertools::Itertools;
use regex::Regex;

use super::words::{MAX_NAME_SEGMENTS, is_alphabetic_word};
use crate::{
    lexing::{compile_regex, is_one_of},
    versions::{classify_version, is_version_text},
};

/// Removes the ANSI escape codes of text that was copied from a terminal.
pub(crate) fn strip_ansi_codes(text: &str) -> Cow<'_, str> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\x1b\[[0-9;]*[a-zA-Z]"));
    if text.contains('\x1b') { CODE.replace_all(text, "") } else { text.into() }
}

/// Decodes HTML entities, percent and backslash escapes and defanged URLs (`[.]`), and removes invisible characters.
pub(super) fn decode_escapes(text: &str) -> Cow<'_, str> {
    if text.is_ascii() && !text.contains(['&', '%', '\\', '[']) {
        return text.into();
    }
    let text = strip_ansi_codes(text);
    let text = html_escape::decode_html_entities(&text);
    let text = percent_encoding::percent_decode_str(&text).decode_utf8_lossy();
    let escapes =
        [("[.]", "."), ("\\_", "_"), ("\\-", "-"), ("\\.", "."), ("\\/", "/"), ("\\n", " \\n "), ("\\t", " \\t ")];
    // A backslash may also be a path separator, so the result has both interpretations.
    let unescaped = escapes.iter().fold(text.to_string(), |text, (from, to)| text.replace(from, to));
    let text = if text.contains('\\') { format!("{unescaped}\n{}", text.replace('\\', "/")) } else { unescaped };
    let normalize_character = |c: char| match c {
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' => None,
        '\u{2010}'..='\u{2013}' | '\u{2212}' => Some('-'),
        // Full-width forms.
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(c as u32 - 0xfee0),
        _ => Some(c),
    };
    text.chars().filter_map(normalize_character).collect::<String>().into()
}

/// Splits `line` into content and comment. A level-1 Markdown heading is indistinguishable from a comment.
pub(crate) fn split_comment(line: &str) -> (&str, &str) {
    let trimmed = line.trim_start();
    if trimmed.starts_with("//")
        || trimmed.starts_with('#') && !trimmed[1..].starts_with(|c: char| c == '#' || c.is_ascii_digit())
    {
        return ("", trimmed);
    }
    let comment_start = [" # ", " // "].iter().filter_map(|delimiter| line.find(delimiter)).min();
    line.split_at(comment_start.unwrap_or(line.len()))
}

/// Removes leading bullets, numbers, check boxes and heading markers. The flag is `true` if `line` had any.
pub(crate) fn strip_line_marker(line: &str) -> (&str, bool) {
    let mut rest = line.trim();
    while let Some(after_marker) = strip_number(rest).or_else(|| strip_check_box(rest)).or_else(|| strip_bullet(rest)) {
        rest = after_marker.trim_start();
    }
    (rest, rest.len() < line.trim().len())
}

/// Returns the text after a leading `1.` or `1)` that is not the start of a version.
fn strip_number(text: &str) -> Option<&str> {
    let after_digits = text.trim_start_matches('#').trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = after_digits.strip_prefix(['.', ')'])?;
    let is_number = after_digits.len() < text.len()
        && !rest.starts_with(|c: char| c.is_ascii_digit() || c == '*')
        && classify_version(text).is_none();
    is_number.then_some(rest)
}

fn strip_check_box(text: &str) -> Option<&str> {
    text.strip_prefix("[ ]").or_else(|| text.strip_prefix("[x]"))
}

/// Returns the text after a leading bullet, quote marker or heading marker.
fn strip_bullet(text: &str) -> Option<&str> {
    const MAX_BULLET_BYTES: usize = 7;
    let (word, rest) = text.split_once(char::is_whitespace)?;
    let is_bullet = !word.is_empty()
        && (word.chars().all(|c| is_one_of(c, "-*+#>/") || !c.is_ascii() && !c.is_alphanumeric())
            || word.starts_with('#'))
        && !(word == ">" && is_version_text(rest));
    (is_bullet && !rest.is_empty() && word.len() <= MAX_BULLET_BYTES).then_some(rest)
}

/// Splits `text` as a row of a headerless table, and yields the cells that are not empty.
pub(super) fn split_cells(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let is_separator =
        |&(offset, c): &(usize, char)| is_one_of(c, "\t\n|;") || c == ',' && !text[offset + 1..].starts_with(' ');
    let ends = text.char_indices().filter(is_separator).map(|(offset, _)| offset).chain([text.len()]);
    ends.map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim()).filter(|cell| !cell.is_empty())
}

/// Lists the complete items in `cell`: the cell or its leading part, the value after a key, or each element of a list.
pub(super) fn extract_items(cell: &str) -> Vec<&str> {
    let (cell, has_marker) = strip_line_marker(cell);
    let (key, value) = cell.split_once(": ").map_or((None, cell), |(key, value)| (Some(key), value));
    let mut items = Vec::new();
    let item_key = if has_marker || key.is_some() && is_version_text(value) { key } else { None };
    for part in item_key.into_iter().chain([value]) {
        let before_note = ["(", "—", " – ", " - "]
            .iter()
            .fold(part, |before_note, delimiter| before_note.split(delimiter).next().unwrap_or(before_note));
        let elements =
            before_note.split(", ").flat_map(|item| item.split(" and ")).map(strip_trailing_versions).collect_vec();
        // Words that are not purely alphabetic, such as a name and an id, are not a sentence.
        let words = before_note.split_whitespace().map(strip_trailing_versions);
        if words.clone().all(|word| word.is_empty() || !is_alphabetic_word(word)) {
            items.extend(words);
        } else if elements.len() == 1 || elements.iter().all(|item| !item.contains(' ')) {
            items.extend(elements);
        }
    }
    items.retain(|item| !item.is_empty() && item.split(' ').nth(MAX_NAME_SEGMENTS).is_none());
    items
}

/// Removes the versions at the end of `text`, and the punctuation around the rest.
fn strip_trailing_versions(text: &str) -> &str {
    let mut text = text.trim();
    while let Some((start, last_word)) = text.rsplit_once(' ').filter(|(_, last_word)| {
        is_version_text(last_word) && !is_alphabetic_word(last_word) || last_word.starts_with("version")
    }) {
        text = if last_word.is_empty() { start } else { start.trim_end() };
    }
    text.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '@').trim_end_matches(|c: char| !c.is_alphanumeric())
}
