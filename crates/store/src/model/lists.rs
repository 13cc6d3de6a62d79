//! Watched lists as they are stored and indexed.

use std::collections::BTreeSet;

use skep_advisories::{ListEntry, ListFiles};
use skep_shared::Text;

/// The list name under which a stack follows OSV by default.
pub const OSV_WATCHLIST_NAME: &str = "osv";

pub(crate) enum StoredList {
    Files(ListFiles),
    /// Release 0.1.0 stored only the parsed entries.
    LegacyEntries(Vec<ListEntry>),
}

/// What is known of an index segment without decoding its entries.
#[derive(Clone, Debug, Default)]
pub struct SegmentMetadata {
    /// The advisories whose entries in earlier segments are superseded.
    pub replaced_advisory_ids: BTreeSet<Text>,
    /// The advisories that name no package.
    pub unparsed_advisory_ids: BTreeSet<Text>,
    pub version_count: usize,
    pub package_count: usize,
    pub ecosystems: BTreeSet<Option<Text>>,
}
