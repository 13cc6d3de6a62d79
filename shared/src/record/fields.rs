//! The parsed fields of `package`, `finding` and `scan_summary` records.
//!
//! Each `size_bytes` method estimates the size that counts towards [`crate::limits::IngestLimits`].

use std::collections::BTreeMap;

use super::PackageSource;
use crate::{PackageVersion, RunId, StreamId, Text, Time};

/// The fields that all records of one run share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunHeader {
    pub stream: StreamId,
    pub run_id: RunId,
    pub scan: ScanMetadata,
}

/// The time, host and scanner of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScanMetadata {
    pub scan_time: Time,
    pub hostname: Text,
    pub username: Text,
    pub os: Text,
    pub arch: Text,
    pub scanner_name: Text,
    pub scanner_version: Text,
    pub schema_version: Text,
}

/// A package version in one file. It is coarser than a `record_id`, which changes with any attribute.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub ecosystem: Text,
    pub normalized_name: Text,
    pub version: Text,
    pub source_file: Text,
}

/// The fields of a `package` record, except those in [`RunHeader`] and [`Location`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PackageRecord {
    pub record_id: Text,
    pub package_name: Text,
    pub project_path: Text,
    pub root_kind: Text,
    pub install_scope: Text,
    pub package_manager: Text,
    pub source_type: Text,
    pub direct_dependency: Option<bool>,
    pub has_lifecycle_scripts: bool,
    pub lifecycle_scripts: Vec<Text>,
    pub confidence: Text,
    pub requested_spec: Text,
    pub server_name: Text,
    /// `None` counts as the registry.
    pub package_source: Option<PackageSource>,
    /// When a package manager downloaded the package, by the machine's clock. Only some caches record it.
    pub download_time: Option<Time>,
}

/// The fields of a `finding` record, except those in [`RunHeader`] and [`Location`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FindingRecord {
    pub record_id: Text,
    pub finding_type: Text,
    pub severity: Text,
    pub catalog_id: Text,
    pub catalog_name: Text,
    pub package_name: Text,
    pub root_kind: Text,
    pub project_path: Text,
    pub source_type: Text,
    pub confidence: Text,
    pub evidence: Text,
}

/// The fields of a `scan_summary` record, except those in [`RunHeader`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScanSummary {
    pub record_id: Text,
    pub id_matches: bool,
    pub end_time: Time,
    pub status: Text,
    pub roots: Vec<ScanRoot>,
    pub counts: BTreeMap<Text, i64>,
    pub package_records_emitted: u64,
    pub package_records_suppressed: u64,
    pub findings_emitted: u64,
    pub duplicates: u64,
    pub diagnostics_count: u64,
    pub files_considered: u64,
    pub timed_out: bool,
    pub duration_ms: i64,
    pub http_batches_attempted: u64,
    pub http_batches_succeeded: u64,
    pub http_batches_failed: u64,
    pub http_last_status: u64,
    pub error: Text,
}

/// A directory that the scanner was asked to scan. `path` is not normalized.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScanRoot {
    pub path: Text,
    pub kind: Text,
}

impl Location {
    /// Returns the package with the letter case of `package_name`, if the ecosystem's registry is case-sensitive.
    pub fn package_with_name_case<'a>(&'a self, package_name: &'a str) -> PackageVersion<&'a str> {
        let is_case_sensitive = matches!(&*self.ecosystem, "npm" | "go" | "rubygems");
        let name = if is_case_sensitive && package_name.eq_ignore_ascii_case(&self.normalized_name) {
            package_name
        } else {
            &self.normalized_name
        };
        PackageVersion { name, ..self.package() }
    }

    pub fn package(&self) -> PackageVersion<&str> {
        PackageVersion { ecosystem: &self.ecosystem, name: &self.normalized_name, version: &self.version }
    }
}

impl PackageRecord {
    pub fn size_bytes(&self) -> usize {
        let Self { record_id, package_name, project_path, root_kind, install_scope, package_manager, .. } = self;
        let Self { source_type, confidence, requested_spec, server_name, lifecycle_scripts, .. } = self;
        sum_field_bytes([record_id, package_name, project_path, root_kind, install_scope, package_manager, source_type])
            + sum_field_bytes([confidence, requested_spec, server_name])
            + lifecycle_scripts.iter().map(|script| size_of::<Text>() + script.len()).sum::<usize>()
    }
}

impl FindingRecord {
    pub(super) fn size_bytes(&self) -> usize {
        let Self { record_id, finding_type, severity, catalog_id, catalog_name, package_name, .. } = self;
        let Self { root_kind, project_path, source_type, confidence, evidence, .. } = self;
        sum_field_bytes([record_id, finding_type, severity, catalog_id, catalog_name, package_name])
            + sum_field_bytes([root_kind, project_path, source_type, confidence, evidence])
    }
}

impl ScanMetadata {
    pub fn size_bytes(&self) -> usize {
        let Self { hostname, username, os, arch, scanner_name, scanner_version, schema_version, .. } = self;
        sum_field_bytes([hostname, username, os, arch, scanner_name, scanner_version, schema_version])
    }
}

impl ScanSummary {
    pub fn size_bytes(&self) -> usize {
        sum_field_bytes([&self.record_id, &self.status, &self.error])
            + self
                .roots
                .iter()
                .map(|root| size_of::<ScanRoot>() + sum_field_bytes([&root.path, &root.kind]))
                .sum::<usize>()
            + self.counts.keys().map(|key| size_of::<(Text, i64)>() + key.len()).sum::<usize>()
    }
}

pub(super) fn sum_field_bytes<const N: usize>(fields: [&Text; N]) -> usize {
    fields.into_iter().map(Text::len).sum()
}
