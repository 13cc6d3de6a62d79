//! Tracks the context of the current line: article or plain list, code block, and the kind of section.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    VersionSet,
    lexing::compile_regex,
    parse::free_text,
    versions::{VersionRule, VersionShape, classify_version},
};

/// A document with more lines of prose than this is an article, regardless of its number of items.
const MAX_PROSE_LINES_IN_LIST: usize = 10;

/// The code fence languages whose blocks may contain a list.
const DATA_LANGUAGES: [&str; 13] =
    ["", "text", "txt", "plain", "plaintext", "none", "csv", "tsv", "json", "jsonl", "yaml", "yml", "markdown"];

/// What a heading, a label or an introductory sentence says about the items after it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum SectionKind {
    #[default]
    None,
    Packages,
    SafeVersions,
    /// A sentence that introduces something else.
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum CodeFenceKind {
    Data,
    Code,
}

#[derive(Default)]
pub(super) struct DocumentLayout {
    /// The document is prose that may contain lists, as opposed to a plain list.
    pub is_article: bool,
    pub section_kind: SectionKind,
    fence: Option<CodeFenceKind>,
}

impl SectionKind {
    pub fn classify(line: &str) -> Self {
        static SAFE: LazyLock<Regex> = LazyLock::new(|| {
            let safe = "(safe|clean|fixed|patched|unaffected|not.affected|benign|legitimate|good)";
            compile_regex(&format!(
                r"(?i)(^|[^a-z]){safe}[ _-](\w+ )?(version|release|package)|^[^a-z]*({safe}|remediation|mitigation|(allow|white).?list|false positives)[^a-z]*$|\b(pin|pinned|upgrade|downgrade|update|revert|roll back)( \S+){{0,3}} to\b"
            ))
        });
        static PACKAGES: LazyLock<Regex> = LazyLock::new(|| {
            let noun = "(packages|gems|crates|package (names|list))";
            let other_noun = "(modules|extensions|libraries|versions)";
            let adjective = "(affected|compromised|malicious|infected|impacted)";
            compile_regex(&format!(
                r"(?i)\b({noun}|(^\W*(\S+ ){{0,2}}|{adjective} (\S+ ){{0,2}}){other_noun})\b( \S+){{0,4}}[^a-z]*$|\b{adjective}[^a-z]*$|^[^a-z]*(npm|pypi)[^a-z]*$"
            ))
        });
        static NEGATION: LazyLock<Regex> = LazyLock::new(|| {
            compile_regex(
                r"(?i)\b(no\b|never|without|not (safe|clean|fixed|patched|up|pin|install)|don.t|malicious|trojan|typosquat|impersonat|the list)",
            )
        });
        let sentence = line.trim().rsplit(". ").next().unwrap_or(line);
        let word_count = sentence.split_whitespace().take(20).count();
        let ends_with_colon = sentence.trim_end_matches(['*', '_', '\\']).ends_with(':');
        if !ends_with_colon && word_count > 10 {
            Self::None
        } else if SAFE.is_match(sentence) && !NEGATION.is_match(sentence) {
            Self::SafeVersions
        } else if PACKAGES.is_match(sentence) {
            Self::Packages
        } else if ends_with_colon && word_count > 2 {
            Self::Other
        } else {
            Self::None
        }
    }
}

/// Returns `true` if the `note` after an item marks its version as safe.
pub(super) fn is_safe_note(note: &str) -> bool {
    static SAFE: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?i)^[^a-z]*((last|known) )*(safe|clean|benign|unaffected|not.affected|patched|fixed)( version)?[^a-z0-9]*$",
        )
    });
    SAFE.is_match(note)
}

/// Returns `true` if `line` starts with an alphabetic word, has more words, and has no version.
fn is_prose(line: &str) -> bool {
    let (content, _comment) = free_text::split_comment(line);
    let (content, _has_marker) = free_text::strip_line_marker(content);
    let Some((first_word, rest)) = content.split_once(' ') else { return false };
    free_text::is_alphabetic_word(first_word.trim_suffix(':'))
        && !rest.starts_with(['-', '('])
        && !free_text::has_version(rest)
}

impl DocumentLayout {
    pub fn detect(text: &str) -> Self {
        let lines = || text.lines().filter(|line| !line.trim().is_empty());
        let prose_count =
            lines().filter(|line| line.contains(' ') && is_prose(line)).take(MAX_PROSE_LINES_IN_LIST + 1).count();
        let is_mostly_prose = prose_count > 1 && lines().take(2 * prose_count).count() < 2 * prose_count;
        Self { is_article: prose_count > MAX_PROSE_LINES_IN_LIST || is_mostly_prose, ..Self::default() }
    }

    /// Enters or leaves a code block. `language` is the text after the backticks.
    pub fn toggle_fence(&mut self, language: &str) {
        let is_data = DATA_LANGUAGES.iter().any(|known| known.eq_ignore_ascii_case(language.trim()));
        let kind = if is_data { CodeFenceKind::Data } else { CodeFenceKind::Code };
        self.fence = if self.fence.is_none() { Some(kind) } else { None };
    }

    pub fn update_section_kind(&mut self, line: &str) {
        // A subheading such as "npm" does not end a section of safe versions.
        let is_subheading = self.section_kind == SectionKind::SafeVersions
            && skep_shared::naming::parse_known_ecosystem(line.trim_suffix(':')).is_some();
        if !is_subheading && (self.fence.is_none() || !self.is_article) {
            self.section_kind = SectionKind::classify(line);
        }
    }

    /// Returns `true` inside a fence that names a programming language.
    pub fn is_source_code(&self) -> bool {
        self.fence == Some(CodeFenceKind::Code)
    }

    /// Returns `true` in source code, and in any fence of an article that was not introduced as a list of packages.
    pub fn is_code(&self) -> bool {
        self.is_source_code() || self.is_article && self.fence.is_some() && self.section_kind != SectionKind::Packages
    }

    /// Returns `true` if a line or item that contains only `name` means every version of that package.
    pub fn accepts_bare_name(&self, name: &str, has_marker: bool) -> bool {
        let is_word = free_text::is_alphabetic_word(name);
        // After a bullet or in an article, a capitalized word is more often a heading than a package.
        let is_heading = is_word && name.contains(char::is_uppercase) && (has_marker || self.is_article);
        let is_in_list = match self.section_kind {
            SectionKind::Packages => true,
            SectionKind::SafeVersions => false,
            SectionKind::Other => !(self.is_article || is_word && has_marker),
            SectionKind::None => !self.is_article,
        };
        is_in_list && !is_heading && !self.is_source_code()
    }

    /// Returns `true` if `name` and the adjacent `versions` are a package, as opposed to a label and a number.
    pub fn accepts_name_version_pair(&self, name: &str, versions: &VersionSet) -> bool {
        let listed_versions = || versions.rules.iter().flat_map(VersionRule::list_versions);
        let is_ip_address = listed_versions().any(|version| version.parse::<std::net::Ipv4Addr>().is_ok());
        let is_plain = !name.contains(char::is_uppercase)
            && listed_versions().all(|version| classify_version(version) == Some(VersionShape::ThreeComponent));
        let is_expected = self.section_kind == SectionKind::Packages || !self.is_article;
        self.section_kind != SectionKind::SafeVersions
            && !self.is_code()
            && (!free_text::is_alphabetic_word(name) || !is_ip_address && (is_plain || is_expected))
    }
}
