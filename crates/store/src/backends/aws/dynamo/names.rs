//! The name index in DynamoDB. It has a few partitions, so that it can be read in full without a scan and none is hot.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::types::{DeleteRequest, KeysAndAttributes, PutRequest, WriteRequest};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use skep_shared::{Text, naming::NameIndexEntry};

use super::DynamoTableStore;
use crate::{
    backends::aws::attributes::{AttributeMap, SORT_KEY, to_key_attribute, to_string_attribute},
    error::{Context, Corruption, Error, Result},
};

const NAMES_TABLE: &str = "inventory_names";
const SHARD_COUNT: u32 = 16;
const MAX_CONCURRENT_GETS: usize = 8;
const MAX_CONCURRENT_QUERIES: usize = 32;

/// DynamoDB's limit on a `BatchGetItem`.
const MAX_GET_BATCH_SIZE: usize = 100;

impl DynamoTableStore {
    /// Writes the `names` that are not stored. A read costs a tenth of a write, and nearly all names already exist.
    pub(super) async fn put_new_names(&self, mut names: BTreeSet<NameIndexEntry>) -> Result<()> {
        let batches = stream::iter(names.iter().map(build_primary_key).collect_vec()).chunks(MAX_GET_BATCH_SIZE);
        let stored_names =
            batches.map(|keys| self.batch_get_names(keys)).buffer_unordered(MAX_CONCURRENT_GETS).try_concat().await?;
        let stored_names: BTreeSet<NameIndexEntry> = stored_names.into_iter().collect();
        names.retain(|name| !stored_names.contains(name));
        let build_request = |name: NameIndexEntry| {
            let mut item = build_primary_key(&name);
            item.extend([
                ("folded".into(), to_string_attribute(name.search_key)),
                ("normalized_name".into(), to_string_attribute(name.index_name)),
            ]);
            let put = PutRequest::builder().set_item(Some(item)).build().context("encode a name")?;
            Ok((NAMES_TABLE, WriteRequest::builder().put_request(put).build()))
        };
        self.write_requests(names.into_iter().map(build_request)).await
    }

    pub(crate) async fn remove_names(&self, names: BTreeSet<NameIndexEntry>) -> Result<()> {
        let build_request = |name: NameIndexEntry| {
            let delete =
                DeleteRequest::builder().set_key(Some(build_primary_key(&name))).build().context("encode a key")?;
            Ok((NAMES_TABLE, WriteRequest::builder().delete_request(delete).build()))
        };
        self.write_requests(names.into_iter().map(build_request)).await
    }

    /// The result may omit stored names, which are then written again.
    async fn batch_get_names(&self, keys: Vec<AttributeMap>) -> Result<Vec<NameIndexEntry>> {
        let keys = KeysAndAttributes::builder().set_keys(Some(keys)).build().context("encode a key")?;
        let request = self.client.batch_get_item().request_items(self.format_table_name(NAMES_TABLE), keys);
        let output = request.send().await.context(format_args!("read {}", self.format_table_name(NAMES_TABLE)))?;
        output.responses.into_iter().flatten().flat_map(|(_, items)| items).map(decode_name_entry).collect()
    }

    pub(super) async fn query_names(&self, keys: Option<Vec<Text>>) -> Result<Vec<NameIndexEntry>> {
        let queries = match keys {
            Some(keys) => keys.into_iter().map(|key| (compute_shard(&key), Some(key))).collect_vec(),
            None => (0..SHARD_COUNT).map(|shard| (shard, None)).collect(),
        };
        stream::iter(queries)
            .map(|(shard, key)| self.query_name_shard(shard, key))
            .buffer_unordered(MAX_CONCURRENT_QUERIES)
            .try_concat()
            .await
    }

    async fn query_name_shard(&self, shard: u32, key: Option<Text>) -> Result<Vec<NameIndexEntry>> {
        let request = self.client.query().table_name(self.format_table_name(NAMES_TABLE)).consistent_read(true);
        let request = request.expression_attribute_values(":shard", to_string_attribute(shard));
        let request = match key {
            None => request.key_condition_expression("name_shard = :shard"),
            Some(key) => request
                .key_condition_expression(format!("name_shard = :shard AND begins_with({SORT_KEY}, :key)"))
                .expression_attribute_values(":key", to_string_attribute(format!("{key}#"))),
        };
        let items = request.into_paginator().items().send().try_collect().await;
        items
            .context(format_args!("query {}", self.format_table_name(NAMES_TABLE)))?
            .into_iter()
            .map(decode_name_entry)
            .collect()
    }
}

fn compute_shard(key: &str) -> u32 {
    crc32fast::hash(key.as_bytes()) % SHARD_COUNT
}

fn build_primary_key(NameIndexEntry { search_key, index_name }: &NameIndexEntry) -> AttributeMap {
    [
        ("name_shard".into(), to_string_attribute(compute_shard(search_key))),
        (SORT_KEY.into(), to_key_attribute(&format!("{search_key}#{index_name}"))),
    ]
    .into()
}

fn decode_name_entry(item: AttributeMap) -> Result<NameIndexEntry> {
    let get_text = |name: &'static str| match item.get(name).map(|value| value.as_s()) {
        Some(Ok(text)) => Ok(Text::from(text)),
        _ => Err(Error::corrupt_with_source(
            format_args!("an item of {NAMES_TABLE}"),
            Corruption::MissingAttribute(name),
        )),
    };
    Ok(NameIndexEntry { search_key: get_text("folded")?, index_name: get_text("normalized_name")? })
}
