//! An open store, and the factory for the services that commands use on it.
//!
//! For a local store, promotion runs in this process. For a stack, it is requested through the promote queue.

use std::{env, fs::File, sync::Arc, time::Duration};

use skep_actions::{ActionService, DestinationService};
use skep_feed::{FeedUpdateMode, FeedUpdater, web::ReqwestClient};
use skep_promote::QueuePromoteClient;
use skep_query::QueryService;
use skep_store::{
    DeployedStack, Error, FileSecretStore, PromoteClient, Result, SecretStore, Store,
    backends::local::{ConsistencyCheck, ProcessLock},
};
use skep_upkeep::Reconciler;

use crate::{author::get_local_author, local::LocalPipeline};

/// How long a command waits for a stack, unless it has an option for the timeout.
pub const DEFAULT_STACK_TIMEOUT: Duration = Duration::from_hours(1);

/// The timeout for one feed. OSV's largest export has a few hundred megabytes.
const FEED_DOWNLOAD_TIMEOUT: Duration = Duration::from_mins(20);

#[derive(Clone)]
pub struct Session {
    pub query_service: QueryService,
    pub backend: SessionBackend,
}

#[derive(Clone)]
pub enum SessionBackend {
    Local(Box<LocalPipeline>),
    Stack(Arc<dyn DeployedStack>),
}

impl Session {
    pub fn store(&self) -> &Store {
        self.query_service.store()
    }

    pub fn is_local(&self) -> bool {
        matches!(self.backend, SessionBackend::Local(_))
    }

    /// Completes the pending work of a local store. On a stack, the upkeep function does that.
    pub async fn reconcile_if_local(&self, check: ConsistencyCheck) -> Result<()> {
        match &self.backend {
            SessionBackend::Local(pipeline) => pipeline.reconcile(check).await,
            SessionBackend::Stack(_) => Ok(()),
        }
    }

    /// Runs `command`, and then starts delivery of the outbox, even if `command` failed.
    pub async fn run_and_flush_alerts<T>(
        &self,
        command: impl AsyncFnOnce(&Session) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let result = command(self).await;
        self.send_alerts().await;
        result
    }

    pub fn open_device_secret(&self) -> Result<Arc<dyn SecretStore>> {
        Ok(match &self.backend {
            SessionBackend::Stack(stack) => stack.open_secret("DeviceSecret")?,
            SessionBackend::Local(_) => Arc::new(FileSecretStore::for_device_secret(self.store().objects.clone())),
        })
    }

    pub fn create_destination_service(&self) -> Result<DestinationService> {
        let secret: Arc<dyn SecretStore> = match &self.backend {
            SessionBackend::Stack(stack) => stack.open_secret("WebhooksSecret")?,
            SessionBackend::Local(_) => Arc::new(FileSecretStore::for_webhooks(self.store().objects.clone())),
        };
        Ok(DestinationService::new(self.store().clone(), secret))
    }

    pub fn create_feed_updater(&self, mode: FeedUpdateMode) -> Result<FeedUpdater> {
        Ok(FeedUpdater {
            query_service: self.query_service.clone(),
            http_client: Arc::new(ReqwestClient::new()?),
            mirror_url: env::var("SKEP_OSV_URL").ok().filter(|url| !url.trim().is_empty()),
            mode,
            download_timeout: FEED_DOWNLOAD_TIMEOUT,
        })
    }

    /// For a local store, waits for the lock that excludes other processes from updating feeds. The lock is held until
    /// the returned file is dropped.
    pub async fn acquire_feed_update_lock(&self) -> Result<Option<File>> {
        let SessionBackend::Local(pipeline) = &self.backend else { return Ok(None) };
        Ok(Some(pipeline.local_store.acquire_lock(ProcessLock::UpdatingFeeds).await?))
    }

    /// Creates a client that waits up to `timeout` for the promote function of `stack`.
    pub fn create_queue_promote_client(&self, stack: &dyn DeployedStack, timeout: Duration) -> QueuePromoteClient {
        QueuePromoteClient { store: self.store().clone(), queue: stack.promote_queue(), timeout }
    }

    pub fn create_reconciler(&self, stack: &dyn DeployedStack) -> Reconciler {
        Reconciler::new(self.store().clone(), stack.queue_monitor(), stack.promote_queue(), DEFAULT_STACK_TIMEOUT)
    }

    /// `stack_timeout` does not apply to a local store.
    pub fn create_promote_client(&self, stack_timeout: Duration) -> Arc<dyn PromoteClient> {
        match &self.backend {
            SessionBackend::Stack(stack) => Arc::new(self.create_queue_promote_client(&**stack, stack_timeout)),
            SessionBackend::Local(pipeline) => Arc::new((**pipeline).clone()),
        }
    }

    /// Creates the service for operator actions, with the user who runs the command as its actor.
    pub async fn create_action_service(&self) -> Result<ActionService> {
        // The migration runs here because no function of a stack may write decisions, and no action may rewrite a
        // decision that still contains a feed's URL.
        match self.store().feed_url_migration().migrate_feed_urls().await {
            // Repairing a corrupt log is itself an operator action, so corruption must not prevent this.
            Ok(()) | Err(Error::Corrupt { .. }) => {}
            Err(error) => return Err(error),
        }
        let actor_name = match &self.backend {
            SessionBackend::Stack(stack) => stack.fetch_caller_arn().await?,
            SessionBackend::Local(_) => get_local_author(),
        };
        Ok(ActionService {
            query: self.query_service.clone(),
            promote_client: self.create_promote_client(DEFAULT_STACK_TIMEOUT),
            actor: actor_name.into(),
        })
    }
}
