//! Separates a launcher's options from its first operand.
//!
//! The word after an unknown option is either that option's value or the operand. In the second case, the words after
//! it are the server's arguments. Either reading can thus put a secret where the package is expected, so the parser
//! selects a word only if its form is more like an operand than that of every other candidate.

use itertools::Itertools;

use crate::mcp::spec::Likelihood;

/// The options of one tool. Each field has names that are separated by whitespace.
pub struct OptionTable {
    pub switches: &'static str,
    /// Options whose value is irrelevant.
    pub with_value: &'static str,
    pub with_role: &'static [(&'static str, OptionRole)],
}

/// The meaning of an option's value.
#[derive(Clone, Copy, PartialEq)]
pub enum OptionRole {
    /// The package that provides the operand, which is then only the name of an executable.
    Provider,
    /// Packages that are installed beside the main one.
    Dependencies,
    Script,
}

pub struct ParsedArguments<'a> {
    pub values: Vec<(OptionRole, &'a str)>,
    /// The first operand and all the words after it. Empty if there is none, or if it is ambiguous.
    pub operands: &'a [String],
    /// An unknown option made it impossible to tell which word is the operand.
    pub is_ambiguous: bool,
}

enum OptionKind<'a> {
    Switch,
    WithValue { role: Option<OptionRole>, attached_value: Option<&'a str> },
    Unknown,
}

/// One possible end of the options.
struct Candidate {
    operand_index: usize,
    /// The length of `ParsedArguments::values` if the options end here.
    value_count: usize,
    likelihood: Likelihood,
}

impl OptionTable {
    /// `rate_operand` says how much a word resembles the operand that the caller expects.
    pub fn parse<'a>(&self, words: &'a [String], rate_operand: impl Fn(&str) -> Likelihood) -> ParsedArguments<'a> {
        let mut values = Vec::new();
        let mut candidates = Vec::new();
        let mut has_unknown_option = false;
        let mut index = 0;
        while let Some(option) = words.get(index).filter(|word| word.starts_with('-')) {
            index += 1;
            if option == "--" {
                break;
            }
            match self.classify(option) {
                OptionKind::Switch => {}
                OptionKind::WithValue { role, attached_value } => {
                    values.extend(role.zip(attached_value.or(words.get(index).map(String::as_str))));
                    index += usize::from(attached_value.is_none());
                }
                OptionKind::Unknown => {
                    let Some(next_word) = words.get(index).filter(|word| !word.starts_with('-')) else { continue };
                    has_unknown_option = true;
                    if !is_secret_option(option) {
                        let likelihood = rate_operand(next_word);
                        candidates.push(Candidate { operand_index: index, value_count: values.len(), likelihood });
                    }
                    index += 1;
                }
            }
        }

        let operands = words.get(index..).unwrap_or_default();
        let Some(certain_value_count) = candidates.first().map(|candidate| candidate.value_count) else {
            let is_ambiguous = has_unknown_option && operands.is_empty() && values.is_empty();
            return ParsedArguments { values, operands, is_ambiguous };
        };
        // In the last reading, every unknown option has a value. An option that names a package supports it too.
        let supporting_words = values[certain_value_count..].iter().map(|&(_, value)| value);
        if let Some(likelihood) = supporting_words.chain(operands.first().map(String::as_str)).map(rate_operand).max() {
            candidates.push(Candidate {
                operand_index: words.len() - operands.len(),
                value_count: values.len(),
                likelihood,
            });
        }
        match candidates.iter().max_set_by_key(|candidate| candidate.likelihood)[..] {
            [best] if best.likelihood > Likelihood::Unlikely => {
                values.truncate(best.value_count);
                ParsedArguments { values, operands: &words[best.operand_index..], is_ambiguous: false }
            }
            _ => {
                values.truncate(certain_value_count);
                ParsedArguments { values, operands: &[], is_ambiguous: true }
            }
        }
    }

    fn classify<'a>(&self, option: &'a str) -> OptionKind<'a> {
        let (name, attached_value) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
        match self.look_up(name, attached_value) {
            OptionKind::Unknown if !option.starts_with("--") => self.classify_short_options(option),
            OptionKind::Unknown if attached_value.is_some() || name.starts_with("--no-") => OptionKind::Switch,
            kind => kind,
        }
    }

    /// Classifies a group such as `-it`, `-ie` or `-p8080`.
    fn classify_short_options<'a>(&self, group: &'a str) -> OptionKind<'a> {
        for (index, letter) in group.char_indices().skip(1) {
            let attached_value = Some(&group[index + letter.len_utf8()..]).filter(|value| !value.is_empty());
            match self.look_up(&format!("-{letter}"), attached_value) {
                OptionKind::Switch => {}
                OptionKind::Unknown if group.contains('=') => break,
                // A long option with one dash, like `-password`, must not be read as `-p assword`.
                OptionKind::WithValue { role: Some(_), attached_value: Some(_) } => return OptionKind::Unknown,
                OptionKind::WithValue { .. } if is_secret_option(group) => return OptionKind::Unknown,
                kind => return kind,
            }
        }
        OptionKind::Switch
    }

    fn look_up<'a>(&self, name: &str, attached_value: Option<&'a str>) -> OptionKind<'a> {
        let is_listed = |names: &str| names.split_ascii_whitespace().contains(name);
        let role = self.with_role.iter().find(|(names, _)| is_listed(names)).map(|&(_, role)| role);
        if is_listed(self.switches) {
            OptionKind::Switch
        } else if role.is_some() || is_listed(self.with_value) {
            OptionKind::WithValue { role, attached_value }
        } else {
            OptionKind::Unknown
        }
    }
}

/// Returns `true` if `word` is an option whose name says that its value is a secret.
pub fn is_secret_option(word: &str) -> bool {
    const SECRET_NOUNS: [&str; 12] = [
        "token",
        "key",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "pwd",
        "auth",
        "authorization",
        "credential",
        "header",
        "bearer",
    ];
    const SWITCH_VERBS: [&str; 9] = ["no", "skip", "ignore", "disable", "enable", "use", "force", "allow", "always"];

    let name = word.split('=').next().unwrap_or(word).to_ascii_lowercase();
    let name_words = name.split(['-', '_', ':', '.']).filter(|name_word| !name_word.is_empty()).collect_vec();
    let is_secret_noun = |name_word: &&str| SECRET_NOUNS.iter().any(|noun| name_word.trim_suffix('s').ends_with(noun));
    word.starts_with('-')
        && name_words.first().is_some_and(|first| !SWITCH_VERBS.contains(first))
        && name_words.iter().any(is_secret_noun)
}
