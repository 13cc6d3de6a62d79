//! The service type. Each module adds the methods for its own kind of query.

use skep_store::Store;

/// The maximum number of table queries that one request has in flight.
pub const MAX_CONCURRENT_QUERIES: usize = 32;

/// Answers queries about the fleet in one store. Clones share the store's connections and caches.
#[derive(Clone)]
pub struct QueryService {
    pub(crate) store: Store,
}

impl QueryService {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }
}
