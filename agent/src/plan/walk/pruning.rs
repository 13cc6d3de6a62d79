//! Selects the large directories that the scanner need not walk, because the agent's walk found none of its files there.

use std::{cmp::Reverse, ffi::OsString, path::PathBuf};

use itertools::Itertools;
use skep_shared::text::take_within_budget;

/// A smaller tree takes the scanner less time to walk than its exclusion costs.
pub const MIN_PRUNED_ENTRY_COUNT: u64 = 40;

/// The exclusions share a command line with the roots.
const MAX_TOTAL_BYTES: usize = 300 << 10;

#[derive(Default)]
pub struct PruningCandidates {
    /// Each directory, after the number of entries in its tree.
    pub directories: Vec<(u64, PathBuf)>,
    /// The scanner matches an exclusion as a suffix, so it would also skip the same path in a copy of the home
    /// directory, such as `/home/a/backup/home/a`. This is set if the walk may have entered such a copy.
    pub has_copy_of_home: bool,
}

impl PruningCandidates {
    /// Returns the `--exclude` values of the largest directories under `homes`.
    pub fn select_exclusions(self, homes: &[PathBuf]) -> Vec<OsString> {
        if self.has_copy_of_home {
            return Vec::new();
        }
        let largest_first = self.directories.into_iter().sorted_by_key(|(entry_count, _)| Reverse(*entry_count));
        let exclusions = largest_first
            .filter(|(_, directory)| homes.iter().any(|home| directory.starts_with(home)))
            .filter_map(|(_, directory)| Some(directory.to_str()?.strip_prefix('/')?.to_owned()))
            // The scanner splits a value at each comma, and trims it.
            .filter(|path| !path.contains(',') && path.trim() == path);
        take_within_budget(MAX_TOTAL_BYTES, exclusions, String::len).map(Into::into).collect()
    }
}
