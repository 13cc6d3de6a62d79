//! npm's specs: `name`, `name@selector`, `alias@npm:name@selector`, `name@location` and `owner/repository`.

use skep_shared::{naming::parse_pinned_version, record::PackageSource};

use super::{Likelihood, PackageManager, Spec, is_identifier, location::parse_location, resembles_version};
use crate::{syntax::npm::split_specifier, text::consists_of};

/// The punctuation of a range, a tag or an unexpanded variable.
const SELECTOR_PUNCTUATION: &str = "-+._^~<>=*| ${}";

pub fn parse_spec(argument: &str) -> Option<Spec> {
    if let Some(target) = argument.strip_prefix("npm:") {
        return parse_registry_spec(target).map(|spec| Spec { verbatim_argument: None, ..spec });
    }
    let Some((name, selector)) = split_name(argument).filter(|_| !argument.starts_with("git@")) else {
        return parse_unnamed(argument);
    };
    if let Some(target) = selector.strip_prefix("npm:") {
        return parse_alias(argument, name, target);
    }
    if selector.is_empty() {
        return parse_location(PackageManager::Mcp, argument).or_else(|| parse_registry_spec(argument));
    }
    match parse_unnamed(selector) {
        Some(Spec { source, .. }) => {
            Some(Spec { source, ..Spec::named(PackageManager::Mcp, name, Likelihood::from_name(name, false)) })
        }
        None => parse_registry_spec(argument),
    }
}

/// Returns the name and the selector, which is empty if there is none.
fn split_name(spec: &str) -> Option<(&str, &str)> {
    let (name, selector) = split_specifier(spec).unwrap_or((spec, ""));
    let is_valid = match name.strip_prefix('@') {
        Some(scoped_name) => is_identifier_pair(scoped_name),
        None => is_identifier(name),
    };
    is_valid.then_some((name, selector))
}

fn is_identifier_pair(text: &str) -> bool {
    text.split_once('/').is_some_and(|(owner, name)| is_identifier(owner) && is_identifier(name))
}

fn parse_registry_spec(argument: &str) -> Option<Spec> {
    let (name, selector) = split_name(argument)?;
    let likelihood = Likelihood::from_name(name, name.starts_with('@') || resembles_version(selector));
    let spec = Spec::named(PackageManager::Mcp, name, likelihood);
    if name == argument {
        return Some(spec.with_verbatim_argument(argument));
    }
    // Deno allows a module path after the version.
    let selector_without_path = selector.split('/').next()?;
    if !consists_of(selector_without_path, SELECTOR_PUNCTUATION) {
        return Some(spec);
    }
    // npm ignores a `=` or a `v` before an exact version.
    let exact_spec = format!("{name}@{}", selector_without_path.trim_start_matches(['=', 'v', ' ']));
    let requested_spec = if parse_pinned_version(&exact_spec).is_some() {
        exact_spec
    } else {
        format!("{name}@{selector_without_path}")
    };
    let verbatim_argument = (requested_spec == argument).then(|| argument.into());
    Some(Spec { requested_spec: requested_spec.into(), verbatim_argument, ..spec })
}

/// As in the scanner's records, the name is `alias`, and skep resolves the real package from `requested_spec`.
fn parse_alias(argument: &str, alias: &str, target: &str) -> Option<Spec> {
    let target_spec = parse_registry_spec(target)?;
    if target_spec.verbatim_argument.is_none() {
        return Some(target_spec);
    }
    let spec = Spec::named(PackageManager::Mcp, alias, Likelihood::Evident);
    Some(Spec { requested_spec: argument.into(), ..spec }.with_verbatim_argument(argument))
}

/// Parses a path, a URL, or GitHub's shorthand `owner/repository#revision`.
fn parse_unnamed(argument: &str) -> Option<Spec> {
    parse_location(PackageManager::Mcp, argument).or_else(|| {
        let repository = argument.split('#').next().filter(|repository| is_identifier_pair(repository))?;
        let spec = Spec::named(PackageManager::Mcp, repository, Likelihood::from_name(repository, false));
        let verbatim_argument = (repository == argument).then(|| argument.into());
        Some(Spec { source: Some(PackageSource::Git), verbatim_argument, ..spec })
    })
}
