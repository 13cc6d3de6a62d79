//! Handles one request, independently of the HTTP server.
//!
//! A body is decompressed only after its sender is authenticated, and reaches the sink only after all of it is parsed.

use std::{collections::HashMap, io::Cursor, num::NonZeroUsize, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use http::{StatusCode, request::Parts};
use skep_land::{Upload, ValidatedBatch, limits};
use skep_shared::{EndpointId, sink::RESCAN_RESPONSE_PREFIX};
use skep_store::run_blocking;
use tokio::sync::{Mutex, Semaphore};

use crate::{
    authenticator::Authenticator,
    parser_cache::ParserCache,
    response::{ReceiverResponse, RequestError, build_text_response},
    route::Route,
};

/// The number of batches that are parsed concurrently, which is also the number of cached parsers.
const MAX_CONCURRENT_BATCHES: NonZeroUsize = NonZeroUsize::new(4).unwrap();

/// A batch that has passed every check.
pub struct ReceivedBatch {
    /// `None` if the sender authenticated with the fleet key.
    pub device_id: Option<EndpointId>,
    pub body: Bytes,
    pub validated: ValidatedBatch,
}

/// The destination of accepted batches.
#[async_trait]
pub trait BatchSink: Send + Sync {
    /// Returns once `batch` is durable and its promotion is guaranteed.
    async fn store_batch(&self, batch: ReceivedBatch) -> skep_store::Result<()>;
}

pub struct BatchReceiver {
    authenticator: Authenticator,
    sink: Arc<dyn BatchSink>,
    batch_permits: Semaphore,
    parser_cache: Mutex<ParserCache>,
    /// Serializes each device's batches, so that one device cannot hold all of `batch_permits`.
    device_locks: Mutex<HashMap<EndpointId, Arc<Mutex<()>>>>,
}

impl BatchReceiver {
    pub fn new(authenticator: Authenticator, sink: Arc<dyn BatchSink>) -> Self {
        Self {
            authenticator,
            sink,
            batch_permits: Semaphore::new(MAX_CONCURRENT_BATCHES.get()),
            parser_cache: Mutex::new(ParserCache::new(MAX_CONCURRENT_BATCHES)),
            device_locks: Mutex::default(),
        }
    }

    /// Runs the checks that do not need the body. A signature covers the body, so only its format is checked.
    pub async fn check_headers(&self, request: &Parts) -> Result<(), RequestError> {
        let route = Route::parse(request)?;
        self.authenticator.authenticate(&request.headers, None, route.device_id.as_ref()).await
    }

    pub async fn handle_request(&self, request: &Parts, body: Bytes) -> ReceiverResponse {
        self.try_handle_request(request, body).await.unwrap_or_else(|error| error.into_response(request))
    }

    async fn try_handle_request(&self, request: &Parts, body: Bytes) -> Result<ReceiverResponse, RequestError> {
        let Route { device_id, rescan_poll } = Route::parse(request)?;
        let Some(poll) = rescan_poll else { return self.receive_batch(request, body, device_id).await };
        let requested_number =
            self.authenticator.poll_rescan(&request.headers, &body, device_id.as_ref(), &poll.endpoint_id).await?;
        let line = match requested_number {
            Some(number) if number != poll.completed_number => format!("{RESCAN_RESPONSE_PREFIX}{number}"),
            _ => "nothing to do".into(),
        };
        Ok(build_text_response(StatusCode::OK, &line))
    }

    async fn receive_batch(
        &self,
        request: &Parts,
        body: Bytes,
        device_id: Option<EndpointId>,
    ) -> Result<ReceiverResponse, RequestError> {
        self.authenticator.authenticate(&request.headers, Some(&body), device_id.as_ref()).await?;

        let _device_guard = match &device_id {
            Some(device_id) => Some(self.get_device_lock(device_id).await.lock_owned().await),
            None => None,
        };
        let _permit = self.batch_permits.acquire().await;
        let validated = self.parse_batch(request, body.clone(), device_id.as_ref()).await;
        let stats = validated.stats.clone();
        if let Some(mismatch) = stats.endpoint_mismatch {
            return Err(RequestError::EndpointMismatch(mismatch));
        }
        if let Some((_, abort_reason)) = stats.aborted {
            return Err(RequestError::InvalidBatch(abort_reason));
        }
        self.sink.store_batch(ReceivedBatch { device_id, body, validated }).await?;
        let line = format!("{} records, {} lines quarantined", stats.record_count, stats.invalid_line_count);
        Ok(build_text_response(StatusCode::ACCEPTED, &line))
    }

    /// Returns the lock of `device_id`, and discards the locks that no request is using.
    async fn get_device_lock(&self, device_id: &EndpointId) -> Arc<Mutex<()>> {
        let mut locks = self.device_locks.lock().await;
        locks.retain(|_, lock| Arc::strong_count(lock) > 1);
        locks.entry(device_id.clone()).or_default().clone()
    }

    async fn parse_batch(&self, request: &Parts, body: Bytes, device_id: Option<&EndpointId>) -> ValidatedBatch {
        let upload = Upload {
            device_id: device_id.cloned(),
            limits: limits::HTTP_BATCH_LIMITS,
            ..Upload::new(format!("POST {}", request.uri.path()), Cursor::new(body))
        };
        let parser = self.parser_cache.lock().await.take_parser(device_id);
        let (validated, parser) = run_blocking(move || ValidatedBatch::from_upload(upload, parser)).await;
        self.parser_cache.lock().await.return_parser(device_id, parser);
        validated
    }
}
