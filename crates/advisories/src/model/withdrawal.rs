//! Decides whether OSV's `withdrawn` or GitHub's `withdrawn_at` is in effect. Only a valid past time withdraws a
//! record.

use serde_json::Value;
use skep_shared::Time;

/// 1971-01-01. Serializers write an unset time as 0001-01-01 or 1970-01-01, in any time zone.
const MIN_WITHDRAWAL_SECOND: i64 = 365 * 24 * 3600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Withdrawal {
    Unset,
    /// The field is zero or unparsable.
    Invalid,
    /// The advisory matches until this future time.
    Scheduled(Time),
    Effective,
}

impl Withdrawal {
    /// Compares the value of the `field` with `now`.
    pub(crate) fn classify(field: Option<&Value>, now: Time) -> Self {
        let Some(value) = field.filter(|value| !value.is_null()) else { return Self::Unset };
        match value.as_str().and_then(|text| text.parse::<Time>().ok()) {
            Some(time) if time > now => Self::Scheduled(time),
            Some(Time(timestamp)) if timestamp.as_second() >= MIN_WITHDRAWAL_SECOND => Self::Effective,
            _ => Self::Invalid,
        }
    }

    pub fn scheduled_at(self) -> Option<Time> {
        if let Self::Scheduled(time) = self { Some(time) } else { None }
    }
}
