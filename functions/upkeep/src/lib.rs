//! Upkeep: finds and finishes a store's pending work, and records what it could not finish as health issues.
//!
//! A stack runs [`Reconciler::reconcile`] every five minutes. For a local store, every command first runs
//! [`reconcile_local_store`]. Both find unprojected raw with [`RawAudit`].

mod audit;
#[cfg(feature = "lambda")]
pub mod lambda;
mod local;
mod stack;

pub use audit::{EndpointAuditResult, RawAudit, UnprojectedStream};
pub use local::reconcile_local_store;
pub use stack::Reconciler;
