//! The `inventory_history` table: one span for each maximal range of consecutive promoted runs that contain a location.

use std::ops::Range;

use itertools::Itertools;

use super::{IndexedObservation, LocationEntry, StreamProjection, is_cache_location};
use crate::{
    Qualifier, Text,
    tables::{HistoryItem, LastSeenMode, TableRow},
};

impl<'a> StreamProjection<'a> {
    pub(super) fn project_history_rows(&self) -> impl Iterator<Item = TableRow> {
        self.locations.iter().flat_map(move |entry| {
            let location = self.location(entry);
            // Two runs can have the same time, so two spans of one location can have the same `first_seen`.
            let mut previous_first_seen = None;
            let mut ordinal = 0;
            self.compute_location_run_ranges(entry).map(move |run_range| {
                let span = self.build_history_item(self.observations_at(entry), run_range);
                ordinal =
                    if previous_first_seen.replace(span.first_seen) == Some(span.first_seen) { ordinal + 1 } else { 1 };
                self.build_location_row(location, Some(&span.first_seen.to_string()), ordinal, span)
            })
        })
    }

    /// Returns the spans of the packages that have no version, separately for each requested spec.
    pub fn project_history_by_requested_spec(&self) -> Vec<(Text, HistoryItem)> {
        let mut spans = Vec::new();
        for entry in self.locations.iter().filter(|entry| self.location(entry).version.is_empty()) {
            for (spec, observations) in Self::group_by_requested_spec(self.observations_at(entry)) {
                let run_ranges = self.compute_run_ranges(&observations);
                spans.extend(
                    run_ranges.map(|run_range| (spec.into(), self.build_history_item(&observations, run_range))),
                );
            }
        }
        spans
    }

    /// `run_range` is a range of promoted runs that contain any of `observations`, which share one location.
    fn build_history_item(&self, observations: &[IndexedObservation<'a>], run_range: Range<usize>) -> HistoryItem {
        let runs = self.promoted_runs();
        let location = &observations[0].observation.location;
        let last_record =
            self.filter_promoted_packages(observations).find(|(_, ranges)| ranges.contains(run_range.end - 1));
        let ended_at = runs.get(run_range.end).map(|run| run.key.time);
        let can_be_current = self.stream.profile.is_recurring() && !is_cache_location(observations);
        HistoryItem {
            location: location.clone(),
            qualifier: last_record.map(|(package, _)| Qualifier::from_package(location, package)).unwrap_or_default(),
            first_seen: runs[run_range.start].key.time,
            last_seen: (ended_at.is_some() || self.last_seen_mode == LastSeenMode::On)
                .then(|| runs[run_range.end - 1].key.time),
            ended_at,
            is_present: can_be_current.then_some(ended_at.is_none() && self.retired_at.is_none()),
        }
    }

    /// Returns the maximal ranges of promoted runs that contain a package record of `entry`, oldest first.
    pub(super) fn compute_location_run_ranges(
        &self,
        entry: &LocationEntry,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        self.compute_run_ranges(self.observations_at(entry))
    }

    pub(super) fn compute_run_ranges(
        &self,
        observations: &[IndexedObservation<'a>],
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let run_count = self.promoted_runs().len();
        let record_ranges =
            self.filter_promoted_packages(observations).flat_map(|(_, ranges)| ranges.ranges(run_count));
        record_ranges.sorted_by_key(|run_range| run_range.start).coalesce(|left, right| {
            if right.start <= left.end { Ok(left.start..left.end.max(right.end)) } else { Err((left, right)) }
        })
    }
}
