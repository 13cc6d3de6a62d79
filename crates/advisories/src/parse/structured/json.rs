//! Parses JSON that has no known schema: objects by their keys, maps from name to versions, and strings.

use std::borrow::Cow;

use itertools::Itertools;
use serde_json::{Map, Value};
use skep_shared::naming;

use super::{
    StructuredParser,
    fields::{FieldContext, InputField, is_indicator_type},
    layout::SectionKind,
    package_names::is_declared_package_name,
    roles::{FieldRole, KeyClass, classify_header, is_extension_key, is_name_key},
};
use crate::{
    ParseWarning, VersionSet,
    parse::{
        delimited::normalize_header,
        free_text::{UnparsedInput, has_version, is_alphabetic_word},
    },
    versions::{VersionShape, classify_version, is_version_text, vocabulary::is_bound_key},
};

/// Longer JSON is assumed to be generated, and so to have no duplicate keys.
const MAX_HANDWRITTEN_JSON_BYTES: usize = 1 << 20;

/// The versions in a nested value are attributed to its key only if the value is shorter than this.
const MAX_NESTED_VALUE_BYTES: usize = 2000;

/// `Packages` if a bare name is a package, which is so at the top level and under a key such as `packages` or `npm`.
#[derive(Clone, Copy, PartialEq)]
enum ExpectedJsonContent {
    Packages,
    Unknown,
}

/// An object member whose value is a scalar or an array of versions.
struct FlatMember<'a> {
    role: Option<FieldRole>,
    key: &'a str,
    text: Cow<'a, str>,
}

/// An object member whose value is an object or any other array.
struct NestedMember<'a> {
    role: Option<FieldRole>,
    key: &'a str,
    value: &'a Value,
}

impl StructuredParser<'_> {
    /// Parses the JSON value at the start of `text`, if there is one, and returns its length in bytes.
    pub(super) fn parse_json(&mut self, text: &str) -> Option<usize> {
        let json = text.trim_start_matches([' ', '\t', ',']);
        let first_inner_character = json.strip_prefix(['{', '['])?.trim_start().chars().next();
        if !matches!(first_inner_character, Some('"' | '{' | '[' | '}' | ']')) {
            return None;
        }
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<Value>();
        let value = match values.next()? {
            Ok(value) => value,
            Err(error) => {
                let last_warning = self.list.warnings.last();
                if error.is_eof() && last_warning.is_none_or(|(location, _)| location.file != self.location.file) {
                    self.add_warning(ParseWarning::TruncatedJson);
                }
                return None;
            }
        };
        self.end_paragraph();
        let first_entry_index = self.list.entries.len();
        let record_count = self.record_count;
        let is_excluded = self.layout.is_code() || self.layout.section_kind == SectionKind::SafeVersions;
        self.parse_json_value(
            &value,
            &FieldContext { is_excluded, ..FieldContext::default() },
            ExpectedJsonContent::Packages,
        );
        if self.record_count == record_count
            && values.byte_offset() < MAX_HANDWRITTEN_JSON_BYTES
            && has_version_map(&value)
        {
            // `Value` keeps only the last of two members with the same key.
            self.search_name_version_pairs(&json[..values.byte_offset()], first_entry_index);
        }
        Some(text.len() - json.len() + values.byte_offset())
    }

    fn classify_key(&mut self, key: &str) -> KeyClass {
        *self.key_class_cache.entry(key.into()).or_insert_with(|| KeyClass::classify(key))
    }

    fn parse_json_value(&mut self, value: &Value, context: &FieldContext, expected: ExpectedJsonContent) {
        if self.list.is_over_entry_limit() {
            return;
        }
        match value {
            Value::Array(values) if expected == ExpectedJsonContent::Unknown && is_table_row(values) => {
                let row = values.iter().filter_map(format_scalar).collect_vec();
                self.search_free_text(UnparsedInput::new(&value.to_string(), row.iter().map(|cell| &**cell).collect()));
            }
            Value::Array(elements) => {
                for element in elements {
                    let expected = if element.is_array() { ExpectedJsonContent::Unknown } else { expected };
                    self.parse_json_value(element, context, expected);
                }
            }
            Value::Object(object) if !self.parse_known_schema(value) => {
                self.parse_json_object(object, context, expected)
            }
            Value::String(text) => self.parse_json_string(text, context, expected),
            _ => {}
        }
    }

    fn parse_json_string(&mut self, text: &str, context: &FieldContext, expected: ExpectedJsonContent) {
        let first_entry_index = self.list.entries.len();
        let advisory = context.advisory.as_ref();
        let is_listed = expected == ExpectedJsonContent::Packages && !context.is_excluded;
        let is_title = context.is_about_extensions && is_alphabetic_word(text);
        // Under an unknown key, a purl may identify a product or a fixed version.
        let may_be_spec = is_listed || !context.is_excluded && !text.starts_with("pkg:");
        if is_listed && is_declared_package_name(text) && !is_title {
            self.add_named_entry(context.ecosystem, text, VersionSet::default(), advisory);
        } else if may_be_spec && self.parse_package_spec(text, context.ecosystem, None, advisory) {
            self.search_name_version_pairs(text, first_entry_index);
        } else {
            self.list.has_unlisted_specs |= text.starts_with("pkg:");
            self.search_free_text(UnparsedInput {
                is_about_extensions: context.is_about_extensions,
                ..UnparsedInput::new(text, vec![text])
            });
        }
    }

    /// Splits the members of `object` into flat and nested ones. The members of a `package` object are included.
    fn split_members<'a>(&mut self, object: &'a Map<String, Value>) -> (Vec<FlatMember<'a>>, Vec<NestedMember<'a>>) {
        let package = object.get("package").and_then(Value::as_object);
        let members = package
            .into_iter()
            .flatten()
            .chain(object.iter().filter(|(key, _)| package.is_none() || *key != "package"));
        let mut flat_members = Vec::new();
        let mut nested_members = Vec::new();
        for (key, value) in members {
            let role = self.classify_key(key).role;
            let Some(text) = format_scalar(value).or_else(|| join_version_array(value)) else {
                nested_members.push(NestedMember { role, key, value });
                continue;
            };
            flat_members.push(match role {
                // A float such as 1.10 has lost its trailing zero, so `?` makes the version ambiguous.
                Some(FieldRole::Versions) if value.is_f64() => {
                    FlatMember { role, key, text: format!("{text} ?").into() }
                }
                Some(FieldRole::Name(_)) if is_version_value(&text) => FlatMember { role: None, key, text },
                _ => FlatMember { role, key, text },
            });
        }
        (flat_members, nested_members)
    }

    fn parse_json_object(&mut self, object: &Map<String, Value>, outer: &FieldContext, expected: ExpectedJsonContent) {
        if object.iter().any(|(key, value)| is_pagination_member(key, value)) {
            self.add_warning(ParseWarning::HasNextPage);
        }
        let (flat_members, nested_members) = self.split_members(object);
        let fields = flat_members
            .iter()
            .map(|FlatMember { role, key, text }| InputField {
                role: *role,
                key,
                value: text.trim(),
                has_bound_key: self.classify_key(key).is_bound_key,
            })
            .collect_vec();
        let name_field = fields.iter().filter(|field| field.is_name()).min_by_key(|field| field.role);
        let has_name = name_field.is_some();
        // These statuses are from OpenVEX.
        let is_unaffected =
            |field: &InputField| field.key == "status" && matches!(field.value, "fixed" | "not_affected");
        let context = FieldContext {
            is_partial: nested_members.iter().any(|member| member.role == Some(FieldRole::Versions)),
            is_excluded: outer.is_excluded || fields.iter().any(is_unaffected),
            is_about_extensions: outer.is_about_extensions || fields.iter().any(|field| is_extension_key(field.key)),
            ..outer.with_fields(&fields)
        };

        // An object with a name and no versions may be a campaign that contains packages.
        let is_package = fields.iter().any(InputField::is_affected_versions)
            || expected == ExpectedJsonContent::Packages
                && nested_members.is_empty()
                && fields.iter().all(|field| !is_version_value(field.value));
        let source_text =
            fields.iter().flat_map(|field| [", ", field.key, ": ", field.value]).skip(1).collect::<String>();
        let first_entry_index = self.list.entries.len();
        if !(is_package && self.parse_fields(&fields, &context, &source_text)) {
            let has_nested_members = !nested_members.is_empty();
            self.parse_non_package_object(&fields, &context, expected, &source_text, has_nested_members);
        }
        if has_name {
            for field in fields.iter().filter(|field| field.role.is_none() && is_version_value(field.value)) {
                self.search_nested_versions(field.key, field.value);
            }
        }

        let has_package_keys = self.list.entries.len() > first_entry_index && !has_name;
        for member in nested_members {
            let NestedMember { role, key, value } = member;
            let entry_count = self.list.entries.len();
            let record_count = self.record_count;
            let may_be_name = has_package_keys
                || expected == ExpectedJsonContent::Packages && !has_name && !has_nested_content(value);
            self.parse_json_member(member, &context, may_be_name);

            // Versions that gave no entry, or only one named like `below`, may belong to `key` or to the sibling name.
            let mut new_names =
                self.list.entries[entry_count..].iter().filter_map(|entry| entry.pattern.name.as_deref());
            let is_unconsumed = role != Some(FieldRole::SafeVersions)
                && self.record_count == record_count
                && new_names.all(is_bound_key);
            if !is_unconsumed {
                continue;
            }
            let text = value.to_string();
            if text.len() < MAX_NESTED_VALUE_BYTES && has_version(&text) {
                if let Some(name_field) = name_field {
                    self.search_nested_versions(name_field.value, &text);
                }
                if role.is_none() {
                    self.search_nested_versions(key, &text);
                }
            }
        }
    }

    /// Handles the `fields` of an object that is not one package. Adds an entry for each `"name": "version"` member,
    /// and searches the others.
    fn parse_non_package_object(
        &mut self,
        fields: &[InputField],
        context: &FieldContext,
        expected: ExpectedJsonContent,
        source_text: &str,
        has_nested_members: bool,
    ) {
        let first_entry_index = self.list.entries.len();
        let has_name = fields.iter().any(InputField::is_name);
        let (package_fields, other_fields): (Vec<&InputField>, Vec<_>) = fields.iter().partition(|field| {
            !has_name && field.role.is_none() && is_declared_package_name(field.key) && is_version_value(field.value)
        });
        for InputField { key, value, .. } in &package_fields {
            // For example, `"score": "9.8"`.
            let is_number = expected == ExpectedJsonContent::Unknown
                && is_alphabetic_word(key)
                && classify_version(value) == Some(VersionShape::Dotted);
            if context.is_excluded || is_number {
                self.search_nested_versions(key, value);
            } else {
                self.add_named_entry(context.ecosystem, key, VersionSet::parse(value), context.advisory.as_ref());
            }
        }
        let other_fields = other_fields.into_iter().filter(|field| match field.role {
            Some(FieldRole::SafeVersions) => !is_version_text(field.value),
            Some(FieldRole::EcosystemOrType) => !is_indicator_type(field.value),
            Some(FieldRole::Name(_)) if !context.is_excluded => {
                !self.parse_package_spec(field.value, context.ecosystem, None, context.advisory.as_ref())
            }
            _ => true,
        });
        let (mut keys, mut cells): (Vec<_>, Vec<_>) = other_fields.map(|field| (field.key, field.value)).unzip();
        // If some keys are packages, the others may be too.
        if !package_fields.is_empty() {
            cells.append(&mut keys);
        }
        self.list.has_unlisted_specs |= cells.iter().any(|cell| cell.starts_with("pkg:"));
        self.search_free_text(UnparsedInput {
            keys,
            is_about_extensions: context.is_about_extensions,
            has_range_bound: fields.iter().any(InputField::is_range_bound),
            is_partial: has_nested_members || !package_fields.is_empty(),
            ..UnparsedInput::new(source_text, cells)
        });
        let values = fields.iter().filter(|field| field.role != Some(FieldRole::SafeVersions)).map(|field| field.value);
        self.search_name_version_pairs(
            &values.filter(|field| field.contains(char::is_alphabetic)).join(" and "),
            first_entry_index,
        );
    }

    /// `may_be_name` is `true` if the member's key may be a package name, as in `{"chalk": {"versions": ["5.6.1"]}}`.
    fn parse_json_member(&mut self, member: NestedMember, outer: &FieldContext, may_be_name: bool) {
        let NestedMember { role, key, value } = member;
        let is_about_extensions = outer.is_about_extensions || is_extension_key(key);
        let context = FieldContext { is_partial: false, is_about_extensions, ..outer.clone() };
        if role.is_none()
            && let Some(inner) = value.as_object()
            && is_declared_package_name(key)
            && !inner.keys().any(|key| is_name_key(key))
            && inner.keys().any(|key| classify_header(key) == Some(FieldRole::Versions))
        {
            let object_with_name = inner.clone().into_iter().chain([("package_name".into(), key.into())]).collect();
            return self.parse_json_object(&object_with_name, &context, ExpectedJsonContent::Packages);
        }
        let ecosystem = naming::parse_known_ecosystem(key);
        if role.is_none() && ecosystem.is_none() {
            let (cells, keys) = if may_be_name { (vec![key], Vec::new()) } else { (Vec::new(), vec![key]) };
            self.search_free_text(UnparsedInput { keys, ..UnparsedInput::new(key, cells) });
        }
        match (role, ecosystem) {
            (Some(FieldRole::SafeVersions), _) => self.parse_json_value(
                value,
                &FieldContext { is_excluded: true, ..context },
                ExpectedJsonContent::Unknown,
            ),
            (Some(FieldRole::Name(..=2)), _) => self.parse_json_value(value, &context, ExpectedJsonContent::Packages),
            (_, Some(_)) => {
                self.parse_json_value(value, &FieldContext { ecosystem, ..context }, ExpectedJsonContent::Packages)
            }
            _ => self.parse_json_value(value, &context, ExpectedJsonContent::Unknown),
        }
    }
}

/// Returns `true` if a member with `key` and `value` refers to a next page of results.
fn is_pagination_member(key: &str, value: &Value) -> bool {
    let is_pagination_key = || {
        ["next", "nextpage", "nextpagetoken", "nexttoken", "nextcursor", "nextlink", "hasmore", "hasnextpage"]
            .contains(&&*normalize_header(key))
    };
    key.starts_with(['n', 'N', 'h', 'H'])
        && is_pagination_key()
        && format_scalar(value).is_some_and(|text| !text.is_empty() && !is_version_value(&text))
}

/// Returns `true` if `value` contains a member that has versions under a key with no role.
fn has_version_map(value: &Value) -> bool {
    match value {
        Value::Array(values) => values.iter().any(has_version_map),
        Value::Object(object) => {
            object.iter().any(|(key, value)| match format_scalar(value).or_else(|| join_version_array(value)) {
                Some(text) => has_version(&text) && classify_header(key).is_none(),
                None => has_version_map(value),
            })
        }
        _ => false,
    }
}

fn format_scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(number.to_string().into()),
        Value::Bool(true) => Some("true".into()),
        Value::Null | Value::Bool(false) => Some("".into()),
        Value::Array(_) | Value::Object(_) => None,
    }
}

/// Joins the elements of `value`, if it is an array that contains only versions.
fn join_version_array(value: &Value) -> Option<Cow<'_, str>> {
    let texts: Vec<&str> = value.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?;
    texts.iter().all(|text| is_version_text(text)).then(|| texts.join(" | ").into())
}

fn is_version_value(text: &str) -> bool {
    text.contains(['.', '*']) && is_version_text(text)
}

/// Returns `true` if `values` is a table row, such as `["chalk", "5.6.1"]`.
fn is_table_row(values: &[Value]) -> bool {
    const MAX_CELL_COUNT: usize = 9;
    values.len() <= MAX_CELL_COUNT
        && values.iter().all(|element| format_scalar(element).is_some())
        && values.iter().filter_map(Value::as_str).any(is_version_value)
}

fn has_nested_content(value: &Value) -> bool {
    value.is_object()
        || value
            .as_array()
            .is_some_and(|values| values.iter().any(|element| !element.as_str().is_some_and(is_version_text)))
}
