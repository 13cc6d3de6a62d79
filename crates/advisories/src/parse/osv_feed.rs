//! Parses one record of the OSV feed. The feed also has ordinary vulnerabilities; only malware records give entries.

use std::sync::Arc;

use serde_json::Value;
use skep_shared::{Text, Time};

use super::structured::schemas::{OsvAdvisory, ParsedAdvisory};
use crate::{Advisory, ListEntry, PackagePattern, SourceLocation, VersionSet, Withdrawal};

/// CWE-506 is "embedded malicious code".
const MALWARE_CWE_JSON: &str = "\"CWE-506\"";

pub struct OsvFeedRecord {
    pub id: Text,
    pub modified_at: Time,
    /// Empty if the record is withdrawn or is not about malware.
    pub entries: Vec<ListEntry>,
    /// The record is about malware, but no package could be parsed from it.
    pub is_malware_without_packages: bool,
    /// The future time at which this malware record is withdrawn.
    pub scheduled_withdrawal_at: Option<Time>,
}

impl OsvFeedRecord {
    /// Parses `json` and keeps the entries for `ecosystem`. Returns `None` if `json` is not an OSV record.
    pub fn parse(json: &[u8], ecosystem: &str, now: Time) -> Option<Self> {
        let (modified, ParsedAdvisory { advisory, patterns, withdrawal, has_registry_case }) =
            parse_conforming_record(json, now).or_else(|| parse_nonconforming_record(json, now))?;
        let is_malware = [&advisory.id].into_iter().chain(&advisory.aliases).any(|id| id.starts_with("MAL-"))
            || has_malware_cwe(json);
        let mut record = Self {
            id: advisory.id.clone(),
            modified_at: modified.parse().ok()?,
            entries: Vec::new(),
            is_malware_without_packages: false,
            scheduled_withdrawal_at: None,
        };
        if !is_malware || withdrawal == Withdrawal::Effective {
            return Some(record);
        }

        record.is_malware_without_packages = patterns.is_empty();
        record.scheduled_withdrawal_at = withdrawal.scheduled_at();
        let advisory = Arc::new(advisory);
        let location = SourceLocation { file: "osv".into(), ..SourceLocation::default() };
        for pattern in patterns.into_iter().filter(|pattern| pattern.matches_ecosystem(ecosystem)) {
            record.entries.push(ListEntry {
                pattern,
                advisory: advisory.clone(),
                location: location.clone(),
                has_registry_case,
            });
        }
        Some(record)
    }
}

/// Returns the `modified` field and the content of a record that follows the OSV schema.
fn parse_conforming_record(json: &[u8], now: Time) -> Option<(Text, ParsedAdvisory)> {
    let record: OsvAdvisory = serde_json::from_slice(json).ok()?;
    Some((record.modified.clone()?, record.into_parsed_advisory(now)?))
}

/// The fallback for a record that violates the schema. Any version that the record does not list is a possible match.
fn parse_nonconforming_record(json: &[u8], now: Time) -> Option<(Text, ParsedAdvisory)> {
    let record: Value = serde_json::from_slice(json).ok()?;
    let collect_strings = |value: &Value| {
        value.as_array().into_iter().flatten().filter_map(Value::as_str).map(Text::from).collect::<Vec<_>>()
    };
    let parse_pattern = |affected: &Value| {
        let [ecosystem, name] = ["ecosystem", "name"].map(|key| affected["package"][key].as_str());
        let listed_versions =
            collect_strings(&affected["versions"]).into_iter().map(|version| VersionSet::from_exact(&version));
        PackagePattern::new(ecosystem, Some(name?), listed_versions.chain([VersionSet::AMBIGUOUS]).collect()).ok()
    };
    let patterns = record["affected"].as_array().into_iter().flatten().filter_map(parse_pattern).collect();
    let advisory = Advisory {
        title: record["summary"].as_str().unwrap_or_default().into(),
        aliases: collect_strings(&record["aliases"]),
        published_at: record["published"].as_str().and_then(|time| time.parse().ok()),
        ..Advisory::from_id(record["id"].as_str()?)
    };
    let withdrawal = Withdrawal::classify(record.get("withdrawn"), now);
    Some((
        record["modified"].as_str()?.into(),
        ParsedAdvisory { advisory, patterns, withdrawal, has_registry_case: true },
    ))
}

/// Returns `true` if any `database_specific` value has CWE-506. Each database uses its own key inside that value. The
/// id does not count in other fields, such as `summary`.
fn has_malware_cwe(json: &[u8]) -> bool {
    if memchr::memmem::find(json, MALWARE_CWE_JSON.as_bytes()).is_none() {
        return false;
    }
    let Ok(record) = serde_json::from_slice::<Value>(json) else { return false };
    let mut objects = record["affected"].as_array().into_iter().flatten().chain([&record]);
    objects.any(|object| object["database_specific"].to_string().contains(MALWARE_CWE_JSON))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_malware_of_the_ecosystem_gives_entries() {
        let parse_record = |fields: Value| {
            let affected = |ecosystem| json!({"package": {"ecosystem": ecosystem, "name": "a"}, "versions": ["1.0.0"]});
            let mut record = json!({"id": "GHSA-1", "modified": "2026-01-01T00:00:00Z"});
            record["affected"] = json!([affected("npm"), affected("PyPI")]);
            record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            let record =
                OsvFeedRecord::parse(record.to_string().as_bytes(), "npm", "2026-06-01T00:00:00Z".parse().unwrap())
                    .unwrap();
            (
                record.entries.iter().map(|entry| entry.pattern.to_string()).collect::<String>(),
                record.is_malware_without_packages,
            )
        };
        let nonconforming =
            json!([{"package": {"ecosystem": "npm", "name": "a"}, "versions": ["2"], "ranges": [{"events": 1}]}]);
        for (fields, (patterns, is_malware_without_packages)) in [
            (json!({}), ("", false)),
            (json!({"summary": "CWE-506"}), ("", false)),
            (json!({"id": "MAL-1"}), ("npm:a@1.0.0", false)),
            (json!({"aliases": ["MAL-1"]}), ("npm:a@1.0.0", false)),
            (json!({"database_specific": {"cwe_ids": ["CWE-506"]}}), ("npm:a@1.0.0", false)),
            (json!({"id": "MAL-1", "withdrawn": "2026-01-01T00:00:00Z"}), ("", false)),
            (json!({"aliases": ["MAL-1"], "affected": nonconforming}), ("npm:a@2, ?", false)),
            (json!({"id": "MAL-1", "withdrawn": "2026-06-02T00:00:00Z"}), ("npm:a@1.0.0", false)),
            (
                json!({"id": "MAL-1", "withdrawn": "0001-01-01T00:00:00Z", "affected": nonconforming}),
                ("npm:a@2, ?", false),
            ),
            (json!({"id": "MAL-1", "withdrawn": "2026-01-01T00:00:00Z", "affected": nonconforming}), ("", false)),
            (json!({"id": "MAL-1", "affected": []}), ("", true)),
        ] {
            assert_eq!(parse_record(fields.clone()), (patterns.into(), is_malware_without_packages), "{fields}");
        }
    }
}
