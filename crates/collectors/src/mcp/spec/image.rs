//! Container image references: `registry:port/repository:tag@digest`.
//!
//! As in the scanner's records, the tag is the version, and a digest is part of the name.

use super::{Likelihood, PackageManager, Spec, is_identifier, resembles_version};
use crate::text::consists_of;

pub fn parse_reference(argument: &str) -> Option<Spec> {
    let (tagged_name, digest) = argument.split_at(argument.find("@sha256:").unwrap_or(argument.len()));
    let (name, tag) = tagged_name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((tagged_name, ""));
    let (registry, repository) = match name.split_once('/') {
        Some((host, repository)) if host.contains(['.', ':']) => (Some(host), repository),
        _ => (None, name),
    };
    let is_valid = registry.is_none_or(is_registry)
        && repository.split('/').all(is_identifier)
        && (tag.is_empty() || consists_of(tag, "-_.${}"))
        && (digest.is_empty() || consists_of(digest.trim_prefix("@sha256:"), ""));
    if !is_valid {
        return None;
    }

    let is_qualified = registry.is_some() || name.starts_with("mcp/") || !digest.is_empty() || resembles_version(tag);
    // `user:password` is a valid reference too, so an arbitrary tag counts as a word of the name.
    let likelihood = Likelihood::from_name(if is_qualified { repository } else { tagged_name }, is_qualified);
    let spec = Spec::named(PackageManager::Docker, &format!("{name}{digest}"), likelihood);
    Some(Spec { version: tag.into(), ..spec }.with_verbatim_argument(argument))
}

fn is_registry(authority: &str) -> bool {
    match authority.split_once(':') {
        Some((host, port)) => is_identifier(host) && port.parse::<u16>().is_ok(),
        None => is_identifier(authority),
    }
}
