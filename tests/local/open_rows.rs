//! Tests that an alert is raised whenever a watched row opens or its evidence strengthens, for any cause.

use serde_json::{Value, json};
use skep_test_support::{
    command::{TestCli, parse_json_lines, select_columns},
    scan_builder::{ScanBuilder, build_package, merge_json, scans_to_ndjson},
    webhook::MockWebhook,
};

use crate::harness::{
    fixtures::create_cli_with_watched_list,
    queries::{join_values, query_machine_counts, run_exposure},
};

const BUNDLED_SPEC: &str = "bad@1.0.0 in /code/app/node_modules/uri-tool/yarn.lock";

/// A store that watches `bad@1.0.0` as `worm`, and its JSON destination.
struct WatchFixture {
    skep: TestCli,
    webhook: MockWebhook,
}

impl WatchFixture {
    fn new(scans: &[ScanBuilder]) -> Self {
        Self::with_list("bad@1.0.0", scans)
    }

    fn with_list(list: &str, scans: &[ScanBuilder]) -> Self {
        let (skep, webhook) = create_cli_with_watched_list(list, &scans_to_ndjson(scans));
        Self { skep, webhook }
    }

    /// Runs a command that records a decision, and returns the decision's number.
    fn record_decision(&self, arguments: &[&str]) -> String {
        self.skep.run(&[arguments, &["--why", "test"]].concat()).assert_exit_code(0);
        self.skep
            .query_rows(&["decisions"])
            .iter()
            .map(|row| row["number"].as_u64().unwrap())
            .max()
            .unwrap()
            .to_string()
    }

    fn undo(&self, number: &str) {
        self.record_decision(&["decisions", "undo", number]);
    }

    fn ingest(&self, scan: ScanBuilder) {
        self.skep.ingest(&scan.to_ndjson());
    }

    /// Returns the events sent since the last call, each as `alert_kind endpoint_id state`.
    fn take_event_summaries(&self) -> Vec<String> {
        let mut events = Vec::new();
        for alert in self.webhook.take_json_messages() {
            for event in alert["events"].as_array().unwrap() {
                events.push(join_values(&[&alert["kind"], &event["machine"]["endpoint_id"], &event["state"]]));
            }
        }
        events
    }

    #[track_caller]
    fn assert_events(&self, expected: &[&str]) {
        assert_eq!(self.take_event_summaries(), expected);
    }
}

fn build_installed_package(spec: &str) -> Value {
    merge_json(
        build_package(&format!("{spec} in /code/app/node_modules/bad/package.json")),
        json!({"source_type": "npm-node_modules"}),
    )
}

fn create_removal_scans() -> [ScanBuilder; 3] {
    [
        ScanBuilder::at_hour(1, &["ok@1", "bad@1.0.0"]),
        ScanBuilder::at_hour(2, &["ok@1"]),
        ScanBuilder::at_hour(3, &["ok@1"]),
    ]
}

#[test]
fn undoing_a_resolution_alerts() {
    let fixture = WatchFixture::new(&create_removal_scans());
    let resolution = fixture.record_decision(&["resolve", "--watch", "worm"]);
    fixture.assert_events(&[]);
    fixture.undo(&resolution);
    fixture.assert_events(&["decision DEV-1 removed"]);
}

#[test]
fn voiding_the_runs_without_a_resolved_package_alerts_once() {
    let fixture = WatchFixture::new(&create_removal_scans());
    fixture.record_decision(&["resolve", "--watch", "worm"]);
    fixture.record_decision(&["void", "run-3"]);
    fixture.assert_events(&[]);
    fixture.record_decision(&["void", "run-2"]);
    fixture.assert_events(&["decision DEV-1 present"]);
    fixture.ingest(ScanBuilder::at_hour(4, &["ok@1", "bad@1.0.0"]));
    fixture.assert_events(&[]);
}

#[test]
fn undoing_a_retirement_alerts() {
    let fixture = WatchFixture::new(&[ScanBuilder::at_hour(1, &["bad@1.0.0"])]);
    let retirement = fixture.record_decision(&["retire", "DEV-1"]);
    fixture.record_decision(&["resolve", "--watch", "worm", "--endpoint", "DEV-1"]);
    fixture.undo(&retirement);
    fixture.assert_events(&["decision DEV-1 present"]);
}

#[test]
fn undoing_a_dismissal_alerts() {
    let fixture = WatchFixture::with_list("other@1\n\nbad-lib (we hear)", &[ScanBuilder::at_hour(1, &["bad-lib@1"])]);
    let dismissal = fixture.record_decision(&["dismiss", "bad-lib", "--watch", "worm"]);
    fixture.undo(&dismissal);
    fixture.assert_events(&["decision DEV-1 present"]);
}

#[test]
fn undoing_a_merge_alerts_on_the_row_that_an_exception_no_longer_covers() {
    let fixture = WatchFixture::new(&[
        ScanBuilder::at_hour(1, &["bad@1.0.0"]).with_device_id("LAB"),
        ScanBuilder::at_hour(2, &["ok@1"]).with_device_id("M-2"),
    ]);
    fixture.record_decision(&["allow", "bad@1.0.0", "--endpoint", "LAB"]);
    let merge = fixture.record_decision(&["merge", "LAB", "M-2"]);
    fixture.ingest(ScanBuilder::at_hour(3, &["bad@1.0.0"]).with_device_id("M-2"));
    fixture.assert_events(&[]);
    fixture.undo(&merge);
    fixture.assert_events(&["scan M-2 present"]);
}

#[test]
fn merge_does_not_repeat_the_alert_of_the_old_id() {
    let fixture = WatchFixture::new(&[
        ScanBuilder::at_hour(2, &["bad@1.0.0"]).with_device_id("OLD"),
        ScanBuilder::at_hour(1, &["ok@1"]).with_device_id("NEW"),
    ]);
    fixture.record_decision(&["merge", "OLD", "NEW"]);
    fixture.assert_events(&[]);
}

#[test]
fn each_install_of_a_locked_package_alerts() {
    let fixture = WatchFixture::new(&[ScanBuilder::at_hour(1, &["bad@1.0.0"])]);
    let create_install = |hour| ScanBuilder {
        packages: vec![build_package("bad@1.0.0"), build_installed_package("bad@1.0.0")],
        ..ScanBuilder::at_hour(hour, &[])
    };
    fixture.ingest(create_install(2));
    fixture.assert_events(&["scan DEV-1 present"]);
    fixture.ingest(create_install(3));
    fixture.ingest(ScanBuilder::at_hour(4, &["bad@1.0.0"]));
    fixture.assert_events(&[]);
    fixture.ingest(create_install(5).timed_out());
    fixture.assert_events(&["scan DEV-1 present"]);
}

#[test]
fn open_row_raises_no_alert_for_another_stream_list_or_finding() {
    let fixture = WatchFixture::new(&[ScanBuilder::at_hour(1, &["bad@1.0.0"])]);
    fixture.ingest(ScanBuilder::at_hour(2, &["bad@1.0.0"]).with_profile("deep").with_finding("C-1", "bad@1.0.0"));
    fixture.skep.run_with_stdin(&["watch", "add", "again", "-"], "bad").assert_exit_code(0);
    fixture.assert_events(&[]);
}

#[test]
fn alert_and_exposure_name_the_same_owner_of_a_sighted_row() {
    let fixture = WatchFixture::new(&[ScanBuilder::hours_ago(9, &["ok@1"])]);
    for owner in ["first@example.com", "second@example.com"] {
        fixture
            .skep
            .run_with_stdin(&["devices", "import", "-"], format!("Serial Number,Email\nDEV-1,{owner}\n"))
            .assert_exit_code(0);
    }
    fixture.ingest(ScanBuilder::hours_ago(2, &["bad@1.0.0"]).timed_out());
    let rows = parse_json_lines(
        &fixture.skep.run(&["exposure", "--watch", "worm", "--format", "ndjson"]).assert_exit_code(1).stdout,
    );
    assert_eq!(select_columns(&rows, "state owner"), ["sighted first@example.com"]);
    assert_eq!(fixture.webhook.take_json_messages()[0]["events"][0]["owner"], "first@example.com");
}

#[test]
fn gem_that_loses_its_platform_suffix_raises_no_second_alert() {
    let fixture = WatchFixture::with_list(
        "fern_gem@1.16.0",
        &[ScanBuilder::at_hour(1, &["rubygems:fern_gem@1.16.0-arm64-darwin"])],
    );
    for hour in 2..5 {
        fixture.ingest(ScanBuilder::at_hour(hour, &["rubygems:fern_gem@1.16.0"]));
    }
    fixture.assert_events(&[]);
}

#[test]
fn bundled_row_is_listed_and_is_not_open() {
    let fixture = WatchFixture::new(&[ScanBuilder::hours_ago(3, &["ok@1"])]);
    fixture.skep.ingest(
        &ScanBuilder::hours_ago(1, &[BUNDLED_SPEC]).with_finding("C-1", BUNDLED_SPEC).to_ndjson_with_baseline(),
    );
    fixture.assert_events(&[]);
    let rows = parse_json_lines(
        &fixture.skep.run(&["exposure", "--watch", "worm", "--format", "ndjson"]).assert_exit_code(0).stdout,
    );
    assert_eq!(select_columns(&rows, "state evidence open"), [r#"present ["bundled"] false"#]);
    assert_eq!(query_machine_counts(&fixture.skep, &["--watch", "worm"], "", "has_it_now bundled_only"), "0 1");
    fixture.record_decision(&["close", "--watch", "worm"]);
}

#[test]
fn bundled_lock_file_does_not_keep_a_removed_package_present() {
    let scans = [ScanBuilder::hours_ago(3, &["bad@1.0.0", BUNDLED_SPEC]), ScanBuilder::hours_ago(2, &[BUNDLED_SPEC])];
    let fixture = WatchFixture::new(&scans);
    fixture.skep.ingest(&ScanBuilder::hours_ago(1, &[BUNDLED_SPEC]).to_ndjson_with_baseline());
    assert_eq!(fixture.skep.query_columns(&["who", "bad"], "state open"), ["removed true"]);
    fixture.record_decision(&["resolve", "--watch", "worm"]);
    run_exposure(&fixture.skep, "bad@1.0.0").assert_exit_code(0);
}

#[test]
fn go_sum_in_the_module_cache_is_open() {
    let fixture = WatchFixture::with_list("go:h.example/bad", &[ScanBuilder::at_hour(1, &["ok@1"])]);
    let cached = build_package("go:h.example/bad@v1.0.0 in /code/go/pkg/mod/h.example/tool@v1.0.0/go.sum");
    fixture.ingest(ScanBuilder {
        packages: vec![merge_json(cached, json!({"source_type": "go-sum"}))],
        ..ScanBuilder::at_hour(2, &[])
    });
    fixture.assert_events(&["scan DEV-1 present"]);
    assert_eq!(fixture.skep.query_columns(&["who", "h.example/bad"], "evidence open"), [r#"["bundled"] true"#]);
}
