//! The store reads on which every query is built. They know nothing of verdicts, coverage or listings.

mod ledgers;
mod name_index;
mod package_items;
mod statuses;

pub(crate) use self::name_index::MAX_INDIVIDUAL_LOOKUPS;
pub use self::{package_items::IndexLookups, statuses::StatusesByStream};
