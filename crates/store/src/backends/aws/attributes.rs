//! Converts rows to and from DynamoDB items. Operators query the items, so attributes are flat and named like columns.
//!
//! `testdata/dynamodb_attributes.txt` pins the names.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use serde::de::DeserializeOwned;
use serde_aux::serde_introspection::serde_introspect as field_names;
use skep_shared::{
    limits::MAX_SORT_KEY_BYTES,
    tables::{Item, Table, TableIndex, TableRow},
    text::truncate_with_hash,
};

use crate::{
    error::{Context, Error, Result},
    schema::{
        Persist,
        codecs::item::Item as StoredItem,
        current::{
            items::{self, FORMAT_VERSION},
            records,
        },
    },
};

pub(super) type AttributeMap = HashMap<String, AttributeValue>;

pub(super) const PARTITION_KEY: &str = "endpoint_id";
pub(super) const SORT_KEY: &str = "sort_key";

/// The suffix of an attribute that stores a field whose name is used by a key with a different value.
const VERBATIM_SUFFIX: &str = "_verbatim";
/// These are null or empty in nearly every item, and are then omitted, so that the item stays within one write unit.
const SPARSE_ATTRIBUTES: [&str; 6] =
    ["package_name", "launcher", "last_absent_at", "resolved_through", "last_download_at", "catalog_ids"];
/// The same for the elements of an item's `paths` and `records`.
const SPARSE_ELEMENT_ATTRIBUTES: [&str; 3] = ["package_source", "download_time", "cache"];

/// Lists the nested structs of `table` whose fields become top-level attributes, each with its field names.
fn list_flattened_structs(table: Table) -> Vec<(&'static str, &'static [&'static str])> {
    let scan = ("scan", field_names::<records::ScanMetadata>());
    let seen = ("seen", field_names::<items::SeenTimes>());
    let location = ("location", field_names::<records::Location>());
    let qualifier = ("qualifier", field_names::<records::Qualifier>());
    match table {
        Table::Endpoints => vec![scan],
        Table::Runs => {
            vec![("mark", field_names::<records::RunKey>()), scan, ("summary", field_names::<records::ScanSummary>())]
        }
        Table::Current => vec![location],
        Table::History => vec![location, qualifier],
        Table::Packages => vec![seen, qualifier, ("interruptions", field_names::<items::Interruptions>())],
        Table::Findings => vec![location, ("finding", field_names::<records::FindingRecord>()), seen],
    }
}

pub(super) fn partition_key_name(index: TableIndex) -> &'static str {
    match index {
        TableIndex::Fleet => "fleet",
        TableIndex::Day => "day",
        TableIndex::Name => "normalized_name",
        TableIndex::Scope => "scope",
        TableIndex::Catalog => "catalog_id",
    }
}

pub(super) fn to_string_attribute(text: impl ToString) -> AttributeValue {
    AttributeValue::S(text.to_string())
}

/// Converts `value` to a valid key value: not empty, and at most [`MAX_SORT_KEY_BYTES`] long.
pub(super) fn to_key_attribute(value: &str) -> AttributeValue {
    to_string_attribute(if value.is_empty() { "-".into() } else { truncate_with_hash(value, MAX_SORT_KEY_BYTES) })
}

pub(super) fn build_primary_key(endpoint_id: &str, key: &str) -> AttributeMap {
    [(PARTITION_KEY.into(), to_key_attribute(endpoint_id)), (SORT_KEY.into(), to_string_attribute(key))].into()
}

pub(super) fn encode_row(TableRow { stream, key, item }: &TableRow) -> Result<AttributeMap> {
    let mut attributes = encode_item(item.to_schema()).context("encode an item")?;
    for (name, _) in list_flattened_structs(item.table()) {
        if let Some(AttributeValue::M(fields)) = attributes.remove(name) {
            attributes.extend(fields);
        }
    }
    remove_empty_attributes(&mut attributes, &SPARSE_ATTRIBUTES);
    for value in attributes.values_mut() {
        let AttributeValue::L(elements) = value else { continue };
        for element in elements {
            if let AttributeValue::M(fields) = element {
                remove_empty_attributes(fields, &SPARSE_ELEMENT_ATTRIBUTES);
            }
        }
    }
    attributes.extend(serde_dynamo::to_item::<_, AttributeMap>(stream.to_schema()).context("encode an item")?);
    if let Item::Endpoints(item) = item {
        // "0" sorts before any time and "retired" after, so a query for stale streams includes those with no complete
        // run, and excludes retired ones.
        let last_complete_at = if item.status.retired_at.is_some() {
            to_string_attribute("retired")
        } else if let Some(run) = &item.status.last_complete_run {
            to_string_attribute(run.time)
        } else {
            to_string_attribute(0)
        };
        attributes.insert("last_whole_at".into(), last_complete_at);
        // The status has the format version of all the items of its stream.
        attributes.insert("format".into(), AttributeValue::N(FORMAT_VERSION.to_string()));
    }

    let index_keys = TableIndex::list_for_table(item.table()).filter_map(|index| {
        Some((partition_key_name(index).into(), to_key_attribute(&item.compute_index_value(index)?)))
    });
    for (name, value) in build_primary_key(&stream.endpoint_id, key).into_iter().chain(index_keys) {
        if let Some(displaced) = attributes.insert(name.clone(), value.clone())
            && displaced != value
        {
            attributes.insert(name + VERBATIM_SUFFIX, displaced);
        }
    }
    Ok(attributes)
}

fn remove_empty_attributes(attributes: &mut AttributeMap, names: &[&str]) {
    attributes.retain(|name, value| {
        let is_empty = value.is_null() || value.as_l().is_ok_and(Vec::is_empty);
        !(is_empty && names.contains(&name.as_str()))
    });
}

fn encode_item(item: StoredItem) -> serde_dynamo::Result<AttributeMap> {
    match item {
        StoredItem::Endpoints(item) => {
            let mut attributes: AttributeMap = serde_dynamo::to_item(&item.status)?;
            attributes.extend(serde_dynamo::to_item::<_, AttributeMap>(&item.writer)?);
            Ok(attributes)
        }
        StoredItem::Runs(item) => serde_dynamo::to_item(item),
        StoredItem::Current(item) => serde_dynamo::to_item(item),
        StoredItem::History(item) => serde_dynamo::to_item(item),
        StoredItem::Packages(item) => serde_dynamo::to_item(item),
        StoredItem::PackagesV2(item) => encode_item(StoredItem::Packages(item.into())),
        StoredItem::PackagesV3(item) => encode_item(StoredItem::Packages(item.into())),
        StoredItem::PackagesV4(item) => encode_item(StoredItem::Packages(item.into())),
        StoredItem::Findings(item) => serde_dynamo::to_item(item),
    }
}

pub(super) fn decode_row(table: Table, mut attributes: AttributeMap) -> Result<TableRow> {
    if let Some(AttributeValue::N(format)) = attributes.get("format") {
        Error::check_format_version(table, format.parse().unwrap_or(u32::MAX), FORMAT_VERSION)?;
    }
    let verbatim: Vec<_> = attributes.extract_if(|name, _| name.ends_with(VERBATIM_SUFFIX)).collect();
    attributes.extend(verbatim.into_iter().map(|(name, field)| (name.replace(VERBATIM_SUFFIX, ""), field)));
    let key = attributes.remove(SORT_KEY).and_then(|key| key.as_s().ok().cloned()).unwrap_or_default();

    // Each struct takes its own fields from among all the attributes.
    let select_attributes =
        |names: &[&str]| names.iter().filter_map(|&name| Some((name.into(), attributes.get(name)?.clone()))).collect();
    let stream = select_attributes(field_names::<records::StreamId>());
    let writer = select_attributes(field_names::<items::WriterState>());
    let structs: Vec<_> = list_flattened_structs(table)
        .into_iter()
        .map(|(name, fields)| (name.into(), AttributeValue::M(select_attributes(fields))))
        .collect();
    attributes.extend(structs);

    let item = match table {
        Table::Endpoints => StoredItem::Endpoints(
            items::StreamStatusItem {
                status: decode_attributes(table, attributes)?,
                writer: decode_attributes(table, writer)?,
            }
            .into(),
        ),
        Table::Runs => StoredItem::Runs(decode_attributes(table, attributes)?),
        Table::Current => StoredItem::Current(decode_attributes(table, attributes)?),
        Table::History => StoredItem::History(decode_attributes(table, attributes)?),
        Table::Packages => StoredItem::Packages(decode_attributes(table, attributes)?),
        Table::Findings => StoredItem::Findings(decode_attributes(table, attributes)?),
    };
    Ok(TableRow {
        stream: Persist::from_schema(decode_attributes(table, stream)?),
        key,
        item: Persist::from_schema(item),
    })
}

fn decode_attributes<T: DeserializeOwned>(table: Table, attributes: AttributeMap) -> Result<T> {
    serde_dynamo::from_item(attributes)
        .map_err(|error| Error::corrupt_with_source(format_args!("an item of {table}"), error))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use expect_test::expect_file;
    use skep_shared::StreamId;

    use super::*;

    /// Adds `path`, and the path of every attribute that is nested in `value`, to `paths`.
    fn collect_attribute_paths(path: &str, value: &AttributeValue, paths: &mut BTreeSet<String>) {
        match value {
            AttributeValue::M(fields) => {
                for (name, field) in fields {
                    collect_attribute_paths(&format!("{path}.{name}"), field, paths);
                }
            }
            AttributeValue::L(elements) => {
                for element in elements {
                    collect_attribute_paths(&format!("{path}[]"), element, paths);
                }
            }
            _ => {
                paths.insert(format!("{path}\n"));
            }
        }
    }

    #[test]
    fn attribute_names_are_stable() {
        let items: Vec<StoredItem> =
            serde_json::from_str(include_str!("../../../testdata/populated_items.json")).unwrap();
        let mut paths = BTreeSet::new();
        for item in items {
            let stream = StreamId { endpoint_id: "dev-1".into(), profile: "project".into(), uid: "501".into() };
            let row = TableRow { stream: stream.into(), key: "key".into(), item: Item::from_schema(item) };
            for (name, value) in encode_row(&row).unwrap() {
                collect_attribute_paths(&format!("{} {name}", row.item.table()), &value, &mut paths);
            }
        }
        expect_file!["../../../testdata/dynamodb_attributes.txt"].assert_eq(&String::from_iter(paths));
    }
}
