//! Walks one directory tree, in parallel. It follows no symlink to a directory, but lists them for [`super::Planner`].
//!
//! A directory becomes a single root if the scanner can safely walk all of it. Otherwise it is split: each entry that
//! contains files which the scanner reads becomes a root.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Instant, SystemTime},
};

use rayon::prelude::*;
use skep_collectors::FilePath;
use skep_shared::record::SkippedPath;

use super::{
    NOT_MOUNTED_REASON, canonicalize_existing,
    entry::{DirectoryListing, WalkEntry},
    pruning::{MIN_PRUNED_ENTRY_COUNT, PruningCandidates},
    symlinks::is_link_between_packages,
};
use crate::plan::{
    availability::Availability,
    mounts::{self, MountTable},
    policy::{self, ALLOWLISTED_ENTRIES, DirectoryPolicy, DirectoryRule, MAX_ALLOWLIST_DEPTH},
    printed_path::{format_io_error, format_path},
    request::PlanRequest,
    scan_plan::{PlannedRoot, ScanPlan},
    watch::{self, WatchedKind, WatchedPath},
};

pub struct TreeWalker<'a> {
    pub request: &'a PlanRequest,
    pub policy: DirectoryPolicy,
    mounts: MountTable,
    detect_availability: fn(&Path) -> Availability,
    pub started_at: SystemTime,
    deadline: Instant,
    has_timed_out: AtomicBool,
    /// The request's `excluded_directories`, both as given and canonicalized.
    pub excluded_directories: Vec<PathBuf>,
    /// In a change check, the paths that are examined on their own, and not as part of a changed ancestor.
    pub already_watched_paths: HashSet<&'a OsStr>,
    output: Mutex<WalkOutput>,
}

#[derive(Default)]
pub struct WalkOutput {
    pub plan: ScanPlan,
    pub skipped_paths: BTreeSet<SkippedPath>,
    /// The symlinks whose target is a directory or cannot be read, and that have not been handled yet.
    pub symlinks: Vec<WalkEntry>,
    /// The cache directories that settings files name, and that have not been handled yet.
    pub cache_directories: Vec<String>,
    pub pruning_candidates: PruningCandidates,
}

#[derive(Clone, Copy)]
pub struct Visit {
    pub disposition: Disposition,
    /// The entry is, or contains, something that change checks must reach.
    pub needs_watch: bool,
    /// The number of entries below the entry, at any depth.
    pub entry_count: u64,
}

/// What would happen to an entry if its parent directory were a root.
#[derive(Clone, Copy, PartialEq)]
pub enum Disposition {
    /// The scanner would read everything in the entry that must be covered.
    Scanned { has_known_files: bool },
    /// The scanner would skip the entry. Anything in it that must be covered has its own root.
    Ignored,
    /// The scanner must not reach the entry, so the parent cannot be a root.
    MustExclude,
    /// The entry is a file that the scanner would download.
    CloudOnlyFile,
}

impl From<Disposition> for Visit {
    fn from(disposition: Disposition) -> Self {
        Self { disposition, needs_watch: false, entry_count: 0 }
    }
}

impl<'a> TreeWalker<'a> {
    pub fn new(
        request: &'a PlanRequest,
        started_at: SystemTime,
        detect_availability: fn(&Path) -> Availability,
    ) -> Self {
        let excluded_directories = &request.excluded_directories;
        Self {
            request,
            policy: DirectoryPolicy::new(),
            mounts: MountTable::load(),
            detect_availability,
            started_at,
            deadline: Instant::now() + request.timeout,
            has_timed_out: AtomicBool::new(false),
            excluded_directories: excluded_directories
                .iter()
                .cloned()
                .chain(canonicalize_existing(excluded_directories))
                .collect(),
            already_watched_paths: (request.watched_paths.iter().flatten())
                .map(|watched| watched.path.as_os_str())
                .collect(),
            output: Mutex::default(),
        }
    }

    pub fn lock_output(&self) -> MutexGuard<'_, WalkOutput> {
        self.output.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_timed_out(&self) -> bool {
        self.has_timed_out.load(Ordering::Relaxed)
    }

    /// A top-level directory becomes a root even without known files, because a newer scanner may recognize more.
    pub fn visit_top_level_entry(&self, entry: &WalkEntry) {
        let visit = self.visit_entry(entry);
        if let Disposition::Scanned { has_known_files } = visit.disposition
            && (has_known_files || entry.file_type.is_dir())
        {
            self.consider_pruning(entry, visit);
            self.add_root(entry, has_known_files);
        }
    }

    /// Visits `entry`, and makes it a root if it contains known files and the scanner can walk all of it.
    pub fn visit_entry_as_root(&self, entry: &WalkEntry) {
        if self.visit_entry(entry).disposition == (Disposition::Scanned { has_known_files: true }) {
            self.add_root(entry, true);
        }
    }

    fn visit_entry(&self, entry: &WalkEntry) -> Visit {
        if self.is_excluded(&entry.path) || self.already_watched_paths.contains(entry.path.as_os_str()) {
            return Disposition::MustExclude.into();
        }
        if entry.file_type.is_dir() {
            return self.visit_directory(entry);
        }
        if entry.file_type.is_file() {
            return self.visit_file(entry);
        }
        if !entry.readers.has_any() && is_link_between_packages(entry) {
            return Disposition::Ignored.into();
        }
        // The entry is a symlink, or a special file with the name of a manifest.
        match fs::metadata(&entry.path) {
            Ok(target) if target.is_file() => return self.visit_file(entry),
            Ok(target) if !target.is_dir() => self.record_skipped_file(entry, "it is not a regular file"),
            _ => self.lock_output().symlinks.push(entry.clone()),
        }
        let could_block_scanner = entry.readers.has_scanner && entry.path.exists();
        (if could_block_scanner { Disposition::MustExclude } else { Disposition::Ignored }).into()
    }

    pub fn visit_directory(&self, directory: &WalkEntry) -> Visit {
        let printed_path = format_path(&directory.path);
        if let Some(disposition) = self.apply_policy(directory, &printed_path) {
            return disposition.into();
        }
        let is_skipped_by_scanner = self.policy.is_skipped_by_scanner(&printed_path);
        let Some(DirectoryListing { entries, entry_count, is_project, .. }) = self.list_entries(directory) else {
            if is_skipped_by_scanner {
                return Disposition::Ignored.into();
            }
            // After a timeout, a directory that was not listed is assumed to contain known files.
            return Disposition::Scanned { has_known_files: self.has_timed_out() }.into();
        };
        if entries.is_empty()
            && self.mounts.has_mount_point(&directory.path)
            && mounts::is_empty_and_unmounted(&directory.path)
        {
            self.record_skipped_directory(&directory.path, NOT_MOUNTED_REASON);
        }

        let visits: Vec<Visit> = entries.par_iter().map(|entry| self.visit_entry(entry)).collect();
        let needs_watch = is_project
            || visits.iter().any(|visit| visit.needs_watch)
            || watch::is_watched_when_empty(FilePath::new(&printed_path));
        if needs_watch || directory.watched_levels > 0 {
            self.watch(directory, WatchedKind::Directory);
        }

        let entry_count = entry_count + visits.iter().map(|visit| visit.entry_count).sum::<u64>();
        let has_entry = |disposition| visits.iter().any(|visit| visit.disposition == disposition);
        let has_cloud_only_file = has_entry(Disposition::CloudOnlyFile);
        let can_be_root = !is_skipped_by_scanner
            && !has_cloud_only_file
            && !has_entry(Disposition::MustExclude)
            && !policy::is_too_broad_for_root(&printed_path)
            && !self.is_home(&directory.path);
        if can_be_root {
            let has_known_files = has_entry(Disposition::Scanned { has_known_files: true });
            if has_known_files {
                entries.iter().zip(visits).for_each(|(entry, visit)| self.consider_pruning(entry, visit));
            }
            return Visit { disposition: Disposition::Scanned { has_known_files }, needs_watch, entry_count };
        }
        for (entry, visit) in entries.iter().zip(&visits) {
            // With a lock file or `METADATA`, the scanner also opens files beside it. A collector does not.
            let is_left_to_collector =
                has_cloud_only_file && entry.readers.collector.is_some() && entry.name() != "package.json";
            if visit.disposition == (Disposition::Scanned { has_known_files: true }) && !is_left_to_collector {
                self.add_root(entry, true);
            }
        }
        let disposition = if is_skipped_by_scanner { Disposition::Ignored } else { Disposition::MustExclude };
        Visit { disposition, needs_watch, entry_count }
    }

    fn consider_pruning(&self, entry: &WalkEntry, visit: Visit) {
        let has_no_known_files = visit.disposition == Disposition::Scanned { has_known_files: false };
        if has_no_known_files && visit.entry_count >= MIN_PRUNED_ENTRY_COUNT {
            self.lock_output().pruning_candidates.directories.push((visit.entry_count, entry.path.clone()));
        }
    }

    /// Returns `None` if `directory` must be listed. A private directory is `MustExclude`, so that it stays private
    /// even with a scanner that does not skip it.
    fn apply_policy(&self, directory: &WalkEntry, printed_path: &str) -> Option<Disposition> {
        match self.find_rule(directory) {
            Some((DirectoryRule::Private, pattern)) => {
                let excluded_path = if directory.logical_path == printed_path { &pattern } else { printed_path };
                self.lock_output().plan.path_scope.excluded.push(excluded_path.into());
                return Some(Disposition::MustExclude);
            }
            Some((DirectoryRule::PrivateExceptAllowlist, _)) => {
                self.add_allowlisted_roots(directory, MAX_ALLOWLIST_DEPTH);
                return Some(Disposition::MustExclude);
            }
            Some((DirectoryRule::NoPackages, _)) => return Some(Disposition::Ignored),
            _ => {}
        }
        match (self.detect_availability)(&directory.path) {
            Availability::OnDisk => return None,
            Availability::CloudOnly => self.lock_output().plan.cloud_only_count += 1,
            Availability::DataVault => self.lock_output().plan.path_scope.excluded.push(printed_path.into()),
        }
        Some(Disposition::MustExclude)
    }

    pub fn find_rule(&self, entry: &WalkEntry) -> Option<(DirectoryRule, String)> {
        self.policy.find_rule(&entry.logical_path, entry.depth)
    }

    /// Adds roots for the [`ALLOWLISTED_ENTRIES`] that are at most `remaining_depth` levels below `directory`.
    pub fn add_allowlisted_roots(&self, directory: &WalkEntry, remaining_depth: usize) {
        for entry in self.list_entries(directory).unwrap_or_default().entries {
            if ALLOWLISTED_ENTRIES.contains(&entry.name()) {
                self.visit_entry_as_root(&entry);
            } else if entry.file_type.is_dir() && remaining_depth > 1 && !self.is_excluded(&entry.path) {
                self.add_allowlisted_roots(&entry, remaining_depth - 1);
            }
        }
    }

    /// Lists a directory that the walk has reached by another way than [`Self::visit_directory`], unless that would
    /// download it.
    pub fn list_entries_on_disk(&self, directory: &WalkEntry) -> Vec<WalkEntry> {
        if self.is_on_disk(&directory.path) {
            self.list_entries(directory).unwrap_or_default().entries
        } else {
            Vec::new()
        }
    }

    pub fn is_on_disk(&self, path: &Path) -> bool {
        (self.detect_availability)(path) == Availability::OnDisk
    }

    /// Returns `None` if `directory` cannot be read, or if the deadline has passed.
    fn list_entries(&self, directory: &WalkEntry) -> Option<DirectoryListing> {
        if self.check_deadline() {
            return None;
        }
        match directory.list_children() {
            Ok(listing) => {
                if listing.placeholder_count > 0 {
                    self.lock_output().plan.cloud_only_count += listing.placeholder_count;
                }
                Some(listing)
            }
            // The directory was deleted during the walk.
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                self.record_read_error(&directory.path, &error);
                None
            }
        }
    }

    /// Returns `true` if the deadline has passed, after which the walk reads nothing more.
    pub fn check_deadline(&self) -> bool {
        let is_past_deadline = Instant::now() > self.deadline;
        if is_past_deadline {
            self.has_timed_out.store(true, Ordering::Relaxed);
        }
        is_past_deadline
    }

    pub fn watch(&self, entry: &WalkEntry, kind: WatchedKind) {
        if entry.is_in_package {
            return;
        }
        let has_other_logical_path = entry.path.as_os_str() != entry.logical_path.as_str();
        self.lock_output().plan.watched_paths.push(WatchedPath {
            path: entry.path.clone().into(),
            logical_path: has_other_logical_path.then(|| entry.logical_path.clone()),
            depth: entry.depth,
            kind,
            read_at: self.started_at,
        });
    }

    pub fn record_read_error(&self, directory: &Path, error: &io::Error) {
        self.record_skipped_directory(directory, &format_io_error(error));
    }

    pub fn record_skipped_directory(&self, directory: &Path, reason: &str) {
        self.lock_output().skipped_paths.insert(SkippedPath::from_directory(&format_path(directory), reason));
    }

    pub fn include_in_scope(&self, path: &Path) {
        self.lock_output().plan.path_scope.included.push(format_path(path).into());
    }

    pub fn add_root(&self, entry: &WalkEntry, has_known_files: bool) {
        let root =
            PlannedRoot { path: entry.path.clone().into(), has_known_files, is_via_symlink: entry.is_via_symlink };
        self.lock_output().plan.roots.push(root);
    }

    /// Returns `true` if the operator excluded `path`, or if it is a directory that another run covers.
    pub fn is_excluded(&self, path: &Path) -> bool {
        if self.excluded_directories.iter().any(|directory| path.starts_with(directory)) {
            return true;
        }
        let is_covered_by_other_run =
            self.request.other_run_directories.iter().any(|directory| directory.as_os_str() == path.as_os_str());
        is_covered_by_other_run && !self.is_home(path)
    }

    pub fn is_home(&self, directory: &Path) -> bool {
        self.request.homes.iter().any(|home| home.as_os_str() == directory.as_os_str())
    }
}
