//! A run-length encoded set of run indexes: the runs of one history that contain an observation.

use std::ops::Range;

use tinyvec::TinyVec;

/// The ascending indexes at which membership changes, each less than the run count. If their number is odd, the newest
/// run is in the set, so appending a run with the same contents changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunIndexRanges(pub TinyVec<[u32; 4]>);

impl RunIndexRanges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_valid_for(&self, run_count: usize) -> bool {
        self.0.is_sorted_by(|left, right| left < right)
            && self.0.last().is_none_or(|&boundary| (boundary as usize) < run_count)
    }

    pub fn contains_newest_run(&self) -> bool {
        self.0.len() % 2 == 1
    }

    pub fn contains(&self, run_index: usize) -> bool {
        self.count_boundaries_through(run_index) % 2 == 1
    }

    /// Returns the maximal ranges of the set, in a history of `run_count` runs.
    pub fn ranges(&self, run_count: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.0
            .chunks(2)
            .map(move |boundaries| boundaries[0] as usize..boundaries.get(1).map_or(run_count, |&end| end as usize))
    }

    /// Inserts a run at `run_index` into a history of `run_count` runs. The run is in the set if `is_included`.
    pub(super) fn insert_run(&mut self, run_index: usize, run_count: usize, is_included: bool) {
        // The new run initially has the membership of the run that it displaces.
        let preceding_count = self.count_boundaries_through(run_index);
        for boundary in &mut self.0[preceding_count..] {
            *boundary += 1;
        }
        if is_included != (preceding_count % 2 == 1) {
            self.toggle_run(run_index, run_count + 1);
        }
    }

    /// Removes the run at `run_index` from a history of `run_count` runs.
    pub(super) fn remove_run(&mut self, run_index: usize, run_count: usize) {
        // Give the run the membership of its neighbor, so that no boundary lies between them.
        let boundary = if run_index + 1 == run_count { run_index } else { run_index + 1 };
        if self.0.contains(&(boundary as u32)) {
            self.toggle_run(run_index, run_count);
        }
        let preceding_count = self.count_boundaries_through(run_index);
        for boundary in &mut self.0[preceding_count..] {
            *boundary -= 1;
        }
    }

    /// Returns the number of boundaries at or before `run_index`.
    fn count_boundaries_through(&self, run_index: usize) -> usize {
        self.0.partition_point(|&boundary| boundary as usize <= run_index)
    }

    /// Inverts the membership of the run at `run_index`.
    fn toggle_run(&mut self, run_index: usize, run_count: usize) {
        for boundary in (run_index..run_count).take(2).map(|boundary| boundary as u32) {
            match self.0.binary_search(&boundary) {
                Ok(index) => {
                    self.0.remove(index);
                }
                Err(index) => self.0.insert(index, boundary),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index};

    use super::*;

    proptest! {
            /// Each edit inserts a run with the given membership or, for `None`, removes a run.
            #[test]
            fn edits_agree_with_a_vector_of_flags(edits in vec(any::<(Index, Option<bool>)>(), 0..160)) {
                let mut ranges = RunIndexRanges::default();
                let mut flags = Vec::new();
                for (position, membership) in edits {
                    if let Some(is_included) = membership {
                        let run_index = position.index(flags.len() + 1);
                        ranges.insert_run(run_index, flags.len(), is_included);
                        flags.insert(run_index, is_included);
                    } else if !flags.is_empty() {
                        let run_index = position.index(flags.len());
                        ranges.remove_run(run_index, flags.len());
                        flags.remove(run_index);
                    }
                    let changes = (0..flags.len()).filter(|&index| flags[index] != (index > 0 && flags[index - 1]));
                    prop_assert_eq!(&ranges, &RunIndexRanges(changes.map(|index| index as u32).collect()));
                    let members = (0..flags.len()).filter(|&index| flags[index]);
                    prop_assert!(ranges.ranges(flags.len()).flatten().eq(members));
                }
            }
    }
}
