//! The object store as files. An object's version is the hash of its content.

use std::{fs, io, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use skep_shared::{Text, text::content_hash_hex};
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

use super::{
    directory::{StoreDirectory, ignore_not_found},
    journal::Journal,
};
use crate::{
    error::{Context, Result},
    keys::ChunkKey,
    model::promote::PromoteRequest,
    runtime::{join_task, run_blocking},
    traits::object_store::{ObjectStore, StoredObject},
};

#[derive(Clone)]
pub(super) struct FileObjectStore {
    directory: StoreDirectory,
    journal: Arc<Journal>,
}

impl FileObjectStore {
    pub fn new(directory: StoreDirectory, journal: Arc<Journal>) -> Self {
        Self { directory, journal }
    }

    /// Lists the keys of the files under `prefix`.
    fn list_files_recursively(&self, prefix: &str) -> Result<Vec<String>> {
        self.list_entries(prefix, usize::MAX, |file_type| file_type.is_file())
    }

    fn list_entries(
        &self,
        prefix: &str,
        max_depth: usize,
        is_included: fn(walkdir::FileType) -> bool,
    ) -> Result<Vec<String>> {
        let path = self.directory.resolve_path(prefix);
        let mut keys = Vec::new();
        for entry in WalkDir::new(&path).follow_links(true).min_depth(1).max_depth(max_depth) {
            let entry =
                ignore_not_found(entry.map_err(io::Error::from)).context(format_args!("list {}", path.display()))?;
            if let Some(entry) = entry.filter(|entry| is_included(entry.file_type())) {
                let key = entry.path().trim_prefix(self.directory.root()).to_string_lossy();
                keys.push(if entry.file_type().is_dir() { format!("{key}/") } else { key.into() });
            }
        }
        keys.sort_unstable();
        Ok(keys)
    }

    fn read_object(&self, key: &str) -> io::Result<Option<StoredObject>> {
        let bytes = ignore_not_found(fs::read(self.directory.resolve_path(key)))?;
        Ok(bytes.map(|bytes| StoredObject { version: compute_version(&bytes), bytes: bytes.into() }))
    }

    fn write_object(&self, key: &str, bytes: &[u8], expected_version: Option<&str>) -> io::Result<Option<Text>> {
        // On AWS an upload is retried until its chunks are enqueued. Nothing retries here, so the request is written
        // first.
        self.journal.append_requests(PromoteRequest::from_chunk_keys(ChunkKey::parse(key)))?;
        let path = self.directory.resolve_path(key);
        let is_written = match expected_version {
            None if path.exists() => false,
            None => match self.directory.write_temp_file(&path, bytes)?.persist_noclobber(&path) {
                Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => false,
                result => result.map(|_| true)?,
            },
            Some(expected) => {
                let temp_file = self.directory.write_temp_file(&path, bytes)?;
                let _lock_guard = self.directory.acquire_lock("swapping")?;
                let is_expected = self.read_object(key)?.is_some_and(|object| object.version == expected);
                if is_expected {
                    temp_file.persist(&path)?;
                }
                is_expected
            }
        };
        // This also applies if another process wrote the file, since that one may not have synced yet.
        self.directory.sync_parent_directories(&path)?;
        Ok(is_written.then(|| compute_version(bytes)))
    }
}

fn compute_version(bytes: &[u8]) -> Text {
    content_hash_hex(bytes).into()
}

#[async_trait]
impl ObjectStore for FileObjectStore {
    async fn get_object(&self, key: &str) -> Result<Option<StoredObject>> {
        let store = self.clone();
        let key = key.to_owned();
        run_blocking(move || {
            store.read_object(&key).context(format_args!("read {}", store.directory.resolve_path(&key).display()))
        })
        .await
    }

    async fn put_object(&self, key: &str, bytes: Bytes, expected_version: Option<&str>) -> Result<Option<Text>> {
        let is_chunk = ChunkKey::parse(key).is_some();
        let store = self.clone();
        let key = key.to_owned();
        let expected_version = expected_version.map(Text::from);
        let write = move || {
            store
                .write_object(&key, &bytes, expected_version.as_deref())
                .context(format_args!("write {}", store.directory.resolve_path(&key).display()))
        };
        // A chunk is written on another thread even from a single-threaded runtime, which can then prepare the next
        // one.
        if is_chunk { join_task(spawn_blocking(write)).await } else { run_blocking(write).await }
    }

    async fn list_keys(&self, prefix: &str) -> Result<Vec<String>> {
        let store = self.clone();
        let prefix = prefix.to_owned();
        run_blocking(move || store.list_files_recursively(&prefix)).await
    }

    async fn list_child_prefixes(&self, prefix: &str) -> Result<Vec<String>> {
        let store = self.clone();
        let prefix = prefix.to_owned();
        run_blocking(move || store.list_entries(&prefix, 1, |file_type| file_type.is_dir())).await
    }

    async fn list_child_keys(&self, prefix: &str, start_after: &str) -> Result<Vec<String>> {
        let store = self.clone();
        let prefix = prefix.to_owned();
        let mut keys = run_blocking(move || store.list_entries(&prefix, 1, |file_type| file_type.is_file())).await?;
        keys.retain(|key| **key > *start_after);
        Ok(keys)
    }

    async fn delete_object(&self, key: &str) -> Result<()> {
        let path = self.directory.resolve_path(key);
        run_blocking(move || {
            ignore_not_found(fs::remove_file(&path)).context(format_args!("remove {}", path.display()))?;
            Ok(())
        })
        .await
    }
}
