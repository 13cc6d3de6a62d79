//! The two versioned encodings: JSON with a `format` key, and compressed postcard with a header.
//!
//! `resource` names the data in errors. A version above `max_version` is an [`Error::UnsupportedVersion`].

use std::fmt::Display;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::frame;
use crate::error::{Context, Corruption, Error, Result};

/// Encodes `fields` as a JSON object that has `format_version` in the key `format`.
pub fn to_json(format_version: u32, fields: &impl Serialize) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Versioned<T> {
        #[serde(rename = "format")]
        format_version: u32,
        #[serde(flatten)]
        fields: T,
    }
    serde_json::to_vec(&Versioned { format_version, fields }).context("write JSON")
}

/// Decodes the output of [`to_json`], where every version up to `max_version` deserializes as `T`.
pub fn from_json<T: DeserializeOwned>(resource: &str, json: &[u8], max_version: u32) -> Result<T> {
    parse_json_version(resource, json, max_version)?;
    parse_json(resource, json)
}

/// Returns the version in the output of [`to_json`]. An object without one has version 1.
pub(crate) fn parse_json_version(resource: &str, json: &[u8], max_version: u32) -> Result<u32> {
    #[derive(Deserialize)]
    struct Version {
        #[serde(rename = "format")]
        format_version: Option<u32>,
    }
    let format_version = parse_json::<Version>(resource, json)?.format_version.unwrap_or(1);
    Error::check_format_version(resource, format_version, max_version)?;
    Ok(format_version)
}

pub(crate) fn parse_json<'a, T: Deserialize<'a>>(resource: impl Display, json: &'a [u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| Error::corrupt_with_source(resource, error))
}

/// Returns `magic`, `format_version` as four little-endian bytes, and `value` as postcard in a checksummed zstd frame.
pub(crate) fn pack(magic: &[u8], format_version: u32, value: &impl Serialize) -> Result<Vec<u8>> {
    let payload = postcard::to_vec(value).context("encode an object")?;
    let frame = frame::compress(&payload, frame::Checksum::Included)?;
    Ok([magic, &format_version.to_le_bytes(), &frame].concat())
}

/// Returns the version and the postcard payload in the output of [`pack`].
pub(crate) fn unpack(resource: &str, magic: &[u8], max_version: u32, bytes: &[u8]) -> Result<(u32, Vec<u8>)> {
    let Some((version_bytes, frame)) = bytes.strip_prefix(magic).and_then(<[u8]>::split_first_chunk) else {
        return Err(Error::corrupt_with_source(resource, Corruption::MissingHeader));
    };
    let format_version = u32::from_le_bytes(*version_bytes);
    Error::check_format_version(resource, format_version, max_version)?;
    Ok((format_version, frame::decompress(resource, frame)?))
}

/// Decodes a cache that [`pack`] encoded. Returns `None` unless it is valid and has exactly `expected_version`.
pub(crate) fn unpack_cache<T: DeserializeOwned>(
    resource: &str,
    magic: &[u8],
    expected_version: u32,
    bytes: &[u8],
) -> Option<T> {
    let (format_version, payload) = unpack(resource, magic, expected_version, bytes).ok()?;
    if format_version != expected_version {
        return None;
    }
    parse_postcard(resource, &payload).ok()
}

pub(crate) fn parse_postcard<T: DeserializeOwned>(resource: &str, payload: &[u8]) -> Result<T> {
    postcard::from_bytes(payload).map_err(|error| Error::corrupt_with_source(resource, error))
}
