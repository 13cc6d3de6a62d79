//! Feed: downloads OSV's malicious packages, and advisory lists at other URLs.
//!
//! An update only adds entries to the store until a response is known to be complete. Each ecosystem is committed
//! separately, so a failed or interrupted update resumes where it stopped. The changes are then matched against history.

mod error;
#[cfg(feature = "lambda")]
pub mod lambda;
mod osv;
mod reply;
mod update;
mod updater;
mod url_feed;
pub mod web;

pub use error::FeedError;
pub use osv::OSV_URL;
pub use reply::download_list;
pub use update::FeedUpdateResult;
pub use updater::{FeedUpdateMode, FeedUpdater};
