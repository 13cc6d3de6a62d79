//! The errors of operator actions. Messages name values and no command or flag, except those of `Store` and
//! `ResultNotClear`, which quote the store's repair hints and the result's warnings.

use std::collections::BTreeSet;

use skep_advisories::{ListParseError, PatternError, matching::exceptions::EXACT_VERSION_REASON};
use skep_query::QueryError;
use skep_shared::{
    EndpointId, Text, Time,
    text::{format_abbreviated_list, format_count},
};
use skep_store::traits::alert_sender::DeliveryError;

pub type Result<T, E = ActionError> = std::result::Result<T, E>;

/// Why an action failed. [`Self::is_rejection`] distinguishes an invalid request from a failure of the store.
#[derive(Debug, thiserror::Error)]
pub enum ActionError {
    #[error(transparent)]
    Store(#[from] skep_store::Error),
    #[error(transparent)]
    Query(QueryError),
    #[error("the reason is empty")]
    EmptyReason(ReasonPurpose),
    #[error(transparent)]
    InvalidName(#[from] InvalidName),

    // Decisions.
    #[error("there is no decision {number}")]
    DecisionNotFound { number: u64 },
    #[error("decision {number} is an undo, and an undo cannot be undone; make the first decision again")]
    UndoOfUndo { number: u64 },
    #[error("decision {number} is part of an erasure, and erased data cannot be restored")]
    UndoOfErasure { number: u64 },
    #[error("decision {number} has been undone already")]
    AlreadyUndone { number: u64 },

    // Devices.
    #[error("{text:?} is a placeholder, not a device id")]
    PlaceholderDeviceId { text: String },
    #[error("{text:?} cannot be a device id")]
    InvalidDeviceId { text: String },
    #[error("{device_id} was never enrolled, so nothing was revoked; ids are case-sensitive")]
    DeviceNotEnrolled { device_id: EndpointId },
    #[error("both name {endpoint_id}, so there is nothing to merge")]
    MergeIntoSelf { endpoint_id: EndpointId },

    // Streams and runs.
    #[error("{endpoint_id} has no such stream")]
    StreamNotFound { endpoint_id: EndpointId },
    #[error("no run id starts with {prefix:?}")]
    RunNotFound { prefix: String },
    #[error("several run ids start with {prefix:?}")]
    AmbiguousRun { prefix: String },
    #[error("{path} would accept everything; name the directory or file")]
    PathTooBroad { path: Text },
    #[error("{path} is a path of one machine")]
    PathRequiresEndpoint { path: Text },

    // Watched lists.
    #[error(transparent)]
    InvalidList(#[from] ListParseError),
    #[error("the list has nothing called {term:?} that can be dismissed")]
    NothingToDismiss { term: String },
    #[error("the list has no unreviewed mentions")]
    NoUnreviewedMentions,
    #[error("the stack follows osv by itself")]
    DefaultFeedNotRemovable,

    // Exceptions.
    #[error(transparent)]
    InvalidPattern(#[from] PatternError),
    #[error("{spec:?} is not one package; write name, ecosystem:name@version or @scope/*")]
    NotOnePackage { spec: String },
    #[error("{path:?} must be an absolute path as a row shows it, or start with ~/")]
    RelativeExceptionPath { path: String },
    #[error("the expiry time is in the past")]
    ExpiryInPast { expires_at: Time },
    #[error("an advisory id is empty")]
    EmptyAdvisoryId,
    #[error(
        "no scan has reported {spec} there, and an exception is only for what machines have had{}",
        format_similar_packages(.similar_packages)
    )]
    PackageNotObserved { spec: String, similar_packages: Vec<String> },
    #[error("no watched list matches {spec}, and an exception never covers an advisory that comes later")]
    NoMatchingAdvisory { spec: String },
    #[error("{EXACT_VERSION_REASON}")]
    OnlyListedVersions,

    // Notes and incidents.
    #[error("the note is empty")]
    EmptyNote,
    #[error("a note may have at most {max_bytes} bytes")]
    NoteTooLong { max_bytes: usize },
    #[error("the note has no subject")]
    NoteWithoutSubject,
    #[error("{watchlist_name} is closed already, by decision {decision_number}")]
    AlreadyClosed { watchlist_name: String, decision_number: u64 },
    #[error(
        "rows are still open on {}: {}",
        format_count(.endpoint_ids.len(), "machine"),
        format_abbreviated_list(8, .endpoint_ids)
    )]
    RowsStillOpen { endpoint_ids: Vec<EndpointId> },
    /// `explanation` is the summary of the exposure result, followed by its warnings.
    #[error("{}", .explanation.join(" "))]
    ResultNotClear { explanation: Vec<String> },
    #[error(
        "{} not covered: {}",
        format_count(.endpoint_ids.len(), "machine"),
        format_abbreviated_list(20, .endpoint_ids)
    )]
    UncoveredEndpoints { endpoint_ids: BTreeSet<EndpointId> },

    // Erasure.
    #[error("the machine's name is empty")]
    EmptyEndpointName,
    #[error("the scans of {host_id} may be this machine's or another's; first merge them into one, or erase them")]
    AmbiguousHostScans { host_id: EndpointId },
    #[error("no machine is known as {endpoint_id}, and nothing that is stored names it")]
    NothingToErase { endpoint_id: EndpointId },

    // Alert destinations.
    #[error("no destination is called {name:?}")]
    DestinationNotFound { name: String },
    #[error("{name} is the name of a stack's SNS topic, whose subscriptions are managed in AWS")]
    ReservedDestinationName { name: String },
    /// The URL is a secret, so the error omits it.
    #[error("the URL must start with https:// or http://")]
    InvalidWebhookUrl,
    #[error("cannot send a test message to {name}, which has been saved anyway")]
    TestMessageFailed { name: String, source: DeliveryError },
}

impl ActionError {
    /// Returns `true` if the request was invalid, and `false` if the store or a remote service failed.
    pub fn is_rejection(&self) -> bool {
        match self {
            Self::Store(error) => matches!(error, skep_store::Error::InvalidRequest(_)),
            Self::TestMessageFailed { .. } => false,
            _ => true,
        }
    }
}

impl From<QueryError> for ActionError {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Store(error) => Self::Store(error),
            rejection => Self::Query(rejection),
        }
    }
}

/// An action that requires a reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReasonPurpose {
    Allow,
    Close,
    Erase,
    Resolve,
}

impl ReasonPurpose {
    /// Fails with [`ActionError::EmptyReason`] if `reason` is blank.
    pub(crate) fn validate_reason(self, reason: &str) -> Result<()> {
        if reason.trim().is_empty() {
            return Err(ActionError::EmptyReason(self));
        }
        Ok(())
    }
}

/// Why a name cannot be given to a watched list or an alert destination.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidName {
    #[error("the name is empty")]
    Empty,
    /// The URL may be a secret, so the error omits it.
    #[error("a name comes first, and it cannot be a URL")]
    Url,
    #[error("the name {name:?} starts or ends with a space")]
    SurroundingWhitespace { name: String },
    #[error("a name may have at most {max_bytes} bytes, and no control characters")]
    TooLongOrUnprintable { max_bytes: usize },
}

fn format_similar_packages(packages: &[String]) -> String {
    if packages.is_empty() {
        return String::new();
    }
    format!("; only possibly the same: {}", format_abbreviated_list(8, packages))
}
