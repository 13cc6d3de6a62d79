//! Iterates over the local file headers at the start of a zip. It decompresses nothing.
//!
//! The `zip` crate needs the central directory or complete entries, and a prefix of the file has neither.

const LOCAL_HEADER_SIGNATURE: &[u8] = b"PK\x03\x04";
const LOCAL_HEADER_LENGTH: usize = 30;
const METHOD_STORED: usize = 0;

pub struct ZipEntry<'a> {
    pub path: &'a str,
    /// The part of the content that is in the prefix. Empty if the entry is compressed.
    pub stored_content: &'a [u8],
}

pub fn list_zip_entries(mut zip_prefix: &[u8]) -> impl Iterator<Item = ZipEntry<'_>> {
    std::iter::from_fn(move || {
        let header = zip_prefix.split_off(..LOCAL_HEADER_LENGTH)?;
        if !header.starts_with(LOCAL_HEADER_SIGNATURE) {
            return None;
        }
        let read_field = |offset: usize, len: usize| {
            header[offset..offset + len].iter().rfold(0, |value, &byte| value << 8 | usize::from(byte))
        };
        let method = read_field(8, 2);
        let content_len = read_field(18, 4);
        let path_len = read_field(26, 2);
        let extra_field_len = read_field(28, 2);

        let path = str::from_utf8(zip_prefix.split_off(..path_len)?).unwrap_or_default();
        zip_prefix.split_off(..extra_field_len)?;
        let content = zip_prefix.split_off(..content_len.min(zip_prefix.len()))?;
        Some(ZipEntry { path, stored_content: if method == METHOD_STORED { content } else { &[] } })
    })
}
