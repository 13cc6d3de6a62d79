//! A stream's lease, stored in the attributes `lease_owner` and `lease_until` of its status.
//!
//! The SDK retries a write whose response was lost, so every condition here is also true after its own success.

use async_trait::async_trait;
use aws_sdk_dynamodb::{
    error::{ProvideErrorMetadata, SdkError},
    operation::update_item::builders::UpdateItemFluentBuilder,
    types::{AttributeValue, ReturnValue},
};
use skep_shared::{
    StreamId, Time,
    tables::{StreamStatusItem, Table, TableItem, TableRow, key},
};

use super::DynamoTableStore;
use crate::{
    backends::aws::attributes::{self, AttributeMap, PARTITION_KEY, SORT_KEY, to_string_attribute},
    error::{Context, Error, Result},
    random_token::generate_random_token,
    traits::table_store::StreamLease,
};

const IS_OWNER_CONDITION: &str = "lease_owner = :me";

pub(super) struct DynamoLease {
    tables: DynamoTableStore,
    stream: StreamId,
    owner_token: AttributeValue,
}

impl DynamoLease {
    pub async fn try_acquire(
        tables: &DynamoTableStore,
        stream: &StreamId,
        now: Time,
        expires_at: Time,
    ) -> Result<Option<(Self, StreamStatusItem)>> {
        let lease = Self {
            tables: tables.clone(),
            stream: stream.clone(),
            owner_token: to_string_attribute(generate_random_token()?),
        };
        // A new status must be in the fleet index from the start, so that its machine is reported as not covered.
        let mut initial_attributes = lease.encode_status(StreamStatusItem::default())?;
        let is_required = |name: &str| {
            ["profile", "uid", "fleet", "last_whole_at"].contains(&name) || name.starts_with(PARTITION_KEY)
        };
        initial_attributes.retain(|name, _| is_required(name) && name != PARTITION_KEY);

        let mut update_expression = String::from("SET lease_owner = :me, lease_until = :until, dirty = :yes");
        let mut request = lease.build_update_request();
        for (name, value) in initial_attributes {
            update_expression += &format!(", #{name} = if_not_exists(#{name}, :{name})");
            request = request.expression_attribute_values(format!(":{name}"), value);
            request = request.expression_attribute_names(format!("#{name}"), name);
        }
        let acquire = request
            .update_expression(update_expression)
            .condition_expression("attribute_not_exists(lease_until) OR lease_until < :now OR lease_owner = :me")
            .expression_attribute_values(":me", lease.owner_token.clone())
            .expression_attribute_values(":until", to_string_attribute(expires_at))
            .expression_attribute_values(":now", to_string_attribute(now))
            .expression_attribute_values(":yes", AttributeValue::Bool(true))
            .return_values(ReturnValue::AllOld);
        let Some(output) = ignore_failed_condition(acquire.send().await).context("acquire a lease")? else {
            return Ok(None);
        };
        let previous = output.attributes.filter(|previous| previous.contains_key(SORT_KEY));
        let previous = previous.map(|previous| attributes::decode_row(Table::Endpoints, previous)).transpose()?;
        Ok(Some((lease, previous.and_then(|row| StreamStatusItem::from_item(row.item)).unwrap_or_default())))
    }

    fn encode_status(&self, status: StreamStatusItem) -> Result<AttributeMap> {
        attributes::encode_row(&TableRow {
            stream: self.stream.clone().into(),
            key: self.sort_key(),
            item: status.into(),
        })
    }

    fn sort_key(&self) -> String {
        key::format_sort_key(&self.stream, &[])
    }

    fn build_update_request(&self) -> UpdateItemFluentBuilder {
        let key = attributes::build_primary_key(&self.stream.endpoint_id, &self.sort_key());
        self.tables.client.update_item().table_name(self.tables.format_table_name(Table::Endpoints)).set_key(Some(key))
    }

    /// This owner's writes may have interleaved with a later owner's. Removing the owner stops that one clearing
    /// `dirty`.
    async fn invalidate(&self) -> Result<()> {
        let invalidate = self
            .build_update_request()
            .update_expression("SET dirty = :yes REMOVE lease_owner")
            .condition_expression(format!("attribute_exists({SORT_KEY})"))
            .expression_attribute_values(":yes", AttributeValue::Bool(true));
        ignore_failed_condition(invalidate.send().await).context("mark a stream as dirty")?;
        Ok(())
    }
}

#[async_trait]
impl StreamLease for DynamoLease {
    async fn commit(self: Box<Self>, status: Option<StreamStatusItem>) -> Result<()> {
        let client = &self.tables.client;
        let table = self.tables.format_table_name(Table::Endpoints);
        let is_committed = match status {
            Some(status) => {
                let put = client
                    .put_item()
                    .table_name(table)
                    .set_item(Some(self.encode_status(status)?))
                    .item("lease_owner", self.owner_token.clone());
                let put = put
                    .condition_expression(IS_OWNER_CONDITION)
                    .expression_attribute_values(":me", self.owner_token.clone());
                ignore_failed_condition(put.send().await).context("commit a stream status")?.is_some()
            }
            None => {
                let key = attributes::build_primary_key(&self.stream.endpoint_id, &self.sort_key());
                let delete =
                    client.delete_item().table_name(table).set_key(Some(key)).condition_expression(IS_OWNER_CONDITION);
                let delete = delete.expression_attribute_values(":me", self.owner_token.clone());
                ignore_failed_condition(delete.send().await).context("delete a stream status")?.is_some()
            }
        };
        if is_committed {
            return Ok(());
        }
        self.invalidate().await?;
        Err(Error::Retryable("the lease expired before the stream was written"))
    }

    async fn abandon(self: Box<Self>, expires_at: Time) -> Result<()> {
        let shorten = self
            .build_update_request()
            .update_expression("SET lease_until = :at")
            .condition_expression(IS_OWNER_CONDITION)
            .expression_attribute_values(":me", self.owner_token.clone())
            .expression_attribute_values(":at", to_string_attribute(expires_at));
        match ignore_failed_condition(shorten.send().await).context("end a lease")? {
            Some(_) => Ok(()),
            None => self.invalidate().await,
        }
    }
}

/// Converts a failed condition to `None`.
fn ignore_failed_condition<T, E: ProvideErrorMetadata, R>(
    result: Result<T, SdkError<E, R>>,
) -> Result<Option<T>, SdkError<E, R>> {
    match result {
        Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(None),
        result => result.map(Some),
    }
}
