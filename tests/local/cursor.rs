//! Tests `skep changes --cursor` with several filters, and with a cursor file of an earlier format.

use serde_json::Value;
use skep_test_support::{
    command::TestCli,
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

use crate::harness::fixtures::create_cli_with_scans;

fn poll_changes(skep: &TestCli, filter: &[&str]) -> Vec<String> {
    skep.query_columns(&[&["changes", "--cursor", "cursor"], filter].concat(), "change normalized_name")
}

fn create_store_with_changes() -> TestCli {
    create_cli_with_scans(&scans_to_ndjson(&[
        ScanBuilder::at_hour(1, &["a@1"]),
        ScanBuilder::at_hour(2, &["a@1", "b@1", "c@2"]),
    ]))
}

#[test]
fn each_filter_has_an_independent_cursor_position() {
    let skep = create_store_with_changes();
    let filters: [(&[&str], &[&str]); 7] = [
        (&["--name", "b"], &["added b"]),
        (&["--name", "c"], &["added c"]),
        (&["--version", "2"], &["added c"]),
        (&["--cause", "roots"], &[]),
        (&["--ecosystem", "pypi"], &[]),
        (&["--endpoint", "DEV-1", "--profile", "project"], &["added b", "added c"]),
        (&[], &["added b", "added c"]),
    ];
    for (filter, expected) in filters {
        assert_eq!(poll_changes(&skep, filter), expected, "{filter:?}");
    }
    for (filter, _) in filters {
        assert_eq!(poll_changes(&skep, filter), [""; 0], "{filter:?}");
    }
    assert!(!std::fs::read_to_string(skep.path("cursor")).unwrap().contains("DEV-1"));
}

#[test]
fn format_1_cursor_resumes_under_every_filter() {
    let skep = create_store_with_changes();
    assert_eq!(poll_changes(&skep, &[]), ["added b", "added c"]);
    // Format 1 is one filter's `start` and `streams`, at the top level.
    let file: Value = serde_json::from_slice(&std::fs::read(skep.path("cursor")).unwrap()).unwrap();
    let cursor = file["filters"].as_object().unwrap().values().next().unwrap();
    skep.write_file("cursor", format!(r#"{{"format":1,"start":{},"streams":{}}}"#, cursor["start"], cursor["streams"]));

    skep.ingest(&ScanBuilder::at_hour(3, &["a@1", "b@1", "c@2", "d@1", "e@1"]).to_ndjson());
    assert_eq!(poll_changes(&skep, &["--name", "d"]), ["added d"]);
    assert_eq!(poll_changes(&skep, &[]), ["added d", "added e"]);
    assert_eq!(poll_changes(&skep, &[]), [""; 0]);
}
