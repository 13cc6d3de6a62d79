//! Records the periods in which each stream was checked without a break.
//!
//! Two checks are in one period if little time passed between them *while the machine was awake*. Sleep therefore does
//! not end a period. A restart does, because nothing shows how long the machine ran after the last check.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use nix::time::ClockId;
use serde::{Deserialize, Serialize};
use skep_shared::{Time, record::CheckedPeriod};

use super::store::StreamKey;

/// The longest time awake between two checks of one period.
const MAX_CHECK_INTERVAL: Duration = Duration::from_mins(3);

/// After this long awake with no check, the checks count as stopped.
const STOPPED_THRESHOLD: Duration = Duration::from_mins(10);

/// Each scope record repeats this many, so that a scan which is lost loses no period.
const MAX_PERIODS: usize = 16;

/// A clock that starts at boot, and stops during sleep.
#[cfg(target_os = "macos")]
const AWAKE_CLOCK: ClockId = ClockId::from_raw(nix::libc::CLOCK_UPTIME_RAW);
#[cfg(not(target_os = "macos"))]
const AWAKE_CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckTime {
    pub time: Time,
    /// How long the machine has been awake since it started.
    awake_time: Duration,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CheckHistory {
    /// When the first scan stored a watch list. Until the first check, the checks are assumed to be scheduled.
    enabled_at: Option<CheckTime>,
    pub last_check: Option<CheckTime>,
    /// The error of the last check, if it failed.
    pub last_failure: Option<String>,
    /// A change report is in the spool, so the next check must try to upload it.
    pub has_unsent_report: bool,
    streams: BTreeMap<StreamKey, StreamHistory>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct StreamHistory {
    /// Oldest first.
    periods: Vec<CheckedPeriod>,
    /// The end of the last period, unless a check has failed since.
    open_period_end: Option<CheckTime>,
    has_failed: bool,
}

impl CheckTime {
    pub fn now() -> Self {
        Self { time: Time(Timestamp::now()), awake_time: AWAKE_CLOCK.now().map_or(Duration::ZERO, Duration::from) }
    }

    /// Returns `None` if the machine has restarted since `earlier`, or its clock has gone back.
    fn measure_awake_time_since(self, earlier: Self) -> Option<Duration> {
        self.awake_time.checked_sub(earlier.awake_time).filter(|_| self.time >= earlier.time)
    }
}

impl CheckHistory {
    pub fn mark_enabled(&mut self, now: CheckTime) {
        self.enabled_at.get_or_insert(now);
    }

    /// Returns `true` if a check has run recently, or the first one is not overdue yet.
    pub fn is_running(&self, now: CheckTime) -> bool {
        self.last_check.or(self.enabled_at).is_some_and(|last_check| {
            now.measure_awake_time_since(last_check).unwrap_or(now.awake_time) <= STOPPED_THRESHOLD
        })
    }

    /// Records a check of `stream` that started at `now` and read every change.
    pub fn record_success(&mut self, stream: StreamKey, now: CheckTime) {
        let history = self.streams.entry(stream).or_default();
        history.has_failed = false;
        let interval = history.open_period_end.replace(now).and_then(|end| now.measure_awake_time_since(end));
        match history.periods.last_mut() {
            Some(period) if interval.is_some_and(|interval| interval <= MAX_CHECK_INTERVAL) => period.until = now.time,
            _ => history.periods.push(CheckedPeriod { from: now.time, until: now.time }),
        }
        history.periods.drain(..history.periods.len().saturating_sub(MAX_PERIODS));
    }

    /// Records a check of `stream` that may have missed a change.
    pub fn record_failure(&mut self, stream: StreamKey) {
        let history = self.streams.entry(stream).or_default();
        history.open_period_end = None;
        history.has_failed = true;
    }

    /// Returns `None` if `stream` is not being checked.
    pub fn list_periods(&self, stream: StreamKey, now: CheckTime) -> Option<Vec<CheckedPeriod>> {
        let history = self.streams.get(&stream);
        let is_checked = self.is_running(now) && history.is_none_or(|history| !history.has_failed);
        is_checked.then(|| history.map(|history| history.periods.clone()).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::ScanProfile;

    const STREAM: StreamKey = StreamKey { uid: 501, profile: ScanProfile::Project };

    fn create_time(wall_minutes: i64, awake_minutes: u64) -> CheckTime {
        let time = Time(Timestamp::from_second(wall_minutes * 60).unwrap());
        CheckTime { time, awake_time: Duration::from_mins(awake_minutes) }
    }

    /// Returns the periods, in minutes, after successful checks at pairs of wall time and awake time.
    fn compute_periods(checks: &[(i64, u64)]) -> Vec<(i64, i64)> {
        let mut history = CheckHistory::default();
        for &(wall_minutes, awake_minutes) in checks {
            history.record_success(STREAM, create_time(wall_minutes, awake_minutes));
        }
        let periods = history.streams[&STREAM].periods.iter();
        periods.map(|period| (period.from.0.as_second() / 60, period.until.0.as_second() / 60)).collect()
    }

    #[test]
    fn sleep_does_not_end_a_period() {
        assert_eq!(compute_periods(&[(0, 10), (1, 11), (600, 12)]), [(0, 600)]);
    }

    #[test]
    fn time_awake_without_a_check_ends_a_period() {
        assert_eq!(compute_periods(&[(0, 10), (1, 11), (5, 15), (6, 16)]), [(0, 1), (5, 6)]);
    }

    #[test]
    fn restart_and_clock_correction_end_a_period() {
        assert_eq!(compute_periods(&[(0, 10), (2, 1)]), [(0, 0), (2, 2)]);
        assert_eq!(compute_periods(&[(60, 10), (1, 11)]), [(60, 60), (1, 1)]);
    }

    #[test]
    fn failed_check_ends_a_period() {
        let mut history = CheckHistory::default();
        history.record_success(STREAM, create_time(0, 0));
        history.record_failure(STREAM);
        history.record_success(STREAM, create_time(2, 2));
        assert_eq!(history.streams[&STREAM].periods.len(), 2);
    }

    #[test]
    fn checks_that_never_start_are_not_claimed() {
        let mut history = CheckHistory::default();
        history.mark_enabled(create_time(0, 0));
        assert_eq!(history.list_periods(STREAM, create_time(1, 1)), Some(Vec::new()));
        assert_eq!(history.list_periods(STREAM, create_time(60, 60)), None);
    }
}
