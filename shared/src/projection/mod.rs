//! Computes every table item of a stream as a pure function of its ledger.
//!
//! [`StreamProjection`] sorts the ledger's observations by location and computes the state of each location. The child
//! modules add the methods for each table and query.

mod absence;
mod change_checks;
mod current;
mod downloads;
mod findings;
mod gaps;
mod history;
mod interruptions;
mod observing_runs;
mod occurrences;
mod packages;
mod runs;
mod states;
mod status;
#[cfg(test)]
mod tests;
mod timeline;
mod unchanged;
mod window;

use std::{ops::Range, sync::Arc};

use itertools::Itertools;

pub use self::{
    absence::AbsenceChecker,
    timeline::{ChangeCause, LocationDiff, RunChange},
    unchanged::prune_unchanged,
    window::WindowPresence,
};
use crate::{
    Location, Outcome, State, StreamId, Time,
    ledger::{ExcludedChunk, Ledger, OutcomeHistory, RunIndexRanges},
    record::{Observation, PackageRecord},
    run::{Run, RunKey},
    tables::{Item, LastSeenMode, Table, TableRow, key},
};

/// A sorted view of a ledger, from which table rows are computed.
pub struct StreamProjection<'a> {
    ledger: &'a Ledger,
    stream: Arc<StreamId>,
    last_seen_mode: LastSeenMode,
    retired_at: Option<Time>,
    promoted_history: Option<&'a OutcomeHistory>,
    absence_checker: AbsenceChecker<'a>,
    /// Sorted by location.
    observations: Vec<IndexedObservation<'a>>,
    locations: Vec<LocationEntry>,
    /// Indexed like the promoted runs.
    change_counts: Vec<RunChangeCounts>,
    /// If set, runs before this key are omitted from the run rows.
    first_projected_run: Option<&'a RunKey>,
}

/// The number of locations that a promoted run added and removed.
#[derive(Clone, Default, PartialEq)]
struct RunChangeCounts {
    added_count: u64,
    removed_count: u64,
}

/// An observation and its index in the ledger.
#[derive(Clone, Copy)]
struct IndexedObservation<'a> {
    index: usize,
    observation: &'a Observation,
    /// [`Observation::is_cached`], computed once.
    is_cached: bool,
}

/// A location with any evidence.
#[derive(Clone)]
struct LocationEntry {
    /// The location's range in [`StreamProjection::observations`].
    observation_range: Range<usize>,
    state: State,
}

impl<'a> StreamProjection<'a> {
    pub fn new(ledger: &'a Ledger) -> Self {
        let promoted_history = ledger.outcome_histories().get(&Outcome::Promoted);
        let promoted_runs = promoted_history.map_or(&[][..], OutcomeHistory::runs);
        let mut observations: Vec<_> = ledger
            .referenced_observations()
            .map(|(index, observation)| IndexedObservation { index, observation, is_cached: observation.is_cached() })
            .collect();
        observations.sort_by_key(|&IndexedObservation { observation, .. }| {
            (&observation.location, observation.record_id(), observation.is_superseded)
        });
        let mut projection = Self {
            ledger,
            stream: ledger.stream().clone().into(),
            last_seen_mode: LastSeenMode::Off,
            retired_at: find_retirement_time(ledger),
            promoted_history,
            absence_checker: AbsenceChecker::new(promoted_runs),
            observations,
            locations: Vec::new(),
            change_counts: vec![RunChangeCounts::default(); promoted_runs.len()],
            first_projected_run: None,
        };
        let mut start = 0;
        for group in
            projection.observations.chunk_by(|left, right| left.observation.location == right.observation.location)
        {
            let state = projection.compute_state(group);
            projection.locations.push(LocationEntry { observation_range: start..start + group.len(), state });
            start += group.len();
            if is_cache_location(group) {
                continue;
            }
            for run_range in projection.compute_run_ranges(group) {
                projection.change_counts[run_range.start].added_count += 1;
                if let Some(counts) = projection.change_counts.get_mut(run_range.end) {
                    counts.removed_count += 1;
                }
            }
        }
        projection
    }

    pub fn with_last_seen_mode(self, last_seen_mode: LastSeenMode) -> Self {
        Self { last_seen_mode, ..self }
    }

    pub fn ledger(&self) -> &'a Ledger {
        self.ledger
    }

    /// Returns the stream's rows in `table`, each with a unique key. The status item is not included: see
    /// [`Self::compute_status`].
    pub fn project_rows(&self, table: Table) -> Box<dyn Iterator<Item = TableRow> + Send + '_> {
        match table {
            Table::Endpoints => Box::new(std::iter::empty()),
            Table::Runs => Box::new(self.project_run_rows()),
            Table::Current => Box::new(self.project_current_rows()),
            Table::History => Box::new(self.project_history_rows()),
            Table::Packages => Box::new(self.project_package_rows()),
            Table::Findings => Box::new(self.project_finding_rows()),
        }
    }

    /// Groups `observations` by their `requested_spec`.
    fn group_by_requested_spec(
        observations: &[IndexedObservation<'a>],
    ) -> impl Iterator<Item = (&'a str, Vec<IndexedObservation<'a>>)> + use<'a> {
        observations
            .iter()
            .copied()
            .into_group_map_by(|IndexedObservation { observation, .. }| observation.requested_spec())
            .into_iter()
    }

    fn promoted_runs(&self) -> &'a [Run] {
        self.promoted_history.map_or(&[], OutcomeHistory::runs)
    }

    /// Returns the runs of any outcome that contain the observation at `observation_index`.
    fn find_runs_containing(&self, observation_index: usize) -> impl Iterator<Item = &'a Run> + use<'a> {
        let histories = self.ledger.outcome_histories().values();
        histories.flat_map(move |history| find_runs_in_history(history, observation_index))
    }

    /// Returns the change reports, of any outcome, that contain any of `observations`.
    fn find_change_reports_containing(&self, observations: &[IndexedObservation<'a>]) -> impl Iterator<Item = &'a Run> {
        let histories = self.ledger.outcome_histories().iter().filter(|(outcome, _)| **outcome != Outcome::Promoted);
        let runs = histories.flat_map(move |(_, history)| {
            observations.iter().flat_map(move |indexed| find_runs_in_history(history, indexed.index))
        });
        runs.filter(|run| run.is_change_report())
    }

    fn observations_at(&self, entry: &LocationEntry) -> &[IndexedObservation<'a>] {
        &self.observations[entry.observation_range.clone()]
    }

    fn location(&self, entry: &LocationEntry) -> &'a Arc<Location> {
        &self.observations_at(entry)[0].observation.location
    }

    /// Returns the package records in `observations` that any promoted run contains, each with the ranges of those
    /// runs. Superseded records are omitted.
    fn filter_promoted_packages(
        &self,
        observations: &[IndexedObservation<'a>],
    ) -> impl Iterator<Item = (&'a Arc<PackageRecord>, &'a RunIndexRanges)> {
        let selected = observations.iter().filter(|IndexedObservation { observation, .. }| !observation.is_superseded);
        selected.filter_map(|&IndexedObservation { index, observation, .. }| {
            Some((observation.package()?, self.promoted_history?.get_run_ranges(index)?))
        })
    }

    /// Returns `true` if `observations` are a cache entry that the newest promoted run of a recurring profile contains.
    fn is_still_cached(&self, observations: &[IndexedObservation<'a>]) -> bool {
        is_cache_location(observations) && self.is_in_newest_snapshot(observations)
    }

    fn is_in_newest_snapshot(&self, observations: &[IndexedObservation<'a>]) -> bool {
        self.stream.profile.is_recurring() && self.filter_current_packages(observations).next().is_some()
    }

    fn filter_current_packages(
        &self,
        observations: &[IndexedObservation<'a>],
    ) -> impl Iterator<Item = &'a Arc<PackageRecord>> {
        self.filter_promoted_packages(observations)
            .filter(|(_, ranges)| ranges.contains_newest_run())
            .map(|(package, _)| package)
    }

    fn build_row(&self, key_fields: &[&str], item: impl Into<Item>) -> TableRow {
        TableRow { stream: self.stream.clone(), key: key::format_sort_key(&self.stream, key_fields), item: item.into() }
    }

    /// Builds a row whose key is `location`, then `extra_field` if set, then `ordinal` if it is greater than 1.
    fn build_location_row(
        &self,
        location: &Location,
        extra_field: Option<&str>,
        ordinal: usize,
        item: impl Into<Item>,
    ) -> TableRow {
        let Location { ecosystem, normalized_name, version, source_file } = location;
        let ordinal = (ordinal > 1).then(|| ordinal.to_string());
        let mut key_fields = tinyvec::array_vec!([&str; 6] => ecosystem, normalized_name, version, source_file);
        key_fields.extend(extra_field.into_iter().chain(ordinal.as_deref()));
        self.build_row(&key_fields, item)
    }
}

/// Returns the runs of `history` that contain the observation at `observation_index`.
fn find_runs_in_history(history: &OutcomeHistory, observation_index: usize) -> impl Iterator<Item = &Run> {
    let run_ranges =
        history.get_run_ranges(observation_index).into_iter().flat_map(|ranges| ranges.ranges(history.runs.len()));
    run_ranges.flat_map(|run_range| &history.runs[run_range])
}

/// Returns `true` if `observations`, which share one location, are a cache entry. It is never part of current state.
fn is_cache_location(observations: &[IndexedObservation]) -> bool {
    observations.iter().all(|indexed| indexed.is_cached)
}

/// Returns the time at which an operator or an account removal retired the stream, unless it has reported since.
fn find_retirement_time(ledger: &Ledger) -> Option<Time> {
    let retired_at = ledger.overrides().retired_at.max(ledger.account_removed_at)?;
    let over_limit_times = ledger.excluded_chunks.values().filter_map(|chunk| match chunk {
        ExcludedChunk::OverLimit { ingested_at } => Some(*ingested_at),
        ExcludedChunk::Corrupt { .. } => None,
    });
    let has_reported_since =
        ledger.runs().map(|run| run.key.time).chain(over_limit_times).any(|time| time > retired_at);
    (!has_reported_since).then_some(retired_at)
}
