//! Compresses batches and posts them to `skep serve`.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use skep_test_support::{command::ServerProcess, http::PostRequest};

use super::fixtures::FLEET_KEY;

pub fn compress_gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Sends `request` and returns the HTTP status.
pub fn send_request(request: PostRequest) -> u16 {
    let (status, _) = request.send();
    status
}

/// Posts `batch` with the fleet key and returns the HTTP status.
pub fn post_batch(server: &ServerProcess, batch: String) -> u16 {
    let url = format!("{}/v1/ingest", server.url);
    send_request(PostRequest::new(&url, batch).with_bearer_token(FLEET_KEY))
}

/// Posts `batch` as `device_id` with `credential` and returns the HTTP status.
pub fn post_device_batch(server: &ServerProcess, device_id: &str, credential: &str, batch: String) -> u16 {
    let url = format!("{}/v1/ingest/{device_id}", server.url);
    send_request(PostRequest::new(&url, batch).with_bearer_token(credential))
}
