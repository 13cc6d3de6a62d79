//! The single vocabulary of version ranges. The range parser rewrites its phrases as operators, and the free-text
//! search uses it to detect a range.

use std::sync::LazyLock;

use foldhash::HashMap;
use itertools::Itertools;
use regex::Regex;

use crate::lexing::compile_regex;

/// The classes of words. A pattern refers to one as `{name}`.
const WORD_CLASSES: [(&str, &str); 12] = [
    ("filler", "and v version versions only inclusive including malicious compromised affected yanked unpublished"),
    ("every", "all any every"),
    ("joiner", "or than from between"),
    ("until", "to through thru until till"),
    ("later", "later newer higher greater"),
    ("after", "after above since"),
    ("onward", "up onward onwards subsequent"),
    ("earlier", "earlier older lower less"),
    ("before", "before below"),
    ("prior", "prior previous"),
    // The parser does not support these two classes, so their words make a range ambiguous.
    ("newest", "latest present current now today"),
    ("limit", "introduced except excluding first last min max"),
];

/// Maps each phrase to operators. `{V}` is a version, `|` separates rules, and `≈` starts a heuristic rule.
const PHRASE_REWRITES: [(&str, &str); 15] = [
    (r#"<br\s*/?>|\*\*|[`'"“”‘’†]"#, " "),
    // An arrow may also lead from a clean version to a malicious one, or on to its fix.
    (r"({V})\s*(?:→|\s->)\s*({V})", "≈ >=$1 <=$2 |"),
    (r"[–—→…]|->|\.\.+", " - "),
    ("[≥⩾]", ">="),
    ("[≤⩽]", "<="),
    (r"({V})\s*[~〜～]\s*({V})", "$1, ~$2 ≈ >=$1 <=$2 |"),
    (r"^\s*({V})\s*(<=?)\s*({V})\s*$", "$1 | >=$1 $2$3 ≈ $2$3"),
    (r"(?:(?:from|between)\s+)?({V})\s+(?:-|{until}|up to(?: and including)?)\s+({V})", "| >=$1 <=$2 |"),
    (r"between\s+({V})\s+and\s+({V})", "| >=$1 <=$2 |"),
    (r"({V})\s+(?:before|prior to)\s+({V})", "| >=$1 <$2 |"),
    (r"(?:{before}|prior to|{earlier} than)\s+(?:versions? )?({V})", "<$1"),
    (r"(?:up to(?: and including)?|through|until)\s+(?:versions? )?({V})", "<=$1"),
    (r"(?:{after}|from|{later} than)\s+(?:versions? )?({V})", ">=$1"),
    (r"({V})(?:\+(?:\s|,|$)|,?\s+(?:(?:and|or|&) (?:all )?)?(?:{later}|{onward}|above)\b)", "| >=$1 "),
    (r"({V}),?\s+(?:and|or|&) (?:all )?(?:{earlier}|{before}|{prior})\b", "| <=$1 |"),
];

/// Compiles a case-insensitive regex that matches any of `alternatives`, after expanding the placeholders for
/// [`WORD_CLASSES`] and for the patterns below.
pub(super) fn compile_phrases(alternatives: &[&str]) -> Regex {
    let pattern = alternatives
        .join("|")
        .replace("{V}", r"(?-u:\b)v?[0-9](?:[0-9a-z.+!_*-]*[0-9a-z*])?")
        .replace("{dotted}", r"v?[0-9]+\.[0-9]")
        .replace("{direction}", "(?:{later}|{after}|{onward}|{earlier}|{before}|{prior})")
        .replace("{every_version}", "{every}[ _-]?(?:other )?(?:versions?|releases?)");
    let pattern = WORD_CLASSES.iter().fold(pattern, |pattern, (name, words)| {
        pattern.replace(&format!("{{{name}}}"), &format!("(?:{})", words.split(' ').join("|")))
    });
    compile_regex(&format!("(?i){pattern}"))
}

/// Returns the name of the class that has `word`.
fn get_word_class(word: &str) -> Option<&'static str> {
    static CLASS_BY_WORD: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        WORD_CLASSES.iter().flat_map(|(name, words)| words.split(' ').map(move |word| (word, *name))).collect()
    });
    const MAX_WORD_BYTES: usize = 16;
    if word.len() > MAX_WORD_BYTES {
        return None;
    }
    CLASS_BY_WORD.get(&*word.to_ascii_lowercase()).copied()
}

/// Returns `true` if `word` can appear among versions without changing their meaning.
pub(super) fn is_filler_word(word: &str) -> bool {
    get_word_class(word) == Some("filler")
}

pub(super) fn is_all_versions_word(word: &str) -> bool {
    word == "*" || get_word_class(word) == Some("every")
}

/// Returns `true` if `word` can be part of a range that the parser supports.
pub(crate) fn is_range_word(word: &str) -> bool {
    get_word_class(word).is_some_and(|class| !matches!(class, "newest" | "limit"))
}

pub(super) fn rewrite_phrases(text: String) -> String {
    static REWRITES: LazyLock<[(Regex, &str); PHRASE_REWRITES.len()]> =
        LazyLock::new(|| PHRASE_REWRITES.map(|(phrase, operators)| (compile_phrases(&[phrase]), operators)));
    REWRITES.iter().fold(text, |text, (phrase, operators)| phrase.replace_all(&text, *operators).into_owned())
}

/// Returns `true` if `text` denotes more versions than it lists.
pub(crate) fn has_range_syntax(text: &str) -> bool {
    static RANGE: LazyLock<Regex> = LazyLock::new(|| {
        compile_phrases(&[
            r"(?:[<>^~≥≤⩾⩽]=?|!=|~>)\s*{dotted}|[<>]=\s*[0-9]|^[<>≥≤]=?$",
            r"[0-9]\.(?:x\b|\*|\{|\[[0-9])|[0-9]\.[0-9]+\+(?:\W|$)",
            r"[0-9]\.[0-9]+\s*(?:-+|[–—→…]|\.\.+|{until})\s*{dotted}",
            r"[\[(](?:[0-9]+\.[0-9][^\s,]*,[^\s,]*|,{dotted}[^\s,]*)[\])]|[0-9]\.[0-9]+,\s*[0-9]+(?:[,\s]|$)",
            r"(?:\b|_)(?:{direction}|{limit}|from|between|until|through)[\W_]+(?:(?:than|to|in|and|including|versions?|\w+ed)[\W_]+){0,3}{dotted}",
            r"[0-9]\.[0-9]+\S*\s+{onward}\b|\b(?:and|or|&) (?:all )?(?:{direction}|latest)(?:\W*$|\s*[,.;)]| (?:versions?|releases?))",
            r"\b(?:{every_version}|other versions)\b",
        ])
    });
    RANGE.is_match(text)
}

/// Returns `true` if the header or JSON `key`, which may be in camel case, names a bound of a range.
pub(crate) fn is_bound_key(key: &str) -> bool {
    static BOUND: LazyLock<Regex> = LazyLock::new(|| {
        compile_phrases(&[
            "{later}|{after}|{earlier}|{before}|{prior}|{every_version}|onward|subsequent|latest|introduced|except",
            "between|until|through|up.?to|(?:in|ex)cluding|range|version.?(?:start|end|min|max)",
        ])
    });
    BOUND.is_match(key)
}

/// Returns `true` if `rest`, the text after a list of versions, may continue the list as a range in a syntax or
/// language that the parser does not know. `is_english` tests a word between two versions.
pub(crate) fn is_range_continuation(rest: &str, is_english: fn(&str) -> bool) -> bool {
    static CONTINUATION: LazyLock<Regex> = LazyLock::new(|| {
        compile_phrases(&[
            r"^\W{0,8}(?:(?:and|or|to)\W+(?:all |the )?(?:{direction}|{newest})|{onward})\b",
            r"^\s*[-~–—→]+\s*{newest}\b",
            r"^[\s,]*(?:\.\.\.|…)|^\.[\[{]",
            r"^\s*(?:(?<word>\pL{1,7})\s|[-~–—→]+)\s*{dotted}",
            r"^\s*(?:\pL+\s+)?\pL*[\pL&&[^a-z]]",
        ])
    });
    let is_range_joiner = |word: &str| word.len() == 1 || get_word_class(word) == Some("until") || !is_english(word);
    !rest.is_empty()
        && CONTINUATION
            .captures(rest)
            .is_some_and(|captures| captures.name("word").is_none_or(|word| is_range_joiner(word.as_str())))
}
