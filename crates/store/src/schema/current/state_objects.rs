//! Small JSON objects about unfinished work. They are new in format 2, and formats 3 and 4 added fields.
//! Format 5 added a kind of evidence to alerts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skep_shared::{Time, decision};

use super::decision::WatchlistSource;
use crate::{
    model::{decisions, health},
    schema::{Persist, persisted},
};

/// The version of every JSON state object, including those whose types are in other modules.
pub(crate) const FORMAT_VERSION: u32 = 5;

#[derive(Serialize, Deserialize)]
pub(crate) struct DecisionProgress {
    #[serde(rename = "last")]
    last_position: u64,
    #[serde(rename = "carried_out")]
    applied_position: u64,
    #[serde(rename = "announced")]
    alerted_sources: BTreeMap<String, AlertedSources>,
    #[serde(rename = "rereads")]
    cache_generation: u64,
    #[serde(rename = "ended_exceptions", default)]
    alerted_ended_exceptions: BTreeSet<u64>,
    #[serde(rename = "has_migrated_feed_urls", default)]
    has_migrated_feed_urls: bool,
    #[serde(rename = "has_urls_in_old_versions", default)]
    has_urls_in_old_versions: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum AlertedSources {
    Sources(Vec<WatchlistSource>),
    /// Format 2 has only the hash of a list's files.
    LegacyHash(String),
}

impl Persist for decisions::DecisionProgress {
    type Schema = DecisionProgress;

    fn to_schema(&self) -> DecisionProgress {
        let alerted_sources = self
            .alerted_sources
            .iter()
            .map(|(name, sources)| (name.clone(), AlertedSources::Sources(sources.to_schema())));
        DecisionProgress {
            last_position: self.last_position,
            applied_position: self.applied_position,
            alerted_sources: alerted_sources.collect(),
            cache_generation: self.cache_generation,
            alerted_ended_exceptions: self.alerted_ended_exceptions.clone(),
            has_migrated_feed_urls: self.has_migrated_feed_urls,
            has_urls_in_old_versions: self.has_urls_in_old_versions,
        }
    }

    fn from_schema(schema: DecisionProgress) -> Self {
        let alerted_sources = schema.alerted_sources.into_iter().map(|(name, sources)| match sources {
            AlertedSources::Sources(sources) => (name, Persist::from_schema(sources)),
            AlertedSources::LegacyHash(hash) => (name, vec![decision::WatchlistSource::Files { hash, entry_count: 0 }]),
        });
        Self {
            last_position: schema.last_position,
            applied_position: schema.applied_position,
            alerted_sources: alerted_sources.collect(),
            cache_generation: schema.cache_generation,
            alerted_ended_exceptions: schema.alerted_ended_exceptions,
            has_migrated_feed_urls: schema.has_migrated_feed_urls,
            has_urls_in_old_versions: schema.has_urls_in_old_versions,
        }
    }
}

persisted! {
    struct ReconciliationReport for health::ReconciliationReport {
        checked_at as "at": Time,
        issues as "troubles": Vec<HealthIssue>,
        last_audited_prefix as "audited_to": String,
        recheck_prefixes as "recheck": Vec<String>,
        last_gap_at as "last_gap": Option<Time>,
    }
}

persisted! {
    struct MessageFailure for health::MessageFailure {
        failed_at as "at": Time,
        cause as "cause": String,
    }
}

persisted! {
    #[serde(tag = "trouble")]
    enum HealthIssue for health::HealthIssue {
        FailingJobs as "failing" { count as "count": u64, cause as "cause": String },
        PendingJobs as "unjudged" { count as "count": u64 },
        DeadLetters as "dead_letters" { count as "count": u64 },
        StuckUploads as "unlanded" { count as "count": u64, example as "example": String },
        UnprojectedRaw as "underived" { count as "count": u64, example as "example": String },
        MisplacedChunks as "misplaced" { count as "count": u64, example as "example": String },
        VerifyDiscrepancies as "differences" { count as "count": u64 },
        UnappliedDecisions as "decisions" { count as "count": u64 },
        IncompleteErasure as "erasure" { id as "id": String },
        UnhealthyFeed as "feed" { feed as "feed": String, cause as "cause": String },
        ReconciliationOverdue as "no_upkeep" { last_run_at as "last": Option<Time> },
    }
}
