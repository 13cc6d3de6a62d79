//! The types that parsing produces and matching consumes. The crate root re-exports the public ones.

pub(crate) mod entry;
pub(crate) mod lazy_entries;
pub(crate) mod list;
pub(crate) mod pattern;
pub(crate) mod response;
pub(crate) mod unparsed_text;
pub(crate) mod warning;
pub(crate) mod withdrawal;
