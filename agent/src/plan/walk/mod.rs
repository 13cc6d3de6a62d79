//! Builds a [`ScanPlan`]: decides which directory trees to walk, and walks each with [`TreeWalker`].
//!
//! The trees are the request's directories or, in a change check, the entries that have changed. They lead to further
//! trees, through symlinks and cache settings. Those are handled one at a time and in sorted order, so that the plan
//! does not depend on the timing of threads.

mod cache_directories;
mod changes;
mod entry;
mod files;
mod finish;
mod pruning;
mod symlinks;
#[cfg(test)]
mod tests;
mod tree;
mod trust;

use std::{
    collections::BTreeSet,
    fs, io, mem,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use itertools::Itertools;
use rayon::prelude::*;

use self::{
    entry::{ALWAYS_WATCHED_LEVELS, WalkEntry},
    tree::TreeWalker,
};
use super::{
    availability::{Availability, detect_availability},
    mounts,
    policy::BASELINE_HOME_ENTRIES,
    printed_path::format_path,
    request::PlanRequest,
    scan_plan::ScanPlan,
    watch::WatchedKind,
};
use crate::profile::ScanProfile;

const NOT_MOUNTED_REASON: &str = "it is empty, and may be a disk that is not mounted";

/// eCryptfs shows this file in an encrypted home that is not mounted.
const LOCKED_HOME_MARKER: &str = "Access-Your-Private-Data.desktop";

/// The walk is recursive, and the deepest possible path needs many megabytes of stack.
const WALK_STACK_BYTES: usize = 128 << 20;

/// Each thread may hold a lock file in memory.
const MAX_WALK_THREADS: usize = 4;

/// The kernel stamps files with a clock that lags the system clock by less than this.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(12);

struct Planner<'a> {
    walker: TreeWalker<'a>,
    request: &'a PlanRequest,
    /// The canonical paths of the directories that this run or another run covers.
    covered_paths: Vec<PathBuf>,
    /// The canonical paths of the configured directories, and of the directories that are covered through a symlink's
    /// path.
    visited_directories: BTreeSet<PathBuf>,
    /// The canonical paths of the request's `homes` and `other_run_directories`.
    canonical_homes: Vec<PathBuf>,
}

/// Fails only if no thread can be started.
pub fn build_plan(request: &PlanRequest) -> io::Result<ScanPlan> {
    build_plan_with(request, detect_availability)
}

fn build_plan_with(request: &PlanRequest, detect_availability: fn(&Path) -> Availability) -> io::Result<ScanPlan> {
    // After the wait, a change that the walk does not see is stamped later than `started_at`.
    let started_at = SystemTime::now();
    thread::sleep(FILE_CLOCK_LAG);

    let is_home_unavailable = |home: &PathBuf| !home.exists() || find_unavailability_reason(home).is_some();
    let has_unavailable_home = request.homes.iter().any(is_home_unavailable);
    if has_unavailable_home && request.watched_paths.is_some() {
        return Ok(ScanPlan { has_unavailable_home, ..ScanPlan::default() });
    }
    let changed_paths = request.watched_paths.as_deref().map(|paths| changes::select_changed_paths(paths, started_at));
    if changed_paths.as_ref().is_some_and(Vec::is_empty) {
        return Ok(ScanPlan::default());
    }
    let thread_count = thread::available_parallelism().map_or(1, |count| count.get().min(MAX_WALK_THREADS));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).stack_size(WALK_STACK_BYTES).build();
    Ok(pool.map_err(io::Error::other)?.install(|| {
        let mut planner = Planner::new(TreeWalker::new(request, started_at, detect_availability));
        match changed_paths {
            Some(changed_paths) => planner.visit_changed_paths(&changed_paths, started_at),
            None => planner.visit_requested_directories(),
        }
        planner.visit_linked_trees();
        ScanPlan { has_unavailable_home, ..finish::finish_plan(&planner.walker) }
    }))
}

/// Returns the existing paths that match `pattern`, sorted. Only a trailing `*` is a wildcard.
fn expand_pattern(pattern: &Path) -> Vec<PathBuf> {
    if let Some(prefix) = pattern.to_str().and_then(|pattern| pattern.strip_suffix('*'))
        && let Some(parent) = pattern.parent()
    {
        let Ok(entries) = fs::read_dir(parent) else { return Vec::new() };
        let paths = entries.flatten().map(|entry| entry.path());
        return paths.filter(|path| format_path(path).starts_with(prefix)).sorted().collect();
    }
    // A path whose existence cannot be checked is visited, so that the error is reported.
    if pattern.try_exists().unwrap_or(true) { vec![pattern.into()] } else { Vec::new() }
}

fn canonicalize_existing(paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok())
}

impl<'a> Planner<'a> {
    fn new(walker: TreeWalker<'a>) -> Self {
        let request = walker.request;
        let PlanRequest { homes, optional_directories, required_directories, other_run_directories, .. } = request;
        Self {
            walker,
            request,
            covered_paths: [homes, optional_directories, required_directories, other_run_directories]
                .into_iter()
                .flat_map(|directories| canonicalize_existing(directories))
                .collect(),
            visited_directories: BTreeSet::new(),
            canonical_homes: canonicalize_existing(homes).chain(canonicalize_existing(other_run_directories)).collect(),
        }
    }

    fn visit_requested_directories(&mut self) {
        for home in &self.request.homes {
            self.visit_home(home);
        }
        for pattern in &self.request.optional_directories {
            self.walker.include_in_scope(pattern);
            for directory in expand_pattern(pattern) {
                self.visit_configured_directory(&directory);
            }
        }
        for directory in &self.request.required_directories {
            self.walker.include_in_scope(directory);
            self.visit_configured_directory(directory);
        }
        self.walker.lock_output().cache_directories.extend_from_slice(&self.request.cache_directories);
    }

    fn visit_home(&self, home: &Path) {
        let walker = &self.walker;
        self.include_home_in_scope(home);
        if walker.is_excluded(home) {
            return walker.record_skipped_directory(home, "SKEP_LEAVE_OUT excludes the home directory");
        }
        let home_entry = match WalkEntry::from_path(home, format_path(home), Some(0)) {
            Ok(entry) => WalkEntry { watched_levels: ALWAYS_WATCHED_LEVELS, ..entry },
            Err(error) => return walker.record_read_error(home, &error),
        };
        if let Some(reason) = find_unavailability_reason(home) {
            walker.record_skipped_directory(home, reason);
        }
        walker.watch(&home_entry, WatchedKind::Directory);
        self.list_covered_entries(&home_entry).par_iter().for_each(|entry| walker.visit_top_level_entry(entry));
    }

    fn include_home_in_scope(&self, home: &Path) {
        let printed_path = format_path(home);
        let baseline_paths = BASELINE_HOME_ENTRIES.map(|name| format!("{printed_path}/{name}").into());
        let path_scope = &mut self.walker.lock_output().plan.path_scope;
        match self.request.profile {
            ScanProfile::Baseline => path_scope.included.extend(baseline_paths),
            ScanProfile::Project => {
                path_scope.included.push(printed_path.into());
                path_scope.excluded.extend(baseline_paths);
            }
        }
    }

    /// Lists `directory`, without the entries of a home that the other profile covers.
    fn list_covered_entries(&self, directory: &WalkEntry) -> Vec<WalkEntry> {
        let mut entries = self.walker.list_entries_on_disk(directory);
        if directory.depth == Some(0) {
            entries.retain(|entry| PlanRequest::is_home_path_in_profile(self.request.profile, Path::new(entry.name())));
        }
        entries
    }

    /// Covers a directory from the settings, even if it is a symlink or is inside a private directory.
    fn visit_configured_directory(&mut self, directory: &Path) {
        // The logical path is `.`, because the full path would match the very rule that the operator is overriding.
        let entry = trust::resolve_configured_directory(directory)
            .and_then(|path| WalkEntry::from_path(&path, ".".into(), None));
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => return self.walker.record_read_error(directory, &error),
        };
        let is_required = self.request.required_directories.iter().any(|required| required == directory);
        if is_required && mounts::is_empty_and_unmounted(&entry.path) {
            self.walker.record_skipped_directory(&entry.path, NOT_MOUNTED_REASON);
        }
        if entry.path != directory {
            self.walker.include_in_scope(&entry.path);
        }
        // `/usr/lib64` is a symlink to `/usr/lib` on some systems.
        if self.visited_directories.insert(entry.path.canonicalize().unwrap_or(entry.path.clone())) {
            self.walker.visit_top_level_entry(&entry);
        }
    }

    /// Handles the symlinks and cache settings that the walk has found, and those to which they lead.
    fn visit_linked_trees(&mut self) {
        loop {
            let symlinks = mem::take(&mut self.walker.lock_output().symlinks);
            let cache_directories = mem::take(&mut self.walker.lock_output().cache_directories);
            if symlinks.is_empty() && cache_directories.is_empty() {
                return;
            }
            for symlink in symlinks.into_iter().sorted_by(|left, right| left.path.cmp(&right.path)) {
                self.handle_symlink(&symlink);
            }
            for directory in cache_directories.into_iter().sorted().dedup() {
                self.handle_cache_directory(&directory);
            }
        }
    }

    fn is_covered(&self, canonical_path: &Path) -> bool {
        self.covered_paths.iter().any(|directory| canonical_path.starts_with(directory))
    }
}

/// Returns why the existing directory `home` does not have the account's files.
fn find_unavailability_reason(home: &Path) -> Option<&'static str> {
    if home.join(LOCKED_HOME_MARKER).symlink_metadata().is_ok() {
        return Some("the home is locked");
    }
    // An empty home that the account owns is normal for a new account.
    let has_other_owner = fs::metadata(home).is_ok_and(|metadata| metadata.uid() != uzers::get_effective_uid());
    (has_other_owner && mounts::is_empty_and_unmounted(home)).then_some(NOT_MOUNTED_REASON)
}
