//! Determines whether a stream has had a complete scan recently. A stale stream is not evidence that a machine is
//! clear.

use jiff::SignedDuration;

use super::status::StreamStatusItem;
use crate::{Profile, Time};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Freshness {
    /// The stream has had a complete run within its TTL.
    Fresh,
    Stale,
    /// The machine is expected to report, and never has.
    NeverSeen,
    /// The stream's items are being written, their writer was interrupted, or they have an older projection version.
    /// The stream provides no coverage meanwhile.
    Updating,
    /// The profile runs on demand, so the stream never becomes stale and provides no coverage.
    OnDemand,
    /// The stream was retired, and has not reported since.
    Retired,
}

/// How long a complete run keeps a stream of each recurring profile fresh.
#[derive(Clone, Copy, Debug)]
pub struct ProfileTtls {
    pub baseline: SignedDuration,
    pub project: SignedDuration,
}

impl Default for ProfileTtls {
    fn default() -> Self {
        Self { baseline: SignedDuration::from_hours(24), project: SignedDuration::from_hours(72) }
    }
}

impl ProfileTtls {
    /// Returns `None` if `profile` is not recurring.
    pub fn get_ttl(&self, profile: &Profile) -> Option<SignedDuration> {
        match &**profile {
            Profile::BASELINE => Some(self.baseline),
            Profile::PROJECT => Some(self.project),
            _ => None,
        }
    }

    pub fn compute_freshness(
        &self,
        profile: &Profile,
        StreamStatusItem { status, writer }: &StreamStatusItem,
        now: Time,
    ) -> Freshness {
        let is_updating = writer.is_updating();
        let ttl = self.get_ttl(profile);
        let is_stale = ttl.is_some_and(|ttl| status.last_complete_run.as_ref().is_none_or(|run| run.time + ttl < now));
        if status.retired_at.is_some() && !is_updating {
            Freshness::Retired
        } else if is_stale {
            Freshness::Stale
        } else if is_updating {
            Freshness::Updating
        } else if ttl.is_some() {
            Freshness::Fresh
        } else {
            Freshness::OnDemand
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixture::at_hour,
        run::RunKey,
        tables::{PROJECTION_VERSION, StreamStatus, WriterState},
    };

    /// Returns an up-to-date status whose last complete run was at hour 0.
    fn create_item(retired_at: Option<Time>) -> StreamStatusItem {
        let run_key = RunKey { time: at_hour(0), reported_time: at_hour(0), run_id: "run-0".into() };
        let status = StreamStatus { last_complete_run: Some(run_key), retired_at, ..StreamStatus::default() };
        let writer = WriterState {
            ledger_version: "1".into(),
            projection_version: PROJECTION_VERSION,
            ..WriterState::default()
        };
        StreamStatusItem { status: status.into(), writer }
    }

    fn compute_at_hour(hour: i64, profile: &str, item: &StreamStatusItem) -> Freshness {
        ProfileTtls::default().compute_freshness(&profile.into(), item, at_hour(hour))
    }

    #[test]
    fn stream_is_fresh_until_the_ttl_of_its_profile_has_passed() {
        for (profile, ttl_hours) in [("baseline", 24), ("project", 72)] {
            assert_eq!(compute_at_hour(ttl_hours, profile, &create_item(None)), Freshness::Fresh);
            assert_eq!(compute_at_hour(ttl_hours + 1, profile, &create_item(None)), Freshness::Stale);
        }
    }

    #[test]
    fn stream_without_complete_run_is_stale() {
        assert_eq!(compute_at_hour(0, "baseline", &StreamStatusItem::default()), Freshness::Stale);
    }

    #[test]
    fn non_recurring_profile_is_on_demand() {
        for profile in ["deep", "custom"] {
            assert_eq!(compute_at_hour(1000, profile, &create_item(None)), Freshness::OnDemand);
        }
    }

    #[test]
    fn dirty_stream_is_updating_unless_it_is_stale() {
        let item = create_item(None).to_dirty();
        assert_eq!(compute_at_hour(1, "baseline", &item), Freshness::Updating);
        assert_eq!(compute_at_hour(25, "baseline", &item), Freshness::Stale);
    }

    #[test]
    fn stream_with_older_projection_version_is_updating() {
        let mut item = create_item(None);
        item.writer.projection_version -= 1;
        assert_eq!(compute_at_hour(1, "baseline", &item), Freshness::Updating);
    }

    #[test]
    fn retired_stream_does_not_become_stale() {
        assert_eq!(compute_at_hour(1000, "baseline", &create_item(Some(at_hour(1)))), Freshness::Retired);
    }
}
