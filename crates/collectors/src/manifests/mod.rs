//! Collectors for lock files and for the metadata of installed packages.
//!
//! A package is marked as local only on positive evidence, because that mark suppresses advisories. Where the scanner
//! reports a local package under a wrong name or version, the collector reports that spelling too, so that the
//! scanner's record gains the source.

mod cargo_lock;
mod composer;
mod conflict;
mod editor_extension;
mod gemfile_lock;
mod go_work_sum;
mod lock_file;
mod npm;
mod python;
mod toml_sections;

pub use self::npm::installed::LINKED_PACKAGE;
use crate::{Collector, FilePath};

pub fn find_collector(path: FilePath) -> Option<&'static Collector> {
    let (stem, extension) = split_extension(path.name);
    Some(match (stem, extension) {
        ("package", "json") => {
            return npm::installed::find_collector(path).or_else(|| editor_extension::find_collector(path));
        }
        ("package-lock" | "npm-shrinkwrap", "json") => &npm::package_lock::COLLECTOR,
        (".package-lock", "json") => &npm::install_state::NPM,
        ("", "yarn-integrity") => &npm::install_state::YARN_CLASSIC,
        (".yarn-state", "yml") => &npm::install_state::YARN,
        ("pnpm-lock", "yaml") => &npm::pnpm_lock::COLLECTOR,
        (_, "yaml") if stem.starts_with("pnpm-lock.") => &npm::pnpm_lock::COLLECTOR,
        ("lock", "yaml") if path.ancestor_names() == ["node_modules", ".pnpm"] => &npm::pnpm_lock::COLLECTOR,
        ("yarn", "lock") => &npm::yarn_lock::COLLECTOR,
        ("bun", "lock") => &npm::bun_lock::COLLECTOR,
        ("deno", "lock") => &npm::deno_lock::COLLECTOR,

        ("Cargo", "lock") => &cargo_lock::COLLECTOR,
        ("go.work", "sum") => &go_work_sum::COLLECTOR,
        ("composer", "lock") => &composer::LOCK_FILE,
        ("installed", "json") if path.ancestor_names() == ["vendor", "composer"] => &composer::INSTALLED,
        ("gems", "locked") => &gemfile_lock::COLLECTOR,
        (_, "lock") if stem.starts_with("Gemfile") || stem.ends_with(".gemfile") => &gemfile_lock::COLLECTOR,

        ("uv", "lock") => &python::uv_lock::PROJECT_LOCK,
        (_, "lock") if stem.ends_with(".py") => &python::uv_lock::SCRIPT_LOCK,
        ("poetry", "lock") => &python::poetry_lock::COLLECTOR,
        ("pixi", "lock") | ("conda-lock", "yml" | "yaml") => &python::conda_lock::COLLECTOR,
        ("pdm", "lock") => &python::pdm_lock::COLLECTOR,
        ("Pipfile", "lock") => &python::pipfile_lock::COLLECTOR,
        (_, "toml") if stem == "pylock" || stem.starts_with("pylock.") => &python::pylock::COLLECTOR,
        (_, "txt" | "in" | "lock" | "pip") if python::requirements::matches_path(path) => {
            &python::requirements::COLLECTOR
        }
        ("direct_url", "json") if path.directory.ends_with(".dist-info") => &python::direct_url::COLLECTOR,
        ("METADATA" | "PKG-INFO", "") | (_, "egg" | "egg-info") => return python::installed::find_collector(path),
        _ => return None,
    })
}

/// Splits `file_name` at its last `.`. The extension is empty if there is none.
fn split_extension(file_name: &str) -> (&str, &str) {
    file_name.rsplit_once('.').unwrap_or((file_name, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_selects_source_type() {
        let cases = [
            ("/app/pnpm-lock.topic!a.yaml", "pnpm-lockfile"),
            ("/app/node_modules/.pnpm/lock.yaml", "pnpm-lockfile"),
            ("/app/node_modules/.package-lock.json", "npm-lockfile"),
            ("/app/tool.py.lock", "uv-lock"),
            ("/app/pylock.dev.toml", "pylock"),
            ("/app/requirements-dev.lock", "pip-requirements"),
            ("/app/dev-requirements.txt", "pip-requirements"),
            ("/app/Requirements.txt", "pip-requirements"),
            ("/app/requirements/base.in", "pip-requirements"),
            ("/app/requirements/compiled/linux.txt", "pip-requirements"),
            ("/app/constraints-3.12.txt", "pip-requirements"),
            ("/app/gemfiles/rails_7.gemfile.lock", "rubygems-gemfile-lock"),
        ];
        for (path, expected) in cases {
            assert_eq!(find_collector(FilePath::new(path)).map(|found| found.source_type), Some(expected), "{path}");
        }
    }

    #[test]
    fn unrelated_path_has_no_collector() {
        let paths = [
            "/app/package.json",
            "/app/lock.yaml",
            "/app/notes.txt",
            "/app/requirements.md",
            "/app/flake.lock",
            "/app/METADATA",
            "/app/PKG-INFO",
            "/app/models/teapot-2.egg",
            "/app/node_modules/fern-pad/dist/package.json",
        ];
        for path in paths {
            assert!(find_collector(FilePath::new(path)).is_none(), "{path}");
        }
    }
}
