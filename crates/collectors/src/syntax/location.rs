//! Classifies the URL or path that a dependency is installed from.

use skep_shared::record::PackageSource;

const VERSION_CONTROL_SCHEMES: [&str; 9] = ["git", "github", "gitlab", "bitbucket", "gist", "ssh", "hg", "svn", "bzr"];
const GITHUB_ARCHIVE_HOST: &str = "codeload.github.com";
const ARCHIVE_EXTENSIONS: [&str; 12] =
    [".tgz", ".tar.gz", ".tar", ".whl", ".zip", ".egg", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tar.lz", ".tar.zst"];

/// Returns the kind of source at `location`, or `None` if its scheme is unknown or is hidden in a variable.
pub fn classify_location(location: &str) -> Option<PackageSource> {
    if is_repository(location) {
        return Some(PackageSource::Git);
    }
    match find_scheme(location) {
        Some("http" | "https") => Some(PackageSource::Tarball),
        None | Some("file") if strip_archive_extension(location).is_some() => Some(PackageSource::Tarball),
        None if location.starts_with('$') => None,
        None | Some("file") if is_in_installed_package(location) => None,
        None | Some("file") => Some(PackageSource::Path),
        Some(_) => None,
    }
}

/// Classifies a location in the name of an entry in pnpm's or Bun's store, where each `:` and `/` is a `+`.
///
/// A name may be truncated, so `file` means an archive here. The caller decides whether it can be a directory.
pub fn classify_escaped_location(location: &str) -> Option<PackageSource> {
    match location.split_once([':', '+'])? {
        ("git" | "github" | "github.com" | "ssh", _) => Some(PackageSource::Git),
        ("https", rest) if rest.contains(GITHUB_ARCHIVE_HOST) => Some(PackageSource::Git),
        ("file" | "http" | "https", _) => Some(PackageSource::Tarball),
        _ => None,
    }
}

/// Returns `true` if `location` is in a version control system.
pub fn is_repository(location: &str) -> bool {
    match find_scheme(location) {
        Some("http" | "https") => {
            location.ends_with(".git")
                || [".git#", "#commit=", GITHUB_ARCHIVE_HOST].iter().any(|part| location.contains(part))
        }
        scheme => scheme.is_some_and(|scheme| VERSION_CONTROL_SCHEMES.contains(&scheme)),
    }
}

/// Returns `true` if `path`, which may be escaped, is in `node_modules` or where Yarn 1 unpacks a download. A registry
/// package can depend on a directory that it contains, and such a directory is not the user's code.
pub fn is_in_installed_package(path: &str) -> bool {
    path.contains("node_modules") || path.contains("/.tmp/")
}

/// Returns what precedes the extension, if `location` names an archive.
pub fn strip_archive_extension(location: &str) -> Option<&str> {
    // A fragment, a query, extras or peer dependencies may follow the extension.
    let starts_with_extension = |text: &str, extension: &str| {
        text.split_at_checked(extension.len()).is_some_and(|(prefix, rest)| {
            prefix.eq_ignore_ascii_case(extension)
                && (rest.is_empty() || rest.starts_with(['#', '?', '[', ';', '(', '_']))
        })
    };
    let (index, _) = location.match_indices('.').find(|&(index, _)| {
        ARCHIVE_EXTENSIONS.iter().any(|extension| starts_with_extension(&location[index..], extension))
    })?;
    Some(&location[..index])
}

/// Returns `git` for both `git+https://host/path` and `git@host:path`.
fn find_scheme(location: &str) -> Option<&str> {
    location.split_once(':')?.0.split(['+', '@']).next()
}

#[cfg(test)]
mod tests {
    use super::{PackageSource::*, *};

    #[test]
    fn location_is_classified_by_scheme_and_extension() {
        let cases = [
            ("git+file:///code/fern#0a1b", Some(Git)),
            ("git@git.example:moss/fern.git", Some(Git)),
            ("https://git.example/moss/fern.git#commit=0a1b", Some(Git)),
            ("https://files.example/fern", Some(Tarball)),
            ("file:vendor/fern.TGZ#0a1b", Some(Tarball)),
            ("./fern-1.0-py3-none-any.whl", Some(Tarball)),
            ("./fern-1.0.tar.gz[cli]", Some(Tarball)),
            ("file:fern.tgz_ash@2.0.0", Some(Tarball)),
            ("file:../fern", Some(Path)),
            ("packages/fern", Some(Path)),
            ("${INDEX}/fern", None),
            ("file:node_modules/ash/fern", None),
            ("file:../../.cache/yarn/v6/.tmp/0a1b/fern", None),
            ("s3://bucket/fern", None),
        ];
        for (location, expected) in cases {
            assert_eq!(classify_location(location), expected, "{location}");
        }
    }
}
