//! Reads a file that the user names, such as an advisory list or a device export. `-` is standard input.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Result, anyhow, ensure};

/// OSV's export of every npm advisory is about a fifth of this size.
const MAX_FILE_BYTES: u64 = 1 << 30;

pub fn read_file_or_stdin(path: &Path) -> Result<Vec<u8>> {
    // The error is converted to text, because an `io::Error` would get the exit status of a store failure.
    let bytes = read_up_to(path, MAX_FILE_BYTES + 1).map_err(|error| anyhow!("{}: {error}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{} is larger than the limit of 1 GiB", path.display());
    Ok(bytes)
}

fn read_up_to(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let reader: Box<dyn Read> = if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    reader.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn format_input_name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}
