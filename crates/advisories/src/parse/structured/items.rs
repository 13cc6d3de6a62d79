//! Parses the items in one line of a list: `name@1.0, other@2.0`, `name 1.0, 1.1`, or several names.

use skep_shared::naming;

use super::{
    InputOrigin, StructuredParser,
    layout::{SectionKind, is_safe_note},
    package_names::{is_package_name, strip_decoration},
    roles::{FieldRole, classify_header},
};
use crate::{VersionSet, parse::free_text, versions::is_version_text};

/// How many prefixes [`split_leading_versions`] tries, starting with the longest.
const MAX_PREFIX_ATTEMPTS: usize = 8;

/// In a line with this many words, each item quotes only its own versions.
const LONG_LINE_WORD_COUNT: usize = 100;

/// Splits `words` into the text of the versions that they start with, and the words after those.
fn split_leading_versions<'a>(words: &'a [&'a str]) -> (String, &'a [&'a str]) {
    let join = |words: &[&str]| words.iter().map(|word| word.trim()).collect::<Vec<_>>().join(" ");
    // A trailing word such as "to" starts another phrase.
    let is_complete = |&len: &usize| {
        words[len - 1].contains(char::is_numeric)
            || !VersionSet::parse(&format!("1.0 {}", join(&words[..len]))).is_ambiguous
    };
    let max_len = words.iter().take_while(|word| is_version_text(word)).count();
    let len = (1..=max_len).rev().take(MAX_PREFIX_ATTEMPTS).find(is_complete).unwrap_or_default();
    (join(&words[..len]), &words[len..])
}

/// Splits a `line` that starts with a Markdown link into the link's text, and the URL with the rest of the line.
fn split_link(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix('[')?.split_once("](").filter(|(text, _)| text.contains(' ') && !text.contains(']'))
}

/// Returns `line` without a label such as "Affected packages:".
fn strip_label(line: &str) -> &str {
    let is_label = |label: &str| {
        let introduces_packages = matches!(classify_header(label), Some(FieldRole::Name(..=3)))
            || SectionKind::classify(label) == SectionKind::Packages;
        label.split(' ').nth(3).is_none()
            && label.split(' ').all(|word| free_text::is_alphabetic_word(strip_decoration(word)))
            && introduces_packages
    };
    let labelled = line.split_once(':').filter(|(label, rest)| rest.starts_with([' ', '*']) && is_label(label));
    labelled.map_or(line, |(_, rest)| rest.trim_prefix("**")).trim_start()
}

impl StructuredParser<'_> {
    /// Adds the entries of `line` and returns its unconsumed text. Returns `None` if `line` is a sentence or code, or
    /// has no entries.
    pub(super) fn parse_items(&mut self, line: &str, has_marker: bool) -> Option<String> {
        let first_entry_index = self.list.entries.len();
        let names = || line.split([',', ';']).map(strip_decoration).filter(|name| !name.is_empty());
        let is_listed_name = |name: &str| {
            is_package_name(name)
                && !name.contains(char::is_uppercase)
                && self.layout.accepts_bare_name(name, has_marker)
        };
        let rest = if line.contains([',', ';']) && names().all(is_listed_name) {
            for name in names() {
                self.add_named_entry(None, name, VersionSet::default(), None);
            }
            String::new()
        } else if let Some((text, url)) = split_link(line) {
            self.parse_versioned_items(text) + " (" + url
        } else {
            self.parse_versioned_items(strip_label(line))
        };
        if self.list.entries.len() > first_entry_index
            && self.origin == InputOrigin::File
            && !self.is_list_item(line, &rest)
        {
            self.list.entries.truncate(first_entry_index);
            self.list.has_unlisted_specs = true;
        }
        (self.list.entries.len() > first_entry_index).then_some(rest)
    }

    /// Returns `true` if `line`, whose unconsumed text is `rest`, is an item in a list of affected packages.
    fn is_list_item(&self, line: &str, rest: &str) -> bool {
        let mut words = rest.split_whitespace().map(|word| word.trim_end_matches([',', '.']));
        let is_sentence_word = |word: &str| {
            free_text::is_alphabetic_word(word)
                && !word.is_empty()
                && naming::parse_known_ecosystem(word).is_none()
                && (free_text::is_stop_word(word) || self.layout.is_article && !word.contains(char::is_uppercase))
        };
        if self.layout.section_kind == SectionKind::SafeVersions || rest.split(',').any(is_safe_note) {
            false
        } else if self.layout.is_code() {
            !rest.contains(char::is_alphanumeric)
                && line.starts_with(|c: char| c.is_alphanumeric() || c == '@')
                && !line.contains(" = ")
        } else {
            !words.next().is_some_and(is_sentence_word)
        }
    }

    /// Adds the versioned names at the start of `line`, or anywhere in a query. Returns the unconsumed text.
    fn parse_versioned_items(&mut self, line: &str) -> String {
        let words: Vec<&str> =
            line.split_inclusive([' ', '\t', ',', ';']).filter(|word| !word.trim().is_empty()).collect();
        let mut rest = String::new();
        let mut index = 0;
        let mut is_in_sentence = false;
        while let Some(&word) = words.get(index) {
            let bare_word = strip_decoration(word);
            let is_spec = bare_word.contains(['@', ':', '=', '<', '>', '~', '^'])
                && !is_version_text(bare_word)
                && !is_package_name(bare_word);
            let (versions, following_words) =
                split_leading_versions(if index == 0 || is_spec { &words[index + 1..] } else { &[] });
            let entry_count = self.list.entries.len();
            let is_parsed = if is_spec {
                self.parse_package_spec(format!("{bare_word} {versions}").trim_end(), None, None, None)
            } else {
                index == 0 && self.parse_name_and_versions(bare_word, &versions, following_words.first().copied())
            };
            if is_parsed && is_in_sentence {
                self.list.entries.truncate(entry_count);
                self.list.has_unlisted_specs = true;
                return rest + &words[index..].concat();
            } else if is_parsed {
                self.search_version_text(&versions, if words.len() < LONG_LINE_WORD_COUNT { line } else { &versions });
                // If the item was the text of a link, the URL must still be searched.
                if let Some((_, url)) = word.split_once("](") {
                    rest += &format!("({url} ");
                }
                index = words.len() - following_words.len();
            } else {
                let is_conjunction =
                    matches!(bare_word, "and" | "or") && words.get(index + 1).is_some_and(|next| next.contains('@'));
                let is_word = !bare_word.is_empty()
                    && free_text::is_alphabetic_word(bare_word)
                    && naming::parse_known_ecosystem(bare_word).is_none();
                is_in_sentence |= self.origin == InputOrigin::File && is_word && !is_conjunction;
                if !is_conjunction {
                    rest.push_str(word);
                }
                index += 1;
            }
        }
        rest
    }

    /// Adds an entry for `name` and `versions_text`, if they are a package and its versions. Returns `true` if they
    /// are.
    fn parse_name_and_versions(&mut self, name: &str, versions_text: &str, next_word: Option<&str>) -> bool {
        // In a sentence, a word before a number need not be a name.
        let continues_sentence =
            |word: &str| word.starts_with(char::is_alphanumeric) && naming::parse_known_ecosystem(word).is_none();
        if versions_text.is_empty()
            || !is_package_name(name)
            || free_text::is_alphabetic_word(name) && next_word.is_some_and(continues_sentence)
        {
            return false;
        }
        let versions = VersionSet::parse(versions_text);
        let has_versions = versions_text.contains('.') && !versions.rules.is_empty() || versions.matches_all_versions();
        let is_entry =
            has_versions && classify_header(name).is_none() && self.layout.accepts_name_version_pair(name, &versions);
        if is_entry {
            self.add_name_version_pair(name, versions);
        }
        is_entry
    }
}
