//! The differences between two runs. Cache entries are not part of current state, so they are never added or removed.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashSet;

use super::{IndexedObservation, StreamProjection, is_cache_location};
use crate::{Location, Outcome, Qualifier, Text, path, path::PathTrie, record::PackageRecord, run::Run};

/// The reason why a location was added or removed, as far as two runs can determine.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ChangeCause {
    /// Both runs covered the location.
    OnDisk,
    /// Only one run's roots or scope contained the location.
    Roots,
    /// The run without the location was truncated or not promoted, skipped its path, or has no package of its
    /// ecosystem.
    IncompleteScan,
    /// The change coincided with a new scanner version on many machines.
    Scanner,
}

/// A location that exactly one of two runs contains.
#[derive(Clone, Debug, PartialEq)]
pub struct LocationDiff {
    pub location: Arc<Location>,
    pub qualifier: Qualifier,
    pub source_type: Text,
    pub requested_spec: Text,
    pub is_added: bool,
    pub cause: ChangeCause,
    /// The run without the location has no record with this `source_type`.
    pub is_new_source_type: bool,
}

/// A location and requested spec that a run added or removed, compared with the previous promoted run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunChange {
    pub is_added: bool,
    pub location: Arc<Location>,
    /// Empty unless the package has no version.
    pub requested_spec: Text,
    /// Set if the location is not new, but its finding with this catalog id is.
    pub catalog_id: Text,
}

/// One of two runs that are being compared.
struct ComparedRun<'a> {
    run: &'a Run,
    /// The run is promoted and not truncated.
    is_complete: bool,
    roots: PathTrie<'a>,
    /// One of the run's package records for each entry of [`StreamProjection::locations`], if it has any.
    packages_by_location: Vec<Option<&'a PackageRecord>>,
    source_types: HashSet<&'a Text>,
}

/// A location and, if its package has no version, the requested spec.
type RequestedLocation<'a> = (&'a Arc<Location>, &'a str);

#[derive(Default)]
struct RunContents<'a> {
    locations: HashSet<RequestedLocation<'a>>,
    /// The location and catalog id of each finding.
    findings: HashSet<(RequestedLocation<'a>, &'a str)>,
}

impl ComparedRun<'_> {
    fn covers_file(&self, file: &str) -> bool {
        self.run
            .coverage
            .scope
            .as_ref()
            .map_or_else(|| self.roots.contains_path(file), |scope| scope.paths.contains_path(file))
    }

    fn has_scanned_ecosystem(&self, ecosystem: &str) -> bool {
        self.run.ecosystems.contains(ecosystem)
            || self.run.verified_scope().is_some_and(|scope| scope.ecosystems.contains(ecosystem))
    }
}

impl<'a> StreamProjection<'a> {
    /// Returns each pair of consecutive promoted runs, oldest first.
    pub fn promoted_run_pairs(&self) -> impl Iterator<Item = (&'a Run, &'a Run)> + use<'a> {
        self.promoted_runs().windows(2).map(|pair| (&pair[0], &pair[1]))
    }

    /// Returns the package locations that are in exactly one of `from` and `to`. Both runs must be in the ledger.
    pub fn diff_runs(&self, from: &Run, to: &Run) -> Vec<LocationDiff> {
        let from_roots = from.normalized_roots();
        let to_roots = to.normalized_roots();
        let from = self.build_compared_run(from, &from_roots);
        let to = self.build_compared_run(to, &to_roots);
        let differences = self.locations.iter().enumerate().filter_map(|(location_index, entry)| {
            let (package, run_with, run_without, is_added) =
                match (from.packages_by_location[location_index], to.packages_by_location[location_index]) {
                    (Some(package), None) => (package, &from, &to, false),
                    (None, Some(package)) => (package, &to, &from, true),
                    _ => return None,
                };
            let location = self.location(entry);
            let file = path::normalize_path(&location.source_file);
            let cause = if !run_without.covers_file(&file) && run_with.covers_file(&file) {
                ChangeCause::Roots
            } else if !run_without.is_complete
                || run_without.run.has_skipped_path(&file)
                || !is_added && !run_without.has_scanned_ecosystem(&location.ecosystem)
            {
                ChangeCause::IncompleteScan
            } else {
                ChangeCause::OnDisk
            };
            Some(LocationDiff {
                location: location.clone(),
                qualifier: Qualifier::from_package(location, package),
                source_type: package.source_type.clone(),
                requested_spec: package.requested_spec.clone(),
                is_added,
                cause,
                is_new_source_type: !run_without.source_types.contains(&package.source_type),
            })
        });
        differences.collect()
    }

    /// Returns the promoted run before `run`, and the changes since that run, including findings and requested specs. A
    /// first run adds every location, and a run that is not promoted removes none.
    pub fn compute_run_changes(&self, run: &Run) -> (Option<&'a Run>, Vec<RunChange>) {
        let previous_run = self.promoted_runs().iter().rfind(|promoted| promoted.key < run.key);
        // A promoted run lists changes to current state. Any other run lists all the evidence that was new.
        let is_current_state_only = run.outcome() == Outcome::Promoted;
        let current = self.collect_run_contents(run, is_current_state_only);
        let previous =
            previous_run.map(|run| self.collect_run_contents(run, is_current_state_only)).unwrap_or_default();
        let build_change = |is_added, &(location, requested_spec): &RequestedLocation, catalog_id: &str| RunChange {
            is_added,
            location: location.clone(),
            requested_spec: requested_spec.into(),
            catalog_id: catalog_id.into(),
        };

        let mut changes = Vec::new();
        if run.outcome() == Outcome::Promoted {
            changes.extend(
                previous.locations.difference(&current.locations).map(|removed| build_change(false, removed, "")),
            );
        }
        changes.extend(current.locations.difference(&previous.locations).map(|added| build_change(true, added, "")));
        for (location, catalog_id) in current.findings.difference(&previous.findings) {
            if previous.locations.contains(location) {
                changes.push(build_change(true, location, catalog_id));
            }
        }
        changes.sort();
        (previous_run, changes)
    }

    fn collect_run_contents(&self, run: &Run, is_current_state_only: bool) -> RunContents<'a> {
        let history = &self.ledger.outcome_histories()[&run.outcome()];
        let run_index = history.find_run_index(run);
        let mut contents = RunContents::default();
        for &IndexedObservation { index, observation, is_cached } in &self.observations {
            let is_evidence_only = is_cached || observation.is_superseded && observation.package().is_some();
            if is_current_state_only && is_evidence_only
                || !history.get_run_ranges(index).is_some_and(|ranges| ranges.contains(run_index))
            {
                continue;
            }
            let requested_spec =
                if observation.location.version.is_empty() { observation.requested_spec() } else { "" };
            let location = (&observation.location, requested_spec);
            contents.locations.insert(location);
            if let Some(finding) = observation.finding() {
                contents.findings.insert((location, &finding.catalog_id));
            }
        }
        contents
    }

    fn build_compared_run<'s>(&'s self, run: &'s Run, roots: &'s BTreeSet<Text>) -> ComparedRun<'s> {
        let history = &self.ledger.outcome_histories()[&run.outcome()];
        let run_index = history.find_run_index(run);
        let is_in_run = |index| history.get_run_ranges(index).is_some_and(|ranges| ranges.contains(run_index));
        let find_package = |entry| {
            let observations = self.observations_at(entry);
            if is_cache_location(observations) {
                return None;
            }
            let mut included = observations.iter().filter(|&&IndexedObservation { index, observation, .. }| {
                is_in_run(index) && !observation.is_superseded
            });
            included.find_map(|IndexedObservation { observation, .. }| observation.package().map(|package| &**package))
        };
        let packages_by_location: Vec<_> = self.locations.iter().map(find_package).collect();
        ComparedRun {
            run,
            is_complete: run.outcome() == Outcome::Promoted && !self.absence_checker.is_truncated(run_index),
            roots: roots.iter().collect(),
            source_types: packages_by_location.iter().flatten().map(|package| &package.source_type).collect(),
            packages_by_location,
        }
    }
}
