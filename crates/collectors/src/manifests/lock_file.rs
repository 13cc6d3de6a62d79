//! The steps that all lock file formats share: decoding, merge conflicts, format versions and deduplication.
//!
//! A name and version is reported once for each file, and is local only if every entry for it is local.

use std::ops::RangeBounds;

use super::conflict;
use crate::{CollectError, CollectedPackage, Collection, Collector, FilePath, FileRole, InputSize, text::decode_text};

/// A longer list would use much of a run's record limit.
const MAX_PACKAGES: usize = 100_000;

pub type ParseResult = Result<Vec<CollectedPackage>, CollectError>;

pub const fn define_collector(
    ecosystem: &'static str,
    source_type: &'static str,
    package_manager: &'static str,
    collect: fn(FilePath, &[u8]) -> Result<Collection, CollectError>,
) -> Collector {
    Collector {
        ecosystem,
        source_type,
        package_manager,
        role: FileRole::Listing,
        input_size: InputSize::Entire,
        collect,
    }
}

/// Applies `parse` to the text in `bytes` or, if it has merge conflicts, to each side.
///
/// A local package without a version is omitted: it would be a possible match for every listed version of its name.
pub fn collect_packages(bytes: &[u8], parse: impl Fn(&str) -> ParseResult) -> Result<Collection, CollectError> {
    let text = decode_text(bytes);
    let mut packages = Vec::new();
    for side in conflict::split_sides(&text)? {
        if !side.trim().is_empty() {
            packages.append(&mut parse(&side)?);
            check_package_count(&packages)?;
        }
    }
    packages.retain(|package| !(package.is_local() && package.version.is_empty()));
    packages.sort_by(|left, right| {
        (&left.name, &left.version, left.is_local()).cmp(&(&right.name, &right.version, right.is_local()))
    });
    packages.dedup_by(|later, earlier| later.name == earlier.name && later.version == earlier.version);
    Ok(Collection { packages, ..Collection::default() })
}

pub fn check_package_count(packages: &[CollectedPackage]) -> Result<(), CollectError> {
    if packages.len() > MAX_PACKAGES { Err(CollectError::TooLarge) } else { Ok(()) }
}

/// Checks that the major component of `format_version`, such as `9.0`, is in `supported_majors`.
pub fn check_format_version(
    format_version: impl ToString,
    supported_majors: impl RangeBounds<u32>,
) -> Result<(), CollectError> {
    match format_version.to_string().split('.').next().map(str::parse) {
        Some(Ok(major)) if supported_majors.contains(&major) => Ok(()),
        _ => Err(CollectError::UnknownVersion),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::list_packages;

    #[test]
    fn registry_entry_takes_precedence_over_local_entry() {
        let local = "[[package]]\nname = 'fern'\nversion = '1.0.0'\n";
        let registry = format!("{local}source = 'sparse+https://registry.example/'\n");
        assert_eq!(list_packages("/Cargo.lock", format!("{local}{registry}")), ["fern@1.0.0"]);
        assert_eq!(list_packages("/Cargo.lock", format!("{registry}{local}")), ["fern@1.0.0"]);
    }

    #[test]
    fn blank_file_has_no_packages() {
        assert!(list_packages("/package-lock.json", "\u{feff}\r\n").is_empty());
    }

    #[test]
    fn carriage_return_ends_a_line() {
        assert_eq!(
            list_packages("/yarn.lock", "# yarn lockfile v1\rfern@^1.0.0:\r  version \"1.2.3\"\r"),
            ["fern@1.2.3"]
        );
    }

    #[test]
    fn utf16_file_is_decoded() {
        let bytes: Vec<u8> = "\u{feff}fern==1.0\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(list_packages("/requirements.txt", bytes), ["fern@1.0"]);
    }
}
