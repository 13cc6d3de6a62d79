//! The fixture and assertions for `skep erase`, for a local store or a stack.

use serde_json::{Value, json};

use crate::{
    command::TestCli,
    scan_builder::{ScanBuilder, merge_json, scans_to_ndjson},
};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// The strings that no stored key or byte may contain after the machine `GONE` is erased.
pub const PERSONAL_IDENTIFIERS: [&str; 5] = ["zelda", "hyrule-mac", "earlier-host", "private-diary", "triforce"];

fn create_scan_to_erase(hours_ago: i64, device_id: &str, hostname: &str) -> ScanBuilder {
    let packages =
        ["a@1", "bad@1", "private-diary@1"].map(|spec| format!("{spec} in /home/zelda/triforce/package-lock.json"));
    let mut scan = ScanBuilder::hours_ago(hours_ago, &Vec::from_iter(packages.iter().map(String::as_str)))
        .with_device_id(device_id);
    scan.endpoint = merge_json(scan.endpoint, json!({"hostname": hostname, "username": "zelda"}));
    scan
}

/// Stores the machine `GONE`, with personal data in every kind of object, and the machine `KEPT`. Returns the
/// credential of `GONE`.
pub fn populate_erasure_fixture(cli: &TestCli) -> String {
    let credential = cli.query_columns(&["enroll", "GONE", "KEPT"], "credential").remove(0);
    let scans = [
        create_scan_to_erase(9, "OLD-SERIAL", "earlier-host"),
        create_scan_to_erase(8, "", "hyrule-mac"),
        create_scan_to_erase(7, "GONE", "hyrule-mac").with_skipped_path("/home/zelda/secret"),
        create_scan_to_erase(6, "GONE", "hyrule-mac").with_profile("baseline"),
        ScanBuilder::hours_ago(5, &["a@1", "bad@1"]).with_device_id("KEPT").with_skipped_path("/home/ana/db"),
    ];
    cli.ingest(&scans_to_ndjson(&scans));
    let invalid_lines = format!(
        "{}\nrubbish\n",
        create_scan_to_erase(4, "GONE", "hyrule-mac").to_ndjson().lines().next().unwrap().trim_end_matches('}')
    );
    cli.run_with_stdin(&["ingest", "-"], invalid_lines).assert_exit_code(2);
    let devices = "Serial,Host name,Email,Team\nGONE,hyrule-mac,zelda@example.com,IT\nKEPT,kept-mac,ana@example.com,IT";
    cli.run_with_stdin(&["devices", "import", "-"], devices).assert_exit_code(0);
    cli.run(&["merge", "OLD-SERIAL", "GONE"]).assert_exit_code(0);
    cli.run_with_stdin(&["watch", "add", "worm", "-"], "bad@1").assert_exit_code(0);
    cli.ingest(&create_scan_to_erase(3, "GONE", "hyrule-mac").with_finding("C-1", "a@1").to_ndjson());
    for command in [
        &["note", "--endpoint", "GONE", "her triforce project"][..],
        &["note", "--watch", "worm", "Zelda has hyrule-mac until Monday"],
        &["accept-path", "/home/zelda/secret", "--endpoint", "GONE", "--why", "private"],
        &["rescan", "GONE", "KEPT"],
        &["packages"],
    ] {
        cli.run(command).assert_exit_code(0);
    }
    credential
}

/// Returns the rows of the machine `KEPT` in each listing.
pub fn query_retained_endpoint(cli: &TestCli) -> Vec<Vec<Value>> {
    let listings = [&["current"][..], &["history"], &["runs"], &["endpoints"], &["who", "bad"], &["raw"]];
    listings.map(|args| cli.query_rows(&[args, &["--endpoint", "KEPT"]].concat())).into()
}

/// Asserts that only `KEPT` remains. `stored` has every key and every byte of the store, decompressed.
pub fn assert_endpoint_is_erased(cli: &TestCli, stored: &[u8]) {
    let stored = String::from_utf8_lossy(stored).to_lowercase();
    assert!(stored.contains("kept-mac") && stored.contains("/home/ana/db"));
    for identifier in PERSONAL_IDENTIFIERS {
        if let Some(offset) = stored.find(identifier) {
            let context = &stored[stored.floor_char_boundary(offset.saturating_sub(300))..offset];
            panic!("{identifier} is still stored, after: {context}");
        }
    }
    assert_eq!(cli.query_columns(&["endpoints"], "endpoint_id"), ["KEPT"]);
    assert_eq!(cli.query_columns(&["packages"], "normalized_name machines_ever"), ["a 1", "bad 1"]);
    assert_eq!(cli.query_columns(&["quarantine", "list"], "text"), ["rubbish"]);
    assert_eq!(cli.query_columns(&["note"], "text"), ["[erased] has [erased] until Monday"]);
    assert_eq!(cli.query_columns(&["decisions"], "action").iter().filter(|action| *action == "erase").count(), 1);
    cli.run(&["exposure", "--watch", "worm"]).assert_exit_code(1);
    assert!(cli.query_report(&["--watch", "worm"], "")["complete_until"].is_string(), "the store is not up to date");
    cli.run(&["verify"]).assert_exit_code(0);
}

/// Returns `bytes`, followed by the decompressed contents of each zstd frame in `bytes`.
pub fn append_decompressed_frames(bytes: &[u8]) -> Vec<u8> {
    let mut output = bytes.to_vec();
    for start in (0..bytes.len()).filter(|&offset| bytes[offset..].starts_with(&ZSTD_MAGIC)) {
        std::io::copy(&mut zstd::Decoder::new(&bytes[start..]).unwrap().single_frame(), &mut output).ok();
    }
    output
}
