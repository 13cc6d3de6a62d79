//! Promote: projects a stream's raw chunks into its ledger and table rows.
//!
//! Under the stream's lease, the promoter evaluates runs, saves the ledger, writes the difference between the rows of
//! the old and the new ledger, and enqueues alerts in the outbox. Acquiring the lease marks the stream status `dirty`
//! and only a commit clears that, so the writer after a crash computes the difference against the tables themselves.

mod backoff;
mod deadline;
mod evaluate;
mod invocation;
mod job;
#[cfg(feature = "lambda")]
pub mod lambda;
mod poll;
mod promote;
mod promoter;
mod queue_client;
mod run_result;
mod table_writer;
mod update;
mod update_mode;
mod verify;

pub use backoff::Backoff;
pub use job::PromoteJob;
pub use promote::PromoteResult;
pub use promoter::Promoter;
pub use queue_client::QueuePromoteClient;
pub use run_result::RunResult;
pub use verify::{Discrepancy, DiscrepancyKind, VerifyBaseline, VerifyOutcome};
