//! Parses the formats that have a schema: OSV, GitHub advisories and the scanner's catalog.
//!
//! A record that conforms is fully consumed, so none of it goes to the free-text search.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use skep_shared::{Text, Time};

use super::StructuredParser;
use crate::{
    Advisory, ListEntry, PackagePattern, VersionSet, Withdrawal,
    versions::{VersionBound, VersionOperator, VersionScheme, classify_version, is_version_text},
};

/// Each start of a range is compared with each end, so a range with more events is treated as ambiguous.
const MAX_RANGE_EVENTS: usize = 400;

#[derive(Deserialize)]
pub(crate) struct OsvAdvisory {
    id: Text,
    pub modified: Option<Text>,
    published: Option<Text>,
    aliases: Option<Vec<Text>>,
    summary: Option<Text>,
    withdrawn: Option<Value>,
    affected: Option<Vec<OsvAffected>>,
    database_specific: Option<OsvDatabaseSpecific>,
}

#[derive(Deserialize)]
struct OsvDatabaseSpecific {
    severity: Option<Text>,
}

#[derive(Deserialize)]
struct OsvAffected {
    package: AffectedPackage,
    versions: Option<Vec<Text>>,
    ranges: Option<Vec<OsvRange>>,
}

#[derive(Deserialize)]
struct AffectedPackage {
    ecosystem: Option<Text>,
    name: Option<Text>,
    purl: Option<Text>,
}

#[derive(Deserialize)]
struct OsvRange {
    r#type: Text,
    events: Vec<OsvRangeEvent>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OsvRangeEvent {
    Introduced(Text),
    Fixed(Text),
    LastAffected(Text),
    Limit(#[expect(dead_code, reason = "a limit applies only to commit ranges")] Text),
}

#[derive(Deserialize)]
struct GitHubAdvisory {
    ghsa_id: Text,
    summary: Option<Text>,
    severity: Option<Text>,
    published_at: Option<Text>,
    withdrawn_at: Option<Value>,
    vulnerabilities: Vec<GitHubVulnerability>,
}

#[derive(Deserialize)]
struct GitHubVulnerability {
    package: AffectedPackage,
    vulnerable_version_range: Option<Text>,
}

#[derive(Deserialize)]
struct CatalogDocument {
    entries: Vec<CatalogEntry>,
}

#[derive(Deserialize)]
struct CatalogEntry {
    id: Text,
    name: Option<Text>,
    severity: Option<Text>,
    ecosystem: Text,
    package: Text,
    versions: Vec<Text>,
}

/// An advisory with its packages.
pub(crate) struct ParsedAdvisory {
    pub advisory: Advisory,
    pub patterns: Vec<PackagePattern>,
    pub withdrawal: Withdrawal,
    /// See [`ListEntry::has_registry_case`].
    pub has_registry_case: bool,
}

impl StructuredParser<'_> {
    /// Adds the records of `object` and returns `true` if it conforms to a known schema. Otherwise the caller parses
    /// `object` by its keys.
    pub(super) fn parse_known_schema(&mut self, object: &Value) -> bool {
        let Some(records) = parse_records(object, self.now) else { return false };
        for record in records {
            self.add_parsed_advisory(record);
        }
        true
    }

    /// Adds the record and returns `true` if all of `text` is an OSV record in YAML.
    pub(super) fn parse_osv_yaml(&mut self, text: &str) -> bool {
        if text.starts_with('{') || !text.contains("\naffected:") {
            return false;
        }
        let Ok(osv) = serde_saphyr::from_str::<OsvAdvisory>(text) else { return false };
        let Some(record) = osv.into_parsed_advisory(self.now) else { return false };
        self.add_parsed_advisory(record);
        true
    }

    fn add_parsed_advisory(&mut self, record: ParsedAdvisory) {
        let ParsedAdvisory { advisory, patterns, withdrawal, has_registry_case } = record;
        self.record_count += 1;
        if withdrawal == Withdrawal::Effective {
            self.list.withdrawn_advisories.push((self.location.clone(), advisory.id));
            return;
        }
        self.list.scheduled_withdrawals.extend(withdrawal.scheduled_at());
        if withdrawal != Withdrawal::Unset {
            let names = patterns.iter().filter_map(|pattern| pattern.name.as_deref());
            self.list.legacy_missed_search_keys.extend(names.map(skep_shared::naming::to_search_key));
        }
        let advisory = Arc::new(advisory);
        for pattern in patterns {
            self.list.entries.push(ListEntry {
                pattern,
                advisory: advisory.clone(),
                location: self.location.clone(),
                has_registry_case,
            });
        }
    }
}

/// Selects a schema by the keys of `object`. Returns `None` if there is none, or if `object` violates it.
fn parse_records(object: &Value, now: Time) -> Option<Vec<ParsedAdvisory>> {
    let has_key = |key| object.get(key).is_some();
    if has_key("ghsa_id") {
        let github = GitHubAdvisory::deserialize(object).ok()?;
        Some(vec![github.into_parsed_advisory(now)?])
    } else if has_key("id") && (has_key("affected") || has_key("withdrawn") && !has_key("package") && !has_key("name"))
    {
        let osv = OsvAdvisory::deserialize(object).ok()?;
        Some(vec![osv.into_parsed_advisory(now)?])
    } else if has_key("schema_version") && has_key("entries") {
        let catalog = CatalogDocument::deserialize(object).ok()?;
        catalog.entries.into_iter().map(CatalogEntry::into_parsed_advisory).collect()
    } else {
        None
    }
}

fn build_advisory(id: Text, title: Option<Text>, severity: Option<Text>) -> Advisory {
    Advisory {
        id,
        title: title.unwrap_or_default(),
        severity: severity.unwrap_or_default().to_lowercase(),
        ..Advisory::default()
    }
}

/// Parses one element of a `versions` array. The schemas require a single version, but a handwritten file may have a
/// range.
fn parse_listed_version(text: &Text) -> VersionSet {
    if is_version_text(text) && (classify_version(text).is_none() || text.ends_with(['x', '*'])) {
        VersionSet::parse(text)
    } else {
        VersionSet::from_exact(text)
    }
}

impl AffectedPackage {
    fn to_pattern(&self, versions: VersionSet) -> Option<PackagePattern> {
        if let Some(name) = &self.name {
            let ecosystem = self.ecosystem.as_deref().filter(|ecosystem| *ecosystem != "other");
            return PackagePattern::new(ecosystem, Some(name), versions).ok();
        }
        let purl = self.purl.as_ref()?;
        let pattern = PackagePattern::from_purl(purl).ok()?;
        Some(PackagePattern { versions, name: pattern.name.map(|name| restore_case(name, purl)), ..pattern })
    }
}

/// Returns `name` as `purl` spells it. The purl parser converts npm names to lower case.
fn restore_case(name: Text, purl: &str) -> Text {
    let decoded = percent_encoding::percent_decode_str(purl).decode_utf8_lossy();
    let path = decoded.split_once('/').map_or("", |(_, path)| path);
    path.get(..name.len()).filter(|spelling| spelling.eq_ignore_ascii_case(&name)).map_or(name, Text::from)
}

impl OsvAdvisory {
    pub fn into_parsed_advisory(self, now: Time) -> Option<ParsedAdvisory> {
        let advisory = Advisory {
            aliases: self.aliases.unwrap_or_default(),
            published_at: self.published.and_then(|time| time.parse().ok()),
            ..build_advisory(self.id, self.summary, self.database_specific.and_then(|database| database.severity))
        };
        let withdrawal = Withdrawal::classify(self.withdrawn.as_ref(), now);
        if withdrawal == Withdrawal::Effective {
            return Some(ParsedAdvisory { advisory, patterns: Vec::new(), withdrawal, has_registry_case: true });
        }
        let affected = self.affected.filter(|affected| !affected.is_empty())?;
        let patterns = affected.iter().map(OsvAffected::to_pattern).collect::<Option<_>>()?;
        Some(ParsedAdvisory { advisory, patterns, withdrawal, has_registry_case: true })
    }
}

impl OsvAffected {
    fn to_pattern(&self) -> Option<PackagePattern> {
        let Self { package, versions, ranges } = self;
        let scheme = VersionScheme::from_ecosystem(package.ecosystem.as_deref().unwrap_or_default());
        // A range of commits says nothing about versions.
        let ranges =
            ranges.iter().flatten().filter(|range| range.r#type != "GIT").map(|range| range.to_version_set(scheme));
        package.to_pattern(versions.iter().flatten().map(parse_listed_version).chain(ranges).collect())
    }
}

impl OsvRange {
    /// The events may be in any order. Each `introduced` event pairs with the lowest end that is not before it.
    fn to_version_set(&self, scheme: VersionScheme) -> VersionSet {
        if self.events.len() > MAX_RANGE_EVENTS {
            return VersionSet::AMBIGUOUS;
        }
        let ends = self.events.iter().filter_map(|event| match event {
            OsvRangeEvent::Fixed(version) => Some(VersionBound(VersionOperator::Less, version.clone())),
            OsvRangeEvent::LastAffected(version) => Some(VersionBound(VersionOperator::LessOrEqual, version.clone())),
            OsvRangeEvent::Introduced(_) | OsvRangeEvent::Limit(_) => None,
        });
        let build_interval = |start: &Text| {
            let is_after_start = |VersionBound(operator, end): &VersionBound| {
                let is_inclusive = *operator == VersionOperator::LessOrEqual;
                start == "0"
                    || scheme.compare(end, start).is_none_or(|order| order.is_gt() || order.is_eq() && is_inclusive)
            };
            let upper_bound = ends.clone().filter(is_after_start).reduce(|lowest, end| {
                let is_lower = scheme.compare(end.version(), lowest.version()).is_some_and(|order| order.is_lt());
                if is_lower { end } else { lowest }
            });
            let lower_bound = (start != "0").then(|| VersionBound(VersionOperator::GreaterOrEqual, start.clone()));
            VersionSet::from_bounds(lower_bound.into_iter().chain(upper_bound))
        };
        let starts = self
            .events
            .iter()
            .filter_map(|event| if let OsvRangeEvent::Introduced(start) = event { Some(start) } else { None });
        starts.map(build_interval).collect()
    }
}

impl GitHubAdvisory {
    fn into_parsed_advisory(self, now: Time) -> Option<ParsedAdvisory> {
        let to_pattern = |vulnerability: &GitHubVulnerability| {
            vulnerability
                .package
                .to_pattern(VersionSet::parse(vulnerability.vulnerable_version_range.as_deref().unwrap_or("")))
        };
        let patterns = self
            .vulnerabilities
            .iter()
            .map(to_pattern)
            .collect::<Option<Vec<_>>>()
            .filter(|patterns| !patterns.is_empty())?;
        let published_at = self.published_at.and_then(|time| time.parse().ok());
        Some(ParsedAdvisory {
            advisory: Advisory { published_at, ..build_advisory(self.ghsa_id, self.summary, self.severity) },
            patterns,
            withdrawal: Withdrawal::classify(self.withdrawn_at.as_ref(), now),
            has_registry_case: false,
        })
    }
}

impl CatalogEntry {
    fn into_parsed_advisory(self) -> Option<ParsedAdvisory> {
        let ecosystem = Some(&*self.ecosystem).filter(|ecosystem| !ecosystem.is_empty());
        let pattern = PackagePattern::new(
            ecosystem,
            Some(&self.package),
            self.versions.iter().map(parse_listed_version).collect(),
        )
        .ok()?;
        Some(ParsedAdvisory {
            advisory: build_advisory(self.id, self.name, self.severity),
            patterns: vec![pattern],
            withdrawal: Withdrawal::Unset,
            has_registry_case: false,
        })
    }
}
