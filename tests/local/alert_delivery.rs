//! Tests that a slow or rate-limited webhook delays no command and still receives every alert.

use std::{
    collections::BTreeSet,
    ops::Range,
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use skep_shared::alert::Alert;
use skep_store::{backends::local::LocalBackend, repositories::delivery::BatchingMode};
use skep_test_support::{
    command::{CommandOutput, TestCli, run_process, wait_until},
    scan_builder::ScanBuilder,
    webhook::MockWebhook,
};

use crate::harness::{assertions::CommandOutputExt, fixtures::create_cli};

/// Ingests one finding for each machine. Unlike [`TestCli::ingest`], it does not wait for background delivery.
fn ingest_findings(skep: &TestCli, machines: Range<usize>) -> CommandOutput {
    let scans = machines.map(|index| {
        ScanBuilder::at_hour(1, &["a@1", "b@1"])
            .with_finding("C-1", "a@1")
            .with_device_id(&format!("M{index}"))
            .to_ndjson()
    });
    run_process(&mut skep.build_command(&["ingest", "-"]), scans.collect::<String>().as_bytes()).assert_exit_code(0)
}

fn assert_delivered_once(skep: &TestCli, webhook: &MockWebhook, alert_count: usize) {
    wait_until("the outbox is empty", || skep.query_columns(&["status"], "unsent_alerts") == ["0"]);
    let messages = webhook.take_messages();
    assert_eq!(messages.len(), alert_count);
    assert_eq!(BTreeSet::from_iter(&messages).len(), alert_count);
}

#[test]
fn rate_limited_alerts_are_delivered_in_the_background() {
    let skep = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    webhook.set_response_policy(|_| Some(429));
    ingest_findings(&skep, 0..1).assert_stderr_contains("background");
    wait_until("the webhook has returned 429", || webhook.request_count() > 1);
    // The first of these commands queues a second sender process, which also delivers the later alerts.
    for index in 1..4 {
        ingest_findings(&skep, index..index + 1).assert_stderr_contains("background");
    }
    run_process(&mut skep.build_command(&["watch", "add", "worm", "-"]), b"b@1")
        .assert_exit_code(0)
        .assert_stderr_has_number(5);
    assert_eq!(skep.query_columns(&["status"], "unsent_alerts"), ["5"]);

    webhook.set_response_policy(|_| Some(200));
    assert_delivered_once(&skep, &webhook, 5);
}

#[test]
fn ingest_returns_before_a_slow_webhook_has_received_every_alert() {
    const ALERT_COUNT: usize = 60;
    let skep = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    let is_slow = Arc::new(AtomicBool::new(true));
    let request_count = Arc::new(AtomicUsize::new(0));
    webhook.set_response_policy({
        let is_slow = is_slow.clone();
        let request_count = request_count.clone();
        move |_| {
            request_count.fetch_add(1, SeqCst);
            if is_slow.load(SeqCst) {
                std::thread::sleep(Duration::from_secs(1));
            }
            Some(200)
        }
    });
    ingest_findings(&skep, 0..ALERT_COUNT);
    assert!(request_count.load(SeqCst) < ALERT_COUNT);

    is_slow.store(false, SeqCst);
    assert_delivered_once(&skep, &webhook, ALERT_COUNT);
}

#[test]
fn alert_survives_a_sender_that_is_killed_during_its_request() {
    let skep = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    webhook.set_response_policy(|_| Some(503));
    skep.ingest(&ScanBuilder::at_hour(1, &["a@1"]).with_finding("C-1", "a@1").to_ndjson());

    webhook.set_response_policy(|_| None);
    let request_count = webhook.request_count();
    let mut sender = skep.build_command(&["redrive"]).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the webhook receives the request", || webhook.request_count() > request_count);
    sender.kill().and_then(|()| sender.wait()).unwrap();

    webhook.set_response_policy(|_| Some(200));
    skep.run(&["redrive"]).assert_exit_code(0);
    assert_delivered_once(&skep, &webhook, 1);
}

#[test]
fn try_send_leaves_a_rate_limited_alert_in_the_outbox() {
    let skep = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    let mut statuses = [429].into_iter();
    webhook.set_response_policy(move |_| statuses.next().or(Some(200)));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store = LocalBackend::open(&skep.path("data")).await.unwrap().store;
        let entry = store.outbox().enqueue_alert(Alert::new_notice(&(), "test", None)).await.unwrap();
        let deadline = store.clock.now() + jiff::SignedDuration::from_hours(1);
        store.delivery().try_send_alerts(vec![entry], deadline, BatchingMode::Enabled).await.unwrap();
    });
    assert_eq!(skep.query_columns(&["alerts"], "state sent_to"), ["stuck []"]);
    assert_ne!(skep.query_columns(&["alerts"], "cause"), [""]);
    // One test message from `alerts add`, and one attempt without a retry.
    assert_eq!(webhook.request_count(), 2);
}
