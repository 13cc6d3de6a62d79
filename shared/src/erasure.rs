//! Erasure of a machine: the identifiers that refer to it, and their redaction from text, decisions and alerts.
//!
//! Redaction preserves everything that concerns other machines.

use std::{collections::BTreeSet, ops::Range};

use itertools::Itertools;

use crate::{
    EndpointId, RunId, Text, Time,
    alert::Alert,
    decision::{AllowedPackage, Decision, DecisionAction, ExceptionRule, hash_erased_id},
    naming::NameIndexEntry,
    path,
};

const ERASED_PLACEHOLDER: &str = "[erased]";

/// An erasure in progress. It is stored before anything is deleted, because the identifiers cannot be recomputed
/// afterwards.
#[derive(Clone, Debug)]
pub struct PendingErasure {
    pub identifiers: ErasureIdentifiers,
    /// The entries of the name index that refer to the machine's packages.
    pub name_index_entries: BTreeSet<NameIndexEntry>,
    /// The number of the last decision before the erasure.
    pub previous_decision_number: u64,
    pub requested_at: Time,
    pub actor: String,
    pub reason: String,
    pub open_row_count: usize,
}

#[derive(Clone, Debug, Default)]
pub struct ErasureIdentifiers {
    /// Every id under which the machine was imported or has reported.
    pub endpoint_ids: BTreeSet<EndpointId>,
    pub run_ids: BTreeSet<RunId>,
    /// The machine's hostnames, owners and accounts, except those that another machine shares.
    pub hostnames: BTreeSet<Text>,
    pub person_names: BTreeSet<Text>,
    /// Names of other machines that contain one of this machine's names. They are not redacted.
    pub protected_names: BTreeSet<Text>,
    /// The ecosystem and normalized name of each package that an exception names and no other machine has had.
    pub packages: BTreeSet<(Text, Text)>,
}

impl PendingErasure {
    /// Returns the decision that records the erasure. Host ids are included only if the machine has no other id.
    pub fn to_decision(&self) -> Decision {
        let ErasureIdentifiers { endpoint_ids, hostnames, person_names, .. } = &self.identifiers;
        let is_personal = |id: &EndpointId| {
            id.starts_with("host:")
                || hostnames.iter().chain(person_names).any(|word| id.to_lowercase().contains(&*word.to_lowercase()))
        };
        let endpoint_ids = endpoint_ids.iter().min_set_by_key(|id| id.starts_with("host:"));
        let endpoint_ids =
            endpoint_ids.into_iter().map(|id| if is_personal(id) { hash_erased_id(id) } else { id.clone() }).collect();
        let action = DecisionAction::Erase { endpoint_ids, open_row_count: self.open_row_count };
        Decision {
            decided_at: self.requested_at,
            actor: self.actor.clone(),
            reason: self.identifiers.redact_text(&self.reason),
            action,
        }
    }
}

impl ErasureIdentifiers {
    /// Replaces each of the machine's hostnames, person names and package names in `text`, ignoring case.
    pub fn redact_text(&self, text: &str) -> String {
        let package_names = self.packages.iter().map(|(_, name)| name);
        self.redact_words(text, self.hostnames.iter().chain(&self.person_names).chain(package_names).map(Text::as_str))
    }

    /// Returns whether `line` declares this machine as its sender, or `None` if it declares no sender.
    pub fn matches_declared_sender(&self, line: &str) -> Option<bool> {
        let sender = extract_json_field(line, "device_id").or_else(|| extract_json_field(line, "hostname"))?;
        Some(
            self.endpoint_names()
                .any(|name| to_lowercase_preserving_offsets(name) == to_lowercase_preserving_offsets(sender)),
        )
    }

    /// Returns `true` if `line`, which may be malformed, came from this machine. `source` is the name of the line's
    /// file.
    pub fn is_sender_of(&self, line: &str, source: &str) -> bool {
        if let Some(is_match) = self.matches_declared_sender(line) {
            return is_match;
        }
        let email_addresses = self.person_names.iter().map(Text::as_str).filter(|name| name.contains('@'));
        let has_run_id_or_email =
            || self.redact_words(line, self.run_ids.iter().map(|id| &**id).chain(email_addresses)) != line;
        // An account may have a common name such as `node`, so it matches only in a home directory or as a `username`.
        let has_home_under = |parent: &str| {
            self.person_names
                .iter()
                .any(|name| self.redact_words(line, [&*format!("{parent}/{name}")].into_iter()) != line)
        };
        let has_username = || {
            extract_json_field(line, "username").is_some_and(|name| self.person_names.contains(&*name.to_lowercase()))
        };
        let starts_with_endpoint_name =
            |component: &str| self.redact_words(component, self.endpoint_names()).starts_with(ERASED_PLACEHOLDER);
        has_run_id_or_email()
            || has_home_under("home")
            || has_home_under("users")
            || has_username()
            || source.split('/').any(starts_with_endpoint_name)
    }

    fn endpoint_names(&self) -> impl Iterator<Item = &str> {
        self.endpoint_ids.iter().map(|id| &**id).chain(self.hostnames.iter().map(Text::as_str))
    }

    fn redact_words<'a>(&self, text: &str, words: impl Iterator<Item = &'a str>) -> String {
        let lowercase_text = to_lowercase_preserving_offsets(text);
        let find_ranges = |word: &str| find_word_ranges(&lowercase_text, word);
        let mut ranges: Vec<_> = words.filter(|word| !word.is_empty()).flat_map(find_ranges).collect();
        if !ranges.is_empty() {
            let protected_ranges: Vec<_> = self.protected_names.iter().flat_map(|name| find_ranges(name)).collect();
            ranges.retain(|range| {
                !protected_ranges.iter().any(|protected| protected.start <= range.start && range.end <= protected.end)
            });
        }
        ranges.sort_by_key(|range| range.start);
        let mut redacted = String::new();
        let mut offset = 0;
        for range in ranges {
            // Overlapping matches share one placeholder.
            if range.start >= offset {
                redacted.extend([&text[offset..range.start], ERASED_PLACEHOLDER]);
            }
            offset = offset.max(range.end);
        }
        redacted + &text[offset..]
    }

    /// Removes this machine from a decision. A decision that applied to no other machine becomes
    /// [`DecisionAction::Erased`].
    pub fn redact_decision(&self, Decision { decided_at, actor, reason, mut action }: Decision) -> Decision {
        let is_other = |id: &EndpointId| !self.endpoint_ids.contains(id);
        let is_exclusive = match &mut action {
            DecisionAction::Enroll { device_ids } | DecisionAction::Revoke { device_ids } => {
                device_ids.retain(is_other);
                device_ids.is_empty()
            }
            DecisionAction::Import { devices, replace } => {
                devices.retain(|device| is_other(&device.id));
                devices.is_empty() && !*replace
            }
            DecisionAction::Resolve { resolutions } => {
                resolutions.retain(|id, _| is_other(id));
                resolutions.is_empty()
            }
            DecisionAction::Rescan { endpoint_ids: Some(endpoint_ids) } => {
                endpoint_ids.retain(is_other);
                endpoint_ids.is_empty()
            }
            DecisionAction::Close { uncovered_endpoint_ids, .. } => {
                uncovered_endpoint_ids.retain(is_other);
                false
            }
            DecisionAction::Note { endpoint_id, text, .. } => {
                *text = self.redact_text(text);
                !endpoint_id.iter().all(is_other)
            }
            DecisionAction::Allow { rule } => {
                if let Some(path) = &mut rule.path
                    && path::find_home_username(path)
                        .is_some_and(|name| self.person_names.contains(&*name.to_lowercase()))
                {
                    *path = ERASED_PLACEHOLDER.into();
                }
                self.remove_packages(rule);
                rule.allowed_packages.is_empty() || !rule.endpoint_id.iter().all(is_other)
            }
            DecisionAction::AcceptPath { endpoint_id, .. } => !endpoint_id.iter().all(is_other),
            DecisionAction::Retire { selector } | DecisionAction::AcceptEmpty { selector } => {
                !is_other(&selector.endpoint_id)
            }
            DecisionAction::Void { endpoint_id, .. } => !is_other(endpoint_id),
            DecisionAction::Merge { old_id, new_id, .. } => !is_other(old_id) || !is_other(new_id),
            DecisionAction::Rescan { endpoint_ids: None }
            | DecisionAction::Watch { .. }
            | DecisionAction::Amend { .. }
            | DecisionAction::Unwatch { .. }
            | DecisionAction::Dismiss { .. }
            | DecisionAction::Replay { .. }
            | DecisionAction::Undo { .. }
            | DecisionAction::Erase { .. }
            | DecisionAction::Erased {}
            | DecisionAction::Lost {} => false,
        };
        if is_exclusive {
            Decision { decided_at, actor, reason: String::new(), action: DecisionAction::Erased {} }
        } else {
            Decision { decided_at, actor, reason: self.redact_text(&reason), action }
        }
    }

    /// Removes [`Self::packages`] from an exception, which may cover others too.
    fn remove_packages(&self, rule: &mut ExceptionRule) {
        let is_erased = |allowed: &AllowedPackage| {
            self.packages.contains(&(allowed.package.ecosystem.clone(), allowed.package.name.clone()))
        };
        let erased: Vec<AllowedPackage> = rule.allowed_packages.extract_if(.., is_erased).collect();
        let is_still_allowed = |name: &Text| rule.allowed_packages.iter().any(|allowed| allowed.package.name == name);
        for name in erased.iter().map(|allowed| &allowed.package.name).filter(|name| !is_still_allowed(name)) {
            // An entry of a list that has no ids is recorded as `ecosystem:name@versions`.
            let entry = format!("{name}@");
            rule.advisory_keys.retain(|advisory| {
                let advisory = advisory.to_lowercase();
                !advisory.starts_with(&entry) && !advisory.contains(&format!(":{entry}"))
            });
        }
    }

    /// Removes this machine from `alert`. Returns `None` if the alert concerned no other machine. Counts in the text
    /// are not updated.
    pub fn redact_alert(&self, mut alert: Alert) -> Option<Alert> {
        // This matches the output of `AlertEvent::format_endpoint`.
        let names_endpoint = |line: &str| self.endpoint_ids.iter().any(|id| line.contains(&format!("({id}, ")));
        let had_events = !alert.events.is_empty();
        if had_events && !alert.events.iter().any(|event| self.endpoint_ids.contains(&event.endpoint_id)) {
            return Some(alert);
        }
        alert.events.retain(|event| !self.endpoint_ids.contains(&event.endpoint_id));
        alert.lines.retain(|line| !names_endpoint(line));
        if alert.events.is_empty() && (had_events || names_endpoint(&alert.headline)) {
            return None;
        }
        // In an alert with events, the remaining lines describe other machines.
        if !had_events {
            for line in &mut alert.lines {
                *line = self.redact_text(line);
            }
        }
        alert.headline = self.redact_text(&alert.headline);
        Some(alert)
    }
}

/// Returns the string value of `field` in `line`, which is JSON that may be truncated or quoted inside other JSON.
fn extract_json_field<'a>(line: &'a str, field: &str) -> Option<&'a str> {
    let (_, after_name) = line.split_once(field)?;
    let (value, _) = after_name.trim_start_matches(['\\', '"', ':', ' ']).split_once(['\\', '"'])?;
    (!value.is_empty() && !value.starts_with([',', '}'])).then_some(value)
}

/// Converts `text` to lower case, except for characters whose UTF-8 length would change.
fn to_lowercase_preserving_offsets(text: &str) -> String {
    text.chars()
        .map(|character| {
            character
                .to_lowercase()
                .next()
                .filter(|lower| lower.len_utf8() == character.len_utf8())
                .unwrap_or(character)
        })
        .collect()
}

/// Returns the byte ranges at which `word` occurs in `lowercase_text`, ignoring case, and is not part of a longer word.
fn find_word_ranges(lowercase_text: &str, word: &str) -> Vec<Range<usize>> {
    let word = to_lowercase_preserving_offsets(word);
    let is_separate_word = |range: &Range<usize>| {
        !lowercase_text[..range.start].ends_with(char::is_alphanumeric)
            && !lowercase_text[range.end..].starts_with(char::is_alphanumeric)
    };
    lowercase_text.match_indices(&word).map(|(start, _)| start..start + word.len()).filter(is_separate_word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_identifiers() -> ErasureIdentifiers {
        ErasureIdentifiers {
            endpoint_ids: ["DEV-1".into()].into(),
            run_ids: ["run-7".into()].into(),
            hostnames: ["laptop-1".into()].into(),
            person_names: ["ana".into(), "ana@example.com".into(), "émile".into()].into(),
            packages: BTreeSet::new(),
            protected_names: ["laptop-1-b".into()].into(),
        }
    }

    #[test]
    fn only_entire_unprotected_words_are_redacted() {
        assert_eq!(
            create_identifiers().redact_text("Ana@example.com's LAPTOP-1.local, not laptop-10, laptop-1-b or a banana"),
            "[erased]'s [erased].local, not laptop-10, laptop-1-b or a banana"
        );
    }

    #[test]
    fn redaction_ignores_case_in_any_script() {
        assert_eq!(create_identifiers().redact_text("İ Émile"), "İ [erased]");
    }

    #[test]
    fn malformed_line_matches_unless_it_declares_another_sender() {
        for (line, source, expected) in [
            (r#"{"endpoint": {"hostname":"x","device_id": "DEV-1"}, "na"#, "a", true),
            (r#"{\"device_id\":\"\",\"hostname\":\"laptop-1\""#, "a", true),
            (r#"{"run_id":"run-7","endpoint":{"hostname":"lapt"#, "a", true),
            ("/home/ana/code", "a", true),
            ("rubbish", "in/laptop-1-2027.ndjson", true),
            (r#"{"device_id":"DEV-10","name":"ana""#, "laptop-1", false),
            ("/home/bo/node_modules/ana/package.json", "nightly-laptop-1.log", false),
            ("rubbish", "laptop-1-b.ndjson", false),
        ] {
            assert_eq!(create_identifiers().is_sender_of(line, source), expected, "{line}");
        }
    }
}
