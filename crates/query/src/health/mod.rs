//! The state of the pipeline: whether results are up to date, and how much work is pending.

mod issues;
mod status;

pub use self::status::StoreStatus;
