//! Parses times and durations as users type them. A time with no zone is in UTC.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil, tz::TimeZone};
use skep_shared::Time;

const ONE_NANOSECOND: SignedDuration = SignedDuration::from_nanos(1);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TimeParseError {
    #[error("write it as 2027-01-02, 2027-01-02T15:04:05Z or '3 days ago'")]
    InvalidTime,
    #[error("write it as 2027-01-02, 2027-01-02T15:04:05Z or 30d")]
    InvalidFutureTime,
    #[error("write it as 90m, 36h or 7d")]
    InvalidDuration,
    #[error("write it as FROM..TO, such as 2026-09-08..2026-09-09")]
    InvalidWindow,
    #[error("the window ends before it starts")]
    EmptyWindow,
}

/// Parses an RFC 3339 time, a date or time with no zone, `now`, or a duration before now such as `3 days ago`.
pub fn parse_time(text: &str) -> Result<Time, TimeParseError> {
    let text = trim_utc_suffix(text);
    let parse_civil_time = || TimeZone::UTC.to_timestamp(text.parse().ok()?).ok();
    let parse_relative_time = || {
        let age = match text {
            "now" => SignedDuration::ZERO,
            _ => parse_duration(text.trim_end_matches(" ago")).ok()?,
        };
        Timestamp::now().checked_sub(age).ok()
    };
    let timestamp = text.parse().ok().or_else(parse_civil_time).or_else(parse_relative_time);
    timestamp.map(Time).ok_or(TimeParseError::InvalidTime)
}

/// Like [`parse_time`], but a time without seconds means the end of that minute. Listings show times to the minute, so
/// a run's time that is copied from one includes that run.
pub fn parse_as_of_time(text: &str) -> Result<Time, TimeParseError> {
    let time = parse_time(text)?;
    let text = trim_utc_suffix(text);
    let is_minute = text.len() == "2027-01-02 15:04".len() && text.parse::<civil::DateTime>().is_ok();
    Ok(if is_minute { time + (SignedDuration::from_mins(1) - ONE_NANOSECOND) } else { time })
}

/// Like [`parse_time`], but a duration without `ago` counts forward from now.
pub fn parse_future_time(text: &str) -> Result<Time, TimeParseError> {
    let text = text.trim();
    if !text.ends_with("ago")
        && let Ok(duration) = parse_duration(text.trim_start_matches("in "))
    {
        return Ok(Time(Timestamp::now()) + duration);
    }
    parse_time(text).map_err(|_| TimeParseError::InvalidFutureTime)
}

/// Parses `FROM..TO`, where either bound may be omitted. A date as `TO` means the end of that day.
pub fn parse_window(text: &str) -> Result<RangeInclusive<Time>, TimeParseError> {
    let (start_text, end_text) = text.split_once("..").ok_or(TimeParseError::InvalidWindow)?;
    let parse_bound = |text: &str, default| if text.is_empty() { Ok(Time(default)) } else { parse_time(text) };
    let start = parse_bound(start_text.trim(), Timestamp::MIN)?;
    let end_text = end_text.trim();
    let mut end = parse_bound(end_text, Timestamp::MAX)?;
    if end_text.len() == "2027-01-02".len() && end_text.parse::<civil::Date>().is_ok() {
        end = end + (SignedDuration::from_hours(24) - ONE_NANOSECOND);
    }
    if end < start { Err(TimeParseError::EmptyWindow) } else { Ok(start..=end) }
}

/// Returns a window's `bound`, or `None` if it was omitted.
pub fn to_finite_bound(bound: &Time) -> Option<Time> {
    let is_omitted = [Time(Timestamp::MIN), Time(Timestamp::MAX)].contains(bound);
    (!is_omitted).then_some(*bound)
}

/// Parses a duration that is not negative, such as `90m`, `36h` or `7 days`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<SignedDuration, TimeParseError> {
    let duration = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration.ok().filter(|duration| !duration.is_negative()).ok_or(TimeParseError::InvalidDuration)
}

fn trim_utc_suffix(text: &str) -> &str {
    text.trim().trim_end_matches(" UTC")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_without_a_zone_is_in_utc() {
        for text in ["2027-01-02", "2027-01-02 00:00", "2027-01-02 00:00 UTC", "2027-01-02T01:00:00+01:00"] {
            assert_eq!(parse_time(text), Ok("2027-01-02T00:00:00Z".parse().unwrap()), "{text}");
        }
    }

    #[test]
    fn as_of_minute_includes_runs_within_that_minute() {
        let run_time: Time = "2027-01-02T15:04:59.5Z".parse().unwrap();
        assert!(parse_as_of_time(&run_time.format_to_minute()).unwrap() >= run_time);
        assert!(parse_as_of_time("2027-01-02 15:03").unwrap() < run_time);
        assert_eq!(parse_as_of_time("2027-01-02T15:04:00Z"), parse_time("2027-01-02 15:04"));
    }

    #[test]
    fn ambiguous_date_is_rejected() {
        assert_eq!(parse_time("01/02/2027"), Err(TimeParseError::InvalidTime));
    }

    #[test]
    fn day_is_24_hours() {
        assert_eq!(parse_duration("2 days"), Ok(SignedDuration::from_hours(48)));
    }

    #[test]
    fn window_that_ends_on_a_date_includes_that_day() {
        let window = parse_window("2027-01-02..2027-01-02").unwrap();
        assert!(window.contains(&"2027-01-02T23:59:59.9Z".parse().unwrap()));
        assert!(!window.contains(&"2027-01-03T00:00:00Z".parse().unwrap()));
        assert_eq!(parse_window("2027-01-03..2027-01-02"), Err(TimeParseError::EmptyWindow));
    }
}
