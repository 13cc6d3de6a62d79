//! The ecosystem, name and version that identify one version of a package.

use std::fmt;

use super::Qualifier;
use crate::Text;

/// A package version as the scanner reported it. `PackageVersion<&str>` borrows from a location or an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PackageVersion<T = Text> {
    pub ecosystem: T,
    pub name: T,
    /// Empty if the version is unknown.
    pub version: T,
}

impl<'a> PackageVersion<&'a str> {
    /// Splits a gem's version from its platform, as in `1.16.0-arm64-darwin`. Any other package has no platform.
    pub fn split_platform(self) -> (&'a str, &'a str) {
        if self.ecosystem != "rubygems" {
            return (self.version, "");
        }
        // A gem's version never contains `-`.
        self.version.split_once('-').unwrap_or((self.version, ""))
    }

    /// Replaces `name` with [`Qualifier::registry_name`].
    pub fn with_registry_name(self, qualifier: &'a Qualifier) -> Self {
        Self { name: qualifier.registry_name(self.name), ..self }
    }

    pub fn into_owned(self) -> PackageVersion {
        PackageVersion { ecosystem: self.ecosystem.into(), name: self.name.into(), version: self.version.into() }
    }
}

/// Formats the package in command-line syntax: `npm:chalk@5.6.1`.
impl<T: AsRef<str>> fmt::Display for PackageVersion<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [ecosystem, name, version] = [&self.ecosystem, &self.name, &self.version].map(T::as_ref);
        write!(f, "{ecosystem}:{name}{}{version}", if version.is_empty() { "" } else { "@" })
    }
}
