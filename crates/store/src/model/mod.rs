//! Plain data types that traits, schemas and repositories share. Nothing here does I/O.

pub mod alerts;
pub mod decisions;
pub mod feed_urls;
pub mod feeds;
pub mod health;
pub mod lists;
pub mod promote;
