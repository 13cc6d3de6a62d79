//! Exceptions to the watched lists.

use std::{collections::BTreeSet, fmt};

use crate::{EndpointId, PackageVersion, Qualifier, Text, Time, text::redact_credentials};

/// Selects the rows that, according to an operator, are not the package that an advisory refers to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExceptionRule {
    /// The package spec as the operator entered it. It is only displayed.
    pub spec: String,
    /// The versions that `spec` names. Empty means any version.
    pub versions: Text,
    /// The matching packages that machines had when the exception was created. Only these are covered.
    pub allowed_packages: BTreeSet<AllowedPackage>,
    /// The advisories that the exception applies to.
    pub advisory_keys: BTreeSet<Text>,
    pub expires_at: Option<Time>,
    pub endpoint_id: Option<EndpointId>,
    /// Limits the exception to a directory. A path that starts with `~/` applies to every home directory.
    pub path: Option<Text>,
}

/// A package version that machines had when an exception was made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AllowedPackage {
    pub package: PackageVersion,
    /// `None` in a decision of format 3 until it is migrated. `None` matches any qualifier.
    pub qualifier: Option<Qualifier>,
}

/// An exception, and the decision that made it.
#[derive(Clone, Debug, PartialEq)]
pub struct Exception {
    pub decision_number: u64,
    pub created_at: Time,
    pub reason: String,
    pub rule: ExceptionRule,
}

impl Exception {
    /// Returns `true` if the exception was recorded before packages had qualifiers, and has not been migrated.
    pub fn is_missing_qualifiers(&self) -> bool {
        self.rule.allowed_packages.iter().any(|allowed| allowed.qualifier.is_none())
    }

    pub fn is_expired(&self, now: Time) -> bool {
        self.rule.expires_at.is_some_and(|expires_at| expires_at <= now)
    }
}

impl ExceptionRule {
    /// Returns [`Self::spec`] for display. A version in it may be a URL with a credential.
    pub fn format_spec(&self) -> String {
        redact_credentials(&self.spec).into_owned()
    }
}

impl fmt::Display for ExceptionRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.format_spec())?;
        if let Some(endpoint_id) = &self.endpoint_id {
            write!(f, " on {endpoint_id}")?;
        }
        if let Some(path) = &self.path {
            write!(f, " under {path}")?;
        }
        if let Some(expires_at) = self.expires_at {
            write!(f, " until {}", expires_at.format_to_minute())?;
        }
        Ok(())
    }
}
