//! The ledger: everything that one stream has reported, in a form that grows with changes rather than with records.
//!
//! It stores each distinct observation once. Runs are grouped into one [`OutcomeHistory`] for each outcome, which
//! records the ranges of runs that contain each observation. No input of the tables is lost, so a run can be inserted
//! at any time, or removed, with the same result as rebuilding the ledger.

pub(crate) mod run_ranges;

use std::collections::BTreeMap;

use indexmap::IndexSet;

pub use self::run_ranges::RunIndexRanges;
use crate::{
    Outcome, RunId, StreamId, Text, Time,
    decision::StreamOverrides,
    limits::{IngestLimits, RecordSetSize},
    record::Observation,
    run::{ChunkId, Run},
};

pub type ObservationSet = IndexSet<Observation, foldhash::fast::RandomState>;

#[derive(Clone, Debug)]
pub struct Ledger {
    stream: StreamId,
    observations: ObservationSet,
    /// No history is empty.
    outcome_histories: BTreeMap<Outcome, OutcomeHistory>,
    run_ids: foldhash::HashSet<RunId>,
    overrides: StreamOverrides,
    /// The chunks that could not be added, as of the last evaluation of their runs.
    pub excluded_chunks: BTreeMap<ChunkId, ExcludedChunk>,
    /// See [`crate::tables::find_account_removal_time`].
    pub account_removed_at: Option<Time>,
    records_size: RecordSetSize,
    /// Includes removed runs until the ledger is next loaded.
    runs_size: RecordSetSize,
}

/// The runs of one outcome. Outcomes are separate so that a timed-out run does not split the ranges of promoted runs.
#[derive(Clone, Debug, Default)]
pub struct OutcomeHistory {
    /// Oldest first.
    pub runs: Vec<Run>,
    /// Indexed like [`Ledger::all_observations`]. An observation whose index is past the end is in no run of this
    /// history.
    pub ranges_by_observation: Vec<RunIndexRanges>,
}

/// The reason why a chunk belongs to no run.
#[derive(Clone, Debug, PartialEq)]
pub enum ExcludedChunk {
    Corrupt {
        key: Text,
    },
    /// The stream has reached a limit.
    OverLimit {
        ingested_at: Time,
    },
}

impl Ledger {
    pub fn new(stream: StreamId, overrides: StreamOverrides) -> Self {
        Self {
            stream,
            overrides,
            observations: ObservationSet::default(),
            outcome_histories: BTreeMap::new(),
            run_ids: Default::default(),
            excluded_chunks: BTreeMap::new(),
            account_removed_at: None,
            records_size: RecordSetSize::default(),
            runs_size: RecordSetSize::default(),
        }
    }

    /// Restores a stored ledger. Returns `None` if the arguments violate the ledger's invariants.
    pub fn from_stored(
        stream: StreamId,
        overrides: StreamOverrides,
        observations: ObservationSet,
        outcome_histories: BTreeMap<Outcome, OutcomeHistory>,
    ) -> Option<Self> {
        let is_consistent =
            outcome_histories.iter().all(|(&outcome, history)| history.is_valid(outcome, observations.len()));
        if !is_consistent {
            return None;
        }
        let runs = || outcome_histories.values().flat_map(OutcomeHistory::runs);
        Some(Self {
            records_size: observations
                .iter()
                .map(|observation| RecordSetSize::from_record_bytes(observation.size_bytes()))
                .sum(),
            runs_size: runs().map(|run| RecordSetSize::from_record_bytes(run.size_bytes())).sum(),
            run_ids: runs().map(|run| run.key.run_id.clone()).collect(),
            observations,
            outcome_histories,
            ..Self::new(stream, overrides)
        })
    }

    /// Replaces the overrides, and reinserts each run whose void status changes. If a source endpoint id was removed,
    /// the ledger is cleared, and the caller must insert the runs of the remaining sources again.
    pub fn apply_overrides(&mut self, overrides: StreamOverrides) {
        if !self.overrides.source_endpoint_ids.is_subset(&overrides.source_endpoint_ids) {
            *self = Self::new(self.stream.clone(), StreamOverrides::default());
        }
        self.overrides = overrides;
        let outdated_runs =
            self.runs().filter(|run| run.is_void != self.overrides.voided_run_ids.contains(&run.key.run_id));
        for run in outdated_runs.cloned().collect::<Vec<_>>() {
            let observations = self.list_run_observations(&run);
            self.insert_run(run, observations, None);
        }
    }

    /// Inserts `run` in key order, replacing any run with the same id.
    ///
    /// If the stream would exceed `limits`, the run's new chunks are added to `excluded_chunks` instead.
    pub fn insert_run(&mut self, mut run: Run, observations: Vec<Observation>, limits: Option<&IngestLimits>) {
        let mut is_in_run = vec![false; self.observations.len()];
        let mut new_observations = Vec::new();
        for observation in observations {
            match self.observations.get_index_of(&observation) {
                Some(index) => is_in_run[index] = true,
                None => new_observations.push(observation),
            }
        }
        let records_size = self.records_size
            + new_observations
                .iter()
                .map(|observation| RecordSetSize::from_record_bytes(observation.size_bytes()))
                .sum();
        let runs_size = self.runs_size + RecordSetSize::from_record_bytes(run.size_bytes());
        if let Some(limits) = limits
            && !(records_size.is_within(limits.stream_records) && runs_size.is_within(limits.stream_runs))
        {
            self.exclude_new_chunks(&run);
            return;
        }
        self.records_size = records_size;
        self.runs_size = runs_size;

        self.remove_run(&run.key.run_id);
        self.run_ids.insert(run.key.run_id.clone());
        run.is_void = self.overrides.voided_run_ids.contains(&run.key.run_id);
        // A nearly sorted ledger compresses better and is faster to project.
        new_observations.sort_unstable_by(|left, right| left.location.cmp(&right.location));
        self.observations.extend(new_observations);
        is_in_run.resize(self.observations.len(), true);

        let history = self.outcome_histories.entry(run.outcome()).or_default();
        let run_index = history.find_run_index(&run);
        history.ranges_by_observation.resize_with(is_in_run.len(), RunIndexRanges::default);
        for (ranges, is_included) in history.ranges_by_observation.iter_mut().zip(is_in_run) {
            if is_included || !ranges.is_empty() {
                ranges.insert_run(run_index, history.runs.len(), is_included);
            }
        }
        history.runs.insert(run_index, run);
    }

    /// Marks the chunks of `run` as over the limit, except those that the stored version of the run already contains.
    fn exclude_new_chunks(&mut self, run: &Run) {
        let stored_run = self.runs().find(|stored| stored.key.run_id == run.key.run_id);
        let stored_chunk_ids = stored_run.map(|stored| stored.chunk_ids.clone()).unwrap_or_default();
        for &chunk_id in run.chunk_ids.iter().filter(|chunk_id| !stored_chunk_ids.contains(chunk_id)) {
            self.excluded_chunks.insert(chunk_id, ExcludedChunk::OverLimit { ingested_at: run.ingested_at });
        }
    }

    /// Returns the observations of `run`, which must be in the ledger.
    pub fn list_run_observations(&self, run: &Run) -> Vec<Observation> {
        let history = &self.outcome_histories[&run.outcome()];
        let run_index = history.find_run_index(run);
        let included = self
            .observations
            .iter()
            .zip(&history.ranges_by_observation)
            .filter(|(_, ranges)| ranges.contains(run_index));
        included.map(|(observation, _)| observation.clone()).collect()
    }

    /// Removes the run `run_id`, as if it had never been inserted.
    pub fn remove_run(&mut self, run_id: &RunId) {
        if !self.run_ids.remove(run_id) {
            return;
        }
        self.outcome_histories.retain(|_, history| {
            if let Some(run_index) = history.runs.iter().rposition(|run| run.key.run_id == *run_id) {
                for ranges in &mut history.ranges_by_observation {
                    ranges.remove_run(run_index, history.runs.len());
                }
                history.runs.remove(run_index);
            }
            !history.runs.is_empty()
        });
    }

    pub fn stream(&self) -> &StreamId {
        &self.stream
    }

    pub fn overrides(&self) -> &StreamOverrides {
        &self.overrides
    }

    /// Returns every run, in no particular order.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.outcome_histories.values().flat_map(|history| &history.runs)
    }

    /// Returns the run with `id` or, if there is none, the only run whose id starts with `id`.
    pub fn find_run(&self, id: &str) -> Option<&Run> {
        let prefix_matches = self.runs().filter(|run| run.key.run_id.starts_with(id));
        self.runs().find(|run| *run.key.run_id == *id).or(itertools::Itertools::exactly_one(prefix_matches).ok())
    }

    /// Maps each chunk to the run that contains it.
    pub fn index_runs_by_chunk(&self) -> foldhash::HashMap<ChunkId, &Run> {
        self.runs().flat_map(|run| run.chunk_ids.iter().map(move |&chunk_id| (chunk_id, run))).collect()
    }

    /// Returns every chunk that has been processed, including excluded chunks.
    pub fn collect_chunk_ids(&self) -> foldhash::HashSet<ChunkId> {
        self.runs().flat_map(|run| &run.chunk_ids).chain(self.excluded_chunks.keys()).copied().collect()
    }

    /// Returns the observations in index order, including those that are no longer in any run.
    pub fn all_observations(&self) -> &ObservationSet {
        &self.observations
    }

    pub fn outcome_histories(&self) -> &BTreeMap<Outcome, OutcomeHistory> {
        &self.outcome_histories
    }

    /// Returns each observation that is in at least one run, with its index.
    pub(crate) fn referenced_observations(&self) -> impl Iterator<Item = (usize, &Observation)> {
        let is_referenced =
            |index| self.outcome_histories.values().any(|history| history.get_run_ranges(index).is_some());
        self.observations.iter().enumerate().filter(move |&(index, _)| is_referenced(index))
    }
}

impl OutcomeHistory {
    /// Checks the invariants of a stored history of `outcome`, in a ledger with `observation_count` observations.
    fn is_valid(&self, outcome: Outcome, observation_count: usize) -> bool {
        !self.runs.is_empty()
            && self.runs.iter().all(|run| run.outcome() == outcome)
            && self.runs.is_sorted_by(|left, right| left.key < right.key)
            && self.ranges_by_observation.len() <= observation_count
            && self.ranges_by_observation.iter().all(|ranges| ranges.is_valid_for(self.runs.len()))
    }

    /// Returns the index of `run`, or the index at which it would be inserted.
    pub(crate) fn find_run_index(&self, run: &Run) -> usize {
        self.runs.partition_point(|other| other.key < run.key)
    }

    pub(crate) fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// Returns the runs that contain the observation at `observation_index`, or `None` if no run does.
    pub(crate) fn get_run_ranges(&self, observation_index: usize) -> Option<&RunIndexRanges> {
        self.ranges_by_observation.get(observation_index).filter(|ranges| !ranges.is_empty())
    }
}
