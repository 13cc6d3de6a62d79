//! Tests feed responses that have status 200 but contain an error message or a truncated list.

use skep_test_support::{command::TestCli, osv::MockOsvServer, scan_builder::ScanBuilder};

use crate::harness::{
    fixtures::create_cli_with_scans,
    queries::{query_matched_names, run_watched_exposure},
};

const ERROR_BODIES: [&str; 5] = [
    "access_denied",
    "try_again_later\n",
    "<?xml version=\"1.0\"?>\n<Error><Code>AccessDenied</Code><RequestId>TX8-4c1a</RequestId></Error>",
    r#"{"error":"invalid_token","name":"feed-api","version":"1.2.3"}"#,
    "<html><body><p>acme-sso</p><input type=\"password\"><footer>Portal 10.2.3</footer></body></html>",
];

/// A store with one machine, and a server with one list.
struct FeedFixture {
    skep: TestCli,
    server: MockOsvServer,
    url: String,
}

impl FeedFixture {
    fn new() -> Self {
        let scan = ScanBuilder::hours_ago(1, &["fern-pad@1.2.34", "fern@9.0.0"]);
        let server = MockOsvServer::default();
        Self {
            skep: create_cli_with_scans(&scan.to_ndjson_with_baseline()),
            url: format!("{}/list", server.url),
            server,
        }
    }

    fn set_response(&self, body: &str) {
        self.server.lock_state().export.file_overrides.insert("list".into(), body.into());
    }

    /// Serves `body`, and asserts the exit status of an update and then that of `exposure --watch`.
    #[track_caller]
    fn assert_update(&self, body: &str, update_exit_code: i32, exposure_exit_code: i32) {
        self.set_response(body);
        self.skep.run(&["watch", "update"]).assert_exit_code(update_exit_code);
        run_watched_exposure(&self.skep, "worm").assert_exit_code(exposure_exit_code);
    }

    #[track_caller]
    fn assert_first_response(&self, body: &str, add_exit_code: i32, exposure_exit_code: i32) {
        self.set_response(body);
        self.skep.run(&["exposure", &self.url]).assert_exit_code(exposure_exit_code);
        self.skep.run(&["watch", "add", "worm", &self.url]).assert_exit_code(add_exit_code);
        run_watched_exposure(&self.skep, "worm").assert_exit_code(exposure_exit_code);
    }
}

#[test]
fn error_in_the_first_response_is_not_watched_and_not_clear() {
    let fixture = FeedFixture::new();
    for body in ERROR_BODIES {
        fixture.set_response(body);
        fixture
            .skep
            .run(&["watch", "add", "worm", &fixture.url, "--ecosystem", "npm"])
            .assert_exit_code(2)
            .assert_stderr_contains(fixture.server.url.trim_start_matches("http://"));
        let expected_exit_code = if body == "try_again_later\n" { 4 } else { 2 };
        fixture
            .skep
            .run(&["exposure", &fixture.url])
            .assert_exit_code(expected_exit_code)
            .assert_stderr_contains(fixture.server.url.trim_start_matches("http://"));
    }
    assert_eq!(fixture.skep.query_columns(&["watch", "list"], "name"), [""; 0]);
}

#[test]
fn error_in_a_later_response_is_not_clear_and_adds_no_entry() {
    let fixture = FeedFixture::new();
    fixture.assert_first_response("other@1.0.0\n", 0, 0);
    for body in ERROR_BODIES {
        fixture.assert_update(body, 4, 4);
        assert_eq!(fixture.skep.query_columns(&["watch", "show", "worm"], "name"), ["other"]);
    }
    fixture.skep.run(&["watch", "update", "--accept-losses"]).assert_exit_code(4);
    fixture.assert_update("other@1.0.0\n", 0, 0);
}

#[test]
fn truncated_first_response_is_not_clear_and_its_partial_name_matches_nothing() {
    for last_line in ["fern", "fern-pad@1.2"] {
        let fixture = FeedFixture::new();
        let body = format!("other@1.0.0\n{last_line}");
        fixture.assert_first_response(&body, 4, 4);
        fixture.assert_update(&body, 4, 4);
        fixture.assert_update("other@1.0.0\nfern-pad@1.2.34", 0, 1);
        assert_eq!(query_matched_names(&fixture.skep, "worm"), "fern-pad");
    }
}

#[test]
fn longer_but_truncated_response_is_not_clear_until_complete() {
    let fixture = FeedFixture::new();
    fixture.assert_first_response("a-a\nb-b\n", 0, 0);
    for _ in 0..2 {
        fixture.assert_update("a-a\nb-b\nc-c\nmoss-k", 4, 4);
    }
    fixture.assert_update("a-a\nb-b\nc-c\nmoss-kit\n", 0, 0);

    // The publisher stops writing a final newline, which an operator confirms once.
    fixture.assert_update("a-a\nb-b\nc-c\nmoss-kit\nd-d", 4, 4);
    fixture.skep.run(&["watch", "update", "--accept-losses"]).assert_exit_code(0);
    fixture.assert_update("a-a\nb-b\nc-c\nmoss-kit\nd-d\ne-e", 0, 0);
}

#[test]
fn list_without_a_final_newline_is_clear_and_its_last_line_matches() {
    let fixture = FeedFixture::new();
    fixture.assert_first_response("package,version\nother,1.0.0\nfern-pad,2.0.0", 0, 0);
    fixture.assert_update("package,version\nother,1.0.0\nfern-pad,2.0.0\nfern,9.0.0", 0, 1);
    assert_eq!(query_matched_names(&fixture.skep, "worm"), "fern");
}

#[test]
fn last_line_that_is_a_prefix_of_a_fleet_package_is_not_clear_until_dismissed() {
    for body in ["other@1.0.0\nfern-pad@1.2.3", "a-a\nb-b\nfern-p"] {
        let fixture = FeedFixture::new();
        fixture.assert_first_response(body, 0, 4);
        run_watched_exposure(&fixture.skep, "worm")
            .assert_stderr_contains("truncated")
            .assert_stderr_contains("fern-pad");
        fixture.skep.run(&["dismiss", "fern-pad", "--watch", "worm", "--why", "complete"]).assert_exit_code(0);
        run_watched_exposure(&fixture.skep, "worm").assert_exit_code(0);
    }
}
