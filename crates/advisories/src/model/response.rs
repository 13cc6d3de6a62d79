//! What a list records about the HTTP response that it came from. [`crate::parse::response`] computes these values.

use skep_shared::Text;

/// Why a response is not a complete list. Each message completes the sentence "the reply ...".
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ResponseDefect {
    #[error("is an error message or a sign-in page")]
    ErrorPage,
    #[error("lists no packages")]
    NoPackages,
    #[error("has too few packages to be distinguished from an error message")]
    TooFewPackages,
    /// The last line is incomplete or is an error message, or the document is not closed.
    #[error("is truncated")]
    Truncated,
}

/// The name or version at the end of a response. Truncation could have shortened it and left a well-formed line.
#[derive(Clone, Debug, PartialEq)]
pub struct LastToken {
    pub name: Text,
    /// `None` if the response ends in the name.
    pub version: Option<Text>,
}
