//! Limits the number of connections and the memory of their request bodies.
//!
//! An unauthenticated client can open any number of connections and send arbitrarily slowly. At either limit, the pool
//! therefore evicts the connection that has waited longest for its client. It never evicts one that is being answered.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// Well under the usual limit of 1,024 open files per process.
const MAX_CONNECTIONS: usize = 512;

/// The total size of the request bodies in memory.
const MAX_BUFFERED_BODY_BYTES: usize = 128 << 20;

/// A connection is not evicted until it has waited this long.
const EVICTION_GRACE_PERIOD: Duration = Duration::from_millis(500);

pub const CAPACITY_POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct ConnectionPool {
    table: Arc<Mutex<ConnectionTable>>,
}

#[derive(Default)]
struct ConnectionTable {
    next_id: u64,
    connections: BTreeMap<u64, ConnectionState>,
}

struct ConnectionState {
    /// When the server started waiting for the client. `None` while the server is handling a request.
    waiting_since: Option<Instant>,
    buffered_bytes: usize,
    eviction_token: CancellationToken,
}

/// A handle to one connection's entry in the pool. Every request has one in its extensions.
#[derive(Clone)]
pub struct ConnectionSlot {
    pool: ConnectionPool,
    id: u64,
}

impl ConnectionPool {
    /// Returns once the pool can take another connection, evicting one if necessary.
    pub async fn wait_for_capacity(&self) {
        while self.lock_table().connections.len() >= MAX_CONNECTIONS && !self.evict_longest_waiting() {
            sleep(CAPACITY_POLL_INTERVAL).await;
        }
    }

    /// Adds a connection. The returned token is cancelled if the connection is evicted.
    pub fn allocate_slot(&self) -> (ConnectionSlot, CancellationToken) {
        let eviction_token = CancellationToken::new();
        let mut table = self.lock_table();
        let id = table.next_id;
        table.next_id += 1;
        let state = ConnectionState {
            waiting_since: Some(Instant::now()),
            buffered_bytes: 0,
            eviction_token: eviction_token.clone(),
        };
        table.connections.insert(id, state);
        (ConnectionSlot { pool: self.clone(), id }, eviction_token)
    }

    /// Returns `true` if a connection was evicted.
    pub fn evict_longest_waiting(&self) -> bool {
        self.evict_longest_waiting_where(|_| true)
    }

    fn evict_longest_waiting_where(&self, predicate: impl Fn(&ConnectionState) -> bool) -> bool {
        let mut table = self.lock_table();
        let candidates = table.connections.iter().filter(|(_, state)| predicate(state));
        let longest_wait = candidates.filter_map(|(&id, state)| Some((state.waiting_since?, id))).min();
        if let Some((waiting_since, id)) = longest_wait
            && waiting_since.elapsed() >= EVICTION_GRACE_PERIOD
            && let Some(state) = table.connections.remove(&id)
        {
            state.eviction_token.cancel();
            return true;
        }
        false
    }

    fn sum_buffered_bytes(&self, predicate: impl Fn(&ConnectionState) -> bool) -> usize {
        self.lock_table().connections.values().filter(|state| predicate(state)).map(|state| state.buffered_bytes).sum()
    }

    fn lock_table(&self) -> MutexGuard<'_, ConnectionTable> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ConnectionSlot {
    /// Makes the connection evictable while the server waits for a request body.
    pub fn mark_waiting_for_body(&self) {
        self.update_state(|state| state.waiting_since = Some(Instant::now()));
    }

    /// Protects the connection from eviction.
    pub fn mark_responding(&self) {
        self.update_state(|state| state.waiting_since = None);
    }

    /// Releases the body's memory, and makes the connection evictable until its next request.
    pub fn mark_idle(&self) {
        self.update_state(|state| {
            state.waiting_since = Some(Instant::now());
            state.buffered_bytes = 0;
        });
    }

    pub fn is_responding(&self) -> bool {
        self.pool.lock_table().connections.get(&self.id).is_some_and(|state| state.waiting_since.is_none())
    }

    /// Waits until `byte_count` more bytes fit within [`MAX_BUFFERED_BODY_BYTES`], and accounts them to this connection.
    pub async fn reserve_body_bytes(&self, byte_count: usize) {
        while self.pool.sum_buffered_bytes(|_| true) + byte_count > MAX_BUFFERED_BODY_BYTES {
            // Complete bodies are freed once they are handled, so eviction is needed only if incomplete ones dominate.
            let incomplete_bytes = self.pool.sum_buffered_bytes(|state| state.waiting_since.is_some());
            let has_evicted = incomplete_bytes >= MAX_BUFFERED_BODY_BYTES / 2
                && self.pool.evict_longest_waiting_where(|state| state.buffered_bytes > 0);
            if !has_evicted {
                sleep(CAPACITY_POLL_INTERVAL).await;
            }
        }
        self.update_state(|state| state.buffered_bytes += byte_count);
    }

    /// Removes the connection from the pool.
    pub fn release(&self) {
        self.pool.lock_table().connections.remove(&self.id);
    }

    /// Does nothing if the connection has been evicted.
    fn update_state(&self, update: impl FnOnce(&mut ConnectionState)) {
        if let Some(state) = self.pool.lock_table().connections.get_mut(&self.id) {
            update(state);
        }
    }
}
