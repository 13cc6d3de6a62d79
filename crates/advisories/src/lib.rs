//! Parses lists of malicious packages and matches them against installed packages. This crate does no I/O.
//!
//! Publishers keep inventing formats, so [`parse`] reads an [`AdvisoryList`] in two stages. The structured parser
//! creates a [`ListEntry`] only from a format that it knows. The free-text search takes the remaining input and indexes
//! every token that could be a package name. A [`Matcher`] compares both results with packages, so a token has an
//! effect only if some machine has a package of that name.
//!
//! Imports point one way: [`matching`], [`parse`], `model`, [`versions`], `lexing`.

pub mod catalog;
mod lexing;
pub mod matching;
mod model;
pub mod parse;
mod purl;
pub mod versions;

pub use matching::{AdvisoryMatch, MatchResult, Matcher, Mention};
pub use model::{
    entry::{ListEntry, SourceLocation},
    lazy_entries::{EntryIndex, FeedStatus, IndexReadError, LazyEntries},
    list::{AdvisoryList, ListParseError, MAX_ENTRIES},
    pattern::{PackagePattern, PatternError},
    unparsed_text::UnparsedText,
    warning::ParseWarning,
    withdrawal::Withdrawal,
};
pub use parse::ListFiles;
pub use purl::format_purl;
pub use skep_shared::alert::Advisory;
pub use versions::{MatchConfidence, VersionSet};
