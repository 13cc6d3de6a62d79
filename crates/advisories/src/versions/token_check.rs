//! Cross-checks the range parser: every version in a text must appear in the rules that were parsed from that text.

use foldhash::HashSet;

use super::{
    order::has_wildcard,
    set::{VersionRule, VersionSet},
    token::{VersionShape, classify_version, is_date, is_version_character},
};

/// Brackets, quotes and separators. None of them is an operator.
const LIST_PUNCTUATION: &str = "()[]{}\"'`“”‘’«»「」（）【】,;|/\\&、，；·•";

fn trim_token(token: &str) -> &str {
    token.trim_matches(['.', '+', '-', '_', '!', '*'])
}

fn is_list_punctuation(character: char) -> bool {
    character.is_whitespace() || LIST_PUNCTUATION.contains(character)
}

impl VersionSet {
    /// If `text` is a plain list, adds each of its versions that no rule contains. In any other `text`, such a version
    /// makes the set ambiguous.
    pub(super) fn reconcile_version_tokens(mut self, text: &str) -> Self {
        let is_dotted = |token: &&str| classify_version(token) >= Some(VersionShape::Dotted);
        let tokens = text.split(|c| !is_version_character(c)).flat_map(|run| run.split("..")).map(trim_token);
        let consumed: HashSet<&str> = self.rules.iter().flat_map(VersionRule::list_versions).map(trim_token).collect();
        let missing: Vec<&str> = tokens.filter(is_dotted).filter(|token| !consumed.contains(token)).collect();
        let mut items = text.split(is_list_punctuation).filter(|item| !item.is_empty()).peekable();
        if items.peek().is_some() && items.all(|item| is_dotted(&item) && trim_token(item) == item && !is_date(item)) {
            let is_plain = |token: &str| !token.contains("..") && !has_wildcard(token);
            let are_missing_plain = missing.iter().all(|token| is_plain(token));
            self.rules.retain(|rule| rule.list_versions().all(|version| classify_version(version).is_some()));
            self.rules.extend(missing.into_iter().map(|token| VersionRule::Exact(token.into())));
            // An interval with a separator that the parser does not know, such as `[1.0;2.0)`.
            let is_unparsed_interval = text.matches('[').count() != text.matches(']').count()
                && self.rules.iter().all(|rule| matches!(rule, VersionRule::Exact(_)));
            self.is_ambiguous = !are_missing_plain || is_unparsed_interval;
        } else {
            self.is_ambiguous |= !missing.is_empty();
        }
        self
    }
}
