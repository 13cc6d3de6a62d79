//! The reference model: the rules of `docs/state-model.md` as a slow, pure function from records to listings.
//!
//! The model shares no code with the product. It accepts only well-formed records, and assumes that no two streams use
//! the same `run_id` if there are diagnostics.

mod decisions;
mod path;
mod record;
mod run;
mod scope;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use self::{
    decisions::ModelDecisions,
    record::{ModelLocation, ModelStreamId, format_host_id, get_string_field, get_u64_field},
    run::{ModelCacheEntry, ModelFinding, ModelRun, RunRecords},
};
use crate::{listings::ListingSnapshot, scan_builder};

/// Endpoint id, ecosystem, normalized name and version: the key of a `who` row.
type MachinePackage = [String; 4];

const STATES_BY_PRECEDENCE: [&str; 5] = ["present", "sighted", "unconfirmed", "removed", "resolved"];
const RECURRING_PROFILES: [&str; 2] = ["baseline", "project"];
const PLACEHOLDER_DEVICE_IDS: [&str; 5] = ["", "unknown", "none", "null", "__device_id__"];

/// How many earlier promoted runs a run's `files_considered` is compared with.
const TRUNCATION_WINDOW: usize = 5;

/// What one location contributes to a `who` row.
struct LocationSummary {
    first_seen: Timestamp,
    last_seen: Timestamp,
    state: &'static str,
}

struct ModelStream<'a> {
    id: &'a ModelStreamId,
    /// Oldest first, and never empty.
    runs: &'a [ModelRun],
    decisions: &'a ModelDecisions,
    ingested_at: Timestamp,
}

/// Computes the listings that result if every line of `ndjson` lands at `ingested_at`.
pub fn compute_expected_listings(ndjson: &str, ingested_at: Timestamp) -> ListingSnapshot {
    compute_expected_listings_with_decisions(ndjson, ingested_at, &[])
}

/// Like [`compute_expected_listings`], with the stored decisions in `decision_log` applied. They are numbered from 1.
pub fn compute_expected_listings_with_decisions(
    ndjson: &str,
    ingested_at: Timestamp,
    decision_log: &[Value],
) -> ListingSnapshot {
    let decisions = ModelDecisions::from_log(decision_log);
    let mut listings = ListingSnapshot::default();
    let mut summaries_by_package: BTreeMap<MachinePackage, Vec<LocationSummary>> = BTreeMap::new();

    for (stream_id, runs) in &group_runs_by_stream(ndjson, ingested_at, &decisions) {
        let stream = ModelStream { id: stream_id, runs, decisions: &decisions, ingested_at };
        let [endpoint_id, ..] = stream_id;
        let locations: BTreeSet<&ModelLocation> = runs.iter().flat_map(ModelRun::list_evidence).collect();
        for location @ [ecosystem, name, version, _] in locations {
            let package = [endpoint_id, ecosystem, name, version].map(Clone::clone);
            summaries_by_package.entry(package).or_default().push(stream.summarize_location(location));
            stream.add_history_rows(location, &mut listings);
        }
        stream.add_finding_rows(&mut listings);
        stream.add_current_rows(&mut listings);
        stream.add_run_rows(&mut listings);
        stream.add_endpoint_row(&mut listings);
    }

    for (package, summaries) in summaries_by_package {
        let first_seen = summaries.iter().map(|summary| summary.first_seen).min().unwrap();
        let last_seen = summaries.iter().map(|summary| summary.last_seen).max().unwrap();
        let state =
            STATES_BY_PRECEDENCE.into_iter().find(|state| summaries.iter().any(|summary| summary.state == *state));
        listings.add_row("who", json!([package, [format_timestamp(first_seen), format_timestamp(last_seen), state]]));
    }
    listings
}

impl ModelStream<'_> {
    fn is_recurring(&self) -> bool {
        let [_, profile, _] = self.id;
        RECURRING_PROFILES.contains(&profile.as_str())
    }

    fn is_retired(&self) -> bool {
        self.decisions.list_decision_times("retire", self.id).any(|retired_at| retired_at >= self.newest_run().time())
    }

    fn newest_run(&self) -> &ModelRun {
        self.runs.last().unwrap()
    }

    fn promoted_runs(&self) -> impl DoubleEndedIterator<Item = &ModelRun> {
        self.runs.iter().filter(|run| run.is_promoted())
    }

    /// Returns the run that is the stream's current state, or would be if the stream were not retired.
    fn find_last_inventory_run(&self) -> Option<&ModelRun> {
        if self.is_recurring() { self.promoted_runs().next_back() } else { None }
    }

    fn find_current_run(&self) -> Option<&ModelRun> {
        if self.is_retired() { None } else { self.find_last_inventory_run() }
    }

    /// Lists the runs that have evidence of `location`, oldest first.
    fn list_observing_runs(&self, location: &ModelLocation) -> Vec<&ModelRun> {
        self.runs.iter().filter(|run| run.list_evidence().any(|evidence| evidence == location)).collect()
    }

    fn compute_state(&self, location: &ModelLocation) -> &'static str {
        let is_in_current_run = self.find_current_run().is_some_and(|run| run.contains(location));
        if is_in_current_run && !self.is_cache_location(location) {
            return "present";
        }
        if self.decisions.find_resolution_time(self.id, location) >= Some(self.ingested_at) {
            return "resolved";
        }
        if is_in_current_run {
            return "sighted";
        }
        let last_observing_run = self.list_observing_runs(location).pop().unwrap();
        let later_runs: Vec<_> = self
            .promoted_runs()
            .filter(|run| run.time() > last_observing_run.time() && !run.is_concurrent_with_report(last_observing_run))
            .collect();
        let covering_run_count =
            later_runs.iter().filter(|run| run.covers_location(location, last_observing_run)).count();
        let was_present_at_retirement = self.find_last_inventory_run().is_some_and(|run| run.contains(location));
        let has_later_inventory = self.is_recurring() && !later_runs.is_empty();

        if covering_run_count >= 2 {
            "removed"
        } else if covering_run_count == 1 || was_present_at_retirement || has_later_inventory {
            "unconfirmed"
        } else {
            "sighted"
        }
    }

    fn is_cache_location(&self, location: &ModelLocation) -> bool {
        self.runs.iter().any(|run| run.has_cache_entry_at(location))
    }

    /// Returns the last inventory run if the `last_seen` of the package version at `location` comes from it alone: the
    /// package is present, or it is still in a cache and no other location is sighted.
    fn find_steady_run(&self, location: &ModelLocation) -> Option<&ModelRun> {
        let run = self.find_last_inventory_run()?;
        let locations =
            || self.runs.iter().flat_map(ModelRun::list_evidence).filter(|other| other[..3] == location[..3]);
        let is_still_cached = |other: &ModelLocation| run.contains(other) && self.is_cache_location(other);
        let is_steady = locations().any(|other| self.compute_state(other) == "present")
            || locations().any(is_still_cached)
                && locations().all(|other| is_still_cached(other) || self.compute_state(other) != "sighted");
        is_steady.then_some(run)
    }

    /// Returns the download time of `entry` or, if it has none, the time of its last change report or its last return.
    fn find_last_download(&self, entry @ (location, download_time): &ModelCacheEntry) -> Option<Timestamp> {
        let runs: Vec<&ModelRun> = self.runs.iter().filter(|run| run.cache_entries.contains(entry)).collect();
        if let Some(time) = download_time {
            return Some(runs[0].time().min(*time));
        }
        let last_run = runs.last().unwrap();
        let last_eviction = self.promoted_runs().rfind(|run| {
            runs[0].time() < run.time()
                && run.time() < last_run.time()
                && !run.cache_entries.contains(entry)
                && run.covers_location(location, last_run)
                && (run.has_collectors() || !runs.iter().any(|other| other.has_collectors()))
                && !runs.iter().any(|other| run.is_concurrent_with_report(other))
        });
        let return_run = last_eviction.and_then(|eviction| runs.iter().find(|run| run.time() > eviction.time()));
        runs.iter().filter(|run| run.is_change_report()).chain(return_run).map(|run| run.time()).max()
    }

    fn summarize_location(&self, location: &ModelLocation) -> LocationSummary {
        let observing_runs = self.list_observing_runs(location);
        let cache_entries =
            || self.runs.iter().flat_map(|run| &run.cache_entries).filter(|(other, _)| other == location);
        let last_run = self.find_steady_run(location).unwrap_or(observing_runs.last().unwrap());
        LocationSummary {
            first_seen: cache_entries().filter_map(|(_, time)| *time).fold(observing_runs[0].time(), Ord::min),
            last_seen: cache_entries()
                .filter_map(|entry| self.find_last_download(entry))
                .fold(last_run.time(), Ord::max),
            state: self.compute_state(location),
        }
    }

    /// Adds one row for each maximal sequence of promoted runs that contain `location`.
    fn add_history_rows(&self, location: &ModelLocation, listings: &mut ListingSnapshot) {
        let runs: Vec<&ModelRun> = self.promoted_runs().collect();
        let is_in_run = |index: usize| runs.get(index).is_some_and(|run| run.contains(location));
        let starts_span = |index: &usize| is_in_run(*index) && (*index == 0 || !is_in_run(index - 1));
        for start_index in (0..runs.len()).filter(starts_span) {
            let end_index = (start_index..).find(|&index| !is_in_run(index)).unwrap();
            let ended_at = runs.get(end_index).map(|run| format_timestamp(run.time()));
            let can_be_current = self.is_recurring() && !self.is_cache_location(location);
            let present = can_be_current.then_some(ended_at.is_none() && !self.is_retired());
            let seen_times = [start_index, end_index - 1].map(|index| format_timestamp(runs[index].time()));
            listings.add_row("history", json!([self.id, location, seen_times, [ended_at, present]]));
        }
    }

    fn add_finding_rows(&self, listings: &mut ListingSnapshot) {
        let mut runs_by_finding: BTreeMap<&ModelFinding, Vec<&ModelRun>> = BTreeMap::new();
        for run in self.runs {
            for finding in &run.findings {
                runs_by_finding.entry(finding).or_default().push(run);
            }
        }
        for (ModelFinding { record_id, catalog_id, location }, runs) in runs_by_finding {
            let last_run = runs.last().unwrap();
            let seen_times = [runs[0].time(), last_run.time()].map(format_timestamp);
            let status = [last_run.id(), self.compute_state(location)];
            listings.add_row("findings", json!([self.id, [record_id, catalog_id], location, seen_times, status]));
        }
    }

    fn add_current_rows(&self, listings: &mut ListingSnapshot) {
        let Some(run) = self.find_current_run() else { return };
        for (record_id, location) in run.packages.iter().filter(|(_, location)| !self.is_cache_location(location)) {
            listings
                .add_row("current", json!([self.id, [record_id], location, [run.id(), format_timestamp(run.time())]]));
        }
    }

    fn add_run_rows(&self, listings: &mut ListingSnapshot) {
        for run in self.runs.iter().filter(|run| !run.summary.is_null()) {
            let previous_run = self.promoted_runs().rfind(|other| other.key < run.key);
            let locations = run.collect_locations();
            let previous_locations = previous_run.map(ModelRun::collect_locations).unwrap_or_default();
            let change_counts = [&locations - &previous_locations, &previous_locations - &locations]
                .map(|changes| run.is_promoted().then_some(changes.len()));
            let previous_run = previous_run.filter(|_| !run.is_change_report());
            let roots_changed = previous_run.is_some_and(|previous| run.has_different_roots(previous));
            let scanner_changed = previous_run
                .is_some_and(|previous| previous.summary["scanner_version"] != run.summary["scanner_version"]);
            let identity = json!([run.id(), format_timestamp(run.time()), run.outcome]);
            let flags = [run.is_truncated, roots_changed, scanner_changed];
            listings.add_row("runs", json!([self.id, identity, change_counts, flags]));
        }
    }

    fn add_endpoint_row(&self, listings: &mut ListingSnapshot) {
        let is_empty_accepted = self.decisions.list_decision_times("accept_empty", self.id).next().is_some();
        let last_complete_run = self.promoted_runs().rfind(|run| {
            !run.is_truncated && (!run.packages.is_empty() || run.verified_scope().is_some() || is_empty_accepted)
        });
        let last_complete_at = last_complete_run.map(|run| format_timestamp(run.time()));
        let last_outcome = self.runs.iter().rfind(|run| run.outcome != "change_report").map(|run| run.outcome);
        listings.add_row("endpoints", json!([self.id, [last_complete_at, last_outcome]]));
    }
}

/// Returns each stream's runs, oldest first.
fn group_runs_by_stream(
    ndjson: &str,
    ingested_at: Timestamp,
    decisions: &ModelDecisions,
) -> BTreeMap<ModelStreamId, Vec<ModelRun>> {
    let mut records_by_run: BTreeMap<(ModelStreamId, String), RunRecords> = BTreeMap::new();
    let mut diagnostics_by_run_id: BTreeMap<String, Vec<Value>> = BTreeMap::new();

    // The set drops repeated lines, and puts the bytewise smaller of two lines with one `record_id` first.
    for line in ndjson.lines().collect::<BTreeSet<_>>() {
        let record: Value = serde_json::from_str(line).unwrap();
        let record_type = get_string_field(&record, "record_type");
        let run_id = get_string_field(&record, "run_id");
        let record_id = match (record_type.as_str(), get_string_field(&record, "record_id")) {
            ("diagnostic", _) => {
                diagnostics_by_run_id.entry(run_id).or_default().push(record);
                continue;
            }
            ("scan_summary" | "skep_scope", _) => String::new(),
            ("package" | "finding", record_id) if record_id.is_empty() => scan_builder::compute_record_id(&record),
            ("package" | "finding", record_id) => record_id,
            _ => continue,
        };
        let run_records = records_by_run.entry((resolve_stream_id(&record, decisions), run_id)).or_default();
        run_records.entry((record_type, record_id)).or_default().push(record);
    }

    let mut runs_by_stream: BTreeMap<ModelStreamId, Vec<ModelRun>> = BTreeMap::new();
    for ((stream_id, run_id), records) in records_by_run {
        let diagnostics = diagnostics_by_run_id.get(&run_id).cloned().unwrap_or_default();
        let mut run = ModelRun::new(run_id, &records, diagnostics, ingested_at);
        if decisions.is_run_voided(&stream_id, run.id()) {
            run.outcome = "void";
        }
        runs_by_stream.entry(stream_id).or_default().push(run);
    }
    for runs in runs_by_stream.values_mut() {
        runs.sort_by(|left, right| left.key.cmp(&right.key));
        mark_truncated_runs(runs);
    }
    runs_by_stream
}

fn resolve_stream_id(record: &Value, decisions: &ModelDecisions) -> ModelStreamId {
    let endpoint = &record["endpoint"];
    let device_id = get_string_field(endpoint, "device_id").trim().to_owned();
    let is_placeholder = PLACEHOLDER_DEVICE_IDS.contains(&device_id.to_lowercase().as_str());
    let reported_id = if is_placeholder { format_host_id(endpoint) } else { device_id };
    [
        decisions.resolve_endpoint_id(&reported_id),
        get_string_field(record, "profile"),
        get_string_field(endpoint, "uid"),
    ]
}

/// Sets `is_truncated` on the promoted runs in `runs`, which must be oldest first.
fn mark_truncated_runs(runs: &mut [ModelRun]) {
    let mut earlier_runs: Vec<(BTreeSet<String>, u64)> = Vec::new();
    for run in runs.iter_mut().filter(|run| run.is_promoted()) {
        let roots = run.collect_roots();
        let file_count = get_u64_field(&run.summary, "files_considered");
        let has_file_count_halved =
            earlier_runs.iter().rev().take(TRUNCATION_WINDOW).any(|(earlier_roots, earlier_count)| {
                *earlier_roots == roots && *earlier_count > 0 && 2 * file_count <= *earlier_count
            });
        run.is_truncated = run.verified_scope().is_none() && (run.scope.is_some() || has_file_count_halved);
        earlier_runs.push((roots, file_count));
    }
}

fn format_timestamp(time: Timestamp) -> String {
    format!("{time:.9}")
}
