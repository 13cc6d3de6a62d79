//! The planner's output.

use std::{ffi::OsString, time::SystemTime};

use serde::{Deserialize, Serialize};
use skep_shared::record::{NotCoveredEntry, PathScope};

use super::{collect::CollectedFile, watch::WatchedPath};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ScanPlan {
    pub roots: Vec<PlannedRoot>,
    /// `--exclude` values for directories that contain no file that a known release of the scanner reads.
    pub pruned_directories: Vec<OsString>,
    pub path_scope: PathScope,
    pub not_covered: Vec<NotCoveredEntry>,
    /// The walk timed out, so the plan may be missing directories.
    pub is_truncated: bool,
    /// A home directory is missing, locked or not mounted.
    pub has_unavailable_home: bool,
    /// When the walk started. `None` if there was no walk.
    pub started_at: Option<SystemTime>,
    pub collected_files: Vec<CollectedFile>,
    /// The number of directories and manifests that were not read, because they are only in the cloud.
    pub cloud_only_count: u64,
    /// The paths that later change checks must examine. A change check returns only those that it has read.
    pub watched_paths: Vec<WatchedPath>,
}

/// One `--root` argument of the scanner.
#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedRoot {
    pub path: OsString,
    /// The root contains a file whose name the scanner recognizes.
    pub has_known_files: bool,
    /// `path` goes through a symlink, so the scanner may also reach the same directory by another path.
    pub is_via_symlink: bool,
}
