//! The domain rules of skep, as pure functions: no I/O, no clock and no AWS.
//!
//! Data flows one way. [`record`] parses lines, and [`run`] assembles them into runs and classifies each run. A stream's
//! runs are stored in its [`ledger`], from which [`projection`] computes every item of the [`tables`].
//!
//! A module imports only modules that precede it in this list:
//!
//! 1. [`text`], [`time`], [`path`], [`identity`], [`limits`] and [`sink`]
//! 2. [`naming`]
//! 3. [`record`]
//! 4. [`run`]
//! 5. [`decision`]
//! 6. [`ledger`]
//! 7. [`tables`]
//! 8. [`projection`]
//! 9. [`alert`]
//! 10. [`erasure`]

pub mod alert;
pub mod cache_layout;
pub mod decision;
pub mod erasure;
#[cfg(test)]
mod fixture;
pub mod identity;
pub mod ledger;
pub mod limits;
pub mod naming;
pub mod path;
pub mod projection;
pub mod record;
pub mod run;
pub mod sink;
pub mod tables;
pub mod text;
pub mod time;

pub use identity::{EndpointId, Profile, RunId, StreamId};
pub use naming::{Launcher, PackageVersion, Qualifier};
pub use record::Location;
pub use run::Outcome;
pub use tables::State;
pub use text::Text;
pub use time::Time;
