//! The error of a download or a feed update. It is stored and displayed, so it never contains a URL, which may be secret.

use std::time::Duration;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct FeedError {
    pub cause: String,
    /// The delay that the server requested before the next request.
    pub retry_after: Option<Duration>,
}

impl FeedError {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), retry_after: None }
    }

    /// Prefixes the cause with `subject`, the name of the requested resource.
    pub(crate) fn with_subject(self, subject: &str) -> Self {
        Self { cause: format!("{subject} {}", self.cause), ..self }
    }

    pub(crate) fn is_rate_limited(&self) -> bool {
        self.retry_after.is_some()
    }
}

impl From<skep_store::Error> for FeedError {
    fn from(error: skep_store::Error) -> Self {
        Self::new(error.to_string())
    }
}
