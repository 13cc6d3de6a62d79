//! Decides whether an occurrence of a package's name gives a possible row, a mention or nothing.

use std::cell::LazyCell;

use foldhash::HashSet;
use skep_shared::{
    Qualifier, Text, naming,
    naming::{AliasKind, PackageAlias},
};

use super::{AdvisoryMatch, MatchResult, Matcher, Mention, entries::applies_to_ecosystem};
use crate::{
    MatchConfidence, UnparsedText, VersionSet,
    model::unparsed_text::{NameOccurrence, SyntacticPosition},
    parse::is_alphabetic_word,
    versions::{VersionRule, VersionShape, classify_version, has_same_format},
};

enum OccurrenceOutcome {
    /// Contains the prefix of the match's reason.
    PossibleMatch(&'static str),
    /// A row for every version. It becomes a mention if the same file has a version for the name elsewhere.
    AllVersions,
    /// A row for every version, because a user typed the name.
    QueriedName,
    Mention,
    NoMatch,
}

/// An occurrence paired with one alias of a package of `ecosystem`.
struct MatchCandidate<'a> {
    occurrence: &'a NameOccurrence,
    unparsed_text: &'a UnparsedText,
    ecosystem: &'a str,
    alias: &'a PackageAlias,
}

/// Returns `true` if `listed` is a version comparable to `installed`. Another number may be a score, date or IP
/// address.
fn is_comparable_version(listed: &str, installed: &str) -> bool {
    classify_version(listed) == Some(VersionShape::ThreeComponent) || has_same_format(listed, installed)
}

impl MatchCandidate<'_> {
    fn get_nearby_versions(&self) -> &[Text] {
        &self.unparsed_text.versions[self.occurrence.nearby_version_indexes.clone()]
    }

    fn match_nearby_versions(&self) -> Option<MatchConfidence> {
        let installed = &self.alias.version;
        // A number that is merely on the same line, as in "3.3 million", is not 3.3.0.
        let versions = self
            .get_nearby_versions()
            .iter()
            .filter(|listed| self.occurrence.is_versioned || is_comparable_version(listed, installed));
        versions.filter_map(|listed| VersionSet::from_exact(listed).match_version(self.ecosystem, installed)).min()
    }

    fn is_extension(&self) -> bool {
        self.ecosystem.ends_with("-extension")
    }

    /// Returns `true` if the registry treats the occurrence's spelling as the alias, ignoring the difference between
    /// `_` and `-`. For example, `os.tmpdir` is not npm's `os-tmpdir`.
    fn has_same_spelling(&self) -> bool {
        let normalize =
            |name: &str| naming::normalize_name(self.ecosystem, name.trim_matches(|c: char| !c.is_alphanumeric()));
        // Open VSX URLs have `publisher/name`.
        let spelling = if self.is_extension() {
            &self.occurrence.spelling.replace('/', ".")
        } else {
            self.occurrence.spelling.as_str()
        };
        normalize(spelling).replace('_', "-") == normalize(&self.alias.name).replace('_', "-")
    }

    fn decide_outcome(&self) -> OccurrenceOutcome {
        let outcome = self.decide_by_version().unwrap_or_else(|| self.decide_by_position());
        match outcome {
            OccurrenceOutcome::PossibleMatch(_) | OccurrenceOutcome::AllVersions | OccurrenceOutcome::QueriedName
                if self.unparsed_text.is_about_extensions && !self.is_extension() =>
            {
                OccurrenceOutcome::Mention
            }
            outcome => outcome,
        }
    }

    /// Returns `None` if no nearby version decides the outcome.
    fn decide_by_version(&self) -> Option<OccurrenceOutcome> {
        let NameOccurrence { version_range: range, is_versioned, .. } = self.occurrence;
        let version = &self.alias.version;
        if range.as_ref().is_some_and(|range| range.match_version(self.ecosystem, version).is_some()) {
            return Some(OccurrenceOutcome::PossibleMatch("its name and a range that may have its version are in"));
        }
        match self.match_nearby_versions() {
            Some(MatchConfidence::Exact) if *is_versioned || self.alias.kind != AliasKind::Title => {
                Some(OccurrenceOutcome::PossibleMatch("its name and version are in"))
            }
            Some(_) if *is_versioned => {
                Some(OccurrenceOutcome::PossibleMatch("its name and a version that it may have are in"))
            }
            _ => {
                let is_decided = range.is_some()
                    || *is_versioned
                        && self.get_nearby_versions().iter().any(|listed| is_comparable_version(listed, version));
                // A sentence may continue with more versions, on the same line or a later one.
                let is_in_sentence = self.occurrence.position == SyntacticPosition::FreeText;
                is_decided.then_some(if is_in_sentence {
                    OccurrenceOutcome::Mention
                } else {
                    OccurrenceOutcome::NoMatch
                })
            }
        }
    }

    fn decide_by_position(&self) -> OccurrenceOutcome {
        let NameOccurrence { position, spelling, .. } = self.occurrence;
        let alias_kind = &self.alias.kind;
        let is_word = is_alphabetic_word(spelling);
        // A technical term such as "Base64" or "MD5".
        let is_term =
            spelling.chars().all(char::is_alphanumeric) && *spelling != self.alias.name && spelling.len() < 32;
        match position {
            SyntacticPosition::Incidental => OccurrenceOutcome::NoMatch,
            SyntacticPosition::Query => OccurrenceOutcome::QueriedName,
            _ if self.is_extension() && *alias_kind == AliasKind::Primary && !is_word && self.has_same_spelling() => {
                OccurrenceOutcome::AllVersions
            }
            SyntacticPosition::FreeText if *alias_kind == AliasKind::Title && is_word || !self.has_same_spelling() => {
                OccurrenceOutcome::NoMatch
            }
            SyntacticPosition::FreeText => OccurrenceOutcome::Mention,
            _ if self.is_extension() && (!is_word || self.unparsed_text.is_about_extensions) => {
                OccurrenceOutcome::AllVersions
            }
            _ if !self.has_same_spelling() => OccurrenceOutcome::Mention,
            SyntacticPosition::Item if (is_word || is_term) && !matches!(alias_kind, AliasKind::LastSegment { .. }) => {
                OccurrenceOutcome::Mention
            }
            SyntacticPosition::RegistryUrl | SyntacticPosition::Item => OccurrenceOutcome::AllVersions,
        }
    }
}

impl Matcher {
    /// Adds to `result` the first match, or else the first mention, that the free-text search has for `alias`. If that
    /// match is by name only, it also adds the first match by version.
    /// `primary_key` is the search key of the package's primary name.
    pub(super) fn match_occurrences<'a>(
        &'a self,
        ecosystem: &str,
        qualifier: &Qualifier,
        alias: &PackageAlias,
        primary_key: &Text,
        result: &mut MatchResult<'a>,
    ) {
        let versioned_files = LazyCell::new(|| self.list_files_with_versions(alias));
        let mut has_name_only_match = false;
        for (occurrence, unparsed_text) in self.list_occurrences(&alias.search_key) {
            // A table row that lists the package by id may also give its title.
            let is_listed_by_primary_name =
                alias.search_key != *primary_key && unparsed_text.entry_search_keys.contains(primary_key);
            if is_listed_by_primary_name
                || !applies_to_ecosystem(unparsed_text.ecosystem.as_deref(), ecosystem, qualifier)
            {
                continue;
            }
            let candidate = MatchCandidate { occurrence, unparsed_text, ecosystem, alias };
            let outcome = match alias.kind {
                // An article that names a scope rarely means every package in it.
                AliasKind::Scope if occurrence.is_significant() && !self.package_scopes.contains(&alias.search_key) => {
                    OccurrenceOutcome::Mention
                }
                AliasKind::Scope | AliasKind::WithoutPublisher => OccurrenceOutcome::NoMatch,
                _ => candidate.decide_outcome(),
            };
            let reason = match outcome {
                OccurrenceOutcome::PossibleMatch(reason) => reason,
                OccurrenceOutcome::QueriedName => "its name is in",
                OccurrenceOutcome::AllVersions if !versioned_files.contains(&*unparsed_text.location.file) => {
                    "its name is in"
                }
                OccurrenceOutcome::AllVersions | OccurrenceOutcome::Mention if !occurrence.is_reviewed => {
                    result.mention.get_or_insert_with(|| Mention {
                        name: alias.name.clone(),
                        search_key: alias.search_key.clone(),
                        unparsed_text,
                    });
                    continue;
                }
                _ => continue,
            };
            let is_name_only = !matches!(outcome, OccurrenceOutcome::PossibleMatch(_));
            if is_name_only && std::mem::replace(&mut has_name_only_match, true) {
                continue;
            }
            result.matches.push(AdvisoryMatch {
                confidence: MatchConfidence::Possible,
                advisory_id: unparsed_text.location.file_name(),
                entry: None,
                location: &unparsed_text.location,
                version: alias.version.clone(),
                reason: Some(format_reason(reason, unparsed_text, alias)),
                is_exact_version: candidate.match_nearby_versions().is_some(),
                is_name_only,
            });
            if !is_name_only {
                return;
            }
        }
    }

    /// Lists the files that give some version of `alias`.
    fn list_files_with_versions(&self, alias: &PackageAlias) -> HashSet<&str> {
        let is_version = |listed: &str| is_comparable_version(listed, &alias.version);
        let has_version = |(occurrence, unparsed_text): &(&NameOccurrence, &UnparsedText)| {
            let nearby = &unparsed_text.versions[occurrence.nearby_version_indexes.clone()];
            occurrence.is_versioned && nearby.iter().any(|listed| is_version(listed))
        };
        let unparsed_texts = self
            .list_occurrences(&alias.search_key)
            .filter(has_version)
            .map(|(_, unparsed_text)| &unparsed_text.location);
        let entries = self
            .list_entries(&alias.search_key)
            .filter(|entry| entry.pattern.versions.rules.iter().flat_map(VersionRule::list_versions).any(is_version));
        unparsed_texts.chain(entries.map(|entry| &entry.location)).map(|location| &*location.file).collect()
    }
}

fn format_reason(prefix: &str, unparsed_text: &UnparsedText, alias: &PackageAlias) -> String {
    let reason = match &*unparsed_text.location.file {
        "" => format!("{prefix} {:?}", unparsed_text.quote),
        _ => format!("{prefix} {}: {}", unparsed_text.location, unparsed_text.quote),
    };
    if alias.kind == AliasKind::Primary { reason } else { format!("it goes by {:?}, and {reason}", alias.name) }
}
