//! Recognizes the records that come from a package manager's download cache.
//!
//! The agent marks such a record with its `source_type`. The scanner reports the unpacked caches of uv and Yarn 1 as
//! installed packages, so those are recognized by their layout, wherever the cache is.

use crate::cache_layout::{find_uv_entry, find_yarn_classic_entry};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PackageCache {
    Npm,
    Pnpm,
    /// Yarn 2 and later, whose entries are zip archives.
    Yarn,
    /// Yarn 1.
    YarnClassic,
    Bun,
    Cargo,
    Uv,
    /// The cache of Poetry or pip, whose entries are wheels and source archives.
    Wheel,
}

impl PackageCache {
    /// Returns the cache that contains the record with `source_type` and `source_file`, if any.
    pub fn detect(source_type: &str, source_file: &str) -> Option<Self> {
        match source_type {
            "npm-cache" => Some(Self::Npm),
            "pnpm-store" => Some(Self::Pnpm),
            "yarn-cache" => Some(Self::Yarn),
            "bun-cache" => Some(Self::Bun),
            "cargo-cache" => Some(Self::Cargo),
            "wheel-cache" => Some(Self::Wheel),
            "pypi-dist-info" => find_uv_entry(source_file).and(Some(Self::Uv)),
            "npm-node_modules" => find_yarn_classic_entry(source_file).and(Some(Self::YarnClassic)),
            _ => None,
        }
    }
}
