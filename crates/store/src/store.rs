//! [`Store`]: a set of backends, with an accessor for each repository.

use std::sync::Arc;

use crate::{
    repositories::{
        alert_state::AlertStateRepository,
        decisions::DecisionLog,
        delivery::DeliveryRepository,
        erasure::ErasureRepository,
        feed_url_migration::FeedUrlMigration,
        feed_urls::{FeedUrlStore, WatchedUrlRepository},
        feeds::FeedRepository,
        file_secret::FileSecretStore,
        health::HealthRepository,
        ledgers::LedgerRepository,
        migrated_exceptions::MigratedExceptionRepository,
        outbox::OutboxRepository,
        package_index::PackageIndexRepository,
        quarantine::QuarantineRepository,
        raw::RawRepository,
        stream_rows::StreamRowRepository,
        tables::TableRepository,
        watchlists::{WatchlistCache, WatchlistRepository},
    },
    traits::{
        alert_sender::{AlertSender, UnconfiguredAlertSender},
        clock::{Clock, SystemClock},
        health_source::{HealthSource, UnconfiguredHealthSource},
        object_store::ObjectStore,
        table_store::TableStore,
    },
};

/// The backends that a handler or a query may use. Clones share the backends and caches.
#[derive(Clone)]
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    pub tables: Arc<dyn TableStore>,
    pub clock: Arc<dyn Clock>,
    pub alert_sender: Arc<dyn AlertSender>,
    pub health_source: Arc<dyn HealthSource>,
    pub decisions: DecisionLog,
    pub feed_urls: FeedUrlStore,
    pub watchlist_cache: WatchlistCache,
}

impl Store {
    /// Creates a store that cannot send alerts and never reports itself healthy, until the caller sets `alert_sender`
    /// and `health_source`.
    pub fn new(objects: Arc<dyn ObjectStore>, tables: Arc<dyn TableStore>) -> Self {
        Self {
            decisions: DecisionLog::new(objects.clone()),
            feed_urls: FeedUrlStore::new(Arc::new(FileSecretStore::for_feed_urls(objects.clone())), None),
            objects,
            tables,
            clock: Arc::new(SystemClock),
            alert_sender: Arc::new(UnconfiguredAlertSender),
            health_source: Arc::new(UnconfiguredHealthSource),
            watchlist_cache: WatchlistCache::default(),
        }
    }

    pub fn raw(&self) -> RawRepository<'_> {
        RawRepository { objects: &self.objects }
    }

    pub fn quarantine(&self) -> QuarantineRepository<'_> {
        QuarantineRepository { objects: &self.objects }
    }

    pub fn tables(&self) -> TableRepository<'_> {
        TableRepository { table_store: &self.tables }
    }

    pub fn ledgers(&self) -> LedgerRepository<'_> {
        LedgerRepository { objects: &self.objects, tables: self.tables() }
    }

    pub fn stream_rows(&self) -> StreamRowRepository<'_> {
        StreamRowRepository { objects: &self.objects, table_store: &self.tables }
    }

    pub fn package_index(&self) -> PackageIndexRepository<'_> {
        PackageIndexRepository { objects: &self.objects }
    }

    pub fn feeds(&self) -> FeedRepository<'_> {
        FeedRepository { objects: &self.objects, clock: &self.clock }
    }

    pub fn watchlists(&self) -> WatchlistRepository<'_> {
        WatchlistRepository {
            objects: &self.objects,
            clock: &self.clock,
            feeds: self.feeds(),
            cache: &self.watchlist_cache,
        }
    }

    pub fn watched_urls(&self) -> WatchedUrlRepository<'_> {
        WatchedUrlRepository { feed_urls: &self.feed_urls, decisions: &self.decisions }
    }

    pub fn feed_url_migration(&self) -> FeedUrlMigration<'_> {
        FeedUrlMigration {
            objects: &self.objects,
            clock: &self.clock,
            decisions: &self.decisions,
            feed_urls: &self.feed_urls,
            feeds: self.feeds(),
            watchlists: self.watchlists(),
            watched_urls: self.watched_urls(),
        }
    }

    pub fn migrated_exceptions(&self) -> MigratedExceptionRepository<'_> {
        MigratedExceptionRepository { objects: &self.objects }
    }

    pub fn alert_state(&self) -> AlertStateRepository<'_> {
        AlertStateRepository { objects: &self.objects }
    }

    pub fn outbox(&self) -> OutboxRepository<'_> {
        OutboxRepository { objects: &self.objects, clock: &self.clock }
    }

    pub fn delivery(&self) -> DeliveryRepository<'_> {
        DeliveryRepository {
            objects: &self.objects,
            clock: &self.clock,
            alert_sender: &self.alert_sender,
            outbox: self.outbox(),
        }
    }

    pub fn health(&self) -> HealthRepository<'_> {
        HealthRepository { objects: &self.objects, clock: &self.clock }
    }

    pub fn erasure(&self) -> ErasureRepository<'_> {
        ErasureRepository { objects: &self.objects, raw: self.raw() }
    }
}
