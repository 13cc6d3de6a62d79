//! The commands that remove a package from the caches that contain it.
//!
//! A path comes from a scanned machine, so it is quoted for a POSIX shell, and is used only if it is absolute and printable.
//! A cache's root is inferred from a path, so no command deletes it.

use itertools::Itertools;
use skep_query::ExposureRow;
use skep_shared::{
    State,
    cache_layout::{self, CacheEntry},
    path::normalize_path,
    record::PackageCache,
    tables::PathItem,
    text::is_unprintable,
};

/// Lists one command for each cache entry that may still contain a package of `rows`.
pub(super) fn list_clean_commands<'a>(rows: impl IntoIterator<Item = &'a ExposureRow>) -> Vec<String> {
    let paths = rows.into_iter().flat_map(|row| &row.evidence.paths).filter(|path| path.state != State::Removed);
    let format_command = |path: &PathItem| format_clean_command(path.cache?, &path.source_file, &path.project_path);
    paths.filter_map(format_command).unique().collect()
}

/// The agent reports the root of npm's and pnpm's cache as `project_path`.
fn format_clean_command(cache: PackageCache, source_file: &str, project_path: &str) -> Option<String> {
    Some(match cache {
        PackageCache::Npm => format!("npm cache clean --force --cache {}", quote_path(project_path)?),
        PackageCache::Pnpm => {
            format!(
                "pnpm store prune --store-dir {}",
                quote_path(cache_layout::get_pnpm_store_directory(project_path))?
            )
        }
        // `yarn cache clean` needs a project that selects this version of Yarn and this cache.
        PackageCache::Yarn if source_file.ends_with(".zip") => format!("rm -f {}", quote_path(source_file)?),
        PackageCache::Yarn => return None,
        PackageCache::Wheel => format!("rm -f {}", quote_path(source_file)?),
        PackageCache::YarnClassic => {
            let CacheEntry { cache_root, package_name } = cache_layout::find_yarn_classic_entry(source_file)?;
            format!("yarn cache clean {} --cache-folder {}", quote_name(package_name?)?, quote_path(cache_root)?)
        }
        PackageCache::Uv => {
            let CacheEntry { cache_root, package_name } = cache_layout::find_uv_entry(source_file)?;
            let name = quote_name(&package_name?.replace('_', "-"))?;
            format!("uv cache clean {name} --cache-dir {}", quote_path(cache_root)?)
        }
        // Bun and Cargo have no command that removes one package.
        PackageCache::Bun => format!("rm -rf {}", quote_path(cache_layout::find_bun_entry(source_file)?)?),
        PackageCache::Cargo => {
            let directory = cache_layout::format_unpacked_crate_path(source_file)?;
            format!("rm -rf {} {}", quote_path(source_file)?, quote_path(&directory)?)
        }
    })
}

/// Returns `None` for a `path` that is not normalized, because a `..` component could select another directory.
fn quote_path(path: &str) -> Option<String> {
    if path.starts_with('/') && normalize_path(path) == path { quote_argument(path) } else { None }
}

/// Returns `None` for a `name` that is empty, or that a command could parse as an option.
fn quote_name(name: &str) -> Option<String> {
    if name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '@') {
        quote_argument(name)
    } else {
        None
    }
}

fn quote_argument(text: &str) -> Option<String> {
    if text.contains(is_unprintable) { None } else { shlex::try_quote(text).ok().map(String::from) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn command_removes_only_the_package() {
        for (cache, source_file, expected) in [
            (PackageCache::Wheel, "/p/artifacts/0a/a-1.0.tar.gz", "rm -f /p/artifacts/0a/a-1.0.tar.gz"),
            (PackageCache::Uv, "/uv/archive-v0/a1/a_b-1.0.dist-info/METADATA", "uv cache clean a-b --cache-dir /uv"),
            (
                PackageCache::YarnClassic,
                "/y/v6/npm-a-id-1.0.0-integrity/node_modules/a;id/package.json",
                "yarn cache clean 'a;id' --cache-folder /y",
            ),
            (PackageCache::Bun, "/my bun/a@1.0.0@@@1/package.json", "rm -rf '/my bun/a@1.0.0@@@1'"),
            (
                PackageCache::Cargo,
                "/c/registry/cache/x/a-1.0.0.crate",
                "rm -rf /c/registry/cache/x/a-1.0.0.crate /c/registry/src/x/a-1.0.0",
            ),
        ] {
            assert_eq!(format_clean_command(cache, source_file, "/").unwrap(), expected);
        }
    }

    #[test]
    fn unsafe_name_or_path_has_no_command() {
        for (cache, source_file) in [
            (PackageCache::Uv, "/uv/archive-v0/a1/-1.0.dist-info/METADATA"),
            (PackageCache::Uv, "/uv/archive-v0/a1/__force-1.0.dist-info/METADATA"),
            (PackageCache::YarnClassic, "/y/v6/npm-force-1.0.0-integrity/node_modules/--force/package.json"),
            (PackageCache::Bun, "/code/package.json"),
            (PackageCache::Cargo, "/c/registry/cache/../a-1.0.0.crate"),
        ] {
            assert_eq!(format_clean_command(cache, source_file, "/"), None, "{source_file}");
        }
    }
}
