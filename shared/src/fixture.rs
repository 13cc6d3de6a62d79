//! Builders for unit tests. A run is built as JSON lines, and goes through the real parser and assembler.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Profile, StreamId, Time,
    decision::StreamOverrides,
    ledger::Ledger,
    limits::INGEST_LIMITS,
    record::{CHANGE_REPORT_STATUS, Observation, RecordParser},
    run::{ChunkId, ParsedChunk, ParsedRecords, Run, RunAssembler},
    text::content_hash,
};

/// The lock file of the packages that [`RunBuilder::new`] adds.
pub const LOCK_FILE: &str = "/code/app/package-lock.json";

/// Returns the time `hour` hours after the Unix epoch.
pub fn at_hour(hour: i64) -> Time {
    Time(Timestamp::from_second(hour * 3600).unwrap())
}

pub fn create_stream_id(profile: &str) -> StreamId {
    StreamId { endpoint_id: "DEV-1".into(), profile: profile.into(), uid: "501".into() }
}

/// Builds the ledger of a `project` stream with no overrides.
pub fn build_ledger(runs: impl IntoIterator<Item = RunBuilder>) -> Ledger {
    build_ledger_with(Profile::PROJECT, StreamOverrides::default(), runs)
}

pub fn build_ledger_with(
    profile: &str,
    overrides: StreamOverrides,
    runs: impl IntoIterator<Item = RunBuilder>,
) -> Ledger {
    let mut ledger = Ledger::new(create_stream_id(profile), overrides);
    for builder in runs {
        let (run, observations) = builder.build();
        ledger.insert_run(run, observations, None);
    }
    ledger
}

#[derive(Clone, Debug)]
pub struct RunBuilder {
    hour: i64,
    start_hour: i64,
    ingest_hour: i64,
    hostname: &'static str,
    records: Vec<Value>,
    summary: Value,
}

impl RunBuilder {
    /// Starts a complete scan of `/code` at `hour`, with the id `run-<hour>`, that found the npm packages `names` in [`LOCK_FILE`].
    pub fn new(hour: i64, names: &[&str]) -> Self {
        let summary = json!({"record_type": "scan_summary", "status": "complete", "files_considered": 100});
        let builder =
            Self { hour, start_hour: hour, ingest_hour: hour, hostname: "laptop", records: Vec::new(), summary }
                .with_root("/code");
        names.iter().fold(builder, |builder, name| builder.with_package("npm", name, LOCK_FILE))
    }

    pub fn with_package(mut self, ecosystem: &str, name: &str, source_file: &str) -> Self {
        self.records.push(json!({
            "record_type": "package",
            "ecosystem": ecosystem,
            "package_name": name,
            "normalized_name": name,
            "version": "1.0.0",
            "source_type": "npm-lockfile",
            "source_file": source_file,
        }));
        self
    }

    /// Adds an entry of npm's cache for `name`, downloaded at `download_hour` if that is set.
    pub fn with_cache_entry(self, name: &str, download_hour: Option<i64>) -> Self {
        let mut builder = self.with_package("npm", name, &format!("/code/.npm/_cacache/{name}"));
        let record = builder.records.last_mut().unwrap();
        record["source_type"] = json!("npm-cache");
        record["download_time"] = json!(download_hour.map(at_hour));
        builder
    }

    pub fn into_change_report(self) -> Self {
        self.with_summary_field("status", CHANGE_REPORT_STATUS).with_summary_field("roots", json!([]))
    }

    pub fn with_summary_field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.summary[name] = value.into();
        self
    }

    pub fn with_root(self, path: &str) -> Self {
        self.with_summary_field("roots", json!([{"path": path}]))
    }

    pub fn with_timeout(self) -> Self {
        self.with_summary_field("timed_out", true)
    }

    pub fn with_hostname(self, hostname: &'static str) -> Self {
        Self { hostname, ..self }
    }

    pub fn with_start_hour(self, start_hour: i64) -> Self {
        Self { start_hour, ..self }
    }

    pub fn with_ingest_hour(self, ingest_hour: i64) -> Self {
        Self { ingest_hour, ..self }
    }

    /// Adds a diagnostic which reports that the directory `path` could not be read.
    pub fn with_skipped_directory(mut self, path: &str) -> Self {
        self.records.push(json!({"record_type": "diagnostic", "level": "debug", "path": path, "message": "denied"}));
        self.with_summary_field("diagnostics_count", 1)
    }

    /// Adds a verified scope record for npm packages under `/code`. The object `fields` overrides its fields.
    pub fn with_scope(mut self, fields: Value) -> Self {
        let scope = json!({
            "record_type": "skep_scope",
            "scope_version": 1,
            "covers": ["/code"],
            "ecosystems": ["npm"],
            "ended_by_itself": true,
        });
        self.records.push(merge_objects(scope, &fields));
        self
    }

    pub fn build(mut self) -> (Run, Vec<Observation>) {
        let run_id = format!("run-{}", self.hour);
        let header = json!({
            "run_id": run_id,
            "profile": Profile::PROJECT,
            "scan_time": at_hour(self.start_hour),
            "endpoint": {"device_id": "DEV-1", "hostname": self.hostname, "uid": "501"},
        });
        let package_count = self.records.iter().filter(|record| record["record_type"] == "package").count();
        self.summary["package_records_emitted"] = json!(package_count);
        self.summary["end_time"] = json!(at_hour(self.hour));

        let mut parser = RecordParser::default();
        let mut records = ParsedRecords::default();
        for record in self.records.into_iter().chain([self.summary]) {
            let line = merge_objects(record, &header).to_string();
            records.add_record(parser.parse(line.as_bytes()).unwrap(), line.as_bytes());
        }
        let id = ChunkId(content_hash(run_id.as_bytes()));
        let mut assembler = RunAssembler::new(INGEST_LIMITS.run_records);
        assembler.add_chunk(ParsedChunk { id, ingested_at: at_hour(self.ingest_hour), records });
        assembler.finish().unwrap()
    }
}

fn merge_objects(mut object: Value, fields: &Value) -> Value {
    for (name, value) in fields.as_object().unwrap() {
        object[name] = value.clone();
    }
    object
}
