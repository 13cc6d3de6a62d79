//! Detects the two kinds of path that macOS lists, but that the agent must not open.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(target_os = "macos"), allow(dead_code, reason = "only macOS has such paths"))]
pub enum Availability {
    OnDisk,
    /// Reading the file, or listing the directory, would download it.
    CloudOnly,
    /// Only entitled system processes can open the directory, even with Full Disk Access. It contains no packages.
    DataVault,
}

#[cfg(target_os = "macos")]
pub fn detect_availability(path: &Path) -> Availability {
    use std::os::macos::fs::MetadataExt;

    // From `<sys/stat.h>`.
    const UF_DATAVAULT: u32 = 0x80;
    const SF_DATALESS: u32 = 0x4000_0000;

    match path.metadata() {
        Ok(metadata) if metadata.st_flags() & SF_DATALESS != 0 => Availability::CloudOnly,
        Ok(metadata) if metadata.st_flags() & UF_DATAVAULT != 0 => Availability::DataVault,
        // A vault hides even its metadata. A directory that only needs Full Disk Access does not.
        Err(_) if path.symlink_metadata().is_err_and(|error| is_not_permitted(&error)) => Availability::DataVault,
        _ => Availability::OnDisk,
    }
}

#[cfg(target_os = "macos")]
fn is_not_permitted(error: &std::io::Error) -> bool {
    rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::PERM)
}

#[cfg(not(target_os = "macos"))]
pub fn detect_availability(_path: &Path) -> Availability {
    Availability::OnDisk
}

/// Before macOS 14, iCloud Drive replaces a file `NAME` that is only in the cloud with `.NAME.icloud`. Returns `NAME`.
pub fn parse_placeholder_name(name: &str) -> Option<&str> {
    name.strip_suffix(".icloud")?.strip_prefix('.')
}
