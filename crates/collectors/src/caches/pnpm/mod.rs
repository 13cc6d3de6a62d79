//! The index of a pnpm store. The store's root contains one directory for each format version: `v3`, `v10`, `v11`.

mod database;
mod entry;
mod index_files;
mod message_pack;
mod snapshot;

use crate::{Collector, FilePath};

/// The latest known store version, and the first that has a database.
const CURRENT_STORE_VERSION: u32 = 11;

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    database::find_collector(path).or_else(|| index_files::find_collector(path))
}

pub fn parse_store_version(directory_name: &str) -> Option<u32> {
    directory_name.strip_prefix('v')?.parse().ok()
}
