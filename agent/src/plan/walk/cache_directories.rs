//! Covers the package caches that the user's settings put outside the directories of the request.
//!
//! A cloned repository can contain a settings file, so a directory that the account cannot use is ignored.

use std::path::{Path, PathBuf};

use super::{Planner, entry::WalkEntry};
use crate::{
    plan::{
        mounts, policy,
        printed_path::format_path,
        watch::{WatchedKind, WatchedPath},
    },
    profile::ScanProfile,
};

impl Planner<'_> {
    /// `setting` is absolute, or starts with `~/`.
    pub(super) fn handle_cache_directory(&mut self, setting: &str) {
        let directory = match (setting.strip_prefix("~/"), self.request.homes.first()) {
            (Some(relative_path), Some(home)) => home.join(relative_path),
            (Some(_), None) => return,
            (None, _) => PathBuf::from(setting),
        };
        let path = directory.canonicalize().unwrap_or(directory);
        let printed_path = format_path(&path);
        // A setting in `project` may be that of a repository's author.
        let is_users_own_setting = self.request.profile == ScanProfile::Baseline;
        let is_too_broad = policy::is_system_root(&printed_path)
            || self.is_ancestor_of_home(&path)
            || (!is_users_own_setting && policy::is_system_directory(&printed_path));
        if is_too_broad || self.walker.is_excluded(&path) {
            return;
        }
        let entry = WalkEntry::from_path(&path, printed_path, None);
        if self.is_private_target(&path) {
            if entry.is_ok() {
                self.walker.record_skipped_directory(&path, "the cache is in an excluded private directory");
            }
        } else if !self.is_covered(&path) {
            match entry {
                Ok(entry) if path.read_dir().is_ok() => self.cover_new_tree(&entry),
                Ok(_) => {}
                Err(_) => self.handle_missing_cache(&path, is_users_own_setting),
            }
        }
    }

    /// Watches `path`, because the package manager creates it on first use.
    fn handle_missing_cache(&self, path: &Path, is_users_own_setting: bool) {
        if is_users_own_setting && mounts::is_under_mount_parent(path) && mounts::is_disk_missing(path) {
            self.walker.record_skipped_directory(path, "the cache is on a disk that is not mounted");
        }
        self.walker.lock_output().plan.watched_paths.push(WatchedPath {
            path: path.into(),
            logical_path: None,
            depth: None,
            kind: WatchedKind::Directory,
            read_at: self.walker.started_at,
        });
    }
}
