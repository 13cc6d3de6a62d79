//! Compares a parsed list with installed packages, and applies operators' dismissals and exceptions to the result.

mod dismissals;
mod entries;
pub mod exceptions;
mod matcher;
mod occurrences;
mod result;

pub use matcher::Matcher;
pub use result::{AdvisoryMatch, MatchResult, Mention};
