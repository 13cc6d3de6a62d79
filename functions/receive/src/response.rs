//! The receiver's plain-text responses and errors.
//!
//! The scanner never retries, and prints the body of any response that is not 2xx, so each error names its cause.

use http::{
    HeaderValue, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    request::Parts,
};
use skep_land::AbortReason;
use skep_shared::text::{escape_unprintable, truncate_with_hash};

use crate::protocol::{INGEST_PATH, MAX_BODY_BYTES};

const MAX_LOGGED_PATH_BYTES: usize = 200;

pub type ReceiverResponse = http::Response<String>;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("unknown path; send batches to {INGEST_PATH}/<device id>")]
    NotFound,
    #[error("batches are sent with POST")]
    MethodNotAllowed,
    #[error("no credential was sent; use --http-auth bearer or hmac-sha256")]
    MissingCredential,
    #[error("the signature is not sha256=<hex>, or its timestamp is not in Unix seconds")]
    MalformedSignature,
    #[error(
        "the signature's timestamp is {minutes} minutes off, and at most 15 are allowed; check this machine's clock"
    )]
    ClockSkew { minutes: u64 },
    #[error("the credential is not valid for this URL, or has been revoked or rotated out; get one with `skep enroll`")]
    InvalidCredential,
    #[error("no device has been enrolled; get a credential with `skep enroll`")]
    NoDeviceEnrolled,
    #[error("no fleet key is configured; send to {INGEST_PATH}/<device id> with a credential from `skep enroll`")]
    NoFleetKey,
    #[error("the batch has {0}; set --device-id-env so that the scanner sends the enrolled id")]
    EndpointMismatch(String),
    #[error("the body is larger than {} MiB; use --http-gzip or a smaller --http-batch-size", MAX_BODY_BYTES >> 20)]
    BodyTooLarge,
    #[error("timed out while reading the request body")]
    BodyTimeout,
    #[error("the batch was not stored, because {0}")]
    InvalidBatch(AbortReason),
    /// The cause is logged, and is not sent to the client.
    #[error("the batch could not be stored; the receiver's log says why")]
    Store(#[from] skep_store::Error),
}

impl RequestError {
    /// Logs the error and converts it into the response to `request`.
    pub fn into_response(self, request: &Parts) -> ReceiverResponse {
        let path = &*truncate_with_hash(request.uri.path(), MAX_LOGGED_PATH_BYTES);
        match &self {
            Self::Store(error) => tracing::error!(path, %error, "failed"),
            Self::NotFound | Self::MethodNotAllowed => {}
            _ => tracing::warn!(path, reason = %escape_unprintable(&self.to_string()), "refused"),
        }
        build_text_response(self.status_code(), &self.to_string())
    }

    fn status_code(&self) -> StatusCode {
        match self {
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::EndpointMismatch(_) => StatusCode::FORBIDDEN,
            Self::BodyTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::BodyTooLarge | Self::InvalidBatch(AbortReason::TooLarge(_) | AbortReason::TooManyRuns(_)) => {
                StatusCode::PAYLOAD_TOO_LARGE
            }
            Self::InvalidBatch(_) => StatusCode::BAD_REQUEST,
            Self::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::MissingCredential
            | Self::MalformedSignature
            | Self::ClockSkew { .. }
            | Self::InvalidCredential
            | Self::NoDeviceEnrolled
            | Self::NoFleetKey => StatusCode::UNAUTHORIZED,
        }
    }
}

pub(crate) fn build_text_response(status: StatusCode, line: &str) -> ReceiverResponse {
    let mut response = ReceiverResponse::new(format!("{}\n", escape_unprintable(line)));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
