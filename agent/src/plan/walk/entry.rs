//! A directory entry that matters to the walk. Most files do not, and are dropped when their directory is listed.

use std::{
    fs::{self, FileType},
    io,
    path::{Path, PathBuf},
};

use skep_collectors::{Collector, FilePath, find_collector};
use skep_shared::record::detect_file_ecosystem;

use crate::plan::{availability::parse_placeholder_name, policy::get_last_component, printed_path::format_path, watch};

/// The number of directory levels, starting with a home or a new directory, that are watched even with no manifest.
pub const ALWAYS_WATCHED_LEVELS: u8 = 3;

#[derive(Clone)]
pub struct WalkEntry {
    pub path: PathBuf,
    /// The path as the user sees it, which differs from `path` below a symlink. The policy matches this path.
    pub logical_path: String,
    /// 0 for a home, 1 directly under a home, and `None` outside every home.
    pub depth: Option<usize>,
    pub file_type: FileType,
    /// `path` goes through a symlink.
    pub is_via_symlink: bool,
    /// The entry is a package's directory or is inside one, so it is not watched.
    pub is_in_package: bool,
    /// The entry is watched even with no manifest if this is positive. It decreases with each level.
    pub watched_levels: u8,
    pub readers: FileReaders,
}

/// The programs that read a file, as far as its path tells.
#[derive(Clone, Copy, Default)]
pub struct FileReaders {
    pub has_scanner: bool,
    pub collector: Option<&'static Collector>,
}

#[derive(Default)]
pub struct DirectoryListing {
    /// The subdirectories, the symlinks, and the files that have a reader.
    pub entries: Vec<WalkEntry>,
    /// Includes the files that are not in `entries`.
    pub entry_count: u64,
    pub is_project: bool,
    /// The number of manifests that iCloud Drive has replaced with a placeholder.
    pub placeholder_count: u64,
}

impl FileReaders {
    pub fn detect(path: &str) -> Self {
        Self { has_scanner: detect_file_ecosystem(path).is_some(), collector: find_collector(FilePath::new(path)) }
    }

    pub fn has_any(self) -> bool {
        self.has_scanner || self.collector.is_some()
    }
}

impl WalkEntry {
    /// Creates the entry at which a walk starts. Fails if `path`, or its target, does not exist.
    pub fn from_path(path: &Path, logical_path: String, depth: Option<usize>) -> io::Result<Self> {
        let file_type = fs::metadata(path)?.file_type();
        Ok(Self {
            path: path.into(),
            logical_path,
            depth,
            file_type,
            is_via_symlink: false,
            is_in_package: false,
            watched_levels: 1,
            readers: if file_type.is_dir() { FileReaders::default() } else { FileReaders::detect(&format_path(path)) },
        })
    }

    pub fn name(&self) -> &str {
        get_last_component(&self.logical_path)
    }

    pub fn list_children(&self) -> io::Result<DirectoryListing> {
        let mut listing = DirectoryListing::default();
        let mut child_path = format_path(&self.path) + "/";
        let directory_len = child_path.len();
        for child in fs::read_dir(&self.path)? {
            let child = child?;
            listing.entry_count += 1;
            let file_type = match child.file_type() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                result => result?,
            };
            let file_name = child.file_name();
            child_path.truncate(directory_len);
            match file_name.to_str() {
                Some(name) => child_path.push_str(name),
                None => child_path.push_str(&format_path(file_name.as_ref())),
            }
            let name = &child_path[directory_len..];
            listing.is_project |= watch::is_project_marker(name);
            let readers = if file_type.is_dir() { FileReaders::default() } else { FileReaders::detect(&child_path) };
            if !(file_type.is_dir() || file_type.is_symlink() || readers.has_any()) {
                if let Some(original_name) = parse_placeholder_name(name) {
                    let original_path = [&child_path[..directory_len], original_name].concat();
                    listing.placeholder_count += u64::from(FileReaders::detect(&original_path).has_any());
                }
                continue;
            }
            listing.entries.push(WalkEntry {
                path: self.path.join(&file_name),
                logical_path: [&self.logical_path, "/", name].concat(),
                depth: self.depth.map(|depth| depth + 1),
                file_type,
                is_via_symlink: self.is_via_symlink,
                is_in_package: self.is_in_package
                    || (!file_type.is_file() && watch::is_package_directory(FilePath::new(&child_path))),
                watched_levels: self.watched_levels.saturating_sub(1),
                readers,
            });
        }
        Ok(listing)
    }
}
