//! The scope record, which states what a run was intended to cover. skep defines it, and the agent sends one with each
//! run.
//!
//! A scanner's summary says `complete` however little was scanned. With a scope record, absence is evidence.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::skipped_paths::{AffectedEcosystems, SkippedPath};
use crate::{Text, path};

pub const RECORD_TYPE: &str = "skep_scope";

/// Must be incremented for any change that an older receiver would misinterpret.
pub const VERSION: u32 = 1;

/// The maximum length of a scope record, and the maximum number of accounts in it.
pub const MAX_RECORD_BYTES: usize = 256 << 10;
pub const MAX_ACCOUNTS: usize = 1000;

/// The fields of a scope record, except `not_covered`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, expecting = "struct Scope")]
pub struct ScanScope {
    #[serde(flatten)]
    pub paths: PathScope,
    /// The home directories of the scanned account.
    #[serde(rename = "homes")]
    pub home_directories: Vec<Text>,
    /// The ecosystems that the scanner searched for.
    pub ecosystems: BTreeSet<Text>,
    /// The scanner exited without being stopped.
    #[serde(rename = "ended_by_itself")]
    pub exited_normally: bool,
    /// Every account that is scanned on the machine; `None` if the sender knows only its own.
    pub accounts: Option<BTreeSet<Account>>,
    /// The paths that the machine's other streams covered in their last complete runs. Those streams now report the
    /// packages that this stream previously had there.
    #[serde(rename = "covered_by_others")]
    pub other_stream_paths: Vec<PathScope>,
    /// The number of the last rescan request that the agent has executed, or 0.
    #[serde(rename = "rescan")]
    pub rescan_number: u64,
    /// An operator has excluded some directories.
    pub is_narrowed: bool,
    /// The number of scans that the sender has dropped without uploading them.
    #[serde(rename = "scans_lost")]
    pub dropped_scan_count: u64,
}

/// A set of included directories, minus a set of excluded ones. An entry that ends in `*` matches by prefix.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, expecting = "struct Area")]
pub struct PathScope {
    #[serde(rename = "covers")]
    pub included: Vec<Text>,
    #[serde(rename = "left_out")]
    pub excluded: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Account {
    pub uid: Text,
    pub name: Text,
}

/// An entry of the record's `not_covered`: a path that the run was intended to cover, but could not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, expecting = "struct NotCovered")]
pub struct NotCoveredEntry {
    pub path: Text,
    pub is_file: bool,
    pub reason: Text,
    /// The ecosystems that a file affects: one, or none for a fixture. If absent, they follow from the file's name.
    pub ecosystems: Option<Vec<Text>>,
}

impl NotCoveredEntry {
    pub fn to_skipped_path(&self) -> SkippedPath {
        let Self { path, is_file, reason, ecosystems } = self;
        match (is_file, ecosystems.as_deref()) {
            (true, None) => SkippedPath::from_file(path, reason),
            (true, Some([ecosystem])) => SkippedPath::from_manifest(path, ecosystem, reason),
            (true, Some([])) => SkippedPath {
                affected_ecosystems: AffectedEcosystems::None {},
                ..SkippedPath::from_directory(path, reason)
            },
            _ => SkippedPath::from_directory(path, reason),
        }
    }
}

impl From<&SkippedPath> for NotCoveredEntry {
    fn from(SkippedPath { path, affected_ecosystems, reason }: &SkippedPath) -> Self {
        let ecosystems = match affected_ecosystems {
            AffectedEcosystems::All {} => None,
            AffectedEcosystems::One { ecosystem } => Some(vec![ecosystem.clone()]),
            AffectedEcosystems::None {} => Some(Vec::new()),
        };
        Self { path: path.clone(), is_file: ecosystems.is_some(), reason: reason.clone(), ecosystems }
    }
}

impl PathScope {
    /// Returns `true` if the normalized `path` is in scope. The longest matching entry decides, and exclusion wins a
    /// tie.
    pub fn contains_path(&self, path: &str) -> bool {
        let is_ancestor = |directory: &&Text| match directory.strip_suffix('*') {
            Some(prefix) => path.starts_with(prefix),
            None => path::contains_path(directory, path),
        };
        let find_longest_match = |directories: &[Text]| directories.iter().filter(is_ancestor).map(Text::len).max();
        find_longest_match(&self.included) > find_longest_match(&self.excluded)
    }

    /// Excludes `directory`, and removes the included entries under it.
    pub fn exclude_directory(&mut self, directory: &str) {
        self.included.retain(|included| !path::contains_path(directory, included));
        self.excluded.push(directory.into());
    }

    pub fn size_bytes(&self) -> usize {
        self.included.iter().chain(&self.excluded).map(|directory| size_of::<Text>() + directory.len()).sum()
    }
}

impl ScanScope {
    /// Estimates the size of the scope in a ledger.
    pub fn size_bytes(&self) -> usize {
        let accounts = self.accounts.iter().flatten().flat_map(|account| [&account.uid, &account.name]);
        let texts = self.home_directories.iter().chain(&self.ecosystems).chain(accounts);
        self.paths.size_bytes()
            + self.other_stream_paths.iter().map(PathScope::size_bytes).sum::<usize>()
            + texts.map(|text| size_of::<Text>() + text.len()).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longest_matching_directory_decides() {
        let scope = PathScope {
            included: ["/h/.*", "/h/go", "/h/.ssh/tools"].map(Text::from).into(),
            excluded: ["/h/.ssh", "/h/go"].map(Text::from).into(),
        };
        let paths =
            ["/h/.npm/lock", "/h/.ssh/tools/lock", "/h/.ssh2/lock", "/h/.ssh/lock", "/h/go/lock", "/h/dev/lock"];
        assert_eq!(paths.map(|path| scope.contains_path(path)), [true, true, true, false, false, false]);
    }
}
