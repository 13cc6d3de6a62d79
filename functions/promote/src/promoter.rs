//! The promoter's configuration. Its operations are in the `promote`, `evaluate`, `verify` and `invocation` modules.

use jiff::SignedDuration;
use skep_shared::{
    limits::{INGEST_LIMITS, IngestLimits},
    tables::LastSeenMode,
};
use skep_store::Store;

#[derive(Clone)]
pub struct Promoter {
    pub store: Store,
    pub last_seen_mode: LastSeenMode,
    /// How long after its last chunk a `waiting` run is kept out of the ledger, since more batches are likely to arrive.
    pub late_batch_grace: SignedDuration,
    pub limits: IngestLimits,
}

impl Promoter {
    pub fn new(store: Store) -> Self {
        Self { store, last_seen_mode: LastSeenMode::Off, late_batch_grace: SignedDuration::ZERO, limits: INGEST_LIMITS }
    }
}
