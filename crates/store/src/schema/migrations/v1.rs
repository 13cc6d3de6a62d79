//! The types of format 1 that later formats changed.

use std::{collections::BTreeMap, ops::Bound};

use serde::Deserialize;
use skep_advisories::{PackagePattern, versions};
use skep_shared::{EndpointId, RunId, Text, Time};

use super::v4::ObservationDetail;
use crate::schema::current::{
    decision,
    exceptions::{Resolution, ResolvedPackage},
    items,
    ledger::RunIndexRanges,
    records::{ChunkId, Location, Outcome, PackageVersion, RunKey, ScanMetadata, ScanSummary, State, StreamId},
};

#[derive(Deserialize)]
pub(crate) struct Ledger {
    pub stream: StreamId,
    pub observations: Vec<Observation>,
    pub outcome_histories: BTreeMap<Outcome, OutcomeHistory>,
    pub overrides: StreamOverrides,
    pub detections: Vec<Detection>,
}

#[derive(Deserialize)]
pub(crate) struct Observation {
    pub location: Location,
    pub detail: ObservationDetail,
    pub id_matches: bool,
}

#[derive(Deserialize)]
pub(crate) struct OutcomeHistory {
    pub runs: Vec<Run>,
    pub ranges_by_observation: Vec<RunIndexRanges>,
}

#[derive(Deserialize)]
pub(crate) struct Run {
    pub key: RunKey,
    pub scan: ScanMetadata,
    pub summary: Option<ScanSummary>,
    pub ingested_package_count: u64,
    pub ingested_finding_count: u64,
    pub id_mismatch_count: u64,
    pub populated_roots: Vec<(Text, Text)>,
    pub ecosystems: Vec<Text>,
    pub chunk_ids: Vec<ChunkId>,
    pub last_chunk_ingested_at: Time,
    pub is_void: bool,
    pub is_over_limit: bool,
}

#[derive(Deserialize)]
pub(crate) struct StreamOverrides {
    pub source_endpoint_ids: Vec<EndpointId>,
    pub voided_run_ids: Vec<RunId>,
    pub retired_at: Option<Time>,
    pub accepts_empty: bool,
    pub resolved_packages: BTreeMap<PackageVersion, Time>,
}

/// A package or finding that a ledger's latest runs added, up to format 3. It is decoded only to skip it: a stream
/// whose status has pending alerts is compared in full.
pub(crate) type Detection = (PackageVersion, DetectionKind, Option<Time>, State);

#[derive(Deserialize)]
#[expect(dead_code, reason = "postcard can only skip a value by decoding it")]
pub(crate) enum DetectionKind {
    Package(Text),
    Finding(Text),
}

/// A stream's status item as SQLite stored it.
#[derive(Deserialize)]
pub(crate) enum StatusBlob {
    Endpoints(StreamStatus, WriterState),
}

#[derive(Deserialize)]
pub(crate) struct StreamStatus {
    scan: ScanMetadata,
    newest_runs: BTreeMap<Outcome, RunKey>,
    promoted_scan: Option<ScanMetadata>,
    last_complete_run: Option<RunKey>,
    last_change_at: Option<Time>,
    lost_roots: Vec<Text>,
    lost_ecosystems: Vec<Text>,
    hostname_since: Option<Time>,
    alternating_hostnames: Vec<Text>,
    recent_run_count: u64,
    recent_timeout_count: u64,
    retired_at: Option<Time>,
    finding_count: u64,
}

#[derive(Deserialize)]
pub(crate) struct WriterState {
    is_dirty: bool,
    ledger_version: Text,
    last_seen_mode: bool,
    decision_position: u64,
    has_pending_alerts: bool,
    rebuild_token: Text,
}

impl From<StreamStatus> for items::StreamStatus {
    fn from(status: StreamStatus) -> Self {
        Self {
            scan: status.scan,
            newest_runs: status.newest_runs,
            promoted_scan: status.promoted_scan,
            last_complete_run: status.last_complete_run,
            last_change_at: status.last_change_at,
            lost_roots: status.lost_roots,
            lost_ecosystems: status.lost_ecosystems,
            hostname_since: status.hostname_since,
            alternating_hostnames: status.alternating_hostnames,
            recent_run_count: status.recent_run_count,
            recent_timeout_count: status.recent_timeout_count,
            retired_at: status.retired_at,
            finding_count: status.finding_count,
            ..Default::default()
        }
    }
}

impl From<StatusBlob> for items::StreamStatusItem {
    fn from(StatusBlob::Endpoints(status, writer): StatusBlob) -> Self {
        let writer = items::WriterState {
            is_dirty: writer.is_dirty,
            ledger_version: writer.ledger_version,
            last_seen_mode: writer.last_seen_mode,
            decision_position: writer.decision_position,
            has_pending_alerts: writer.has_pending_alerts,
            rebuild_token: writer.rebuild_token,
            ..Default::default()
        };
        Self { status: status.into(), writer }
    }
}

/// A log entry. Its keys are beside `format`, and it has no checksum.
#[derive(Deserialize)]
pub(crate) struct Decision {
    #[serde(rename = "at")]
    decided_at: Time,
    #[serde(rename = "by")]
    actor: String,
    #[serde(rename = "why", default)]
    reason: String,
    #[serde(flatten)]
    action: DecisionAction,
}

#[derive(Deserialize)]
#[serde(tag = "action")]
enum DecisionAction {
    #[serde(rename = "resolve")]
    Resolve {
        #[serde(rename = "packages")]
        packages_by_endpoint: BTreeMap<EndpointId, Vec<[Text; 3]>>,
    },
    #[serde(untagged)]
    Unchanged(decision::DecisionAction),
}

impl From<Decision> for decision::Decision {
    fn from(Decision { decided_at, actor, reason, action }: Decision) -> Self {
        let action = match action {
            DecisionAction::Unchanged(action) => action,
            DecisionAction::Resolve { packages_by_endpoint } => {
                let mut resolutions = BTreeMap::new();
                for (endpoint_id, packages) in packages_by_endpoint {
                    let packages = packages.into_iter().map(upgrade_resolved_package).collect();
                    resolutions.insert(endpoint_id, Resolution { ingested_through: decided_at, packages });
                }
                decision::DecisionAction::Resolve { resolutions }
            }
        };
        Self { decided_at, actor, reason, action }
    }
}

/// A resolution of format 1 names no `requested_spec` or qualifier.
fn upgrade_resolved_package([ecosystem, name, version]: [Text; 3]) -> ResolvedPackage {
    ResolvedPackage { package: PackageVersion { ecosystem, name, version }, requested_spec: None, qualifier: None }
}

/// A watched list, of which only the parsed entries were stored.
#[derive(Deserialize)]
pub(crate) struct AdvisoryList {
    #[serde(rename = "entries")]
    pub entries: Vec<ListEntry>,
}

#[derive(Deserialize)]
pub(crate) struct ListEntry {
    #[serde(rename = "catalog_id")]
    catalog_id: Text,
    #[serde(rename = "ecosystem")]
    ecosystem: Option<Text>,
    #[serde(rename = "name")]
    name: Option<Text>,
    #[serde(rename = "versions")]
    versions: VersionSet,
}

#[derive(Deserialize)]
struct VersionSet {
    #[serde(rename = "rules")]
    rules: Vec<VersionRule>,
    #[serde(rename = "is_unclear")]
    is_ambiguous: bool,
}

#[derive(Deserialize)]
enum VersionRule {
    #[serde(rename = "exact")]
    Exact(Text),
    #[serde(rename = "range")]
    Range(Bound<Text>, Bound<Text>),
}

impl From<ListEntry> for skep_advisories::ListEntry {
    fn from(ListEntry { catalog_id, ecosystem, name, versions }: ListEntry) -> Self {
        let rules = versions.rules.into_iter().map(upgrade_version_rule).collect();
        let versions = skep_advisories::VersionSet { rules, is_ambiguous: versions.is_ambiguous };
        Self::from_pattern(&catalog_id, PackagePattern { ecosystem, name, versions })
    }
}

fn upgrade_version_rule(rule: VersionRule) -> versions::VersionRule {
    let convert_bound = |bound, inclusive_operator, exclusive_operator| match bound {
        Bound::Included(version) => Some(versions::VersionBound(inclusive_operator, version)),
        Bound::Excluded(version) => Some(versions::VersionBound(exclusive_operator, version)),
        Bound::Unbounded => None,
    };
    match rule {
        VersionRule::Exact(version) => versions::VersionRule::Exact(version),
        VersionRule::Range(lower, upper) => {
            let lower =
                convert_bound(lower, versions::VersionOperator::GreaterOrEqual, versions::VersionOperator::Greater);
            let upper = convert_bound(upper, versions::VersionOperator::LessOrEqual, versions::VersionOperator::Less);
            versions::VersionRule::Range(
                lower.into_iter().chain(upper).collect(),
                versions::RangeSemantics::VersionOrder,
            )
        }
    }
}
