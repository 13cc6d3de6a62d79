//! Exceptions and resolutions, as decisions, snapshots and ledgers store them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_shared::{EndpointId, Text, Time, decision};

use super::records::{PackageVersion, Qualifier};
use crate::{
    model::decisions,
    schema::{Persist, persisted},
};

persisted! {
    struct ExceptionRule for decision::ExceptionRule {
        spec as "spec": String,
        versions as "versions": Text,
        allowed_packages as "held": Vec<AllowedPackage>,
        advisory_keys as "advisories": Vec<Text>,
        expires_at as "until": Option<Time>,
        endpoint_id as "endpoint_id": Option<EndpointId>,
        path as "path": Option<Text>,
    }
}

persisted! {
    struct Resolution for decision::Resolution {
        ingested_through as "landed_by": Time,
        packages as "packages": Vec<ResolvedPackage>,
    }
}

persisted! {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct ResolvedPackage for decision::ResolvedPackage {
        package as "package": PackageVersion,
        requested_spec as "requested_spec": Option<Text>,
        #[serde(default)]
        qualifier as "qualifier": Option<Qualifier>,
    }
}

persisted! {
    struct MigratedExceptions for decisions::MigratedExceptions {
        allowed_packages as "held": BTreeMap<u64, Vec<AllowedPackage>>,
        is_alerted as "is_alerted": bool,
    }
}

/// Format 3 has no `qualifier`.
#[derive(Serialize, Deserialize)]
pub(crate) struct AllowedPackage {
    #[serde(rename = "ecosystem")]
    ecosystem: Text,
    #[serde(rename = "name")]
    name: Text,
    #[serde(rename = "version")]
    version: Text,
    #[serde(default, rename = "qualifier")]
    qualifier: Option<Qualifier>,
}

impl Persist for decision::AllowedPackage {
    type Schema = AllowedPackage;

    fn to_schema(&self) -> AllowedPackage {
        let PackageVersion { ecosystem, name, version } = self.package.to_schema();
        AllowedPackage { ecosystem, name, version, qualifier: self.qualifier.to_schema() }
    }

    fn from_schema(AllowedPackage { ecosystem, name, version, qualifier }: AllowedPackage) -> Self {
        Self {
            package: Persist::from_schema(PackageVersion { ecosystem, name, version }),
            qualifier: Persist::from_schema(qualifier),
        }
    }
}
