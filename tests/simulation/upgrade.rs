//! Upgrades of the projection, as fixed sequences that do not depend on the order of store calls.

use std::sync::Arc;

use serde_json::json;
use skep_shared::{
    decision::{Decision, DecisionAction},
    tables::Item,
};
use skep_test_support::{
    contract::land_and_promote,
    memory_store::InMemoryStore,
    scan_builder::{ScanBuilder, build_package, merge_json, timestamp_at_hour},
};

use crate::{
    simulation::mark_projections_outdated,
    work::{EmptyStorePromoteClient, create_operator, create_watch_request},
};

#[tokio::test]
async fn upgrade_alerts_on_a_row_that_a_pending_decision_had_suppressed() {
    let memory = InMemoryStore::from_time(timestamp_at_hour(100));
    let store = memory.to_store();
    let operator = create_operator(store.clone(), Arc::new(EmptyStorePromoteClient));
    operator.add_watchlist_sources("worm", create_watch_request("bad@1")).await.unwrap();
    let append_unapplied_decision = async |action| {
        let decision = Decision { decided_at: store.clock.now(), actor: "test".into(), reason: "test".into(), action };
        store.decisions.append_decision(&decision).await.unwrap()
    };
    let count_alerts = || memory.lock_state().objects.keys().filter(|key| key.starts_with("outbox/")).count();

    let decision_number = append_unapplied_decision(DecisionAction::Unwatch { name: "worm".into() }).await;
    land_and_promote(&store, &ScanBuilder::at_hour(1, &["bad@1"]).to_ndjson()).await.unwrap();
    append_unapplied_decision(DecisionAction::Undo { decision_number }).await;
    assert_eq!(count_alerts(), 0);

    mark_projections_outdated(&memory);
    land_and_promote(&store, &ScanBuilder::at_hour(2, &["bad@1"]).to_ndjson()).await.unwrap();
    assert_eq!(count_alerts(), 1);
}

#[tokio::test]
async fn upgrade_of_one_stream_does_not_forget_the_alerted_evidence_of_another() {
    let memory = InMemoryStore::from_time(timestamp_at_hour(100));
    let store = memory.to_store();
    let operator = create_operator(store.clone(), Arc::new(EmptyStorePromoteClient));
    operator.add_watchlist_sources("worm", create_watch_request("bad@1")).await.unwrap();
    let installed_package = merge_json(build_package("bad@1"), json!({"source_type": "npm-node_modules"}));
    let ingest_both_streams = async |hour| {
        let baseline = ScanBuilder::at_hour(hour + 1, &[]).with_profile("baseline");
        for scan in [ScanBuilder::at_hour(hour, &["bad@1"]), baseline.with_package(installed_package.clone())] {
            land_and_promote(&store, &scan.to_ndjson()).await.unwrap();
        }
        memory.lock_state().objects.keys().filter(|key| key.starts_with("outbox/")).count()
    };

    let alert_count = ingest_both_streams(1).await;
    for row in memory.lock_state().rows.values_mut() {
        if let Item::Endpoints(status) = &mut row.item {
            status.writer.projection_version = 4;
        }
    }
    assert_eq!(ingest_both_streams(3).await, alert_count);
}
