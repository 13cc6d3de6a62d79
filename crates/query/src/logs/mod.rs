//! Listings of what operators decided and what skep alerted on.

mod alerts;
mod decisions;

pub use self::decisions::{DecisionRow, SharedHostname};
