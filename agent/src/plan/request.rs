//! The planner's input.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{policy, watch::WatchedPath};
use crate::profile::ScanProfile;

/// The directories that one run must cover.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanRequest {
    pub profile: ScanProfile,
    pub homes: Vec<PathBuf>,
    /// Directories that are missing on many machines. A trailing `*` matches every name with that prefix.
    pub optional_directories: Vec<PathBuf>,
    /// Directories that must exist. A missing one may be on an unmounted disk.
    pub required_directories: Vec<PathBuf>,
    pub excluded_directories: Vec<PathBuf>,
    /// Directories that the machine's other runs cover.
    pub other_run_directories: Vec<PathBuf>,
    /// The caches that the account's environment names, in the format of a collector's `cache_directories`.
    pub cache_directories: Vec<String>,
    pub timeout: Duration,
    /// Set for a change check, whose plan covers only what has changed at these paths.
    pub watched_paths: Option<Vec<WatchedPath>>,
}

impl PlanRequest {
    /// Returns `true` if `profile` covers `relative_path`, which is relative to a home directory.
    pub fn is_home_path_in_profile(profile: ScanProfile, relative_path: &Path) -> bool {
        let top_level_name = relative_path.iter().next().unwrap_or_default().to_string_lossy();
        match profile {
            ScanProfile::Baseline => policy::is_in_baseline(&top_level_name),
            ScanProfile::Project => !policy::is_in_baseline(&top_level_name),
        }
    }
}
