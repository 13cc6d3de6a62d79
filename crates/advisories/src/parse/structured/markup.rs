//! Converts HTML and XML to lines of text. A table row becomes a Markdown row, and any other block becomes a line.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::lexing::compile_regex;

/// Tags that may appear inside a sentence or a name.
const INLINE_TAGS: [&str; 12] = ["a", "b", "i", "u", "em", "strong", "span", "wbr", "mark", "small", "sub", "font"];

/// Attributes whose values describe presentation, and so are not searched.
const PRESENTATION_ATTRIBUTES: [&str; 13] =
    ["align", "class", "style", "rel", "type", "lang", "role", "target", "width", "height", "charset", "d", "xmlns"];

/// The element that encloses the tags being removed.
#[derive(Clone, Copy, PartialEq)]
enum Container {
    /// Each block starts a new line.
    Document,
    /// All content stays on one line.
    TableRow,
}

/// Returns `None` unless `text` is a web page, or an article that contains markup. JSON that quotes markup is neither.
pub(super) fn convert_markup_to_text(text: &str) -> Option<String> {
    static ROW: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?is)<tr\b.*?</tr>"));
    static ROW_END: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?i)<tr\b|</table"));
    // Matches where only tags, and no space, separate two words or a word and a version.
    static TAG_BOUNDARY: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r"(?i)([a-z0-9])((?:</[a-z]+>)+(?:<[a-z][^<>]*>)+[a-z0-9]|(?:</?[a-z][^<>]*>)+v?[0-9]+\.[0-9])")
    });
    let is_markup = |line: &str| line.trim_start().starts_with('<') && (line.contains("</") || line.contains("/>"));
    if !text.contains('<') || !text.lines().any(is_markup) {
        return None;
    }

    let text = TAG_BOUNDARY.replace_all(text, "$1 $2");
    // HTML allows the end tag of a row to be omitted.
    let text = ROW_END.replace_all(&text, "</tr>$0");
    let text = ROW.replace_all(&text, |row: &Captures| {
        let line = row[0].replace(['\n', '\t'], " ").replace('|', "\\|");
        format!("\n{}\n", strip_tags(&line, Container::TableRow))
    });
    Some(html_escape::decode_html_entities(&strip_tags(&text, Container::Document)).into_owned())
}

/// Replaces each tag in `text` with its Markdown equivalent. Attribute values move to the end of their line, so that
/// they do not separate a name from its version.
fn strip_tags(text: &str, container: Container) -> String {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"(?is)<style\b.*?</style>|<(/?)([a-z][a-z0-9:_]*)(\s[^<>]*)?/?>"));
    let mut attribute_values = String::new();
    let replace_tag = |tag: &Captures| {
        append_attribute_values(tag.get(3).map_or("", |attributes| attributes.as_str()), &mut attribute_values);
        let tag_name = tag.get(2).map(|name| name.as_str().to_lowercase()).unwrap_or_default();
        let is_start_tag = tag.get(1).is_some_and(|slash| slash.is_empty());
        match (tag_name.as_str(), container) {
            (name, _) if INLINE_TAGS.contains(&name) => String::new(),
            ("code" | "tt", _) => "`".into(),
            ("td" | "th", _) => String::from(if is_start_tag { " | " } else { "" }),
            ("li", Container::Document) if is_start_tag => format!("{}\n- ", std::mem::take(&mut attribute_values)),
            (_, Container::Document) => format!("{}\n", std::mem::take(&mut attribute_values)),
            (_, Container::TableRow) => " ".into(),
        }
    };
    let mut stripped = TAG.replace_all(text, replace_tag).into_owned();
    if container == Container::TableRow {
        stripped += " | ";
    }
    stripped + &attribute_values
}

/// Appends to `output` the values in `attributes`, which is the text of a tag after its name.
fn append_attribute_values(attributes: &str, output: &mut String) {
    static ATTRIBUTE: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r#"([a-zA-Z_:-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s"']+)"#));
    // After a stray quote, part of a value lies between two attributes.
    if ATTRIBUTE.split(attributes).any(|between| between.contains(['"', '.'])) {
        output.extend(["\t", attributes]);
    }
    for attribute in ATTRIBUTE.captures_iter(attributes) {
        let (_, [name, value]) = attribute.extract();
        if !PRESENTATION_ATTRIBUTES.contains(&name.to_lowercase().as_str()) {
            output.extend(["\t= ", value.trim_matches(['"', '\''])]);
        }
    }
}
