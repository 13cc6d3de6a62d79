//! The single definition of the syntax of a version token.

use super::order::parse_release_numbers;
use crate::lexing::is_one_of;

const MAX_VERSION_BYTES: usize = 256;

/// The variants are ordered by the confidence that the token is a version, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VersionShape {
    /// An integer, which may be a count.
    Integer,
    /// Has a dot, but may be a score, a date or an IP address.
    Dotted,
    /// Has three components, and is not a date.
    ThreeComponent,
}

pub(crate) fn is_version_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || is_one_of(character, ".+-_!*")
}

/// Returns the version token that `text` starts with, and its shape.
fn scan_version(text: &str) -> Option<(&str, VersionShape)> {
    let number = text.trim_prefix(['v', 'V']);
    if !number.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let len = text.bytes().take(MAX_VERSION_BYTES).take_while(|&byte| is_version_character(byte.into())).count();
    let token = &text[..len];
    let rest = token.trim_prefix(['v', 'V']).trim_start_matches(|c: char| c.is_ascii_digit());
    if rest.is_empty() {
        return Some((token, VersionShape::Integer));
    }
    let has_component = rest.strip_prefix(['.', '!'])?.starts_with(|c: char| c.is_ascii_digit() || is_one_of(c, "xX*"));
    // For example, "1.5M downloads".
    let is_count = token.strip_suffix(['k', 'K', 'm', 'M', 'B']).is_some_and(|number| number.parse::<f32>().is_ok());
    let has_three_components = token.split(['-', '+']).next().is_some_and(|release| release.split('.').count() == 3)
        && token.split('.').all(|component| !matches!(component.parse(), Ok(1990..2100_u32)));
    (has_component && !is_count)
        .then_some((token, if has_three_components { VersionShape::ThreeComponent } else { VersionShape::Dotted }))
}

/// Returns the shape of `word`, if all of it is a version.
pub(crate) fn classify_version(word: &str) -> Option<VersionShape> {
    scan_version(word).filter(|(token, _)| token.len() == word.len()).map(|(_, shape)| shape)
}

/// Returns `true` if `text` starts with a version that is not just an integer.
pub(crate) fn starts_with_version(text: &str) -> bool {
    scan_version(text).is_some_and(|(_, shape)| shape >= VersionShape::Dotted)
}

/// Returns `true` if `version` is a dotted date. A spreadsheet converts `4.1.1` to `04.01.2001` in some locales.
pub(super) fn is_date(version: &str) -> bool {
    matches!(parse_release_numbers(version)[..], [1..=31, 1..=12, 1930..=2099])
}
