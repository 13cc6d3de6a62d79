//! Permanent deletion in a local store.

use std::{collections::BTreeSet, fs, time::Duration};

use async_trait::async_trait;
use skep_shared::{EndpointId, naming::NameIndexEntry};

use super::{LocalBackend, directory::ignore_not_found};
use crate::{
    error::{Context, Result},
    runtime::run_blocking,
    traits::purger::Purger,
};

/// A temporary file that still exists after this long was left by a killed process.
const TEMP_FILE_WRITE_GRACE: Duration = Duration::from_secs(3);

#[async_trait]
impl Purger for LocalBackend {
    async fn purge_objects(&self, key: &str) -> Result<()> {
        let directory = self.directory.clone();
        let path = directory.resolve_path(key);
        let is_prefix = key.ends_with('/');
        run_blocking(move || {
            let result = if is_prefix { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            let operation = format!("remove {}", path.display());
            if ignore_not_found(result).context(&operation)?.is_some() {
                directory.sync_parent_directories(&path).context(&operation)?;
            }
            Ok(())
        })
        .await
    }

    /// A file has only one version.
    async fn purge_old_versions(&self, _prefix: &str) -> Result<()> {
        Ok(())
    }

    /// Uploads to a local store land immediately.
    async fn purge_uploads(&self, _device_id: &EndpointId) -> Result<()> {
        Ok(())
    }

    async fn purge_names(&self, names: BTreeSet<NameIndexEntry>) -> Result<()> {
        self.tables.remove_names(names).await
    }

    async fn compact_storage(&self) -> Result<()> {
        let temp_files = self.directory.list_temp_files();
        self.tables.compact_database().await?;
        if temp_files.iter().any(|temp_file| temp_file.exists()) {
            tokio::time::sleep(TEMP_FILE_WRITE_GRACE).await;
        }
        for temp_file in temp_files {
            ignore_not_found(fs::remove_file(temp_file)).context("remove a temporary file")?;
        }
        Ok(())
    }
}
