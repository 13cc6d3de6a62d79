//! The deadline after which a lease holder must not write.

use skep_shared::Time;
use skep_store::{Error, Result, Store};

pub(crate) const DEADLINE_EXCEEDED: Error =
    Error::Retryable("the deadline passed; a retry will write the remaining rows");

/// Called before each write: a suspended process can outlive its lease, and must not undo the next holder's writes.
pub(crate) fn check_deadline(store: &Store, deadline: Time) -> Result<()> {
    if store.clock.now() < deadline { Ok(()) } else { Err(DEADLINE_EXCEEDED) }
}
