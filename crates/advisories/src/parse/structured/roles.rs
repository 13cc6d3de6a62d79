//! Classifies a table header or a JSON key by what its values mean.

use std::sync::LazyLock;

use regex::RegexSet;

use crate::{parse::delimited::normalize_header, versions::vocabulary::is_bound_key};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FieldRole {
    /// Contains a rank. Of several name fields, the one with the lowest rank is the package name.
    Name(u8),
    Versions,
    /// The lower bound of a range.
    FirstVersion,
    /// The upper bound of a range.
    LastVersion,
    /// Versions that are not affected.
    SafeVersions,
    /// The ecosystem, or the kind of indicator.
    EcosystemOrType,
    Namespace,
    /// An account, which may or may not be part of the name.
    Publisher,
    AdvisoryId,
    Severity,
}

impl FieldRole {
    pub fn is_name(self) -> bool {
        matches!(self, Self::Name(_))
    }

    pub fn is_affected_versions(self) -> bool {
        matches!(self, Self::Versions | Self::FirstVersion | Self::LastVersion)
    }
}

#[derive(Clone, Copy)]
pub(super) struct KeyClass {
    pub role: Option<FieldRole>,
    /// The key has no `role`, but names a bound of a range.
    pub is_bound_key: bool,
}

impl KeyClass {
    pub fn classify(key: &str) -> Self {
        let role = classify_header(key);
        Self { role, is_bound_key: role.is_none() && is_bound_key(key) }
    }
}

/// Patterns for a normalized header; the first match wins. `BAD` expands to optional adjectives such as "affected".
const ROLE_PATTERNS: [(&str, FieldRole); 15] = [
    ("(first|min|minimum|earliest|from|start)BAD(version)?|introduced(in|version)?", FieldRole::FirstVersion),
    ("(last|max|maximum|to|end)BAD(version)?", FieldRole::LastVersion),
    (
        "(first|last|known)*(fix|fixed|patched|safe|clean|good|unaffected|recommended|remediated|resolved|pinto|(not|non|un)BAD)(in)?(versions?|releases?)?|overrides|resolutions|engines|(allow|white)list|falsepositives",
        FieldRole::SafeVersions,
    ),
    (
        "BAD(package)?(versions?|vers?|releases?)(range|numbers?|affected|compromised|s)?|affected|(affected)?range",
        FieldRole::Versions,
    ),
    ("(ext|(publisher)?extension|package)id(entifier)?|normalizedname", FieldRole::Name(0)),
    ("BAD(npm|pypi)?(packages?|pkg)(names?)?|purl|packageurl", FieldRole::Name(1)),
    ("BAD(library|libraries|modules?|extensions?|component|artifact|gem|crate)(names?|id)?", FieldRole::Name(2)),
    ("name", FieldRole::Name(3)),
    ("BAD(dependency|dependencies)(names?)?", FieldRole::Name(4)),
    ("(indicator|ioc)s?(value)?|value", FieldRole::Name(4)),
    (
        "(package)?(ecosystem|registry|manager)|platform|marketplace|kind|(package|artifact|indicator|ioc)?type",
        FieldRole::EcosystemOrType,
    ),
    ("namespace|scope|groupid", FieldRole::Namespace),
    ("publisher|vendor|org|organi[sz]ation", FieldRole::Publisher),
    ("id|(advisory|catalog|cve|ghsa|osv)(id)?", FieldRole::AdvisoryId),
    ("severity", FieldRole::Severity),
];

/// Headers that match a pattern but need not refer to versions.
const AMBIGUOUS_HEADERS: [&str; 8] = ["first", "last", "to", "from", "end", "start", "min", "max"];

pub(super) fn classify_header(header: &str) -> Option<FieldRole> {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        let adjectives = "(?:affected|vulnerable|malicious|compromised|infected|impacted|bad|known)*";
        RegexSet::new(ROLE_PATTERNS.map(|(pattern, _)| format!("^(?:{})$", pattern.replace("BAD", adjectives))))
            .expect("the built-in patterns are valid")
    });
    let normalized = normalize_header(header);
    if AMBIGUOUS_HEADERS.contains(&normalized.as_str()) {
        return None;
    }
    let (_, role) = ROLE_PATTERNS[PATTERNS.matches(&normalized).iter().next()?];
    Some(role)
}

pub(super) fn is_name_key(key: &str) -> bool {
    classify_header(key).is_some_and(FieldRole::is_name)
}

/// Returns `true` if the header or JSON `key` introduces browser or editor extensions.
pub(super) fn is_extension_key(key: &str) -> bool {
    key.contains(['x', 'X'])
        && (normalize_header(key).contains("extension") || normalize_header(key) == "extid")
        && is_name_key(key)
}
