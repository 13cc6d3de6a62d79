//! The description of a collector, from which the agent knows how to read a file and how to report its packages.

use crate::{CollectError, Collection};

/// How to parse one file format. [`crate::find_collector`] selects it by path.
pub struct Collector {
    /// The ecosystem of each package that does not override it, and of the coverage gap if `collect` fails.
    pub ecosystem: &'static str,
    /// The `source_type` of the package records, from which skep derives the kind of evidence.
    pub source_type: &'static str,
    /// The `package_manager` of the package records. An MCP server overrides it.
    pub package_manager: &'static str,
    pub role: FileRole,
    pub input_size: InputSize,
    /// Parses the file at the path, given the bytes that `input_size` selects.
    ///
    /// An error is a coverage gap, unless `role` is `Settings`. A file that only shares its name with the format gives
    /// an empty collection.
    pub collect: fn(FilePath, &[u8]) -> Result<Collection, CollectError>,
}

/// Determines how the agent uses a result, and whether it watches the file for changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileRole {
    /// The file describes any number of packages and is rewritten, like a lock file or an MCP configuration.
    Listing,
    /// The file belongs to one installed or cached package.
    Package,
    /// Like `Package`, but the result is used only if the scanner has no record for the file.
    Fallback,
    /// The file may name cache directories, and has no packages.
    Settings,
}

/// How much of a file a collector needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputSize {
    /// The collector is given no bytes.
    PathOnly,
    /// At most this many bytes from the start of the file.
    Prefix(u64),
    Entire,
}

impl InputSize {
    /// Returns the part of a file's `content` that the collector is given.
    pub fn select_bytes(self, content: &[u8]) -> &[u8] {
        match self {
            Self::PathOnly => &[],
            Self::Prefix(max_bytes) => content.get(..max_bytes as usize).unwrap_or(content),
            Self::Entire => content,
        }
    }
}

/// An absolute path, split at its last `/`.
#[derive(Clone, Copy, Debug)]
pub struct FilePath<'a> {
    pub directory: &'a str,
    pub name: &'a str,
}

impl<'a> FilePath<'a> {
    pub fn new(path: &'a str) -> Self {
        let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
        Self { directory, name }
    }

    /// Returns the names of the `N` nearest ancestor directories, the parent last. Missing ones are empty.
    pub fn ancestor_names<const N: usize>(self) -> [&'a str; N] {
        let mut names = [""; N];
        for (slot, name) in names.iter_mut().rev().zip(self.directory.rsplit('/')) {
            *slot = name;
        }
        names
    }
}
