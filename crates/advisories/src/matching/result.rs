//! The result of matching one package against a list.

use std::sync::Arc;

use skep_shared::Text;

use crate::{Advisory, ListEntry, MatchConfidence, SourceLocation, UnparsedText};

#[derive(Clone, Debug, Default)]
pub struct MatchResult<'a> {
    pub matches: Vec<AdvisoryMatch<'a>>,
    /// The first unreviewed mention of the package's name. Set only if `matches` is empty.
    pub mention: Option<Mention<'a>>,
}

#[derive(Clone, Debug)]
pub struct AdvisoryMatch<'a> {
    pub confidence: MatchConfidence,
    /// The advisory's id, or else the list's file name.
    pub advisory_id: &'a str,
    /// `None` if the match comes from the free-text search.
    pub entry: Option<&'a ListEntry>,
    pub location: &'a SourceLocation,
    /// The version that was compared, which may have been extracted from another field.
    pub version: Text,
    /// Why the match is only possible, or which alias matched.
    pub reason: Option<String>,
    /// The list names this exact version, and not only a range that contains it.
    pub is_exact_version: bool,
    /// The list matches only because it applies to every version of the name.
    pub is_name_only: bool,
}

/// An occurrence of a package's name that gives no row, but prevents a clear answer until it is reviewed.
#[derive(Clone, Debug)]
pub struct Mention<'a> {
    pub name: Text,
    pub search_key: Text,
    pub unparsed_text: &'a UnparsedText,
}

impl AdvisoryMatch<'_> {
    /// Returns the entry's advisory. If the list gives none, creates one whose id is the list's file name.
    pub fn to_advisory(&self) -> Arc<Advisory> {
        let listed_advisory = self.entry.map(|entry| &entry.advisory).filter(|advisory| !advisory.id.is_empty());
        listed_advisory.cloned().unwrap_or_else(|| Advisory::from_id(self.advisory_id).into())
    }
}
