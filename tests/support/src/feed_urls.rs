//! Checks that no credential in a feed's URL is stored or printed, for a local store and a stack alike.
//!
//! Every credential in these tests, and in `tests/formats/feed-urls-3.zip`, contains `SECRET`.

use std::path::Path;

use crate::{
    command::{TestCli, parse_json_lines, select_columns},
    osv::MockOsvServer,
};

pub const FIXTURE_ARCHIVE: &str = "feed-urls-3.zip";

/// The port in the fixture's URLs.
const FIXTURE_PORT: u16 = 18473;

/// The content of the fixture's list `worm`.
const FIXTURE_LIST: &str =
    "by-line@1.0.0\nby-catalog-id@1.0.0\nstill-open@1.0.0\nWe do not list request here, only these three.\n";

/// Serves the fixture's feeds, each with a change that matches no machine. Only one test of a binary may call this.
pub fn start_fixture_server() -> MockOsvServer {
    let server = MockOsvServer::bind(FIXTURE_PORT);
    let mut state = server.lock_state();
    // As in the fixture, the record has no versions.
    state.export.publish_advisory("npm", "MAL-2026-1", "FernStream")["affected"][0]["ranges"].take();
    for path in ["ecosystems.txt", "npm/modified_id.csv", "npm/all.zip", "npm/MAL-2026-1.json"] {
        let body = state.export.render_file(path).unwrap();
        state.export.file_overrides.insert(format!("SECRETMIRROR/{path}"), body);
    }
    for (path, body) in [
        ("SECRETFILE", format!("{FIXTURE_LIST}added@1.0.0\n")),
        ("denied.txt", "real@1.0.0\n".into()),
        ("unwatched.txt", "unwatched-kit@1.0.0\n".into()),
    ] {
        state.export.file_overrides.insert(path.into(), body.into());
    }
    drop(state);
    server
}

/// Lists the files under `directory` that contain a credential, as plain bytes or in a zstd frame.
pub fn list_files_with_credentials(directory: &Path) -> Vec<String> {
    let contains_credential = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains("SECRET");
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().map(Result::unwrap) {
        if !entry.file_type().is_file() {
            continue;
        }
        let bytes = std::fs::read(entry.path()).unwrap();
        let frame_starts = (0..bytes.len()).filter(|&start| bytes[start..].starts_with(b"\x28\xb5\x2f\xfd"));
        let mut frames = frame_starts.filter_map(|start| zstd::decode_all(&bytes[start..]).ok());
        if contains_credential(&bytes) || frames.any(|frame| contains_credential(&frame)) {
            paths.push(entry.path().strip_prefix(directory).unwrap().display().to_string());
        }
    }
    paths
}

/// Asserts that the commands which show the watched list `name` succeed, and print no credential.
pub fn assert_no_credential_in_output(cli: &TestCli, name: &str) {
    for command in [
        &["decisions"][..],
        &["alerts", "--format", "ndjson"],
        &["watch", "list", "--format", "ndjson"],
        &["watch", "show", name, "--format", "ndjson"],
        &["exposure", "--watch", name, "--format", "ndjson"],
        &["report", "--watch", name],
        &["catalog", "--watch", name],
    ] {
        let output = cli.run(command);
        let text = output.stdout + &output.stderr;
        assert!([0, 1, 4].contains(&output.exit_code) && !text.contains("SECRET"), "{command:?}: {text}");
    }
}

/// Asserts that the fixture's two exceptions and its dismissal apply.
pub fn assert_fixture_decisions_apply(cli: &TestCli) {
    let output = cli.run(&["exposure", "--watch", "worm", "--format", "ndjson"]).assert_exit_code(1);
    let mut rows = select_columns(&parse_json_lines(&output.stdout), "normalized_name state");
    rows.sort();
    assert_eq!(rows, ["by-catalog-id allowed", "by-line allowed", "still-open present"]);
    assert!(!output.stderr.contains("request"), "the dismissed word is reported: {}", output.stderr);
    let text = output.stdout + &output.stderr;
    assert!(!text.contains("SECRET"), "{text}");
}
