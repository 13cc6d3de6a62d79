//! Handles symlinks to directories, which the scanner skips without a diagnostic.
//!
//! A symlink that may lead to the user's projects is either followed or reported as not covered.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use skep_collectors::{FilePath, FileRole, LINKED_PACKAGE};
use skep_shared::path::normalize_path;

use super::{
    NOT_MOUNTED_REASON, Planner,
    entry::{FileReaders, WalkEntry},
    tree::Disposition,
    trust::is_trusted_path,
};
use crate::{
    plan::{
        collect::collect_file,
        mounts,
        policy::{self, DirectoryRule},
        printed_path::format_path,
        watch::WatchedKind,
    },
    profile::ScanProfile,
};

impl Planner<'_> {
    pub(super) fn handle_symlink(&mut self, symlink: &WalkEntry) {
        let target = match symlink.path.canonicalize() {
            Ok(target) => target,
            Err(error) => return self.handle_broken_symlink(symlink, &error),
        };
        let is_skipped_by_policy =
            matches!(self.walker.find_rule(symlink), Some((DirectoryRule::Private | DirectoryRule::NoPackages, _)));
        if is_skipped_by_policy || self.walker.is_excluded(&target) {
            return;
        }
        if self.is_private_target(&target) {
            return self.record_skipped_symlink(symlink, "the symlink target is in an excluded private directory");
        }
        let is_covered = self.is_covered(&target);
        if is_npm_package_path(&format_path(&symlink.path)) {
            self.collect_linked_package(symlink, &target, is_covered);
        }
        let is_outside_homes = symlink.depth.is_none();
        if is_outside_homes {
            return;
        }
        if !is_covered && (policy::is_system_directory(&format_path(&target)) || self.is_ancestor_of_home(&target)) {
            // Tools create such symlinks below the top level of a home, and Nix creates `result` at any level.
            if symlink.depth == Some(1) && !target.starts_with("/nix") {
                self.record_skipped_symlink(symlink, "the symlink target is a system directory");
            }
        } else if !is_covered && mounts::is_empty_and_unmounted(&target) {
            self.record_skipped_symlink(symlink, NOT_MOUNTED_REASON);
            self.walker.lock_output().plan.path_scope.excluded.push(format_path(&target).into());
        } else if requires_symlink_path(symlink, &target, is_covered) {
            self.cover_via_symlink_path(symlink, target);
        } else {
            self.collect_files_named_by_symlink(symlink, &target);
            if !is_covered && let Ok(entry) = WalkEntry::from_path(&target, symlink.logical_path.clone(), symlink.depth)
            {
                self.cover_new_tree(&WalkEntry { watched_levels: symlink.watched_levels.max(1), ..entry });
            }
        }
    }

    /// Reports a broken symlink if its target may reappear, as when a disk is mounted again.
    fn handle_broken_symlink(&self, symlink: &WalkEntry, error: &io::Error) {
        let Some(depth) = symlink.depth else { return };
        let Some(target) = read_lexical_target(&symlink.path).map(PathBuf::from) else { return };
        let is_in_home = self.canonical_homes.iter().chain(&self.request.homes).any(|home| target.starts_with(home));
        let is_near_home_root = matches!(depth, 1 | 2);
        let may_reappear = if is_near_home_root {
            error.kind() == io::ErrorKind::PermissionDenied
                || (!is_in_home && mounts::may_be_on_unmounted_disk(&target))
        } else {
            // A checked-out project may contain symlinks to any path on its author's machine.
            mounts::is_under_mount_parent(&target)
        };
        if may_reappear {
            self.record_skipped_symlink(symlink, "the symlink target is missing or unreadable");
        }
    }

    /// Collects the package that `npm link` or a workspace has put in `node_modules`, unless the scanner finds it.
    fn collect_linked_package(&self, symlink: &WalkEntry, target: &Path, is_target_covered: bool) {
        let manifest = symlink.path.join("package.json");
        let is_found_by_scanner = is_target_covered && is_npm_package_path(&format_path(target));
        let is_on_disk = || self.walker.is_on_disk(target) && self.walker.is_on_disk(&manifest);
        if is_found_by_scanner || !is_on_disk() || !is_trusted_path(&manifest) {
            return;
        }
        let Some(file) = collect_file(&LINKED_PACKAGE, &manifest) else { return };
        // A package manager's own store has registry packages, and not the user's code.
        let is_in_store = target.iter().any(|name| name == "node_modules") || target.starts_with("/nix");
        let file = if is_in_store { file.without_sources() } else { file };
        self.walker.lock_output().plan.collected_files.push(file);
    }

    /// Collects the files that are recognized only by the name of `symlink`, as when `~/.codex` links to a dotfiles
    /// repository.
    fn collect_files_named_by_symlink(&self, symlink: &WalkEntry, target: &Path) {
        if symlink.is_in_package || symlink.path.file_name() == target.file_name() {
            return;
        }
        for file in self.walker.list_entries_on_disk(symlink) {
            let real_path = format_path(&target.join(file.name()));
            if let Some(collector) = file.readers.collector
                && collector.role != FileRole::Fallback
                && !FileReaders::detect(&real_path).has_any()
                && self.walker.is_on_disk(&file.path)
            {
                self.walker.collect(collector, &file);
                self.walker.watch(&file, WatchedKind::File);
            }
        }
    }

    /// Adds `directory`, whose path is canonical, to the path scope, and walks it.
    pub(super) fn cover_new_tree(&mut self, directory: &WalkEntry) {
        self.covered_paths.push(directory.path.clone());
        self.walker.include_in_scope(&directory.path);
        if let Disposition::Scanned { has_known_files } = self.walker.visit_directory(directory).disposition {
            self.walker.add_root(directory, has_known_files);
        }
    }

    /// Adds roots for the entries of `symlink`.
    ///
    /// The scanner rejects a symlink as a root, but accepts a path through one.
    fn cover_via_symlink_path(&mut self, symlink: &WalkEntry, target: PathBuf) {
        let mut ancestors = symlink.path.ancestors().skip(1);
        let is_cycle = ancestors.any(|ancestor| ancestor.canonicalize().is_ok_and(|path| path.starts_with(&target)));
        if is_cycle || !self.visited_directories.insert(target) {
            return;
        }
        let directory = WalkEntry { is_via_symlink: true, ..symlink.clone() };
        if let Some((DirectoryRule::PrivateExceptAllowlist, _)) = self.walker.find_rule(symlink) {
            return self.walker.add_allowlisted_roots(&directory, policy::MAX_ALLOWLIST_DEPTH);
        }
        self.walker.watch(&directory, WatchedKind::Directory);
        for entry in self.walker.list_entries_on_disk(&directory) {
            self.walker.visit_entry_as_root(&entry);
        }
    }

    /// Returns `true` if the canonical path `target` is in a private directory that the operator has not added.
    pub(super) fn is_private_target(&self, target: &Path) -> bool {
        let is_private = |directory: &Path| {
            let relative_path = self.canonical_homes.iter().find_map(|home| directory.strip_prefix(home).ok());
            let depth = relative_path.map(|path| path.iter().count());
            matches!(self.walker.policy.find_rule(&format_path(directory), depth), Some((DirectoryRule::Private, _)))
        };
        let contains_target = |directory: &PathBuf| directory.canonicalize().is_ok_and(|path| target.starts_with(path));
        target.ancestors().any(is_private) && !self.request.optional_directories.iter().any(contains_target)
    }

    pub(super) fn is_ancestor_of_home(&self, directory: &Path) -> bool {
        self.canonical_homes.iter().any(|home| home.starts_with(directory) && home != directory)
    }

    /// In `baseline`, only top-level symlinks are reported. Deeper ones are internal to the tools.
    fn record_skipped_symlink(&self, symlink: &WalkEntry, reason: &str) {
        let is_reported = symlink.depth.is_some_and(|depth| depth == 1 || self.request.profile == ScanProfile::Project);
        if is_reported {
            self.walker.record_skipped_directory(&symlink.path, reason);
        }
    }
}

/// Returns `true` if `entry` is an executable's link in `node_modules`, or links one package to another in the same
/// project. pnpm creates thousands of these, and the walk reaches their targets anyway.
pub fn is_link_between_packages(entry: &WalkEntry) -> bool {
    let path = format_path(&entry.path);
    let Some((project, _)) = path.split_once("/node_modules/") else { return false };
    FilePath::new(&path).ancestor_names() == ["node_modules", ".bin"]
        || read_lexical_target(&entry.path).is_some_and(|target| {
            target.strip_prefix(project).is_some_and(|rest| rest.starts_with("/node_modules/"))
                && is_npm_package_path(&target)
        })
}

/// Returns the absolute target of `symlink`, without resolving any further symlink.
fn read_lexical_target(symlink: &Path) -> Option<String> {
    let target = symlink.with_file_name(fs::read_link(symlink).ok()?);
    Some(normalize_path(&format_path(&target)).into())
}

/// Returns `true` if the scanner recognizes the packages in `target` only by the path of `symlink`.
fn requires_symlink_path(symlink: &WalkEntry, target: &Path, is_target_covered: bool) -> bool {
    // A linked package whose target is already covered is one of the project's own workspaces.
    let is_linked_package = !is_target_covered
        && is_npm_package_path(&format_path(&symlink.path))
        && !is_npm_package_path(&format_path(target));
    let are_both_node_modules = symlink.name() == "node_modules" && target.ends_with("node_modules");
    is_linked_package || (policy::is_name_significant_to_scanner(symlink.name()) && !are_both_node_modules)
}

/// Returns `true` if `path` ends with `node_modules/NAME` or `node_modules/@SCOPE/NAME`.
fn is_npm_package_path(path: &str) -> bool {
    match FilePath::new(path).ancestor_names() {
        [_, "node_modules"] => true,
        [grandparent, parent] => grandparent == "node_modules" && parent.starts_with('@'),
    }
}
