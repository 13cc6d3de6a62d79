//! The scanner's records and the state enums, as ledgers and items store them.
//!
//! They are unchanged since format 1, except that format 4 added qualifiers, and format 5 added sources, caches and
//! change reports.

use std::collections::BTreeMap;

use skep_shared::{EndpointId, Profile, RunId, Text, Time, record, run};

use crate::schema::{Persist, persisted};

persisted! {
    struct StreamId for skep_shared::StreamId {
        endpoint_id as "endpoint_id": EndpointId,
        profile as "profile": Profile,
        uid as "uid": Text,
    }
}

persisted! {
    #[derive(Default)]
    #[serde(default)]
    struct ScanMetadata for record::ScanMetadata {
        scan_time as "scan_time": Time,
        hostname as "hostname": Text,
        username as "username": Text,
        os as "os": Text,
        arch as "arch": Text,
        scanner_name as "scanner_name": Text,
        scanner_version as "scanner_version": Text,
        schema_version as "schema_version": Text,
    }
}

persisted! {
    struct Location for record::Location {
        ecosystem as "ecosystem": Text,
        normalized_name as "normalized_name": Text,
        version as "version": Text,
        source_file as "source_file": Text,
    }
}

persisted! {
    struct PackageRecord for record::PackageRecord {
        record_id as "record_id": Text,
        package_name as "package_name": Text,
        project_path as "project_path": Text,
        root_kind as "root_kind": Text,
        install_scope as "install_scope": Text,
        package_manager as "package_manager": Text,
        source_type as "source_type": Text,
        direct_dependency as "direct_dependency": Option<bool>,
        has_lifecycle_scripts as "has_lifecycle_scripts": bool,
        lifecycle_scripts as "lifecycle_scripts": Vec<Text>,
        confidence as "confidence": Text,
        requested_spec as "requested_spec": Text,
        server_name as "server_name": Text,
        #[serde(default)]
        package_source as "package_source": Option<PackageSource>,
        #[serde(default)]
        download_time as "download_time": Option<Time>,
    }
}

persisted! {
    enum PackageSource for record::PackageSource {
        Git as "git",
        Tarball as "tarball",
        Path as "path",
        Workspace as "workspace",
    }
}

persisted! {
    enum PackageCache for record::PackageCache {
        Npm as "npm",
        Pnpm as "pnpm",
        Yarn as "yarn",
        YarnClassic as "yarn_classic",
        Bun as "bun",
        Cargo as "cargo",
        Uv as "uv",
        Wheel as "wheel",
    }
}

persisted! {
    struct FindingRecord for record::FindingRecord {
        record_id as "record_id": Text,
        finding_type as "finding_type": Text,
        severity as "severity": Text,
        catalog_id as "catalog_id": Text,
        catalog_name as "catalog_name": Text,
        package_name as "package_name": Text,
        root_kind as "root_kind": Text,
        project_path as "project_path": Text,
        source_type as "source_type": Text,
        confidence as "confidence": Text,
        evidence as "evidence": Text,
    }
}

persisted! {
    struct ScanSummary for record::ScanSummary {
        record_id as "record_id": Text,
        id_matches as "id_matches": bool,
        end_time as "end_time": Time,
        status as "status": Text,
        roots as "roots": Vec<ScanRoot>,
        counts as "counts": BTreeMap<Text, i64>,
        package_records_emitted as "package_records_emitted": u64,
        package_records_suppressed as "package_records_suppressed": u64,
        findings_emitted as "findings_emitted": u64,
        duplicates as "duplicates": u64,
        diagnostics_count as "diagnostics_count": u64,
        files_considered as "files_considered": u64,
        timed_out as "timed_out": bool,
        duration_ms as "duration_ms": i64,
        http_batches_attempted as "http_batches_attempted": u64,
        http_batches_succeeded as "http_batches_succeeded": u64,
        http_batches_failed as "http_batches_failed": u64,
        http_last_status as "http_last_status": u64,
        error as "error": Text,
    }
}

persisted! {
    struct ScanRoot for record::ScanRoot {
        path as "path": Text,
        kind as "kind": Text,
    }
}

persisted! {
    struct RunKey for run::RunKey {
        time as "time": Time,
        reported_time as "time_as_sent": Time,
        run_id as "run_id": RunId,
    }
}

persisted! {
    #[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
    #[serde(default)]
    struct Qualifier for skep_shared::Qualifier {
        package_name as "package_name": Option<Text>,
        launcher as "launcher": Option<Launcher>,
    }
}

persisted! {
    enum Launcher for skep_shared::Launcher {
        Npm as "npm",
        Pypi as "pypi",
        Docker as "docker",
        Remote as "remote",
        Unrecognized as "unrecognized",
    }
}

persisted! {
    enum Outcome for skep_shared::Outcome {
        Promoted as "promoted",
        Error as "error",
        Partial as "partial",
        TimedOut as "timed_out",
        FindingsOnly as "findings_only",
        Waiting as "waiting",
        Inconsistent as "inconsistent",
        Unfinished as "unfinished",
        Void as "void",
        ChangeReport as "change_report",
    }
}

persisted! {
    enum State for skep_shared::State {
        Present as "present",
        Sighted as "sighted",
        Unconfirmed as "unconfirmed",
        Removed as "removed",
        Resolved as "resolved",
        Allowed as "allowed",
    }
}

persisted! {
    enum EvidenceKind for record::EvidenceKind {
        Installed as "installed",
        Configured as "configured",
        Locked as "locked",
        Bundled as "bundled",
        Cached as "cached",
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) struct PackageVersion {
    #[serde(rename = "ecosystem")]
    pub ecosystem: Text,
    #[serde(rename = "name")]
    pub name: Text,
    #[serde(rename = "version")]
    pub version: Text,
}

impl Persist for skep_shared::PackageVersion {
    type Schema = PackageVersion;

    fn to_schema(&self) -> PackageVersion {
        let Self { ecosystem, name, version } = self.clone();
        PackageVersion { ecosystem, name, version }
    }

    /// Up to format 3, decisions and alerts store a package with any credential that the scanner sent.
    fn from_schema(PackageVersion { ecosystem, name, version }: PackageVersion) -> Self {
        Self { ecosystem, name, version }.redact_credentials()
    }
}

pub(crate) type ChunkId = [u8; 16];

impl Persist for run::ChunkId {
    type Schema = ChunkId;

    fn to_schema(&self) -> ChunkId {
        self.0
    }

    fn from_schema(schema: ChunkId) -> Self {
        Self(schema)
    }
}
