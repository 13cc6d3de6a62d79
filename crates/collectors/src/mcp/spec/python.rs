//! Python requirements: `name[extras]==version`, `name @ location`, and uv's `name@version`.
//!
//! As in the scanner's records, a constraint is part of the name, from which skep resolves the package and its version.

use skep_shared::naming::parse_pinned_version;

use super::{Likelihood, PackageManager, Spec, is_identifier, location::parse_location, resembles_version};
use crate::{syntax::python::split_distribution_name, text::consists_of};

/// The punctuation of a version or an unexpanded variable.
const VERSION_PUNCTUATION: &str = "-+._!${}";
const CONSTRAINT_PUNCTUATION: &str = "-+._!${}<>=~*, ";

pub fn parse_requirement(package_manager: PackageManager, argument: &str) -> Option<Spec> {
    let Some((name, suffix)) = split_name(argument.trim()).filter(|_| !argument.starts_with("git@")) else {
        return parse_location(package_manager, argument);
    };
    let create_spec = |record_name, is_qualified| {
        Spec::named(package_manager, record_name, Likelihood::from_name(name, is_qualified))
    };

    if let Some(selector) = suffix.strip_prefix('@').map(str::trim) {
        if let Some(Spec { source, .. }) = parse_location(package_manager, selector) {
            return Some(Spec { source, ..create_spec(name, false) });
        }
        if !consists_of(selector, VERSION_PUNCTUATION) || argument.contains(' ') {
            return Some(create_spec(name, false));
        }
        let name_with_extras = argument.split('@').next()?;
        let spec =
            Spec { requested_spec: argument.into(), ..create_spec(name_with_extras, resembles_version(selector)) };
        // skep reads `name@1.2` as an npm range, but for uv it is exact.
        let is_exact = parse_pinned_version(&format!("=={selector}")).is_some();
        if is_exact && parse_pinned_version(argument).is_none() {
            return Some(Spec { version: selector.into(), ..spec });
        }
        return Some(spec.with_verbatim_argument(argument));
    }
    if suffix.is_empty()
        && let Some(archive) = parse_location(package_manager, argument)
    {
        return Some(archive);
    }

    let constraint = suffix.split(';').next()?.trim_matches(['(', ')', ' ']);
    if !constraint.is_empty() && !consists_of(constraint, CONSTRAINT_PUNCTUATION) {
        return None;
    }
    let is_qualified = resembles_version(constraint);
    let pinned_version = constraint.split(',').find_map(parse_pinned_version);
    if constraint == suffix && argument == argument.trim() && parse_pinned_version(argument) == pinned_version {
        return Some(create_spec(argument, is_qualified).with_verbatim_argument(argument));
    }
    Some(Spec { version: pinned_version.unwrap_or_default().into(), ..create_spec(name, is_qualified) })
}

/// Returns the name, and the text after the name and its extras.
fn split_name(requirement: &str) -> Option<(&str, &str)> {
    let (name, rest) = split_distribution_name(requirement);
    let suffix = match rest.trim_start().strip_prefix('[') {
        Some(rest) => rest.split_once(']').filter(|(extras, _)| consists_of(extras, "-_., "))?.1,
        None => rest,
    };
    let suffix = suffix.trim_start();
    let has_operator = ["@", "==", "~=", "!=", "<", ">", "(", ";"].iter().any(|operator| suffix.starts_with(operator));
    (is_identifier(name) && (suffix.is_empty() || has_operator)).then_some((name, suffix))
}

/// Splits the value of `--with` at each comma that is not part of a list of extras or constraints.
pub fn split_requirements(list: &str) -> Vec<&str> {
    if list.contains("://") {
        return vec![list];
    }
    let mut requirements = Vec::new();
    let mut start_index = 0;
    let mut is_in_extras = false;
    for (index, character) in list.char_indices() {
        match character {
            '[' => is_in_extras = true,
            ']' => is_in_extras = false,
            ',' if !is_in_extras && !list[index + 1..].trim_start().starts_with(['!', '=', '<', '>', '~']) => {
                requirements.push(list[start_index..index].trim());
                start_index = index + 1;
            }
            _ => {}
        }
    }
    requirements.push(list[start_index..].trim());
    requirements
}
