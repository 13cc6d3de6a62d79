//! The columns of listings, and the keys of the JSON documents that users receive.

use serde_json::{Value, json};

use super::{
    Snapshot, assert_golden, read_json_documents,
    scenario::{populate_store, run_command},
};

const LISTINGS: [&str; 25] = [
    "alerts",
    "alerts destinations",
    "changes",
    "current",
    "decisions",
    "devices list",
    "endpoints",
    "exposure --watch worm",
    "exposure --watch worm --entries",
    "exposure --watch worm --unvouched",
    "findings",
    "history",
    "note --watch worm",
    "packages",
    "packages --by-version",
    "quarantine list",
    "raw",
    "rescan --waiting",
    "runs",
    "status",
    "verify",
    "watch list",
    "watch show worm",
    "who bad",
    "enroll m2 --url https://skep.example",
];

#[test]
fn listing_columns_are_unchanged() {
    let (skep, _webhook) = populate_store();
    let mut text = String::new();
    for listing in LISTINGS {
        let csv = run_command(&skep, &format!("{listing} --format csv"));
        let header = csv.lines().next().unwrap_or_else(|| panic!("`{listing}` printed no CSV header"));
        text += &format!("{listing}\n");
        text.extend(header.split(',').map(|column| format!("  {column}\n")));
    }
    assert_golden("columns.txt", &text);
}

#[test]
fn document_keys_are_unchanged() {
    let (skep, webhook) = populate_store();
    let get_json = |arguments: &str| serde_json::from_str::<Value>(&run_command(&skep, arguments)).unwrap();
    let mut snapshot = Snapshot::default();
    snapshot.add_key_paths("report", &get_json("report --watch worm --during 2026-01-01..2099-01-01 --format json"));
    snapshot.add_key_paths("catalog", &get_json("catalog --watch worm"));
    skep.write_file("catalog.json", include_str!("../../captures/catalog.json"));
    snapshot.add_key_paths("catalog", &get_json("catalog catalog.json"));
    for listing in ["status", "runs", "decisions", "alerts", "watch list"] {
        snapshot.add_key_paths(listing, &get_json(&format!("{listing} --format json")));
    }
    for machine in ["m1", "new", "DEV-12"] {
        let sbom = get_json(&format!("sbom {machine}"));
        snapshot.add_key_paths("sbom", &sbom);
        for component in sbom["components"].as_array().unwrap().iter().chain([&sbom["metadata"]["component"]]) {
            let properties = component["properties"].as_array().unwrap();
            snapshot.add_lines("sbom properties", properties.iter().map(|property| property["name"].as_str().unwrap()));
        }
    }
    for (url_path, body) in webhook.get_requests() {
        snapshot.add_key_paths(&format!("webhook {url_path}"), &body);
    }
    run_command(&skep, "changes --cursor cursor.json");
    run_command(&skep, "changes --cursor cursor.json --cause on_disk");
    for cursor in read_json_documents(&skep.path("cursor.json")) {
        snapshot.add_key_paths("cursor file", &cursor);
    }
    snapshot.assert_matches("documents.txt");
}

/// Only a stack writes receipts, so this round-trips one. A renamed field fails to parse or is missing from the output.
#[test]
fn receipt_keys_are_unchanged() {
    let chunk_key = format!("raw/m1/project.501/run-1/{}.ndjson.zst", "ab".repeat(16));
    let tally = json!({
        "records": 1, "bad_lines": 1, "foreign": "m2", "examples": [[1, "reason"]], "stopped": [2, {"TooLarge": 1}],
    });
    let receipt = json!({"format": 1, "tally": tally, "closed": [chunk_key], "open": [chunk_key]}).to_string();
    let serialized = skep_land::LandResult::from_receipt("receipt", receipt.as_bytes()).unwrap().to_receipt().unwrap();
    let mut snapshot = Snapshot::default();
    snapshot.add_key_paths("receipt", &serde_json::from_slice(&serialized).unwrap());
    snapshot.assert_matches("receipt.txt");
}
