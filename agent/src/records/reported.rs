//! Remembers which packages each watched file listed, so that a change check reports only the new ones.
//!
//! A lock file or an MCP configuration is rewritten far more often than its packages change. A package that leaves a
//! file and returns is new again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skep_shared::text::redact_credentials;

use super::package_line::{FileKey, PackageKey, compute_file_key};
use crate::plan::{WatchedKind, WatchedPath, format_path};

/// It has only hashes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ReportedPackages {
    packages_by_file: BTreeMap<FileKey, BTreeSet<PackageKey>>,
    /// The previous packages of the files that are being read again.
    #[serde(skip)]
    previous_packages_by_file: BTreeMap<FileKey, BTreeSet<PackageKey>>,
}

impl ReportedPackages {
    /// Empties the list of each file in `watched_paths`, which a walk has just read or found to be deleted.
    pub fn begin_reading(&mut self, watched_paths: &[WatchedPath]) {
        for file in watched_paths.iter().filter(|watched| watched.kind != WatchedKind::Directory) {
            let file_key = compute_file_key(&redact_credentials(&format_path(file.path.as_ref())));
            let previous_packages = self.packages_by_file.insert(file_key, BTreeSet::new());
            self.previous_packages_by_file.insert(file_key, previous_packages.unwrap_or_default());
        }
    }

    /// Restores the list of a file that could not be read.
    pub(super) fn cancel_reading(&mut self, file_key: FileKey) {
        if let Some(previous_packages) = self.previous_packages_by_file.get(&file_key) {
            self.packages_by_file.insert(file_key, previous_packages.clone());
        }
    }

    /// Records a package that is being read. Returns `true` unless its file is watched and already listed it.
    pub(super) fn insert(&mut self, file_key: FileKey, package_key: PackageKey) -> bool {
        let Some(previous_packages) = self.previous_packages_by_file.get(&file_key) else { return true };
        self.packages_by_file.entry(file_key).or_default().insert(package_key);
        !previous_packages.contains(&package_key)
    }

    /// Returns `true` if a file that was read again lists other packages than before.
    pub fn has_changed(&self) -> bool {
        let mut files = self.previous_packages_by_file.iter();
        files.any(|(file_key, previous_packages)| self.packages_by_file.get(file_key) != Some(previous_packages))
    }
}
