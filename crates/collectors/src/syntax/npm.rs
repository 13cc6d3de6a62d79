//! npm's names, versions and `name@reference` specifiers. A reference is a version, a range, a URL or a path.
//!
//! Nothing here allocates.

use crate::text::{consists_of, list_splits};

/// npm's limits.
const MAX_NAME_LENGTH: usize = 214;
const MAX_VERSION_LENGTH: usize = 256;

/// Returns `true` for `MAJOR.MINOR.PATCH` with an optional suffix. Old npm versions omit the hyphen: `1.0.0beta`.
pub fn is_version(text: &str) -> bool {
    fn strip_number(text: &str) -> Option<&str> {
        let rest = text.trim_start_matches(|character: char| character.is_ascii_digit());
        (rest.len() < text.len()).then_some(rest)
    }
    let is_suffix = |suffix: &str| {
        !suffix.starts_with('.') && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-+".contains(&byte))
    };
    text.len() <= MAX_VERSION_LENGTH
        && strip_number(text)
            .and_then(|rest| strip_number(rest.strip_prefix('.')?))
            .and_then(|rest| strip_number(rest.strip_prefix('.')?))
            .is_some_and(is_suffix)
}

/// Returns `true` for `NAME` or `@SCOPE/NAME`, in the characters that npm has ever permitted.
pub fn is_package_name(text: &str) -> bool {
    let is_component = |component| consists_of(component, "-_.!~*'()");
    text.len() <= MAX_NAME_LENGTH
        && match text.strip_prefix('@').and_then(|scoped_name| scoped_name.split_once('/')) {
            Some((scope, name)) => is_component(scope) && is_component(name),
            None => is_component(text),
        }
}

/// Splits `NAME-VERSION` at the first hyphen that a version follows, since both parts may contain hyphens and digits.
pub fn split_archive_stem(stem: &str) -> Option<(&str, &str)> {
    list_splits(stem, "-").find(|(_, version)| is_version(version))
}

/// Splits `specifier` into a name, which may have a scope, and a reference.
pub fn split_specifier(specifier: &str) -> Option<(&str, &str)> {
    let (separator_index, _) = specifier.match_indices('@').find(|&(index, _)| index > 0)?;
    Some((&specifier[..separator_index], &specifier[separator_index + 1..]))
}

/// Returns the real name and reference, if `reference` is an alias such as `npm:fern-pad@1.2.3`.
pub fn parse_alias(reference: &str) -> Option<(&str, &str)> {
    split_specifier(reference.strip_prefix("npm:")?)
}

/// Like [`split_specifier`], for text that may be something else, such as a URL with a user name.
pub fn split_valid_specifier(text: &str) -> Option<(&str, &str)> {
    split_specifier(text).filter(|(name, _)| is_package_name(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn archive_stem_is_split_before_the_version() {
        let cases = [
            ("fern-pad-1.2.3", Some(("fern-pad", "1.2.3"))),
            ("fern-2-0.10.0", Some(("fern-2", "0.10.0"))),
            ("fern-1.0-1.2.3", Some(("fern-1.0", "1.2.3"))),
            ("fern-1.2.3-rc-4.5.6+spec-1.1.0", Some(("fern", "1.2.3-rc-4.5.6+spec-1.1.0"))),
            ("fern-1.2", None),
            ("-1.2.3", None),
            ("é-é", None),
        ];
        for (stem, expected) in cases {
            assert_eq!(split_archive_stem(stem), expected, "{stem}");
        }
    }

    #[test]
    fn url_with_credentials_is_not_a_package_spec() {
        assert_eq!(split_valid_specifier("https://ana:secret@git.example/fern"), None);
    }
}
