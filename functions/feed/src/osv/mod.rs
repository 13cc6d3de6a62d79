//! The OSV feed. OSV publishes a directory for each ecosystem, with a full export (`all.zip`), a change list
//! (`modified_id.csv`) and one file per record.
//!
//! A record can appear long after records with later modification times. Each row of a change list is therefore compared
//! with the stored state of that record, never with the time of the last update.

mod change_list;
mod client;
mod ecosystem;
mod segments;
mod update;

pub use client::OSV_URL;
pub(crate) use update::update_osv_feed;
