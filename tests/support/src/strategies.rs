//! Proptest strategies for scan histories, including scope records and skipped paths.
//!
//! A history is a list of independent runs, so a failing case shrinks to the few runs and packages that cause it.
//! The simulation does not use these strategies, so they can change without invalidating its pinned seeds.

use std::ops::Range;

use proptest::{
    collection::{btree_set, vec},
    option,
    prelude::*,
    sample::{select, subsequence},
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use crate::{
    get_seed_range,
    histories::{INGEST_HOUR, PACKAGE_NAMES},
    scan_builder::{ScanBuilder, build_cache_entry, build_package, merge_json, timestamp_at_hour},
};

const SOURCE_FILES: &[&str] = &["/code/x/yarn.lock", "/code/x/sub/yarn.lock", "/code/xy/yarn.lock", "/code2/yarn.lock"];
const SKIPPED_PATHS: &[&str] = &["/code/x", "/code/x/sub", "/code/x/yarn.lock", "/code2", "/unrelated"];

/// The inputs from which one run's lines are built.
#[derive(Clone, Debug)]
pub struct GeneratedRun {
    /// Device id, profile and uid.
    stream: [&'static str; 3],
    hour: i64,
    /// In the syntax of [`build_package`].
    package_specs: Vec<String>,
    /// The name and the download hour of each entry of npm's cache.
    cache_entries: Vec<(&'static str, Option<i64>)>,
    finding_spec: Option<String>,
    /// `None` if the run has no summary.
    summary_overrides: Option<Value>,
    /// `None` if the run has no scope record.
    scope_overrides: Option<Value>,
    /// The scanner emits one diagnostic for each path.
    skipped_paths: Vec<&'static str>,
    /// How many of those diagnostics never arrive.
    lost_diagnostic_count: usize,
}

/// Returns a deterministic configuration with one case for each seed in `SKEP_SEEDS`, or else in `default_seeds`.
pub fn create_proptest_config(default_seeds: Range<u64>) -> Config {
    let seeds = get_seed_range(default_seeds);
    Config {
        cases: (seeds.end - seeds.start).try_into().unwrap(),
        rng_seed: RngSeed::Fixed(seeds.start),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn arbitrary_history() -> impl Strategy<Value = Vec<GeneratedRun>> {
    vec(arbitrary_run(), 1..14)
}

/// Returns the lines that arrive for `runs`. Each run's index determines its id. Runs may have equal times.
pub fn build_history_lines(runs: &[GeneratedRun]) -> Vec<String> {
    runs.iter().enumerate().flat_map(|(index, run)| run.build_lines(index)).collect()
}

impl GeneratedRun {
    fn build_lines(&self, run_index: usize) -> Vec<String> {
        let [device_id, profile, uid] = self.stream;
        let mut scan = ScanBuilder {
            run_id: format!("run-{run_index}"),
            end_time: timestamp_at_hour(self.hour),
            packages: self.package_specs.iter().map(|spec| build_package(spec)).collect(),
            summary_overrides: self.summary_overrides.clone(),
            scope_overrides: self.scope_overrides.clone(),
            ..ScanBuilder::at_hour(0, &[]).with_device_id(device_id).with_profile(profile).with_uid(uid)
        };
        for (name, download_hour) in &self.cache_entries {
            scan = scan.with_package(build_cache_entry(&format!("{name}@1"), download_hour.map(timestamp_at_hour)));
        }
        if let Some(spec) = &self.finding_spec {
            scan = scan.with_finding("C-1", spec);
        }
        for path in self.skipped_paths.iter().skip(self.lost_diagnostic_count) {
            scan = scan.with_skipped_path(path);
        }
        scan = scan.with_summary(json!({"diagnostics_count": self.skipped_paths.len()}));
        scan.build_records().iter().map(Value::to_string).collect()
    }
}

prop_compose! {
    fn arbitrary_run()(
        // Most runs share one stream, because the absence rules need three runs of a stream.
        stream in prop_oneof![
            12 => Just(["DEV-1", "project", "501"]),
            2 => Just(["DEV-1", "deep", "501"]),
            1 => Just(["DEV-1", "baseline", "0"]),
            1 => Just(["DEV-2", "project", "501"]),
        ],
        hour in 0..INGEST_HOUR,
        package_specs in btree_set(arbitrary_package_spec(), 0..5),
        cache_entries in subsequence(vec![("a", None), ("b", Some(-5)), ("b", Some(8))], 0..=3),
        finding_spec in option::weighted(0.2, arbitrary_package_spec()),
        summary_overrides in option::weighted(0.95, arbitrary_summary()),
        scope_overrides in option::weighted(0.5, arbitrary_scope()),
        skipped_paths in subsequence(SKIPPED_PATHS, 0..=2),
        lost_diagnostic_count in select(&[0, 0, 0, 0, 1, 2]),
    ) -> GeneratedRun {
        GeneratedRun {
            stream,
            hour,
            package_specs: package_specs.into_iter().collect(),
            cache_entries,
            finding_spec,
            summary_overrides,
            scope_overrides,
            skipped_paths,
            lost_diagnostic_count,
        }
    }
}

fn arbitrary_package_spec() -> impl Strategy<Value = String> {
    (select(&["npm", "npm", "go"]), select(&PACKAGE_NAMES), select(&["1", "2"]), select(SOURCE_FILES))
        .prop_map(|(ecosystem, name, version, file)| format!("{ecosystem}:{name}@{version} in {file}"))
}

fn arbitrary_summary() -> impl Strategy<Value = Value> {
    let failure = select(vec![
        json!({"timed_out": true}),
        json!({"timed_out": true, "status": "partial"}),
        json!({"status": "partial"}),
        json!({"status": "error"}),
        json!({"status": "change_report"}),
        json!({"status": "change_report"}),
        json!({"package_records_emitted": 2}),
    ]);
    let roots = select(vec![vec!["/code"], vec!["/code"], vec!["/code", "/code2"], vec!["/code/x"], vec![]]);
    (option::weighted(0.2, failure), roots, select(&[100, 100, 100, 51, 50, 0])).prop_map(
        |(failure, roots, file_count)| {
            let roots: Value = roots.iter().map(|path| json!({"path": path})).collect();
            merge_json(json!({"roots": roots, "files_considered": file_count}), failure.unwrap_or(json!({})))
        },
    )
}

/// Generates the `covers` and `left_out` lists. No directory is in both, because the documentation defines no tie-break.
fn arbitrary_path_lists() -> impl Strategy<Value = Value> {
    select(vec![
        json!({"covers": ["/code", "/code2"]}),
        json!({"covers": ["/code"]}),
        json!({"covers": ["/code*"]}),
        json!({"covers": ["/code"], "left_out": ["/code/x"]}),
        json!({"covers": ["/code"], "left_out": ["/code/x*"]}),
        json!({"covers": ["/code", "/code/x/sub"], "left_out": ["/code/x"]}),
        json!({"covers": []}),
    ])
}

prop_compose! {
    fn arbitrary_scope()(
        path_lists in arbitrary_path_lists(),
        other_streams in option::weighted(0.2, arbitrary_path_lists()),
        skipped_path in option::weighted(0.25, select(SKIPPED_PATHS)),
        ecosystems in select(vec![vec!["npm", "go"], vec!["npm", "go"], vec!["npm"], vec!["pypi"]]),
        exited_normally in prop::bool::weighted(0.85),
    ) -> Value {
        let not_covered: Value =
            skipped_path.iter().map(|path| json!({"path": path, "is_file": path.ends_with(".lock")})).collect();
        let fields = json!({
            "covered_by_others": Vec::from_iter(other_streams),
            "not_covered": not_covered,
            "ecosystems": ecosystems,
            "ended_by_itself": exited_normally,
        });
        merge_json(path_lists, fields)
    }
}
