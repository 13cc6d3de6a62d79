//! The intervals in which a stream has no complete scan: between its complete runs, and where its agent dropped scans.

use itertools::Itertools;

use super::StreamProjection;
use crate::{
    Time,
    run::Run,
    tables::{CompleteRunTimes, DroppedScanInterval},
};

/// The number of complete runs whose times a stream status stores: four days of `baseline` scans.
const MAX_RECENT_TIMES: usize = 16;
const MAX_DROP_INTERVALS: usize = 8;

impl<'a> StreamProjection<'a> {
    /// Returns the promoted runs that are not truncated and not unexpectedly empty, oldest first.
    pub fn complete_runs(&self) -> impl DoubleEndedIterator<Item = &'a Run> {
        let accepts_empty = self.ledger.overrides().accepts_empty;
        let runs = self.promoted_runs().iter().enumerate().filter(move |&(index, run)| {
            !self.absence_checker.is_truncated(index)
                && (run.ingested_package_count > 0 || accepts_empty || run.coverage.scope.is_some())
        });
        runs.map(|(_, run)| run)
    }

    pub(super) fn summarize_complete_runs(&self) -> CompleteRunTimes {
        let seconds = || self.complete_runs().map(|run| run.key.time.0.as_second());
        CompleteRunTimes {
            recent_seconds: seconds().rev().take(MAX_RECENT_TIMES).collect(),
            max_gap_seconds: seconds()
                .tuple_windows()
                .map(|(earlier, later)| later - earlier)
                .max()
                .unwrap_or_default(),
        }
    }
}

/// Finds the intervals in which the `scans_lost` counter of a stream's runs, `newest_first`, increased.
///
/// The agent drops its oldest unsent scans. A dropped scan is therefore later than every run that was ingested before
/// the counter increased, and earlier than the run that reports the increase.
pub(super) fn find_dropped_scans(newest_first: &[&Run]) -> Vec<DroppedScanInterval> {
    let counters = newest_first
        .iter()
        .rev()
        .filter_map(|run| Some((run.key.time, run.coverage.scope.as_ref()?.dropped_scan_count)));
    let mut previous: Option<(Time, u64)> = None;
    let mut intervals: Vec<DroppedScanInterval> = Vec::new();
    for (until, count) in counters {
        let (previous_time, previous_count) = previous.replace((until, count)).unwrap_or((until, 0));
        // A counter that decreases was reset, when the agent lost its state.
        if count == 0 || count == previous_count {
            continue;
        }
        let last_delivered = newest_first.iter().find(|run| run.ingested_at <= previous_time);
        let from = last_delivered.map_or(previous_time, |run| run.key.time.min(previous_time));
        match intervals.last_mut() {
            Some(last) if from <= last.until => *last = DroppedScanInterval { from: from.min(last.from), until },
            _ => intervals.push(DroppedScanInterval { from, until }),
        }
    }
    // Merge the oldest intervals into one that contains them all.
    if let Some(excess) = intervals.len().checked_sub(MAX_DROP_INTERVALS) {
        intervals[excess].from = intervals[0].from;
        intervals.drain(..excess);
    }
    intervals
}
