//! Finds the versions near a position in a text, without scanning the text again for each name.

use std::ops::Range;

use itertools::Itertools;
use skep_shared::Text;

use super::words;
use crate::versions::is_version_text;

/// How many versions on either side of a name may belong to it. The limit keeps the time for a long line linear.
const NEARBY_VERSION_COUNT: usize = 32;

/// The maximum distance between an alphabetic word in a sentence and its version.
const MAX_ADJACENT_DISTANCE_BYTES: usize = 60;

/// The positions of the versions in `text`, sorted by offset.
pub(super) struct VersionIndex<'a> {
    text: &'a str,
    byte_ranges: Vec<Range<usize>>,
    /// The exclusive end index of each list, which is a sequence of versions with no other words between them.
    list_end_indexes: Vec<usize>,
}

impl<'a> VersionIndex<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut index = Self { text, byte_ranges: Vec::new(), list_end_indexes: Vec::new() };
        if text.contains('.') {
            index.byte_ranges = words::find_versions(text).map(|version| index.locate_slice(version)).collect();
        }
        if index.byte_ranges.len() > NEARBY_VERSION_COUNT {
            let ends_list = |(before, after): (&Range<usize>, &Range<usize>)| {
                text.get(before.end..after.start).is_some_and(|between| !is_version_text(between))
            };
            index.list_end_indexes =
                index.byte_ranges.iter().tuple_windows().positions(ends_list).map(|last| last + 1).collect();
        }
        index
    }

    /// Returns the byte range of `slice`, which must point into the text.
    pub fn locate_slice(&self, slice: &str) -> Range<usize> {
        let start = slice.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + slice.len()
    }

    /// Returns the indexes of the versions near the byte `offset`, including all of the first list after `offset`.
    pub fn find_nearby_versions(&self, offset: usize) -> Range<usize> {
        let version_count = self.byte_ranges.len();
        let next_index = self.byte_ranges.partition_point(|version| version.start < offset);
        let list_end = self
            .list_end_indexes
            .get(self.list_end_indexes.partition_point(|&end| end <= next_index))
            .unwrap_or(&version_count);
        next_index.saturating_sub(NEARBY_VERSION_COUNT)
            ..version_count.min(next_index + NEARBY_VERSION_COUNT).max(*list_end)
    }

    /// Returns the indexes of the versions that are within a few words of `bytes`.
    pub fn find_adjacent_versions(&self, bytes: &Range<usize>) -> Range<usize> {
        let find_index = |offset: usize| self.byte_ranges.partition_point(|version| version.start < offset);
        find_index(bytes.start.saturating_sub(MAX_ADJACENT_DISTANCE_BYTES))
            ..find_index(bytes.end + MAX_ADJACENT_DISTANCE_BYTES)
    }

    pub fn list_versions(&self) -> Vec<Text> {
        self.byte_ranges.iter().map(|bytes| self.text[bytes.clone()].into()).collect()
    }
}
