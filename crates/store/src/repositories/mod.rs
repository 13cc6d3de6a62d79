//! The operations on each kind of stored data, written against [`crate::traits`].
//!
//! A repository is a `Copy` struct that borrows only the backends and repositories that it uses, and [`crate::Store`]
//! has an accessor for each. Methods take `self` by value, so their futures borrow the store and not a temporary.

pub mod alert_state;
pub mod decisions;
pub mod delivery;
pub mod erasure;
pub mod feed_url_migration;
pub mod feed_urls;
pub mod feeds;
pub mod file_secret;
pub mod health;
mod json_objects;
pub mod ledgers;
pub mod migrated_exceptions;
pub mod outbox;
pub mod package_index;
pub mod quarantine;
pub mod raw;
pub mod stream_rows;
pub mod tables;
pub mod watchlists;
