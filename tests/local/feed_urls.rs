//! Tests that the credentials in a feed URL are stored only in the secret and appear in no output.

use skep_store::{Store, backends::local::LocalBackend};
use skep_test_support::{
    command::TestCli,
    feed_urls::{
        FIXTURE_ARCHIVE, assert_fixture_decisions_apply, assert_no_credential_in_output, list_files_with_credentials,
        start_fixture_server,
    },
    formats,
    osv::{HttpFault, MockOsvServer},
    scan_builder::ScanBuilder,
    webhook::MockWebhook,
};

use crate::harness::{
    fixtures::{create_cli, create_cli_with_scans},
    queries::{query_matched_names, run_watched_exposure},
};

const SECRET_FILE: &str = "decisions/feed-urls";

fn assert_only_the_secret_has_credentials(skep: &TestCli) {
    assert_eq!(list_files_with_credentials(&skep.path("data")), [SECRET_FILE]);
}

fn create_server(path: &str, body: &str) -> MockOsvServer {
    let server = MockOsvServer::default();
    server.lock_state().requires_credentials = true;
    server.lock_state().export.file_overrides.insert(path.into(), body.into());
    server
}

#[test]
fn credentials_are_sent_to_the_server_and_stored_only_in_the_secret() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["a@1.0.0", "b@1.0.0"]).to_ndjson_with_baseline());
    let webhook = MockWebhook::start_json(&skep);
    let server = create_server("SECRETFILE", "a@1.0.0\nb@1.0.0\n");
    server.lock_state().export.publish_advisory("npm", "MAL-2026-1", "b@1.0.0");
    let url = server.format_secret_url("SECRETFILE");
    let mirror_url = server.format_secret_url("");
    let mut outputs = vec![
        skep.run(&["watch", "add", "worm", &url]).assert_exit_code(0),
        skep.run_shell(&format!("SKEP_OSV_URL='{mirror_url}' skep watch add osv osv")).assert_exit_code(0),
        skep.run(&["allow", "a@1.0.0", "--why", "ours"]).assert_exit_code(0),
        skep.run(&["watch", "update", "--full"]).assert_exit_code(0),
        skep.run(&["exposure", &url, "--format", "ndjson"]).assert_exit_code(1),
        skep.run(&["report", &url]),
    ];
    for invalid_url in [url.replace("http:", "git+http:"), url.replace("SECRETPASSWORD", "SECRET/PASSWORD")] {
        outputs.push(skep.run(&["exposure", &invalid_url]).assert_exit_code(2));
    }
    for fault in [HttpFault::Status(404), HttpFault::Status(500), HttpFault::ConnectionClosed, HttpFault::ErrorPage] {
        server.lock_state().fault = Some(("", fault));
        outputs.push(skep.run(&["watch", "update", "--full"]).assert_exit_code(4));
        outputs.push(skep.run(&["exposure", &url]).assert_exit_code(2));
        assert_only_the_secret_has_credentials(&skep);
    }
    for output in outputs {
        assert!(!(output.stdout.clone() + &output.stderr).contains("SECRET"), "{}{}", output.stdout, output.stderr);
    }
    let alerts = webhook.take_json_messages();
    assert!(!alerts.is_empty());
    assert!(alerts.iter().all(|alert| !alert.to_string().contains("SECRET")));
    for name in ["worm", "osv"] {
        assert_no_credential_in_output(&skep, name);
    }
}

#[test]
fn exception_survives_a_change_of_credentials() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["a@1.0.0"]).to_ndjson_with_baseline());
    let server = create_server("list", "a@1.0.0\n");
    let url = server.format_secret_url("list");
    skep.run(&["watch", "add", "worm", &url]).assert_exit_code(0);
    skep.run(&["allow", "a@1.0.0", "--why", "ours"]).assert_exit_code(0);
    skep.run(&["watch", "add", "worm", "--replace", &format!("{url}2")]).assert_exit_code(0);
    run_watched_exposure(&skep, "worm").assert_exit_code(0);
}

#[test]
fn feed_whose_url_is_lost_still_matches_and_is_repaired_by_adding_it_again() {
    let skep = create_cli_with_scans(&ScanBuilder::hours_ago(1, &["a@1.0.0"]).to_ndjson_with_baseline());
    let server = create_server("list", "a@1.0.0\n");
    let url = server.format_secret_url("list");
    skep.run(&["watch", "add", "worm", &url]).assert_exit_code(0);
    std::fs::remove_file(skep.path("data").join(SECRET_FILE)).unwrap();
    skep.run(&["watch", "update"]).assert_exit_code(4).assert_stderr_contains("secret");
    assert_eq!(query_matched_names(&skep, "worm"), "a");
    skep.run(&["watch", "add", "worm", &url]).assert_exit_code(0);
    assert_eq!(skep.query_columns(&["alerts"], "kind"), ["list"]);
    skep.run(&["watch", "update"]).assert_exit_code(0);
}

#[test]
fn format_3_migration_retains_feeds_and_exceptions_and_raises_no_alert() {
    let skep = create_cli();
    formats::extract_format_fixture(&skep, FIXTURE_ARCHIVE);
    assert_eq!(list_files_with_credentials(&skep.path("data")).len(), 15);
    let list_alert_ids = || skep.query_columns(&["alerts", "--since", "2020-01-01"], "id");
    let alert_ids = list_alert_ids();
    assert_only_the_secret_has_credentials(&skep);
    assert_fixture_decisions_apply(&skep);
    assert_no_credential_in_output(&skep, "worm");
    skep.run(&["verify"]).assert_exit_code(0);
    assert_eq!(query_matched_names(&skep, "osv"), "fernstream");
    run_watched_exposure(&skep, "denied").assert_exit_code(4).assert_stderr_contains("error message");

    let _server = start_fixture_server();
    skep.run(&["decisions", "undo", "3"]).assert_exit_code(0);
    let update = skep.run(&["watch", "update"]).assert_exit_code(0);
    assert_eq!(update.stderr.matches("127.0.0.1:18473~").count(), 3, "{}", update.stderr);
    assert_eq!(skep.query_columns(&["watch", "show", "denied"], "name"), ["real"]);
    assert_fixture_decisions_apply(&skep);
    assert_only_the_secret_has_credentials(&skep);
    assert_eq!(alert_ids.len(), 3);
    assert_eq!(list_alert_ids(), alert_ids);

    // Decision 8 is the dismissal.
    skep.run(&["decisions", "undo", "8"]).assert_exit_code(0);
    run_watched_exposure(&skep, "worm").assert_stderr_contains("request");
}

#[test]
fn interrupted_migration_is_finished_by_the_next_command() {
    let migrated = create_cli();
    let original = create_cli();
    for skep in [&migrated, &original] {
        formats::extract_format_fixture(skep, FIXTURE_ARCHIVE);
    }
    assert_fixture_decisions_apply(&migrated);
    // Decisions 1, 2 and 4 have the URLs. They are rewritten last, in this order.
    for unmigrated_numbers in [&[1, 2, 4][..], &[4]] {
        let decision_keys = unmigrated_numbers.iter().map(|number| format!("decisions/{number:010}.json"));
        for key in decision_keys.chain(["state/decisions.json".into(), "state/decisions.snapshot".into()]) {
            migrated.write_file(&format!("data/{key}"), std::fs::read(original.path("data").join(key)).unwrap());
        }
        assert_fixture_decisions_apply(&migrated);
        assert_only_the_secret_has_credentials(&migrated);
    }
}

#[tokio::test]
async fn entries_of_a_format_3_osv_segment_have_registry_case() {
    let skep = create_cli();
    formats::extract_format_fixture(&skep, FIXTURE_ARCHIVE);
    let store: Store = LocalBackend::open(&skep.path("data")).await.unwrap().store;
    let list =
        store.watchlists().load_watchlist("osv", &[skep_shared::decision::WatchlistSource::Osv {}]).await.unwrap();
    let entries = list.load_matching_entries(None).unwrap();
    let entries = entries.iter().map(|entry| (entry.pattern.name.as_deref(), entry.has_registry_case));
    assert_eq!(Vec::from_iter(entries), [(Some("FernStream"), true)]);
}
