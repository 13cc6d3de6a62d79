//! Tests which events raise an alert, and what each webhook destination receives.

use std::{assert_matches, process::Stdio};

use serde_json::json;
use skep_shared::alert::{Alert, AlertEvent, AlertKind};
use skep_store::{
    Clock,
    model::alerts::MessageFormat,
    repositories::delivery::{BatchingMode, OutboxSelection},
};
use skep_test_support::{
    command::{select_columns, wait_until},
    memory_store::InMemoryStore,
    operations,
    scan_builder::ScanBuilder,
    webhook::MockWebhook,
};

use crate::harness::{
    assertions::{CommandOutputExt, assert_contains_all},
    fixtures::{borrow_strings, create_cli, create_cli_with_fleet_key, create_cli_with_scans},
    queries::{run_exposure, take_events},
    uploads::post_batch,
};

/// Formats one scan with finding `C-1` for each of `machine_count` machines, named `M0`, `M1` and so on.
fn format_scans_with_findings(machine_count: usize) -> String {
    (0..machine_count)
        .map(|index| {
            ScanBuilder::at_hour(1, &["a@1"])
                .with_finding("C-1", "a@1")
                .with_device_id(&format!("M{index}"))
                .to_ndjson()
        })
        .collect()
}

#[test]
fn each_new_exposure_alerts_once() {
    let skep = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    operations::assert_each_new_exposure_alerts_once(&skep, || webhook.take_messages());
}

#[test]
fn undeliverable_alert_blocks_no_command_and_is_sent_by_redrive() {
    let skep = create_cli();
    let webhook = MockWebhook::start_json(&skep);
    webhook.set_response_policy(|_| Some(503));
    let output = skep.ingest(&format_scans_with_findings(1)).assert_stderr_contains("503");
    assert!(!output.stderr.contains("secret-path"));
    skep.ingest(&ScanBuilder::at_hour(1, &["b@1"]).with_device_id("other").to_ndjson());
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "b").assert_exit_code(0).assert_stderr_has_number(2);
    assert_eq!(skep.query_columns(&["status"], "updating unsent_alerts"), ["0 2"]);
    assert_contains_all(&skep.query_columns(&["status"], "alert_failure")[0], &["siem", "503"]);

    webhook.set_response_policy(|_| Some(200));
    skep.run(&["redrive"]).assert_exit_code(0);
    let mut alerts = webhook.take_json_messages();
    alerts.sort_by_key(|alert| alert["kind"].to_string());
    assert_eq!(select_columns(&alerts, "kind"), ["list", "scan"]);
    assert_eq!(alerts[0]["events"][0]["lists"], json!(["worm"]));
    assert_eq!(alerts[1]["events"][0]["advisories"][0]["id"], "C-1");
    assert_eq!(skep.query_columns(&["status"], "unsent_alerts"), ["0"]);
}

#[test]
fn rejected_alerts_do_not_block_other_alerts() {
    let skep = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    webhook.set_response_policy(|text| {
        let is_rejected = text.contains("m0-mac") || text.contains("m1-mac");
        Some(if is_rejected { 400 } else { 200 })
    });
    skep.ingest(&format_scans_with_findings(30));
    assert_eq!(webhook.take_messages().len(), 28);
    assert_eq!(skep.query_columns(&["status"], "unsent_alerts"), ["2"]);
}

#[test]
fn rate_limited_webhook_receives_every_alert_once() {
    let skep = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    let mut request_count = 0;
    webhook.set_response_policy(move |_| {
        request_count += 1;
        Some(if request_count % 2 == 0 { 429 } else { 200 })
    });
    skep.ingest(&format_scans_with_findings(30));
    assert_eq!(webhook.take_messages().len(), 30);
}

#[test]
fn server_retries_failed_deliveries() {
    let skep = create_cli_with_fleet_key();
    let webhook = MockWebhook::start_text(&skep);
    let server = skep.start_server();
    let mut messages = Vec::new();
    let mut statuses = [500, 429].into_iter();
    webhook.set_response_policy(move |_| statuses.next().or(Some(200)));
    post_batch(&server, format_scans_with_findings(3));
    wait_until("three alerts are delivered", || {
        messages.extend(webhook.take_messages());
        messages.len() == 3
    });
}

#[test]
fn alert_of_a_killed_command_is_sent_by_the_next_write_and_by_no_query() {
    let skep = create_cli();
    let webhook = MockWebhook::start_json(&skep);
    skep.ingest(&ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
    skep.write_file("list", "a@1");
    webhook.set_response_policy(|_| None);
    let mut child = skep.build_command(&["watch", "add", "worm", "list"]).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the webhook receives the alert request", || webhook.request_count() == 2);
    child.kill().and_then(|()| child.wait()).unwrap();

    webhook.set_response_policy(|_| Some(200));
    for query in [&["who", "a"][..], &["status"], &["verify"], &["endpoints"], &["watch", "list"]] {
        skep.run(query).assert_exit_code(0);
    }
    assert_eq!(webhook.request_count(), 2);
    skep.ingest(&ScanBuilder::at_hour(2, &["a@1"]).to_ndjson());
    assert_eq!(take_events(&webhook), ["list DEV-1 a@1 present"]);
}

#[test]
fn recorded_but_unapplied_decision_is_applied_by_the_next_command() {
    let skep = create_cli();
    let source = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    for skep in [&skep, &source] {
        skep.ingest(&ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
    }
    source.run_with_stdin(&["watch", "add", "worm", "-"], "a@1").assert_exit_code(0);
    source.run(&["retire", "DEV-1"]).assert_exit_code(0);
    let source_directory = source.path("data/decisions").display().to_string();
    skep.run_shell(&format!("cp -r {source_directory}/0* {source_directory}/lists data/decisions/"))
        .assert_exit_code(0);

    assert_eq!(skep.query_columns(&["who", "a"], "state"), ["unconfirmed"]);
    skep.run(&["redrive"]).assert_exit_code(0);
    assert_eq!(webhook.take_messages().len(), 1);
}

#[test]
fn returned_package_alerts_however_scans_are_split_into_uploads() {
    let format_scans = |presence: &[bool], first_hour: i64| {
        let mut ndjson = String::new();
        for (&is_present, hour) in presence.iter().zip(first_hour..) {
            let packages: &[&str] = if is_present { &["ok@1", "bad@1"] } else { &["ok@1"] };
            ndjson += &ScanBuilder::at_hour(hour, packages).to_ndjson();
        }
        ndjson
    };
    // Whether each scan of two uploads has `bad@1`, and the number of alerts for the second upload.
    let cases = [
        (&[true, false, false][..], &[true, false, false][..], 1),
        (&[true], &[false, true], 1),
        (&[true], &[false, true, false], 1),
        (&[true], &[true, false, false], 0),
    ];
    for (first_upload, second_upload, expected_count) in cases {
        let skep = create_cli();
        let webhook = MockWebhook::start_text(&skep);
        skep.run_with_stdin(&["watch", "add", "worm", "-"], "bad@1").assert_exit_code(0);
        skep.ingest(&format_scans(first_upload, 0));
        assert_eq!(webhook.take_messages().len(), 1);
        skep.ingest(&format_scans(second_upload, 10));
        let messages = webhook.take_messages();
        assert_eq!(messages.len(), expected_count, "{first_upload:?} {second_upload:?}");
        assert!(messages.iter().all(|message| message.contains("returned")), "{messages:?}");
    }
}

#[test]
fn scan_from_a_slow_clock_reopens_a_resolved_row() {
    let skep = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "bad@1").assert_exit_code(0);
    skep.ingest(
        &(ScanBuilder::hours_ago(2, &["ok@1"]).to_ndjson()
            + &ScanBuilder::hours_ago(1, &["ok@1"]).to_ndjson_with_baseline()),
    );
    skep.ingest(&ScanBuilder::hours_ago(24, &["ok@1", "bad@1"]).to_ndjson());
    skep.run(&["resolve", "--watch", "worm", "--why", "it is gone"]).assert_exit_code(0);
    run_exposure(&skep, "bad@1").assert_exit_code(0);
    assert_eq!(webhook.take_messages().len(), 1);

    skep.ingest(&ScanBuilder::hours_ago(23, &["ok@1", "bad@1"]).to_ndjson());
    run_exposure(&skep, "bad@1").assert_exit_code(1);
    assert_eq!(webhook.take_messages().len(), 1);
}

#[test]
fn corrupt_ledger_causes_no_repeated_alert() {
    let skep = create_cli();
    let webhook = MockWebhook::start_json(&skep);
    skep.run_with_stdin(&["watch", "add", "worm", "-"], "old@1\nnew@1").assert_exit_code(0);
    skep.ingest(&ScanBuilder::at_hour(1, &["old@1"]).with_device_id("dev-1").to_ndjson());
    assert_eq!(webhook.take_messages().len(), 1);
    skep.write_file("data/ledgers/dev-1/project.501", "garbage");
    skep.ingest(&ScanBuilder::at_hour(2, &["old@1", "new@1"]).with_device_id("dev-1").to_ndjson());
    assert_eq!(take_events(&webhook), ["scan dev-1 new@1 present"]);
}

#[test]
fn markup_in_a_text_alert_is_escaped() {
    let skep = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    skep.ingest(
        &ScanBuilder::at_hour(1, &[])
            .with_finding("<!channel>", "a@1 in /<https://x.example|click>\n- forged")
            .to_ndjson(),
    );
    let message = webhook.take_messages().remove(0);
    assert!(!message.contains('<'), "{message}");
    assert!(message.contains("&lt;!channel&gt;"), "{message}");
    assert_eq!(message.lines().count(), 3, "{message}");
}

#[test]
fn alert_id_is_the_same_in_every_store() {
    let raise_alert = || {
        let skep = create_cli();
        let webhook = MockWebhook::start_text(&skep);
        skep.ingest(&ScanBuilder::at_hour(1, &["a@1"]).with_finding("C-1", "a@1").to_ndjson());
        let alert_id = skep.query_columns(&["alerts"], "id").remove(0);
        assert_contains_all(&webhook.take_messages().concat(), &[&alert_id]);
        alert_id
    };
    assert_eq!(raise_alert(), raise_alert());
}

#[test]
fn restoring_a_backup_raises_no_alert() {
    let skep = create_cli();
    let webhook = MockWebhook::start_text(&skep);
    skep.ingest(&ScanBuilder::at_hour(1, &["a@1"]).with_finding("C-1", "a@1").to_ndjson());
    assert_eq!(webhook.take_messages().len(), 1);
    skep.run_shell("rm -r data/tables.sqlite data/ledgers; skep rebuild").assert_exit_code(0);
    assert_eq!(skep.query_rows(&["findings"]).len(), 1);
    assert_eq!(webhook.take_messages().len(), 0);
}

#[test]
fn failing_destination_does_not_block_another_and_is_listed_as_stuck() {
    let skep = create_cli();
    skep.ingest(&ScanBuilder::at_hour(1, &["b@1"]).with_finding("C-2", "b@1").to_ndjson());
    let text_webhook = MockWebhook::start_text(&skep);
    let json_webhook = MockWebhook::start_json(&skep);
    json_webhook.set_response_policy(|_| Some(503));
    skep.ingest(&format_scans_with_findings(1));
    let list_alerts = || skep.query_columns(&["alerts"], "state sent_to");
    let list_causes = || skep.query_columns(&["alerts"], "cause");
    assert_eq!(list_alerts(), ["no_destination []", r#"stuck ["webhook"]"#]);
    assert_eq!(list_causes()[0], "");
    assert_contains_all(&list_causes()[1], &["siem", "503"]);
    json_webhook.set_response_policy(|_| Some(200));
    skep.run(&["redrive"]).assert_exit_code(0);
    assert_eq!(text_webhook.take_messages().len(), 1);
    assert_eq!(json_webhook.take_messages().len(), 1);
    assert_eq!(list_alerts()[1], r#"sent ["siem","webhook"]"#);
    assert_eq!(list_causes()[1], "");
}

#[test]
fn destination_listing_omits_the_url_path() {
    let skep = create_cli_with_scans("");
    let _webhook = MockWebhook::start_json(&skep);
    let destinations = skep.run(&["alerts", "destinations", "--format", "csv"]).stdout;
    assert!(destinations.contains("siem,json,127.0.0.1:"));
    assert!(!destinations.contains("secret-path"));
}

#[test]
fn json_alert_is_split_into_messages_that_contain_every_event() {
    let skep = create_cli();
    let json_webhook = MockWebhook::start_json(&skep);
    let specs = Vec::from_iter((0..250).map(|index| format!("p{index}@1")));
    skep.ingest(&ScanBuilder::at_hour(1, &borrow_strings(&specs)).to_ndjson());
    skep.run_with_stdin(&["devices", "import", "-"], "Serial,Email,Team\nDEV-1,ana@example.com,Web")
        .assert_exit_code(0);
    json_webhook.set_response_policy(|body| Some(if body.contains(r#""message":2"#) { 413 } else { 200 }));
    skep.run_with_stdin(&["watch", "add", "worm", "-"], specs.join("\n")).assert_exit_code(0);
    json_webhook.set_response_policy(|_| Some(200));
    skep.run(&["redrive"]).assert_exit_code(0);
    let messages = json_webhook.take_json_messages();
    assert_eq!(
        Vec::from_iter(messages.iter().map(|message| message["events"].as_array().unwrap().len())),
        [100, 50, 100]
    );
    assert_eq!(select_columns(&messages[1..2], "version kind message messages"), ["1 list 3 3"]);
    let seen_at = "2026-06-01T01:00:00.000000000Z";
    let expected = json!({
        "machine": {"endpoint_id": "DEV-1", "hostname": "laptop-1"}, "owner": "ana@example.com", "team": "Web",
        "package": {"ecosystem": "npm", "name": "p0", "version": "1"}, "state": "present", "match": "exact",
        "evidence": {"kinds": ["locked"], "paths": ["/code/app/package-lock.json"], "first_seen": seen_at, "last_seen": seen_at},
        "advisories": [{"id": "standard input", "aliases": [], "summary": "", "severity": "", "link": null, "published": null}],
        "lists": ["worm"],
    });
    assert_eq!(messages[0]["events"][0], expected);
}

#[test]
fn server_batches_a_burst_for_text_destinations_and_redrive_flushes_it() {
    let skep = create_cli_with_fleet_key();
    let text_webhook = MockWebhook::start_text(&skep);
    let json_webhook = MockWebhook::start_json(&skep);
    let mut server = skep.start_server();
    let mut event_count = 0;
    for index in 0..8 {
        let scan = ScanBuilder::at_hour(1, &["a@1"]).with_finding("C-1", "a@1").with_device_id(&format!("M{index}"));
        post_batch(&server, scan.to_ndjson());
        wait_until("the event arrives", || {
            event_count += json_webhook.take_messages().len();
            event_count > index
        });
    }
    wait_until("five alerts are batched", || {
        skep.query_columns(&["alerts"], "state").iter().filter(|state| *state == "gathering").count() == 5
    });
    assert_eq!(text_webhook.take_messages().len(), 3);
    server.terminate();
    skep.run(&["redrive"]).assert_exit_code(0);
    let messages = text_webhook.take_messages();
    assert_eq!(messages.len(), 1);
    assert_contains_all(&messages[0], &["M3", "M4", "M5", "M6", "M7"]);
    assert!(!messages[0].contains("M2"), "{messages:?}");
}

#[tokio::test]
async fn thousand_alerts_in_an_hour_are_batched_into_at_most_eight_text_messages() {
    let memory = InMemoryStore::default();
    let store = memory.to_store();
    let interval = jiff::SignedDuration::from_millis(3600);
    // One step takes 3.6 seconds. The first 1000 steps raise an alert each, and the outbox is drained every 33.
    for index in 0..1500 {
        let endpoint_id = format!("M{index}").as_str().into();
        let now = memory.now() + interval;
        memory.lock_state().now = now;
        if index < 1000 {
            let event =
                AlertEvent { endpoint_id, hostname: "".into(), owner: "".into(), team: "".into(), package_match: None };
            let entry = store
                .outbox()
                .enqueue_alert(Alert::from_events(AlertKind::Scan, &index, "found", vec![event]))
                .await
                .unwrap();
            store.delivery().send_alerts(vec![entry], now, BatchingMode::Enabled).await.unwrap();
            assert!(index > 0 || memory.lock_state().sent_alerts.len() == 2, "the first alert must not be delayed");
        }
        if index % 33 == 0 {
            store.delivery().drain_outbox_or_fail(OutboxSelection::NotInFlight, interval).await.unwrap();
        }
    }
    let list_event_counts = |requested_format| -> Vec<usize> {
        let state = memory.lock_state();
        let alerts = state.sent_alerts.iter().filter(|(format, _)| *format == requested_format);
        alerts.map(|(_, alert)| alert.events.len()).collect()
    };
    let text_counts = list_event_counts(MessageFormat::Text);
    assert!(text_counts.len() <= 8, "{text_counts:?}");
    assert_eq!(text_counts.iter().sum::<usize>(), 1000);
    assert_eq!(list_event_counts(MessageFormat::Json), [1; 1000]);
}

#[test]
fn daily_alert_lists_only_machines_that_newly_stopped_reporting() {
    let skep = create_cli();
    let webhook = MockWebhook::start_json(&skep);
    for hours in [1, 30, 60] {
        skep.ingest(
            &ScanBuilder::hours_ago(hours, &["a@1"]).with_device_id(&format!("M{hours}")).to_ndjson_with_baseline(),
        );
    }
    for _ in 0..2 {
        skep.run(&["watch", "update"]).assert_exit_code(0);
    }
    let alerts = webhook.take_json_messages();
    assert_eq!(select_columns(&alerts, "kind"), ["silent"]);
    assert_matches!(&alerts[0]["events"].as_array().unwrap()[..], [event] if event["machine"]["endpoint_id"] == "M30");
}
