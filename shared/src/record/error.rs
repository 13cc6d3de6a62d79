//! The error for a line that is not a valid record. Its message is stored with the line in quarantine.

use serde_json::error::Category;

use crate::text::truncate_with_hash;

/// The maximum number of roots in a summary. A scan of an entire home directory has a few dozen.
pub(super) const MAX_ROOTS: usize = 5000;

const MAX_JSON_ERROR_BYTES: usize = 200;

/// The reason why a line is not a valid record.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RecordParseError {
    #[error("not UTF-8 text")]
    InvalidUtf8,
    #[error("not a JSON object")]
    NotAnObject,
    #[error("not valid JSON: {0}")]
    InvalidJson(String),
    #[error("a field has the wrong form: {0}")]
    InvalidFieldType(String),
    #[error("more than {MAX_ROOTS} roots")]
    TooManyRoots,
    #[error("a scope record {0}")]
    InvalidScope(&'static str),
    #[error("no {0}")]
    MissingField(&'static str),
    #[error("{0} is not an RFC 3339 time")]
    InvalidTime(&'static str),
}

impl From<serde_json::Error> for RecordParseError {
    fn from(error: serde_json::Error) -> Self {
        // The line number in the message is always 1, and the message may quote a value of any length.
        let message = error.to_string().replace(" at line 1 column ", " at column ");
        let message = truncate_with_hash(&message, MAX_JSON_ERROR_BYTES).into();
        if error.classify() == Category::Data { Self::InvalidFieldType(message) } else { Self::InvalidJson(message) }
    }
}
