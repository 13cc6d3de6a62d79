//! The timestamp type. It is formatted at a fixed width, so that text order equals time order.

use std::{fmt, ops, str::FromStr};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

/// An instant, to the nanosecond. It prints as `2027-01-02T07:20:07.632023910Z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub Timestamp);

impl Time {
    /// Formats the time for display, in UTC: `2027-01-02 07:20`.
    pub fn format_to_minute(self) -> String {
        self.0.strftime("%F %R").to_string()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.9}", self.0)
    }
}

impl FromStr for Time {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl ops::Add<SignedDuration> for Time {
    type Output = Self;

    /// Saturates at the minimum and maximum timestamps, because a scanner's clock can report any value.
    fn add(self, duration: SignedDuration) -> Self {
        let bound = if duration.is_negative() { Timestamp::MIN } else { Timestamp::MAX };
        Self(self.0.checked_add(duration).unwrap_or(bound))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            (self.0.as_second(), self.0.subsec_nanosecond()).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Timestamp::deserialize(deserializer).map(Self)
        } else {
            let (second, nanosecond) = Deserialize::deserialize(deserializer)?;
            Timestamp::new(second, nanosecond).map(Self).map_err(D::Error::custom)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_formatted_at_fixed_width_in_utc() {
        let printed = |text: &str| text.parse::<Time>().unwrap().to_string();
        assert_eq!(printed("2027-01-02T07:20:07Z"), "2027-01-02T07:20:07.000000000Z");
        assert_eq!(printed("2027-01-02T09:20:07.5+02:00"), "2027-01-02T07:20:07.500000000Z");
    }
}
