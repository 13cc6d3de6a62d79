//! Classifies a spec that is a path or a URL.

use skep_shared::record::PackageSource;

use super::{Likelihood, PackageManager, Spec};
use crate::syntax::location::{is_repository, strip_archive_extension};

const GIT_HOSTS: [&str; 3] = ["github.com/", "gitlab.com/", "bitbucket.org/"];
const PATH_PREFIXES: [&str; 10] =
    [".", "/", "~/", "file:", "link:", "portal:", "$HOME", "${HOME}", "${workspaceFolder}", "${CLAUDE_PLUGIN_ROOT}"];
const SCRIPT_SUFFIXES: [&str; 7] = [".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".py"];

/// Returns `None` if `argument` is neither a path nor a URL.
pub fn parse_location(package_manager: PackageManager, argument: &str) -> Option<Spec> {
    let address = argument.split(['?', '#']).next()?;
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| address.starts_with(prefix));
    let is_url = has_prefix(&["http://", "https://"]);
    let (source, likelihood) = if is_repository(address) {
        (PackageSource::Git, Likelihood::Plausible)
    } else if strip_archive_extension(address).is_some() {
        (PackageSource::Tarball, Likelihood::Plausible)
    } else if is_url && GIT_HOSTS.iter().any(|host| address.contains(host)) {
        (PackageSource::Git, Likelihood::Plausible)
    } else if is_url {
        (PackageSource::Tarball, Likelihood::Unlikely)
    } else if has_prefix(&PATH_PREFIXES) || address.contains('\\') || address.get(1..3) == Some(":/") {
        (PackageSource::Path, Likelihood::Plausible)
    } else {
        return None;
    };
    Some(Spec { likelihood, ..Spec::unnamed(package_manager, Some(source)) })
}

pub fn is_script_file(argument: &str) -> bool {
    !argument.contains("://") && SCRIPT_SUFFIXES.iter().any(|suffix| argument.ends_with(suffix))
}
