//! The decision state at some position of the log. A snapshot of another format is ignored, and rebuilt from the log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_shared::{EndpointId, RunId, Text, Time, decision};

use super::{
    decision::{Device, StreamSelector, WatchlistSource},
    exceptions::{ExceptionRule, Resolution},
};
use crate::{
    error::Result,
    schema::{
        Persist,
        encoding::{pack, unpack_cache},
        persisted,
    },
};

const MAGIC: &[u8] = b"skep-decided";
const FORMAT_VERSION: u32 = 4;

pub(crate) fn encode(state: &decision::DecisionState) -> Result<Vec<u8>> {
    pack(MAGIC, FORMAT_VERSION, &state.to_schema())
}

pub(crate) fn decode(key: &str, bytes: &[u8]) -> Option<decision::DecisionState> {
    unpack_cache(key, MAGIC, FORMAT_VERSION, bytes).map(Persist::from_schema)
}

/// The fields of all the sub-states, flattened. Their order is the stored layout.
#[derive(Serialize, Deserialize)]
pub(crate) struct DecisionState {
    position: u64,
    undone_numbers: Vec<u64>,
    enrollments: BTreeMap<EndpointId, Enrollment>,
    inventory: DeviceInventory,
    watchlists: BTreeMap<String, Watchlist>,
    dismissal_keys: Vec<Text>,
    reassignments: BTreeMap<EndpointId, IdentityReassignment>,
    last_reassignment_number: u64,
    overrides_by_endpoint: BTreeMap<EndpointId, Vec<StreamOverride>>,
    retired_endpoints: Vec<EndpointId>,
    reactivated_at: BTreeMap<EndpointId, Time>,
    past_owners: BTreeMap<EndpointId, Vec<PastOwner>>,
    accepted_paths: BTreeMap<Option<EndpointId>, Vec<Text>>,
    rescan_requests: BTreeMap<Option<EndpointId>, RescanRequest>,
    exceptions: Vec<Exception>,
    notes: Vec<OperatorNote>,
    closures: BTreeMap<String, IncidentClosure>,
    replayed_entries: BTreeMap<String, Vec<usize>>,
    erased_endpoints: BTreeMap<EndpointId, u64>,
}

impl Persist for decision::DecisionState {
    type Schema = DecisionState;

    fn to_schema(&self) -> DecisionState {
        DecisionState {
            position: self.position.to_schema(),
            undone_numbers: self.undone_numbers.to_schema(),
            enrollments: self.devices.enrollments.to_schema(),
            inventory: self.devices.inventory.to_schema(),
            watchlists: self.incidents.watchlists.to_schema(),
            dismissal_keys: self.incidents.dismissal_keys.to_schema(),
            reassignments: self.devices.reassignments.to_schema(),
            last_reassignment_number: self.devices.last_reassignment_number.to_schema(),
            overrides_by_endpoint: self.streams.overrides_by_endpoint.to_schema(),
            retired_endpoints: self.devices.retired_endpoints.to_schema(),
            reactivated_at: self.devices.reactivated_at.to_schema(),
            past_owners: self.devices.past_owners.to_schema(),
            accepted_paths: self.coverage.accepted_paths.to_schema(),
            rescan_requests: self.coverage.rescan_requests.to_schema(),
            exceptions: self.incidents.exceptions.to_schema(),
            notes: self.incidents.notes.to_schema(),
            closures: self.incidents.closures.to_schema(),
            replayed_entries: self.replayed_entries.to_schema(),
            erased_endpoints: self.devices.erased_endpoints.to_schema(),
        }
    }

    fn from_schema(schema: DecisionState) -> Self {
        Self {
            position: Persist::from_schema(schema.position),
            undone_numbers: Persist::from_schema(schema.undone_numbers),
            devices: decision::DeviceState {
                enrollments: Persist::from_schema(schema.enrollments),
                inventory: Persist::from_schema(schema.inventory),
                reassignments: Persist::from_schema(schema.reassignments),
                last_reassignment_number: Persist::from_schema(schema.last_reassignment_number),
                retired_endpoints: Persist::from_schema(schema.retired_endpoints),
                reactivated_at: Persist::from_schema(schema.reactivated_at),
                past_owners: Persist::from_schema(schema.past_owners),
                erased_endpoints: Persist::from_schema(schema.erased_endpoints),
            },
            incidents: decision::IncidentState {
                watchlists: Persist::from_schema(schema.watchlists),
                dismissal_keys: Persist::from_schema(schema.dismissal_keys),
                exceptions: Persist::from_schema(schema.exceptions),
                notes: Persist::from_schema(schema.notes),
                closures: Persist::from_schema(schema.closures),
            },
            streams: decision::StreamOverrideState {
                overrides_by_endpoint: Persist::from_schema(schema.overrides_by_endpoint),
            },
            coverage: decision::CoverageState {
                accepted_paths: Persist::from_schema(schema.accepted_paths),
                rescan_requests: Persist::from_schema(schema.rescan_requests),
            },
            replayed_entries: Persist::from_schema(schema.replayed_entries),
        }
    }
}

persisted! {
    struct Enrollment for decision::Enrollment {
        generation as "generation": u64,
        is_revoked as "is_revoked": bool,
        enroll_decision_number as "enrolled": u64,
    }
}

persisted! {
    struct PastOwner for decision::PastOwner {
        ended_at as "until": Time,
        owner as "owner": Text,
        team as "team": Text,
    }
}

persisted! {
    struct RescanRequest for decision::RescanRequest {
        decision_number as "number": u64,
        requested_at as "at": Time,
    }
}

persisted! {
    struct Watchlist for decision::Watchlist {
        decision_number as "number": u64,
        updated_at as "at": Time,
        updated_by as "by": String,
        sources as "parts": Vec<WatchlistSource>,
    }
}

persisted! {
    struct OperatorNote for decision::OperatorNote {
        decision_number as "number": u64,
        created_at as "at": Time,
        author as "by": String,
        watchlist_name as "list": Option<String>,
        endpoint_id as "endpoint_id": Option<EndpointId>,
        text as "text": String,
    }
}

persisted! {
    struct IncidentClosure for decision::IncidentClosure {
        decision_number as "number": u64,
        closed_at as "at": Time,
        closed_by as "by": String,
        reason as "why": String,
        uncovered_endpoint_ids as "unknown": Vec<EndpointId>,
    }
}

persisted! {
    struct Exception for decision::Exception {
        decision_number as "number": u64,
        created_at as "at": Time,
        reason as "why": String,
        rule as "allowance": ExceptionRule,
    }
}

persisted! {
    struct IdentityReassignment for decision::IdentityReassignment {
        decision_number as "number": u64,
        device_ids as "devices": Vec<EndpointId>,
    }
}

persisted! {
    enum StreamOverride for decision::StreamOverride {
        Void as "void" { run_id as "run_id": RunId },
        AcceptEmpty as "accept_empty" { selector as "streams": StreamSelector },
        Retire as "retire" { selector as "streams": StreamSelector, retired_at as "at": Time },
        Resolve as "resolve" { resolution as "resolution": Resolution },
    }
}

/// Each device with its host ids, and the merged ids.
pub(crate) type DeviceInventory = (Vec<(Device, Vec<EndpointId>)>, BTreeMap<EndpointId, EndpointId>);

impl Persist for decision::DeviceInventory {
    type Schema = DeviceInventory;

    fn to_schema(&self) -> DeviceInventory {
        (self.entries().map(Persist::to_schema).collect(), self.merged_ids.clone())
    }

    fn from_schema((devices, merged_ids): DeviceInventory) -> Self {
        let mut inventory: Self = devices.into_iter().map(<(decision::Device, _)>::from_schema).collect();
        inventory.merged_ids = merged_ids;
        inventory
    }
}
