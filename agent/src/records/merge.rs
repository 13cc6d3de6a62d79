//! Forms the union of the scanner's packages and the collectors', with each package once.
//!
//! The scanner's record of a package wins, because it has more fields. The collectors' remaining packages follow it.

use std::{collections::BTreeSet, fs, hash::BuildHasher, io, time::SystemTime};

use foldhash::{HashMap, HashSet, quality::FixedState};
use serde::Serialize;
use serde_json::json;
use skep_collectors::is_private_record;
use skep_shared::{
    record::{PackageSource, SkippedPath},
    text::redact_credentials,
};

use super::{
    header::RunHeader,
    json::{JsonObject, into_json_object, to_ndjson_line},
    package_line::{FileKey, PackageFields, PackageKey, compute_file_key},
    reported::ReportedPackages,
};
use crate::plan::{CollectedFile, ScanPlan};

const UNCOLLECTED_REASON: &str = "it was not checked for secrets";
const INCOMPLETE_REASON: &str = "it may name a package that cannot be identified";

pub struct PackageMerger<'a> {
    /// Sorted by path.
    collected_files: &'a [CollectedFile],
    walk_started_at: Option<SystemTime>,
    /// The MCP configurations for which the scanner has records, but that no collector read.
    uncollected_configurations: BTreeSet<String>,
    /// The collectors' packages, except those of fallbacks.
    collected_sources: HashMap<PackageKey, Option<PackageSource>>,
    /// The sources that collectors give for the packages of other files.
    hinted_sources: HashMap<FileKey, PackageSource>,
    /// The packages that are in the run, and whether each has a record that was redacted.
    merged_packages: HashMap<PackageKey, bool>,
    /// The hashes of the lines whose `record_id` was removed. skep would count two equal ones as one record.
    rewritten_lines: HashSet<u64>,
    files_with_scanner_records: HashSet<FileKey>,
    /// The files that the scanner failed to parse, except fixtures.
    rejected_files: HashSet<FileKey>,
    pub reported_packages: ReportedPackages,
    /// The number of records that have been passed on.
    pub record_count: u64,
}

#[derive(Serialize)]
struct CollectedRecord<'a> {
    record_type: &'static str,
    #[serde(flatten)]
    header: &'a RunHeader,
    #[serde(flatten)]
    fields: PackageFields<'a>,
    package_manager: &'a str,
    source_type: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    package_source: Option<PackageSource>,
}

impl<'a> PackageMerger<'a> {
    pub fn new(plan: &'a ScanPlan, mut reported_packages: ReportedPackages) -> Self {
        let collected_files = &plan.collected_files;
        reported_packages.begin_reading(&plan.watched_paths);
        let mut collected_sources: HashMap<PackageKey, Option<PackageSource>> = HashMap::default();
        let mut hinted_sources = HashMap::default();
        for file in collected_files.iter().filter(|file| !file.is_fallback) {
            let Ok(collection) = &file.result else {
                reported_packages.cancel_reading(compute_file_key(&redact_credentials(&file.path)));
                continue;
            };
            for hint in &collection.source_hints {
                hinted_sources.insert(compute_file_key(&redact_credentials(&hint.source_file)), hint.source);
            }
            for package in &collection.packages {
                let key = PackageFields::from_collected(file, collection, package).to_redacted().compute_key();
                // If a file has one version from two sources, the package is not only local.
                let source = collected_sources.entry(key).or_insert(package.source);
                *source = package.source.min(*source);
            }
        }
        Self {
            collected_files,
            walk_started_at: plan.started_at,
            uncollected_configurations: BTreeSet::new(),
            collected_sources,
            hinted_sources,
            merged_packages: HashMap::default(),
            rewritten_lines: HashSet::default(),
            files_with_scanner_records: HashSet::default(),
            rejected_files: HashSet::default(),
            reported_packages,
            record_count: 0,
        }
    }

    /// Returns the line to send for the scanner's package record `line`, or `None` if the run must not have it.
    pub(super) fn merge_scanner_line(&mut self, line: Vec<u8>) -> Option<Vec<u8>> {
        let Ok(fields) = serde_json::from_slice::<PackageFields>(&line) else {
            // A field has the wrong type. skep quarantines the line, and does not promote the run.
            self.record_count += 1;
            return Some(line);
        };
        let redacted = fields.to_redacted();
        let key = redacted.compute_key();
        let file_key = compute_file_key(&redacted.source_file);
        self.files_with_scanner_records.insert(file_key);
        if !self.collected_sources.contains_key(&key) && self.may_be_option_value(&fields) {
            return None;
        }

        // Redaction can make two records equal.
        let is_redacted = redacted != fields;
        let has_redacted_record = self.merged_packages.get(&key).copied();
        if has_redacted_record.is_some_and(|has_redacted_record| has_redacted_record || is_redacted) {
            return None;
        }
        self.merged_packages.insert(key, is_redacted);
        if !self.reported_packages.insert(file_key, key) {
            return None;
        }

        let source = self.find_source(file_key, key);
        let line = if is_redacted || source.is_some() { self.rewrite_line(&line, &redacted, source)? } else { line };
        self.record_count += 1;
        Some(line)
    }

    /// A collector that has read the package's own file takes precedence over a hint.
    fn find_source(&self, file_key: FileKey, key: PackageKey) -> Option<PackageSource> {
        self.collected_sources.get(&key).copied().unwrap_or_else(|| self.hinted_sources.get(&file_key).copied())
    }

    /// The scanner takes the value of an MCP command's option for a package, and that value may be a secret. A record is
    /// sent only if a collector has read the same content, and can tell that it is none.
    fn may_be_option_value(&mut self, fields: &PackageFields) -> bool {
        if fields.ecosystem != "mcp" {
            return false;
        }
        let Some(file) = self.find_collected_files(&fields.source_file).next() else {
            self.uncollected_configurations.insert(fields.source_file.to_string());
            return true;
        };
        let modified_at = fs::metadata(&file.path).and_then(|metadata| metadata.modified());
        modified_at.ok() > self.walk_started_at
            || file.result.as_ref().ok().is_none_or(|collection| {
                is_private_record(collection, &fields.package_name, &fields.version, &fields.requested_spec)
            })
    }

    /// Returns `None` if an equal line has been sent.
    fn rewrite_line(&mut self, line: &[u8], fields: &PackageFields, source: Option<PackageSource>) -> Option<Vec<u8>> {
        let mut record: JsonObject = serde_json::from_slice(line).ok()?;
        // skep computes the id. The scanner's is a hash of the original fields, from which a secret could be guessed.
        record.shift_remove("record_id");
        record.extend(into_json_object(json!(fields)));
        if let Some(source) = source {
            record.insert("package_source".into(), json!(source));
        }
        let line = to_ndjson_line(record);
        self.rewritten_lines.insert(FixedState::default().hash_one(&line)).then_some(line)
    }

    /// Passes each collected package that the scanner has not reported to `send`.
    pub(super) fn send_collected_packages(
        &mut self,
        header: &RunHeader,
        send: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut line = Vec::new();
        for file in self.collected_files {
            let Ok(collection) = &file.result else { continue };
            for package in &collection.packages {
                let fields = PackageFields::from_collected(file, collection, package);
                let fields = fields.to_redacted();
                let key = fields.compute_key();
                let file_key = compute_file_key(&fields.source_file);
                if (file.is_fallback && !self.needs_fallback(file_key, &fields))
                    || self.merged_packages.insert(key, false).is_some()
                    || !self.reported_packages.insert(file_key, key)
                {
                    continue;
                }
                let server = package.mcp_server.as_deref();
                let record = CollectedRecord {
                    record_type: "package",
                    header,
                    fields,
                    package_manager: server.map_or(&file.package_manager, |server| &server.package_manager),
                    source_type: &file.source_type,
                    package_source: self.find_source(file_key, key),
                };
                line.clear();
                serde_json::to_writer(&mut line, &record)?;
                line.push(b'\n');
                send(&line)?;
                self.record_count += 1;
            }
        }
        Ok(())
    }

    /// A package with no version is a possible match for every listed one. It therefore stands in only for a file that
    /// would otherwise be a coverage gap, and not for one that the scanner has not reached.
    fn needs_fallback(&self, file_key: FileKey, fallback: &PackageFields) -> bool {
        !self.files_with_scanner_records.contains(&file_key)
            && (!fallback.version.is_empty() || self.rejected_files.contains(&file_key))
    }

    /// Records that the scanner skipped the file at `path`. Returns `true` if a collector has accounted for that file.
    pub(super) fn replace_skipped_file(&mut self, path: &str, skipped: &SkippedPath) -> bool {
        let is_gap = skipped.affects_ecosystems(None);
        if is_gap {
            self.rejected_files.insert(compute_file_key(&redact_credentials(path)));
        }
        self.find_collected_files(path).any(|file| match &file.result {
            Ok(collection) if file.is_fallback => is_gap && !collection.packages.is_empty(),
            result => result.is_ok(),
        })
    }

    /// Lists the files that a collector could not parse. Call this after the scanner's last record.
    pub(super) fn list_skipped_files(&self) -> impl Iterator<Item = SkippedPath> {
        let configurations = self.uncollected_configurations.iter();
        let skipped_configurations =
            configurations.map(|path| SkippedPath::from_manifest(path, "mcp", UNCOLLECTED_REASON));
        let failed_files = self.collected_files.iter().filter_map(|file| {
            let error = match &file.result {
                Ok(collection) if collection.is_incomplete => {
                    return Some(SkippedPath::from_manifest(&file.path, &file.ecosystem, INCOMPLETE_REASON));
                }
                Ok(_) => return None,
                Err(error) => error,
            };
            // The scanner parses npm's lock file strictly, so it has either all of the packages or none.
            let is_read_by_scanner = (file.is_fallback || file.source_type == "npm-lockfile")
                && !error.is_unknown_version
                && self.files_with_scanner_records.contains(&compute_file_key(&file.path));
            (!is_read_by_scanner).then(|| SkippedPath::from_manifest(&file.path, &file.ecosystem, &error.reason))
        });
        failed_files.chain(skipped_configurations)
    }

    fn find_collected_files(&self, path: &str) -> impl Iterator<Item = &'a CollectedFile> {
        let start = self.collected_files.partition_point(|file| file.path.as_str() < path);
        self.collected_files[start..].iter().take_while(move |file| file.path == path)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use skep_collectors::{CollectedPackage, Collection, SourceHint};

    use super::*;

    const MANIFEST: &str = "/app/node_modules/fern/package.json";

    fn build_file(path: &str, collection: Collection) -> CollectedFile {
        CollectedFile {
            path: path.into(),
            ecosystem: "npm".into(),
            source_type: "npm-node_modules".into(),
            package_manager: "npm".into(),
            is_fallback: false,
            result: Ok(collection),
        }
    }

    fn build_hint_file() -> CollectedFile {
        let hint = SourceHint { source_file: MANIFEST.into(), source: PackageSource::Path };
        build_file("/app/node_modules/.yarn-integrity", Collection::from_iter([hint]))
    }

    /// Returns the `package_source` that the scanner's record for `source_file` has after the merge.
    fn merge_source(collected_files: Vec<CollectedFile>, source_file: &str) -> Value {
        let record =
            json!({"ecosystem": "npm", "package_name": "fern", "version": "1.0.0", "source_file": source_file});
        let plan = ScanPlan { collected_files, ..ScanPlan::default() };
        let mut merger = PackageMerger::new(&plan, ReportedPackages::default());
        let line = merger.merge_scanner_line(record.to_string().into()).unwrap();
        serde_json::from_slice::<Value>(&line).unwrap()["package_source"].take()
    }

    #[test]
    fn mcp_record_of_a_file_that_no_collector_read_is_withheld() {
        let plan = ScanPlan::default();
        let mut merger = PackageMerger::new(&plan, ReportedPackages::default());
        let record = json!({"ecosystem": "mcp", "package_name": "secret", "source_file": "/app/mcp.json"});
        assert_eq!(merger.merge_scanner_line(record.to_string().into()), None);
        assert_eq!(Vec::from_iter(merger.list_skipped_files().map(|skipped| skipped.path)), ["/app/mcp.json"]);
    }

    #[test]
    fn hint_gives_the_source_of_only_its_file() {
        assert_eq!(merge_source(vec![build_hint_file()], MANIFEST), "path");
        assert_eq!(merge_source(vec![build_hint_file()], "/other/node_modules/fern/package.json"), Value::Null);
    }

    #[test]
    fn collected_package_takes_precedence_over_a_hint() {
        let manifest = build_file(MANIFEST, Collection::from_iter([CollectedPackage::new("fern", "1.0.0")]));
        assert_eq!(merge_source(vec![build_hint_file(), manifest], MANIFEST), Value::Null);
    }
}
