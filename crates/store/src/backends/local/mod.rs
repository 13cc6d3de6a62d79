//! The local backend: objects in a directory, tables in SQLite, and promote requests in a journal.
//!
//! Any number of processes may share one store. Every lock is a file lock, which is released when its process dies.

mod directory;
mod journal;
mod objects;
mod purger;
mod raw_change_scan;
mod sqlite;
mod sqlite_names;
mod sqlite_schema;

use std::{
    fs::{File, TryLockError},
    path::Path,
    sync::Arc,
};

use self::{directory::StoreDirectory, objects::FileObjectStore, sqlite::SqliteTableStore};
pub use self::{
    journal::Journal,
    raw_change_scan::{ConsistencyCheck, RawChangeScan},
};
use crate::{
    backends::webhooks::WebhookAlertSender,
    error::{Context, Error, Result},
    keys::RAW_PREFIX,
    repositories::file_secret::FileSecretStore,
    runtime::run_blocking,
    store::Store,
};

#[derive(Clone)]
pub struct LocalBackend {
    pub store: Store,
    pub journal: Arc<Journal>,
    directory: StoreDirectory,
    tables: SqliteTableStore,
}

/// An activity that only one process at a time may perform. The string is the name of its lock file.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantNames)]
pub enum ProcessLock {
    #[strum(serialize = "catching-up")]
    Reconciling,
    #[strum(serialize = "carrying-out")]
    ApplyingDecisions,
    #[strum(serialize = "erasing")]
    Erasing,
    #[strum(serialize = "migrating")]
    Migrating,
    #[strum(serialize = "queued-to-send-alerts")]
    QueuedToSendAlerts,
    #[strum(serialize = "sending-alerts")]
    SendingAlerts,
    #[strum(serialize = "updating-feeds")]
    UpdatingFeeds,
}

impl LocalBackend {
    /// Opens the store in `path`, creating it if it does not exist.
    pub async fn create(path: &Path) -> Result<Self> {
        let directory = StoreDirectory::new(path);
        directory
            .create_directory(&directory.resolve_path(RAW_PREFIX))
            .context(format_args!("create a store in {}", path.display()))?;
        Self::open(path).await
    }

    /// Empties the tables if they are corrupt, so that opening the store rebuilds them. Returns `true` if it did.
    pub async fn clear_corrupt_tables(path: &Path) -> Result<bool> {
        let directory = StoreDirectory::new(path);
        run_blocking(move || {
            Ok(directory.resolve_path(sqlite::DATABASE_FILE_NAME).exists()
                && SqliteTableStore::clear_if_corrupt(&directory)?)
        })
        .await
    }

    /// Opens an existing store. Its tables may be outdated or empty; the journal and a [`RawChangeScan`] show the
    /// remaining work.
    pub async fn open(path: &Path) -> Result<Self> {
        let directory = StoreDirectory::new(path);
        run_blocking(move || {
            let path = directory.root();
            if path.is_file()
                || !directory.resolve_path(RAW_PREFIX).try_exists().context(format_args!("open {}", path.display()))?
            {
                return Err(Error::StoreNotFound(format!("there is no skep store in {}", path.display())));
            }
            directory.remove_stale_temp_files();
            let journal = Arc::new(Journal::new(directory.clone()));
            let tables = SqliteTableStore::open(directory.clone())?;
            let store = Store::new(
                Arc::new(FileObjectStore::new(directory.clone(), journal.clone())),
                Arc::new(tables.clone()),
            );
            let alert_sender =
                Arc::new(WebhookAlertSender::new(Arc::new(FileSecretStore::for_webhooks(store.objects.clone())), None));
            Ok(Self {
                store: Store { alert_sender, health_source: journal.clone(), ..store },
                journal,
                directory,
                tables,
            })
        })
        .await
    }

    /// Moves the feed URLs of a format 3 store to the secret. It waits only for another process that is doing the same.
    pub async fn migrate_feed_urls(&self) -> Result<()> {
        let migration = self.store.feed_url_migration();
        if !migration.needs_feed_url_migration().await? {
            return Ok(());
        }
        let _lock_guard = self.acquire_lock(ProcessLock::Migrating).await?;
        migration.migrate_feed_urls().await?;
        migration.purge_feed_url_versions(self).await
    }

    pub fn directory(&self) -> &Path {
        self.directory.root()
    }

    /// Finds the endpoints whose raw has changed. Returns `None` if `check` does not require a scan.
    pub async fn scan_raw_changes(&self, check: ConsistencyCheck) -> Result<Option<RawChangeScan>> {
        RawChangeScan::run_if_needed(self.directory.clone(), self.tables.clone(), check).await
    }

    /// Waits for `lock`. Dropping the file releases it.
    pub async fn acquire_lock(&self, lock: ProcessLock) -> Result<File> {
        let directory = self.directory.clone();
        run_blocking(move || directory.acquire_lock(lock.into()).context("acquire a lock")).await
    }

    /// Returns `None` if another process has `lock`.
    pub fn try_acquire_lock(&self, lock: ProcessLock) -> Result<Option<File>> {
        let file = self.directory.open_lock_file(lock.into()).context("open a lock")?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            result => {
                result.context("acquire a lock")?;
                Ok(Some(file))
            }
        }
    }
}
