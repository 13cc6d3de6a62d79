//! Builds the index segments of an ecosystem.
//!
//! An ecosystem has at most two segments: a base from the last full export, and a small delta with all later changes.

use std::collections::BTreeMap;

use bytes::Bytes;
use skep_advisories::{AdvisoryList, EntryIndex, parse::osv_feed::OsvFeedRecord};
use skep_shared::Text;
use skep_store::{
    Error, Result,
    index::{IndexSegment, SegmentedIndex},
};

#[derive(Clone, Copy)]
pub enum SegmentKind {
    Base,
    /// Also lists the advisories whose entries in the base it replaces.
    Delta,
}

/// Encodes one segment that replaces all of `index`. Each of `records` replaces the entries with its id.
pub fn merge_segments(
    index: &SegmentedIndex,
    records: BTreeMap<Text, OsvFeedRecord>,
    kind: SegmentKind,
) -> Result<Bytes> {
    let mut entries = index.load_entries(None).map_err(Error::from_index_error)?;
    entries.retain(|entry| !records.contains_key(&entry.advisory.id));

    let mut unparsed_ids = index.collect_unparsed_advisory_ids();
    unparsed_ids.retain(|id| !records.contains_key(id));
    unparsed_ids
        .extend(records.values().filter(|record| record.is_malware_without_packages).map(|record| record.id.clone()));

    let replaced_ids = match kind {
        SegmentKind::Base => Default::default(),
        SegmentKind::Delta => {
            let SegmentedIndex(segments) = index;
            let earlier_ids = segments.iter().flat_map(|segment| &segment.metadata.replaced_advisory_ids);
            earlier_ids.chain(records.keys()).cloned().collect()
        }
    };
    entries.extend(records.into_values().flat_map(|record| record.entries));
    IndexSegment::encode(&AdvisoryList::from_iter(entries), replaced_ids, unparsed_ids)
}
