//! The character test and the regex constructor that the parsers share.

use regex::Regex;

/// Returns `true` if the ASCII string `characters` contains `character`. For a short string, this is several times as
/// fast as `str::contains`.
#[inline(always)]
pub(crate) fn is_one_of(character: char, characters: &str) -> bool {
    characters.bytes().any(|byte| char::from(byte) == character)
}

/// Compiles a `pattern` that is written in the source code. Panics if `pattern` is invalid, so it must not be input.
pub(crate) fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a built-in pattern is valid")
}
