//! Tests that an unreviewed mention prevents a clear answer and raises one notice.

use skep_test_support::{
    command::{TestCli, select_columns},
    scan_builder::ScanBuilder,
    webhook::MockWebhook,
};

use crate::harness::{assertions::assert_contains_all, fixtures::create_cli_with_scans, queries::run_exposure};

/// The package names that occur in the prose of [`POST`].
const PACKAGE_NAMES: [&str; 4] = ["fern-pad", "kit", "request", "send"];
const POST: &str = "The worm will send a request through `fern-pad`.\n\n- bad@1.0.0\n- It also took kit 2.0.0 over.\n";

/// Returns the names of the packages that `exposure` reports as mentioned in `list`, and asserts exit status 4.
fn list_mentioned_names(skep: &TestCli, list: &str) -> Vec<&'static str> {
    let stderr = run_exposure(skep, list).assert_exit_code(4).stderr;
    PACKAGE_NAMES.into_iter().filter(|name| stderr.contains(&format!(" {name}: standard input:"))).collect()
}

fn create_store() -> TestCli {
    create_cli_with_scans(
        &ScanBuilder::hours_ago(3, &["send@1.0.0", "request@1.0.0", "kit@1.0.0"]).to_ndjson_with_baseline(),
    )
}

#[test]
fn dismiss_mentions_covers_every_reported_mention_with_any_line_ending() {
    let skep = create_store();
    assert_eq!(list_mentioned_names(&skep, POST), ["kit", "request", "send"]);
    run_exposure(&skep, POST).assert_stderr_contains("will send a request");
    skep.write_file("post.md", POST.replace('\n', "\r\n").trim_end());
    skep.run(&["dismiss", "--mentions", "post.md", "--why", "prose"])
        .assert_exit_code(0)
        .assert_stderr_contains("kit, request, send");
    skep.run_with_stdin(&["exposure", "-"], POST).assert_exit_code(0);
    skep.run(&["dismiss", "--mentions", "post.md", "--why", "again"])
        .assert_exit_code(2)
        .assert_stderr_contains("mentions");
    skep.run_with_stdin(&["exposure", "-"], format!("{POST}And more.")).assert_exit_code(4);

    // The review covers neither a name that it did not show nor a version that the list has.
    skep.ingest(&ScanBuilder::hours_ago(2, &["fern-pad@1.0.0"]).with_device_id("DEV-2").to_ndjson_with_baseline());
    assert_eq!(list_mentioned_names(&skep, POST), ["fern-pad"]);
    skep.ingest(&ScanBuilder::hours_ago(1, &["kit@2.0.0"]).with_device_id("DEV-3").to_ndjson_with_baseline());
    skep.run_with_stdin(&["exposure", "-"], POST).assert_exit_code(1);
}

#[test]
fn watched_list_raises_one_notice_for_each_set_of_new_mentions() {
    let skep = create_store();
    let webhook = MockWebhook::start_json(&skep);
    let take_mentioned_names = || {
        let alerts = webhook.take_json_messages();
        assert!(alerts.iter().all(|alert| alert["kind"] == "notice"), "{alerts:?}");
        let mut names_by_alert = Vec::new();
        for headline in select_columns(&alerts, "headline") {
            assert_contains_all(&headline, &["worm"]);
            let names: Vec<&str> = PACKAGE_NAMES.into_iter().filter(|name| headline.contains(name)).collect();
            names_by_alert.push(names.join(", "));
        }
        names_by_alert
    };
    skep.run_with_stdin(&["watch", "add", "worm", "-"], POST).assert_exit_code(0);
    assert_eq!(take_mentioned_names(), ["kit, request, send"]);
    skep.ingest(&ScanBuilder::hours_ago(2, &["send@2.0.0"]).with_device_id("DEV-2").to_ndjson_with_baseline());
    skep.run(&["dismiss", "--mentions", "--watch", "worm", "--why", "prose"]).assert_exit_code(0);
    skep.run(&["exposure", "--watch", "worm"]).assert_exit_code(0);
    assert_eq!(take_mentioned_names(), [""; 0]);

    skep.ingest(&ScanBuilder::hours_ago(1, &["fern-pad@1.0.0"]).with_device_id("DEV-3").to_ndjson_with_baseline());
    assert_eq!(take_mentioned_names(), ["fern-pad"]);
}
