//! Decides which symlinks root may follow. Root walks directories in which other accounts can write, such as
//! Homebrew's and `/Users/Shared`, and a symlink there could point at any private path.

use std::{
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::accounts::{ROOT_UID, is_running_as_root};

const OTHERS_READ_BIT: u32 = 0o004;

/// Returns the target of the configured directory `path` if it is a symlink, and otherwise `path`. Root follows only a
/// symlink that it owns.
pub fn resolve_configured_directory(path: &Path) -> io::Result<PathBuf> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_symlink() {
        return Ok(path.into());
    }
    if is_running_as_root() && metadata.uid() != ROOT_UID {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    path.canonicalize()
}

/// Returns `false` if root would reach `path` through a symlink whose owner could not read the target. A directory of
/// another account counts as unreadable, because it may contain private ones.
pub fn is_trusted_path(path: &Path) -> bool {
    !is_running_as_root() || path.ancestors().all(is_trusted_component)
}

fn is_trusted_component(path: &Path) -> bool {
    let Ok(symlink) = path.symlink_metadata() else { return true };
    !symlink.is_symlink()
        || symlink.uid() == ROOT_UID
        || path.metadata().is_ok_and(|target| {
            target.uid() == symlink.uid() || (target.is_file() && target.mode() & OTHERS_READ_BIT != 0)
        })
}
