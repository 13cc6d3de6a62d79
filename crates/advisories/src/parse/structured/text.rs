//! Parses lines of plain text: `name@1.0`, `name 1.0, 1.1`, bare names, and versions on the lines below a name.

use skep_shared::{Text, naming};

use super::{
    InputOrigin, ParagraphState, PendingName, StructuredParser,
    layout::SectionKind,
    package_names::{is_declared_package_name, is_package_name, strip_decoration},
    roles::{FieldRole, classify_header},
};
use crate::{
    VersionSet,
    parse::free_text::{self, UnparsedInput},
    versions::{VersionRule, VersionShape, classify_version, is_version_text, starts_with_version},
};

/// A wrapped list of versions is joined only while it is shorter than this.
const MAX_JOINED_LINE_BYTES: usize = 2000;

/// A longer word is a name even if it matches a header pattern.
const MAX_HEADER_WORD_BYTES: usize = 24;

/// A line of the form `key: value`.
#[derive(Clone, Copy)]
struct KeyedLine<'a> {
    role: Option<FieldRole>,
    value: &'a str,
}

impl ParagraphState {
    /// Makes `search_keys` the only names that the following text can refer to.
    fn reset_search_keys(&mut self, search_keys: Vec<Text>) {
        self.entry_search_keys = search_keys;
        self.preceding_search_keys = Vec::new();
    }
}

impl StructuredParser<'_> {
    pub(super) fn process_text_line(&mut self, line: &str) {
        if !self.paragraph.entry_search_keys.is_empty() {
            self.paragraph.preceding_search_keys = std::mem::take(&mut self.paragraph.entry_search_keys);
        }
        let first_entry_index = self.list.entries.len();
        self.parse_line(line);
        if self.list.entries.len() == first_entry_index {
            self.collect_advisory_ids(line);
        }
        let (content, _has_marker) = free_text::strip_line_marker(line);
        if starts_with_version(content) && self.paragraph.previous_line.len() < MAX_JOINED_LINE_BYTES {
            // A list of versions may have been wrapped.
            let joined = format!("{} {content}", self.paragraph.previous_line);
            self.search_name_version_pairs(&joined, first_entry_index);
            self.paragraph.previous_line = joined;
        } else if !content.is_empty() {
            self.search_name_version_pairs(line, first_entry_index);
            line.clone_into(&mut self.paragraph.previous_line);
        }
    }

    fn parse_line(&mut self, line: &str) {
        let (content, comment) = free_text::split_comment(line);
        let (content, has_marker) = free_text::strip_line_marker(content);
        let fence_info = content
            .strip_prefix("```")
            .map(|language| language.trim_start_matches('`'))
            .filter(|rest| !rest.contains('`'));
        if fence_info.is_some() || content.is_empty() && comment.is_empty() {
            self.end_paragraph();
            if let Some(language) = fence_info {
                self.layout.toggle_fence(language);
                if language.contains(' ') {
                    self.search_line_fragment(line, language);
                }
            }
            return;
        }
        if content.is_empty() {
            self.layout.update_section_kind(comment);
            self.search_line_fragment(line, comment);
            return;
        }
        if content == line && self.parse_single_spec_line(line) {
            return;
        }
        let keyed_line =
            content.split_once(':').map(|(key, value)| KeyedLine { role: classify_header(key), value: value.trim() });
        if self.parse_version_continuation(keyed_line, content, has_marker) {
            self.search_version_text(keyed_line.map_or(content, |keyed| keyed.value), line);
            self.search_line_fragment(line, comment);
            return;
        }
        self.flush_pending_name();

        let first_entry_index = self.list.entries.len();
        let is_heading = line.trim_start().starts_with("##");
        let (name, may_be_listed) = match keyed_line {
            Some(KeyedLine { role: Some(FieldRole::Name(_)), value }) => (strip_decoration(value), false),
            Some(KeyedLine { value: "", .. }) => (strip_decoration(content), false),
            _ => (strip_decoration(content), !(is_heading && self.layout.is_article)),
        };
        let is_bare_name =
            is_package_name(name) || is_declared_package_name(name) && name == line && !self.layout.is_article;
        if is_bare_name
            && (self.origin == InputOrigin::Query
                || name.len() > MAX_HEADER_WORD_BYTES
                || classify_header(name).is_none())
        {
            let is_listed = may_be_listed && self.layout.accepts_bare_name(name, has_marker);
            if !is_listed && (is_heading || !has_marker) {
                self.layout.update_section_kind(content);
            }
            let line = format!("{content} {comment}");
            self.paragraph.reset_search_keys(vec![naming::to_search_key(name)]);
            self.search_line_fragment(&line, comment);
            self.paragraph.pending_name = Some(PendingName {
                name: name.into(),
                line,
                line_number: self.location.line,
                versions: Vec::new(),
                is_listed,
            });
            return;
        }

        let rest = self.parse_items(content, has_marker);
        let has_key = content
            .split_once(": ")
            .is_some_and(|(key, _)| key.split([' ', '_', '-']).all(free_text::is_alphabetic_word));
        if rest.is_some() || !line.starts_with(char::is_whitespace) && !has_key {
            self.paragraph.reset_search_keys(self.list_search_keys_since(first_entry_index));
        }
        match &rest {
            Some(rest) => self.search_line_fragment(line, rest),
            None => self.search_in_paragraph(
                line.trim_suffix(comment),
                UnparsedInput { quote: line, is_skipped: true, ..UnparsedInput::default() },
            ),
        }
        self.search_line_fragment(line, comment);
        let is_item =
            has_marker && !is_heading || free_text::has_version(content) && content.split(' ').nth(3).is_none();
        if rest.is_none() && (!is_item || content.ends_with(':')) {
            self.layout.update_section_kind(content);
        }
    }

    /// The fast path for the most common line, which is one word such as `name@1.0.0`. Returns `true` if it parsed
    /// `line`.
    fn parse_single_spec_line(&mut self, line: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'/' | b'@');
        let is_single_spec =
            line.bytes().all(is_plain) && line.ends_with(char::is_numeric) && line.rfind('@') > Some(0);
        if !is_single_spec || self.layout.section_kind == SectionKind::SafeVersions {
            return false;
        }
        self.flush_pending_name();
        let first_entry_index = self.list.entries.len();
        let is_parsed = self.parse_package_spec(line, None, None, None);
        if is_parsed {
            self.paragraph.reset_search_keys(self.list_search_keys_since(first_entry_index));
        }
        is_parsed
    }

    /// Searches `fragment`, which is a part of `line`.
    fn search_line_fragment(&mut self, line: &str, fragment: &str) {
        self.search_in_paragraph(fragment, UnparsedInput { quote: line, ..UnparsedInput::default() });
    }

    /// Searches `fragment` as text that may refer to the paragraph's names. `input` supplies the quote and the flags.
    fn search_in_paragraph(&mut self, fragment: &str, input: UnparsedInput) {
        if fragment.contains(char::is_alphanumeric) {
            self.search_free_text(UnparsedInput {
                cells: vec![fragment],
                entry_search_keys: self.paragraph.entry_search_keys.clone(),
                preceding_search_keys: self.paragraph.preceding_search_keys.clone(),
                ..input
            });
        }
    }

    /// If `content` has only versions and they belong to the pending name, adds them to it and returns `true`.
    fn parse_version_continuation(&mut self, keyed_line: Option<KeyedLine>, content: &str, has_marker: bool) -> bool {
        let (text, starts_record) = match keyed_line {
            Some(KeyedLine { role: Some(FieldRole::Versions), value }) => (value, has_marker),
            _ if content.contains('.') && is_version_text(content) => (content, false),
            _ => return false,
        };
        self.paragraph.has_versions_before_name |=
            keyed_line.is_some() && (starts_record || self.paragraph.pending_name.is_none());
        let Some(pending_name) = &mut self.paragraph.pending_name else { return false };
        if self.paragraph.has_versions_before_name || !is_version_text(text) {
            return false;
        }
        if !text.is_empty() {
            pending_name.versions.push(VersionSet::parse(text));
        }
        true
    }

    pub(super) fn end_paragraph(&mut self) {
        self.flush_pending_name();
        self.paragraph.reset_search_keys(Vec::new());
    }

    /// Adds the pending name as an entry if the layout accepts it, and otherwise searches it.
    fn flush_pending_name(&mut self) {
        let Some(PendingName { name, line, line_number, versions, is_listed }) = self.paragraph.pending_name.take()
        else {
            return;
        };
        let current_line_number = std::mem::replace(&mut self.location.line, line_number);
        let versions = (!versions.is_empty()).then(|| versions.into_iter().collect::<VersionSet>());
        match versions {
            Some(versions) if self.layout.accepts_name_version_pair(&name, &versions) => {
                self.add_name_version_pair(&name, versions)
            }
            None if is_listed => self.add_named_entry(None, &name, VersionSet::default(), None),
            _ => {
                let text = versions.map_or_else(|| name.clone(), |versions| format!("{name} {versions}"));
                self.search_free_text(UnparsedInput { is_skipped: true, ..UnparsedInput::new(&line, vec![&text]) });
            }
        }
        self.location.line = current_line_number;
    }

    /// Searches `versions` if it has a word such as "through", which is both range syntax and a package name.
    pub(super) fn search_version_text(&mut self, versions: &str, line: &str) {
        if versions
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| word.len() > 1 && free_text::is_alphabetic_word(word))
        {
            self.search_free_text(UnparsedInput::new(line, vec![versions]));
        }
    }

    /// Adds an entry for `name` and the adjacent `versions`. If none has three components, they may be scores, dates or
    /// IP addresses, so `name` is searched as well.
    pub(super) fn add_name_version_pair(&mut self, name: &str, versions: VersionSet) {
        let is_irregular = |rule: &VersionRule| match rule {
            VersionRule::Exact(version) => classify_version(version) != Some(VersionShape::ThreeComponent),
            VersionRule::Range(..) => false,
        };
        if versions.rules.iter().all(is_irregular) {
            let text = format!("`{name}` {versions}");
            self.search_free_text(UnparsedInput::new(&text, vec![&text]));
        }
        self.add_named_entry(None, name, versions, None);
    }
}
