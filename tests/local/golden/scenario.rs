//! A store with data in every listing, and an HTTP server that records requests.

use std::sync::{Arc, Mutex};

use axum::http::{StatusCode, Uri};
use serde_json::{Value, json};
use skep_test_support::{
    agent_fixture::find_workspace_binary, command::TestCli, list_capture_files, osv, read_and_concatenate,
    scan_builder::ScanBuilder,
};

/// An HTTP server on 127.0.0.1 that answers every request with one status.
pub struct MockServer {
    pub url: String,
    requests: Arc<Mutex<Vec<(String, Value)>>>,
    _runtime: tokio::runtime::Runtime,
}

impl MockServer {
    pub fn start(status: StatusCode) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let recorded_requests = requests.clone();
        let record_request = move |uri: Uri, body: bytes::Bytes| async move {
            let document = serde_json::from_slice(&body).unwrap_or_default();
            recorded_requests.lock().unwrap().push((uri.path().to_owned(), document));
            status
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(record_request)).into_future());
        Self { url, requests, _runtime: runtime }
    }

    /// Returns the URL path and JSON body of each request so far.
    pub fn get_requests(&self) -> Vec<(String, Value)> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn create_store() -> TestCli {
    TestCli::new_local(find_workspace_binary("skep").to_str().unwrap())
}

/// Runs `skep` with the space-separated `arguments`, and returns its standard output.
#[track_caller]
pub fn run_command(skep: &TestCli, arguments: &str) -> String {
    let output = skep.run(&arguments.split(' ').collect::<Vec<_>>());
    // Statuses 1 (exposed) and 4 (not known) are answers.
    assert!([0, 1, 4].contains(&output.exit_code), "`{arguments}` exited with {}: {}", output.exit_code, output.stderr);
    output.stdout
}

/// Returns a store with most kinds of decision, a feed and a closed incident, and the server that got its alerts.
pub fn populate_store() -> (TestCli, MockServer) {
    let (mut skep, webhook, feed) = (create_store(), MockServer::start(StatusCode::OK), osv::MockOsvServer::bind(0));
    let scan = |device_id: &str, hours_ago, packages: &[&str]| {
        ScanBuilder::hours_ago(hours_ago, packages).with_device_id(device_id)
    };
    skep.env.push(("SKEP_OSV_URL".into(), feed.url.clone()));
    skep.write_file(
        "devices.csv",
        "Computer Name,Serial Number,Username,Team\nlaptop,m1,alice,IT\nspare,absent,bob,IT\n",
    );
    skep.write_file("worm.txt", "npm:bad@1.0.0\nnpm:tolerated@1.0.0\n");
    skep.write_file("more.txt", "npm:other >=1 <2\n");
    run_command(&skep, "devices import devices.csv");
    run_command(&skep, &format!("alerts add chat {}/text", webhook.url));
    run_command(&skep, &format!("alerts add --json siem {}/json", webhook.url));
    run_command(&skep, "watch add worm worm.txt");
    run_command(&skep, "watch add worm more.txt");
    feed.lock_state().export.publish_advisory("npm", "MAL-2026-1", "bad@1.0.0")["aliases"] =
        json!(["GHSA-aaaa-bbbb-cccc"]);
    run_command(&skep, "watch add osv osv");

    let exposed = scan("m1", 5, &["bad@1.0.0", "tolerated@1.0.0"]).with_finding("EXAMPLE-1", "bad@1.0.0");
    skep.ingest(&exposed.with_scope(json!({})).to_ndjson_with_baseline());
    // Before the first scan, `watch update` stores no feed entries.
    skep.run(&["watch", "update"]).assert_exit_code(0);
    let mut cleaned = scan("m1", 3, &["tolerated@1.0.0"]).with_scope(json!({}));
    cleaned.packages[0]["has_lifecycle_scripts"] = true.into();
    skep.ingest(&cleaned.to_ndjson_with_baseline());
    for (device_id, hours_ago) in [("old", 9), ("new", 8), ("retired", 7), ("erased", 6)] {
        skep.ingest(&scan(device_id, hours_ago, &["harmless@1.0.0"]).with_skipped_path("/code/locked").to_ndjson());
    }
    skep.ingest(&read_and_concatenate(&list_capture_files("12")));
    skep.run_with_stdin(&["ingest", "-"], b"not a record\n\xff\xfe\xfd invalid UTF-8\n").assert_exit_code(2);

    for arguments in [
        "enroll m1 --url https://skep.example",
        "rotate-secret",
        "revoke m1",
        "allow npm:tolerated@1.0.0 --endpoint m1 --path /code --until 2099-01-01 --why test",
        "accept-path /code/locked --endpoint new --why test",
        "accept-empty new",
        "void run-7 --why test",
        "retire retired --profile project --uid 501",
        "merge old new",
        "note --endpoint erased test",
        "erase erased --yes --why test",
        "rescan m1",
        "note --watch worm --endpoint m1 test",
        "resolve --watch worm --endpoint m1 --why test",
        "close --watch worm --except absent new DEV-12 --why test",
        "watch add temporary more.txt",
        "watch remove temporary",
        "retire DEV-12",
    ] {
        run_command(&skep, arguments);
    }
    run_command(&skep, &format!("decisions undo {}", skep.query_rows(&["decisions"]).len()));
    (skep, webhook)
}
