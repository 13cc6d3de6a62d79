//! Finds when a package was last absent from a scan, or resolved. Its return then raises an alert even if alerts were
//! not evaluated in between.

use itertools::Itertools;

use super::{IndexedObservation, StreamProjection, observing_runs::ObservingRuns};
use crate::{Time, run::Run, tables::Interruptions};

impl<'a> StreamProjection<'a> {
    /// `observations` belong to one package. For `is_steady`, see [`ObservingRuns::select_promoted_runs_if`].
    pub(super) fn find_interruptions(&self, observations: &[IndexedObservation<'a>], is_steady: bool) -> Interruptions {
        Interruptions {
            last_absent_at: self.find_last_absence(observations, is_steady),
            resolved_through: observations
                .iter()
                .filter_map(|IndexedObservation { observation, .. }| self.find_resolution(observation))
                .max(),
            last_download_at: self.find_last_download(observations),
        }
    }

    fn find_last_absence(&self, observations: &[IndexedObservation<'a>], is_steady: bool) -> Option<Time> {
        let evidence = ObservingRuns::from_observations(self.ledger, observations).select_promoted_runs_if(is_steady);
        self.find_last_run_without(observations, &evidence, |run_index| {
            self.stream.profile.is_recurring()
                || observations.iter().any(|IndexedObservation { observation, .. }| {
                    self.absence_checker.covers_location(run_index, &observation.location, evidence.last_run())
                })
        })
    }

    /// Returns the time of the last promoted run, between the first and the last run of `evidence`, that contains none
    /// of `observations` although `would_contain` is true for its index. A run that was in progress at the time of a
    /// change report with any of `observations` is ignored.
    pub(super) fn find_last_run_without(
        &self,
        observations: &[IndexedObservation<'a>],
        evidence: &ObservingRuns,
        would_contain: impl Fn(usize) -> bool,
    ) -> Option<Time> {
        let history = self.promoted_history?;
        let runs = history.runs();
        let start = runs.partition_point(|run| run.key.time <= evidence.first_run_at);
        let mut end = runs.partition_point(|run| run.key.time < evidence.last_run().key.time);
        if end <= start {
            return None;
        }
        let range_sets = observations.iter().filter_map(|indexed| history.get_run_ranges(indexed.index));
        let ranges = range_sets.flat_map(|ranges| ranges.ranges(runs.len())).collect_vec();
        let is_concurrent = |run: &Run| {
            self.find_change_reports_containing(observations).any(|report| run.is_in_progress_at(report.key.time))
        };
        while end > start {
            match ranges.iter().find(|range| range.contains(&(end - 1))) {
                Some(range) => end = range.start,
                None if would_contain(end - 1) && !is_concurrent(&runs[end - 1]) => {
                    return Some(runs[end - 1].key.time);
                }
                None => end -= 1,
            }
        }
        None
    }
}
