//! Parses a package spec: `name@1.0`, `npm:name`, `name[extra]>=1.0` or a purl.

use std::sync::Arc;

use skep_shared::naming;

use super::{
    StructuredParser,
    package_names::{is_declared_package_name, is_package_name},
};
use crate::{
    Advisory, PackagePattern, VersionSet,
    lexing::is_one_of,
    parse::free_text,
    versions::{classify_version, is_version_text},
};

/// Returns the union of the `sets` that are present, or every version if none is.
fn merge_versions<const N: usize>(sets: [Option<VersionSet>; N]) -> VersionSet {
    let mut sets = sets.into_iter().flatten().peekable();
    if sets.peek().is_some() { sets.collect() } else { VersionSet::default() }
}

/// Parses `text` as a purl, optionally followed by a space and more versions.
fn parse_purl_spec(text: &str, extra_versions: Option<VersionSet>) -> Option<PackagePattern> {
    let (purl, suffix) = text.split_once(' ').map_or((text, None), |(purl, suffix)| (purl, Some(suffix)));
    let pattern = PackagePattern::from_purl(purl).ok()?;
    let has_version = text.rsplit('/').next().is_some_and(|last_segment| last_segment.contains('@'));
    let purl_versions = has_version.then_some(pattern.versions);
    let suffix_versions = suffix.map(VersionSet::parse).filter(|versions| !versions.rules.is_empty());
    Some(PackagePattern { versions: merge_versions([purl_versions, suffix_versions, extra_versions]), ..pattern })
}

/// Splits `spec` into the name and the text after it, without Python extras, which do not identify the package.
fn split_name(spec: &str) -> (&str, &str) {
    let separator = spec.char_indices().skip(1).find(|(_, c)| is_one_of(*c, "@:=<>~^![ "));
    let (name, suffix) = spec.split_at(separator.map_or(spec.len(), |(offset, _)| offset));
    match suffix.strip_prefix('[').and_then(|extras| extras.split_once(']')) {
        Some((extras, after_extras)) if extras.split(',').map(str::trim).all(is_package_name) => (name, after_extras),
        _ => (name, suffix),
    }
}

impl StructuredParser<'_> {
    /// Adds the entries for `text` and returns `true` if it is a spec. `extra_versions` come from another field.
    pub(super) fn parse_package_spec(
        &mut self,
        text: &str,
        ecosystem: Option<&str>,
        extra_versions: Option<VersionSet>,
        advisory: Option<&Arc<Advisory>>,
    ) -> bool {
        if text.starts_with("pkg:") {
            let Some(pattern) = parse_purl_spec(text, extra_versions) else { return false };
            self.add_entry(pattern, advisory);
            return true;
        }
        let prefix = text.split_once(':').filter(|(prefix, rest)| {
            is_package_name(prefix) && !is_version_text(rest) && !rest.starts_with(['/', ' '])
        });
        let (prefix_ecosystem, rest) =
            prefix.map_or((None, text), |(prefix, rest)| (naming::parse_known_ecosystem(prefix), rest));
        let (name, suffix) = split_name(rest);
        let versions_text = suffix.trim_prefix(['@', ':']).trim();
        let is_tag =
            suffix.starts_with('@') && !versions_text.is_empty() && free_text::is_alphabetic_word(versions_text);
        let has_versions =
            is_version_text(versions_text) && versions_text.contains(|c: char| c.is_ascii_digit() || c == '*');
        // After these separators, an integer is a port, an assigned value or an index.
        let needs_dot = !is_package_name(name)
            || !(suffix.starts_with('@') || suffix.starts_with("==")) && suffix.starts_with([':', '=', '[']);
        let is_other_number = needs_dot
            && !versions_text.is_empty()
            && !free_text::has_version(versions_text)
            && !versions_text.contains([',', '*']);
        let has_name = is_package_name(name)
            || is_declared_package_name(name)
                && (prefix_ecosystem.is_some() || suffix.starts_with('@') || suffix.starts_with("=="));
        if !has_name
            || is_other_number && prefix_ecosystem.is_none()
            || !(has_versions || is_tag || prefix_ecosystem.is_some() && is_version_text(versions_text))
        {
            return false;
        }

        let ecosystem = prefix_ecosystem.or(ecosystem);
        let spec_versions = (!versions_text.is_empty()).then(|| VersionSet::parse(versions_text));
        let versions = merge_versions([spec_versions, extra_versions]);
        // A Maven name contains a colon.
        if let (Some((group, _)), None) = (prefix, prefix_ecosystem) {
            self.add_named_entry(ecosystem, &format!("{group}:{name}"), versions.clone(), advisory);
        }
        // A Homebrew name may end in a version, as `openssl@3` does.
        let (name_version, formula_versions) = versions_text.split_once('@').unwrap_or((versions_text, ""));
        if ecosystem.is_none_or(|ecosystem| ecosystem == "homebrew")
            && suffix.starts_with('@')
            && classify_version(name_version).is_some()
            && name_version.split('.').count() < 3
        {
            let versions =
                if formula_versions.is_empty() { VersionSet::default() } else { VersionSet::parse(formula_versions) };
            self.add_named_entry(ecosystem, &format!("{name}@{name_version}"), versions, advisory);
        }
        self.add_named_entry(ecosystem, name, versions, advisory);
        true
    }
}
