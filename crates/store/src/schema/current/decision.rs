//! An operator's decision, in JSON. The snapshot also stores some of these types, in postcard.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_shared::{EndpointId, Profile, RunId, Text, Time, decision};

use super::exceptions::{ExceptionRule, Resolution};
use crate::schema::{Persist, persisted};

persisted! {
    struct Decision for decision::Decision {
        decided_at as "at": Time,
        actor as "by": String,
        reason as "why": String,
        #[serde(flatten)]
        action as "action": DecisionAction,
    }
}

persisted! {
    #[serde(tag = "action")]
    enum DecisionAction for decision::DecisionAction {
        Enroll as "enroll" { device_ids as "devices": Vec<EndpointId> },
        Revoke as "revoke" { device_ids as "devices": Vec<EndpointId> },
        Import as "import" { devices as "devices": Vec<Device>, replace as "replace": bool },
        Watch as "watch" { name as "name": String, list_hash as "list": String, entry_count as "entries": usize },
        Amend as "amend" {
            name as "name": String,
            added_sources as "add": Vec<WatchlistSource>,
            removed_sources as "drop": Vec<WatchlistSource>,
        },
        Allow as "allow" { rule as "allowance": ExceptionRule },
        Note as "note" {
            watchlist_name as "list": Option<String>,
            endpoint_id as "endpoint_id": Option<EndpointId>,
            text as "text": String,
        },
        Close as "close" { watchlist_name as "list": String, uncovered_endpoint_ids as "unknown": Vec<EndpointId> },
        Unwatch as "unwatch" { name as "name": String },
        Dismiss as "dismiss" { word as "word": String, dismissal_keys as "marks": Vec<Text> },
        Resolve as "resolve" { resolutions as "machines": BTreeMap<EndpointId, Resolution> },
        Retire as "retire" { selector as "streams": StreamSelector },
        AcceptEmpty as "accept_empty" { selector as "streams": StreamSelector },
        AcceptPath as "accept_path" { endpoint_id as "endpoint_id": Option<EndpointId>, path as "path": Text },
        Rescan as "rescan" { endpoint_ids as "machines": Option<Vec<EndpointId>> },
        Void as "void" { endpoint_id as "endpoint_id": EndpointId, run_id as "run_id": RunId },
        Replay as "replay" { entries as "entries": BTreeMap<String, Vec<usize>> },
        Merge as "merge" {
            old_id as "old": EndpointId,
            new_id as "new": EndpointId,
            last_run_at as "last_run": Option<Time>,
        },
        Erase as "erase" { endpoint_ids as "ids": Vec<EndpointId>, open_row_count as "open_rows": usize },
        Erased as "erased" {},
        Undo as "undo" { decision_number as "number": u64 },
        Lost as "lost" {},
    }
}

persisted! {
    #[derive(Default)]
    #[serde(default)]
    struct Device for decision::Device {
        id as "id": EndpointId,
        hostname as "hostname": Text,
        owner as "owner": Text,
        team as "team": Text,
    }
}

persisted! {
    struct StreamSelector for decision::StreamSelector {
        endpoint_id as "endpoint_id": EndpointId,
        profile as "profile": Option<Profile>,
        uid as "uid": Option<Text>,
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum WatchlistSource {
    #[serde(rename = "files")]
    Files {
        #[serde(rename = "hash")]
        hash: String,
        #[serde(rename = "entries")]
        entry_count: usize,
    },
    #[serde(rename = "osv")]
    Osv {},
    /// Written only by format 3.
    #[serde(rename = "address")]
    LegacyUrl {
        #[serde(rename = "url")]
        url: String,
        #[serde(rename = "ecosystem")]
        ecosystem: Option<Text>,
    },
    #[serde(rename = "feed")]
    Url {
        #[serde(rename = "id")]
        id: String,
        #[serde(rename = "name")]
        name: String,
        #[serde(rename = "ecosystem")]
        ecosystem: Option<Text>,
    },
}

impl Persist for decision::WatchlistSource {
    type Schema = WatchlistSource;

    fn to_schema(&self) -> WatchlistSource {
        match self.clone() {
            Self::Files { hash, entry_count } => WatchlistSource::Files { hash, entry_count },
            Self::Osv {} => WatchlistSource::Osv {},
            Self::Url { id, name, ecosystem } => WatchlistSource::Url { id, name, ecosystem },
        }
    }

    fn from_schema(schema: WatchlistSource) -> Self {
        match schema {
            WatchlistSource::Files { hash, entry_count } => Self::Files { hash, entry_count },
            WatchlistSource::Osv {} => Self::Osv {},
            WatchlistSource::LegacyUrl { url, ecosystem } => Self::from_url(&url, ecosystem),
            WatchlistSource::Url { id, name, ecosystem } => Self::Url { id, name, ecosystem },
        }
    }
}
