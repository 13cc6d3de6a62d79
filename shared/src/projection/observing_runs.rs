//! Computes when observations were first and last seen.
//!
//! A time that would change with every run is not stored in an item. The item stores the outcome instead, and readers
//! get the time of that outcome's newest run from the stream status.

use strum::VariantArray;

use super::IndexedObservation;
use crate::{
    Outcome, Time,
    ledger::Ledger,
    run::{Run, RunKey},
    tables::SeenTimes,
};

/// A summary of the runs that contain any of a set of observations.
pub(super) struct ObservingRuns<'a> {
    pub first_run_at: Time,
    first_download_at: Option<Time>,
    /// Indexed by outcome.
    last_by_outcome: [Option<LastRun<'a>>; Outcome::VARIANTS.len()],
}

/// The last run of one outcome that contains any of the observations.
#[derive(Clone, Copy)]
struct LastRun<'a> {
    run: &'a Run,
    /// `run` is the newest run of its outcome.
    is_newest: bool,
}

impl<'a> ObservingRuns<'a> {
    /// `observations` must not be empty, and at least one run must contain one of them.
    pub fn from_observations(ledger: &'a Ledger, observations: &[IndexedObservation]) -> Self {
        let mut evidence = Self {
            first_run_at: Time(jiff::Timestamp::MAX),
            first_download_at: observations.iter().filter_map(|indexed| indexed.observation.download_time()).min(),
            last_by_outcome: [None; _],
        };
        for (&outcome, history) in ledger.outcome_histories() {
            let runs = history.runs();
            let range_sets = observations.iter().filter_map(|indexed| history.get_run_ranges(indexed.index));
            let run_ranges = range_sets.flat_map(|ranges| ranges.ranges(runs.len()));
            if let Some(bounds) = run_ranges.reduce(|left, right| left.start.min(right.start)..left.end.max(right.end))
            {
                evidence.first_run_at = evidence.first_run_at.min(runs[bounds.start].key.time);
                evidence.last_by_outcome[outcome as usize] =
                    Some(LastRun { run: &runs[bounds.end - 1], is_newest: bounds.end == runs.len() });
            }
        }
        evidence
    }

    /// If `is_steady` is set and the newest promoted run observed the item, ignores all other outcomes. An item is
    /// steady if it is present or remains in a cache. It is then not rewritten whenever a timed-out run or a change
    /// report includes or omits it.
    pub fn select_promoted_runs_if(mut self, is_steady: bool) -> Self {
        let promoted = self.last_by_outcome[Outcome::Promoted as usize];
        if is_steady && promoted.is_some_and(|last| last.is_newest) {
            self.last_by_outcome = [None; _];
            self.last_by_outcome[Outcome::Promoted as usize] = promoted;
        }
        self
    }

    pub fn last_run(&self) -> &'a Run {
        self.last_by_outcome
            .iter()
            .flatten()
            .map(|last| last.run)
            .max_by_key(|run| &run.key)
            .expect("every projected observation is in at least one run")
    }

    /// Returns the last observing run among the outcomes whose newest run has none of the observations. The result does
    /// not change when a run repeats the newest one.
    pub fn last_superseded_run(&self) -> Option<&'a RunKey> {
        self.last_by_outcome.iter().flatten().filter(|last| !last.is_newest).map(|last| &last.run.key).max()
    }

    pub fn to_seen_times(&self) -> SeenTimes {
        let is_seen_by = |outcome: &Outcome| self.last_by_outcome[*outcome as usize].is_some_and(|last| last.is_newest);
        SeenTimes {
            first_seen: self.first_download_at.map_or(self.first_run_at, |time| time.min(self.first_run_at)),
            seen_by_outcomes: Outcome::VARIANTS.iter().copied().filter(is_seen_by).collect(),
            last_seen: self.last_superseded_run().map(|run| run.time),
        }
    }
}
