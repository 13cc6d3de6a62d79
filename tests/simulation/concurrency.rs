//! Races that the simulation has found, as fixed sequences that do not depend on a seed.

use std::sync::Arc;

use jiff::SignedDuration;
use skep_promote::{PromoteJob, Promoter};
use skep_shared::{StreamId, decision::WatchlistSource};
use skep_store::{Clock, Error, PromoteRequest, model::feeds::FeedState};
use skep_test_support::{memory_store::InMemoryStore, scan_builder::timestamp_at_hour};

use crate::{
    environment::Environment,
    fault_injection::FaultInjectingStore,
    scheduler::{InjectedFault, Scheduler},
};

const FEED: WatchlistSource = WatchlistSource::Osv {};

#[tokio::test]
async fn suspended_feed_update_does_not_commit_an_object_that_was_garbage_collected() {
    // A commit reads the state and then writes it. It is suspended before each of the two calls.
    for suspended_call_index in 0..2 {
        let memory = InMemoryStore::from_time(timestamp_at_hour(0));
        let store = memory.to_store();
        store.feeds().update_feed_state(&FEED, |_| {}).await.unwrap();
        let key = store.feeds().save_feed_object(&FEED, "segment".into()).await.unwrap();

        let scheduler = Scheduler::new(0);
        let environment = Arc::new(Environment::new(memory.clone(), scheduler.clone(), None));
        let scheduled_store = FaultInjectingStore { environment, actor_id: 1 }.to_store();
        let commit = tokio::spawn(async move {
            let add_key = |state: &mut FeedState| state.current_version = [("npm".into(), vec![key.clone()])].into();
            scheduled_store.feeds().commit_feed_objects(&FEED, add_key).await
        });
        let mut call_index = 0;
        while let Some(call) = scheduler.take_next_call(None).await {
            if call_index == suspended_call_index {
                let resumed_at = memory.now() + SignedDuration::from_hours(2);
                memory.lock_state().now = resumed_at;
                store.feeds().collect_feed_garbage(&FEED).await.unwrap();
            }
            call.fault_sender.send(InjectedFault::None).unwrap();
            call_index += 1;
        }

        assert!(matches!(commit.await.unwrap(), Err(Error::Retryable(_))), "call {suspended_call_index}");
        assert!(store.feeds().load_feed_state(&FEED).await.unwrap().current_version.is_empty());
    }
}

#[tokio::test]
async fn job_for_an_empty_stream_does_not_need_the_lease() {
    let store = InMemoryStore::from_time(timestamp_at_hour(0)).to_store();
    let stream = StreamId { endpoint_id: "DEV-1".into(), profile: "project".into(), uid: "501".into() };
    let mut job = PromoteJob::group_by_stream(vec![PromoteRequest::from_stream(stream)], Default::default()).remove(0);
    // A job that acquires the lease after its deadline fails.
    let deadline = store.clock.now();
    Promoter::new(store).promote_job(&mut job, deadline).await.unwrap();
}
