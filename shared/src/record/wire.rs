//! Deserializes records from JSON. An absent or null field is empty, and unknown fields are ignored.
//!
//! Each `id_fields` array lists the inputs of a `record_id` in the scanner's order, which must not change.

use std::{borrow::Cow, collections::BTreeMap, fmt, ops::Deref, sync::Arc};

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::{
    FindingRecord, Location, Observation, ObservationDetail, OtherRecord, PackageRecord, PackageSource,
    RecordParseError, RunHeader, RunMetadataRecord, ScanMetadata, ScanRoot, ScanSummary, error::MAX_ROOTS, id, scope,
};
use crate::{
    EndpointId, StreamId, Text, Time, naming,
    text::{MAX_FIELD_BYTES, redact_credentials, take_within_budget, truncate_field},
};

/// The fields of a `package` and a `finding`, and those that a `scan_summary` shares with them.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct RecordFields<'a> {
    pub record_type: LenientStr<'a>,
    pub record_id: LenientStr<'a>,
    pub schema_version: LenientStr<'a>,
    pub scanner_name: LenientStr<'a>,
    pub scanner_version: LenientStr<'a>,
    pub run_id: LenientStr<'a>,
    pub scan_time: LenientStr<'a>,
    pub endpoint: Option<EndpointFields<'a>>,
    pub profile: LenientStr<'a>,
    ecosystem: LenientStr<'a>,
    package_name: LenientStr<'a>,
    normalized_name: LenientStr<'a>,
    version: LenientStr<'a>,
    project_path: LenientStr<'a>,
    root_kind: LenientStr<'a>,
    install_scope: LenientStr<'a>,
    package_manager: LenientStr<'a>,
    source_type: LenientStr<'a>,
    source_file: LenientStr<'a>,
    direct_dependency: Option<bool>,
    has_lifecycle_scripts: Option<bool>,
    lifecycle_scripts: Option<Vec<LenientStr<'a>>>,
    confidence: LenientStr<'a>,
    requested_spec: LenientStr<'a>,
    server_name: LenientStr<'a>,
    package_source: Value,
    download_time: Value,
    finding_type: LenientStr<'a>,
    severity: LenientStr<'a>,
    catalog_id: LenientStr<'a>,
    catalog_name: LenientStr<'a>,
    evidence: LenientStr<'a>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "struct Endpoint")]
pub(super) struct EndpointFields<'a> {
    hostname: LenientStr<'a>,
    os: LenientStr<'a>,
    arch: LenientStr<'a>,
    username: LenientStr<'a>,
    uid: LenientStr<'a>,
    #[serde(skip_serializing_if = "str::is_empty")]
    device_id: LenientStr<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RootFields {
    path: Text,
    kind: Text,
}

#[derive(Deserialize)]
struct SummaryFields {
    end_time: Option<String>,
    status: Option<String>,
    roots: Option<Vec<RootFields>>,
    counts: Option<BTreeMap<Text, i64>>,
    package_records_emitted: Option<u64>,
    package_records_suppressed: Option<u64>,
    findings_emitted: Option<u64>,
    duplicates: Option<u64>,
    diagnostics_count: Option<u64>,
    files_considered: Option<u64>,
    timed_out: Option<bool>,
    duration_ms: Option<i64>,
    http_batches_attempted: Option<u64>,
    http_batches_succeeded: Option<u64>,
    http_batches_failed: Option<u64>,
    http_last_status: Option<u64>,
    error: Option<String>,
}

impl RecordFields<'_> {
    pub fn parse_run_header(&self) -> Result<RunHeader, RecordParseError> {
        let endpoint = self.endpoint.as_ref().ok_or(RecordParseError::MissingField("endpoint"))?;
        let endpoint_id = EndpointId::from_device_id_or_hostname(&endpoint.device_id, &endpoint.hostname)
            .ok_or(RecordParseError::MissingField("device_id or hostname in endpoint"))?;
        Ok(RunHeader {
            stream: StreamId { endpoint_id, profile: (*self.profile).into(), uid: truncate_field(&endpoint.uid) },
            run_id: require_field(&self.run_id, "run_id")?.into(),
            scan: ScanMetadata {
                scan_time: parse_time_field(&self.scan_time, "scan_time")?,
                hostname: truncate_field(&endpoint.hostname),
                username: truncate_field(&endpoint.username),
                os: truncate_field(&endpoint.os),
                arch: truncate_field(&endpoint.arch),
                scanner_name: truncate_field(&self.scanner_name),
                scanner_version: truncate_field(&self.scanner_version),
                schema_version: truncate_field(&self.schema_version),
            },
        })
    }

    pub fn parse_package(&self) -> Result<Observation, RecordParseError> {
        let scripts = || self.lifecycle_scripts.iter().flatten().map(Deref::deref);
        let has_lifecycle_scripts = self.has_lifecycle_scripts.unwrap_or_default();
        // An invalid value of these optional fields counts as absent, so that the package is not lost.
        let package_source: Option<PackageSource> = self.package_source.as_str().and_then(|text| text.parse().ok());
        let download_time: Option<Time> = self.download_time.as_str().and_then(|text| text.parse().ok());
        let scanner_id_fields: [&str; _] = [
            &self.profile,
            &self.ecosystem,
            &self.normalized_name,
            &self.version,
            &self.project_path,
            &self.root_kind,
            &self.install_scope,
            &self.package_manager,
            &self.source_type,
            &self.source_file,
            self.direct_dependency.map_or("", id::format_bool),
            id::format_bool(has_lifecycle_scripts),
            &scripts().sorted().join(id::FIELD_SEPARATOR),
            &self.confidence,
            &self.requested_spec,
            &self.server_name,
        ];
        let optional_id_fields = [
            package_source.map(|source| format!("package_source={source}")),
            download_time.map(|time| format!("download_time={time}")),
        ];
        let id_fields =
            scanner_id_fields.into_iter().chain(optional_id_fields.iter().flatten().map(String::as_str)).collect_vec();
        let (record_id, id_matches) = self.choose_record_id("package", &id_fields);
        let package = PackageRecord {
            record_id,
            package_name: truncate_field(&self.package_name),
            project_path: truncate_field(&self.project_path),
            root_kind: truncate_field(&self.root_kind),
            install_scope: truncate_field(&self.install_scope),
            package_manager: truncate_field(&self.package_manager),
            source_type: truncate_field(&self.source_type),
            direct_dependency: self.direct_dependency,
            has_lifecycle_scripts,
            lifecycle_scripts: take_within_budget(MAX_FIELD_BYTES, scripts().map(truncate_field), Text::len).collect(),
            confidence: truncate_field(&self.confidence),
            requested_spec: truncate_field(&self.requested_spec),
            server_name: truncate_field(&self.server_name),
            package_source,
            download_time,
        };
        Ok(Observation::new(self.parse_location()?, ObservationDetail::Package(package.into()), id_matches)
            .redact_credentials())
    }

    pub fn parse_finding(&self) -> Result<Observation, RecordParseError> {
        let id_fields: [&str; _] = [
            &self.profile,
            &self.finding_type,
            &self.catalog_id,
            &self.ecosystem,
            &self.normalized_name,
            &self.version,
            &self.root_kind,
            &self.project_path,
            &self.source_type,
            &self.source_file,
            &self.confidence,
        ];
        let (record_id, id_matches) = self.choose_record_id("finding", &id_fields);
        let finding = FindingRecord {
            record_id,
            finding_type: truncate_field(&self.finding_type),
            severity: truncate_field(&self.severity),
            catalog_id: truncate_field(&self.catalog_id),
            catalog_name: truncate_field(&self.catalog_name),
            package_name: truncate_field(&self.package_name),
            root_kind: truncate_field(&self.root_kind),
            project_path: truncate_field(&self.project_path),
            source_type: truncate_field(&self.source_type),
            confidence: truncate_field(&self.confidence),
            evidence: truncate_field(&self.evidence),
        };
        Ok(Observation::new(self.parse_location()?, ObservationDetail::Finding(finding.into()), id_matches)
            .redact_credentials())
    }

    /// Parses a `scan_summary`. `line` is the JSON that `self` was deserialized from.
    pub fn parse_summary(&self, line: &str) -> Result<ScanSummary, RecordParseError> {
        let fields: SummaryFields = serde_json::from_str(line)?;
        if fields.roots.as_ref().is_some_and(|roots| roots.len() > MAX_ROOTS) {
            return Err(RecordParseError::TooManyRoots);
        }
        let [end_time, status, error] = [fields.end_time, fields.status, fields.error].map(Option::unwrap_or_default);
        let mut summary = ScanSummary {
            end_time: parse_time_field(&end_time, "end_time")?,
            status: truncate_field(&status),
            roots: fields
                .roots
                .into_iter()
                .flatten()
                .map(|RootFields { path, kind }| ScanRoot { path, kind })
                .collect(),
            counts: fields.counts.unwrap_or_default(),
            package_records_emitted: fields.package_records_emitted.unwrap_or_default(),
            package_records_suppressed: fields.package_records_suppressed.unwrap_or_default(),
            findings_emitted: fields.findings_emitted.unwrap_or_default(),
            duplicates: fields.duplicates.unwrap_or_default(),
            diagnostics_count: fields.diagnostics_count.unwrap_or_default(),
            files_considered: fields.files_considered.unwrap_or_default(),
            timed_out: fields.timed_out.unwrap_or_default(),
            duration_ms: fields.duration_ms.unwrap_or_default(),
            http_batches_attempted: fields.http_batches_attempted.unwrap_or_default(),
            http_batches_succeeded: fields.http_batches_succeeded.unwrap_or_default(),
            http_batches_failed: fields.http_batches_failed.unwrap_or_default(),
            http_last_status: fields.http_last_status.unwrap_or_default(),
            error: truncate_field(&redact_credentials(&error)),
            ..ScanSummary::default()
        };
        let id_fields: [&str; _] = [
            &self.profile,
            &status,
            &self.scan_time,
            &end_time,
            &summary.roots.iter().map(|root| format!("{}\x1f{}", root.path, root.kind)).join(id::FIELD_SEPARATOR),
            &summary.counts.iter().map(|(key, count)| format!("{key}\x1f{count}")).join(id::FIELD_SEPARATOR),
            &summary.package_records_emitted.to_string(),
            &summary.package_records_suppressed.to_string(),
            &summary.findings_emitted.to_string(),
            &summary.duplicates.to_string(),
            &summary.diagnostics_count.to_string(),
            &summary.files_considered.to_string(),
            id::format_bool(summary.timed_out),
            &summary.duration_ms.to_string(),
            &summary.http_batches_attempted.to_string(),
            &summary.http_batches_succeeded.to_string(),
            &summary.http_batches_failed.to_string(),
            &summary.http_last_status.to_string(),
            &error,
        ];
        (summary.record_id, summary.id_matches) =
            id::choose_record_id(&self.record_id, id::compute_record_id("scan_summary", &id_fields));
        Ok(summary)
    }

    /// Returns the record's id, and whether it equals the id computed from `fields`.
    ///
    /// For npm, scanners after v0.2.1 hash `package_name` where earlier ones hash `normalized_name`. Both are accepted.
    fn choose_record_id(&self, record_type: &str, fields: &[&str]) -> (Text, bool) {
        let computed_id = id::compute_record_id(record_type, fields);
        let package_name = self.package_name.trim();
        let differs_in_case = &*self.ecosystem == "npm"
            && package_name != &*self.normalized_name
            && package_name.eq_ignore_ascii_case(&self.normalized_name);
        if differs_in_case && computed_id != *self.record_id {
            let mut fields = fields.to_vec();
            let name_index = if record_type == "package" { 2 } else { 4 };
            fields[name_index] = package_name;
            return id::choose_record_id(&self.record_id, id::compute_record_id(record_type, &fields));
        }
        id::choose_record_id(&self.record_id, computed_id)
    }

    fn parse_location(&self) -> Result<Arc<Location>, RecordParseError> {
        let normalized_name = match &*self.normalized_name {
            "" => truncate_field(&naming::normalize_name(
                &self.ecosystem,
                require_field(&self.package_name, "package name")?,
            )),
            name => truncate_field(name),
        };
        Ok(Arc::new(Location {
            ecosystem: truncate_field(&self.ecosystem),
            normalized_name,
            version: truncate_field(&self.version),
            source_file: truncate_field(&self.source_file),
        }))
    }
}

/// Parses a line of any other record type. Only `record_type` is required, unless the line is a scope record.
pub(super) fn parse_other_record(line: &str) -> Result<OtherRecord, RecordParseError> {
    let record: Value = serde_json::from_str(line)?;
    let get_string = |pointer| record.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let record_type = require_field(get_string("/record_type"), "record_type")?;
    let computed_id = match record_type {
        "diagnostic" => id::compute_record_id(record_type, &["/level", "/path", "/message"].map(get_string)),
        _ => id::compute_record_id(record_type, &[line]),
    };
    let parse_header = || -> Result<Arc<RunHeader>, RecordParseError> {
        let fields: RecordFields = serde_json::from_str(line)?;
        Ok(fields.parse_run_header()?.into())
    };
    let (metadata, run_header) = match record_type {
        "diagnostic" => {
            let run_header = if record.get("profile").is_some() { parse_header().ok() } else { None };
            (Some(RunMetadataRecord::parse_diagnostic(&record)), run_header)
        }
        scope::RECORD_TYPE => (Some(RunMetadataRecord::parse_scope(&record, line.len())?), Some(parse_header()?)),
        _ => (None, None),
    };
    let (record_id, _) = id::choose_record_id(get_string("/record_id"), computed_id);
    Ok(OtherRecord {
        metadata,
        run_header,
        record_type: truncate_field(record_type),
        record_id,
        run_id: get_string("/run_id").into(),
        endpoint_id: EndpointId::from_device_id_or_hostname(
            get_string("/endpoint/device_id"),
            get_string("/endpoint/hostname"),
        )
        .unwrap_or_default(),
        profile: get_string("/profile").into(),
        schema_version: truncate_field(get_string("/schema_version")),
        scanner_version: truncate_field(get_string("/scanner_version")),
    })
}

fn require_field<'a>(text: &'a str, name: &'static str) -> Result<&'a str, RecordParseError> {
    if text.is_empty() { Err(RecordParseError::MissingField(name)) } else { Ok(text) }
}

fn parse_time_field(text: &str, name: &'static str) -> Result<Time, RecordParseError> {
    require_field(text, name)?.parse().map_err(|_| RecordParseError::InvalidTime(name))
}

/// A string field, borrowed from the line unless it contains escapes. An unsigned integer is read as its digits.
#[derive(Default, Serialize)]
pub(super) struct LenientStr<'a>(Cow<'a, str>);

impl Deref for LenientStr<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for LenientStr<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(text.into())
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.to_owned().into())
            }

            fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok("".into())
            }
        }

        deserializer.deserialize_any(Visitor).map(Self)
    }
}
