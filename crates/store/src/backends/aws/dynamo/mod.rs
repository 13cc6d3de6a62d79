//! The table store in DynamoDB.

mod lease;
mod names;

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_dynamodb::{
    Client,
    error::ProvideErrorMetadata,
    types::{DeleteRequest, PutRequest, WriteRequest},
};
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, TryStreamExt, future, stream};
use skep_shared::{
    EndpointId, StreamId, Text, Time,
    naming::NameIndexEntry,
    tables::{FLEET_PARTITION_KEY, StreamStatusItem, Table, TableIndex, TableRow},
};

use self::lease::DynamoLease;
use super::attributes::{self, PARTITION_KEY, SORT_KEY, to_key_attribute, to_string_attribute};
use crate::{
    error::{Context, Result},
    runtime::join_task,
    traits::table_store::{PageCursor, StreamLease, TablePage, TableQuery, TableStore},
};

/// DynamoDB's limit on a `BatchWriteItem`.
const MAX_WRITE_BATCH_SIZE: usize = 25;

/// Enough to use the 1,000 write units a second that one endpoint's partition allows.
const MAX_CONCURRENT_BATCHES: usize = 4;

/// The number of segments in the parallel scan of a large fleet's stream statuses.
const SCAN_SEGMENT_COUNT: i32 = 16;

/// The SDK retries these too, but a long write exhausts its retry budget.
const THROTTLING_ERROR_CODES: [&str; 3] =
    ["ProvisionedThroughputExceededException", "RequestLimitExceeded", "ThrottlingException"];

const MAX_THROTTLING_DELAY: Duration = Duration::from_millis(200);

/// Jitter adds up to 100%, so the first delay is 25 to 50 ms, and the longest is 200 to 400 ms.
const THROTTLING_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(MAX_THROTTLING_DELAY)
    .with_jitter()
    .without_max_times();

const MAX_INDEX_LAG: Duration = Duration::from_secs(3);

/// A write request, with the unprefixed name of its table.
pub(super) type TableWriteRequest = (&'static str, WriteRequest);

#[derive(Clone)]
pub struct DynamoTableStore {
    pub(super) client: Client,
    table_prefix: String,
}

impl DynamoTableStore {
    pub fn new(config: &SdkConfig, table_prefix: &str) -> Self {
        Self { client: Client::new(config), table_prefix: table_prefix.into() }
    }

    pub(super) fn format_table_name(&self, table: impl std::fmt::Display) -> String {
        format!("{}{table}", self.table_prefix)
    }

    pub(super) async fn write_requests(
        &self,
        requests: impl Iterator<Item = Result<TableWriteRequest>> + Send,
    ) -> Result<()> {
        let batches = stream::iter(requests).chunks(MAX_WRITE_BATCH_SIZE).map(Ok);
        batches.try_for_each_concurrent(MAX_CONCURRENT_BATCHES, |batch| self.write_batch(batch)).await
    }

    async fn scan_status_segment(self, segment: i32) -> Result<Vec<TableRow>> {
        let name = self.format_table_name(Table::Endpoints);
        let mut rows = Vec::new();
        let scan = self.client.scan().table_name(&name).segment(segment).total_segments(SCAN_SEGMENT_COUNT);
        let mut items = scan.into_paginator().items().send();
        while let Some(item) = items.try_next().await.context(format_args!("read {name}"))? {
            rows.push(attributes::decode_row(Table::Endpoints, item)?);
        }
        Ok(rows)
    }

    async fn write_batch(&self, batch: Vec<Result<TableWriteRequest>>) -> Result<()> {
        let mut pending: HashMap<String, Vec<WriteRequest>> = HashMap::new();
        for request in batch {
            let (table, request) = request?;
            pending.entry(self.format_table_name(table)).or_default().push(request);
        }
        // A throttled partition accepts part of a batch, or none. The caller's deadline ends the retries.
        let mut delays = THROTTLING_BACKOFF.build();
        loop {
            match self.client.batch_write_item().set_request_items(Some(pending.clone())).send().await {
                Err(error) if error.code().is_some_and(|code| THROTTLING_ERROR_CODES.contains(&code)) => {}
                output => pending = output.context("write to DynamoDB")?.unprocessed_items.unwrap_or_default(),
            }
            pending.retain(|_, requests| !requests.is_empty());
            if pending.is_empty() {
                return Ok(());
            }
            tokio::time::sleep(delays.next().unwrap_or(MAX_THROTTLING_DELAY)).await;
        }
    }
}

#[async_trait]
impl TableStore for DynamoTableStore {
    async fn query_page(&self, query: &TableQuery, cursor: Option<PageCursor>) -> Result<TablePage> {
        let table = query.table();
        let start_key =
            cursor.map(|cursor| cursor.into_iter().map(|(name, value)| (name, to_string_attribute(value))).collect());
        let request = self.client.query().table_name(self.format_table_name(table)).set_exclusive_start_key(start_key);
        let request = request.key_condition_expression("#partition = :partition");
        let request = match query {
            TableQuery::Endpoint { endpoint_id, prefix, .. } => {
                let request = request
                    .consistent_read(true)
                    .expression_attribute_names("#partition", PARTITION_KEY)
                    .expression_attribute_values(":partition", to_key_attribute(endpoint_id));
                match prefix.as_str() {
                    "" => request,
                    prefix => request
                        .key_condition_expression(format!(
                            "#partition = :partition AND begins_with({SORT_KEY}, :prefix)"
                        ))
                        .expression_attribute_values(":prefix", to_string_attribute(prefix)),
                }
            }
            TableQuery::Index { index, value } => request
                .index_name(index.into_str())
                .expression_attribute_names("#partition", attributes::partition_key_name(*index))
                .expression_attribute_values(":partition", to_key_attribute(value)),
        };
        let output = request.send().await.context(format_args!("query {}", self.format_table_name(table)))?;
        let to_cursor = |key: attributes::AttributeMap| {
            key.into_iter().filter_map(|(name, value)| Some((name, value.as_s().ok()?.clone()))).collect()
        };
        Ok(TablePage {
            rows: output
                .items
                .into_iter()
                .flatten()
                .map(|item| attributes::decode_row(table, item))
                .collect::<Result<_>>()?,
            next_cursor: output.last_evaluated_key.filter(|key| !key.is_empty()).map(to_cursor),
        })
    }

    /// The index has all statuses in one partition, whose pages are sequential. It is used only if one page suffices.
    async fn scan_all_statuses(&self) -> Result<Vec<TableRow>> {
        let first_page = self
            .query_page(&TableQuery::Index { index: TableIndex::Fleet, value: FLEET_PARTITION_KEY.into() }, None)
            .await?;
        if first_page.next_cursor.is_none() {
            return Ok(first_page.rows);
        }
        let segments =
            (0..SCAN_SEGMENT_COUNT).map(|segment| join_task(tokio::spawn(self.clone().scan_status_segment(segment))));
        Ok(future::try_join_all(segments).await?.into_iter().flatten().collect())
    }

    async fn put_rows(&self, rows: Vec<TableRow>) -> Result<()> {
        fn build_put_request(row: TableRow) -> Result<TableWriteRequest> {
            let put = PutRequest::builder()
                .set_item(Some(attributes::encode_row(&row)?))
                .build()
                .context("encode an item")?;
            Ok((row.item.table().into_str(), WriteRequest::builder().put_request(put).build()))
        }
        self.write_requests(rows.into_iter().map(build_put_request)).await
    }

    async fn delete_rows(&self, table: Table, endpoint_id: &EndpointId, keys: Vec<String>) -> Result<()> {
        let build_delete_request = |key: String| {
            let delete =
                DeleteRequest::builder().set_key(Some(attributes::build_primary_key(endpoint_id, &key))).build();
            Ok((table.into_str(), WriteRequest::builder().delete_request(delete.context("encode a key")?).build()))
        };
        self.write_requests(keys.into_iter().map(build_delete_request)).await
    }

    async fn add_names(&self, names: BTreeSet<NameIndexEntry>) -> Result<()> {
        self.put_new_names(names).await
    }

    async fn list_names(&self, keys: Option<Vec<Text>>) -> Result<Vec<NameIndexEntry>> {
        self.query_names(keys).await
    }

    fn max_index_lag(&self) -> Option<Duration> {
        Some(MAX_INDEX_LAG)
    }

    fn is_metered(&self) -> bool {
        true
    }

    async fn try_acquire_lease(
        &self,
        stream: &StreamId,
        now: Time,
        expires_at: Time,
    ) -> Result<Option<(Box<dyn StreamLease>, StreamStatusItem)>> {
        Ok(DynamoLease::try_acquire(self, stream, now, expires_at)
            .await?
            .map(|(lease, status)| (Box::new(lease) as _, status)))
    }
}
