//! Watched lists, their sources, and operators' notes and closures of their incidents.

use std::{collections::BTreeSet, fmt};

use itertools::Itertools;

use crate::{
    EndpointId, Text, Time,
    text::{content_hash_hex, format_count},
};

/// A watched list, and the decision that last changed it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Watchlist {
    pub decision_number: u64,
    pub updated_at: Time,
    pub updated_by: String,
    pub sources: Vec<WatchlistSource>,
}

/// One source of a watched list's entries. Every source except `Files` is a *feed*, which is downloaded periodically.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchlistSource {
    /// Uploaded files, which are stored under `hash`.
    Files { hash: String, entry_count: usize },
    /// OSV's malicious packages.
    Osv {},
    /// A list at a URL. The URL is a secret, which is stored under `id`.
    Url {
        id: String,
        /// See [`format_feed_name`].
        name: String,
        ecosystem: Option<Text>,
    },
}

/// The result of a [`super::DecisionAction::Note`].
#[derive(Clone, Debug, PartialEq)]
pub struct OperatorNote {
    pub decision_number: u64,
    pub created_at: Time,
    pub author: String,
    pub watchlist_name: Option<String>,
    pub endpoint_id: Option<EndpointId>,
    pub text: String,
}

/// The result of a [`super::DecisionAction::Close`].
#[derive(Clone, Debug, PartialEq)]
pub struct IncidentClosure {
    pub decision_number: u64,
    pub closed_at: Time,
    pub closed_by: String,
    pub reason: String,
    pub uncovered_endpoint_ids: BTreeSet<EndpointId>,
}

impl fmt::Display for OperatorNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machine = self.endpoint_id.as_ref().map(|id| format!(" on {id}")).unwrap_or_default();
        write!(
            f,
            "Note{machine} by {}, {}: {}",
            self.author,
            self.created_at.format_to_minute(),
            self.text.lines().join(" ")
        )
    }
}

impl WatchlistSource {
    /// The feed at `url`, which must be normalized.
    pub fn from_url(url: &str, ecosystem: Option<Text>) -> Self {
        let id = content_hash_hex(format!("{} {url}", ecosystem.as_deref().unwrap_or_default()).as_bytes());
        Self::Url { id, name: format_feed_name(url), ecosystem }
    }

    /// Compares two sources, ignoring the `entry_count` of files.
    pub fn is_same_source(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Files { hash, .. }, Self::Files { hash: other_hash, .. }) => hash == other_hash,
            _ => self == other,
        }
    }

    pub fn is_feed(&self) -> bool {
        !matches!(self, Self::Files { .. })
    }
}

/// The name under which the list at `url` appears in every output: its host and a hash, as in `vendor.example~1a2b3c4d`.
///
/// The hash leaves out the userinfo and the query, so exceptions that name the list survive a change of credentials.
pub fn format_feed_name(url: &str) -> String {
    let base_url = redact_url(url);
    let host = base_url.split('/').nth(2).unwrap_or_default();
    let hash = content_hash_hex(base_url.as_bytes());
    format!("{host}~{}", &hash[..8])
}

/// Returns `url` without its userinfo, query and fragment. The path remains, and may contain a token.
pub fn redact_url(url: &str) -> String {
    let (scheme, rest) = url.split(['?', '#']).next().unwrap_or(url).split_once("://").unwrap_or(("", url));
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", host.rsplit('@').next().unwrap_or(host))
}

impl fmt::Display for WatchlistSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files { entry_count, .. } => f.write_str(&format_count(*entry_count, "package")),
            Self::Osv {} => f.write_str("osv"),
            Self::Url { name, .. } => f.write_str(name),
        }
    }
}
