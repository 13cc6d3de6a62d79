//! The interfaces that a backend or a test double implements. Repositories do all their I/O through these.

pub mod alert_sender;
pub mod clock;
pub mod health_source;
pub mod object_store;
pub mod purger;
pub mod queues;
pub mod secret;
pub mod table_store;
