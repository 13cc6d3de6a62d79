//! The content and text of an alert. Each line is truncated and escaped, because it may quote untrusted input.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use serde::Serialize;

use super::Advisory;
use crate::{
    EndpointId, PackageVersion, State, Text, Time,
    record::EvidenceKind,
    text::{content_hash_hex, escape_unprintable, format_count, redact_credentials, truncate_with_hash},
};

/// The maximum number of lines that an alert lists, and of advisories that it describes. Further lines are only
/// counted.
const MAX_LINES: usize = 20;

const MAX_ADVISORIES: usize = 5;

const MAX_LINE_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    /// Deterministic: raising the same alert again produces the same id.
    pub id: String,
    pub kind: AlertKind,
    /// `headline` and `lines` are the human-readable text.
    pub headline: String,
    pub lines: Vec<String>,
    /// The machine-readable content. Unlike `lines`, it is never truncated.
    pub events: Vec<AlertEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum AlertKind {
    /// A scan has found a listed package. Only alerts of this kind are batched.
    Scan,
    /// A new or changed list or feed matches existing evidence.
    List,
    /// An advisory has been withdrawn or corrected.
    Withdrawn,
    /// An exception has expired or been undone.
    ExceptionEnded,
    /// Any other decision, or its undoing, has opened a row.
    Decision,
    /// Machines have stopped reporting.
    Silent,
    /// A notice about skep itself.
    Notice,
}

/// One machine and, unless the alert is [`AlertKind::Silent`], one package.
#[derive(Clone, Debug, PartialEq)]
pub struct AlertEvent {
    pub endpoint_id: EndpointId,
    pub hostname: Text,
    pub owner: String,
    pub team: Text,
    pub package_match: Option<AlertMatch>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AlertMatch {
    pub package: PackageVersion,
    pub state: State,
    /// `exact`, `pinned` or `possible`.
    pub match_kind: Text,
    pub evidence: Vec<EvidenceKind>,
    pub paths: Vec<Text>,
    pub first_seen: Time,
    pub last_seen: Time,
    pub advisories: Vec<Arc<Advisory>>,
    /// The matching watched lists. It may be empty for a scanner's finding.
    pub watchlist_names: Vec<String>,
}

impl Alert {
    /// Creates an alert whose id is the hash of `id_fields`, which must identify it uniquely.
    pub fn new(
        kind: AlertKind,
        id_fields: &impl Serialize,
        headline: &str,
        lines: impl ExactSizeIterator<Item = String>,
        events: Vec<AlertEvent>,
    ) -> Self {
        let sanitize = |line: &str| escape_unprintable(&truncate_with_hash(line, MAX_LINE_BYTES)).into_owned();
        let omitted_count = lines.len().saturating_sub(MAX_LINES);
        let omitted_line = (omitted_count > 0)
            .then(|| format!("and {omitted_count} more, which `skep exposure --watch` or `skep endpoints` lists"));
        let advisories =
            events.iter().flat_map(|event| &event.package_match).flat_map(|package_match| &package_match.advisories);
        let advisory_lines = advisories
            .unique_by(|advisory| &advisory.id)
            .filter_map(|advisory| advisory.format_summary_line())
            .take(MAX_ADVISORIES);
        Self {
            id: content_hash_hex(serde_json::json!(id_fields).to_string().as_bytes()),
            kind,
            headline: sanitize(headline),
            lines: lines
                .take(MAX_LINES)
                .chain(omitted_line)
                .chain(advisory_lines)
                .map(|line| sanitize(&line))
                .collect(),
            events,
        }
    }

    /// Creates an alert with one line for each of `events`.
    pub fn from_events(kind: AlertKind, id_fields: &impl Serialize, headline: &str, events: Vec<AlertEvent>) -> Self {
        // The first event of each package is listed first, so that truncating the list hides no package.
        let mut listed_packages = BTreeSet::new();
        let (first_events, other_events): (Vec<_>, Vec<_>) = events.iter().partition(|event| {
            listed_packages.insert(event.package_match.as_ref().map(|package_match| &package_match.package))
        });
        let lines = first_events.into_iter().chain(other_events).map(AlertEvent::format_line).collect_vec();
        Self::new(kind, id_fields, headline, lines.into_iter(), events)
    }

    pub fn new_notice(id_fields: &impl Serialize, headline: &str, line: Option<String>) -> Self {
        Self::new(AlertKind::Notice, id_fields, headline, line.into_iter(), Vec::new())
    }

    /// Merges scan `alerts` into one alert.
    pub fn merge_scan_alerts(alerts: &[&Self]) -> Self {
        if let [only] = alerts {
            return (*only).clone();
        }
        let events = alerts.iter().flat_map(|alert| &alert.events).cloned().collect_vec();
        let machine_count = events.iter().map(|event| &event.endpoint_id).unique().count();
        let package_count = events
            .iter()
            .flat_map(|event| &event.package_match)
            .map(|package_match| &package_match.package)
            .unique()
            .count();
        let headline = format!(
            "Scans have found {} on {}",
            format_count(package_count, "listed package"),
            format_count(machine_count, "machine")
        );
        Self::from_events(AlertKind::Scan, &alerts.iter().map(|alert| &alert.id).collect_vec(), &headline, events)
    }

    /// Alerts that release 0.3.0 stored may quote a URL with a credential.
    pub fn redact_credentials(mut self) -> Self {
        for text in self.lines.iter_mut().chain([&mut self.headline]) {
            *text = redact_credentials(text).into_owned();
        }
        self
    }

    /// Formats the alert as plain text.
    pub fn format_text(&self) -> String {
        let lines = self.lines.iter().map(|line| format!("- {line}")).join("\n");
        format!("{}\n{lines}\nAlert {}", self.headline, self.id)
    }
}

impl AlertEvent {
    pub fn format_endpoint(&self) -> String {
        format!("{} ({}, {})", self.hostname, self.endpoint_id, self.owner)
    }

    fn format_line(&self) -> String {
        let Some(AlertMatch { package, state, match_kind, evidence, advisories, .. }) = &self.package_match else {
            return self.format_endpoint();
        };
        let certainty_suffix = if match_kind == "possible" { ", possible match" } else { "" };
        let cache_suffix = if evidence.first() == Some(&EvidenceKind::Cached) { ", cached" } else { "" };
        let ids = advisories.iter().take(MAX_ADVISORIES).map(|advisory| &advisory.id).join(", ");
        format!("{}: {package} ({state}{certainty_suffix}{cache_suffix}), by {ids}", self.format_endpoint())
    }
}
