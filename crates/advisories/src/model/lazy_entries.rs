//! Entries that are too numerous to load for every query. They stay in an index and are loaded by search key.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc};

use skep_shared::{Text, Time, naming};

use crate::ListEntry;

pub trait EntryIndex: Debug + Send + Sync {
    /// Loads at least the entries whose [`ListEntry::search_key`] is in `keys`, or all entries if `keys` is `None`.
    fn load_entries(&self, keys: Option<&[Text]>) -> Result<Vec<ListEntry>, IndexReadError>;

    /// Returns at least the search keys of the entries of the advisories `ids`. See [`ListEntry::advisory_ids`].
    fn find_advisory_search_keys(&self, ids: &BTreeSet<Text>) -> Result<Vec<Text>, IndexReadError>;
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct IndexReadError(pub String);

#[derive(Clone, Debug)]
pub struct LazyEntries {
    pub index: Arc<dyn EntryIndex>,
    pub version_count: usize,
    pub package_count: usize,
    /// The ecosystems of the entries. `None` means any ecosystem.
    pub ecosystems: BTreeSet<Option<Text>>,
    /// See [`crate::SourceLocation::dismissal_scope`].
    pub dismissal_scope: Arc<str>,
    /// Restricts the loaded entries to one ecosystem.
    pub ecosystem_filter: Option<Text>,
}

/// The state of a feed at the time when a list was loaded from it.
#[derive(Clone, Debug, PartialEq)]
pub struct FeedStatus {
    pub feed_name: String,
    /// The time of the last update that had no error.
    pub last_success_at: Option<Time>,
    pub last_error: Option<String>,
    /// The ecosystems that have been downloaded, if the feed is partitioned by ecosystem.
    pub loaded_ecosystems: Option<BTreeSet<Text>>,
    /// The subset of `loaded_ecosystems` for which the feed has no data.
    pub missing_ecosystems: BTreeSet<Text>,
    /// The number of listed records that could not be fetched. Any of them may be malware.
    pub unfetched_record_count: u64,
    /// Why the feed is known to be incomplete or outdated, regardless of `last_success_at`.
    pub incomplete_reason: Option<String>,
}

impl LazyEntries {
    /// Restricts the entries to `ecosystem`. Returns `true` if any entry may remain.
    pub(crate) fn restrict_to_ecosystem(&mut self, ecosystem: &str) -> bool {
        let has_ecosystem =
            self.ecosystems.iter().any(|listed| naming::matches_ecosystem(listed.as_deref(), ecosystem));
        self.ecosystems = [Some(ecosystem.into())].into();
        self.ecosystem_filter = Some(ecosystem.into());
        has_ecosystem
    }
}
