//! Creates `skep` commands, each with a store in its own temporary directory.

use skep_test_support::{command::TestCli, list_capture_files, read_and_concatenate, webhook::MockWebhook};

/// The fleet key with which the captured requests were signed.
pub const FLEET_KEY: &str = "example-secret";

/// Returns a command whose store does not exist yet.
pub fn create_cli() -> TestCli {
    TestCli::new_local(env!("CARGO_BIN_EXE_skep"))
}

/// Returns a command whose store has ingested `ndjson`.
pub fn create_cli_with_scans(ndjson: &str) -> TestCli {
    let skep = create_cli();
    skep.ingest(ndjson);
    skep
}

/// Returns a command whose store has ingested the captures whose names start with `prefix`.
pub fn create_cli_with_captures(prefix: &str) -> TestCli {
    create_cli_with_scans(&read_and_concatenate(&list_capture_files(prefix)))
}

/// Returns a command whose store has ingested `ndjson` and then watches `list` as `worm`, and a JSON destination for
/// its later alerts.
pub fn create_cli_with_watched_list(list: &str, ndjson: &str) -> (TestCli, MockWebhook) {
    let skep = create_cli_with_scans(ndjson);
    skep.run_with_stdin(&["watch", "add", "worm", "-"], list).assert_exit_code(0);
    let webhook = MockWebhook::start_json(&skep);
    (skep, webhook)
}

/// Returns a command whose server accepts [`FLEET_KEY`].
pub fn create_cli_with_fleet_key() -> TestCli {
    let mut skep = create_cli();
    skep.env.push(("SKEP_FLEET_KEY".into(), FLEET_KEY.into()));
    skep
}

/// Converts generated package specs to the element type that `ScanBuilder` takes.
pub fn borrow_strings(specs: &[String]) -> Vec<&str> {
    specs.iter().map(String::as_str).collect()
}
