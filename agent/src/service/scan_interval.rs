//! Decides when the next scan is due. It uses the wall clock, so time that the machine spends asleep counts.

use jiff::{SignedDuration, Timestamp};

use crate::{
    profile::ScanProfile,
    scan_record::{ScanOutcome, ScanRecord},
};

/// Half the interval between cycles. A scan is due this much early, so that its time of day does not drift.
const SCHEDULE_TOLERANCE: SignedDuration = SignedDuration::from_mins(7);
const OVERDUE_GRACE_PERIOD: SignedDuration = SignedDuration::from_hours(1);

impl ScanRecord {
    /// Returns `true` if the next scan of `profile` should already have run.
    pub fn is_overdue(&self, profile: ScanProfile) -> bool {
        Timestamp::now().duration_since(self.finished_at) > self.scan_interval(profile) + OVERDUE_GRACE_PERIOD
    }

    /// Also returns `true` if `finished_at` is in the future, which means that the clock has since been corrected.
    pub(super) fn is_due(&self, profile: ScanProfile) -> bool {
        let age = Timestamp::now().duration_since(self.finished_at);
        age.is_negative() || age >= self.scan_interval(profile) - SCHEDULE_TOLERANCE
    }

    fn scan_interval(&self, profile: ScanProfile) -> SignedDuration {
        let hours = match (self.outcome, profile) {
            (ScanOutcome::Stopped | ScanOutcome::Failed, _) => 1,
            (ScanOutcome::Complete, ScanProfile::Project) => 24,
            (ScanOutcome::Complete, ScanProfile::Baseline) | (ScanOutcome::TimedOut, _) => 6,
        };
        SignedDuration::from_hours(hours)
    }
}
