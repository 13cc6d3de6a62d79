//! One actor's store adapters. Each call waits for the scheduler, which also decides the fault that it gets.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use skep_promote::PromoteJob;
use skep_shared::{
    EndpointId, StreamId, Text, Time,
    alert::Alert,
    tables::{Item, StreamStatusItem, Table, TableIndex, TableRow},
};
use skep_store::{
    AlertSender, Clock, DeliveryError, Error, ObjectStore, PageCursor, PromoteClient, PromoteQueue, PromoteRequest,
    Result, Store, StoredObject, StreamLease, TablePage, TableQuery, TableStore, keys,
    model::{alerts::AlertDestination, health::QueueDepth},
    traits::queues::QueueMonitor,
};
use skep_test_support::memory_store::CURSOR_ATTRIBUTE;

use crate::{
    environment::{Environment, Safeguard},
    scheduler::{ActorId, InjectedFault},
};

/// How often a promote client polls for the result of one job.
const MAX_POLL_RETRIES: usize = 200;

#[derive(Clone)]
pub struct FaultInjectingStore {
    pub environment: Arc<Environment>,
    pub actor_id: ActorId,
}

struct FaultInjectingLease {
    store: FaultInjectingStore,
    stream: StreamId,
    lease: Box<dyn StreamLease>,
}

impl FaultInjectingStore {
    pub fn to_store(&self) -> Store {
        let adapter = Arc::new(self.clone());
        Store {
            clock: Arc::new(self.environment.memory.clone()),
            alert_sender: adapter.clone(),
            ..Store::new(adapter.clone(), adapter)
        }
    }

    /// Waits for the scheduler, and then runs `effect` subject to the injected fault.
    pub async fn schedule_call<T>(&self, effect: impl Future<Output = Result<T>>) -> Result<T> {
        let injected_error = Err(Error::Io { operation: "call the store".into(), cause: "injected fault".into() });
        match self.environment.scheduler.wait_for_release(self.actor_id).await {
            InjectedFault::None => effect.await,
            InjectedFault::Throttled => injected_error,
            InjectedFault::ResponseLost => effect.await.and(injected_error),
            InjectedFault::CrashBeforeEffect => self.crash_actor().await,
            InjectedFault::CrashAfterEffect => {
                drop(effect.await);
                self.crash_actor().await
            }
        }
    }

    /// Never returns. The simulation aborts the actor's task at the end of the step.
    async fn crash_actor<T>(&self) -> T {
        self.environment.crashed_actor_ids.lock().unwrap().push(self.actor_id);
        std::future::pending().await
    }

    /// Shuffles `items` into small batches, as DynamoDB does in effect when it returns unprocessed items.
    fn split_into_batches<T: Clone>(&self, mut items: Vec<T>) -> Vec<Vec<T>> {
        self.environment.scheduler.with_rng(|rng| {
            rng.shuffle(&mut items);
            items.chunks(rng.usize(4..30)).map(<[T]>::to_vec).collect()
        })
    }

    fn clear_dirty_flags_if_disabled(&self) {
        if self.environment.is_disabled(Safeguard::DirtyFlag) {
            for row in self.environment.memory.lock_state().rows.values_mut() {
                if let Item::Endpoints(status) = &mut row.item {
                    status.writer.is_dirty = false;
                }
            }
        }
    }
}

#[async_trait]
impl ObjectStore for FaultInjectingStore {
    async fn get_object(&self, key: &str) -> Result<Option<StoredObject>> {
        self.schedule_call(self.environment.memory.get_object(key)).await
    }

    async fn put_object(&self, key: &str, bytes: Bytes, expected_version: Option<&str>) -> Result<Option<Text>> {
        let version =
            self.schedule_call(ObjectStore::put_object(&self.environment.memory, key, bytes, expected_version)).await?;
        // If the SDK retries a put that succeeded, the retry fails its precondition.
        if version.is_some() && self.environment.scheduler.draw_one_in(25) {
            return Ok(None);
        }
        Ok(version)
    }

    async fn list_keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.schedule_call(self.environment.memory.list_keys(prefix)).await
    }

    async fn list_child_prefixes(&self, prefix: &str) -> Result<Vec<String>> {
        self.schedule_call(self.environment.memory.list_child_prefixes(prefix)).await
    }

    async fn list_child_keys(&self, prefix: &str, after: &str) -> Result<Vec<String>> {
        self.schedule_call(self.environment.memory.list_child_keys(prefix, after)).await
    }

    async fn delete_object(&self, key: &str) -> Result<()> {
        self.schedule_call(self.environment.memory.delete_object(key)).await
    }
}

#[async_trait]
impl TableStore for FaultInjectingStore {
    async fn query_page(&self, query: &TableQuery, after: Option<PageCursor>) -> Result<TablePage> {
        // DynamoDB can return an empty page that is not the last.
        if self.environment.scheduler.draw_one_in(8) {
            return Ok(TablePage {
                rows: Vec::new(),
                next_cursor: Some(after.unwrap_or([(CURSOR_ATTRIBUTE.into(), String::new())].into())),
            });
        }
        // Only the fleet index lags: the product waits for the name index before it matches a list against history.
        let source = if let TableQuery::Index { index: TableIndex::Fleet, .. } = query {
            &self.environment.index_snapshot
        } else {
            &self.environment.memory
        };
        self.schedule_call(source.query_page(query, after)).await
    }

    async fn put_rows(&self, rows: Vec<TableRow>) -> Result<()> {
        for batch in self.split_into_batches(rows) {
            self.schedule_call(TableStore::put_rows(&self.environment.memory, batch)).await?;
        }
        Ok(())
    }

    async fn delete_rows(&self, table: Table, endpoint_id: &EndpointId, keys: Vec<String>) -> Result<()> {
        for batch in self.split_into_batches(keys) {
            self.schedule_call(self.environment.memory.delete_rows(table, endpoint_id, batch)).await?;
        }
        Ok(())
    }

    async fn add_names(&self, names: BTreeSet<skep_shared::naming::NameIndexEntry>) -> Result<()> {
        self.schedule_call(self.environment.memory.add_names(names)).await
    }

    async fn list_names(&self, keys: Option<Vec<Text>>) -> Result<Vec<skep_shared::naming::NameIndexEntry>> {
        self.schedule_call(self.environment.memory.list_names(keys)).await
    }

    async fn try_acquire_lease(
        &self,
        stream: &StreamId,
        now: Time,
        expires_at: Time,
    ) -> Result<Option<(Box<dyn StreamLease>, StreamStatusItem)>> {
        let expires_at = if self.environment.is_disabled(Safeguard::Lease) { Time::default() } else { expires_at };
        let acquire = async {
            let mut acquired = self.environment.memory.try_acquire_lease(stream, now, expires_at).await;
            self.clear_dirty_flags_if_disabled();
            if let (Some(Safeguard::DirtyFlag), Ok(Some((_, status)))) =
                (self.environment.disabled_safeguard, &mut acquired)
            {
                let ledger = self.environment.memory.get_object(&keys::format_ledger_key(stream)).await?;
                status.writer.ledger_version = ledger.map(|object| object.version).unwrap_or_default();
            }
            acquired
        };
        let wrap_lease =
            |lease| Box::new(FaultInjectingLease { store: self.clone(), stream: stream.clone(), lease }) as _;
        Ok(self.schedule_call(acquire).await?.map(|(lease, status)| (wrap_lease(lease), status)))
    }
}

#[async_trait]
impl StreamLease for FaultInjectingLease {
    async fn commit(self: Box<Self>, status: Option<StreamStatusItem>) -> Result<()> {
        let Self { store, stream, mut lease } = *self;
        let commit = async {
            if store.environment.is_disabled(Safeguard::Lease) {
                let memory = &store.environment.memory;
                (lease, _) = memory.try_acquire_lease(&stream, memory.now(), Time::default()).await?.unwrap();
            }
            let result = lease.commit(status).await;
            store.clear_dirty_flags_if_disabled();
            result
        };
        store.schedule_call(commit).await
    }

    async fn abandon(self: Box<Self>, expires_at: Time) -> Result<()> {
        let expires_at =
            if self.store.environment.is_disabled(Safeguard::Lease) { Time::default() } else { expires_at };
        let result = self.store.schedule_call(self.lease.abandon(expires_at)).await;
        self.store.clear_dirty_flags_if_disabled();
        result
    }
}

#[async_trait]
impl PromoteQueue for FaultInjectingStore {
    async fn enqueue_requests(&self, requests: Vec<PromoteRequest>, delay: Duration) -> Result<()> {
        let is_dropped = !delay.is_zero() && self.environment.is_disabled(Safeguard::DelayedPromoteRequest);
        if requests.is_empty() || is_dropped {
            return Ok(());
        }
        let due_at = self.environment.memory.now() + delay.try_into().unwrap();
        let send = async {
            self.environment.sent_requests.lock().unwrap().push((requests, due_at));
            Ok(())
        };
        self.schedule_call(send).await
    }
}

#[async_trait]
impl AlertSender for FaultInjectingStore {
    async fn list_destinations(&self) -> Result<Vec<AlertDestination>> {
        self.schedule_call(self.environment.memory.list_destinations()).await
    }

    async fn send_message(
        &self,
        destination: &AlertDestination,
        alert: &Alert,
        message_index: usize,
    ) -> Result<(), DeliveryError> {
        if self.environment.draw_fault(4) {
            let errors = [DeliveryError::Rejected("400".into()), DeliveryError::RateLimited(Duration::from_hours(1))];
            return Err(self.environment.scheduler.with_rng(|rng| rng.choice(errors)).unwrap());
        }
        Ok(self
            .schedule_call(async { Ok(self.environment.memory.send_message(destination, alert, message_index).await) })
            .await??)
    }
}

#[async_trait]
impl QueueMonitor for FaultInjectingStore {
    async fn fetch_total_depth(&self) -> Result<QueueDepth> {
        self.schedule_call(self.environment.fetch_total_depth()).await
    }

    async fn list_uploads_before(&self, _time: Time) -> Result<Vec<String>> {
        self.schedule_call(async { Ok(Vec::new()) }).await
    }
}

/// Polls as the product's queue client does, but with a limit on attempts instead of a timeout.
#[async_trait]
impl PromoteClient for FaultInjectingStore {
    async fn promote_and_wait(&self, requests: Vec<PromoteRequest>) -> Result<()> {
        PromoteQueue::enqueue_requests(self, requests.clone(), Duration::ZERO).await?;
        let store = self.to_store();
        for mut job in PromoteJob::group_by_stream(requests, Default::default()) {
            let mut retry_count = 0;
            while job.poll_results(&store).await?.is_none() {
                if retry_count == MAX_POLL_RETRIES {
                    return Err(Error::Retryable("timed out waiting for the promoter"));
                }
                retry_count += 1;
            }
        }
        Ok(())
    }
}
