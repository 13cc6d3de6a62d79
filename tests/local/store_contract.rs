//! Runs the store contract suite on the embedded backend and on the in-memory test double.

use skep_store::backends::local::LocalBackend;
use skep_test_support::{contract, memory_store::InMemoryStore, scan_builder::timestamp_at_hour};

#[tokio::test]
async fn embedded_store_satisfies_the_contract() {
    let directory = tempfile::tempdir().unwrap();
    contract::assert_store_contract(&LocalBackend::create(directory.path()).await.unwrap().store).await;
}

#[tokio::test]
async fn in_memory_store_satisfies_the_contract() {
    let store = InMemoryStore::from_time(timestamp_at_hour(24)).to_store();
    contract::assert_store_contract(&store).await;
    contract::assert_lost_lease_cannot_commit(&store).await;
}
