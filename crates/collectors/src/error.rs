//! Why a file could not be collected. The message is uploaded, so it never quotes the file's content.

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CollectError {
    #[error("it is not valid {format}")]
    Malformed { format: &'static str },
    #[error("its format version is not supported")]
    UnknownVersion,
    #[error("it is too large to parse")]
    TooLarge,
    #[error("it, or its journal, is not a readable regular file")]
    UnreadableDatabase,
    #[error("it changed during every attempt to read it")]
    ConcurrentModification,
    #[error("reading it exceeded the row limit or the timeout")]
    LimitExceeded,
}
