//! An erasure that is in progress, in JSON.

use skep_shared::{EndpointId, RunId, Text, Time, erasure, naming};

use crate::schema::persisted;

persisted! {
    struct PendingErasure for erasure::PendingErasure {
        identifiers as "traces": ErasureIdentifiers,
        name_index_entries as "names": Vec<NameIndexEntry>,
        previous_decision_number as "after": u64,
        requested_at as "at": Time,
        actor as "by": String,
        reason as "why": String,
        open_row_count as "open_rows": usize,
    }
}

persisted! {
    struct ErasureIdentifiers for erasure::ErasureIdentifiers {
        endpoint_ids as "ids": Vec<EndpointId>,
        run_ids as "runs": Vec<RunId>,
        hostnames as "hosts": Vec<Text>,
        person_names as "people": Vec<Text>,
        protected_names as "lookalikes": Vec<Text>,
        #[serde(default)]
        packages as "packages": Vec<(Text, Text)>,
    }
}

persisted! {
    struct NameIndexEntry for naming::NameIndexEntry {
        search_key as "key": Text,
        index_name as "name": Text,
    }
}
