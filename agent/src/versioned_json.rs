//! The format of the settings file and the state file: `{"format": N, "content": ...}`.
//!
//! The settings contain the credential, so the files are readable only by their owner and no error quotes them.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::file_system::write_file_atomically;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct VersionedFile<T> {
    format: u32,
    content: T,
}

/// Returns `None` if `path` does not exist.
pub fn read_versioned_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let json = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result.with_context(|| format!("cannot read {}", path.display()))?,
    };
    // Parse errors are discarded with `ok()`, because their messages could quote the credential.
    let format_corruption_error = || format!("{} is corrupt; run `skep-agent install` again", path.display());
    let VersionedFile::<serde_json::Value> { format, content } =
        serde_json::from_slice(&json).ok().with_context(format_corruption_error)?;
    ensure!(
        format <= FORMAT_VERSION,
        "{} has format {format}, which is newer than this agent can read",
        path.display()
    );
    let content = serde_json::from_value(content).ok().with_context(format_corruption_error)?;
    Ok(Some(content))
}

pub fn write_versioned_json(path: &Path, content: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec_pretty(&VersionedFile { format: FORMAT_VERSION, content })?;
    write_file_atomically(path, &json, 0o600)
}
