//! Tests the OSV feed and watched lists that are downloaded from a URL.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use skep_feed::{FeedUpdateMode, FeedUpdater, web::ReqwestClient};
use skep_query::QueryService;
use skep_shared::{Time, decision::WatchlistSource};
use skep_store::{Store, backends::local::LocalBackend};
use skep_test_support::{
    command::{CommandOutput, TestCli, select_columns, wait_until},
    feeds::OsvFeedFixture,
    osv::{HttpFault, MockOsvExport, MockOsvServer},
    scan_builder::ScanBuilder,
    webhook::MockWebhook,
};

use crate::harness::{
    assertions::{CommandOutputExt, assert_contains_all},
    fixtures::{create_cli, create_cli_with_scans},
    queries::{query_matched_names, run_exposure, run_watched_exposure},
};

/// Occurs only in the warning about an outdated mirror, which has no structured form.
const OUTDATED_MIRROR_TERM: &str = "stopped";

fn watch_osv(skep: &TestCli, osv: &MockOsvServer) -> CommandOutput {
    skep.run_shell(&format!("SKEP_OSV_URL={} skep watch add osv osv", osv.url))
}

fn run_with_osv_fixture(assert_behavior: fn(&OsvFeedFixture)) {
    let skep = create_cli();
    let osv = MockOsvServer::default();
    watch_osv(&skep, &osv).assert_exit_code(0);
    assert_behavior(&OsvFeedFixture {
        cli: &skep,
        osv_server: &osv,
        update_feeds: &|| skep.run(&["watch", "update"]).exit_code == 0,
        wait_for_promotion: &|| {},
    });
}

/// Returns a store whose machine has `a`, `b` and `c`, and an OSV server with 29 advisories for other packages.
fn create_store_and_osv_server() -> (TestCli, MockOsvServer) {
    let osv = MockOsvServer::default();
    for index in 1..30 {
        osv.lock_state().export.publish_advisory("npm", &format!("MAL-2026-{index}"), &format!("filler{index}"));
    }
    (
        create_cli_with_scans(&ScanBuilder::hours_ago(1, &["a@1.0.0", "b@1.0.0", "c@1.0.0"]).to_ndjson_with_baseline()),
        osv,
    )
}

/// Applies `edit` to the stored state of the OSV feed.
fn edit_feed_state(skep: &TestCli, edit: impl Fn(&mut Value)) {
    let mut state = serde_json::from_slice(&std::fs::read(skep.path("data/feeds/osv/state.json")).unwrap()).unwrap();
    edit(&mut state);
    skep.write_file("data/feeds/osv/state.json", state.to_string());
}

#[test]
fn advisory_matches_past_and_later_scans_until_withdrawn() {
    run_with_osv_fixture(|fixture| fixture.assert_advisory_lifecycle_raises_alerts());
}

#[test]
fn feed_matches_crates_and_stays_clear_for_a_machine_that_does_not_look_for_them() {
    let (skep, osv) = create_store_and_osv_server();
    osv.lock_state().export.publish_advisory("crates.io", "MAL-2026-99", "fern-crate");
    let scan = ScanBuilder::hours_ago(1, &["cargo:fern-crate@1.2.3"]).with_device_id("DEV-2");
    skep.ingest(&scan.with_collector_scope(json!({})).to_ndjson_with_baseline());
    watch_osv(&skep, &osv).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "osv"), "fern-crate");
    skep.run(&["exposure", "--watch", "osv", "--endpoint", "DEV-1"])
        .assert_exit_code(0)
        .assert_stderr_contains("crates");
}

#[test]
fn failed_updates_retain_entries() {
    run_with_osv_fixture(|fixture| fixture.assert_failed_updates_retain_entries());
}

#[test]
fn failed_first_download_is_not_clear_and_the_next_update_resumes() {
    let (skep, osv) = create_store_and_osv_server();
    skep.ingest(&ScanBuilder::hours_ago(1, &["go:m@1"]).with_device_id("DEV-2").to_ndjson_with_baseline());
    for fault in [HttpFault::ErrorPage, HttpFault::EmptyBody, HttpFault::TruncatedBody, HttpFault::Status(503)] {
        osv.lock_state().fault = Some(("npm/all.zip", fault));
        watch_osv(&skep, &osv).assert_exit_code(4);
        run_watched_exposure(&skep, "osv").assert_exit_code(4);
        assert_contains_all(&skep.query_columns(&["watch", "list"], "failures")[0], &["npm/all.zip"]);
    }
    osv.lock_state().fault = None;
    osv.take_requests();
    skep.run(&["watch", "update"]).assert_exit_code(0).assert_stderr_has_number(29);
    assert!(!osv.take_requests().iter().any(|request| request.starts_with("/Go/all.zip")));
    run_watched_exposure(&skep, "osv").assert_exit_code(0);
}

#[test]
fn interrupted_download_resumes_with_range_requests() {
    let (skep, osv) = create_store_and_osv_server();
    osv.lock_state().fault = Some(("all.zip", HttpFault::ConnectionClosed));
    watch_osv(&skep, &osv).assert_exit_code(4);
    assert_eq!(osv.take_requests().iter().filter(|request| *request == "/npm/all.zip 206").count(), 5);
}

#[test]
fn feed_without_a_successful_update_for_two_hours_alerts_once_and_is_not_clear() {
    let (skep, osv) = create_store_and_osv_server();
    let webhook = MockWebhook::start_json(&skep);
    watch_osv(&skep, &osv).assert_exit_code(0);
    edit_feed_state(&skep, |state| state["good_at"] = json!("2026-01-01T00:00:00Z"));
    run_watched_exposure(&skep, "osv").assert_exit_code(4).assert_stderr_contains("2026-01-01");
    run_exposure(&skep, "MAL-2026-1").assert_exit_code(4);
    run_exposure(&skep, "filler1").assert_exit_code(0);

    osv.lock_state().fault = Some(("", HttpFault::Status(500)));
    for _ in 0..2 {
        skep.run(&["watch", "update"]).assert_exit_code(4);
    }
    let alerts = webhook.take_json_messages();
    assert_eq!(select_columns(&alerts, "kind"), ["notice"]);
    assert_contains_all(&select_columns(&alerts, "headline lines")[0], &["2026-01-01", "500"]);
    osv.lock_state().fault = None;
    skep.run(&["watch", "update"]).assert_exit_code(0);
    run_watched_exposure(&skep, "osv").assert_exit_code(0);
    run_exposure(&skep, "MAL-2026-1").assert_exit_code(0);
}

#[test]
fn advisory_id_that_no_watched_list_has_is_not_clear() {
    let (skep, osv) = create_store_and_osv_server();
    watch_osv(&skep, &osv).assert_exit_code(0);
    run_exposure(&skep, "MAL-2026-1\nMAL-2026-999").assert_exit_code(4).assert_stderr_contains("MAL-2026-999");
    skep.run(&["who", "MAL-2026-999"]).assert_exit_code(2).assert_stderr_contains("MAL-2026-999");
}

fn format_days_ago(days: i64) -> Value {
    json!(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days))
}

#[test]
fn outdated_mirror_is_not_clear_from_the_first_download() {
    let (skep, osv) = create_store_and_osv_server();
    for record in osv.lock_state().export.records.values_mut() {
        record["modified"] = format_days_ago(400);
    }
    watch_osv(&skep, &osv).assert_exit_code(4).assert_stderr_contains(OUTDATED_MIRROR_TERM);
    run_watched_exposure(&skep, "osv").assert_exit_code(4).assert_stderr_contains(OUTDATED_MIRROR_TERM);

    // A new download, an old record and a future-dated record all leave the mirror outdated.
    let publish =
        |id, days| osv.lock_state().export.publish_advisory("npm", id, "filler")["modified"] = format_days_ago(days);
    publish("MAL-2026-97", 8);
    publish("MAL-2026-98", -400);
    skep.run(&["watch", "update", "--full"]).assert_exit_code(4).assert_stderr_contains(OUTDATED_MIRROR_TERM);
    publish("MAL-2026-99", 6);
    skep.run(&["watch", "update"]).assert_exit_code(0);
    run_watched_exposure(&skep, "osv").assert_exit_code(0);

    // The mirror exceeds the maximum age between two updates.
    edit_feed_state(&skep, |state| state["bookmarks"]["npm"]["changed_at"] = format_days_ago(8));
    run_watched_exposure(&skep, "osv").assert_exit_code(4).assert_stderr_contains(OUTDATED_MIRROR_TERM);
}

#[test]
fn mirror_age_is_checked_for_a_fleet_without_npm_or_pypi() {
    for (go_age_days, npm_age_days, expected_exit_code) in
        [(400, Some(1), 0), (30, Some(30), 4), (30, None, 0), (400, None, 4)]
    {
        let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["go:m@1"]).to_ndjson_with_baseline());
        let osv = MockOsvServer::default();
        osv.lock_state().export.publish_advisory("Go", "MAL-2026-1", "other")["modified"] =
            format_days_ago(go_age_days);
        if let Some(days) = npm_age_days {
            osv.lock_state().export.publish_advisory("npm", "MAL-2026-2", "other")["modified"] = format_days_ago(days);
        }
        watch_osv(&skep, &osv).assert_exit_code(expected_exit_code);
        run_watched_exposure(&skep, "osv").assert_exit_code(expected_exit_code);
    }
}

#[test]
fn unfetched_record_with_any_id_makes_the_answer_not_known() {
    for is_revision in [false, true] {
        let (skep, osv) = create_store_and_osv_server();
        if is_revision {
            osv.lock_state().export.publish_advisory("npm", "GHSA-aaaa-bbbb-cccc", "a");
        }
        watch_osv(&skep, &osv).assert_exit_code(0);
        osv.lock_state().export.publish_advisory("npm", "GHSA-aaaa-bbbb-cccc", "a")["database_specific"] =
            json!({"cwe_ids": ["CWE-506"]});
        for status in [500, 429] {
            osv.lock_state().fault = Some((".json", HttpFault::Status(status)));
            skep.run(&["watch", "update"]).assert_exit_code(4);
            run_watched_exposure(&skep, "osv").assert_exit_code(4).assert_stderr_contains("1 record");
        }
        osv.lock_state().fault = None;
        skep.run(&["watch", "update"]).assert_exit_code(0);
        assert_eq!(query_matched_names(&skep, "osv"), "a");
    }
}

#[test]
fn records_with_unusual_ids_are_fetched() {
    let (skep, osv) = create_store_and_osv_server();
    osv.lock_state().export.publish_advisory("npm", "BREW-openssl@3-CVE-2026-1", "other");
    watch_osv(&skep, &osv).assert_exit_code(0);
    for (id, name) in [("BREW-libsigc++@2-CVE-2026-2", "a"), ("X 1?#%2F,é", "b"), ("../c", "c")] {
        osv.lock_state().export.publish_advisory("npm", id, name)["aliases"] = json!(["MAL-2026-50"]);
    }
    skep.run(&["watch", "update"]).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "osv"), "abc");
}

#[test]
fn future_zero_or_unparsable_withdrawn_does_not_withdraw() {
    let (skep, osv) = create_store_and_osv_server();
    let publish = |id, name, time| osv.lock_state().export.publish_advisory("npm", id, name)["withdrawn"] = json!(time);
    publish("MAL-2026-50", "a", "2999-01-01T00:00:00Z");
    publish("MAL-2026-51", "b", "0001-01-01T00:00:00Z");
    watch_osv(&skep, &osv).assert_exit_code(0);
    publish("MAL-2026-52", "c", "2026 or so");
    skep.run(&["watch", "update"]).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "osv"), "abc");
}

#[test]
fn scheduled_withdrawal_takes_effect_when_its_time_passes() {
    let (skep, osv) = create_store_and_osv_server();
    let withdrawn_at = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    let record = {
        let mut state = osv.lock_state();
        let record = state.export.publish_advisory("npm", "MAL-2026-50", "a");
        record["withdrawn"] = json!(withdrawn_at);
        record.to_string()
    };
    watch_osv(&skep, &osv).assert_exit_code(0);
    skep.run_with_stdin(&["watch", "add", "file", "-"], record).assert_exit_code(0);
    skep.run(&["watch", "update"]).assert_exit_code(0);

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let local_store = LocalBackend::open(&skep.path("data")).await.unwrap().store;
        for (seconds, expected_count) in [(-1, 1), (1, 0)] {
            // Both stores share one cache of watched lists.
            let clock = Arc::new(Time(withdrawn_at + jiff::SignedDuration::from_secs(seconds)));
            let store = Store { clock, ..local_store.clone() };
            let count_entries = async |name: &str| {
                let matchers = store
                    .watchlists()
                    .load_watchlist_matchers(&store.decisions.load_state().await.unwrap())
                    .await
                    .unwrap();
                let list = matchers[name].list();
                list.entries.len() + list.load_matching_entries(Some(&["a".into()])).unwrap().len()
            };
            assert_eq!(count_entries("file").await, expected_count);
            let updater = FeedUpdater {
                query_service: QueryService::new(store.clone()),
                http_client: Arc::new(ReqwestClient::new().unwrap()),
                mirror_url: Some(osv.url.clone()),
                mode: FeedUpdateMode::Scheduled,
                download_timeout: Duration::from_hours(1),
            };
            let updated = updater.update_feed(&WatchlistSource::Osv {}).await.unwrap();
            assert_eq!(updated.failure, None);
            assert_eq!(updated.retro_match.withdrawn_row_count, 1 - expected_count);
            assert_eq!(count_entries("osv").await, expected_count);
        }
    });
}

#[test]
fn full_export_adds_missed_records_and_removal_needs_both_export_and_change_list() {
    let (skep, osv) = create_store_and_osv_server();
    osv.lock_state().export.publish_advisory("npm", "MAL-2026-50", "a");
    watch_osv(&skep, &osv).assert_exit_code(0);
    let change_list = osv.lock_state().export.render_file("npm/modified_id.csv").unwrap();
    osv.lock_state().export.file_overrides.insert("npm/modified_id.csv".into(), change_list);
    osv.lock_state().export.publish_advisory("npm", "MAL-2026-51", "b");
    skep.run(&["watch", "update"]).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "osv"), "a");
    edit_feed_state(&skep, |state| state["bookmarks"]["npm"]["dumped_at"] = json!("2026-01-01T00:00:00Z"));
    skep.run(&["watch", "update"]).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "osv"), "ab");

    osv.lock_state().export.records.remove(&("npm".into(), "MAL-2026-50".into()));
    skep.run(&["watch", "update", "--full"]).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "osv"), "ab");
    osv.lock_state().export.file_overrides.clear();
    skep.run(&["watch", "update"]).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "osv"), "b");
    assert_eq!(skep.query_columns(&["alerts"], "kind events").pop().unwrap(), "withdrawn 1");

    osv.lock_state().export.records.retain(|(_, id), _| id == "MAL-2026-1");
    skep.run(&["watch", "update"]).assert_exit_code(4).assert_stderr_has_number(29);
    assert_eq!(query_matched_names(&skep, "osv"), "b");
    skep.run(&["watch", "update", "--accept-losses"]).assert_exit_code(0);
    run_watched_exposure(&skep, "osv").assert_exit_code(0);
}

#[test]
fn corrupt_feed_cache_is_not_clear_and_loses_no_alert() {
    for corruption in [
        "for file in data/feeds/osv/1*; do echo garbage >$file; done",
        "echo garbage >data/feeds/osv/state.json",
        "rm -r data/feeds",
    ] {
        let (skep, osv) = create_store_and_osv_server();
        let webhook = MockWebhook::start_text(&skep);
        watch_osv(&skep, &osv).assert_exit_code(0);
        skep.run_shell(corruption).assert_exit_code(0);
        assert!(run_watched_exposure(&skep, "osv").exit_code >= 3, "{corruption}");
        skep.ingest(&ScanBuilder::hours_ago(0, &["filler1@1.0.0"]).to_ndjson());
        skep.run_shell(&format!("SKEP_OSV_URL={} skep watch update", osv.url)).assert_exit_code(0);
        assert_eq!(query_matched_names(&skep, "osv"), "filler1", "{corruption}");
        assert!(webhook.take_messages().concat().contains("filler1"), "{corruption}");
    }
}

#[test]
fn empty_change_list_fails_the_update() {
    let (skep, osv) = create_store_and_osv_server();
    osv.lock_state().fault = Some(("npm/modified_id.csv", HttpFault::EmptyBody));
    watch_osv(&skep, &osv).assert_exit_code(4).assert_stderr_contains("empty");
    skep.run(&["watch", "update"]).assert_exit_code(4).assert_stderr_contains("empty");
}

#[test]
fn ecosystem_missing_from_a_mirror_is_reported_and_loaded_when_it_appears() {
    let (skep, osv) = create_store_and_osv_server();
    skep.ingest(&ScanBuilder::hours_ago(1, &["rubygems:gem@1.0"]).with_device_id("DEV-2").to_ndjson_with_baseline());
    watch_osv(&skep, &osv).assert_exit_code(0);
    run_watched_exposure(&skep, "osv").assert_stderr_contains("rubygems");
    osv.lock_state().export.publish_advisory("RubyGems", "MAL-2026-50", "gem");
    skep.run(&["watch", "update"]).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "osv"), "gem");
}

#[test]
fn advisory_id_in_a_watched_list_matches_alongside_other_sources() {
    let (skep, osv) = create_store_and_osv_server();
    let record = MockOsvExport::default().publish_advisory("npm", "MAL-2020-1", "a").to_string();
    skep.run_with_stdin(&["watch", "add", "old", "-"], record).assert_exit_code(0);
    skep.write_file("ids.txt", "MAL-2020-1\nMAL-2020-2");
    skep.write_file("more.txt", "other@1.0.0");
    skep.run_shell(&format!("SKEP_OSV_URL={} skep watch add all ids.txt more.txt osv", osv.url)).assert_exit_code(0);
    run_watched_exposure(&skep, "all").assert_exit_code(1).assert_stderr_contains("MAL-2020-2");
}

#[test]
fn advisory_id_is_recognized_in_every_list_format() {
    let (skep, osv) = create_store_and_osv_server();
    osv.lock_state().export.publish_advisory("npm", "MAL-2026-50", "a");
    watch_osv(&skep, &osv).assert_exit_code(0);
    for list in ["id,severity\nMAL-2026-1,high\nMAL-2026-50,high", "MAL-2026-50: Malicious code", r#"["MAL-2026-50"]"#]
    {
        run_exposure(&skep, list).assert_exit_code(1);
    }
    run_exposure(&skep, "other@1.0.0\nMAL-2026-77").assert_exit_code(4);
    run_exposure(&skep, "# MAL-2026-77\nother@1.0.0\nSee also CVE-2026-1234.").assert_exit_code(0);
}

#[test]
fn missing_or_backdated_record_is_fetched_again() {
    let (skep, osv) = create_store_and_osv_server();
    osv.lock_state().export.publish_advisory("npm", "MAL-2026-50", "a@0.1.0")["modified"] =
        json!("2099-01-01T00:00:00Z");
    watch_osv(&skep, &osv).assert_exit_code(0);
    osv.lock_state().export.publish_advisory("npm", "MAL-2026-51", "other");
    osv.lock_state().fault = Some((".json", HttpFault::Status(404)));
    skep.run(&["watch", "update"]).assert_exit_code(4);
    run_watched_exposure(&skep, "osv").assert_exit_code(4).assert_stderr_contains("1 record");
    osv.lock_state().fault = None;
    osv.lock_state().export.publish_advisory("npm", "MAL-2026-50", "a");
    skep.run(&["watch", "update"]).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "osv"), "a");
}

#[test]
fn feed_without_advisories_is_not_clear() {
    let (skep, _) = create_store_and_osv_server();
    let osv = MockOsvServer::default();
    watch_osv(&skep, &osv).assert_exit_code(0);
    run_watched_exposure(&skep, "osv").assert_exit_code(4).assert_stderr_contains("no advisories");
}

#[test]
fn server_updates_feeds_in_the_background() {
    let (skep, osv) = create_store_and_osv_server();
    let webhook = MockWebhook::start_text(&skep);
    let mut alert_text = String::new();
    watch_osv(&skep, &osv).assert_exit_code(0);
    osv.lock_state().export.publish_advisory("npm", "MAL-2026-50", "a");
    let _server = skep.start_server();
    wait_until("the alert is delivered", || {
        alert_text += &webhook.take_messages().concat();
        alert_text.contains("MAL-2026-50")
    });
    assert_contains_all(
        &alert_text,
        &["2026-03-04", "Malicious code in a (npm)", "https://osv.dev/vulnerability/MAL-2026-50"],
    );
}

#[test]
fn list_at_a_url_accepts_additions_and_corrections_but_not_truncation() {
    let (skep, server) = create_store_and_osv_server();
    let webhook = MockWebhook::start_json(&skep);
    let url = format!("{}/worm.csv?token=secret", server.url);
    let serve_list = |names: &str| {
        let rows: String = names.split(' ').map(|name| format!("{name},1.0.0\n")).collect();
        server.lock_state().export.file_overrides.insert("worm.csv".into(), format!("package,version\n{rows}").into());
    };
    skep.run(&["watch", "add", "worm", &url]).assert_exit_code(2).assert_stderr_contains("not found");
    server.lock_state().export.file_overrides.insert("worm.csv".into(), "Unauthorized".into());
    skep.run(&["watch", "add", "worm", &url]).assert_exit_code(2).assert_stderr_contains("error message");
    serve_list("a x y z");
    skep.run(&["exposure", &url]).assert_exit_code(1);
    skep.run(&["watch", "add", "worm", &url]).assert_exit_code(0);
    serve_list("a x y z b");
    skep.run(&["watch", "update"]).assert_exit_code(0);
    assert_eq!(skep.query_columns(&["alerts"], "kind events"), ["list 1"; 2]);
    for fault in [
        HttpFault::ErrorPage,
        HttpFault::EmptyBody,
        HttpFault::ConnectionClosed,
        HttpFault::TruncatedBody,
        HttpFault::Status(429),
    ] {
        server.lock_state().fault = Some(("", fault));
        assert!(!skep.run(&["watch", "update"]).assert_exit_code(4).stderr.contains("secret"));
        assert_eq!(query_matched_names(&skep, "worm"), "ab", "{fault:?}");
    }
    server.lock_state().fault = None;

    serve_list("x y z b");
    skep.run(&["watch", "update"]).assert_exit_code(0);
    serve_list("c x y z");
    skep.run(&["watch", "update"]).assert_exit_code(4).assert_stderr_contains("--accept-losses");
    serve_list("x y z");
    skep.run(&["watch", "update"]).assert_exit_code(4);
    assert_eq!(query_matched_names(&skep, "worm"), "bc");
    serve_list("c x y z");
    skep.run(&["watch", "update", "--accept-losses"]).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "worm"), "c");
    let alerts = webhook.take_json_messages();
    assert_eq!(select_columns(&alerts, "kind"), ["list", "list", "withdrawn", "list", "withdrawn"]);
    for output in [json!(alerts).to_string(), skep.run(&["watch", "list"]).stdout, skep.run(&["decisions"]).stdout] {
        assert!(!output.contains("secret"), "{output}");
    }
}

#[test]
fn non_loopback_url_requires_https() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["a@1"]).to_ndjson());
    skep.run(&["watch", "add", "worm", "http://list.invalid/a.csv"])
        .assert_exit_code(2)
        .assert_stderr_contains("https://");
    skep.run(&["exposure", "ftp://list.invalid/a.csv"]).assert_exit_code(2).assert_stderr_contains("https://");
}
