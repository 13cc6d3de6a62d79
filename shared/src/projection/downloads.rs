//! Determines when cache entries were downloaded.
//!
//! An entry stays in its cache long after its download, so another scan that contains it is not new evidence. A new
//! download is a new `download_time`. For an entry without one, it is a change report that contains the entry, or the
//! entry's return after an eviction.

use std::collections::BTreeMap;

use super::{IndexedObservation, StreamProjection, observing_runs::ObservingRuns};
use crate::{Time, run::Run};

impl<'a> StreamProjection<'a> {
    /// Groups the cached ones of `observations` by location and `download_time`.
    pub(super) fn group_cache_entries(
        observations: &[IndexedObservation<'a>],
    ) -> impl Iterator<Item = Vec<IndexedObservation<'a>>> + use<'a> {
        let mut entries: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &indexed in observations.iter().filter(|indexed| indexed.is_cached) {
            let observation = indexed.observation;
            entries.entry((&observation.location, observation.download_time())).or_default().push(indexed);
        }
        entries.into_values()
    }

    /// Returns the latest known download of any cache entry in `observations`. A `download_time` after the first
    /// run with its entry is replaced by the time of that run.
    pub(super) fn find_last_download(&self, observations: &[IndexedObservation<'a>]) -> Option<Time> {
        let find_download = |entry: Vec<IndexedObservation<'a>>| {
            if let Some(download_time) = entry[0].observation.download_time() {
                return Some(download_time.min(ObservingRuns::from_observations(self.ledger, &entry).first_run_at));
            }
            let returned_at = self
                .find_last_eviction(&entry)
                .and_then(|evicted_at| self.list_runs_after(&entry, Some(evicted_at)).map(|run| run.key.time).min());
            self.find_change_reports_containing(&entry).map(|report| report.key.time).chain(returned_at).max()
        };
        Self::group_cache_entries(observations).filter_map(find_download).max()
    }

    /// Returns `true` if a resolution of the evidence that was ingested up to `resolved_through` covers every download
    /// of the cache `entry`.
    pub(super) fn is_download_resolved(&self, entry: &[IndexedObservation<'a>], resolved_through: Time) -> bool {
        let was_ingested = |run: &Run| run.ingested_at <= resolved_through;
        match entry[0].observation.download_time() {
            // Both times are from the machine's clock, so the download preceded the resolution.
            Some(download_time) => {
                self.ledger.runs().any(|run| was_ingested(run) && !run.is_void && download_time <= run.key.time)
                    || self.list_runs_after(entry, None).any(was_ingested)
            }
            None => {
                self.list_runs_after(entry, self.find_last_eviction(entry)).any(was_ingested)
                    && self.find_change_reports_containing(entry).all(was_ingested)
            }
        }
    }

    /// Lists the runs that contain `entry` and, if `time` is set, are later than it.
    fn list_runs_after(&self, entry: &[IndexedObservation<'a>], time: Option<Time>) -> impl Iterator<Item = &'a Run> {
        let runs = entry.iter().flat_map(|indexed| self.find_runs_containing(indexed.index));
        runs.filter(move |run| Some(run.key.time) > time)
    }

    /// Returns the time of the last promoted run, between the first and the last evidence of `entry`, that covered it
    /// and did not find it.
    fn find_last_eviction(&self, entry: &[IndexedObservation<'a>]) -> Option<Time> {
        let evidence = ObservingRuns::from_observations(self.ledger, entry);
        let location = &entry[0].observation.location;
        let needs_collectors = || self.list_runs_after(entry, None).any(Run::has_collectors);
        self.find_last_run_without(entry, &evidence, |run_index| {
            self.absence_checker.covers_location(run_index, location, evidence.last_run())
                && (self.promoted_runs()[run_index].has_collectors() || !needs_collectors())
        })
    }
}
