//! The work that a stack has accepted and not finished: its uploads, its two queues, and their dead letters.

use async_trait::async_trait;
use aws_config::SdkConfig;
use skep_shared::Time;

use super::{bucket::S3Bucket, queue::SqsQueue};
use crate::{error::Result, model::health::QueueDepth, traits::queues::QueueMonitor};

#[derive(Clone)]
pub struct PipelineQueues {
    pub uploads_bucket: S3Bucket,
    pub land: QueueWithDlq,
    pub promote: QueueWithDlq,
}

/// A function's queue, and the queue to which repeatedly failing messages move.
#[derive(Clone)]
pub struct QueueWithDlq {
    pub queue: SqsQueue,
    pub dead_letter_queue: SqsQueue,
}

impl QueueWithDlq {
    pub fn new(config: &SdkConfig, queue: &str, dead_letters: &str) -> Self {
        Self { queue: SqsQueue::new(config, queue), dead_letter_queue: SqsQueue::new(config, dead_letters) }
    }

    pub async fn fetch_depth(&self) -> Result<QueueDepth> {
        // Read in the order in which a message moves, so that none is missed in transit.
        let depth = self.queue.fetch_depth().await?;
        let dead_letter_depth = self.dead_letter_queue.fetch_depth().await?;
        Ok(QueueDepth {
            dead_letter_count: dead_letter_depth.ready_count + dead_letter_depth.in_flight_or_delayed_count,
            ..depth
        })
    }
}

#[async_trait]
impl QueueMonitor for PipelineQueues {
    async fn fetch_total_depth(&self) -> Result<QueueDepth> {
        let land = self.land.fetch_depth().await?;
        let promote = self.promote.fetch_depth().await?;
        Ok(QueueDepth {
            ready_count: land.ready_count + promote.ready_count,
            in_flight_or_delayed_count: land.in_flight_or_delayed_count + promote.in_flight_or_delayed_count,
            dead_letter_count: land.dead_letter_count + promote.dead_letter_count,
        })
    }

    async fn list_uploads_before(&self, time: Time) -> Result<Vec<String>> {
        let keys = self.uploads_bucket.list_keys_older_than(time).await?;
        Ok(keys.iter().map(|key| self.uploads_bucket.format_url(key)).collect())
    }
}
