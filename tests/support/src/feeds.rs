//! Test bodies for the OSV feed, for a local store or a stack.

use serde_json::json;

use crate::{
    command::{TestCli, parse_json_lines, select_columns},
    osv::{HttpFault, MockOsvServer},
    scan_builder::{ScanBuilder, scans_to_ndjson},
    webhook::MockWebhook,
};

/// A store whose watched list `osv` is a feed from `osv_server`.
pub struct OsvFeedFixture<'a> {
    pub cli: &'a TestCli,
    pub osv_server: &'a MockOsvServer,
    /// Updates the store's feeds, and returns `true` on success.
    pub update_feeds: &'a dyn Fn() -> bool,
    /// Waits until the ingested runs have been evaluated.
    pub wait_for_promotion: &'a dyn Fn(),
}

impl OsvFeedFixture<'_> {
    /// Ingests one machine, on which `old@1.0.0` is removed and `kept@1.0.0` is present in every scan.
    fn ingest_initial_scans(&self) {
        let earlier_scans =
            [ScanBuilder::hours_ago(4, &["old@1.0.0", "kept@1.0.0"]), ScanBuilder::hours_ago(3, &["kept@1.0.0"])];
        self.cli.ingest(
            &(scans_to_ndjson(&earlier_scans) + &ScanBuilder::hours_ago(2, &["kept@1.0.0"]).to_ndjson_with_baseline()),
        );
        (self.wait_for_promotion)();
    }

    fn query_exposure_rows(&self) -> Vec<String> {
        let rows = self.cli.run(&["exposure", "--watch", "osv", "--format", "ndjson"]).stdout;
        select_columns(&parse_json_lines(&rows), "normalized_name state catalog_id")
    }

    fn publish_advisory(&self, directory: &str, id: &str, spec: &str) {
        self.osv_server.lock_state().export.publish_advisory(directory, id, spec);
    }

    pub fn assert_advisory_lifecycle_raises_alerts(&self) {
        let cli = self.cli;
        let webhook = MockWebhook::start_json(cli);
        self.publish_advisory("npm", "MAL-2026-1", "other");
        self.publish_advisory("npm", "GHSA-aaaa-bbbb-cccc", "kept");
        self.ingest_initial_scans();
        assert!((self.update_feeds)());
        cli.run(&["exposure", "--watch", "osv"]).assert_exit_code(0);

        self.osv_server.take_requests();
        self.osv_server.lock_state().export.publish_advisory("npm", "MAL-2026-2", "old@1.0.0")["aliases"] =
            json!(["GHSA-dddd-eeee-ffff"]);
        assert!((self.update_feeds)() && (self.update_feeds)());
        assert_eq!(take_alert_events(&webhook), ["list,old,removed,MAL-2026-2"]);
        let downloads =
            self.osv_server.take_requests().into_iter().filter(|request| request.ends_with("200")).collect::<Vec<_>>();
        assert_eq!(downloads, ["/npm/modified_id.csv 200", "/npm/MAL-2026-2.json 200"]);
        assert_eq!(
            cli.query_columns(&["who", "ghsa-dddd-eeee-ffff"], "normalized_name published summaries"),
            [r#"old 2026-03-04T05:06:07.000000000Z ["Malicious code in old (npm)"]"#]
        );

        // This record is published late, with a `modified` time before that of every other record.
        self.osv_server.lock_state().export.publish_advisory("npm", "MAL-2026-3", "kept")["modified"] =
            json!("2020-01-01T00:00:00Z");
        assert!((self.update_feeds)());
        assert_eq!(take_alert_events(&webhook), ["list,kept,present,MAL-2026-3"]);

        self.publish_advisory("PyPI", "MAL-2026-4", "snake");
        cli.ingest(&ScanBuilder::hours_ago(1, &["other@2.0.0", "pypi:snake@1.0"]).with_device_id("DEV-2").to_ndjson());
        (self.wait_for_promotion)();
        assert_eq!(take_alert_events(&webhook), ["scan,other,present,MAL-2026-1"]);
        // A warning names the new ecosystem until the feed has been downloaded for it.
        let warns_about_pypi = || cli.run(&["exposure", "--watch", "osv"]).assert_exit_code(1).stderr.contains("pypi");
        assert!(warns_about_pypi());
        assert!((self.update_feeds)());
        assert!(!warns_about_pypi());
        assert_eq!(take_alert_events(&webhook), ["list,snake,present,MAL-2026-4"]);

        self.osv_server.lock_state().export.withdraw_advisory("npm", "MAL-2026-3", "npm");
        self.osv_server.lock_state().export.withdraw_advisory("PyPI", "MAL-2026-4", "[EMPTY]");
        self.publish_advisory("npm", "MAL-2026-2", "old@1.0.1");
        assert!((self.update_feeds)());
        let expected_events = [
            "withdrawn,kept,present,MAL-2026-3",
            "withdrawn,snake,present,MAL-2026-4",
            "withdrawn,old,removed,MAL-2026-2",
        ];
        assert_eq!(take_alert_events(&webhook), expected_events);
        assert_eq!(self.query_exposure_rows(), ["other present MAL-2026-1"]);
    }

    pub fn assert_failed_updates_retain_entries(&self) {
        let webhook = MockWebhook::start_json(self.cli);
        self.publish_advisory("npm", "MAL-2026-1", "old");
        for number in 2..9 {
            self.publish_advisory("npm", &format!("MAL-2026-{number}"), &format!("filler{number}"));
        }
        self.ingest_initial_scans();
        assert!((self.update_feeds)());
        assert_eq!(webhook.take_json_messages().len(), 1);

        self.publish_advisory("npm", "MAL-2026-9", "kept");
        let response_faults = [
            HttpFault::Status(500),
            HttpFault::Status(404),
            HttpFault::ErrorPage,
            HttpFault::EmptyBody,
            HttpFault::ConnectionClosed,
        ];
        let faults = [".csv", ".json"].into_iter().flat_map(|path| response_faults.map(|fault| (path, fault)));
        // Status 429 comes last, because scheduled updates honour the delay that it requests.
        for fault in faults.chain([
            ("", HttpFault::TruncatedBody),
            ("npm/modified_id.csv", HttpFault::Hang),
            ("", HttpFault::Status(429)),
        ]) {
            self.osv_server.lock_state().fault = Some(fault);
            assert!(!(self.update_feeds)(), "{fault:?}");
            assert_eq!(self.query_exposure_rows(), ["old removed MAL-2026-1"], "{fault:?}");
        }
        self.cli.run(&["exposure", "--watch", "osv"]).assert_stderr_contains("429");
        self.osv_server.lock_state().fault = None;
        self.cli.run(&["watch", "update"]).assert_exit_code(0);
        assert_eq!(self.query_exposure_rows().len(), 2);
        assert_eq!(webhook.take_json_messages().len(), 1);
    }
}

/// Formats each event since the last call as `kind,package name,state,advisory id`.
fn take_alert_events(webhook: &MockWebhook) -> Vec<String> {
    let mut events = Vec::new();
    for message in webhook.take_json_messages() {
        for event in message["events"].as_array().unwrap() {
            let fields = [&message["kind"], &event["package"]["name"], &event["state"], &event["advisories"][0]["id"]];
            events.push(fields.map(|field| field.as_str().unwrap()).join(","));
        }
    }
    events
}
