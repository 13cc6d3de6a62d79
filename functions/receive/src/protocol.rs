//! The URL layout and the size limit that senders must follow.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use skep_shared::EndpointId;

pub const INGEST_PATH: &str = "/v1/ingest";

/// The maximum size of a body before decompression. A Lambda function URL has a lower limit, of about 4 MiB.
pub const MAX_BODY_BYTES: usize = 16 << 20;

const ESCAPED_IN_DEVICE_ID: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Returns the URL at which `device_id` reports to the receiver at `base_url`.
pub fn format_device_url(base_url: &str, device_id: &EndpointId) -> String {
    let base_url = base_url.trim_end_matches('/').trim_end_matches(INGEST_PATH);
    format!("{base_url}{INGEST_PATH}/{}", utf8_percent_encode(device_id, ESCAPED_IN_DEVICE_ID))
}
