//! Turns the output of a walk, which is in no particular order, into a sorted [`ScanPlan`] within the scanner's limits.

use std::mem;

use skep_shared::record::{NotCoveredEntry, PathScope, SkippedPath};

use super::tree::{TreeWalker, WalkOutput};
use crate::plan::{printed_path::format_path, scan_plan::ScanPlan};

/// The roots must fit on a command line, and in a summary record.
const MAX_ROOTS: usize = 4000;
const MAX_TOTAL_ROOT_BYTES: usize = 400 << 10;

pub fn finish_plan(walker: &TreeWalker) -> ScanPlan {
    let mut output = mem::take(&mut *walker.lock_output());
    // A change check runs the scanner once for each batch of roots.
    select_roots(&mut output, walker.request.watched_paths.is_none());
    let WalkOutput { mut plan, skipped_paths, pruning_candidates, .. } = output;
    plan.pruned_directories = pruning_candidates.select_exclusions(&walker.request.homes);
    finish_path_scope(&mut plan.path_scope, walker);
    plan.collected_files.sort_by(|left, right| left.path.cmp(&right.path));
    plan.watched_paths.sort_by(|left, right| left.path.cmp(&right.path));
    plan.watched_paths.dedup_by(|left, right| left.path == right.path);
    plan.not_covered = SkippedPath::collapse_to_limits(skipped_paths).iter().map(NotCoveredEntry::from).collect();
    plan.started_at = Some(walker.started_at);
    plan.is_truncated = walker.has_timed_out();
    plan
}

/// Sorts and deduplicates the roots, and skips those that cannot be passed to the scanner.
fn select_roots(WalkOutput { plan, skipped_paths, .. }: &mut WalkOutput, has_root_limit: bool) {
    let mut roots = mem::take(&mut plan.roots);
    // Roots through symlinks are first, because the scanner walks a directory only under the first path to it.
    roots.sort_by(|left, right| {
        (right.is_via_symlink.cmp(&left.is_via_symlink))
            .then(right.has_known_files.cmp(&left.has_known_files))
            .then_with(|| left.path.cmp(&right.path))
    });
    roots.dedup_by(|left, right| left.path == right.path);
    let mut total_bytes = 0;
    for root in roots {
        total_bytes += root.path.len();
        // The scanner splits a `--root` argument at each comma.
        let skip_reason = if root.path.as_encoded_bytes().contains(&b',') {
            "the scanner cannot be given a name with a comma"
        } else if has_root_limit && (plan.roots.len() == MAX_ROOTS || total_bytes > MAX_TOTAL_ROOT_BYTES) {
            "the directory count exceeds the scanner's root limit"
        } else {
            plan.roots.push(root);
            continue;
        };
        if root.has_known_files {
            skipped_paths.insert(SkippedPath::from_directory(&format_path(root.path.as_ref()), skip_reason));
        }
    }
}

/// Excludes other runs' directories and the operator's exclusions from `path_scope`, and sorts it.
fn finish_path_scope(path_scope: &mut PathScope, walker: &TreeWalker) {
    path_scope.excluded.retain(|path| !path_scope.included.contains(path));
    let other_run_paths: Vec<String> = (walker.request.other_run_directories.iter())
        .map(|directory| format_path(directory))
        .filter(|path| path_scope.contains_path(path))
        .collect();
    path_scope.excluded.extend(other_run_paths.into_iter().map(Into::into));
    for directory in &walker.excluded_directories {
        path_scope.exclude_directory(&format_path(directory));
    }
    for paths in [&mut path_scope.included, &mut path_scope.excluded] {
        paths.sort();
        paths.dedup();
    }
}
