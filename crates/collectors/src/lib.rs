//! Collectors: small parsers for the files that the scanner skips or misreads, one module for each format.
//!
//! [`find_collector`] selects a [`Collector`] from a file's path alone. The collector is a function from that path and
//! the file's bytes to a [`Collection`]. It executes, unpacks and writes nothing, and no input makes it panic.
//!
//! Only two kinds of collector access the file system: the one for pnpm's database, and those that verify a
//! [`SourceHint`].

mod caches;
mod collector;
mod error;
mod manifests;
mod mcp;
mod package;
mod syntax;
#[cfg(test)]
mod testing;
mod text;

pub use self::{
    caches::list_cache_directories,
    collector::{Collector, FilePath, FileRole, InputSize},
    error::CollectError,
    manifests::LINKED_PACKAGE,
    mcp::is_private_record,
    package::{CollectedPackage, Collection, McpServer, SourceHint},
};

/// Returns the collector for the file at `path`. The agent calls this for every file, so it does not allocate.
pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    caches::find_collector(path).or_else(|| manifests::find_collector(path)).or_else(|| mcp::find_collector(path))
}
