//! Sentinel files, which detect a scan that a signal interrupted.
//!
//! The two files are the scanner's first and last roots, and it prints a diagnostic for each. If there is a diagnostic
//! for the first but not for the last, the scan was interrupted, even though its summary says `complete`.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

/// The files are deleted on drop.
pub struct SentinelFiles {
    directory: TempDir,
    /// The first root and the last root.
    pub paths: [PathBuf; 2],
}

impl SentinelFiles {
    pub fn create() -> io::Result<Self> {
        // Every account can read /tmp, unlike root's own temporary directory.
        let directory = tempfile::Builder::new().prefix("skep-").tempdir_in("/tmp")?;
        fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o755))?;
        let paths = ["mcp.json", ".mcp.json"].map(|file_name| directory.path().join(file_name));
        for path in &paths {
            fs::write(path, "{}")?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o644))?;
        }
        Ok(Self { directory, paths })
    }

    /// Returns `true` if `path` is in the sentinels' temporary directory.
    pub fn contains_path(&self, path: &str) -> bool {
        Path::new(path).starts_with(self.directory.path())
    }
}
