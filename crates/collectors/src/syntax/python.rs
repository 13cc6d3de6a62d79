//! The name and version of a Python distribution, in a requirement or a file name.

use percent_encoding::percent_decode_str;

use crate::{CollectedPackage, FilePath, syntax::location::strip_archive_extension, text::starts_with_digit};

/// Splits `text` after its leading distribution name, which may be empty.
pub fn split_distribution_name(text: &str) -> (&str, &str) {
    let name_end = text.find(|character: char| !character.is_ascii_alphanumeric() && !"-_.".contains(character));
    text.split_at(name_end.unwrap_or(text.len()))
}

/// Parses `name[-version[-tags]]`, the stem of a wheel, an egg or a metadata directory. The version may be empty.
pub fn parse_stem(stem: &str) -> (&str, &str) {
    // Current tools escape `-` in the name, but older ones do not.
    let version_start = stem.match_indices('-').map(|(index, _)| index + 1).find(|&index| {
        let component = stem[index..].split('-').next().unwrap_or_default();
        starts_with_digit(component) && (component.contains('.') || component.bytes().all(|byte| byte.is_ascii_digit()))
    });
    match version_start {
        Some(index) => (&stem[..index - 1], stem[index..].split('-').next().unwrap_or_default()),
        None => (stem, ""),
    }
}

/// Returns the distribution in the archive at `location`, if its file name has a version.
pub fn parse_archive_location(location: &str) -> Option<CollectedPackage> {
    let stem = percent_decode_str(FilePath::new(strip_archive_extension(location)?).name).decode_utf8_lossy();
    let (name, version) = parse_stem(&stem);
    (!name.is_empty() && !version.is_empty()).then(|| CollectedPackage::new(name, version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_is_the_first_numeric_component() {
        assert_eq!(parse_stem("fern_tool-1.2.3-1-py3-none-any"), ("fern_tool", "1.2.3"));
        assert_eq!(parse_stem("fern-2fa-20240101"), ("fern-2fa", "20240101"));
        assert_eq!(parse_stem("fern-tool"), ("fern-tool", ""));
    }
}
