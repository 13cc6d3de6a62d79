//! Collectors for package managers' download caches, and for the settings that relocate them.
//!
//! A cache is recognized by its layout, at any location. Each collection's `project_path` is the cache's root.

mod bun;
mod cargo;
mod npm;
mod pnpm;
mod settings;
mod tarball_url;
mod uv;
mod wheels;
mod yarn;

pub use self::settings::list_cache_directories;
use crate::{CollectedPackage, Collection, Collector, FilePath};

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    npm::find_collector(path)
        .or_else(|| pnpm::find_collector(path))
        .or_else(|| yarn::find_collector(path))
        .or_else(|| bun::find_collector(path))
        .or_else(|| cargo::find_collector(path))
        .or_else(|| uv::find_collector(path))
        .or_else(|| wheels::find_collector(path))
        .or_else(|| settings::find_collector(path))
}

/// Returns a collection of `packages` for the cache whose root is `depth` levels above the directory of `path`.
fn build_collection(path: FilePath, depth: usize, packages: impl IntoIterator<Item = CollectedPackage>) -> Collection {
    let root = path.directory.rsplitn(depth + 1, '/').nth(depth).filter(|root| !root.is_empty()).unwrap_or("/");
    Collection { project_path: Some(root.to_owned()), ..Collection::from_iter(packages) }
}
