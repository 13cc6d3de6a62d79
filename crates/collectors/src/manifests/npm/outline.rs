//! A line reader for the indented `key: value` text that pnpm and Yarn generate.
//!
//! It borrows from the input and keeps no state, unlike a YAML parser, and also reads Yarn 1's `key value` syntax. It
//! supports no anchors or multi-line scalars, so a caller must reject a line that it does not expect.

/// A line that is neither blank nor a comment.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub indentation: usize,
    pub content: &'a str,
}

pub fn list_lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.lines().filter_map(|line| {
        let content = line.trim_ascii_start();
        let is_significant = !content.is_empty() && !content.starts_with('#');
        is_significant.then(|| Line { indentation: line.len() - content.len(), content: content.trim_ascii_end() })
    })
}

impl<'a> Line<'a> {
    /// Returns the key, still quoted, if the line opens a mapping or has an empty one.
    pub fn parse_header(self) -> Option<&'a str> {
        // YAML writes a key of more than 1,024 characters after `? `, and the `:` on the next line.
        let content = strip_comment(self.content);
        content.strip_prefix("? ").or_else(|| content.strip_suffix(':')).or_else(|| content.strip_suffix(": {}"))
    }

    /// Returns the unquoted key and value. The key must contain no space or `:`.
    pub fn parse_field(self) -> (&'a str, &'a str) {
        let (key, value) = self.content.split_once([':', ' ']).unwrap_or((self.content, ""));
        (unquote(key), unquote(strip_comment(value)))
    }
}

pub fn unquote(text: &str) -> &str {
    text.trim_ascii().trim_matches(['"', '\''])
}

fn strip_comment(text: &str) -> &str {
    match text.split_once(" #") {
        Some((content, comment)) if !comment.ends_with(['"', ':']) => content.trim_ascii_end(),
        _ => text,
    }
}
