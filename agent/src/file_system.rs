//! File operations that are safe to interrupt and repeat: atomic replacement, idempotent removal, and lock files.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

use anyhow::{Context, Result};

/// Replaces `path` with `bytes`. A process that reads or executes the file concurrently sees either the old content or
/// the new. The new content is durable on return.
pub fn write_file_atomically(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let write = || {
        let directory = path.parent().unwrap_or(path);
        let mut temp_file = tempfile::NamedTempFile::new_in(directory)?;
        temp_file.write_all(bytes)?;
        temp_file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        temp_file.as_file().sync_all()?;
        temp_file.persist(path)?;
        File::open(directory)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Opens the file at `path` without locking it. Creates the file and its directory, for their owner only, if necessary.
pub fn open_lock_file(path: &Path) -> Result<File> {
    let directory = path.parent().unwrap_or(path);
    let open = || {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        File::create(path)
    };
    open().with_context(|| format!("cannot write in {}", directory.display()))
}

pub fn remove_file_if_exists(path: &Path) -> Result<()> {
    ignore_not_found(fs::remove_file(path)).with_context(|| format!("cannot remove {}", path.display()))
}

pub fn remove_directory_tree_if_exists(path: &Path) -> io::Result<()> {
    ignore_not_found(fs::remove_dir_all(path))
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
