//! The files in `changes-1/`, from which change checks know what to examine and what they have reported.
//!
//! They are a cache. A watch list that is missing or corrupt makes its stream's scan due. Without the other files, a check
//! only reports some packages again, or starts a new period.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use skep_shared::text::content_hash;

use super::history::CheckHistory;
use crate::{
    file_system::{open_lock_file, remove_directory_tree_if_exists, remove_file_if_exists, write_file_atomically},
    plan::WatchedPath,
    profile::ScanProfile,
    records::{ReportedPackages, ScannerIdentity},
};

/// The suffix is the version of the files' format: a checksum, and then the postcard of the types that are stored here.
const DIRECTORY_NAME: &str = "changes-1";
const HISTORY_FILE_NAME: &str = "history";

/// One account and profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StreamKey {
    pub uid: u32,
    pub profile: ScanProfile,
}

/// What a stream's last scan found to watch.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WatchList {
    pub paths: Vec<WatchedPath>,
    /// The scan's walk did not fail or time out, and found every home directory.
    pub is_complete: bool,
    pub scanner: ScannerIdentity,
}

/// The paths that checks have read or added since the scan. They are stored apart from the [`WatchList`], which is much
/// larger, because they change nearly every minute.
pub type WatchUpdates = BTreeMap<OsString, WatchedPath>;

pub struct WatchStore {
    directory: PathBuf,
}

impl WatchStore {
    pub fn new(state_directory: &Path) -> Self {
        Self { directory: state_directory.join(DIRECTORY_NAME) }
    }

    /// Opens the file that a writer must lock.
    pub fn open_lock_file(&self) -> Result<File> {
        open_lock_file(&self.directory.join("lock"))
    }

    pub fn load_watch_list(&self, stream: StreamKey) -> Option<WatchList> {
        read_cache_file(&self.format_path(stream, "paths"))
    }

    pub fn load_updates(&self, stream: StreamKey) -> WatchUpdates {
        read_cache_file(&self.format_path(stream, "updates")).unwrap_or_default()
    }

    pub fn load_reported_packages(&self, stream: StreamKey) -> ReportedPackages {
        read_cache_file(&self.format_path(stream, "packages")).unwrap_or_default()
    }

    pub fn load_history(&self) -> CheckHistory {
        read_cache_file(&self.directory.join(HISTORY_FILE_NAME)).unwrap_or_default()
    }

    /// Stores the result of a scan. The list of an unfinished walk does not replace that of a complete one.
    pub fn save_scan(&self, stream: StreamKey, watch_list: &WatchList, packages: &ReportedPackages) -> Result<()> {
        if !watch_list.is_complete && self.load_watch_list(stream).is_some_and(|stored| stored.is_complete) {
            return Ok(());
        }
        self.save_reported_packages(stream, packages)?;
        remove_file_if_exists(&self.format_path(stream, "updates"))?;
        write_cache_file(&self.format_path(stream, "paths"), watch_list)
    }

    pub fn save_updates(&self, stream: StreamKey, updates: &WatchUpdates) -> Result<()> {
        write_cache_file(&self.format_path(stream, "updates"), updates)
    }

    pub fn save_reported_packages(&self, stream: StreamKey, packages: &ReportedPackages) -> Result<()> {
        write_cache_file(&self.format_path(stream, "packages"), packages)
    }

    pub fn save_history(&self, history: &CheckHistory) -> Result<()> {
        write_cache_file(&self.directory.join(HISTORY_FILE_NAME), history)
    }

    pub fn remove(self) -> Result<()> {
        Ok(remove_directory_tree_if_exists(&self.directory)?)
    }

    fn format_path(&self, StreamKey { uid, profile }: StreamKey, extension: &str) -> PathBuf {
        self.directory.join(format!("{uid}.{profile}.{extension}"))
    }
}

/// Returns `None` if the file is missing or corrupt.
fn read_cache_file<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let (checksum, payload) = bytes.split_first_chunk()?;
    if content_hash(payload) == *checksum { postcard::from_bytes(payload).ok() } else { None }
}

fn write_cache_file(path: &Path, content: &impl Serialize) -> Result<()> {
    let payload = postcard::to_vec(content)?;
    write_file_atomically(path, &[&content_hash(&payload), payload.as_slice()].concat(), 0o600)
}
