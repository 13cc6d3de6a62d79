//! Parses versions and ranges as people write them. Phrases are first rewritten as operators, so that one grammar
//! covers every syntax.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{
    operator::VersionOperator,
    order,
    set::{RangeSemantics, VersionBound, VersionRule, VersionSet},
    token::{classify_version, is_date},
    vocabulary::{compile_phrases, is_all_versions_word, is_filler_word, is_range_word, rewrite_phrases},
};
use crate::lexing::is_one_of;

/// A range has few bounds. Only `!=` adds more, and it conflicts with no other bound.
const MAX_COMPARED_BOUNDS: usize = 4;

impl VersionSet {
    /// Parses versions and ranges with any separators. Never fails: text that cannot be parsed sets `is_ambiguous`.
    pub fn parse(text: &str) -> Self {
        if text.split('.').all(|number| number.parse::<u32>().is_ok()) && !is_date(text) {
            return Self::from_exact(text);
        }
        Self::parse_operators(&rewrite_as_operators(text)).reconcile_version_tokens(text)
    }

    fn parse_operators(text: &str) -> Self {
        let mut parser = RangeParser::default();
        let is_fully_parsed = tokenize_range(text).all(|token| parser.consume_token(token));
        parser.finish_rule();
        let mut rules = parser.rules;
        if parser.matches_all_versions {
            rules.push(VersionRule::Range(Vec::new(), RangeSemantics::VersionOrder));
        }
        let is_ambiguous =
            !is_fully_parsed || parser.is_ambiguous || parser.pending_operator.is_some() || rules.is_empty();
        // A single word may be a branch or a tag, such as `dev-main`.
        let word = text.trim();
        if rules.is_empty() && tokenize_range(word).eq([word]) {
            rules.push(VersionRule::Exact(word.into()));
        }
        Self { rules, is_ambiguous }
    }
}

#[derive(Default)]
struct RangeParser {
    rules: Vec<VersionRule>,
    /// The bounds of the range that is being parsed.
    pending_bounds: Vec<VersionBound>,
    is_heuristic: bool,
    pending_operator: Option<VersionOperator>,
    matches_all_versions: bool,
    /// The last significant word was one such as "all", which a following operator narrows.
    follows_all_versions_word: bool,
    is_ambiguous: bool,
}

impl RangeParser {
    /// Returns `false` for an unknown `token`. Parsing stops there, as the rest may be unaffected: "fixed in 1.2.4".
    fn consume_token(&mut self, token: &str) -> bool {
        if let Ok(operator) = token.parse() {
            self.matches_all_versions &= !std::mem::take(&mut self.follows_all_versions_word);
            return self.pending_operator.replace(operator).is_none();
        }
        if is_filler_word(token) {
            return true;
        }
        if is_all_versions_word(token) {
            self.follows_all_versions_word = !self.matches_all_versions && token != "*";
            self.matches_all_versions = true;
        } else if matches!(token, "|" | ";" | "≈") || token.eq_ignore_ascii_case("or") {
            self.finish_rule();
            self.is_heuristic = token == "≈";
        } else if classify_version(token).is_some() && !is_date(token) {
            self.consume_version(token);
        } else {
            return token == "-" && self.rules.is_empty();
        }
        true
    }

    fn consume_version(&mut self, version: &str) {
        self.follows_all_versions_word = false;
        let bound = match self.pending_operator.take() {
            None | Some(VersionOperator::Equal) if order::has_wildcard(version) => {
                VersionBound(VersionOperator::Equal, version.into())
            }
            operator @ (None | Some(VersionOperator::Equal)) => {
                self.finish_rule();
                // For example, "1.0.1, 2, 3".
                self.is_ambiguous |= operator.is_none() && !version.contains('.') && !self.rules.is_empty();
                self.rules.push(VersionRule::Exact(version.into()));
                self.rules.extend(parse_hyphenated_range(version));
                return;
            }
            Some(operator) => VersionBound(operator, version.into()),
        };
        // A comma or a space means "and" inside a range, but "or" between ranges.
        if self.pending_bounds.iter().take(MAX_COMPARED_BOUNDS).any(|earlier| !can_share_range(earlier, &bound)) {
            let is_contradiction =
                self.pending_bounds.len() == 1 && is_lower_bound(&self.pending_bounds[0]) && is_upper_bound(&bound);
            self.is_heuristic |= is_contradiction;
            self.finish_rule();
            self.is_heuristic = is_contradiction;
        }
        self.pending_bounds.push(bound);
    }

    fn finish_rule(&mut self) {
        let semantics = if std::mem::take(&mut self.is_heuristic) {
            RangeSemantics::Heuristic
        } else {
            RangeSemantics::PackageManager
        };
        let bounds = std::mem::take(&mut self.pending_bounds);
        if !bounds.is_empty() {
            self.rules.push(VersionRule::Range(bounds, semantics));
        }
    }
}

/// Returns a heuristic range for a `version` such as `1.2.3-1.2.5` or `1.2.3-5`, which may also be a pre-release.
fn parse_hyphenated_range(version: &str) -> Option<VersionRule> {
    let (first, last) = version.split_once('-')?;
    classify_version(last)?;
    let last = match first.rsplit_once('.') {
        Some((prefix, _)) if !last.contains('.') => format!("{prefix}.{last}"),
        _ => last.to_owned(),
    };
    let bounds = [
        VersionBound(VersionOperator::GreaterOrEqual, first.into()),
        VersionBound(VersionOperator::LessOrEqual, last.into()),
    ];
    Some(VersionRule::Range(bounds.into(), RangeSemantics::Heuristic))
}

fn is_lower_bound(bound: &VersionBound) -> bool {
    matches!(bound.operator(), VersionOperator::GreaterOrEqual | VersionOperator::Greater)
}

fn is_upper_bound(bound: &VersionBound) -> bool {
    matches!(bound.operator(), VersionOperator::LessOrEqual | VersionOperator::Less)
}

/// Returns `true` if the bounds `earlier` and `later`, in the order of the text, can belong to one range.
fn can_share_range(earlier: &VersionBound, later: &VersionBound) -> bool {
    if earlier.operator() == VersionOperator::NotEqual || later.operator() == VersionOperator::NotEqual {
        return true;
    }
    let parse_numbers = |bound: &VersionBound| order::parse_release_numbers(bound.version());
    let compare_releases = || order::compare_padded(parse_numbers(earlier), parse_numbers(later), 0);
    if is_upper_bound(later) {
        !is_upper_bound(earlier) && compare_releases().is_le()
    } else if is_upper_bound(earlier) {
        is_lower_bound(later) && {
            let release_order = compare_releases();
            release_order.is_gt() || release_order.is_eq() && earlier.version() != later.version()
        }
    } else {
        // For example, "~> 1.2, >= 1.2.3".
        !is_lower_bound(earlier)
            && is_lower_bound(later)
            && parse_numbers(earlier).first() == parse_numbers(later).first()
    }
}

/// Rewrites the intervals and phrases in `text` as operators and rule separators.
fn rewrite_as_operators(text: &str) -> String {
    // Reversed brackets denote an interval only around the whole text. Elsewhere they separate list items.
    static INTERVAL: LazyLock<Regex> =
        LazyLock::new(|| compile_phrases(&[r"([\[(]|^\s*\])\s*({V})?\s*,(\s*)({V})?\s*([\])]|\[\s*$)"]));
    let is_plain = |token: &str| {
        token.parse::<VersionOperator>().is_ok()
            || token == "|"
            || token == "*"
            || classify_version(token).is_some() && !token.ends_with('+')
    };
    let has_infix =
        |operators: &[char]| text.trim_start_matches(|c: char| c.is_ascii_punctuation()).contains(operators);
    if !text.contains(['[', '('])
        && !text.contains("..")
        && !has_infix(&['~', '<'])
        && tokenize_range(text).all(is_plain)
    {
        return text.into();
    }
    rewrite_phrases(INTERVAL.replace_all(text, rewrite_interval).into_owned())
}

/// The groups of `captures` are: opening bracket, lower version, space after the comma, upper version, closing bracket.
fn rewrite_interval(captures: &Captures) -> String {
    let lower = captures.get(2).map(|version| version.as_str());
    let upper = captures.get(4).map(|version| version.as_str());
    let lower_operator = if &captures[1] == "[" { ">=" } else { ">" };
    let upper_operator = if &captures[5] == "]" { "<=" } else { "<" };
    let format_bound = |operator: &str, version: Option<&str>| {
        version.map(|version| format!("{operator}{version} ")).unwrap_or_default()
    };
    let range = format_bound(lower_operator, lower) + &format_bound(upper_operator, upper);
    match (&captures[1], lower, upper, &captures[5]) {
        // The text may equally be a list of two versions.
        ("(", Some(_), Some(_), ")") if !captures[3].is_empty() => captures[0].into(),
        ("(", Some(lower), Some(upper), ")") | ("[", Some(lower), Some(upper), "]") => {
            format!("{lower}, {upper} ≈ {range}|")
        }
        // The text may be a tuple of one version.
        ("(", Some(lower), None, ")") => format!("| {range}≈ >={lower} <={lower} |"),
        (_, None, None, _) => " * ".into(),
        _ => format!("| {range}|"),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum CharacterClass {
    Operator,
    RuleSeparator,
    Word,
}

fn classify_character(character: char) -> CharacterClass {
    if is_one_of(character, "<>=^~!") {
        CharacterClass::Operator
    } else if "|;≈".contains(character) {
        CharacterClass::RuleSeparator
    } else {
        CharacterClass::Word
    }
}

/// Splits off the first token of `text`: one rule separator, or a sequence of characters of one class.
fn split_first_token(text: &str) -> Option<(&str, &str)> {
    let class = classify_character(text.chars().next()?);
    let starts_next_token = |&(offset, character): &(usize, char)| {
        // `!` also follows the epoch of a PyPI version.
        let is_epoch_separator = character == '!' && !text[offset..].starts_with("!=");
        class == CharacterClass::RuleSeparator || classify_character(character) != class && !is_epoch_separator
    };
    let next_token = text.char_indices().skip(1).find(starts_next_token);
    Some(text.split_at(next_token.map_or(text.len(), |(offset, _)| offset)))
}

fn tokenize_range(text: &str) -> impl Iterator<Item = &str> {
    let tokens = text.split(|c: char| c.is_whitespace() || is_one_of(c, ",/&()[]")).flat_map(move |mut rest| {
        std::iter::from_fn(move || {
            let (token, after_token) = split_first_token(rest)?;
            rest = after_token;
            Some(token)
        })
    });
    // Remove sentence punctuation and footnote markers.
    tokens
        .map(|token| token.trim_start_matches('@').trim_end_matches(['.', ':', '_']))
        .map(|token| token.strip_suffix('*').filter(|version| version.ends_with(char::is_numeric)).unwrap_or(token))
        .filter(|token| !token.is_empty())
}

/// Returns `true` if `text` contains only versions, range words and punctuation.
pub(crate) fn is_version_text(text: &str) -> bool {
    if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return true;
    }
    let is_known = |token: &str| {
        let token = token.trim_matches(|c: char| !c.is_alphanumeric());
        token.is_empty() || classify_version(token).is_some() || is_range_word(token)
    };
    tokenize_range(text).flat_map(|token| token.split(['–', '—', '→'])).all(is_known)
}
