//! The types of earlier formats, and their conversions. Each version converts from the one before it.
//!
//! Except where a `serde` name is given, these types are decoded from postcard, so only the order of fields matters.

pub(crate) mod feed_names;
pub(crate) mod v1;
pub(crate) mod v2;
pub(crate) mod v3;
pub(crate) mod v4;
