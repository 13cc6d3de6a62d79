//! Turns the bytes of a list into an [`AdvisoryList`](crate::AdvisoryList).
//!
//! `reader` unpacks files and passes their text to `structured`, which passes all input that it cannot parse to
//! `free_text`. No name or version in the input is dropped without being either parsed or indexed.

pub mod delimited;
mod free_text;
pub mod osv_feed;
mod reader;
pub mod response;
mod structured;

pub(crate) use free_text::is_alphabetic_word;
pub use reader::ListFiles;
