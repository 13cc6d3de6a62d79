//! Creates an entry from the fields of one table row or JSON object, and searches the fields that it does not consume.

use std::sync::Arc;

use itertools::Itertools;
use skep_shared::naming;

use super::{
    StructuredParser,
    package_names::{is_declared_package_name, is_freeform_package_name, is_package_name, strip_decoration},
    roles::FieldRole,
};
use crate::{
    Advisory, VersionSet,
    parse::free_text::{self, UnparsedInput},
    versions::{is_version_text, vocabulary::has_range_syntax},
};

/// OSV ecosystems that no scanner reads. They are recognized only in an ecosystem or type column.
const UNSCANNED_ECOSYSTEMS: [&str; 9] =
    ["hex", "pub", "swift", "swifturl", "hackage", "cran", "cocoapods", "conan", "bioconductor"];

/// The words that make up an indicator type other than a package, such as "docker image".
const INDICATOR_TYPE_WORDS: &str = "domain hostname host ip ipv4 ipv6 url uri email hash md5 sha1 sha256 sha512 sha file filename filepath \
    path name docker image container github action actions wallet address c2 256 1";

/// A cell of a row, or a member of an object.
pub(super) struct InputField<'a> {
    pub role: Option<FieldRole>,
    /// The JSON key, which is searched if `role` is `None`. Empty for a cell, as a table's headers are searched once.
    pub key: &'a str,
    pub value: &'a str,
    /// The header or key has no role, but names a bound of a range.
    pub has_bound_key: bool,
}

impl InputField<'_> {
    pub fn is_range_bound(&self) -> bool {
        self.has_bound_key && (free_text::has_version(self.value) || self.value == "true")
    }
    pub fn is_name(&self) -> bool {
        self.role.is_some_and(FieldRole::is_name)
    }

    pub fn is_affected_versions(&self) -> bool {
        self.role.is_some_and(FieldRole::is_affected_versions)
    }
}

/// Returns the non-empty `fields` that have `role`.
fn filter_by_role<'a, 'b>(fields: &'a [InputField<'b>], role: FieldRole) -> impl Iterator<Item = &'a InputField<'b>> {
    fields.iter().filter(move |field| field.role == Some(role) && !field.value.is_empty())
}

/// Returns the first non-empty value that has `role`.
fn find_value<'a>(fields: &[InputField<'a>], role: FieldRole) -> Option<&'a str> {
    filter_by_role(fields, role).next().map(|field| field.value)
}

/// What a row or an object inherits from the enclosing table or object.
#[derive(Clone, Default)]
pub(super) struct FieldContext {
    pub advisory: Option<Arc<Advisory>>,
    pub ecosystem: Option<&'static str>,
    /// The row or object has content besides its fields, which may contain more versions.
    pub is_partial: bool,
    /// The input is code or is marked as unaffected, so it gives no entry.
    pub is_excluded: bool,
    pub is_about_extensions: bool,
}

impl FieldContext {
    /// Returns a copy with the ecosystem and the advisory that `fields` specify, if any.
    pub fn with_fields(&self, fields: &[InputField]) -> Self {
        // A row number is not an advisory id.
        let id = find_value(fields, FieldRole::AdvisoryId).filter(|id| id.contains(char::is_alphabetic));
        let severity = find_value(fields, FieldRole::Severity);
        let advisory = if id.is_some() || severity.is_some() {
            let outer = self.advisory.as_deref().cloned().unwrap_or_default();
            Some(Arc::new(Advisory {
                aliases: Vec::new(),
                published_at: None,
                id: id.map_or(outer.id, Into::into),
                severity: severity.map_or(outer.severity, Into::into),
                ..outer
            }))
        } else {
            self.advisory.clone()
        };
        let ecosystem = fields
            .iter()
            .filter(|field| field.role == Some(FieldRole::EcosystemOrType))
            .find_map(|field| parse_ecosystem(field.value));
        Self { advisory, ecosystem: ecosystem.or(self.ecosystem), ..*self }
    }
}

/// Parses the value of an ecosystem or type field. "npm package" is an ecosystem, and "Go backdoor" is not.
fn parse_ecosystem(kind: &str) -> Option<&'static str> {
    naming::parse_known_ecosystem(kind).or_else(|| {
        let kind = naming::to_search_key(kind).replace("visual-studio-code", "vscode").replace("vs-code", "vscode");
        let without_suffix =
            ["-package", "-packages", "-module", "-extension"].iter().find_map(|suffix| kind.strip_suffix(suffix));
        naming::parse_known_ecosystem(&kind)
            .or_else(|| naming::parse_known_ecosystem(without_suffix?))
            .or_else(|| UNSCANNED_ECOSYSTEMS.into_iter().find(|ecosystem| *ecosystem == kind))
    })
}

pub(super) fn is_indicator_type(kind: &str) -> bool {
    !kind.is_empty()
        && naming::to_search_key(kind)
            .split('-')
            .all(|word| INDICATOR_TYPE_WORDS.split_ascii_whitespace().any(|type_word| type_word == word))
}

/// Returns `true` if `name` is a browser extension id, or an editor extension id with its publisher.
fn is_extension_id(name: &str) -> bool {
    name.contains(['.', '/']) || name.len() >= 32 && !free_text::is_alphabetic_word(name)
}

/// Returns the affected versions in `fields`, or `None` if no field has a role for them.
fn parse_affected_versions(fields: &[InputField]) -> Option<VersionSet> {
    if !fields.iter().any(InputField::is_affected_versions) {
        return None;
    }
    let range = match [FieldRole::FirstVersion, FieldRole::LastVersion].map(|role| find_value(fields, role)) {
        [Some(first), Some(last)] => Some(VersionSet::parse(&format!("{first} to {last}"))),
        [Some(bound), None] | [None, Some(bound)] => {
            Some(VersionSet { is_ambiguous: true, ..VersionSet::parse(bound) })
        }
        [None, None] => None,
    };
    let listed = filter_by_role(fields, FieldRole::Versions).map(|field| VersionSet::parse(field.value));
    Some(listed.chain(range).collect())
}

/// Returns `true` if `field` has safe versions, or versions under an unknown header.
fn has_other_versions(field: &InputField) -> bool {
    match field.role {
        Some(role) => role == FieldRole::SafeVersions && !field.value.is_empty(),
        None => free_text::has_full_version(field.value) && is_version_text(field.value),
    }
}

/// Returns the fields that an entry named by `name_field` does not fully represent.
fn list_unconsumed_fields<'a, 'b>(
    fields: &'a [InputField<'b>],
    name_field: &InputField<'b>,
    are_versions_consumed: bool,
) -> Vec<&'a InputField<'b>> {
    let is_consumed = |field: &InputField| match field.role {
        Some(FieldRole::Versions | FieldRole::FirstVersion | FieldRole::LastVersion) => are_versions_consumed,
        Some(FieldRole::SafeVersions) => is_version_text(field.value),
        Some(FieldRole::EcosystemOrType) => parse_ecosystem(field.value).is_some(),
        Some(FieldRole::Namespace | FieldRole::Publisher | FieldRole::Severity) => true,
        Some(FieldRole::Name(_) | FieldRole::AdvisoryId) | None => false,
    };
    fields
        .iter()
        .filter(|&field| !field.value.is_empty() && !std::ptr::eq(field, name_field) && !is_consumed(field))
        .collect()
}

impl StructuredParser<'_> {
    /// Adds the entry that `fields` describe, and searches the fields that the entry does not consume. `source_text` is
    /// the row or object, for quoting. Returns `false` if the caller must process `source_text` in another way, because
    /// `fields` have no well-formed package name.
    pub(super) fn parse_fields(&mut self, fields: &[InputField], outer: &FieldContext, source_text: &str) -> bool {
        let context = outer.with_fields(fields);
        let first_entry_index = self.list.entries.len();
        if context.ecosystem.is_none() && self.parse_non_package_indicator(fields, source_text) {
            return true;
        }
        let name_fields = fields.iter().filter(|field| field.is_name() && !field.value.is_empty());
        let Some(name_field) = name_fields.min_by_key(|field| field.role) else { return false };
        let name = strip_decoration(name_field.value);
        let namespace = find_value(fields, FieldRole::Namespace).unwrap_or_default();

        let mut versions = parse_affected_versions(fields);
        let are_versions_consumed = versions.as_ref().is_none_or(|versions| !versions.is_ambiguous);
        if let Some(versions) = &mut versions {
            // An integer may be a count, or a version that a spreadsheet converted to a date serial number.
            let has_integer =
                filter_by_role(fields, FieldRole::Versions).any(|field| field.value.parse::<u64>().is_ok());
            versions.is_ambiguous |= context.is_partial || has_integer;
        } else if is_package_name(name) && fields.iter().any(has_other_versions) {
            // The affected versions are unknown, so any version is a possible match.
            versions = Some(VersionSet::AMBIGUOUS);
        }
        if filter_by_role(fields, FieldRole::Versions).any(|field| field.value.matches('[').nth(1).is_some()) {
            self.list.legacy_missed_search_keys.insert(naming::to_search_key(name_field.value));
        }

        let publisher = find_value(fields, FieldRole::Publisher).unwrap_or_default();
        if namespace.is_empty() && !context.is_excluded && is_package_name(publisher) && is_package_name(name) {
            let qualified_name = naming::join_namespace(context.ecosystem, publisher, name);
            if qualified_name != name {
                self.add_named_entry(
                    context.ecosystem,
                    &qualified_name,
                    versions.clone().unwrap_or_default(),
                    context.advisory.as_ref(),
                );
            }
        }

        let is_bare_name = versions.is_none() && context.ecosystem.is_none() && is_declared_package_name(name);
        // In an article, a column such as "Name" or "Component" need not list packages.
        let is_uncertain_column = is_bare_name && self.layout.is_article && name_field.role > Some(FieldRole::Name(1));
        let is_title = context.is_about_extensions
            && context.ecosystem.is_none()
            && namespace.is_empty()
            && is_package_name(name)
            && !is_extension_id(name);
        if context.is_excluded || is_uncertain_column || is_title {
            let cells = fields
                .iter()
                .filter(|field| field.role != Some(FieldRole::SafeVersions))
                .map(|field| field.value)
                .collect();
            let has_range_bound =
                find_value(fields, FieldRole::FirstVersion).or(find_value(fields, FieldRole::LastVersion)).is_some();
            self.search_free_text(UnparsedInput {
                has_range_bound,
                is_about_extensions: context.is_about_extensions,
                is_skipped: true,
                ..UnparsedInput::new(source_text, cells)
            });
            self.list.has_unlisted_specs |= is_title || !is_bare_name;
            return true;
        }
        if !self.parse_name_cell(name, namespace, versions.clone(), &context) {
            // The field is declared to be a name, so add it verbatim. It may also contain a well-formed name, so the
            // caller still processes it.
            if name_field.role <= Some(FieldRole::Name(3))
                && is_freeform_package_name(name)
                && name.contains(char::is_alphanumeric)
            {
                self.add_named_entry(context.ecosystem, name, versions.unwrap_or_default(), context.advisory.as_ref());
            }
            return false;
        }

        let classified_values = fields
            .iter()
            .filter(|field| field.role.is_some_and(|role| role != FieldRole::SafeVersions))
            .map(|field| field.value);
        let dotted_text = classified_values
            .filter(|value| value.contains('.') && value.contains(char::is_alphabetic))
            .join(" / x / ");
        // A separator inside the name may have split it from its version.
        let pair_text = if name_field.value.contains(' ') { source_text } else { &dotted_text };
        self.search_name_version_pairs(pair_text, first_entry_index);

        let unconsumed = list_unconsumed_fields(fields, name_field, are_versions_consumed);
        let has_range_bound = unconsumed.iter().any(|field| field.is_range_bound());
        if has_range_bound || self.register_notes(&unconsumed) {
            let (keys, cells) = unconsumed.iter().map(|field| (field.key, field.value)).unzip();
            self.search_free_text(UnparsedInput {
                has_range_bound,
                keys,
                entry_search_keys: self.list_search_keys_since(first_entry_index),
                is_about_extensions: context.is_about_extensions,
                ..UnparsedInput::new(source_text, cells)
            });
        }
        true
    }

    /// Returns `true` if `fields` have an indicator type such as "domain". Then records the row and searches its
    /// values.
    fn parse_non_package_indicator(&mut self, fields: &[InputField], source_text: &str) -> bool {
        let mut type_fields = filter_by_role(fields, FieldRole::EcosystemOrType);
        let Some(type_field) = type_fields.find(|field| is_indicator_type(field.value)) else { return false };
        self.list.non_package_indicators.push((self.location.clone(), type_field.value.into()));
        let other_values = fields
            .iter()
            .filter(|field| field.role != Some(FieldRole::EcosystemOrType))
            .map(|field| field.value)
            .collect();
        self.search_free_text(UnparsedInput::new(source_text, other_values));
        true
    }

    /// Adds the text of `fields` to `searched_notes`. Returns `true` if any field has versions or new text.
    fn register_notes(&mut self, fields: &[&InputField]) -> bool {
        let mut needs_search = false;
        for field in fields {
            needs_search |= free_text::has_version(field.value)
                || has_range_syntax(field.value)
                || !free_text::is_alphabetic_word(field.key) && self.searched_notes.insert(field.key.into())
                || field.value.contains(char::is_alphabetic) && self.searched_notes.insert(field.value.into());
        }
        needs_search
    }

    /// Adds the entries for `cell`, which may have its own ecosystem and versions. Returns `false` if it is not one
    /// package.
    fn parse_name_cell(
        &mut self,
        cell: &str,
        namespace: &str,
        versions: Option<VersionSet>,
        context: &FieldContext,
    ) -> bool {
        let FieldContext { ecosystem, .. } = *context;
        let advisory = context.advisory.as_ref();
        // A Homebrew or Maven name may contain `@` or `:`, which would otherwise start a version.
        let is_verbatim_name =
            matches!(ecosystem, Some("homebrew" | "maven")) && versions.is_some() && !cell.contains(' ');
        if !is_verbatim_name && !is_declared_package_name(cell) {
            return namespace.is_empty()
                && self.parse_package_spec(
                    cell,
                    ecosystem,
                    versions.filter(|versions| !versions.rules.is_empty()),
                    advisory,
                );
        }
        let qualified_name = naming::join_namespace(ecosystem, namespace, cell);
        let versions = versions.unwrap_or_default();
        // A scope without `@` may be something else, such as `dev`.
        if qualified_name != cell && matches!(ecosystem, None | Some("npm")) && !namespace.starts_with('@') {
            self.add_named_entry(ecosystem, cell, versions.clone(), advisory);
        }
        self.add_named_entry(ecosystem, &qualified_name, versions, advisory);
        true
    }
}
