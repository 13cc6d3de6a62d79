//! One run in the model: its outcome, its evidence, and the locations whose absence it confirms.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    path::{is_path_under_root, split_normalized_path},
    record::{ModelLocation, get_array_field, get_string_field, get_u64_field},
    scope::ModelScope,
};

/// A run time that is further than this after the ingest time is replaced by the ingest time.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// A run's records by `record_type` and `record_id`. Records that share a key are in bytewise order.
pub type RunRecords = BTreeMap<(String, String), Vec<Value>>;

/// A location and its `download_time`.
pub type ModelCacheEntry = (ModelLocation, Option<Timestamp>);

/// Orders the runs of a stream.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ModelRunKey {
    time: Timestamp,
    reported_time: Timestamp,
    run_id: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ModelFinding {
    pub record_id: String,
    pub catalog_id: String,
    pub location: ModelLocation,
}

pub struct ModelRun {
    pub key: ModelRunKey,
    started_at: Timestamp,
    pub outcome: &'static str,
    /// `Value::Null` if no summary has landed.
    pub summary: Value,
    /// Locations by `record_id`.
    pub packages: BTreeMap<String, ModelLocation>,
    pub findings: BTreeSet<ModelFinding>,
    /// The location and the download time of each record that is in a cache.
    pub cache_entries: BTreeSet<ModelCacheEntry>,
    pub scope: Option<ModelScope>,
    /// Depends on earlier runs, so the caller of [`ModelRun::new`] sets it.
    pub is_truncated: bool,
    /// The locations of package records whose `record_id` a bytewise smaller line also has. They are evidence only.
    superseded_locations: BTreeSet<ModelLocation>,
    /// The distinct diagnostics that have landed.
    diagnostics: Vec<Value>,
}

impl ModelRun {
    pub fn new(run_id: String, records: &RunRecords, diagnostics: Vec<Value>, ingested_at: Timestamp) -> Self {
        let mut summary = Value::Null;
        let mut scope = None;
        let mut packages = BTreeMap::new();
        let mut superseded_locations = BTreeSet::new();
        let mut findings = BTreeSet::new();
        for ((record_type, record_id), variants) in records {
            let (smallest, superseded) = variants.split_first().unwrap();
            match record_type.as_str() {
                "scan_summary" => summary = smallest.clone(),
                "skep_scope" => scope = Some(ModelScope { record: smallest.clone() }),
                "package" => {
                    packages.insert(record_id.clone(), parse_location(smallest));
                    superseded_locations.extend(superseded.iter().map(parse_location));
                }
                "finding" => findings.extend(variants.iter().map(|record| ModelFinding {
                    record_id: record_id.clone(),
                    catalog_id: get_string_field(record, "catalog_id"),
                    location: parse_location(record),
                })),
                other => unreachable!("unexpected record_type {other}"),
            }
        }

        let first_record = &records.values().next().unwrap()[0];
        let time_field = summary.get("end_time").unwrap_or(&first_record["scan_time"]);
        let reported_time: Timestamp = time_field.as_str().unwrap().parse().unwrap();
        let time = if reported_time > ingested_at + MAX_CLOCK_SKEW { ingested_at } else { reported_time };
        Self {
            key: ModelRunKey { time, reported_time, run_id },
            started_at: get_string_field(first_record, "scan_time").parse().unwrap(),
            outcome: classify_outcome(&summary, packages.len() as u64),
            summary,
            packages,
            findings,
            cache_entries: records.values().flatten().filter_map(parse_cache_entry).collect(),
            scope,
            is_truncated: false,
            superseded_locations,
            diagnostics,
        }
    }

    pub fn id(&self) -> &str {
        &self.key.run_id
    }

    pub fn time(&self) -> Timestamp {
        self.key.time
    }

    pub fn is_promoted(&self) -> bool {
        self.outcome == "promoted"
    }

    pub fn contains(&self, location: &ModelLocation) -> bool {
        self.packages.values().any(|package| package == location)
    }

    pub fn is_change_report(&self) -> bool {
        self.summary["status"] == "change_report"
    }

    pub fn has_collectors(&self) -> bool {
        self.is_change_report() || self.scope.as_ref().is_some_and(|scope| scope.lists_ecosystem("cargo"))
    }

    /// Returns `true` if `other` is a change report from between the start and the end of this run.
    pub fn is_concurrent_with_report(&self, other: &Self) -> bool {
        other.is_change_report() && self.started_at <= other.time() && other.time() <= self.time()
    }

    pub fn has_cache_entry_at(&self, location: &ModelLocation) -> bool {
        self.cache_entries.iter().any(|(entry_location, _)| entry_location == location)
    }

    /// Collects the locations that would be current state.
    pub fn collect_locations(&self) -> BTreeSet<&ModelLocation> {
        self.packages.values().filter(|location| !self.has_cache_entry_at(location)).collect()
    }

    /// Lists the location of every package record and finding, including superseded records.
    pub fn list_evidence(&self) -> impl Iterator<Item = &ModelLocation> {
        let finding_locations = self.findings.iter().map(|finding| &finding.location);
        self.packages.values().chain(finding_locations).chain(&self.superseded_locations)
    }

    pub fn collect_roots(&self) -> BTreeSet<String> {
        let roots = get_array_field(&self.summary, "roots").iter();
        roots.map(|root| split_normalized_path(&get_string_field(root, "path")).join("/")).collect()
    }

    /// Compares the `covers` lists if both runs have a scope record, because the agent's roots vary with what is on
    /// disk. Otherwise compares the summaries' roots.
    pub fn has_different_roots(&self, other: &Self) -> bool {
        match (&self.scope, &other.scope) {
            (Some(scope), Some(other_scope)) => scope.collect_covered_paths() != other_scope.collect_covered_paths(),
            _ => self.collect_roots() != other.collect_roots(),
        }
    }

    /// Returns the scope record if the run is promoted, the scanner exited normally and no diagnostic is missing.
    pub fn verified_scope(&self) -> Option<&ModelScope> {
        let scope = self.scope.as_ref()?;
        (self.is_promoted() && scope.exited_normally() && !self.is_missing_diagnostics()).then_some(scope)
    }

    /// Returns `true` if this promoted run would have reported `location`, had the package still been there.
    pub fn covers_location(&self, location: &ModelLocation, last_observing_run: &Self) -> bool {
        let [ecosystem, _, _, source_file] = location;
        let may_have_skipped_it =
            self.is_missing_diagnostics() && last_observing_run.diagnostics_count() < self.diagnostics_count();
        if self.is_truncated || may_have_skipped_it || self.has_skipped_path(source_file) {
            return false;
        }

        let files_of_ecosystem: Vec<&String> = self
            .packages
            .values()
            .filter_map(|[package_ecosystem, _, _, file]| (package_ecosystem == ecosystem).then_some(file))
            .collect();
        if let Some(scope) = self.verified_scope() {
            let knows_ecosystem = scope.lists_ecosystem(ecosystem) || !files_of_ecosystem.is_empty();
            return knows_ecosystem && scope.includes_path(source_file);
        }
        self.collect_roots().iter().any(|root| {
            is_path_under_root(root, source_file)
                && files_of_ecosystem.iter().any(|file| is_path_under_root(root, file))
        })
    }

    /// The number of diagnostics that the scanner emitted, according to the summary.
    fn diagnostics_count(&self) -> u64 {
        get_u64_field(&self.summary, "diagnostics_count")
    }

    fn is_missing_diagnostics(&self) -> bool {
        (self.diagnostics.len() as u64) < self.diagnostics_count()
    }

    fn has_skipped_path(&self, path: &str) -> bool {
        let mut skipped_paths = self.diagnostics.iter().filter_map(|diagnostic| diagnostic["path"].as_str());
        skipped_paths.any(|skipped_path| is_path_under_root(skipped_path, path))
            || self.scope.as_ref().is_some_and(|scope| scope.has_skipped_path(path))
    }
}

/// Returns the first outcome whose condition is true. `package_count` is the number of distinct records that landed.
fn classify_outcome(summary: &Value, package_count: u64) -> &'static str {
    let emitted_count = get_u64_field(summary, "package_records_emitted");
    let has_failure =
        get_u64_field(summary, "http_batches_failed") > 0 || !get_string_field(summary, "error").is_empty();
    let is_status_known = summary["status"] == "complete" || summary["status"] == "partial";
    let is_change_report = summary["status"] == "change_report";
    let rules = [
        ("unfinished", summary.is_null()),
        ("error", summary["status"] == "error"),
        ("timed_out", summary["timed_out"] == true && is_status_known),
        ("partial", summary["status"] != "complete" && !is_change_report || has_failure),
        ("findings_only", get_u64_field(summary, "package_records_suppressed") > 0),
        ("waiting", package_count < emitted_count),
        ("change_report", is_change_report),
        ("inconsistent", package_count > emitted_count),
    ];
    rules.into_iter().find_map(|(outcome, applies)| applies.then_some(outcome)).unwrap_or("promoted")
}

/// The model knows only npm's cache.
fn parse_cache_entry(record: &Value) -> Option<ModelCacheEntry> {
    let download_time = record["download_time"].as_str().filter(|_| record["record_type"] == "package");
    (record["source_type"] == "npm-cache")
        .then(|| (parse_location(record), download_time.map(|text| text.parse().unwrap())))
}

fn parse_location(record: &Value) -> ModelLocation {
    ["ecosystem", "normalized_name", "version", "source_file"].map(|name| get_string_field(record, name))
}
