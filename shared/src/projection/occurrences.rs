//! Groups the locations of a package version by [`Qualifier`], because one file can list two packages that differ only
//! in their qualifier. A location whose source has been both local and not local is split too.

use std::{borrow::Cow, collections::BTreeMap};

use itertools::{Either, Itertools};

use super::{IndexedObservation, LocationEntry, StreamProjection, observing_runs::ObservingRuns};
use crate::{
    PackageVersion, Qualifier, State,
    record::{EvidenceKind, Observation},
    tables::PathItem,
};

/// The observations of one package, with one qualifier, at one location. There is at least one.
pub(super) struct Occurrence<'d, 'a> {
    pub observations: Cow<'d, [IndexedObservation<'a>]>,
    pub path: PathItem,
}

impl<'d, 'a> Occurrence<'d, 'a> {
    fn new(observations: Cow<'d, [IndexedObservation<'a>]>, state: State) -> Self {
        let records = observations
            .iter()
            .map(|IndexedObservation { observation, .. }| (observation.evidence_kind(), observation.project_path()));
        let (evidence_kind, project_path) = records.min().expect("an occurrence has at least one observation");
        let source_file = observations[0].observation.location.source_file.clone();
        let path = PathItem {
            state,
            evidence_kind,
            source_file,
            project_path: project_path.clone(),
            package_source: observations.iter().filter_map(|indexed| indexed.observation.package_source()).min(),
            cache: observations[0].observation.cache().filter(|_| evidence_kind == EvidenceKind::Cached),
        };
        Self { observations, path }
    }
}

/// Returns `true` if all or none of the package records in `observations` have a local source.
pub(super) fn has_uniform_locality(observations: &[IndexedObservation]) -> bool {
    let packages = observations.iter().map(|indexed| indexed.observation).filter(|record| record.package().is_some());
    packages.map(Observation::has_local_source).all_equal()
}

/// Collects the observations of the `occurrences` whose path satisfies `predicate`.
pub(super) fn collect_observations<'o, 'a>(
    occurrences: &'o [Occurrence<'_, 'a>],
    predicate: impl Fn(&PathItem) -> bool,
) -> Cow<'o, [IndexedObservation<'a>]> {
    match occurrences.iter().filter(|occurrence| predicate(&occurrence.path)).exactly_one() {
        Ok(only) => Cow::Borrowed(&only.observations),
        Err(several) => several.flat_map(|occurrence| occurrence.observations.iter().copied()).collect(),
    }
}

impl<'a> StreamProjection<'a> {
    /// Groups `entries`, which must belong to one package version.
    pub(super) fn group_by_qualifier<'d>(
        &'d self,
        entries: &[LocationEntry],
    ) -> BTreeMap<Qualifier, Vec<Occurrence<'d, 'a>>> {
        let mut groups: BTreeMap<Qualifier, Vec<Occurrence>> = BTreeMap::new();
        for entry in entries {
            let observations = self.observations_at(entry);
            if let Ok(qualifier) = observations
                .iter()
                .map(|IndexedObservation { observation, .. }| observation.qualifier())
                .all_equal_value()
            {
                groups.entry(qualifier).or_default().extend(self.split_by_source(observations.into(), entry.state));
                continue;
            }
            let finding_qualifier = self.find_server_qualifier(observations);
            let by_qualifier =
                observations.iter().copied().into_group_map_by(|IndexedObservation { observation, .. }| {
                    match &finding_qualifier {
                        Some(qualifier) if observation.finding().is_some() => qualifier.clone(),
                        _ => observation.qualifier(),
                    }
                });
            for (qualifier, observations) in by_qualifier {
                let state = self.compute_state(&observations);
                groups.entry(qualifier).or_default().extend(self.split_by_source(observations.into(), state));
            }
        }
        groups
    }

    /// Returns one occurrence of `observations` with `state` or, if only some of their packages have a local source, one
    /// for those and one for the others. The user's own package then cannot hide one that came from a registry.
    fn split_by_source<'d>(
        &self,
        observations: Cow<'d, [IndexedObservation<'a>]>,
        state: State,
    ) -> impl Iterator<Item = Occurrence<'d, 'a>> + use<'d, 'a> {
        if has_uniform_locality(&observations) {
            return Either::Left(std::iter::once(Occurrence::new(observations, state)));
        }
        let (local, other): (Vec<_>, Vec<_>) =
            observations.iter().copied().partition(|indexed| indexed.observation.has_local_source());
        let occurrences = [local, other].map(|part| {
            let state = self.compute_state(&part);
            Occurrence::new(part.into(), state)
        });
        Either::Right(occurrences.into_iter())
    }

    /// Returns the qualifier of the most recently observed MCP server in `observations`. A finding names no launcher,
    /// so it takes this qualifier.
    fn find_server_qualifier(&self, observations: &[IndexedObservation<'a>]) -> Option<Qualifier> {
        let servers = observations.iter().filter(|IndexedObservation { observation, .. }| {
            observation.location.ecosystem == "mcp" && observation.package().is_some()
        });
        let newest =
            servers.max_by_key(|&&server| &ObservingRuns::from_observations(self.ledger, &[server]).last_run().key)?;
        Some(newest.observation.qualifier())
    }

    pub(super) fn find_occurrences(
        &self,
        package: PackageVersion<&str>,
        qualifier: &Qualifier,
    ) -> Vec<Occurrence<'_, 'a>> {
        let start = self.locations.partition_point(|entry| self.location(entry).package() < package);
        let end = self.locations.partition_point(|entry| self.location(entry).package() <= package);
        self.group_by_qualifier(&self.locations[start..end]).remove(qualifier).unwrap_or_default()
    }
}
