//! Coverage: whether a machine's scans are recent and complete enough for the absence of a row to mean anything.
//!
//! `evaluator` has the rules, as a pure function of stream statuses, decisions and [`CoverageRequirements`]. `fleet`
//! loads their input. Every command and screen takes a machine's status from [`EndpointCoverage`].

mod endpoint;
mod evaluator;
mod fleet;
mod gap;
mod identity;
mod requirements;
#[cfg(test)]
mod tests;

pub(crate) use self::evaluator::CoverageEvaluator;
pub use self::{
    endpoint::{CoverageStatus, EndpointCoverage, EndpointRow},
    fleet::FleetCoverage,
    gap::{CoverageGap, CoverageGapKind, CoverageLimitation},
    identity::IdentityWarning,
    requirements::{CargoRequirement, CoverageRequirements},
};
