//! The versions that an advisory or a user specifies.
//!
//! Versions are kept as written, and compared by the rules of the ecosystem of the installed package. If a range has
//! two interpretations, the wider one applies. A version that only a heuristic includes is a possible match.

mod operator;
mod order;
mod range_parser;
mod set;
mod token;
mod token_check;
pub(crate) mod vocabulary;

pub use operator::VersionOperator;
pub use order::{VersionScheme, compute_sort_key};
pub(crate) use order::{has_same_format, parse_epoch_and_major};
pub(crate) use range_parser::is_version_text;
pub use set::{MatchConfidence, RangeSemantics, VersionBound, VersionRule, VersionSet};
pub(crate) use token::{VersionShape, classify_version, starts_with_version};
