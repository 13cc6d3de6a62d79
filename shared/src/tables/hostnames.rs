//! The hostname history of a stream, from which a row gets the hostname that the machine had at the time.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::{Text, Time, text::truncate_with_hash};

/// The maximum number of intervals in a stream status.
const MAX_HOSTNAME_INTERVALS: usize = 24;
const MAX_HOSTNAME_BYTES: usize = 256;

/// An interval in which a stream's runs had one hostname.
#[derive(Clone, Debug, PartialEq)]
pub struct HostnameInterval {
    pub hostname: Text,
    pub from: Time,
    pub until: Time,
}

impl HostnameInterval {
    /// Computes the intervals from the hostname and time of each of `runs`, oldest first. If there are too many
    /// intervals, all those of one hostname are merged.
    pub fn compute_intervals<'a>(runs: impl Iterator<Item = (&'a Text, Time)>) -> Vec<Self> {
        struct Interval<'a> {
            hostname: &'a Text,
            from: Time,
            until: Time,
        }

        let mut intervals: Vec<Interval> = Vec::new();
        for (hostname, time) in runs {
            match intervals.last_mut() {
                Some(last) if last.hostname == hostname => last.until = time,
                _ => intervals.push(Interval { hostname, from: time, until: time }),
            }
        }
        if intervals.len() > MAX_HOSTNAME_INTERVALS {
            let mut by_hostname = IndexMap::new();
            for interval in intervals {
                let until = interval.until;
                by_hostname.entry(interval.hostname).or_insert(interval).until = until;
            }
            intervals = by_hostname
                .into_values()
                .sorted_by_key(|interval| interval.until)
                .tail(MAX_HOSTNAME_INTERVALS)
                .collect();
        }
        intervals
            .into_iter()
            .map(|Interval { hostname, from, until }| Self {
                hostname: truncate_with_hash(hostname, MAX_HOSTNAME_BYTES).into(),
                from,
                until,
            })
            .collect()
    }

    /// Returns the hostnames of the `intervals` that overlap `from..=until`, oldest first.
    pub fn find_hostnames_between(
        intervals: &[Self],
        from: Time,
        until: Time,
    ) -> impl DoubleEndedIterator<Item = &Text> {
        intervals
            .iter()
            .filter(move |interval| interval.from <= until && from <= interval.until)
            .map(|interval| &interval.hostname)
    }
}
