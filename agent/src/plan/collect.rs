//! Reads one file and runs its collector. A file that is huge, special, locked or malformed costs only that file.

use std::{
    fs::File,
    io::{self, Read},
    panic,
    path::Path,
};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use skep_collectors::{CollectError, Collection, Collector, FilePath, FileRole, InputSize};
use skep_shared::Text;

use super::printed_path::{format_io_error, format_path};

/// A collector holds a whole file in memory.
const MAX_FILE_MIB: u64 = 64;

/// The result of one collector for one file.
#[derive(Debug, Serialize, Deserialize)]
pub struct CollectedFile {
    /// The `source_file` of the packages.
    pub path: String,
    pub ecosystem: Text,
    pub source_type: Text,
    pub package_manager: Text,
    /// See [`FileRole::Fallback`].
    pub is_fallback: bool,
    pub result: Result<Collection, CollectFailure>,
}

impl CollectedFile {
    /// Marks the packages as from a registry.
    pub fn without_sources(mut self) -> Self {
        for package in self.result.iter_mut().flat_map(|collection| &mut collection.packages) {
            package.source = None;
        }
        self
    }
}

/// Why a file is a skipped path.
#[derive(Debug, Serialize, Deserialize)]
pub struct CollectFailure {
    pub reason: String,
    /// The scanner may have parsed the file without an error, and still have missed its packages.
    pub is_unknown_version: bool,
}

impl From<String> for CollectFailure {
    fn from(reason: String) -> Self {
        Self { reason, is_unknown_version: false }
    }
}

impl From<CollectError> for CollectFailure {
    fn from(error: CollectError) -> Self {
        Self { reason: error.to_string(), is_unknown_version: error == CollectError::UnknownVersion }
    }
}

/// Returns `None` if the file at `path` has been deleted, or is empty and cannot be parsed.
pub fn collect_file(collector: &Collector, path: &Path) -> Option<CollectedFile> {
    let printed_path = format_path(path);
    let mut result = match read_input(path, collector.input_size) {
        Ok(bytes) => match panic::catch_unwind(|| (collector.collect)(FilePath::new(&printed_path), &bytes)) {
            Ok(Err(_)) if bytes.is_empty() && collector.input_size != InputSize::PathOnly => return None,
            Ok(result) => result.map_err(CollectFailure::from),
            Err(_) => Err(String::from("its parser failed").into()),
        },
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        Err(error) => Err(format_io_error(&error).into()),
    };
    let source_file = result.as_mut().ok().and_then(|collection| {
        collection.packages.shrink_to_fit();
        collection.source_file.take()
    });
    Some(CollectedFile {
        path: source_file.unwrap_or(printed_path),
        ecosystem: collector.ecosystem.into(),
        source_type: collector.source_type.into(),
        package_manager: collector.package_manager.into(),
        is_fallback: collector.role == FileRole::Fallback,
        result,
    })
}

fn read_input(path: &Path, input_size: InputSize) -> io::Result<Vec<u8>> {
    let max_bytes = match input_size {
        InputSize::PathOnly => return Ok(Vec::new()),
        InputSize::Prefix(max_bytes) => max_bytes,
        InputSize::Entire => u64::MAX,
    };
    // Without `NONBLOCK`, this would wait for another process's lease, or on a FIFO that has just replaced the file.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    let byte_count = metadata.len().min(max_bytes);
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if byte_count > MAX_FILE_MIB << 20 {
        return Err(io::Error::other(format!("it is larger than {MAX_FILE_MIB} MiB")));
    }
    let mut bytes = Vec::with_capacity(byte_count as usize);
    file.take(byte_count).read_to_end(&mut bytes)?;
    Ok(bytes)
}
