//! The reasons for which a query is rejected. No message names a command or a flag: each client adds its own hints.

use std::collections::BTreeSet;

use itertools::Itertools;
use skep_advisories::{ParseWarning, SourceLocation};
use skep_shared::{EndpointId, PackageVersion, Text, Time, naming::SCANNED_ECOSYSTEMS, text::format_abbreviated_list};

const MAX_TEAMS_IN_MESSAGE: usize = 20;

pub type QueryResult<T> = Result<T, QueryError>;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("no machine is known as {name:?}")]
    UnknownEndpoint { name: String },
    #[error("several machines are known as {name:?}; give one's id: {}", .endpoint_ids.iter().join(", "))]
    AmbiguousEndpoint { name: String, endpoint_ids: BTreeSet<EndpointId> },
    #[error("{old_id} was merged into {new_id}; name that if you mean the whole machine, or undo the merge")]
    MergedEndpoint { old_id: EndpointId, new_id: EndpointId },
    #[error("no machine has a team")]
    NoTeams,
    #[error("no team is named {team:?}; the teams are {}", format_abbreviated_list(MAX_TEAMS_IN_MESSAGE, known_teams))]
    UnknownTeam { team: String, known_teams: BTreeSet<Text> },
    /// If the user gave a URL, `name` is redacted.
    #[error("no watched list is named {name:?}")]
    UnknownWatchlist { name: String },
    #[error("{name:?} is not an ecosystem; the scanner's ecosystems are {}", SCANNED_ECOSYSTEMS.join(", "))]
    UnknownEcosystem { name: String },
    /// The query has only advisory ids, and no watched list has them.
    #[error("{0}")]
    UnknownAdvisory(ParseWarning),
    /// The query names no package, so a "clear" verdict would be meaningless.
    #[error("{}", if .0.is_typed_input {
        "the query is not a package name, and contains no name that a machine has"
    } else {
        "the list has no packages, and contains no name that a machine has"
    })]
    EmptyQuery(Box<EmptyQuery>),
    #[error("the packages of {endpoint_id} are not known: {}", match as_of {
        Some(time) => format!("at {} it was retired or had no complete scan yet", time.format_to_minute()),
        None => "it is retired or has no complete scan".into(),
    })]
    NoCompleteScan { endpoint_id: EndpointId, as_of: Option<Time> },
    #[error(transparent)]
    Store(#[from] skep_store::Error),
}

/// The details that help a user to correct a query that names no package.
#[derive(Debug)]
pub struct EmptyQuery {
    pub is_typed_input: bool,
    pub parse_warnings: Vec<(SourceLocation, ParseWarning)>,
    /// Versions that machines have under a queried name, and that the query does not match.
    pub unmatched_packages: Vec<PackageVersion>,
    /// Package names that are within a short edit distance of a queried name.
    pub suggestions: Vec<Text>,
}
