//! The `land` Lambda function: lands the uploads that S3 events name, and enqueues promote requests.
//!
//! An upload is deleted only after all of its lines are in raw or quarantine.

use lambda_runtime::{Error, LambdaEvent};
use serde_json::Value;
use skep_lambda::{MessageBatch, ObjectRef, SqsBatchResponse, require_env_var};
use skep_store::{
    PromoteQueue, Store,
    backends::{
        aws,
        aws::{S3Bucket, SqsQueue},
    },
    keys,
    schedule::PromoteSchedule,
};

use crate::{AbortReason, RawWriter, Upload};

/// S3 bills each chunk when it is written and when it moves to cold storage. Most runs fit in one chunk of this size.
const MAX_S3_CHUNK_BYTES: usize = 16 << 20;

pub struct LandHandler {
    store: Store,
    uploads_bucket: S3Bucket,
    land_queue: SqsQueue,
    promote_queue: SqsQueue,
    schedule: PromoteSchedule,
}

impl LandHandler {
    pub async fn from_env() -> Result<Self, Error> {
        let config = aws::load_config().await;
        Ok(Self {
            store: skep_lambda::open_store(&config)?,
            uploads_bucket: S3Bucket::new(&config, &require_env_var("SKEP_UPLOADS_BUCKET")?),
            land_queue: SqsQueue::new(&config, &require_env_var("SKEP_LAND_QUEUE")?),
            promote_queue: SqsQueue::new(&config, &require_env_var("SKEP_PROMOTE_QUEUE")?),
            schedule: skep_lambda::read_schedule_from_env()?,
        })
    }

    pub async fn handle(&self, event: LambdaEvent<Value>) -> Result<SqsBatchResponse, Error> {
        let mut batch = MessageBatch::from_event(&event.payload);
        for message in &mut batch.messages {
            for object in message.objects.clone() {
                message.record_result(self.land_object(&object).await);
            }
        }
        batch.finish(&self.store, &self.land_queue).await
    }

    async fn land_object(&self, ObjectRef { key, version_id }: &ObjectRef) -> skep_store::Result<()> {
        let source = self.uploads_bucket.format_url(key);
        let Some((reader, read_version_id)) = self.uploads_bucket.open_reader(key, version_id.as_deref()).await? else {
            tracing::info!(source, "already landed");
            return Ok(());
        };
        let upload = Upload {
            device_id: keys::parse_device_id(key),
            max_chunk_bytes: MAX_S3_CHUNK_BYTES,
            ..Upload::new(&source, reader)
        };
        let result = RawWriter::new(self.store.clone()).land_upload(upload).await?;
        let receipt_key = keys::format_receipt_key(key);
        if receipt_key.is_some() {
            // `skep ingest` enqueues each stream once, after all of its uploads have landed. These delayed requests
            // are the fallback if it is interrupted.
            self.promote_queue.enqueue_requests(result.to_promote_requests(), self.schedule.summary_wait).await?;
        } else {
            result.enqueue_promote_requests(&self.promote_queue, self.schedule).await?;
        }

        let stats = &result.stats;
        if let Some((_, AbortReason::Unreadable(cause))) = &stats.aborted {
            return Err(skep_store::Error::Io { operation: format!("read {source}"), cause: cause.clone().into() });
        }
        if let Some(receipt_key) = receipt_key {
            self.store.objects.put_object(&receipt_key, result.to_receipt()?.into(), None).await?;
        }
        // Only the version that was read is deleted: the key may have been overwritten since.
        if stats.aborted.is_none()
            && let Some(version_id) = read_version_id
        {
            self.uploads_bucket.delete_version(key, &version_id).await?;
        }
        let abort_message = stats.aborted.as_ref().map(|(_, reason)| reason.to_string());
        let quarantined = stats.invalid_line_count + u64::from(abort_message.is_some());
        tracing::info!(source, records = stats.record_count, quarantined, stopped = abort_message, "landed");
        Ok(())
    }
}
