//! The fields of a package record that identify it or can contain a secret.

use std::{borrow::Cow, hash::BuildHasher};

use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};
use skep_collectors::{CollectedPackage, Collection, FilePath};
use skep_shared::{Text, Time, naming::normalize_name, record::redact_package_identity, text::redact_credentials};

use crate::plan::CollectedFile;

/// A hash of the fields by which a scanner's record and a collector's are the same package.
pub type PackageKey = u64;

/// A hash of a record's `source_file`.
pub type FileKey = u64;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PackageFields<'a> {
    #[serde(borrow)]
    pub ecosystem: Cow<'a, str>,
    pub package_name: Text,
    pub normalized_name: Text,
    pub version: Text,
    #[serde(borrow)]
    pub project_path: Cow<'a, str>,
    #[serde(borrow)]
    pub source_file: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub requested_spec: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub server_name: Text,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub download_time: Option<Time>,
}

/// The hash need not be stable across versions: a changed one only makes a change check report a package again.
pub fn compute_file_key(source_file: &str) -> FileKey {
    FixedState::default().hash_one(source_file)
}

impl<'a> PackageFields<'a> {
    /// `package` is in `collection`, which is the result of `file`.
    pub fn from_collected(file: &'a CollectedFile, collection: &'a Collection, package: &'a CollectedPackage) -> Self {
        let ecosystem = package.ecosystem.as_ref().unwrap_or(&file.ecosystem);
        let server = package.mcp_server.as_deref().cloned().unwrap_or_default();
        Self {
            ecosystem: ecosystem.as_str().into(),
            package_name: package.name.clone(),
            normalized_name: normalize_as_scanner(ecosystem, &package.name),
            version: package.version.clone(),
            project_path: collection.project_path.as_deref().unwrap_or(FilePath::new(&file.path).directory).into(),
            source_file: file.path.as_str().into(),
            requested_spec: server.requested_spec,
            server_name: server.server_name,
            download_time: package.download_time,
        }
    }

    /// Returns a copy with no credentials or query strings.
    pub fn to_redacted(&self) -> PackageFields<'_> {
        let mut redacted = PackageFields {
            ecosystem: Cow::Borrowed(&self.ecosystem),
            package_name: self.package_name.clone(),
            normalized_name: self.normalized_name.clone(),
            version: self.version.clone(),
            project_path: redact_credentials(&self.project_path),
            source_file: redact_credentials(&self.source_file),
            requested_spec: redact_credentials(&self.requested_spec).into(),
            server_name: redact_credentials(&self.server_name).into(),
            download_time: self.download_time,
        };
        redact_package_identity(&mut redacted.normalized_name, &mut redacted.package_name, &mut redacted.version);
        redacted
    }

    pub fn compute_key(&self) -> PackageKey {
        let is_case_sensitive = self.ecosystem == "npm" && !self.package_name.is_empty();
        let name = if is_case_sensitive { self.package_name.trim() } else { &self.normalized_name };
        let Self { ecosystem, version, source_file, requested_spec, server_name, download_time, .. } = self;
        FixedState::default().hash_one((
            source_file,
            ecosystem,
            name,
            version,
            requested_spec,
            server_name,
            download_time,
        ))
    }
}

/// The scanner folds separators only in PyPI names.
fn normalize_as_scanner(ecosystem: &str, name: &str) -> Text {
    normalize_name(if ecosystem == "pypi" { ecosystem } else { "npm" }, name).into()
}
