//! Heuristics that distinguish an unmounted disk from a directory that was emptied or deleted.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// The directories under which disks are usually mounted.
const MOUNT_PARENT_DIRECTORIES: [&str; 5] = ["/Volumes", "/media", "/mnt", "/run/media", "/net"];

/// The mount points in `/etc/fstab`.
pub struct MountTable {
    mount_points: Vec<PathBuf>,
}

impl MountTable {
    pub fn load() -> Self {
        let fstab = fs::read_to_string("/etc/fstab").unwrap_or_default();
        let mount_points = fstab
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split_whitespace().nth(1))
            .map(|mount_point| mount_point.replace("\\040", " ").into())
            .collect();
        Self { mount_points }
    }

    pub fn has_mount_point(&self, directory: &Path) -> bool {
        self.mount_points.iter().any(|mount_point| mount_point == directory)
    }
}

/// Returns `true` if `directory` is empty and is on the same device as its parent.
pub fn is_empty_and_unmounted(directory: &Path) -> bool {
    is_empty_directory(directory) && get_device_id(directory) == get_device_id(&directory.join(".."))
}

pub fn is_under_mount_parent(path: &Path) -> bool {
    MOUNT_PARENT_DIRECTORIES.iter().any(|directory| path.starts_with(directory))
}

/// Returns `true` if the nearest existing ancestor of `missing_path` is a mount point with no disk, or a directory of
/// mount points.
pub fn is_disk_missing(missing_path: &Path) -> bool {
    let Some(ancestor) = missing_path.ancestors().find(|ancestor| ancestor.exists()) else { return true };
    // `/media` and `/run/media` have a directory for each user.
    let is_mount_parent = |path: &Path| MOUNT_PARENT_DIRECTORIES.iter().any(|directory| path == Path::new(directory));
    let is_on_parent_device = || get_device_id(ancestor) == get_device_id(&ancestor.join(".."));
    !is_under_mount_parent(ancestor)
        || is_mount_parent(ancestor)
        || (ancestor.parent().is_some_and(is_mount_parent) && is_on_parent_device())
}

/// If `missing_path` had only been deleted, its nearest existing ancestor would normally still have entries.
pub fn may_be_on_unmounted_disk(missing_path: &Path) -> bool {
    let existing_ancestor = missing_path.ancestors().find(|ancestor| ancestor.exists());
    is_under_mount_parent(missing_path)
        || existing_ancestor.is_none_or(|ancestor| ancestor == Path::new("/") || is_empty_directory(ancestor))
}

fn get_device_id(path: &Path) -> Option<u64> {
    fs::metadata(path).map(|metadata| metadata.dev()).ok()
}

fn is_empty_directory(directory: &Path) -> bool {
    fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_none())
}
