//! The log of operators' decisions, and the state that results from replaying it.
//!
//! The tables are a function of raw storage and this log.

mod exceptions;
mod inventory;
mod log;
mod overrides;
mod state;
mod watchlists;

pub use self::{
    exceptions::{AllowedPackage, Exception, ExceptionRule},
    inventory::{Device, DeviceInventory},
    log::{Decision, DecisionAction, hash_erased_id},
    overrides::{Resolution, ResolvedPackage, StreamOverride, StreamOverrides, StreamSelector},
    state::{
        CoverageState, DecisionState, DeviceState, Enrollment, IdentityReassignment, IncidentState, PastOwner,
        RescanRequest, StreamOverrideState,
    },
    watchlists::{IncidentClosure, OperatorNote, Watchlist, WatchlistSource, format_feed_name, redact_url},
};
