//! pip's requirements and constraints files.
//!
//! Only a requirement that is pinned to a version or to a location is a package. Any other line is ignored, because a
//! file with such a name may be prose.

use skep_shared::naming::parse_pinned_version;

use crate::{
    CollectedPackage, Collector, FilePath,
    manifests::lock_file::{ParseResult, check_package_count, collect_packages, define_collector},
    syntax::{
        location::classify_location,
        python::{parse_archive_location, split_distribution_name},
    },
};

pub static COLLECTOR: Collector =
    define_collector("pypi", "pip-requirements", "pip", |_, bytes| collect_packages(bytes, parse_requirements));

/// Returns `true` if the name of the text file at `path`, or of its directory, marks it as a requirements file.
pub fn matches_path(path: FilePath) -> bool {
    const KEYWORDS: [&str; 4] = ["requirement", "requirements", "constraints", "reqs"];
    let is_keyword = |word: &str| KEYWORDS.iter().any(|keyword| word.eq_ignore_ascii_case(keyword));
    let [grandparent_name, parent_name] = path.ancestor_names();
    path.name.contains("equirements")
        || path.name.split(|character: char| !character.is_ascii_alphabetic()).any(is_keyword)
        || matches!(path.name, "freeze.txt" | "pip-freeze.txt" | "pip_freeze.txt")
        || is_keyword(parent_name)
        || grandparent_name == "requirements"
}

fn parse_requirements(text: &str) -> ParseResult {
    let mut packages = Vec::new();
    let mut logical_line = String::new();
    // The empty line ends a continuation at the end of the file.
    for line in text.lines().chain([""]) {
        let line = strip_comment(line);
        logical_line.push_str(line.trim_suffix('\\'));
        if !line.ends_with('\\') {
            packages.extend(parse_line(logical_line.trim()));
            check_package_count(&packages)?;
            logical_line.clear();
        }
    }
    Ok(packages)
}

fn strip_comment(line: &str) -> &str {
    let mut prefixes = line.match_indices('#').map(|(index, _)| &line[..index]);
    prefixes.find(|prefix| prefix.is_empty() || prefix.ends_with(char::is_whitespace)).unwrap_or(line).trim_end()
}

fn parse_line(line: &str) -> Option<CollectedPackage> {
    let line = line.strip_prefix("--editable").or_else(|| line.strip_prefix("-e")).unwrap_or(line);
    let requirement = line.trim_prefix('=').trim_start();
    if requirement.starts_with('-') {
        return None;
    }
    let (name, rest) = split_distribution_name(requirement);
    let rest = rest.trim_start();
    let rest = if rest.starts_with('[') { rest.split_once(']')?.1.trim_start() } else { rest };
    let has_name = name.starts_with(|character: char| character.is_ascii_alphanumeric());
    match rest.chars().next() {
        // An email address has no `/`.
        Some('@') if has_name && name != "git" && rest.contains('/') => parse_location(Some(name), &rest[1..]),
        Some('=' | '<' | '>' | '!' | '~' | '(') if has_name => Some(CollectedPackage::new(name, find_pin(rest)?)),
        _ => parse_location(None, requirement),
    }
}

/// Returns the pinned version in `specifiers`, which may be followed by a marker and options.
fn find_pin(specifiers: &str) -> Option<&str> {
    // `conda list --export` writes a package that pip installed as `name=version=pypi_0`.
    if let Some(version) = specifiers.strip_suffix("=pypi_0") {
        return version.strip_prefix('=');
    }
    let specifiers = specifiers.split(';').next()?.split("--").next()?.trim().trim_prefix('(').trim_suffix(')');
    specifiers.split(',').map(str::trim).filter(|specifier| specifier.starts_with("==")).find_map(parse_pinned_version)
}

/// Parses the URL or path at the start of `text`. Without `name`, its fragment or file name must have one.
fn parse_location(name: Option<&str>, text: &str) -> Option<CollectedPackage> {
    let location = text.split_whitespace().next()?.trim_suffix(';');
    let archive = parse_archive_location(location);
    let egg_name = location.split(['#', '&']).skip(1).find_map(|parameter| parameter.strip_prefix("egg="));
    let name = name.or(egg_name.and_then(|name| name.split(['[', '=']).next())).filter(|name| !name.is_empty());
    let name = name.or(archive.as_ref().map(|archive| archive.name.as_str()))?;
    Some(CollectedPackage::with_source(
        name,
        archive.as_ref().map_or("", |archive| &archive.version),
        classify_location(location),
    ))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn compiled_file_has_hashes_and_comments() {
        let expected = ["Fern_Tool@1.2.3", "ash@2.0", "fern-git@ git"];
        assert_eq!(list_sample_packages("pip/code/app/requirements.txt"), expected);
    }

    #[test]
    fn every_spelling_of_a_pin_is_a_package() {
        let lines = [
            "fern==1.0",
            "\tfern [a, b] == 1.0 # comment",
            "fern===1.0;python_version=='3.9'",
            "fern (==1.0)",
            "fern>=0.9,==1.0",
            "fern==\\\r\n1.0\t--hash=sha256:0a \\",
            "# comment \\\nfern==1.0",
            "ash\rfern==1.0\r",
            "fern=1.0=pypi_0",
        ];
        for line in lines {
            assert_eq!(list_packages("/requirements.txt", line), ["fern@1.0"], "{line}");
        }
    }

    #[test]
    fn location_gives_source_and_version() {
        let cases = [
            (
                "fern @ https://files.example/fern-1.0%2Bcpu-py3-none-any.whl#sha256=0a ; os_name == 'a'",
                "fern@1.0+cpu tarball",
            ),
            ("./vendor/fern-1.0.tar.gz", "fern@1.0 tarball"),
            ("fern-1.0-py3-none-any.whl", "fern@1.0 tarball"),
            ("-e git+https://git.example/a.git@0a1b#egg=fern[cli]&subdirectory=b", "fern@ git"),
            ("--editable=git+ssh://git@git.example/a#egg=fern", "fern@ git"),
        ];
        for (line, expected) in cases {
            assert_eq!(list_packages("/requirements.txt", line), [expected], "{line}");
        }
    }

    #[test]
    fn unpinned_requirement_is_not_a_package() {
        let text = "fern\nfern>=1.0\nfern==1.*\nfern; os_name=='1'\n-r a-1.0.zip\n-e .\nfern @ file:///code/fern\n";
        assert!(list_packages("/requirements.txt", text).is_empty());
    }

    #[test]
    fn keyword_inside_a_directory_name_does_not_select_its_files() {
        for path in ["/Hiring freeze/notes.txt", "/Visa requirements/notes.txt", "/code freeze.txt"] {
            assert!(crate::find_collector(crate::FilePath::new(path)).is_none(), "{path}");
        }
    }

    #[test]
    fn file_with_too_many_packages_is_rejected() {
        assert_eq!(super::parse_requirements(&"a==1\n".repeat(100_001)), Err(crate::CollectError::TooLarge));
    }

    #[test]
    fn prose_has_no_packages() {
        let text = "Requirements\n=======\nThe count == 3 at most.\nstatus == 200 is required\nana@mail.example\n";
        assert!(list_packages("/requirements.txt", text).is_empty());
    }
}
