//! The reasons for which a parsed list may be incomplete.

use std::fmt;

use skep_shared::Text;

use super::{pattern::PatternError, response::ResponseDefect};

#[derive(Clone, Debug, PartialEq)]
pub enum ParseWarning {
    HasNextPage,
    TruncatedJson,
    NotText,
    UnsupportedWildcard(Text),
    /// A website mistook `name@version` for an email address and obfuscated it.
    EmailObfuscation,
    /// The watched list was stored in the first format, which kept only parsed entries.
    LegacyEntriesOnly,
    /// The list has only this advisory id, and no watched list contains the advisory.
    UnknownAdvisory(Text),
    /// The list has only this advisory id, and skep knows the advisory only from scanner findings.
    AdvisoryOnlyInFindings(Text),
    /// A feed has a malware record that names no package.
    AdvisoryWithoutPackages(Text),
    /// The download is not a complete list.
    InvalidResponse(ResponseDefect),
    /// A download ends in a prefix of the name or the version of this package of the fleet, so it may be truncated.
    PossiblyTruncatedEntry(Text),
}

impl ParseWarning {
    /// Returns the word that dismisses this warning, if it can be dismissed. Stored dismissal keys hash this word.
    pub(crate) fn dismissal_term(&self) -> Option<&str> {
        match self {
            Self::UnsupportedWildcard(name)
            | Self::UnknownAdvisory(name)
            | Self::AdvisoryWithoutPackages(name)
            | Self::PossiblyTruncatedEntry(name) => Some(name),
            Self::EmailObfuscation => Some("email"),
            Self::HasNextPage
            | Self::TruncatedJson
            | Self::NotText
            | Self::LegacyEntriesOnly
            | Self::AdvisoryOnlyInFindings(_)
            | Self::InvalidResponse(_) => None,
        }
    }
}

impl fmt::Display for ParseWarning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HasNextPage => {
                formatter.write_str("it has a link to a next page, so it is only one page of the response")
            }
            Self::TruncatedJson => formatter.write_str("its JSON is truncated"),
            Self::NotText => formatter.write_str("it is not text"),
            Self::EmailObfuscation => formatter.write_str(
                "it has \"[email protected]\", which may hide a name@version; copy the list from a browser, or dismiss \
                 the word email",
            ),
            Self::UnsupportedWildcard(name) => PatternError::UnsupportedWildcard(name.to_string()).fmt(formatter),
            Self::LegacyEntriesOnly => formatter
                .write_str("an earlier release kept only its entries; add it again with `skep watch add --replace`"),
            Self::UnknownAdvisory(id) => write!(
                formatter,
                "no watched list has the advisory {id}; it may be new, withdrawn, or of an ecosystem that is not followed"
            ),
            Self::AdvisoryOnlyInFindings(id) => {
                write!(
                    formatter,
                    "{id} is known only from what scanners have found, and may name more; watch its catalog"
                )
            }
            Self::AdvisoryWithoutPackages(id) => {
                write!(formatter, "its record {id} names no package; read it, and dismiss its id")
            }
            Self::InvalidResponse(defect) => {
                write!(formatter, "the reply {defect}; if it is the complete list, save it and give the file")
            }
            Self::PossiblyTruncatedEntry(name) => write!(
                formatter,
                "it has no final newline, and its last line could be a truncated entry for {name}; if it is complete, dismiss {name}"
            ),
        }
    }
}
