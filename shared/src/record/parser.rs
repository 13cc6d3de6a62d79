//! Parses lines into records, with a cache that avoids parsing the same package twice.
//!
//! The scanner writes a package as `PACKAGE_LINE_PREFIX <id> <run header> <profile> <rest>`. Every line of a run has
//! the same header, and nearly every line has the same id, profile and rest as a line of the previous run. A line that
//! consists entirely of bytes that were parsed before is answered from the cache. Any other line is parsed in full, so
//! the cache never changes a result.

use std::{ops::Range, sync::Arc};

use indexmap::IndexMap;
use serde::Serialize;

use super::{
    Observation, Record, RecordParseError, RunHeader,
    wire::{self, EndpointFields, RecordFields},
};

const PACKAGE_LINE_PREFIX: &[u8] = br#"{"record_type":"package","record_id":""#;
const PACKAGE_ID_LEN: usize = "package:".len() + 64;

/// The size at which the cache is cleared: about 50,000 packages.
const MAX_CACHE_BYTES: usize = 24 << 20;

#[derive(Default)]
pub struct RecordParser {
    run_prefix: Option<RunLinePrefix>,
    /// Maps a package's id to its observation and to the range of `cached_line_bytes` that contains its line from the
    /// profile onwards.
    cache: IndexMap<[u8; PACKAGE_ID_LEN], (Range<usize>, Observation), foldhash::fast::RandomState>,
    cached_line_bytes: Vec<u8>,
    /// The index in `cache` to try first. Runs list packages in the same order, and sequential memory access is much
    /// faster.
    next_cache_index: usize,
    parsed_bytes: usize,
}

/// The run header and profile of the last package, serialized as the scanner would write them.
///
/// `bytes` is generated from parsed values, so it contains every header field and no other field. The parser rejects
/// duplicate fields, so the rest of a line with this prefix cannot affect the header, nor the prefix the package.
struct RunLinePrefix {
    run_header: Arc<RunHeader>,
    bytes: Vec<u8>,
    profile_offset: usize,
}

impl RecordParser {
    pub fn parse(&mut self, line: &[u8]) -> Result<Record, RecordParseError> {
        if let Some(record) = self.get_cached(line) {
            return Ok(record);
        }
        self.parsed_bytes += line.len();
        let text = str::from_utf8(line).map_err(|_| RecordParseError::InvalidUtf8)?;
        if !text.trim_start().starts_with('{') {
            return Err(RecordParseError::NotAnObject);
        }
        let fields = match serde_json::from_str::<RecordFields>(text) {
            Ok(fields) if is_run_record_type(&fields.record_type) => fields,
            // In an unknown record type, a known field name may have any JSON type.
            result => {
                let other = wire::parse_other_record(text)?;
                return match result {
                    Err(error) if is_run_record_type(&other.record_type) => Err(error.into()),
                    _ => Ok(Record::Other(other.into())),
                };
            }
        };
        match &*fields.record_type {
            "package" => self.parse_and_cache(line, &fields),
            "finding" => Ok(Record::Observation(fields.parse_run_header()?.into(), fields.parse_finding()?)),
            _ => Ok(Record::Summary(fields.parse_run_header()?.into(), fields.parse_summary(text)?.into())),
        }
    }

    /// Returns the total length of the lines that were parsed in full. Records from the cache share their memory.
    pub fn parsed_bytes(&self) -> usize {
        self.parsed_bytes
    }

    fn get_cached(&mut self, line: &[u8]) -> Option<Record> {
        let prefix = self.run_prefix.as_ref()?;
        let (id, rest) = prefix.split_line(line)?;
        let is_next = self.cache.get_index(self.next_cache_index).is_some_and(|(cached_id, _)| cached_id == id);
        let index = if is_next { self.next_cache_index } else { self.cache.get_index_of(id)? };
        let (byte_range, observation) = &self.cache[index];
        self.next_cache_index = index + 1;
        let is_same_line = self.cached_line_bytes[byte_range.clone()] == *rest;
        is_same_line.then(|| Record::Observation(prefix.run_header.clone(), observation.clone()))
    }

    fn parse_and_cache(&mut self, line: &[u8], fields: &RecordFields) -> Result<Record, RecordParseError> {
        let prefix = match self.run_prefix.take() {
            Some(prefix) if prefix.split_line(line).is_some() => self.run_prefix.insert(prefix),
            previous => {
                let run_header = fields.parse_run_header()?;
                let reusable = previous.filter(|previous| *previous.run_header == run_header);
                self.run_prefix.insert(reusable.unwrap_or_else(|| RunLinePrefix::new(run_header, fields)))
            }
        };
        let observation = fields.parse_package()?;
        if let Some((id, rest)) = prefix.split_line(line) {
            if self.cached_line_bytes.len() > MAX_CACHE_BYTES {
                self.cache.clear();
                self.cached_line_bytes.clear();
            }
            let start = self.cached_line_bytes.len();
            self.cache.insert(*id, (start..start + rest.len(), observation.clone()));
            self.cached_line_bytes.extend_from_slice(rest);
        }
        Ok(Record::Observation(prefix.run_header.clone(), observation))
    }
}

fn is_run_record_type(record_type: &str) -> bool {
    matches!(record_type, "package" | "finding" | "scan_summary")
}

impl RunLinePrefix {
    fn new(run_header: RunHeader, fields: &RecordFields) -> Self {
        #[derive(Serialize)]
        struct InScannerOrder<'a> {
            schema_version: &'a str,
            scanner_name: &'a str,
            scanner_version: &'a str,
            run_id: &'a str,
            scan_time: &'a str,
            endpoint: &'a Option<EndpointFields<'a>>,
        }

        let object = serde_json::json!(InScannerOrder {
            schema_version: &fields.schema_version,
            scanner_name: &fields.scanner_name,
            scanner_version: &fields.scanner_version,
            run_id: &fields.run_id,
            scan_time: &fields.scan_time,
            endpoint: &fields.endpoint,
        })
        .to_string();
        let mut bytes = format!("\",{},", &object[1..object.len() - 1]).into_bytes();
        let profile_offset = bytes.len();
        bytes.extend(format!("\"profile\":{},", serde_json::json!(*fields.profile)).bytes());
        Self { run_header: run_header.into(), bytes, profile_offset }
    }

    /// Returns the id of `line` and its bytes from the profile onwards, if `line` is a package with exactly this
    /// prefix.
    fn split_line<'a>(&self, line: &'a [u8]) -> Option<(&'a [u8; PACKAGE_ID_LEN], &'a [u8])> {
        let (id, after_id): (&[u8; PACKAGE_ID_LEN], _) = line.strip_prefix(PACKAGE_LINE_PREFIX)?.split_first_chunk()?;
        let is_plain_string = memchr::memchr2(b'"', b'\\', id).is_none();
        (is_plain_string && after_id.starts_with(&self.bytes)).then(|| (id, &after_id[self.profile_offset..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACKAGE: &str = r#"{"record_type":"package","record_id":"package:65d02e7fdb55295972a049627a59eb947201dd91b1a60c46ef765c05767b1d6a","schema_version":"0.2.0","scanner_name":"bumblebee","scanner_version":"v0.1.3","run_id":"r1","scan_time":"2027-01-02T07:20:07.6Z","endpoint":{"hostname":"laptop-16","os":"linux","arch":"amd64","username":"alice","uid":"1501","device_id":"DEV-16"},"profile":"project","ecosystem":"npm","package_name":"@example/ui","normalized_name":"@example/ui","version":"2.0.0","project_path":"/home/alice/code/app","root_kind":"project_root","install_scope":"prod","package_manager":"npm","source_type":"npm-lockfile","source_file":"/home/alice/code/app/package-lock.json","direct_dependency":true,"has_lifecycle_scripts":false,"confidence":"high"}"#;

    fn parse(line: &str) -> Result<Record, RecordParseError> {
        RecordParser::default().parse(line.as_bytes())
    }

    fn parse_observation(line: &str) -> Observation {
        match parse(line) {
            Ok(Record::Observation(_, observation)) => observation,
            other => panic!("not an observation: {other:?}"),
        }
    }

    #[test]
    fn mismatched_id_is_flagged_and_kept() {
        assert!(parse_observation(PACKAGE).id_matches);
        let altered = parse_observation(&PACKAGE.replace("2.0.0", "2.0.1"));
        assert!(!altered.id_matches);
        assert_eq!(altered.record_id(), parse_observation(PACKAGE).record_id());
    }

    /// A quarantine object's key is a hash that includes the message, and serde puts type names in messages.
    #[test]
    fn stored_error_message_does_not_depend_on_a_type_name() {
        for (line, expected) in [
            (r#"{"record_type":"package","endpoint":"x"}"#, "expected struct Endpoint at"),
            (r#"{"record_type":"skep_scope","scope_version":1,"covered_by_others":[1]}"#, "expected struct Area"),
            (r#"{"record_type":"skep_scope","scope_version":1,"not_covered":[1]}"#, "expected struct NotCovered"),
        ] {
            let message = parse(line).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn missing_id_is_computed() {
        assert_eq!(parse_observation(&PACKAGE.replace("record_id", "ignored")), parse_observation(PACKAGE));
    }

    #[test]
    fn repeated_package_is_not_parsed_again() {
        let mut parser = RecordParser::default();
        let records: Vec<_> = (0..3).map(|_| parser.parse(PACKAGE.as_bytes())).collect();
        assert_eq!(records, vec![parse(PACKAGE); 3]);
        assert_eq!(parser.parsed_bytes(), PACKAGE.len());
    }

    #[test]
    fn cache_never_changes_the_parse_result() {
        let mut parser = RecordParser::default();
        for (index, byte) in (0..PACKAGE.len()).flat_map(|index| b"1a\",\\".map(|byte| (index, byte))) {
            let mut altered = PACKAGE.as_bytes().to_vec();
            altered[index] = byte;
            for line in [PACKAGE.as_bytes(), &altered, &altered] {
                assert_eq!(parser.parse(line), RecordParser::default().parse(line), "{}", line.escape_ascii());
            }
        }
    }

    #[test]
    fn unknown_record_type_accepts_any_field_types() {
        let record = parse(r#"{"record_type":"heartbeat","endpoint":7,"version":[1]}"#).unwrap();
        assert_eq!(record.record_type(), "heartbeat");
        assert!(record.record_id().starts_with("heartbeat:"));
    }

    #[test]
    fn parse_error_names_its_cause() {
        let cases = [
            ("[1]".to_owned(), "not a JSON object"),
            ("{}".to_owned(), "no record_type"),
            (PACKAGE.replace("\"r1\"", "null"), "no run_id"),
            (PACKAGE.replace("2027-01-02T", "yesterday "), "scan_time is not an RFC 3339 time"),
            (PACKAGE.replace("\"2.0.0\"", "2.0"), "a field has the wrong form"),
            (PACKAGE[..100].to_owned(), "not valid JSON"),
        ];
        for (line, expected) in cases {
            let message = parse(&line).unwrap_err().to_string();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
