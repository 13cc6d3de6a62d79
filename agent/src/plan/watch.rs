//! The paths that change checks examine, and the rule for which directories those are.
//!
//! A scan watches every directory that leads to a manifest, down to the directories that packages are installed in,
//! and the lock files and configurations in those. It never watches the inside of a package: installing one changes
//! the directory that contains it.

use std::{ffi::OsString, time::SystemTime};

use serde::{Deserialize, Serialize};
use skep_collectors::FilePath;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchedPath {
    pub path: OsString,
    /// The path as the user sees it, if that differs from `path` because of a symlink.
    pub logical_path: Option<String>,
    /// 0 for a home, 1 directly under a home, and `None` outside every home.
    pub depth: Option<usize>,
    pub kind: WatchedKind,
    /// Every change before this time has been reported.
    pub read_at: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WatchedKind {
    Directory,
    /// A file that is edited in place, which does not change its directory.
    File,
    /// A file that a change check found to be deleted. It is watched again if it reappears.
    DeletedFile,
}

/// Returns `true` if an entry called `name` marks its directory as a project, which is watched even with no lock file.
pub fn is_project_marker(name: &str) -> bool {
    matches!(name, ".git" | "pyproject.toml" | "setup.py" | "Pipfile" | "Cargo.toml" | "Gemfile" | "composer.json")
}

/// Returns `true` if a package manager or an MCP client may put a first package or configuration in `directory`.
pub fn is_watched_when_empty(directory: FilePath) -> bool {
    let has_layout = match (directory.ancestor_names(), directory.name) {
        // The caches of Yarn, Bun and `npx`, and the directories of extensions, gems and Homebrew.
        (_, "cache" | "v6" | "_npx" | "extensions" | "Extensions" | "specifications" | "Cellar" | "Caskroom") => true,
        // The directories in which tools create those, or Python environments.
        (_, "pnpm" | "yarn" | "berry" | "uv" | "pipx" | "pypoetry" | "pip" | "artifacts" | "wheels") => true,
        (_, "venvs" | "virtualenvs" | "envs") | ([_, "uv"], "tools") => true,
        // Cargo's cache, and pnpm's store and its buckets.
        (["registry", "cache"], _) | ([_, "store" | ".pnpm-store"], _) => true,
        (["v3", "files"] | ["v10" | "v11", "index"], _) => true,
        (
            _,
            "Claude" | "User" | "Machine" | "windsurf" | "zed" | "goose" | "opencode" | "amp" | ".vscode" | ".cursor",
        ) => true,
        _ => false,
    };
    has_layout || is_install_directory(directory)
}

/// Returns `true` if the entries of `directory` are installed or cached packages.
fn is_install_directory(directory: FilePath) -> bool {
    let [parent] = directory.ancestor_names();
    match directory.name {
        "node_modules" | "site-packages" | "dist-packages" => true,
        ".pnpm" | ".bun" | ".store" => parent == "node_modules",
        name if name.starts_with('@') => parent == "node_modules",
        name => name.starts_with("archive-v") || is_npm_cache_index(directory),
    }
}

pub fn is_npm_cache_index(directory: FilePath) -> bool {
    directory.name.starts_with("index-v") && directory.ancestor_names() == ["_cacache"]
}

/// Returns `true` if `directory` is one installed or cached package.
pub fn is_package_directory(directory: FilePath) -> bool {
    if is_install_directory(FilePath::new(directory.directory)) {
        return !is_install_directory(directory);
    }
    let name = directory.name;
    let has_version_after = |separator: &str| {
        name.split(separator).skip(1).any(|rest| rest.split('.').count() >= 3 && rest.starts_with(char::is_numeric))
    };
    match directory.ancestor_names() {
        // An editor's extension, a gem, a package in Yarn 1's cache, and a crate's unpacked source.
        [_, _, "extensions" | "gems" | "v6"] | ["registry", "src", _] => has_version_after("-"),
        // A bucket in the cache of Poetry or pip. Nearly every new entry has a new one.
        [_, "artifacts" | "wheels", parent] if parent.len() == 2 && name.len() == 2 => true,
        // A package in Bun's cache, and a Go module.
        _ => name.contains("@@@") || (name.contains("@v") && has_version_after("@v")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn package_directories_are_recognized_by_their_layout() {
        let packages = [
            "/h/app/node_modules/a",
            "/h/app/node_modules/@s/a",
            "/h/app/node_modules/.pnpm/a@1.0.0",
            "/h/app/.venv/lib/python3.13/site-packages/a-1.dist-info",
            "/h/.vscode-oss/extensions/p.a-1.0.0",
            "/h/.bun/install/cache/a@1.0.0@@@1",
            "/h/go/pkg/mod/example.com/a@v1.0.0",
            "/h/.cargo/registry/src/index/a-1.0.0",
            "/h/.npm/_cacache/index-v5/0a",
        ];
        let others = [
            "/h/app/node_modules",
            "/h/app/node_modules/@s",
            "/h/app/node_modules/.pnpm",
            "/h/code/app-1.2",
            "/h/code/extensions/manifest-3",
            "/h/code/editor/extensions/git-base",
            "/h/go/pkg/mod/example.com",
        ];
        packages.iter().for_each(|path| assert!(is_package_directory(FilePath::new(path)), "{path}"));
        others.iter().for_each(|path| assert!(!is_package_directory(FilePath::new(path)), "{path}"));
    }
}
