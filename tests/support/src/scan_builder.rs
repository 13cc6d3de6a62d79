//! Builds synthetic scans in the scanner's output format.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skep_shared::naming::SCANNED_ECOSYSTEMS;

const PACKAGE_ID_FIELDS: &str = "profile ecosystem normalized_name version project_path root_kind install_scope \
    package_manager source_type source_file direct_dependency has_lifecycle_scripts lifecycle_scripts confidence \
    requested_spec server_name";
const FINDING_ID_FIELDS: &str = "profile finding_type catalog_id ecosystem normalized_name version root_kind \
    project_path source_type source_file confidence";

/// Builds one run. The default is a complete `project` scan of `/code` on `DEV-1`.
#[derive(Clone)]
pub struct ScanBuilder {
    pub run_id: String,
    pub end_time: Timestamp,
    pub endpoint: Value,
    pub profile: String,
    pub scanner_version: String,
    /// Each package's fields, without the header that all records of the run share. Likewise for `findings`.
    pub packages: Vec<Value>,
    pub findings: Vec<Value>,
    /// Overrides fields of a complete scan's summary. `None` omits the summary.
    pub summary_overrides: Option<Value>,
    /// Overrides fields of a scope record that covers `/code`. `None` omits the scope record.
    pub scope_overrides: Option<Value>,
    /// The level, path and message of each diagnostic. Diagnostic records have no `endpoint`.
    pub diagnostics: Vec<[String; 3]>,
}

/// Returns the time `hour` hours after 2026-06-01T00:00:00Z.
pub fn timestamp_at_hour(hour: i64) -> Timestamp {
    "2026-06-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_hours(hour)
}

/// Builds a package's fields from `spec`, which is `[ecosystem:]name@version[ in path]`.
pub fn build_package(spec: &str) -> Value {
    let (spec, path) = spec.split_once(" in ").unwrap_or((spec, "/code/app/package-lock.json"));
    let (ecosystem, spec) = spec.split_once(':').unwrap_or(("npm", spec));
    let (name, version) = spec.rsplit_once('@').unwrap();
    json!({
        "ecosystem": ecosystem, "package_name": name, "normalized_name": name, "version": version,
        "project_path": path.rsplit_once('/').map_or("", |(directory, _)| directory), "install_scope": "prod",
        "source_type": "npm-lockfile", "source_file": path, "has_lifecycle_scripts": false, "confidence": "high",
    })
}

/// Builds the fields of an entry of npm's cache in `/code/.npm`. `spec` is `name@version`.
pub fn build_cache_entry(spec: &str, download_time: Option<Timestamp>) -> Value {
    let package = build_package(&format!("{spec} in /code/.npm/_cacache/index-v5/{spec}"));
    merge_json(
        package,
        json!({"source_type": "npm-cache", "project_path": "/code/.npm", "download_time": download_time}),
    )
}

/// Returns the object `value` with the top-level fields of `overrides` inserted.
pub fn merge_json(mut value: Value, overrides: Value) -> Value {
    value.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    value
}

/// Computes the `record_id` of a package or finding, independently of the product's implementation.
pub fn compute_record_id(record: &Value) -> String {
    let record_type = record["record_type"].as_str().unwrap();
    let field_names = if record_type == "package" { PACKAGE_ID_FIELDS } else { FINDING_ID_FIELDS };
    let format_field = |name| match &record[name] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let mut fields: Vec<String> = field_names.split_whitespace().map(format_field).collect();
    if record_type == "package" {
        fields.extend(record["package_source"].as_str().map(|source| format!("package_source={source}")));
        let download_time = record["download_time"].as_str().and_then(|text| text.parse::<Timestamp>().ok());
        fields.extend(download_time.map(|time| format!("download_time={time:.9}")));
    }
    format!("{record_type}:{}", hex::encode(Sha256::digest(format!("{record_type}\0{}", fields.join("\x1e")))))
}

impl ScanBuilder {
    pub fn at_hour(hour: i64, packages: &[&str]) -> Self {
        Self {
            run_id: format!("run-{hour}"),
            end_time: timestamp_at_hour(hour),
            endpoint: json!({
                "hostname": "laptop-1", "os": "linux", "arch": "amd64",
                "username": "ana", "uid": "501", "device_id": "DEV-1",
            }),
            profile: "project".into(),
            scanner_version: "v0.1.2".into(),
            packages: packages.iter().copied().map(build_package).collect(),
            findings: Vec::new(),
            summary_overrides: Some(json!({})),
            scope_overrides: None,
            diagnostics: Vec::new(),
        }
    }

    /// Creates a scan that ended `hours` hours before the system time.
    pub fn hours_ago(hours: i64, packages: &[&str]) -> Self {
        Self { end_time: Timestamp::now() - SignedDuration::from_hours(hours), ..Self::at_hour(hours, packages) }
    }

    pub fn with_device_id(mut self, device_id: &str) -> Self {
        self.endpoint = merge_json(
            self.endpoint,
            json!({"device_id": device_id, "hostname": format!("{}-mac", device_id.to_lowercase())}),
        );
        self
    }

    pub fn with_profile(self, profile: &str) -> Self {
        Self { profile: profile.into(), ..self }
    }

    pub fn with_summary(self, fields: Value) -> Self {
        Self { summary_overrides: self.summary_overrides.map(|summary| merge_json(summary, fields)), ..self }
    }

    pub fn with_uid(mut self, uid: &str) -> Self {
        self.endpoint["uid"] = uid.into();
        self
    }

    pub fn with_scope(self, fields: Value) -> Self {
        Self { scope_overrides: Some(fields), ..self }
    }

    /// Adds a diagnostic for an oversized file if `path` contains a dot, or else for an unreadable directory.
    pub fn with_skipped_path(mut self, path: &str) -> Self {
        let (level, message) = if path.contains('.') {
            ("warn", "skipping: size 9 exceeds max 5")
        } else {
            ("debug", "permission denied")
        };
        self.diagnostics.push([level, path, message].map(Into::into));
        self
    }

    /// Adds a package with the `fields` that [`build_package`] or [`build_cache_entry`] returns.
    pub fn with_package(mut self, fields: Value) -> Self {
        self.packages.push(fields);
        self
    }

    /// Adds the scope record of an agent with collectors, with `fields` overridden.
    pub fn with_collector_scope(self, fields: Value) -> Self {
        let ecosystems = [&SCANNED_ECOSYSTEMS[..], &["cargo"]].concat();
        self.with_scope(merge_json(json!({"ecosystems": ecosystems}), fields))
    }

    pub fn into_change_report(self) -> Self {
        let summary = json!({"status": "change_report", "roots": [], "files_considered": 0});
        Self { scope_overrides: None, ..self.with_summary(summary) }
    }

    pub fn timed_out(self) -> Self {
        self.with_summary(json!({"timed_out": true}))
    }

    pub fn without_summary(self) -> Self {
        Self { summary_overrides: None, ..self }
    }

    pub fn with_finding(mut self, catalog_id: &str, spec: &str) -> Self {
        self.findings.push(merge_json(
            build_package(spec),
            json!({"finding_type": "package_exposure", "catalog_id": catalog_id}),
        ));
        self
    }

    pub fn build_records(&self) -> Vec<Value> {
        let mut records = Vec::new();
        for (record_type, observations) in [("package", &self.packages), ("finding", &self.findings)] {
            for fields in observations {
                let mut record = self.build_record(record_type, fields.clone());
                record["record_id"] = compute_record_id(&record).into();
                records.push(record);
            }
        }
        for [level, path, message] in &self.diagnostics {
            records.push(json!({
                "record_type": "diagnostic", "run_id": self.run_id, "level": level, "path": path, "message": message,
            }));
        }
        if let Some(overrides) = self.scope_overrides.clone() {
            let defaults = json!({
                "scope_version": 1, "covers": ["/code"], "ecosystems": SCANNED_ECOSYSTEMS, "ended_by_itself": true,
            });
            records.push(self.build_record("skep_scope", merge_json(defaults, overrides)));
        }
        if let Some(overrides) = self.summary_overrides.clone() {
            let defaults = json!({
                "end_time": self.end_time, "status": "complete", "roots": [{"path": "/code", "kind": "project_root"}],
                "package_records_emitted": self.packages.len(), "files_considered": 100, "timed_out": false,
                "diagnostics_count": self.diagnostics.len(),
            });
            records.push(self.build_record("scan_summary", merge_json(defaults, overrides)));
        }
        records
    }

    fn build_record(&self, record_type: &str, fields: Value) -> Value {
        let scan_time = self.end_time - SignedDuration::from_secs(20);
        let header = json!({
            "record_type": record_type, "record_id": "", "schema_version": "0.2.0", "scanner_name": "bumblebee",
            "scanner_version": self.scanner_version, "run_id": self.run_id, "scan_time": scan_time,
            "endpoint": self.endpoint, "profile": self.profile,
        });
        merge_json(header, fields)
    }

    /// Serializes this scan and a simultaneous `baseline` scan with one harmless package. A machine is covered only if
    /// it has both profiles.
    pub fn to_ndjson_with_baseline(&self) -> String {
        let packages = vec![build_package("harmless@1 in /code/tools/package-lock.json")];
        let baseline = Self {
            packages,
            findings: Vec::new(),
            summary_overrides: Some(json!({})),
            diagnostics: Vec::new(),
            run_id: format!("{}-b", self.run_id),
            ..self.clone()
        };
        self.to_ndjson() + &baseline.with_profile("baseline").to_ndjson()
    }

    pub fn to_ndjson(&self) -> String {
        self.build_records().iter().map(|record| format!("{record}\n")).collect()
    }
}

pub fn scans_to_ndjson(scans: &[ScanBuilder]) -> String {
    scans.iter().map(ScanBuilder::to_ndjson).collect()
}
