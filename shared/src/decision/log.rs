//! The entries of the decision log. Decisions are numbered consecutively from 1.

use std::collections::{BTreeMap, BTreeSet};

use super::{Device, ExceptionRule, Resolution, StreamSelector, WatchlistSource};
use crate::{EndpointId, RunId, Text, Time, text::content_hash_hex};

/// An entry of the decision log.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub decided_at: Time,
    pub actor: String,
    pub reason: String,
    pub action: DecisionAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DecisionAction {
    /// The devices have credentials, and are expected to report.
    Enroll {
        device_ids: Vec<EndpointId>,
    },
    /// Invalidates the devices' current credentials. Enrolling a device again does not restore them.
    Revoke {
        device_ids: Vec<EndpointId>,
    },
    /// Adds `devices` to the device inventory or, if `replace` is set, replaces the inventory.
    Import {
        devices: Vec<Device>,
        replace: bool,
    },
    /// Recorded by release 0.2.0: the files with `list_hash` replace all sources of the watched list `name`.
    Watch {
        name: String,
        list_hash: String,
        entry_count: usize,
    },
    /// Adds and removes sources of the watched list `name`, and creates the list if necessary.
    Amend {
        name: String,
        added_sources: Vec<WatchlistSource>,
        removed_sources: Vec<WatchlistSource>,
    },
    Allow {
        rule: ExceptionRule,
    },
    /// An operator's note on a watched list, on a machine, or on a machine within that list's incident.
    Note {
        watchlist_name: Option<String>,
        endpoint_id: Option<EndpointId>,
        text: String,
    },
    /// Closes the incident of a watched list, although the machines in `uncovered_endpoint_ids` are not covered.
    Close {
        watchlist_name: String,
        uncovered_endpoint_ids: BTreeSet<EndpointId>,
    },
    Unwatch {
        name: String,
    },
    /// Declares that `word` does not refer to a package in certain lines of a list. Each key identifies one line.
    Dismiss {
        word: String,
        dismissal_keys: BTreeSet<Text>,
    },
    /// Marks package versions as remediated, for each machine.
    Resolve {
        resolutions: BTreeMap<EndpointId, Resolution>,
    },
    /// Removes the selected streams from current state and coverage until they report again.
    Retire {
        selector: StreamSelector,
    },
    /// An empty run of the selected streams counts as complete.
    AcceptEmpty {
        selector: StreamSelector,
    },
    /// An unreadable `path` is not a coverage gap on `endpoint_id` or, if that is `None`, on any machine. A `path` that
    /// starts with `~/` applies to every home directory.
    AcceptPath {
        endpoint_id: Option<EndpointId>,
        path: Text,
    },
    /// Requests a new scan from `endpoint_ids` or, if that is `None`, from every machine.
    Rescan {
        endpoint_ids: Option<BTreeSet<EndpointId>>,
    },
    Void {
        endpoint_id: EndpointId,
        run_id: RunId,
    },
    /// Records the indexes of the entries of each quarantine file that have been replayed into raw storage.
    Replay {
        entries: BTreeMap<String, BTreeSet<usize>>,
    },
    /// Declares that `old_id` and `new_id` are one machine, which is identified by `new_id` from now on.
    Merge {
        old_id: EndpointId,
        new_id: EndpointId,
        /// The time of the machine's last run under `old_id`.
        last_run_at: Option<Time>,
    },
    /// Records that all data of a machine was removed, and invalidates its credentials.
    Erase {
        /// The machine's ids. An id that names a host or a person is hashed with [`hash_erased_id`].
        endpoint_ids: Vec<EndpointId>,
        open_row_count: usize,
    },
    /// Replaces a decision that applied only to an erased machine.
    Erased {},
    /// Cancels the decision `decision_number`, as if it had never been made.
    Undo {
        decision_number: u64,
    },
    /// Replaces a decision that is missing from the log, and that an operator has chosen not to recover.
    Lost {},
}

impl DecisionAction {
    /// Returns the machines for which the action adds a [`super::StreamOverride`].
    pub fn list_overridden_endpoints(&self) -> Vec<&EndpointId> {
        match self {
            Self::Resolve { resolutions } => resolutions.keys().collect(),
            Self::Retire { selector } | Self::AcceptEmpty { selector } => vec![&selector.endpoint_id],
            Self::Void { endpoint_id, .. } => vec![endpoint_id],
            _ => Vec::new(),
        }
    }
}

/// Returns the pseudonym that is stored instead of an `id` that must be erased.
pub fn hash_erased_id(id: &EndpointId) -> EndpointId {
    format!("erased:{}", &content_hash_hex(id.as_bytes())[..16]).as_str().into()
}
