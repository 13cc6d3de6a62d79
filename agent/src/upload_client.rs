//! The agent's two HTTP requests to skep: the batch upload and the rescan poll.
//!
//! Each request is signed, so the credential never leaves the machine. The signature has no timestamp, so a wrong clock
//! does not block uploads. Replaying a request is harmless, because both are idempotent.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::{
    StatusCode, Url,
    blocking::{Client, RequestBuilder},
    header::{CONTENT_ENCODING, CONTENT_TYPE},
    redirect::Policy,
};
use skep_shared::sink::{RESCAN_RESPONSE_PREFIX, SIGNATURE_HEADER, compute_hmac_sha256};

use crate::settings::UploadSettings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_RESPONSE_BYTES: u64 = 300;

pub struct UploadClient {
    client: Client,
    settings: UploadSettings,
}

/// Each variant contains the error message.
#[derive(strum::Display)]
pub enum UploadError {
    /// skep rejected this batch, but may accept others.
    #[strum(to_string = "{0}")]
    BatchRejected(String),
    /// No batch can be uploaded at the moment.
    #[strum(to_string = "{0}")]
    Unavailable(String),
}

impl UploadError {
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }
}

impl UploadClient {
    pub fn new(settings: &UploadSettings) -> Result<Self> {
        let client = Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            .redirect(Policy::none())
            .user_agent(concat!("skep-agent/", env!("CARGO_PKG_VERSION")))
            .build()?;
        Ok(Self { client, settings: settings.clone() })
    }

    /// Uploads `batch`, which is gzipped NDJSON.
    pub fn post_batch(&self, batch: Vec<u8>) -> Result<(), UploadError> {
        let request = self
            .client
            .post(&self.settings.url)
            .header(CONTENT_TYPE, "application/x-ndjson")
            .header(CONTENT_ENCODING, "gzip");
        let (status, body) =
            self.send_signed_request(request, batch).map_err(|error| UploadError::Unavailable(format!("{error:#}")))?;
        let message = format!("skep returned HTTP {status}: {body}");
        match status {
            // Only 202 is a success, because any intermediary may respond with 200.
            StatusCode::ACCEPTED => Ok(()),
            StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN | StatusCode::PAYLOAD_TOO_LARGE => {
                Err(UploadError::BatchRejected(message))
            }
            _ => Err(UploadError::Unavailable(message)),
        }
    }

    /// Returns the number of the current rescan request, unless it is `completed_rescan_number`. Nothing else in the
    /// response is used.
    pub fn poll_rescan(&self, completed_rescan_number: u64) -> Result<Option<u64>> {
        let query = [("device", self.settings.device_id.to_string()), ("done", completed_rescan_number.to_string())];
        let url = Url::parse_with_params(&self.settings.url, query)?;
        let (status, body) = self.send_signed_request(self.client.get(url), Vec::new())?;
        ensure!(status == StatusCode::OK, "skep returned HTTP {status}: {body}");
        let rescan_number = body.strip_prefix(RESCAN_RESPONSE_PREFIX).and_then(|number| number.parse().ok());
        Ok(rescan_number.filter(|&number| number != completed_rescan_number))
    }

    /// Returns the response's status and the first [`MAX_RESPONSE_BYTES`] of its body.
    fn send_signed_request(&self, request: RequestBuilder, body: Vec<u8>) -> Result<(StatusCode, String)> {
        let signature = hex::encode(compute_hmac_sha256(&self.settings.credential, &[&body]));
        let response = request
            .header(SIGNATURE_HEADER, format!("sha256={signature}"))
            .body(body)
            .send()
            .map_err(reqwest::Error::without_url)
            .context("skep cannot be reached")?;
        let status = response.status();
        let mut response_body = Vec::new();
        response.take(MAX_RESPONSE_BYTES).read_to_end(&mut response_body).context("skep's response was truncated")?;
        Ok((status, String::from_utf8_lossy(&response_body).trim().into()))
    }
}
