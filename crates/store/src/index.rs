//! The index of a long advisory list. A query decodes only the blocks of a segment that it needs.
//!
//! A segment is one object: the blocks, the id table, the footer, the footer's length, and a CRC-32 of all that.
//! Entries are assigned to compressed blocks by the hash of their search key. The footer has all those hashes, sorted,
//! so a name that is not listed costs one binary search. The id table is searched without being decoded.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use itertools::Itertools;
use skep_advisories::{AdvisoryList, EntryIndex, IndexReadError, LazyEntries, ListEntry};
use skep_shared::Text;

use crate::{
    error::{Context, Corruption, Error, Result},
    model::lists::SegmentMetadata,
    schema::{
        Persist,
        current::{
            feeds::FORMAT_VERSION,
            list_index::{self, SegmentFooter},
        },
        encoding::{pack, parse_postcard, unpack},
        frame,
        migrations::v3,
    },
};

const MAGIC: &[u8] = b"skep-index";
const ENTRIES_PER_BLOCK: usize = 256;

#[derive(Debug)]
pub struct IndexSegment {
    key: String,
    format_version: u32,
    pub metadata: SegmentMetadata,
    name_hashes: Vec<u32>,
    block_end_offsets: Vec<usize>,
    blocks: Bytes,
    /// Sorted pairs of big-endian `u32`s: the hash of an advisory id, and the index of a block that has its entries.
    id_table: Bytes,
}

/// Segments, oldest first. Appending a small segment updates a feed without rewriting the large one.
#[derive(Debug, Default)]
pub struct SegmentedIndex(pub Vec<IndexSegment>);

impl IndexSegment {
    /// Encodes the entries of `list`. [`SegmentMetadata`] describes the other parameters.
    pub fn encode(
        list: &AdvisoryList,
        replaced_advisory_ids: BTreeSet<Text>,
        unparsed_advisory_ids: BTreeSet<Text>,
    ) -> Result<Bytes> {
        let hashed_entries = list
            .entries
            .iter()
            .map(|entry| (hash_key(&entry.search_key()), entry))
            .sorted_by_key(|&(hash, _)| hash)
            .collect_vec();
        let block_count = hashed_entries.len().div_ceil(ENTRIES_PER_BLOCK);
        let mut object = Vec::new();
        let mut block_end_offsets = Vec::new();
        let mut id_rows = Vec::new();
        let mut remaining_entries = &hashed_entries[..];
        for block_index in 0..block_count {
            let entry_count =
                remaining_entries.partition_point(|&(hash, _)| compute_block_index(hash, block_count) == block_index);
            let (block_entries, later_entries) = remaining_entries.split_at(entry_count);
            remaining_entries = later_entries;
            let stored_entries = block_entries.iter().map(|(_, entry)| entry.to_schema()).collect_vec();
            let payload = postcard::to_vec(&stored_entries).context("encode an index")?;
            object.extend(frame::compress(&payload, frame::Checksum::Omitted)?);
            block_end_offsets.push(object.len());
            for advisory_id in block_entries.iter().flat_map(|(_, entry)| entry.advisory_ids()) {
                id_rows.push((u64::from(hash_key(&advisory_id)) << 32) | block_index as u64);
            }
        }
        object.extend(id_rows.into_iter().sorted_unstable().dedup().flat_map(u64::to_be_bytes));

        let (version_count, package_count) = list.count_versions_and_packages();
        let ecosystems = list.entries.iter().map(|entry| &entry.pattern.ecosystem).unique().cloned().collect();
        let metadata =
            SegmentMetadata { replaced_advisory_ids, unparsed_advisory_ids, version_count, package_count, ecosystems };
        let name_hashes = hashed_entries.iter().map(|&(hash, _)| hash).dedup();
        let hash_deltas =
            [0].into_iter().chain(name_hashes).tuple_windows().map(|(previous, hash)| hash - previous).collect();
        let footer = pack(
            MAGIC,
            FORMAT_VERSION,
            &SegmentFooter { metadata: metadata.to_schema(), hash_deltas, block_end_offsets },
        )?;
        object.extend(&footer);
        object.extend((footer.len() as u32).to_le_bytes());
        object.extend(crc32fast::hash(&object).to_le_bytes());
        Ok(object.into())
    }

    pub(crate) fn decode(key: &str, object: Bytes) -> Result<Self> {
        let (body, footer) =
            split_footer(&object).ok_or_else(|| Error::corrupt_with_source(key, Corruption::ChecksumMismatch))?;
        let (format_version, footer) = unpack(key, MAGIC, FORMAT_VERSION, footer)?;
        let SegmentFooter { metadata, hash_deltas, block_end_offsets } = parse_postcard(key, &footer)?;
        let name_hashes = hash_deltas.into_iter().scan(0u32, |hash, delta| {
            *hash = hash.wrapping_add(delta);
            Some(*hash)
        });
        let id_table_offset = block_end_offsets.last().copied().unwrap_or_default();
        Ok(Self {
            key: key.into(),
            format_version,
            metadata: Persist::from_schema(metadata),
            name_hashes: name_hashes.collect(),
            id_table: object.slice_ref(body.get(id_table_offset..).unwrap_or_default()),
            block_end_offsets,
            blocks: object,
        })
    }

    /// Decodes the entries that have one of `search_keys`, or all entries for `None`.
    fn decode_entries(&self, search_keys: Option<&[Text]>) -> Result<Vec<ListEntry>> {
        let block_count = self.block_end_offsets.len();
        let mut entries = Vec::new();
        let Some(search_keys) = search_keys else {
            for block_index in 0..block_count {
                entries.extend(self.decode_block(block_index)?);
            }
            return Ok(entries);
        };
        let mut keys_by_block: BTreeMap<usize, Vec<&Text>> = BTreeMap::new();
        for key in search_keys {
            let hash = hash_key(key);
            if self.name_hashes.binary_search(&hash).is_ok() {
                keys_by_block.entry(compute_block_index(hash, block_count)).or_default().push(key);
            }
        }
        for (&block_index, block_keys) in keys_by_block.range(..block_count) {
            entries.extend(self.decode_block(block_index)?.filter(|entry| block_keys.contains(&&entry.search_key())));
        }
        Ok(entries)
    }

    fn find_keys_by_advisory_ids(&self, advisory_ids: &BTreeSet<Text>) -> Result<Vec<Text>> {
        let (id_rows, _) = self.id_table.as_chunks();
        let find_blocks = |id: &Text| {
            let hash = hash_key(id).to_be_bytes();
            let start = id_rows.partition_point(|row| row[..4] < hash[..]);
            id_rows[start..]
                .iter()
                .take_while(move |row| row[..4] == hash)
                .map(|row| u64::from_be_bytes(*row) as u32 as usize)
        };
        let block_indexes = advisory_ids.iter().flat_map(find_blocks).unique();
        let mut search_keys = Vec::new();
        for block_index in block_indexes.filter(|&index| index < self.block_end_offsets.len()) {
            for entry in self.decode_block(block_index)? {
                if entry.advisory_ids().any(|id| advisory_ids.contains(&id)) {
                    search_keys.push(entry.search_key());
                }
            }
        }
        Ok(search_keys)
    }

    fn decode_block(&self, block_index: usize) -> Result<impl Iterator<Item = ListEntry>> {
        let start = block_index.checked_sub(1).map_or(0, |previous| self.block_end_offsets[previous]);
        let compressed = self.blocks.get(start..self.block_end_offsets[block_index]).unwrap_or_default();
        let payload = frame::decompress(&self.key, compressed)?;
        let entries: Vec<list_index::ListEntry> = if self.format_version == 3 {
            parse_postcard::<Vec<_>>(&self.key, &payload)?.into_iter().map(v3::upgrade_list_entry).collect()
        } else {
            parse_postcard(&self.key, &payload)?
        };
        Ok(entries.into_iter().map(ListEntry::from_schema))
    }
}

impl SegmentedIndex {
    /// Returns the ids of the advisories that name no package, except those that a later segment replaces.
    pub fn collect_unparsed_advisory_ids(&self) -> BTreeSet<Text> {
        let mut advisory_ids = BTreeSet::new();
        for IndexSegment { metadata, .. } in self.segments() {
            advisory_ids.retain(|id| !metadata.replaced_advisory_ids.contains(id));
            advisory_ids.extend(metadata.unparsed_advisory_ids.iter().cloned());
        }
        advisory_ids
    }

    /// Returns a list that loads its entries from this index. Replaced advisories still count towards its size.
    pub(crate) fn into_list(self, dismissal_scope: Arc<str>) -> AdvisoryList {
        let metadata = self.segments().iter().map(|segment| &segment.metadata);
        let version_count = metadata.clone().map(|metadata| metadata.version_count).sum();
        let package_count = metadata.clone().map(|metadata| metadata.package_count).sum();
        let ecosystems = metadata.flat_map(|metadata| metadata.ecosystems.clone()).collect();
        let mut list = AdvisoryList::default();
        if package_count > 0 {
            let index = Arc::new(self);
            list.lazy_entries.push(LazyEntries {
                index,
                version_count,
                package_count,
                ecosystems,
                dismissal_scope,
                ecosystem_filter: None,
            });
        }
        list
    }

    fn segments(&self) -> &[IndexSegment] {
        &self.0
    }
}

impl EntryIndex for SegmentedIndex {
    fn load_entries(&self, search_keys: Option<&[Text]>) -> Result<Vec<ListEntry>, IndexReadError> {
        let mut entries: Vec<ListEntry> = Vec::new();
        for segment in self.segments() {
            entries.retain(|entry| !segment.metadata.replaced_advisory_ids.contains(&entry.advisory.id));
            entries.extend(segment.decode_entries(search_keys).map_err(to_index_error)?);
        }
        Ok(entries)
    }

    fn find_advisory_search_keys(&self, advisory_ids: &BTreeSet<Text>) -> Result<Vec<Text>, IndexReadError> {
        let mut search_keys = Vec::new();
        for segment in self.segments() {
            search_keys.extend(segment.find_keys_by_advisory_ids(advisory_ids).map_err(to_index_error)?);
        }
        Ok(search_keys)
    }
}

impl Error {
    pub fn from_index_error(error: IndexReadError) -> Self {
        Self::corrupt_with_source("the index of a watched list", error)
    }
}

fn to_index_error(error: Error) -> IndexReadError {
    IndexReadError(error.to_string())
}

/// Splits `object` into the bytes before the footer and the footer. Returns `None` if the checksum does not match.
fn split_footer(object: &[u8]) -> Option<(&[u8], &[u8])> {
    let (content, checksum) = object.split_last_chunk()?;
    if crc32fast::hash(content) != u32::from_le_bytes(*checksum) {
        return None;
    }
    let (content, footer_length) = content.split_last_chunk()?;
    content.split_at_checked(content.len().checked_sub(u32::from_le_bytes(*footer_length) as usize)?)
}

fn hash_key(key: &str) -> u32 {
    crc32fast::hash(key.as_bytes())
}

/// Maps `hash` to `0..block_count`, preserving order.
fn compute_block_index(hash: u32, block_count: usize) -> usize {
    ((u64::from(hash) * block_count as u64) >> 32) as usize
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use skep_advisories::{PackagePattern, VersionSet};

    use super::*;

    /// Encodes a segment in which advisory `A-n` lists package `p_n`, for each of `numbers`.
    fn encode_segment(numbers: Range<usize>, versions: &str, replaced_ids: &[&str]) -> Bytes {
        let create_entry = |number| {
            let pattern = PackagePattern::new(Some("npm"), Some(&format!("p_{number}")), VersionSet::parse(versions));
            ListEntry::from_pattern(&format!("A-{number}"), pattern.unwrap())
        };
        let replaced_ids = replaced_ids.iter().copied().map(Text::from).collect();
        IndexSegment::encode(&numbers.map(create_entry).collect(), replaced_ids, BTreeSet::new()).unwrap()
    }

    fn create_index() -> SegmentedIndex {
        let objects = [
            encode_segment(0..2000, ">=1.0.0 <2", &[]),
            encode_segment(1..2, "3.0.0", &["A-0", "A-1"]),
            encode_segment(0..0, "", &[]),
        ];
        SegmentedIndex(objects.map(|object| IndexSegment::decode("key", object).unwrap()).into())
    }

    #[test]
    fn entry_is_found_by_name_unless_later_segment_replaces_it() {
        let index = create_index();
        let find_patterns = |number| {
            let entries = index.load_entries(Some(&[format!("p-{number}").into()])).unwrap();
            entries.iter().map(|entry| entry.pattern.to_string()).join("")
        };
        assert_eq!([0, 1, 2000].map(find_patterns), ["", "npm:p_1@3.0.0", ""]);
        for number in 2..2000 {
            assert_eq!(find_patterns(number), format!("npm:p_{number}@>=1.0.0 <2"));
        }
        assert_eq!(index.load_entries(None).unwrap().len(), 1999);
    }

    #[test]
    fn search_key_is_found_by_advisory_id() {
        let index = create_index();
        for number in (2..2000).step_by(37) {
            let advisory_ids = [format!("A-{number}").into(), "B".into()].into();
            assert_eq!(index.find_advisory_search_keys(&advisory_ids).unwrap(), [format!("p-{number}")]);
        }
    }

    #[test]
    fn index_preserves_has_registry_case() {
        let create_entry = |(name, has_registry_case)| {
            let pattern = PackagePattern::new(Some("npm"), Some(name), VersionSet::default()).unwrap();
            ListEntry { has_registry_case, ..ListEntry::from_pattern("A-1", pattern) }
        };
        let list: AdvisoryList = [("FromOsv", true), ("FromCsv", false)].map(create_entry).into_iter().collect();
        let object = IndexSegment::encode(&list, BTreeSet::new(), BTreeSet::new()).unwrap();
        let segment = IndexSegment::decode("key", object).unwrap();
        for entry in list.entries {
            assert_eq!(segment.decode_entries(Some(&[entry.search_key()])).unwrap(), [entry]);
        }
    }

    #[test]
    fn decode_rejects_any_bit_flip_or_truncation() {
        let object = encode_segment(0..3, "1.0.0", &[]);
        for offset in 0..object.len() {
            let mut corrupted = object.to_vec();
            corrupted[offset] ^= 1;
            assert!(IndexSegment::decode("key", corrupted.into()).is_err());
            assert!(IndexSegment::decode("key", object.slice(..offset)).is_err());
        }
    }
}
