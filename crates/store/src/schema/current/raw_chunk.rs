//! A raw chunk: lines of one run, as they arrived.
//!
//! A chunk is a zstd file that standard tools read as plain NDJSON. It starts with a skippable frame that contains
//! `{"format":2,"ingest_ts":"...","sum":"..."}`. Its name is the hash of the bytes after that frame.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skep_shared::{
    Time,
    record::{Record, RecordParser},
    run::{ChunkId, ParsedChunk, ParsedRecords},
    text::{content_hash, content_hash_hex},
};

use crate::{
    error::{Context, Corruption, Error, Result},
    keys::ChunkKey,
    schema::{
        encoding::parse_json,
        frame::{self, Checksum},
    },
};

const FORMAT_VERSION: u32 = 2;
const SKIPPABLE_FRAME_MAGIC: [u8; 4] = 0x184D_2A50_u32.to_le_bytes();

#[derive(Serialize, Deserialize)]
struct ChunkHeader {
    #[serde(rename = "format")]
    format_version: u32,
    #[serde(rename = "ingest_ts")]
    ingest_ts: Time,
    /// Binds `ingest_ts` to the content. Format 1 has none.
    #[serde(rename = "sum")]
    checksum: Option<String>,
}

/// A compressed chunk.
pub struct RawChunk {
    pub key: ChunkKey,
    pub ingest_ts: Time,
    pub(crate) frame: Bytes,
}

/// A record, with the line and time with which it first landed.
pub struct RawLine {
    pub ingest_ts: Time,
    pub record: Record,
    pub line: Bytes,
}

impl RawChunk {
    /// Compresses `lines`, each of which ends with a newline.
    pub fn compress(run_prefix: String, lines: &[u8], ingest_ts: Time) -> Result<Self> {
        let frame = frame::compress(lines, Checksum::Omitted)?;
        let key = ChunkKey::new(run_prefix, ChunkId(content_hash(&frame)));
        // The copy frees zstd's worst-case buffer, of which about a twentieth is used.
        Ok(Self { key, ingest_ts, frame: Bytes::copy_from_slice(&frame) })
    }

    pub(crate) fn encode(&self) -> Result<Bytes> {
        let checksum = Some(compute_header_checksum(&self.key, self.ingest_ts));
        let header = ChunkHeader { format_version: FORMAT_VERSION, ingest_ts: self.ingest_ts, checksum };
        let header = serde_json::to_vec(&header).context("write a header")?;
        Ok([&SKIPPABLE_FRAME_MAGIC[..], &(header.len() as u32).to_le_bytes(), &header, &self.frame].concat().into())
    }

    pub(crate) fn decode(key: ChunkKey, bytes: &Bytes) -> Result<Self> {
        let (header, frame) =
            split_header(bytes).ok_or_else(|| Error::corrupt_with_source(&key, Corruption::MissingHeader))?;
        let header: ChunkHeader = parse_json(&key, header)?;
        Error::check_format_version(&key, header.format_version, FORMAT_VERSION)?;
        let expected_checksum = (header.format_version > 1).then(|| compute_header_checksum(&key, header.ingest_ts));
        if header.checksum != expected_checksum {
            return Err(Error::corrupt_with_source(&key, Corruption::HeaderChecksumMismatch));
        }
        if ChunkId(content_hash(frame)) != key.id() {
            return Err(Error::corrupt_with_source(&key, Corruption::ContentHashMismatch));
        }
        Ok(Self { key, ingest_ts: header.ingest_ts, frame: bytes.slice_ref(frame) })
    }

    /// Parses the chunk's lines, with the same result as `land`.
    pub fn parse_records(&self, parser: &mut RecordParser) -> Result<ParsedChunk> {
        let text = self.decompress()?;
        let mut records = ParsedRecords::default();
        for line in split_lines(&text) {
            records.add_record(self.parse_record(parser, line)?, line);
        }
        Ok(ParsedChunk { id: self.key.id(), ingested_at: self.ingest_ts, records })
    }

    pub fn parse_lines(&self, parser: &mut RecordParser) -> Result<Vec<RawLine>> {
        let text = self.decompress()?;
        let mut lines = Vec::new();
        for line in split_lines(&text) {
            let record = self.parse_record(parser, line)?;
            lines.push(RawLine { ingest_ts: self.ingest_ts, record, line: text.slice_ref(line) });
        }
        Ok(lines)
    }

    fn decompress(&self) -> Result<Bytes> {
        frame::decompress(&self.key.to_string(), &self.frame).map(Bytes::from)
    }

    fn parse_record(&self, parser: &mut RecordParser, line: &[u8]) -> Result<Record> {
        parser.parse(line).map_err(|error| Error::corrupt_with_source(&self.key, error))
    }
}

/// Splits `bytes` into the content of the skippable frame and the data frame.
fn split_header(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (header_length, rest) = bytes.strip_prefix(&SKIPPABLE_FRAME_MAGIC)?.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*header_length) as usize)
}

fn compute_header_checksum(key: &ChunkKey, ingest_ts: Time) -> String {
    content_hash_hex(format!("{} {ingest_ts}", hex::encode(key.id().0)).as_bytes())
}

fn split_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line
    })
}
