//! The footer and the entries of an index segment, in postcard. They are new in format 3.

use serde::{Deserialize, Serialize};
use skep_advisories::{PackagePattern, SourceLocation, VersionSet, versions};
use skep_shared::Text;

use super::alerts::Advisory;
use crate::{
    model::lists,
    schema::{Persist, persisted},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct SegmentFooter {
    pub metadata: SegmentMetadata,
    /// The difference between each name hash and the previous one.
    pub hash_deltas: Vec<u32>,
    pub block_end_offsets: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListEntry {
    pub fields: ListEntryFields,
    /// New in format 4.
    pub has_registry_case: bool,
}

/// The fields that formats 3 and 4 share.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListEntryFields {
    ecosystem: Option<Text>,
    name: Option<Text>,
    rules: Vec<VersionRule>,
    is_ambiguous: bool,
    advisory: Advisory,
    file: Text,
    line: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum VersionRule {
    Exact(Text),
    Range(Vec<(VersionOperator, Text)>, RangeSemantics),
}

persisted! {
    struct SegmentMetadata for lists::SegmentMetadata {
        replaced_advisory_ids as "replaces": Vec<Text>,
        unparsed_advisory_ids as "unread": Vec<Text>,
        version_count as "versions": usize,
        package_count as "packages": usize,
        ecosystems as "ecosystems": Vec<Option<Text>>,
    }
}

persisted! {
    enum VersionOperator for versions::VersionOperator {
        GreaterOrEqual as "at_least",
        Greater as "above",
        LessOrEqual as "at_most",
        Less as "below",
        Equal as "like",
        NotEqual as "unlike",
        Caret as "caret",
        Tilde as "tilde",
        Compatible as "compatible",
    }
}

persisted! {
    enum RangeSemantics for versions::RangeSemantics {
        PackageManager as "native",
        VersionOrder as "ordered",
        Heuristic as "guess",
    }
}

impl Persist for versions::VersionBound {
    type Schema = (VersionOperator, Text);

    fn to_schema(&self) -> (VersionOperator, Text) {
        let Self(operator, version) = self;
        (operator.to_schema(), version.clone())
    }

    fn from_schema((operator, version): (VersionOperator, Text)) -> Self {
        Self(Persist::from_schema(operator), version)
    }
}

impl Persist for versions::VersionRule {
    type Schema = VersionRule;

    fn to_schema(&self) -> VersionRule {
        match self {
            Self::Exact(version) => VersionRule::Exact(version.clone()),
            Self::Range(bounds, semantics) => {
                VersionRule::Range(bounds.iter().map(Persist::to_schema).collect(), semantics.to_schema())
            }
        }
    }

    fn from_schema(schema: VersionRule) -> Self {
        match schema {
            VersionRule::Exact(version) => Self::Exact(version),
            VersionRule::Range(bounds, semantics) => {
                Self::Range(bounds.into_iter().map(Persist::from_schema).collect(), Persist::from_schema(semantics))
            }
        }
    }
}

impl Persist for skep_advisories::ListEntry {
    type Schema = ListEntry;

    fn to_schema(&self) -> ListEntry {
        let PackagePattern { ecosystem, name, versions: VersionSet { rules, is_ambiguous } } = &self.pattern;
        let fields = ListEntryFields {
            ecosystem: ecosystem.clone(),
            name: name.clone(),
            rules: rules.iter().map(Persist::to_schema).collect(),
            is_ambiguous: *is_ambiguous,
            advisory: self.advisory.to_schema(),
            file: (*self.location.file).into(),
            line: self.location.line,
        };
        ListEntry { fields, has_registry_case: self.has_registry_case }
    }

    fn from_schema(ListEntry { fields, has_registry_case }: ListEntry) -> Self {
        let ListEntryFields { ecosystem, name, rules, is_ambiguous, advisory, file, line } = fields;
        let versions = VersionSet { rules: rules.into_iter().map(Persist::from_schema).collect(), is_ambiguous };
        Self {
            pattern: PackagePattern { ecosystem, name, versions },
            advisory: Persist::from_schema(advisory),
            location: SourceLocation { file: file.as_str().into(), line, ..SourceLocation::default() },
            has_registry_case,
        }
    }
}
