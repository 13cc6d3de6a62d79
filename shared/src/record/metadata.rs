//! The records that describe a run's coverage: the scanner's diagnostics and the agent's scope record.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{
    ChangeChecks, CheckedPeriod, RecordParseError, scope,
    scope::{Account, NotCoveredEntry, PathScope, ScanScope},
    skipped_paths::SkippedPath,
};
use crate::{
    Text, path,
    text::{content_hash, truncate_field, truncate_with_hash},
};

/// Limits on a scope record: the number of ecosystems, and the length of an ecosystem name, account name or uid.
const MAX_ECOSYSTEMS: usize = 100;
const MAX_NAME_BYTES: usize = 64;

/// The number of a scope record's newest checked periods that are retained.
const MAX_CHECKED_PERIODS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum RunMetadataRecord {
    Diagnostic(Diagnostic),
    Scope(Box<ScopeRecord>),
}

/// A parsed scope record. What changes from run to run is outside `scope`, by which runs are grouped.
#[derive(Clone, Debug, PartialEq)]
pub struct ScopeRecord {
    pub scope: ScanScope,
    /// The paths that the run could not cover.
    pub skipped_paths: Vec<SkippedPath>,
    pub change_checks: Option<ChangeChecks>,
    pub cloud_only_file_count: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// Distinguishes the diagnostics that the summary counts, which may share a `record_id`. `None` for the final "scan
    /// complete" diagnostic, which is not counted.
    pub dedup_hash: Option<[u8; 16]>,
    pub skipped_path: Option<SkippedPath>,
}

#[derive(Deserialize)]
struct ScopeFields {
    #[serde(flatten)]
    scope: ScanScope,
    #[serde(default)]
    not_covered: Vec<NotCoveredEntry>,
}

impl RunMetadataRecord {
    pub(super) fn parse_diagnostic(record: &Value) -> Self {
        let fields = ["time", "level", "path", "message"].map(|name| record[name].as_str().unwrap_or_default());
        let [_, level, path, message] = fields;
        Self::Diagnostic(Diagnostic {
            dedup_hash: (!message.starts_with("scan complete:")).then(|| content_hash(fields.join("\0").as_bytes())),
            skipped_path: SkippedPath::from_diagnostic(level, path, message),
        })
    }

    /// Parses and normalizes a scope `record`. `line_len` is the length of its line in bytes.
    pub(super) fn parse_scope(record: &Value, line_len: usize) -> Result<Self, RecordParseError> {
        if record["scope_version"] != scope::VERSION {
            return Err(RecordParseError::InvalidScope("of a version that this skep does not know"));
        }
        let ScopeFields { scope, not_covered } = ScopeFields::deserialize(record)?;
        let account_count = scope.accounts.as_ref().map_or(0, |accounts| accounts.len());
        if line_len > scope::MAX_RECORD_BYTES || account_count > scope::MAX_ACCOUNTS {
            return Err(RecordParseError::InvalidScope("that is too large"));
        }
        let truncate_account =
            |account: &Account| Account { uid: truncate_name(&account.uid), name: truncate_name(&account.name) };
        let scope = ScanScope {
            paths: normalize_path_scope(scope.paths),
            home_directories: normalize_directories(scope.home_directories),
            ecosystems: scope.ecosystems.iter().take(MAX_ECOSYSTEMS).map(truncate_name).collect(),
            accounts: scope.accounts.map(|accounts| accounts.iter().map(truncate_account).collect()),
            other_stream_paths: scope.other_stream_paths.into_iter().map(normalize_path_scope).collect(),
            ..scope
        };
        // Invalid change checks count as absent, which claims less coverage.
        let change_checks = Option::<ChangeChecks>::deserialize(&record["change_checks"]).ok().flatten();
        Ok(Self::Scope(Box::new(ScopeRecord {
            scope,
            skipped_paths: not_covered.iter().map(NotCoveredEntry::to_skipped_path).collect(),
            change_checks: change_checks.map(normalize_change_checks),
            cloud_only_file_count: record["cloud_only_files"].as_u64().unwrap_or_default(),
        })))
    }
}

fn normalize_change_checks(ChangeChecks { ecosystems, periods }: ChangeChecks) -> ChangeChecks {
    ChangeChecks {
        ecosystems: ecosystems.iter().take(MAX_ECOSYSTEMS).map(truncate_name).collect(),
        periods: CheckedPeriod::merge(periods.into_iter()).tail(MAX_CHECKED_PERIODS).collect(),
    }
}

fn normalize_path_scope(PathScope { included, excluded }: PathScope) -> PathScope {
    PathScope { included: normalize_directories(included), excluded: normalize_directories(excluded) }
}

fn normalize_directories(directories: Vec<Text>) -> Vec<Text> {
    directories.iter().map(|directory| truncate_field(&path::normalize_path(directory))).collect()
}

fn truncate_name(name: &Text) -> Text {
    truncate_with_hash(name, MAX_NAME_BYTES).into()
}
