//! The object keys, JSON keys and SQLite schema of a local store, and alert ids.

use itertools::Itertools;
use rusqlite::types::ValueRef;
use skep_test_support::scan_builder::ScanBuilder;

use super::{
    Snapshot, assert_golden, list_files, read_json_documents,
    scenario::{create_store, populate_store, run_command},
};

#[test]
fn stored_names_are_unchanged() {
    let (skep, _webhook) = populate_store();
    run_command(&skep, "verify");
    let mut snapshot = Snapshot::default();
    add_sqlite_tables(&mut snapshot, &rusqlite::Connection::open(skep.path("data/tables.sqlite")).unwrap());
    snapshot.add_directory(&skep.path("data"));
    // Raw chunks contain the scanner's records, whose keys are not skep's.
    snapshot.0.iter_mut().filter(|(key, _)| key.starts_with("raw/")).for_each(|(_, key_paths)| key_paths.clear());
    snapshot.assert_matches("store.txt");
}

#[test]
fn server_file_keys_are_unchanged() {
    let skep = create_store();
    let _server = skep.start_server();
    let mut snapshot = Snapshot::default();
    snapshot.add_directory(&skep.path("data/servers"));
    snapshot.assert_matches("servers.txt");
}

/// Receivers deduplicate by alert id, so the same events must have the same id after an upgrade.
#[test]
fn alert_ids_are_unchanged() {
    let skep = create_store();
    skep.write_file("worm.txt", "npm:bad@1.0.0\n");
    skep.ingest(&ScanBuilder::at_hour(1, &["bad@1.0.0"]).with_device_id("m1").to_ndjson());
    run_command(&skep, "watch add worm worm.txt");
    skep.ingest(&ScanBuilder::at_hour(2, &["bad@1.0.0"]).with_device_id("m2").to_ndjson());
    skep.ingest(
        &ScanBuilder::at_hour(3, &["other@1.0.0"])
            .with_device_id("m3")
            .with_finding("EXAMPLE-1", "other@1.0.0")
            .to_ndjson(),
    );
    run_command(&skep, "allow npm:bad@1.0.0 --endpoint m1 --why test");
    run_command(&skep, "decisions undo 2");
    let documents = list_files(&skep.path("data/alerts")).into_iter().flat_map(|path| read_json_documents(&path));
    let lines = documents.map(|document| format!("{} {}\n", document["alert"]["kind"], document["alert"]["id"]));
    assert_golden("alert-ids.txt", &lines.sorted().join(""));
}

/// Adds each table's indexes and columns, and the key paths of the columns that contain JSON.
fn add_sqlite_tables(snapshot: &mut Snapshot, connection: &rusqlite::Connection) {
    let mut schema = connection.prepare("SELECT type, name, tbl_name FROM sqlite_schema").unwrap();
    for entry in schema.query_map([], |row| <(String, String, String)>::try_from(row)).unwrap() {
        let (entry_type, name, table) = entry.unwrap();
        let section = format!("tables.sqlite {table}");
        if entry_type != "table" {
            snapshot.add_lines(&section, [format!("{entry_type} {name}")]);
            continue;
        }
        let mut statement = connection.prepare(&format!("SELECT * FROM \"{table}\"")).unwrap();
        let column_count = statement.column_count();
        snapshot.add_lines(&section, statement.column_names().map(|column| format!("column {column}")));
        let mut rows = statement.query([]).unwrap();
        while let Some(row) = rows.next().unwrap() {
            for index in 0..column_count {
                if let ValueRef::Text(bytes) | ValueRef::Blob(bytes) = row.get_ref_unwrap(index)
                    && let Ok(document @ serde_json::Value::Object(_)) = serde_json::from_slice(bytes)
                {
                    snapshot.add_key_paths(&section, &document);
                }
            }
        }
    }
}
