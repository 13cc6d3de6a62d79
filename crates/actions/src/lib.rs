//! The write side of the service layer. `skep-query` is the read side.
//!
//! - [`ActionService`] records operator decisions, each attributed to an [`Actor`].
//! - [`MaintenanceService`] does the work that needs no operator: it applies decisions, raises alerts and completes
//!   erasures.
//! - [`DestinationService`] configures where alerts are delivered.
//! - [`RepairService`] rebuilds derived data and records the result of a verification.
//!
//! Errors are typed, so that every client can add its own hints to them. The Lambda functions depend on this
//! crate, so it depends on none of them.

mod actor;
mod destinations;
pub mod devices;
mod error;
mod maintenance;
mod name;
mod operator;
mod repair;

pub use actor::Actor;
pub use destinations::{AddWebhookRequest, DestinationService, RemoveWebhookResult};
pub use error::{ActionError, InvalidName, ReasonPurpose, Result};
pub use maintenance::{MaintenanceService, RetroMatchResult};
pub use name::{validate_name, validate_watchlist_name};
pub use operator::{
    AcceptPathRequest, AcceptPathResult, ActionService, AddWatchRequest, AddWatchResult, AllowRequest, AllowResult,
    CloseIncidentRequest, CloseIncidentResult, DismissResult, ErasurePlan, ErasurePlanOutcome, ImportResult,
    MergeResult, NoteRequest, RescanResult, ResolveResult, ResumeOutcome, ReviewMentionsResult, validate_device_ids,
};
pub use repair::RepairService;
