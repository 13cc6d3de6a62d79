//! Loads the exceptions that are in force, and computes the migration of those that format 3 stored without qualifiers.
//!
//! A format 3 exception covered every package with its normalized name. The migration narrows it to the package that
//! machines had when it was created. If they had several and the operator's intent is ambiguous, it covers none.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use itertools::{Itertools, iproduct};
use jiff::SignedDuration;
use skep_shared::{
    Launcher, PackageVersion, Qualifier,
    decision::{AllowedPackage, DecisionState, Exception},
    naming,
    tables::{PackageItem, TableIndex, TableRow},
};
use skep_store::{Result, model::decisions::MigratedExceptions};

use crate::{QueryFilter, QueryService};

/// How far a machine's clock may have been ahead of the operator's.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

impl QueryService {
    /// Loads the active exceptions for a query. If their migration is not stored yet, it is computed.
    pub(super) async fn load_exceptions(&self, decision_state: &DecisionState) -> Result<Vec<Exception>> {
        let mut exceptions = self.load_alerting_exceptions(decision_state).await?;
        if exceptions.iter().any(Exception::is_missing_qualifiers) {
            apply_migration(&mut exceptions, self.compute_exception_migration(decision_state).await?);
        }
        Ok(exceptions)
    }

    /// Loads the active exceptions for an alert comparison. It uses only a stored migration, because the process that
    /// stores the migration compares every row afterwards.
    pub async fn load_alerting_exceptions(&self, decision_state: &DecisionState) -> Result<Vec<Exception>> {
        let mut exceptions = decision_state.list_active_exceptions(self.store.clock.now());
        if exceptions.iter().any(Exception::is_missing_qualifiers) {
            apply_migration(&mut exceptions, self.store.migrated_exceptions().load_migrated_exceptions().await?);
        }
        Ok(exceptions)
    }

    /// Returns `None` while the tables are missing qualifiers or part of the history.
    pub async fn compute_exception_migration(
        &self,
        decision_state: &DecisionState,
    ) -> Result<Option<MigratedExceptions>> {
        if self.has_outdated_projection(&QueryFilter::default()).await? || !self.is_history_complete().await? {
            return Ok(None);
        }
        self.wait_for_indexes().await;

        let mut allowed_packages = BTreeMap::new();
        for exception in
            decision_state.incidents.exceptions.iter().filter(|exception| exception.is_missing_qualifiers())
        {
            let mut qualified_packages = BTreeSet::new();
            let packages = exception.rule.allowed_packages.iter().map(|allowed| &allowed.package).collect_vec();
            for versions in
                packages.chunk_by(|left, right| left.ecosystem == right.ecosystem && left.name == right.name)
            {
                let candidates = self.list_qualifiers(exception, versions).await?;
                let qualifiers = select_qualifiers(exception, &versions[0].name, candidates);
                for (&package, qualifier) in iproduct!(versions, &qualifiers) {
                    qualified_packages
                        .insert(AllowedPackage { package: package.clone(), qualifier: Some(qualifier.clone()) });
                }
            }
            allowed_packages.insert(exception.decision_number, qualified_packages);
        }
        Ok(Some(MigratedExceptions { allowed_packages, is_alerted: false }))
    }

    /// Lists the qualifiers under which machines had `versions`, all of one name, when `exception` was created.
    async fn list_qualifiers(
        &self,
        exception: &Exception,
        versions: &[&PackageVersion],
    ) -> Result<BTreeSet<Qualifier>> {
        let ecosystem = versions[0].ecosystem.as_str();
        let name = versions[0].name.as_str();
        if !matches!(ecosystem, "npm" | "mcp") {
            return Ok([Qualifier::default()].into());
        }
        let rows =
            skep_store::downcast_rows(self.query_index(TableIndex::Name, naming::to_index_name(ecosystem, name)));
        let mut rows: Vec<TableRow<PackageItem>> = rows.try_collect().await?;
        rows.retain(|TableRow { stream, item, .. }| {
            item.ecosystem == ecosystem
                && item.normalized_name == name
                && (ecosystem == "mcp" || versions.iter().any(|package| package.version == item.version))
                && item.seen.first_seen <= exception.created_at + MAX_CLOCK_SKEW
                && exception.rule.endpoint_id.as_ref().is_none_or(|endpoint_id| *endpoint_id == stream.endpoint_id)
        });
        Ok(rows.into_iter().map(|row| row.item.qualifier).collect())
    }
}

/// Selects those of `candidates`, the qualifiers of the normalized `name`, that `exception` unambiguously means.
fn select_qualifiers(exception: &Exception, name: &str, mut candidates: BTreeSet<Qualifier>) -> BTreeSet<Qualifier> {
    if !candidates.iter().map(|qualifier| qualifier.registry_name(name)).all_equal() {
        candidates.retain(|qualifier| exception.rule.spec.contains(qualifier.registry_name(name)));
    }
    let has_launcher = |launcher| candidates.iter().any(|qualifier| qualifier.launcher == Some(launcher));
    if has_launcher(Launcher::Pypi) && (has_launcher(Launcher::Npm) || has_launcher(Launcher::Unrecognized)) {
        candidates.clear();
    }
    candidates
}

fn apply_migration(exceptions: &mut [Exception], migration: Option<MigratedExceptions>) {
    let mut packages_by_decision = migration.unwrap_or_default().allowed_packages;
    for exception in exceptions {
        if let Some(qualified_packages) = packages_by_decision.remove(&exception.decision_number) {
            exception.rule.allowed_packages = qualified_packages;
        }
    }
}
