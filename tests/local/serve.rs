//! Tests `skep serve` as the scanner's HTTP sink.

use std::{
    assert_matches,
    sync::{Arc, Mutex},
};

use axum::http::Request;
use jiff::SignedDuration;
use skep_receive::{Authenticator, BatchReceiver, BatchSink, ReceivedBatch};
use skep_shared::decision::{Decision, DecisionAction};
use skep_store::FileSecretStore;
use skep_test_support::{
    command::{select_columns, wait_until},
    http,
    http::PostRequest,
    memory_store::InMemoryStore,
    receiver,
    scan_builder::{ScanBuilder, timestamp_at_hour},
};

use crate::harness::{
    assertions::{assert_contains_all, contains_number},
    fixtures::{FLEET_KEY, create_cli, create_cli_with_fleet_key},
    queries::read_quarantine,
    uploads::{compress_gzip, post_batch, send_request},
};

#[test]
fn device_credentials_are_enforced() {
    let skep = create_cli();
    receiver::assert_device_credentials_are_enforced(&skep, &skep.start_server().url);
}

#[test]
fn captured_batches_are_promoted() {
    let skep = create_cli_with_fleet_key();
    receiver::assert_captured_batches_are_promoted(&skep, &skep.start_server().url);
}

/// A `BatchSink` that only counts the records in its batches.
#[derive(Default)]
struct CountingSink {
    record_count: Mutex<u64>,
}

#[async_trait::async_trait]
impl BatchSink for CountingSink {
    async fn store_batch(&self, batch: ReceivedBatch) -> skep_store::Result<()> {
        *self.record_count.lock().unwrap() += batch.validated.stats.record_count;
        Ok(())
    }
}

#[tokio::test]
async fn rescan_polls_cache_the_decision_state_for_one_minute() {
    let memory = InMemoryStore::from_time(timestamp_at_hour(1));
    let cache_ttl = SignedDuration::from_mins(1);
    let secret = Arc::new(FileSecretStore::for_device_secret(memory.to_store().objects));
    let authenticator = Authenticator::new(memory.to_store(), secret, Some(Arc::new("key".to_owned())), cache_ttl);
    let receiver = BatchReceiver::new(authenticator, Arc::new(CountingSink::default()));
    let poll_rescan = async |key: &str| {
        let request = Request::get("/v1/ingest?device=a&done=0").header("authorization", format!("Bearer {key}"));
        let (request_parts, ()) = request.body(()).unwrap().into_parts();
        let response = receiver.handle_request(&request_parts, Default::default()).await;
        (response.status().as_u16(), response.into_body())
    };
    for _ in 0..10 {
        poll_rescan("key").await;
    }
    let read_count = memory.lock_state().object_read_count;
    assert_eq!(poll_rescan("key").await, (200, "nothing to do\n".into()));
    assert_eq!(memory.lock_state().object_read_count, read_count);
    assert_matches!(poll_rescan("wrong").await, (401, _));

    let action = DecisionAction::Rescan { endpoint_ids: None };
    let decision =
        Decision { decided_at: memory.to_store().clock.now(), actor: "ops".into(), reason: String::new(), action };
    memory.to_store().decisions.append_decision(&decision).await.unwrap();
    memory.lock_state().now = decision.decided_at + cache_ttl;
    assert_eq!(poll_rescan("key").await, (200, format!("{}1\n", skep_shared::sink::RESCAN_RESPONSE_PREFIX)));
}

#[tokio::test]
async fn captured_signatures_are_accepted() {
    let store = InMemoryStore::from_time("2027-01-02T07:20:07Z".parse().unwrap()).to_store();
    let counting_sink = Arc::new(CountingSink::default());
    let secret = Arc::new(FileSecretStore::for_device_secret(store.objects.clone()));
    let authenticator = Authenticator::new(store, secret, Some(Arc::new(FLEET_KEY.to_owned())), SignedDuration::ZERO);
    let receiver = BatchReceiver::new(authenticator, counting_sink.clone());
    for PostRequest { url, headers, body } in http::load_captured_requests("hmac-gzip", "") {
        let request = headers.iter().fold(Request::post(url), |request, (name, value)| request.header(name, value));
        let (request_parts, ()) = request.body(()).unwrap().into_parts();
        assert_eq!(receiver.handle_request(&request_parts, body.into()).await.status(), 202);
    }
    assert_eq!(*counting_sink.record_count.lock().unwrap(), 5);
}

#[test]
fn every_request_is_rejected_without_a_configured_credential() {
    let mut skep = create_cli();
    skep.env.push(("SKEP_FLEET_KEY".into(), String::new()));
    let server = skep.start_server();
    for path in ["/v1/ingest", "/v1/ingest/DEV-1"] {
        let post = PostRequest::new(&format!("{}{path}", server.url), ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
        for post in [post.clone(), post.clone().with_bearer_token("x"), post.with_signature("", 0)] {
            assert_eq!(send_request(post), 401);
        }
    }
    assert!(skep.query_rows(&["raw"]).is_empty());
}

#[test]
fn accepted_batch_survives_a_killed_server() {
    let skep = create_cli_with_fleet_key();
    let server = skep.start_server();
    let batch = ScanBuilder::at_hour(1, &["a@1"]).without_summary().to_ndjson();
    assert_eq!(post_batch(&server, batch), 202);
    drop(server);
    assert_eq!(skep.query_columns(&["who", "a"], "state"), ["sighted"]);
}

#[test]
fn run_without_a_summary_is_eventually_listed() {
    let skep = create_cli_with_fleet_key();
    let server = skep.start_server();
    post_batch(&server, ScanBuilder::at_hour(1, &["a@1"]).without_summary().to_ndjson());
    wait_until("the row is listed", || skep.query_columns(&["who", "a"], "state") == ["sighted"]);
}

#[test]
fn invalid_line_is_quarantined_but_an_invalid_body_is_rejected() {
    let skep = create_cli_with_fleet_key();
    let server = skep.start_server();
    let post_body = |body: Vec<u8>| {
        PostRequest::new(&format!("{}/v1/ingest", server.url), body).with_bearer_token(FLEET_KEY).send()
    };
    let compressed = compress_gzip(&ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
    let (status, body) = post_body(compressed[..compressed.len() - 4].into());
    assert_eq!(status, 400, "{body}");
    assert_contains_all(&body, &["unexpected end of file"]);
    let (status, body) = post_body(compress_gzip(&format!("{:1000}\n", "")).repeat(70_000));
    assert_eq!(status, 413, "{body}");
    assert!(body.contains("64 MiB"), "{body}");
    assert!(skep.query_rows(&["raw"]).is_empty());

    let (status, body) = post_body([&compressed[..], &compress_gzip("oops\n")].concat());
    assert_eq!(status, 202);
    assert!(contains_number(&body, 2), "{body}");
    assert!(contains_number(&body, 1), "{body}");
    assert_eq!(skep.query_rows(&["raw"]).len(), 2);
    assert_eq!(select_columns(&read_quarantine(&skep), "source line text"), ["POST /v1/ingest 3 oops"]);
}

/// `MACHINE_COUNT` exceeds the size of the runtime's blocking thread pool.
#[test]
fn batches_are_accepted_while_promotion_is_blocked() {
    const MACHINE_COUNT: usize = 600;
    let skep = create_cli_with_fleet_key();
    let server = skep.start_server();
    let tables = rusqlite::Connection::open(skep.path("data/tables.sqlite")).unwrap();
    tables.execute_batch("BEGIN IMMEDIATE").unwrap();

    let url = format!("{}/v1/ingest", server.url);
    let posts = std::thread::spawn(move || {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let client = http::create_http_client();
        for index in 0..MACHINE_COUNT {
            let scan = ScanBuilder::at_hour(1, &["a@1"]).with_device_id(&format!("M-{index}"));
            let post = PostRequest::new(&url, scan.to_ndjson()).with_bearer_token(FLEET_KEY);
            let (status, _) = runtime.block_on(post.send_with_client(&client)).unwrap();
            assert_eq!(status, 202);
        }
    });
    wait_until("every batch is accepted", || posts.is_finished());
    posts.join().unwrap();

    drop(tables);
    wait_until("every machine is promoted", || skep.query_rows(&["who", "a"]).len() == MACHINE_COUNT);
}
