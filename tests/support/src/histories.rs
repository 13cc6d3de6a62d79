//! Seeded random scan histories. The value sets are small, so that every rule of the state model applies often.
//!
//! The simulation's pinned seeds depend on the number and order of the random draws in this module.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::scan_builder::{ScanBuilder, build_cache_entry, build_package, merge_json, timestamp_at_hour};

pub const PACKAGE_NAMES: [&str; 3] = ["a", "b", "@s/c"];

/// The hour at which every record lands. Some runs are dated later, as if their machine's clock were fast.
pub const INGEST_HOUR: i64 = 20;

const SOURCE_FILES: [&str; 5] = ["/code/x/lock", "/code/y/lock", "/code2/lock", "rel/lock", r"C:\code\lock"];
const ROOT_SETS: [&[&str]; 6] =
    [&["/code"], &["/code/", "/code2"], &["/code/x", "/code"], &["."], &["C:/code", "/"], &[]];

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    Scanner,
    /// Also sends cache entries and change reports.
    Agent,
}

/// Generates the lines of up to 3 streams with up to 14 runs each, in the order in which they were sent.
pub fn generate_history(rng: &mut Rng) -> Vec<String> {
    generate_history_with_limits(rng, 3, 14, Sender::Agent)
}

/// Like [`generate_history`], with up to 2 streams of `sender` and 5 runs each.
pub fn generate_small_history(rng: &mut Rng, sender: Sender) -> Vec<String> {
    generate_history_with_limits(rng, 2, 5, sender)
}

fn generate_history_with_limits(rng: &mut Rng, max_streams: usize, max_runs: usize, sender: Sender) -> Vec<String> {
    let mut lines = Vec::new();
    for _ in 0..rng.usize(1..=max_streams) {
        let device_id = choose_random(rng, &["DEV-1", " DEV-1", "dev-1", "unknown", "a/../b#c"]);
        let endpoint = json!({
            "hostname": choose_random(rng, &["Mac", "mac"]),
            "os": "",
            "arch": "",
            "username": "ana",
            "uid": choose_random(rng, &["501", "501", "0", ""]),
            "device_id": device_id,
        });
        let profile = choose_random(rng, &["baseline", "project", "project", "deep", "nightly"]);
        let mut installed_packages: Vec<Value> = (0..rng.usize(..8)).map(|_| generate_package(rng)).collect();
        let mut roots = choose_random(rng, &ROOT_SETS);
        for _ in 0..rng.usize(1..=max_runs) {
            installed_packages.retain(|_| rng.u8(..6) > 0);
            installed_packages.extend((0..rng.usize(..3)).map(|_| generate_package(rng)));
            if rng.u8(..8) == 0 {
                roots = choose_random(rng, &ROOT_SETS);
            }
            let scan = ScanBuilder {
                run_id: format!("{:x}", rng.u32(..)),
                end_time: timestamp_at_hour(rng.i64(0..INGEST_HOUR + 3)),
                endpoint: endpoint.clone(),
                scanner_version: choose_random(rng, &["v1", "v1", "v1", "v2"]).into(),
                ..ScanBuilder::at_hour(0, &[]).with_profile(profile)
            };
            if sender == Sender::Agent {
                installed_packages.extend((0..rng.usize(..3)).map(|_| generate_cache_entry(rng)));
                if rng.u8(..4) == 0 {
                    let packages = rng.choose_multiple(installed_packages.iter().unique().cloned(), 2);
                    let report = ScanBuilder { packages, ..scan }.into_change_report();
                    lines.extend(report.build_records().iter().map(Value::to_string));
                    continue;
                }
            }
            lines.extend(generate_run(rng, scan, &installed_packages, roots));
        }
    }
    lines
}

/// Splits `lines` into uploads at random points. Some lines and uploads are duplicated, and both may be shuffled.
pub fn split_into_uploads(rng: &mut Rng, lines: &[String]) -> Vec<String> {
    let mut lines = lines.to_vec();
    lines.extend(rng.choose_multiple(lines.clone(), lines.len() / 4));
    if rng.u8(..3) == 0 {
        rng.shuffle(&mut lines);
    }
    let mean_line_count = choose_random(rng, &[3, 10, 40]);
    let mut uploads = vec![String::new()];
    for line in lines {
        if rng.usize(..mean_line_count) == 0 {
            uploads.push(String::new());
        }
        *uploads.last_mut().unwrap() += &format!("{line}\n");
    }
    uploads.extend(rng.choose_multiple(uploads.clone(), 2));
    if rng.bool() {
        rng.shuffle(&mut uploads);
    }
    uploads
}

/// Generates the stored form of the decision that follows `decision_log`. It refers to a random record in `lines`.
pub fn generate_decision(rng: &mut Rng, lines: &[String], decision_log: &[Value]) -> Value {
    let record: Value = serde_json::from_str(&choose_random(rng, lines)).unwrap();
    let endpoint_id = match record["endpoint"]["device_id"].as_str().unwrap_or("DEV-1").trim() {
        "unknown" => "host:mac",
        device_id => device_id,
    };
    let profile = choose_random(rng, &[Value::Null, record["profile"].clone()]);
    let selector = json!({"endpoint_id": endpoint_id, "profile": profile, "uid": null});
    let package = ["ecosystem", "normalized_name", "version"].map(|name| record[name].as_str().unwrap_or_default());
    let device = json!({
        "id": choose_random(rng, &["DEV-1", "DEV-1", "dev-1"]),
        "hostname": choose_random(rng, &["MAC", "MAC", "other"]),
    });
    let undoable_number =
        rng.choice(1..decision_log.len() + 1).filter(|number| decision_log[number - 1]["action"] != "undo");
    let action = match (rng.u8(..7), undoable_number) {
        (0, Some(number)) => json!({"action": "undo", "number": number}),
        (1, _) => json!({"action": "retire", "streams": selector}),
        (2, _) => json!({"action": "accept_empty", "streams": selector}),
        (3, _) => json!({"action": "void", "endpoint_id": endpoint_id, "run_id": record["run_id"]}),
        (4, _) => json!({"action": "resolve", "packages": {endpoint_id: [package]}}),
        _ => json!({"action": "import", "devices": [device], "replace": rng.u8(..4) == 0}),
    };
    let decided_at = timestamp_at_hour(rng.i64(INGEST_HOUR - 6..INGEST_HOUR + 4));
    merge_json(json!({"at": decided_at, "by": format!("operator {}", decision_log.len())}), action)
}

fn generate_run(rng: &mut Rng, mut scan: ScanBuilder, installed_packages: &[Value], roots: &[&str]) -> Vec<String> {
    for package in installed_packages {
        if !scan.packages.contains(package) {
            scan.packages.push(package.clone());
        }
    }
    if rng.u8(..3) == 0 {
        let package = rng.choice(installed_packages).cloned().unwrap_or_else(|| generate_package(rng));
        let finding_fields =
            json!({"catalog_id": choose_random(rng, &["C-1", ""]), "severity": choose_random(rng, &["low", "high"])});
        scan.findings.push(merge_json(package, finding_fields));
    }
    let roots: Value = roots.iter().map(|path| json!({"path": path})).collect();
    let file_count = choose_random(rng, &[100, 100, 100, 51, 50, 0]);
    scan = scan.with_summary(json!({"roots": roots, "files_considered": file_count}));
    scan = apply_random_failure(rng, scan);

    let mut records = scan.build_records();
    if let Some(record) = rng.choice(&records).cloned() {
        records.extend(generate_anomalous_record(rng, record, &scan.run_id));
    }
    records.iter().map(Value::to_string).collect()
}

/// With some probability, changes `scan` so that it is not promoted.
fn apply_random_failure(rng: &mut Rng, scan: ScanBuilder) -> ScanBuilder {
    let package_count = scan.packages.len();
    match rng.u8(..20) {
        0 => scan.with_summary(json!({"status": "error"})),
        1 => {
            let failures = [json!({"status": "partial"}), json!({"error": "x"}), json!({"http_batches_failed": 1})];
            scan.with_summary(choose_random(rng, &failures))
        }
        2 | 3 => {
            let packages = rng.choose_multiple(scan.packages.clone(), package_count / 2);
            ScanBuilder { packages, ..scan.timed_out() }
        }
        4 => ScanBuilder { packages: Vec::new(), ..scan.with_summary(json!({"package_records_suppressed": 3})) },
        5 => scan.with_summary(json!({"package_records_emitted": package_count + 1})),
        6 => scan.with_summary(json!({"package_records_emitted": package_count.saturating_sub(1)})),
        7 => scan.without_summary(),
        _ => scan,
    }
}

/// With some probability, returns a record that conflicts with `record`, a copy with no id, or an uncounted diagnostic.
fn generate_anomalous_record(rng: &mut Rng, record: Value, run_id: &str) -> Option<Value> {
    let overrides = match rng.u8(..10) {
        0 if record["record_type"] == "scan_summary" => {
            json!({"end_time": timestamp_at_hour(rng.i64(0..INGEST_HOUR)), "timed_out": rng.bool()})
        }
        0 => json!({"version": choose_random(rng, &["0", "9"])}),
        1 => json!({"record_id": null}),
        2 => return Some(json!({"record_type": "diagnostic", "run_id": run_id, "message": "hello"})),
        _ => return None,
    };
    Some(merge_json(record, overrides))
}

fn generate_package(rng: &mut Rng) -> Value {
    let ecosystem = choose_random(rng, &["npm", "npm", "go"]);
    let name = choose_random(rng, &PACKAGE_NAMES);
    let version = choose_random(rng, &["1", "2", ""]);
    let source_file = choose_random(rng, &SOURCE_FILES);
    let install_scope = choose_random(rng, &["prod", "prod", "dev"]);
    let package = build_package(&format!("{ecosystem}:{name}@{version} in {source_file}"));
    merge_json(package, json!({"install_scope": install_scope}))
}

fn generate_cache_entry(rng: &mut Rng) -> Value {
    let spec = format!("{}@{}", choose_random(rng, &PACKAGE_NAMES), choose_random(rng, &["1", "3"]));
    build_cache_entry(&spec, choose_random(rng, &[None, Some(-5), Some(8)]).map(timestamp_at_hour))
}

fn choose_random<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    rng.choice(choices).unwrap().clone()
}
