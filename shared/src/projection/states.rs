//! Computes the state of a location, which is the first matching rule in `docs/state-model.md`.

use super::{
    IndexedObservation, StreamProjection, absence::REMOVAL_RUN_COUNT, is_cache_location, observing_runs::ObservingRuns,
};
use crate::{State, Time, decision::ResolvedPackage, record::Observation};

impl<'a> StreamProjection<'a> {
    /// Computes the state of `observations`, which share one location.
    pub(super) fn compute_state(&self, observations: &[IndexedObservation<'a>]) -> State {
        let is_recurring = self.stream.profile.is_recurring();
        let is_in_newest_run = self.is_in_newest_snapshot(observations);
        let is_current = is_in_newest_run && self.retired_at.is_none();
        if is_current && !is_cache_location(observations) {
            return State::Present;
        }
        if observations.iter().all(|&indexed| self.is_resolved(indexed, observations)) {
            return State::Resolved;
        }
        if is_current {
            return State::Sighted;
        }
        let last_observing_run = ObservingRuns::from_observations(self.ledger, observations).last_run();
        let has_later_run =
            is_recurring && self.promoted_runs().last().is_some_and(|run| run.is_later_than(last_observing_run));
        let covering_run_count =
            self.absence_checker.count_covering_runs_after(last_observing_run, &observations[0].observation.location);
        if covering_run_count == REMOVAL_RUN_COUNT {
            State::Removed
        } else if covering_run_count > 0 || is_in_newest_run || has_later_run {
            State::Unconfirmed
        } else {
            State::Sighted
        }
    }

    /// Checks `indexed`, which is one of `location_observations`. A resolution is compared with ingest times rather than
    /// run times, because a machine's clock can be slow.
    fn is_resolved(&self, indexed: IndexedObservation<'a>, location_observations: &[IndexedObservation<'a>]) -> bool {
        let Some(resolved_through) = self.find_resolution(indexed.observation) else { return false };
        let mut cache_entries = Self::group_cache_entries(location_observations);
        match cache_entries.find(|entry| entry.iter().any(|other| other.index == indexed.index)) {
            Some(entry) => self.is_download_resolved(&entry, resolved_through),
            None => self.find_last_ingest_time(indexed.index) <= resolved_through,
        }
    }

    /// Returns the ingest time up to which operators have resolved `observation`.
    pub(super) fn find_resolution(&self, observation: &Observation) -> Option<Time> {
        let resolutions = &self.ledger.overrides().resolved_packages;
        if resolutions.is_empty() {
            return None;
        }
        let lower_bound = ResolvedPackage {
            package: observation.location.package().into_owned(),
            requested_spec: None,
            qualifier: None,
        };
        let package_resolutions =
            resolutions.range(&lower_bound..).take_while(|(resolved, _)| resolved.package == lower_bound.package);
        package_resolutions
            .filter(|(resolved, _)| resolved.covers_observation(observation))
            .map(|(_, &resolved_through)| resolved_through)
            .max()
    }

    /// Returns the latest ingest time of any run that contains the observation at `observation_index`.
    fn find_last_ingest_time(&self, observation_index: usize) -> Time {
        self.find_runs_containing(observation_index).map(|run| run.ingested_at).max().unwrap_or_default()
    }
}
