//! What the agent sends about its change checks: the status of a change report, and the periods that were checked.

use std::{collections::BTreeSet, ops::RangeInclusive};

use itertools::Itertools;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::{Text, Time};

/// The `status` in the summary of a change report. It is not `complete`, so no receiver promotes the run.
pub const CHANGE_REPORT_STATUS: &str = "change_report";

/// The `change_checks` field of a scope record. It is absent if the sender runs no change checks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangeChecks {
    pub ecosystems: BTreeSet<Text>,
    /// Oldest first. A period that is still open is repeated in the next scope record, with a later `until`.
    pub periods: Vec<CheckedPeriod>,
}

/// A period in which the agent checked for changes every minute while the machine was awake.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckedPeriod {
    pub from: Time,
    pub until: Time,
}

impl CheckedPeriod {
    /// Returns the union of `periods` as disjoint periods, oldest first. A period that ends before it starts is omitted.
    pub fn merge(periods: impl Iterator<Item = Self>) -> impl Iterator<Item = Self> {
        let valid_periods = periods.filter(|period| period.from <= period.until);
        valid_periods.sorted_by_key(|period| period.from).coalesce(|earlier, later| {
            if later.from <= earlier.until {
                Ok(Self { from: earlier.from, until: earlier.until.max(later.until) })
            } else {
                Err((earlier, later))
            }
        })
    }

    /// Returns the parts of this period that are before and after `other`.
    pub fn subtract(self, other: Self) -> impl Iterator<Item = Self> {
        let resolution = SignedDuration::from_nanos(1);
        let before = Self { until: self.until.min(other.from + -resolution), ..self };
        let after = Self { from: self.from.max(other.until + resolution), ..self };
        [before, after].into_iter().filter(|period| period.from <= period.until)
    }

    pub fn contains(&self, window: &RangeInclusive<Time>) -> bool {
        self.from <= *window.start() && *window.end() <= self.until
    }
}
