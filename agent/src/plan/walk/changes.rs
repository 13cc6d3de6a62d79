//! Finds what has changed at the watched paths, and walks only that.
//!
//! It compares status change times, because package managers preserve the modification times in an archive. Nothing is
//! stored for an unchanged path: a [`WatchedPath`] has only the time at which it was last read.

use std::{
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime},
};

use rayon::prelude::*;
use skep_collectors::FilePath;

use super::{
    Planner,
    entry::{ALWAYS_WATCHED_LEVELS, WalkEntry},
    trust::is_trusted_path,
};
use crate::plan::{
    policy::DirectoryRule,
    printed_path::format_path,
    watch::{self, WatchedKind, WatchedPath},
};

/// An install creates a package's directory before it fills it. A directory is therefore listed again until it has
/// been unchanged for this long.
const SETTLE_TIME: Duration = Duration::from_secs(60);

/// A timestamp that is further in the future than this was written while the clock was wrong.
const MAX_CLOCK_ERROR: Duration = Duration::from_mins(5);

/// HFS+ and FAT round timestamps down by up to this much.
const MAX_TIMESTAMP_ROUNDING: Duration = Duration::from_secs(2);

/// The times at which a change is new.
#[derive(Clone, Copy)]
struct ChangeWindow {
    since: SystemTime,
    until: SystemTime,
}

impl ChangeWindow {
    fn new(watched: &WatchedPath, now: SystemTime) -> Self {
        let has_clock_gone_back = watched.read_at > now;
        let since = if has_clock_gone_back { now - MAX_CLOCK_ERROR } else { watched.read_at };
        Self { since, until: now + MAX_CLOCK_ERROR }
    }

    fn contains_change(self, metadata: io::Result<Metadata>) -> bool {
        let Ok(metadata) = metadata else { return false };
        let mut changed_at =
            SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        if metadata.ctime_nsec() == 0 {
            changed_at += MAX_TIMESTAMP_ROUNDING;
        }
        (self.since..self.until).contains(&changed_at)
    }
}

/// Returns the `watched_paths` that must be read again. This is all that a check does if nothing has changed.
pub fn select_changed_paths(watched_paths: &[WatchedPath], now: SystemTime) -> Vec<&WatchedPath> {
    watched_paths.iter().filter(|watched| has_changed(watched, ChangeWindow::new(watched, now))).collect()
}

fn has_changed(watched: &WatchedPath, window: ChangeWindow) -> bool {
    let path = Path::new(&watched.path);
    match watched.kind {
        WatchedKind::DeletedFile => path.exists(),
        WatchedKind::File => {
            let metadata = fs::metadata(path);
            let is_deleted = metadata.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
            // SQLite writes to a log beside the database.
            let has_changed_log = || {
                path.extension() == Some("db".as_ref())
                    && window.contains_change(path.with_extension("db-wal").metadata())
            };
            is_deleted || window.contains_change(metadata) || has_changed_log()
        }
        WatchedKind::Directory => {
            let window = ChangeWindow { since: window.since - SETTLE_TIME, ..window };
            window.contains_change(fs::metadata(path))
                || (is_npm_cache_index(path) && has_npm_cache_changed(path, window))
        }
    }
}

fn is_npm_cache_index(directory: &Path) -> bool {
    watch::is_npm_cache_index(FilePath::new(&directory.to_string_lossy()))
}

/// The index has up to 65,536 directories, which are too many to examine each minute. Every download passes through
/// `tmp`, and an entry that is copied in usually changes one of the 256 top-level directories.
fn has_npm_cache_changed(index: &Path, window: ChangeWindow) -> bool {
    let mut top_level_directories = fs::read_dir(index).into_iter().flatten().flatten();
    window.contains_change(index.with_file_name("tmp").metadata())
        || top_level_directories.any(|directory| window.contains_change(directory.metadata()))
}

impl Planner<'_> {
    pub(super) fn visit_changed_paths(&mut self, changed_paths: &[&WatchedPath], now: SystemTime) {
        let watched_paths = &self.walker.already_watched_paths;
        // A symlink or a cache setting must not lead to a second walk of a tree that is already watched.
        let is_tree_root =
            |path: &&Path| path.parent().is_none_or(|parent| !watched_paths.contains(parent.as_os_str()));
        self.covered_paths.extend(watched_paths.iter().map(Path::new).filter(is_tree_root).map(Path::to_owned));

        let planner = &*self;
        changed_paths.par_iter().for_each(|watched| planner.visit_changed_path(watched, now));
    }

    fn visit_changed_path(&self, watched: &WatchedPath, now: SystemTime) {
        let path = Path::new(&watched.path);
        if self.walker.is_excluded(path) {
            return;
        }
        if !is_trusted_path(path) {
            return self.walker.record_skipped_directory(path, "another account has replaced it with a symlink");
        }
        let logical_path = watched.logical_path.clone().unwrap_or_else(|| format_path(path));
        let Ok(entry) = WalkEntry::from_path(path, logical_path, watched.depth) else {
            if watched.kind == WatchedKind::File {
                let deleted_file = WatchedPath { kind: WatchedKind::DeletedFile, ..watched.clone() };
                self.walker.lock_output().plan.watched_paths.push(deleted_file);
            }
            return;
        };
        if entry.file_type.is_file() {
            return self.walker.visit_changed_file(&entry);
        }
        if watched.kind != WatchedKind::Directory {
            return;
        }
        self.walker.watch(&entry, WatchedKind::Directory);
        let window = ChangeWindow::new(watched, now);
        if is_npm_cache_index(path) {
            return self.visit_changed_files(&entry, window);
        }
        // A new directory may be a project that is about to get its first lock file.
        let directory = WalkEntry { watched_levels: ALWAYS_WATCHED_LEVELS, ..entry };
        self.list_covered_entries(&directory).par_iter().for_each(|child| {
            // A browser's profile changes all the time, and its extensions are watched on their own.
            let is_browser_profile =
                matches!(self.walker.find_rule(child), Some((DirectoryRule::PrivateExceptAllowlist, _)));
            if !is_browser_profile && window.contains_change(child.path.symlink_metadata()) {
                self.walker.visit_entry_as_root(child);
            }
        });
    }

    /// Visits each file at any depth below `directory` that has changed in `window`.
    fn visit_changed_files(&self, directory: &WalkEntry, window: ChangeWindow) {
        self.walker.list_entries_on_disk(directory).par_iter().for_each(|child| {
            if child.file_type.is_dir() {
                self.visit_changed_files(child, window);
            } else if window.contains_change(child.path.symlink_metadata()) {
                self.walker.visit_entry_as_root(child);
            }
        });
    }
}
