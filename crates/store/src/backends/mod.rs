//! The implementations of [`crate::traits`]: for AWS, for a local directory, and the two that need no SDK.

#[cfg(feature = "aws")]
pub mod aws;
pub mod local;
pub mod queue_health;
pub mod webhooks;
