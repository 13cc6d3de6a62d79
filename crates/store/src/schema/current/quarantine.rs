//! A quarantine file: NDJSON with one [`QuarantineEntry`] on each line.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use skep_shared::{EndpointId, Time, erasure::ErasureIdentifiers};

use crate::error::{Context, Error, Result};

const FORMAT_VERSION: u32 = 1;

/// The `reason` of the placeholder for an erased entry.
const ERASED_REASON: &str = "-";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UploadOrigin {
    #[serde(rename = "source")]
    pub source: String,
    /// The only endpoint that the upload may name, if a device sent it.
    #[serde(rename = "device", default, skip_serializing_if = "Option::is_none")]
    pub device_id: Option<EndpointId>,
}

pub struct RejectedLine {
    /// Starts at 1. The fragments of a line that exceeds the length limit share one number.
    pub line_number: u64,
    pub reason: String,
    pub bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub struct QuarantineEntry {
    #[serde(rename = "format")]
    format_version: u32,
    #[serde(rename = "ingest_ts")]
    pub ingest_ts: Time,
    #[serde(flatten)]
    pub origin: UploadOrigin,
    #[serde(rename = "line")]
    pub line_number: u64,
    #[serde(rename = "reason")]
    pub reason: String,
    #[serde(flatten)]
    content: QuarantinedContent,
    /// The key of the entry's file, and the entry's index in it.
    #[serde(skip)]
    pub position: (String, usize),
}

#[derive(Serialize, Deserialize)]
enum QuarantinedContent {
    #[serde(rename = "text")]
    Text(String),
    /// For bytes that are not UTF-8.
    #[serde(rename = "base64")]
    Base64(String),
}

impl QuarantineEntry {
    /// Creates an entry whose `ingest_ts` is the default.
    pub(crate) fn new(origin: UploadOrigin, RejectedLine { line_number, reason, bytes }: RejectedLine) -> Self {
        let content = match String::from_utf8(bytes) {
            Ok(text) => QuarantinedContent::Text(text),
            Err(error) => QuarantinedContent::Base64(BASE64_STANDARD.encode(error.as_bytes())),
        };
        Self {
            format_version: FORMAT_VERSION,
            ingest_ts: Time::default(),
            origin,
            line_number,
            reason,
            content,
            position: Default::default(),
        }
    }

    /// Returns `true` if the machine of `identifiers` sent the line, or if the line is a record of that machine.
    pub fn matches_identifiers(&self, identifiers: &ErasureIdentifiers) -> bool {
        // Removing the zero bytes makes UTF-16 searchable.
        let line = String::from_utf8_lossy(&self.decode_content()).replace('\0', "");
        match &self.origin.device_id {
            Some(device_id) => {
                identifiers.endpoint_ids.contains(device_id) || identifiers.matches_declared_sender(&line) == Some(true)
            }
            None => identifiers.is_sender_of(&line, &self.origin.source),
        }
    }

    pub fn decode_content(&self) -> Vec<u8> {
        match &self.content {
            QuarantinedContent::Text(text) => text.clone().into(),
            QuarantinedContent::Base64(encoded) => BASE64_STANDARD.decode(encoded).unwrap_or_default(),
        }
    }

    pub(crate) fn is_erased(&self) -> bool {
        self.reason == ERASED_REASON
    }

    /// Erases the entry if it matches `identifiers`, and redacts them in its source and reason.
    pub(crate) fn redact(&mut self, identifiers: &ErasureIdentifiers) {
        if self.matches_identifiers(identifiers) {
            self.origin = UploadOrigin::default();
            self.reason = ERASED_REASON.into();
            self.content = QuarantinedContent::Text(String::new());
        }
        self.origin.source = identifiers.redact_text(&self.origin.source);
        self.reason = identifiers.redact_text(&self.reason);
    }
}

pub(crate) fn encode_entries(entries: &[QuarantineEntry]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for entry in entries {
        serde_json::to_writer(&mut bytes, entry).context("write a quarantined line")?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

pub(crate) fn decode_entries(key: &str, bytes: &[u8]) -> Vec<Result<QuarantineEntry>> {
    let entries = serde_json::Deserializer::from_slice(bytes).into_iter().enumerate().map(|(index, result)| {
        let entry: QuarantineEntry = result.map_err(|error| Error::corrupt_with_source(key, error))?;
        Error::check_format_version(key, entry.format_version, FORMAT_VERSION)?;
        Ok(QuarantineEntry { position: (key.to_owned(), index), ..entry })
    });
    entries.collect()
}
