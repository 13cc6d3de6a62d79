//! Removes credentials from a package or a finding. The agent does so before it spools a record, and the parser does so
//! for other senders, so that only raw storage contains them.

use std::{borrow::Cow, sync::Arc};

use super::{Observation, ObservationDetail};
use crate::{
    Text,
    text::{may_contain_url, redact_credentials},
};

impl Observation {
    /// Redacts every field that can contain a URL. `record_id` remains that of the original line.
    pub fn redact_credentials(self) -> Self {
        if !self.may_contain_url() {
            return self;
        }
        let mut location = (*self.location).clone();
        let mut detail = self.detail.clone();
        let (package_name, other_fields) = match &mut detail {
            ObservationDetail::Package(package) => {
                let package = Arc::make_mut(package);
                (
                    &mut package.package_name,
                    vec![&mut package.project_path, &mut package.requested_spec, &mut package.server_name],
                )
            }
            ObservationDetail::Finding(finding) => {
                let finding = Arc::make_mut(finding);
                (&mut finding.package_name, vec![&mut finding.project_path, &mut finding.evidence])
            }
        };
        redact_package_identity(&mut location.normalized_name, package_name, &mut location.version);
        redact_field(&mut location.source_file);
        other_fields.into_iter().for_each(redact_field);
        let redacted = Self::new(location.into(), detail, self.id_matches);
        if self.is_superseded { redacted.into_superseded() } else { redacted }
    }

    fn may_contain_url(&self) -> bool {
        let location = &self.location;
        let details = match &self.detail {
            ObservationDetail::Package(package) => {
                [&package.package_name, &package.requested_spec, &package.server_name]
            }
            ObservationDetail::Finding(finding) => [&finding.package_name, &finding.evidence, &finding.evidence],
        };
        let fields = [&location.normalized_name, &location.version, &location.source_file, self.project_path()];
        is_start_of_url_key(&location.normalized_name)
            || fields.into_iter().chain(details).any(|field| may_contain_url(field))
    }
}

impl crate::PackageVersion {
    /// Redacts the name and version in the same way as those of a record.
    pub fn redact_credentials(mut self) -> Self {
        redact_name_and_version(&mut self.name, &mut self.version);
        self
    }
}

/// Redacts the names and the version of one record. One URL may span a name and the version.
pub fn redact_package_identity(normalized_name: &mut Text, package_name: &mut Text, version: &mut Text) {
    let is_same_name = package_name.eq_ignore_ascii_case(normalized_name);
    redact_name_and_version(package_name, &mut version.clone());
    redact_name_and_version(normalized_name, version);
    // A token in a path is recognized by its letter case, which the normalized name has lost.
    if is_same_name && !package_name.eq_ignore_ascii_case(normalized_name) {
        *normalized_name = package_name.to_lowercase();
    }
}

/// The scanner splits a pnpm key such as `name@https://user:token@host/file.tgz` at a `/`, into a name and a version.
fn is_start_of_url_key(name: &str) -> bool {
    name.ends_with(':') || name.contains("://")
}

fn redact_name_and_version(name: &mut Text, version: &mut Text) {
    if !is_start_of_url_key(name) || version.is_empty() {
        redact_field(name);
        redact_field(version);
        return;
    }
    let key = format!("{name}/{version}");
    let redacted = redact_credentials(&key);
    if redacted != key {
        let (redacted_name, redacted_version) = redacted.rsplit_once('/').unwrap_or((&redacted, ""));
        *name = redacted_name.into();
        *version = redacted_version.into();
    }
}

fn redact_field(field: &mut Text) {
    if let Cow::Owned(redacted) = redact_credentials(field) {
        *field = redacted.into();
    }
}
