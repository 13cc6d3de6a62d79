//! Determines whether a package was present in a time window. The answer is "no" only if scans prove its absence.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::{IndexedObservation, StreamProjection, is_cache_location, observing_runs::ObservingRuns};
use crate::{PackageVersion, Qualifier, Time, run::Run};

/// Whether a package was present during a time window.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum WindowPresence {
    /// A run in the window observed the package, or it was downloaded in the window.
    Seen,
    /// No scan in the window observed the package, but no scan proves its absence.
    Maybe,
    No,
}

impl<'a> StreamProjection<'a> {
    pub fn contains_package(&self, package: PackageVersion<&str>, qualifier: &Qualifier) -> bool {
        !self.find_occurrences(package, qualifier).is_empty()
    }

    /// Determines whether `package` with `qualifier` was present at any time in `window`. Inert locations count only if
    /// the package has no others.
    pub fn compute_window_presence(
        &self,
        package: PackageVersion<&str>,
        qualifier: &Qualifier,
        window: &RangeInclusive<Time>,
    ) -> WindowPresence {
        let occurrences = self.find_occurrences(package, qualifier);
        let results = occurrences.iter().map(|occurrence| {
            (occurrence.path.is_inert(), self.compute_location_window_presence(&occurrence.observations, window))
        });
        results.min().map_or(WindowPresence::No, |(_, presence)| presence)
    }

    fn compute_location_window_presence(
        &self,
        observations: &[IndexedObservation<'a>],
        window: &RangeInclusive<Time>,
    ) -> WindowPresence {
        if !is_cache_location(observations) {
            return self.compute_entry_window_presence(observations, None, window);
        }
        let results = Self::group_cache_entries(observations).map(|entry| {
            // A download time after the first run with the entry is wrong, so the entry could be of any age.
            let first_run_at = ObservingRuns::from_observations(self.ledger, &entry).first_run_at;
            let downloaded_at = entry[0].observation.download_time().filter(|time| *time <= first_run_at);
            self.compute_entry_window_presence(&entry, downloaded_at, window)
        });
        results.min().unwrap_or(WindowPresence::No)
    }

    /// `observations` share one location. If they are a cache entry, `downloaded_at` is its download time, if known.
    fn compute_entry_window_presence(
        &self,
        observations: &[IndexedObservation<'a>],
        downloaded_at: Option<Time>,
        window: &RangeInclusive<Time>,
    ) -> WindowPresence {
        let observing_runs = observations.iter().flat_map(|indexed| self.find_runs_containing(indexed.index));
        let observing_runs = observing_runs.collect_vec();
        if observing_runs.iter().map(|run| run.key.time).chain(downloaded_at).any(|time| window.contains(&time)) {
            return WindowPresence::Seen;
        }
        let first_run_after =
            observing_runs.iter().filter(|run| run.key.time > *window.end()).min_by_key(|run| &run.key);
        match downloaded_at {
            Some(time) if time > *window.end() => return WindowPresence::No,
            // The entry was in the cache throughout the window, and an install from the cache leaves no new time.
            Some(_) if first_run_after.is_some() => return WindowPresence::Maybe,
            _ => {}
        }

        // The location was absent only if, on each side of the window, a covering run separates it from the nearest observation.
        let location = &observations[0].observation.location;
        let last_observing_run = ObservingRuns::from_observations(self.ledger, observations).last_run();
        let runs = self.promoted_runs().iter().enumerate();
        let covering_runs: Vec<&Run> = runs
            .filter(|&(run_index, _)| self.absence_checker.covers_location(run_index, location, last_observing_run))
            .map(|(_, run)| run)
            .collect();
        let last_run_before =
            observing_runs.iter().filter(|run| run.key.time < *window.start()).max_by_key(|run| &run.key);
        let is_absent_at_start = last_run_before.is_none_or(|observing_run| {
            covering_runs.iter().any(|run| run.is_later_than(observing_run) && run.key.time <= *window.start())
        });
        // A run without collectors may have been unable to read what a run with them found.
        let is_absent_at_end = first_run_after.is_none_or(|observing_run| {
            covering_runs.iter().any(|run| {
                (*window.end()..observing_run.key.time).contains(&run.key.time)
                    && (run.has_collectors() || !observing_run.has_collectors())
            })
        });
        if is_absent_at_start && is_absent_at_end { WindowPresence::No } else { WindowPresence::Maybe }
    }
}
