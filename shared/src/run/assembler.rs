//! Assembles a run from its chunks.
//!
//! The result depends only on the set of lines and on the time at which each was first ingested, not on line order,
//! duplicates or chunk boundaries. A later chunk never removes a record.

use std::{
    collections::BTreeSet,
    hash::{Hash, Hasher},
    sync::Arc,
};

use foldhash::{HashMap, HashSet, fast::RandomState};
use indexmap::IndexSet;
use itertools::Itertools;
use jiff::SignedDuration;

use super::{
    ChunkId, ParsedChunk, Run, RunCoverage, RunKey,
    chunk::{ScopeLine, SummaryLine},
};
use crate::{
    Text, Time,
    limits::RecordSetSize,
    path,
    path::PathTrie,
    record::{Diagnostic, Observation, RunHeader, SkippedPath},
};

/// How far a run's reported time may exceed its ingest time. Without a limit, a wrong clock could freeze a machine's
/// state.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// Accepts the chunks of one run in ingest order. Records beyond `limit` are omitted.
#[derive(Default)]
pub struct RunAssembler {
    limit: RecordSetSize,
    size: RecordSetSize,
    is_over_limit: bool,
    /// One observation for each record id.
    observations: IndexSet<ByRecordId, RandomState>,
    /// Every observation whose id is shared by a different observation. [`Self::resolve_conflict`] chooses among them.
    id_conflicts: IndexSet<Observation, RandomState>,
    /// The bytewise smallest line so far for each conflicting id.
    smallest_lines: HashMap<ByRecordId, Box<[u8]>>,
    /// The smallest header of any line.
    run_header: Option<Arc<RunHeader>>,
    /// The summary with the bytewise smallest line.
    summary: Option<SummaryLine>,
    summary_ingest_times: HashMap<Text, Time>,
    records_ingested_at: Option<Time>,
    chunks: Vec<(ChunkId, Time)>,
    /// The scope record with the bytewise smallest line.
    scope: Option<ScopeLine>,
    diagnostic_hashes: HashSet<[u8; 16]>,
    skipped_paths: BTreeSet<SkippedPath>,
    orphan_chunk_ids: Vec<ChunkId>,
}

/// Compares and hashes an observation by its record type and `record_id`.
struct ByRecordId(Observation);

impl RunAssembler {
    pub fn new(limit: RecordSetSize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn add_chunk(&mut self, ParsedChunk { id, ingested_at, records }: ParsedChunk) {
        self.chunks.push((id, ingested_at));
        self.run_header = self.run_header.take().into_iter().chain(records.run_header).min();
        for summary in records.summaries {
            self.summary_ingest_times.entry(summary.summary.record_id.clone()).or_insert(ingested_at);
            if self.summary.as_ref().is_none_or(|smallest| summary.line < smallest.line) {
                self.summary = Some(summary);
            }
        }
        for scope in records.scopes {
            for skipped_path in &scope.record.skipped_paths {
                self.add_skipped_path(skipped_path.clone());
            }
            if self.scope.as_ref().is_none_or(|smallest| scope.line < smallest.line) {
                self.scope = Some(scope);
            }
        }
        self.add_diagnostics(records.diagnostics);
        self.add_observations(records.observations, ingested_at);
    }

    fn add_observations(&mut self, observations: Vec<Observation>, ingested_at: Time) {
        self.observations.reserve(observations.len());
        for keyed in observations.into_iter().map(ByRecordId) {
            let ByRecordId(observation) = &keyed;
            let existing = self.observations.get(&keyed).map(|ByRecordId(existing)| existing);
            let is_duplicate =
                existing.is_some_and(|existing| existing == observation || self.id_conflicts.contains(observation));
            if is_duplicate {
                continue;
            }
            let size = self.size + RecordSetSize::from_record_bytes(observation.size_bytes());
            self.is_over_limit |= !size.is_within(self.limit);
            if self.is_over_limit {
                return;
            }
            self.size = size;
            self.records_ingested_at = Some(ingested_at);
            if let Some(existing) = existing {
                self.id_conflicts.extend([existing.clone(), observation.clone()]);
            } else {
                self.observations.insert(keyed);
            }
        }
    }

    /// Returns `true` if the summary counts more diagnostics than have been added.
    pub fn is_missing_diagnostics(&self) -> bool {
        self.summary.as_ref().is_some_and(|line| line.summary.diagnostics_count > self.diagnostic_hashes.len() as u64)
    }

    /// Adds the diagnostics of a chunk that names the run but no stream. `chunk` is `None` if the chunk is corrupt.
    pub fn add_orphan_diagnostics(&mut self, id: ChunkId, chunk: Option<ParsedChunk>) {
        self.orphan_chunk_ids.push(id);
        self.add_diagnostics(chunk.map(|chunk| chunk.records.diagnostics).unwrap_or_default());
    }

    fn add_diagnostics(&mut self, diagnostics: Vec<Diagnostic>) {
        for Diagnostic { dedup_hash, skipped_path } in diagnostics {
            if let Some(hash) = dedup_hash
                && !self.diagnostic_hashes.contains(&hash)
                && self.try_reserve_record(hash.len())
            {
                self.diagnostic_hashes.insert(hash);
            }
            if let Some(skipped_path) = skipped_path {
                self.add_skipped_path(skipped_path);
            }
        }
    }

    fn add_skipped_path(&mut self, skipped_path: SkippedPath) {
        if !self.skipped_paths.contains(&skipped_path) && self.try_reserve_record(skipped_path.size_bytes()) {
            self.skipped_paths.insert(skipped_path);
        }
    }

    /// Adds a record of `bytes` to the run's size. Returns `false` if the run is over its limit.
    fn try_reserve_record(&mut self, bytes: usize) -> bool {
        self.size += RecordSetSize::from_record_bytes(bytes);
        self.is_over_limit |= !self.size.is_within(self.limit);
        !self.is_over_limit
    }

    /// Returns `true` if two different records share an id. The caller must then pass every line to
    /// [`Self::resolve_conflict`].
    pub fn has_id_conflicts(&self) -> bool {
        !self.id_conflicts.is_empty()
    }

    /// Among the observations that share an id, selects the one with the bytewise smallest `line`.
    pub fn resolve_conflict(&mut self, observation: Observation, line: &[u8]) {
        if self.is_over_limit || !self.id_conflicts.contains(&observation) {
            return;
        }
        let keyed = ByRecordId(observation.clone());
        let smallest = self.smallest_lines.get(&keyed);
        if smallest.is_none_or(|smallest| *line < **smallest) {
            self.size.bytes = self.size.bytes + line.len() - smallest.map_or(0, |smallest| smallest.len());
            self.is_over_limit |= !self.size.is_within(self.limit);
            self.observations.replace(ByRecordId(observation));
            self.smallest_lines.insert(keyed, line.into());
        }
    }

    /// Returns the run and its distinct observations, or `None` if no chunk contained a line with a run header.
    pub fn finish(self) -> Option<(Run, Vec<Observation>)> {
        let header = self.summary.as_ref().map(|line| &line.run_header).or(self.run_header.as_ref())?;
        let summary = self.summary.as_ref().map(|line| &line.summary);
        let &(_, first_ingested_at) = self.chunks.first()?;
        let &(_, last_ingested_at) = self.chunks.last()?;
        let (reported_time, time_ingested_at) = match summary {
            Some(summary) => (summary.end_time, self.summary_ingest_times[&summary.record_id]),
            None => (header.scan.scan_time, first_ingested_at),
        };
        let time = if reported_time > time_ingested_at + MAX_CLOCK_SKEW { time_ingested_at } else { reported_time };

        let is_selected = |candidate: &Observation| {
            self.observations
                .get(&ByRecordId(candidate.clone()))
                .is_some_and(|ByRecordId(selected)| selected == candidate)
        };
        let superseded = self.id_conflicts.iter().filter(|candidate| !is_selected(candidate));
        let superseded = superseded.cloned().map(Observation::into_superseded).collect_vec();
        let mut observations = self.observations.into_iter().map(|ByRecordId(observation)| observation).collect_vec();
        let count = |predicate: fn(&Observation) -> bool| {
            observations.iter().filter(|observation| predicate(observation)).count() as u64
        };
        let scope_record = self.scope.map(|line| line.record);
        let mut run = Run {
            key: RunKey { time, reported_time, run_id: header.run_id.clone() },
            scan: header.scan.clone(),
            summary: summary.cloned(),
            ingested_package_count: count(|observation| observation.package().is_some()),
            ingested_finding_count: count(|observation| observation.finding().is_some()),
            id_mismatch_count: count(|observation| !observation.id_matches)
                + u64::from(summary.is_some_and(|summary| !summary.id_matches)),
            coverage: RunCoverage {
                ingested_diagnostic_count: self.diagnostic_hashes.len() as u64,
                skipped_paths: SkippedPath::collapse_to_limits(self.skipped_paths),
                change_checks: scope_record.as_ref().and_then(|record| record.change_checks.clone()),
                cloud_only_file_count: scope_record.as_ref().map_or(0, |record| record.cloud_only_file_count),
                scope: scope_record.map(|record| record.scope.into()),
                orphan_chunk_ids: self.orphan_chunk_ids.into_iter().sorted().collect(),
            },
            populated_roots: Vec::new(),
            ecosystems: BTreeSet::new(),
            ingested_at: self.records_ingested_at.unwrap_or(first_ingested_at),
            last_chunk_ingested_at: last_ingested_at,
            is_void: false,
            is_over_limit: self.is_over_limit,
            chunk_ids: self.chunks.iter().map(|&(id, _)| id).sorted().collect(),
        };
        run.record_populated_roots(&observations, self.limit);
        observations.extend(superseded);
        Some((run, observations))
    }
}

impl Run {
    fn record_populated_roots(&mut self, observations: &[Observation], limit: RecordSetSize) {
        let roots = self.normalized_roots();
        let root_trie: PathTrie = roots.iter().collect();
        let packages = observations.iter().filter(|observation| observation.package().is_some());
        let files: HashSet<_> =
            packages.map(|Observation { location, .. }| (&location.ecosystem, &location.source_file)).dedup().collect();
        let mut populated_roots = BTreeSet::new();
        let mut size = RecordSetSize::default();
        for &(ecosystem, file) in &files {
            for root in root_trie.find_ancestors(&path::normalize_path(file)) {
                if populated_roots.insert((root, ecosystem)) {
                    size += RecordSetSize::from_record_bytes(root.len() + ecosystem.len());
                }
            }
            if !size.is_within(limit) {
                // A run that is over the limit is not promoted, so it covers no location.
                self.is_over_limit = true;
                populated_roots.clear();
                break;
            }
        }
        self.populated_roots =
            populated_roots.into_iter().map(|(root, ecosystem)| (root.into(), ecosystem.clone())).collect();
        self.ecosystems = files.iter().map(|&(ecosystem, _)| ecosystem).unique().cloned().collect();
    }
}

impl PartialEq for ByRecordId {
    fn eq(&self, other: &Self) -> bool {
        let Self(left) = self;
        let Self(right) = other;
        left.record_type() == right.record_type() && left.record_id() == right.record_id()
    }
}

impl Eq for ByRecordId {}

impl Hash for ByRecordId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.0.id_hash());
    }
}
