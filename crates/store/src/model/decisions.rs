//! State that is derived from the decision log, and derived again if it is lost.

use std::collections::{BTreeMap, BTreeSet};

use skep_shared::decision::{AllowedPackage, WatchlistSource};

/// How far the log extends, and how far it has been applied. If this is lost, every decision is applied again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DecisionProgress {
    /// A lower bound on the number of the last decision.
    pub last_position: u64,
    /// The tables reflect every decision up to this number, and their alerts are in the outbox.
    pub applied_position: u64,
    /// The sources that were last matched against history, by list name.
    pub alerted_sources: BTreeMap<String, Vec<WatchlistSource>>,
    /// Incremented when an old decision is found corrupt or is replaced. Every process then discards its cache.
    pub cache_generation: u64,
    /// The decision numbers of the exceptions whose end has been alerted.
    pub alerted_ended_exceptions: BTreeSet<u64>,
    /// The log is known to contain no feed URL. In format 3 it could.
    pub has_migrated_feed_urls: bool,
    /// Feed URLs have been removed from objects whose old versions are not purged yet.
    pub has_urls_in_old_versions: bool,
}

/// The qualifiers of the exceptions that format 3 recorded without any.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MigratedExceptions {
    /// The packages that each exception covers, by decision number.
    pub allowed_packages: BTreeMap<u64, BTreeSet<AllowedPackage>>,
    /// Alerts have been raised for the rows that the exceptions no longer cover.
    pub is_alerted: bool,
}
