//! A collector's output.

use serde::{Deserialize, Serialize};
use skep_shared::{Text, Time, record::PackageSource};

/// What a collector has found in one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Collection {
    pub packages: Vec<CollectedPackage>,
    /// The directory that the file belongs to, if that is not its parent: a cache's root, or a project.
    pub project_path: Option<String>,
    /// The file that the packages are reported under, if that is not the file that was read.
    pub source_file: Option<String>,
    /// The sources of packages that are reported under other files.
    pub source_hints: Vec<SourceHint>,
    /// Directories in which the file's settings put a cache. Each is absolute, or starts with `~/`.
    pub cache_directories: Vec<String>,
    /// The sorted segments of the arguments of MCP commands that are not packages. They may be secrets, so they
    /// never leave the machine. [`crate::is_private_record`] looks up the scanner's records in them.
    pub private_arguments: Vec<Text>,
    /// `packages` may lack a package that the file names. The file is a coverage gap, and its packages are reported too.
    pub is_incomplete: bool,
}

/// The source of the one package that `source_file` describes. It creates no record.
///
/// A local source suppresses advisories, so it needs evidence that a package cannot forge by containing a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceHint {
    /// The absolute path of a `package.json` or a `METADATA`.
    pub source_file: String,
    pub source: PackageSource,
}

/// The fields of a package record that vary within one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CollectedPackage {
    /// As the file spells it. For an alias, this is the name of the real package.
    pub name: Text,
    /// Empty if the file does not give one.
    pub version: Text,
    /// `None` for a registry package, or if the source is unknown.
    pub source: Option<PackageSource>,
    /// Overrides the collector's ecosystem. pnpm's store also contains crates and wheels.
    pub ecosystem: Option<Text>,
    /// Set only if a cache records it.
    pub download_time: Option<Time>,
    pub mcp_server: Option<Box<McpServer>>,
}

/// The fields that only the record of an MCP server has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    /// The server's key in the configuration.
    pub server_name: Text,
    /// The record's `package_manager`, which names the launcher as the scanner does.
    pub package_manager: Text,
    pub requested_spec: Text,
}

impl CollectedPackage {
    pub fn new(name: impl Into<Text>, version: impl Into<Text>) -> Self {
        Self { name: name.into(), version: version.into(), ..Self::default() }
    }

    pub fn with_source(name: impl Into<Text>, version: impl Into<Text>, source: Option<PackageSource>) -> Self {
        Self { source, ..Self::new(name, version) }
    }

    pub fn is_local(&self) -> bool {
        self.source.is_some_and(PackageSource::is_local)
    }
}

impl FromIterator<SourceHint> for Collection {
    fn from_iter<I: IntoIterator<Item = SourceHint>>(hints: I) -> Self {
        Self { source_hints: hints.into_iter().collect(), ..Self::default() }
    }
}

impl FromIterator<CollectedPackage> for Collection {
    fn from_iter<I: IntoIterator<Item = CollectedPackage>>(packages: I) -> Self {
        Self { packages: packages.into_iter().collect(), ..Self::default() }
    }
}
