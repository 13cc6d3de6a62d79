//! The HTTP route of the batch receiver.
//!
//! A body uses memory only as it arrives, and none if the request's headers are rejected.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    body::{Body, HttpBody},
    extract::{Request, State},
    routing::any,
};
use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use skep_receive::{BatchReceiver, MAX_BODY_BYTES, ReceiverResponse, RequestError};
use tokio::time::timeout;

use super::connection_pool::ConnectionSlot;

/// The scanner's own request timeout.
const BODY_READ_TIMEOUT: Duration = Duration::from_secs(30);

pub fn build_router(receiver: BatchReceiver) -> Router {
    Router::new().route("/v1/{*rest}", any(handle_request)).with_state(Arc::new(receiver))
}

async fn handle_request(
    State(receiver): State<Arc<BatchReceiver>>,
    Extension(slot): Extension<ConnectionSlot>,
    request: Request,
) -> ReceiverResponse {
    let (parts, body) = request.into_parts();
    let header_result = receiver.check_headers(&parts).await;
    slot.mark_waiting_for_body();
    // The body of a rejected request is read too, because some clients do not read the response until they have sent it.
    let buffer_slot = if header_result.is_ok() { Some(&slot) } else { None };
    let body_result =
        timeout(BODY_READ_TIMEOUT, read_body(body, buffer_slot)).await.unwrap_or(Err(RequestError::BodyTimeout));
    slot.mark_responding();
    match header_result.and(body_result) {
        // A separate task is not cancelled if the client disconnects, so a landed batch always gets its promote request.
        Ok(body) => {
            skep_store::join_task(tokio::spawn(async move { receiver.handle_request(&parts, body).await })).await
        }
        Err(error) => error.into_response(&parts),
    }
}

/// Reads `body` into memory that is accounted to `slot`. If `slot` is `None`, discards the body.
async fn read_body(body: Body, slot: Option<&ConnectionSlot>) -> Result<Bytes, RequestError> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(RequestError::BodyTooLarge);
    }
    let mut chunks = body.into_data_stream();
    let mut buffer = BytesMut::new();
    let mut received_bytes = 0;
    while let Some(chunk) = chunks.try_next().await.map_err(|_| RequestError::BodyTimeout)? {
        received_bytes += chunk.len();
        if received_bytes > MAX_BODY_BYTES {
            return Err(RequestError::BodyTooLarge);
        }
        if let Some(slot) = slot {
            slot.reserve_body_bytes(chunk.len()).await;
            buffer.extend_from_slice(&chunk);
        }
    }
    Ok(buffer.freeze())
}
