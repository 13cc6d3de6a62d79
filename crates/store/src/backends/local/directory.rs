//! The store's directory. A file appears in it complete, durable and private, or not at all.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    num::NonZeroUsize,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use lru::LruCache;
use tempfile::NamedTempFile;

const LOCK_DIRECTORY: &str = "locks";
const TEMP_DIRECTORY: &str = "tmp";

/// No write takes this long, so an older temporary file was left by a killed process.
const TEMP_FILE_TTL: Duration = Duration::from_secs(3600);

const MAX_SYNCED_DIRECTORIES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

#[derive(Clone)]
pub(super) struct StoreDirectory {
    root: Arc<Path>,
    /// The directories that this process has synced, each with its ctime from before the sync.
    synced_directories: Arc<Mutex<LruCache<PathBuf, DirectoryCtime>>>,
}

/// A directory's ctime, in nanoseconds. `None` if it is so recent that another change might not alter it.
pub(super) type DirectoryCtime = Option<u128>;

impl StoreDirectory {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), synced_directories: Arc::new(Mutex::new(LruCache::new(MAX_SYNCED_DIRECTORIES))) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn resolve_path(&self, key: &str) -> PathBuf {
        self.root.join(key)
    }

    /// Only the owner has access, since the store lists every package on every machine.
    pub fn create_directory(&self, directory: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)
    }

    /// Writes `bytes` durably to a temporary file, and creates the parent directory of its final `path`.
    pub fn write_temp_file(&self, path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
        let temp_directory = self.resolve_path(TEMP_DIRECTORY);
        self.create_directory(&temp_directory)?;
        self.create_directory(path.parent().unwrap_or(&self.root))?;
        let mut temp_file = NamedTempFile::new_in(temp_directory)?;
        temp_file.as_file_mut().write_all(bytes)?;
        temp_file.as_file().sync_data()?;
        Ok(temp_file)
    }

    /// Makes the directory entries of `path` and its ancestors durable, whichever process created them.
    pub fn sync_parent_directories(&self, path: &Path) -> io::Result<()> {
        let mut directories = path.ancestors().skip(1).take_while(|directory| directory.starts_with(&self.root));
        if let Some(parent) = directories.next() {
            File::open(parent)?.sync_all()?;
        }
        directories.try_for_each(|directory| self.sync_directory_if_changed(directory))
    }

    /// The upper directories seldom change, and a sync costs a disk round trip even with nothing to write.
    fn sync_directory_if_changed(&self, directory: &Path) -> io::Result<()> {
        let ctime = get_stable_ctime(&fs::metadata(directory)?);
        if ctime.is_some() && self.lock_synced_directories().get(directory) == Some(&ctime) {
            return Ok(());
        }
        File::open(directory)?.sync_all()?;
        self.lock_synced_directories().put(directory.into(), ctime);
        Ok(())
    }

    fn lock_synced_directories(&self) -> MutexGuard<'_, LruCache<PathBuf, DirectoryCtime>> {
        self.synced_directories.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens the lock file `name`, which all processes share, without locking it.
    pub fn open_lock_file(&self, name: &str) -> io::Result<File> {
        let lock_directory = self.resolve_path(LOCK_DIRECTORY);
        self.create_directory(&lock_directory)?;
        File::options().append(true).create(true).open(lock_directory.join(name))
    }

    /// Blocks until it has the lock `name`. Dropping the file releases the lock.
    pub fn acquire_lock(&self, name: &str) -> io::Result<File> {
        let file = self.open_lock_file(name)?;
        file.lock()?;
        Ok(file)
    }

    pub fn list_temp_files(&self) -> Vec<PathBuf> {
        let Ok(entries) = fs::read_dir(self.resolve_path(TEMP_DIRECTORY)) else { return Vec::new() };
        entries.flatten().map(|entry| entry.path()).collect()
    }

    /// Removes abandoned temporary files. One that remains is harmless, so errors are ignored.
    pub fn remove_stale_temp_files(&self) {
        for temp_file in self.list_temp_files() {
            let age =
                temp_file.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > TEMP_FILE_TTL) {
                fs::remove_file(temp_file).ok();
            }
        }
    }
}

/// Converts [`io::ErrorKind::NotFound`] to `None`.
pub(super) fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn get_stable_ctime(metadata: &fs::Metadata) -> DirectoryCtime {
    let ctime = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    // Some file systems have a resolution of seconds.
    let resolution = Duration::from_millis(if ctime.subsec_nanos() == 0 { 2000 } else { 50 });
    (SystemTime::UNIX_EPOCH + ctime + resolution < SystemTime::now()).then_some(ctime.as_nanos())
}
