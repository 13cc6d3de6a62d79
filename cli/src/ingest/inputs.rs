//! Expands the paths on the command line into inputs. A path that cannot be read is reported, and the rest continue.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use walkdir::{DirEntry, WalkDir};

use super::report::IngestReport;
use crate::input_file::is_stdin;

pub struct IngestInput {
    source: InputSource,
    /// `None` for a pipe, which can be read only once.
    pub size_bytes: Option<u64>,
}

enum InputSource {
    File(PathBuf),
    StandardInput,
    Memory(&'static str, Arc<[u8]>),
}

impl IngestInput {
    pub fn from_bytes(name: &'static str, bytes: Vec<u8>) -> Self {
        Self { size_bytes: Some(bytes.len() as u64), source: InputSource::Memory(name, bytes.into()) }
    }

    pub fn name(&self) -> String {
        match &self.source {
            InputSource::File(path) => path.display().to_string(),
            InputSource::StandardInput => "standard input".into(),
            InputSource::Memory(name, _) => (*name).into(),
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match &self.source {
            InputSource::File(path) => Box::new(File::open(path)?),
            InputSource::StandardInput => Box::new(io::stdin()),
            InputSource::Memory(_, bytes) => Box::new(io::Cursor::new(bytes.clone())),
        })
    }
}

/// Expands `paths`. A directory yields every file under it, except hidden ones and those in `store_directory`.
pub fn find_inputs(paths: &[PathBuf], store_directory: Option<&Path>, report: &mut IngestReport) -> Vec<IngestInput> {
    let store_directory = store_directory.and_then(|directory| directory.canonicalize().ok());
    let is_store_directory = |entry: &DirEntry| {
        entry.file_type().is_dir() && store_directory.is_some() && entry.path().canonicalize().ok() == store_directory
    };
    let mut inputs = Vec::new();
    for path in paths {
        if is_stdin(path) {
            inputs.push(IngestInput { source: InputSource::StandardInput, size_bytes: None });
            continue;
        }
        let mut hidden_count = 0;
        let mut has_input_or_error = false;
        let should_visit = |entry: &DirEntry| {
            let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
            hidden_count += usize::from(is_hidden);
            !is_hidden && !is_store_directory(entry)
        };
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(should_visit) {
            match entry.and_then(to_input) {
                Ok(Some(input)) => inputs.push(input),
                Ok(None) => continue,
                Err(error) => {
                    let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
                    report.add_read_error(error.path().unwrap_or(path).display(), cause);
                }
            }
            has_input_or_error = true;
        }
        report.hidden_entry_count += hidden_count;
        if !has_input_or_error {
            report.add_read_error(path.display(), "it has no files to read");
        }
    }
    inputs
}

/// Returns `None` for a directory, and for a special file such as a named pipe unless the user named it explicitly.
fn to_input(entry: DirEntry) -> Result<Option<IngestInput>, walkdir::Error> {
    let metadata = entry.metadata()?;
    let is_named_explicitly = entry.depth() == 0;
    if metadata.is_dir() || !(metadata.is_file() || is_named_explicitly) {
        return Ok(None);
    }
    let size_bytes = metadata.is_file().then_some(metadata.len());
    Ok(Some(IngestInput { source: InputSource::File(entry.into_path()), size_bytes }))
}
