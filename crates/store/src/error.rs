//! The store's errors, classified by what the caller must do: retry, fix the request, repair data or upgrade.
//!
//! Messages are stored in journals and alerts, so the `Display` of an [`Error`] includes its entire [`Cause`]. For that
//! reason `Error::source` returns `None`: a reporter that walks sources would print the cause twice. The typed chain
//! is available from [`Cause::chain`].

use std::{
    error::Error as StdError,
    fmt::{self, Debug, Display},
    sync::Arc,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Nothing has failed, but the work must wait or continue later. Retry soon.
    #[error("{0}")]
    Retryable(&'static str),
    /// A disk or a service failed. Retry.
    #[error("cannot {operation}: {cause}")]
    Io { operation: String, cause: Cause },
    /// The user named a store that does not exist.
    #[error("{0}")]
    StoreNotFound(String),
    /// The store refused the request, and changed nothing.
    #[error("{0}")]
    InvalidRequest(String),
    /// Stored data differs from what skep wrote, and must be repaired.
    #[error("{resource} is corrupt: {cause}")]
    Corrupt { resource: String, cause: Cause },
    /// A later release wrote `resource`. Upgrade skep.
    #[error("{resource} has format {found_version}, which is newer than this version of skep can read")]
    UnsupportedVersion { resource: String, found_version: u32 },
}

/// A defect that the store's own checks find in stored data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Corruption {
    #[error("it is missing")]
    Missing,
    #[error("it is missing, altered or an older copy")]
    UnexpectedVersion,
    #[error("it has no header")]
    MissingHeader,
    #[error("its header checksum does not match")]
    HeaderChecksumMismatch,
    #[error("its checksum does not match")]
    ChecksumMismatch,
    #[error("its content does not have the hash in its name")]
    ContentHashMismatch,
    /// Replaces the parser's error where that could quote a secret.
    #[error("its JSON is invalid")]
    InvalidJson,
    #[error("the attribute {0} is missing")]
    MissingAttribute(&'static str),
    #[error("it belongs to another stream")]
    WrongStream,
    #[error("its runs and observations are inconsistent")]
    InconsistentLedger,
}

/// The cause of an [`Error::Io`] or [`Error::Corrupt`]: a message, and the underlying error if there is one.
#[derive(Clone)]
pub struct Cause {
    message: String,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Cause {
    /// Wraps `source`. The message joins those of its chain, except any that the previous message contains.
    pub fn from_error(source: impl StdError + Send + Sync + 'static) -> Self {
        let mut cause = Self { message: String::new(), source: Some(Arc::new(source)) };
        let mut messages: Vec<String> = cause.chain().map(ToString::to_string).collect();
        messages.dedup_by(|later, earlier| earlier.contains(&*later));
        cause.message = messages.join(": ");
        cause
    }

    /// Iterates over the underlying error and its sources, outermost first.
    pub fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let outermost = self.source.as_deref().map(|source| source as &(dyn StdError + 'static));
        std::iter::successors(outermost, |&error| error.source())
    }

    /// Returns the outermost error of type `E` in [`Self::chain`].
    pub fn find_source<E: StdError + 'static>(&self) -> Option<&E> {
        self.chain().find_map(|error| error.downcast_ref())
    }
}

impl From<String> for Cause {
    fn from(message: String) -> Self {
        Self { message, source: None }
    }
}

impl From<&str> for Cause {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// Omits `source`, whose `Debug` output may contain a response body, such as a secret's value.
impl Debug for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.message, formatter)
    }
}

impl Error {
    /// Creates an [`Error::Io`]. `operation` completes "cannot ...". [`Context`] wraps a library's error.
    pub fn io(operation: impl Display, cause: impl Into<Cause>) -> Self {
        Self::Io { operation: operation.to_string(), cause: cause.into() }
    }

    /// Creates an [`Error::Corrupt`] whose cause is only a message.
    pub fn corrupt(resource: impl Display, message: impl Display) -> Self {
        Self::Corrupt { resource: resource.to_string(), cause: message.to_string().into() }
    }

    /// Creates an [`Error::Corrupt`] from a [`Corruption`] or a decoder's error.
    pub fn corrupt_with_source(resource: impl Display, source: impl StdError + Send + Sync + 'static) -> Self {
        let cause = Cause { message: source.to_string(), source: Some(Arc::new(source)) };
        Self::Corrupt { resource: resource.to_string(), cause }
    }

    /// Appends `hint` to the message of an [`Error::Corrupt`]. Other variants are returned unchanged.
    pub(crate) fn with_repair_hint(mut self, hint: impl Display) -> Self {
        if let Self::Corrupt { cause, .. } = &mut self {
            cause.message = format!("{cause}; {hint}");
        }
        self
    }

    /// Returns `true` if the stored bytes caused the error, so that reading them again will not help.
    pub fn is_unreadable(&self) -> bool {
        matches!(self, Self::Corrupt { .. } | Self::UnsupportedVersion { .. })
    }

    /// Fails with [`Error::UnsupportedVersion`] if `found_version` is greater than `max_version`.
    pub fn check_format_version(resource: impl Display, found_version: u32, max_version: u32) -> Result<()> {
        if found_version > max_version {
            return Err(Self::UnsupportedVersion { resource: resource.to_string(), found_version });
        }
        Ok(())
    }
}

/// Converts a library's error to [`Error::Io`].
pub trait Context<T> {
    /// `operation` completes "cannot ...". The error is retained, so remove any URL or secret from it first.
    fn context(self, operation: impl Display) -> Result<T>;
}

impl<T, E: StdError + Send + Sync + 'static> Context<T> for Result<T, E> {
    fn context(self, operation: impl Display) -> Result<T> {
        self.map_err(|source| Error::io(operation, Cause::from_error(source)))
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("service error")]
    struct ServiceError {
        source: io::Error,
        response_body: &'static str,
    }

    fn create_io_error() -> Error {
        let source = io::Error::new(io::ErrorKind::TimedOut, "timeout");
        Err::<(), _>(ServiceError { source, response_body: "secret" }).context("read a").unwrap_err()
    }

    #[test]
    fn cause_chain_is_reported_exactly_once() {
        let error = create_io_error();
        assert_eq!(error.to_string(), "cannot read a: service error: timeout");
        assert!(error.source().is_none());
    }

    #[test]
    fn cause_retains_typed_sources() {
        let Error::Io { cause, .. } = create_io_error() else { panic!("expected Error::Io") };
        assert_eq!(cause.find_source().map(io::Error::kind), Some(io::ErrorKind::TimedOut));
    }

    #[test]
    fn debug_output_omits_fields_of_source() {
        assert!(!format!("{:?}", create_io_error()).contains("secret"));
    }
}
