//! Cross-checks the structured parser. Every name that is directly followed by a version is recorded, however that text
//! was parsed. So is a range that continues in a syntax that the structured parser does not know.

use foldhash::HashSet;
use itertools::Itertools;
use skep_shared::{Text, naming};

use super::{
    context::TextContext,
    lines,
    words::{self, is_stop_word},
};
use crate::{
    AdvisoryList, ListEntry, SourceLocation, UnparsedText, VersionSet,
    model::unparsed_text::NameOccurrence,
    versions::{
        VersionOperator, VersionRule, VersionScheme,
        vocabulary::{is_range_continuation, is_range_word},
    },
};

/// The file extensions of package archives. The structured parser may have parsed one as part of a version.
const ARCHIVE_EXTENSIONS: [&str; 7] = [".tgz", ".gz", ".whl", ".zip", ".gem", ".vsix", ".crx"];

/// How much text is scanned for versions after a word such as "and".
const MAX_BYTES_AFTER_RANGE_WORD: usize = 100;

impl AdvisoryList {
    /// Records the name-version pairs in `text` that are not in its entries, which start at `first_entry_index`.
    pub(crate) fn search_name_version_pairs(
        &mut self,
        location: &SourceLocation,
        text: &str,
        first_entry_index: usize,
        context: TextContext,
    ) {
        let entries = &self.entries[first_entry_index..];
        if !text.contains('.')
            || !text.contains(char::is_alphabetic)
            || matches!(entries, [entry] if is_entire_text(entry, text))
        {
            return;
        }
        let consumed_versions: HashSet<(Text, &str)> = entries
            .iter()
            .flat_map(|entry| std::iter::repeat(compute_span_search_key(entry)).zip(list_unambiguous_versions(entry)))
            .collect();
        let has_range =
            |entry: &&ListEntry| entry.pattern.versions.rules.iter().any(|rule| matches!(rule, VersionRule::Range(..)));
        let keys_with_range: HashSet<Text> = entries.iter().filter(has_range).map(compute_span_search_key).collect();
        let decoded = lines::decode_escapes(text);
        let (content, _has_marker) = lines::strip_line_marker(&decoded);
        let mut versions = Vec::new();
        let mut occurrences = Vec::new();
        for span in words::find_name_spans(&decoded) {
            let Some(version_text) = span.find_following_version() else { continue };
            let is_first_word =
                content.as_ptr() == span.text.as_ptr() && span.boundary == words::SpanBoundary::WholeWord;
            let operator = span.following_text[..span.following_text.len() - version_text.len()].trim();
            if matches!(operator, "<" | ">") || context.is_dependency_range(operator) {
                continue;
            }
            // A word such as "and" may appear between every two versions of a long list.
            let version_text = if is_range_word(span.text) && !is_first_word {
                &version_text[..version_text.floor_char_boundary(MAX_BYTES_AFTER_RANGE_WORD)]
            } else {
                version_text
            };
            let (listed, rest) = words::split_version_list(version_text);
            let key = naming::to_search_key(span.text);
            let first_version_index = versions.len();
            let is_new = |word: &&&str| {
                !words::find_versions(word).any(|version| consumed_versions.contains(&(key.clone(), version)))
            };
            versions.extend(listed.iter().filter(is_new).flat_map(|word| words::find_versions(word)).map(Text::from));
            // An alphabetic word before a number in a sentence is too little evidence to match every version.
            let is_name = !words::is_alphabetic_word(span.text) && span.boundary != words::SpanBoundary::Weak
                || versions.len() - first_version_index < listed.len()
                || is_first_word;
            let is_open_ended = is_name
                && context != TextContext::Code
                && !keys_with_range.contains(&key)
                && is_range_continuation(rest, is_stop_word);
            if is_open_ended || versions.len() > first_version_index {
                let version_range = is_open_ended.then(|| VersionSet::AMBIGUOUS.into());
                occurrences.push((
                    key,
                    NameOccurrence {
                        version_range,
                        ..NameOccurrence::new(span.text, first_version_index..versions.len())
                    },
                ));
            }
        }
        drop(consumed_versions);
        if !occurrences.is_empty() {
            self.add_unparsed_text(UnparsedText::new(location, text, versions), occurrences);
        }
    }
}

/// Returns the search key that a span with the name of `entry` has. No span has a name that ends in a separator.
fn compute_span_search_key(entry: &ListEntry) -> Text {
    let name = entry.pattern.name.as_deref().unwrap_or_default();
    if name.ends_with(['-', '_']) { name.into() } else { naming::to_search_key(name) }
}

/// Lists the exact versions and range bounds of `entry` that cannot have been parsed incorrectly.
fn list_unambiguous_versions(entry: &ListEntry) -> impl Iterator<Item = &str> {
    // A mitigation such as `name!=1.2.3` excludes the malicious version, so that one is searched.
    let has_exclusion = |rule: &&VersionRule| match rule {
        VersionRule::Range(bounds, _) => bounds.iter().any(|bound| bound.operator() == VersionOperator::NotEqual),
        VersionRule::Exact(_) => false,
    };
    entry
        .pattern
        .versions
        .rules
        .iter()
        .filter(move |rule| !has_exclusion(rule))
        .flat_map(VersionRule::list_versions)
        .filter(|version| {
            version.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
                || VersionScheme::Semver.is_orderable(version)
                    && !ARCHIVE_EXTENSIONS.iter().any(|extension| version.ends_with(extension))
        })
}

/// Returns `true` if `text` can contain only the ecosystem, name and version of `entry`, as most lines do.
fn is_entire_text(entry: &ListEntry, text: &str) -> bool {
    let Ok(version) = list_unambiguous_versions(entry).exactly_one() else { return false };
    let Some(name) = entry.pattern.name.as_deref() else { return false };
    let Some(before_version) = text.trim().strip_suffix(version) else { return false };
    let before_name = before_version.trim_end_matches(['@', '=', ':', ' ']).strip_suffix(name);
    before_name.is_some_and(|prefix| !prefix.contains('.') && !words::has_version(name))
}
