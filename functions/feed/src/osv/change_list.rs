//! Parses `modified_id.csv`, and compares the modification times in it. Times are Unix milliseconds.

use jiff::Timestamp;
use skep_shared::{Text, Time};

/// The last modification time of each record in one directory.
pub struct OsvChangeList {
    pub records: Vec<ListedRecord>,
    pub etag: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListedRecord {
    pub id: Text,
    pub modified_at_ms: i64,
}

/// Parses `modified_id.csv`. An id may contain any character.
///
/// Returns `None` if a row does not start with a time and a comma, or if the file ends directly after that comma.
pub fn parse_change_list(csv: &[u8]) -> Option<Vec<ListedRecord>> {
    let mut records = Vec::new();
    for row in csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(csv).byte_records() {
        let row = row.ok()?;
        let cells: Vec<_> = row.iter().map(String::from_utf8_lossy).collect();
        match &cells[..] {
            [only_cell] if only_cell.trim().is_empty() => {}
            [time_cell, id_cells @ ..] if !id_cells.is_empty() => {
                let Time(modified_at) = time_cell.trim().parse().ok()?;
                let id = id_cells.join(",");
                if !id.is_empty() {
                    records.push(ListedRecord { id: id.into(), modified_at_ms: modified_at.as_millisecond() });
                }
            }
            _ => return None,
        }
    }
    if csv.ends_with(b"Z,") { None } else { Some(records) }
}

/// Returns the latest of `times_ms` that is not after `now`. A future time would make a stopped mirror look current.
pub fn find_latest_time(times_ms: impl Iterator<Item = i64>, Time(now): Time) -> Option<Time> {
    let latest_ms = times_ms.filter(|&time_ms| time_ms <= now.as_millisecond()).max()?;
    Timestamp::from_millisecond(latest_ms).ok().map(Time)
}

/// Returns `true` if `time_ms` is certainly after `other_ms`. A time on an exact second may have lost its fraction.
pub fn is_later(time_ms: i64, other_ms: i64) -> bool {
    let latest_possible_ms = if other_ms % 1000 == 0 { other_ms + 999 } else { other_ms };
    time_ms > latest_possible_ms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn change_list_accepts_any_id() {
        let cells = ["BREW-c++@1-CVE-1", "a b/é", "a,b", r#""a,""b""""#, "", "../x"];
        let csv: String = cells.map(|cell| format!("1970-01-01T00:00:01Z,{cell}\r\n")).concat();
        let expected = ["BREW-c++@1-CVE-1", "a b/é", "a,b", r#"a,"b""#, "../x"]
            .map(|id| ListedRecord { id: id.into(), modified_at_ms: 1000 });
        assert_eq!(parse_change_list(csv.as_bytes()).unwrap(), expected);
    }

    #[test]
    fn error_page_or_truncated_change_list_is_rejected() {
        for invalid in
            ["access_denied", "<Error>a,b</Error>", "2026-01-01T00:00:00Z,", "2026-01-01T00:00:00Z,A\n2026-0"]
        {
            assert_eq!(parse_change_list(invalid.as_bytes()), None, "{invalid}");
        }
    }

    #[test]
    fn blank_rows_are_skipped() {
        assert_eq!(parse_change_list(b"\n \r\n"), Some(Vec::new()));
    }

    #[test]
    fn exact_second_covers_its_fractions() {
        assert!(!is_later(1999, 1000));
        assert!(is_later(2000, 1000));
        assert!(is_later(1002, 1001));
    }

    #[test]
    fn latest_time_ignores_the_future() {
        let to_time = |time_ms| Time(Timestamp::from_millisecond(time_ms).unwrap());
        assert_eq!(find_latest_time([1, 5, 6].into_iter(), to_time(5)), Some(to_time(5)));
        assert_eq!(find_latest_time([6].into_iter(), to_time(5)), None);
    }
}
