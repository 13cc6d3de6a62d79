//! Expands the advisory ids in a query to the packages that watched lists or scanner findings have under them.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use itertools::Itertools;
use skep_advisories::{AdvisoryList, ListEntry, PackagePattern, ParseWarning, SourceLocation, VersionSet};
use skep_shared::{Text, naming};
use skep_store::{Error, Result};

use super::ExposureRow;
use crate::{QueryFilter, QueryService, reads::MAX_INDIVIDUAL_LOOKUPS};

impl QueryService {
    /// Adds to `list` the entries that watched lists have for its `unresolved_advisory_ids`.
    ///
    /// A post cites other advisories, and puts an id above that advisory's packages. So an unknown id is a warning only
    /// if its file has no entries, or it is a `MAL-` id that no entry follows.
    pub(super) async fn resolve_advisory_ids(&self, list: &mut AdvisoryList) -> Result<()> {
        if list.unresolved_advisory_ids.is_empty() {
            return Ok(());
        }
        let mut watched_list = self.load_combined_advisory_list().await?;
        let requested_ids: BTreeSet<Text> =
            list.unresolved_advisory_ids.iter().map(|(_, id)| id.to_uppercase()).collect();
        watched_list.retain_advisories(&requested_ids).map_err(Error::from_index_error)?;
        let known_ids: BTreeSet<Text> = watched_list.entries.iter().flat_map(ListEntry::advisory_ids).collect();

        let entry_lines = list.entries.iter().map(|entry| (&entry.location.file, entry.location.line));
        let last_entry_line_by_file = entry_lines.into_grouping_map().max();
        let must_be_known = |(location, id): &&(SourceLocation, Text)| {
            let last_entry_line = last_entry_line_by_file.get(&location.file);
            last_entry_line.is_none_or(|&line| line < location.line && id.to_uppercase().starts_with("MAL-"))
        };
        let required_ids = list.unresolved_advisory_ids.iter().filter(must_be_known).cloned().collect_vec();

        if !required_ids.is_empty() && !watched_list.entries.is_empty() {
            watched_list.feed_statuses.retain(|feed| !list.feed_statuses.contains(feed));
            list.feed_statuses.extend(watched_list.feed_statuses);
        }
        for (location, id) in required_ids {
            if !known_ids.contains(&id.to_uppercase()) {
                list.warnings.push((location, ParseWarning::UnknownAdvisory(id)));
            }
        }
        list.entries.extend(watched_list.entries);
        Ok(())
    }

    /// The parser reads an advisory id of an unusual form as a package name. This looks up each bare name in `list` that
    /// none of `rows` has as an id: in the watched lists first, and then in the scanner's findings.
    pub(super) async fn resolve_names_as_advisory_ids(
        &self,
        list: &AdvisoryList,
        rows: &[ExposureRow],
    ) -> Result<AdvisoryList> {
        let matched_keys: BTreeSet<Text> = rows.iter().map(|row| naming::to_search_key(&row.normalized_name)).collect();
        let candidate_ids = list
            .entries
            .iter()
            .filter(|entry| is_bare_name(entry) && !matched_keys.contains(&entry.search_key()))
            .filter_map(|entry| Some((entry.location.clone(), entry.pattern.name.clone()?)))
            .collect_vec();

        let mut advisories = AdvisoryList::default();
        advisories.unresolved_advisory_ids.clone_from(&candidate_ids);
        self.resolve_advisory_ids(&mut advisories).await?;
        advisories.warnings.clear();

        let known_ids: BTreeSet<Text> = advisories.entries.iter().flat_map(ListEntry::advisory_ids).collect();
        let unknown_ids = candidate_ids.into_iter().filter(|(_, id)| !known_ids.contains(&id.to_uppercase()));
        // Each id costs a query.
        for (location, id) in unknown_ids.take(MAX_INDIVIDUAL_LOOKUPS) {
            let patterns = self.list_finding_patterns(&id).await?;
            if !patterns.is_empty() {
                advisories.entries.extend(patterns.into_iter().map(|pattern| ListEntry::from_pattern(&id, pattern)));
                advisories.warnings.push((location, ParseWarning::AdvisoryOnlyInFindings(id)));
            }
        }
        Ok(advisories)
    }

    /// Lists one pattern for each package version for which a scanner has reported a finding with `catalog_id`.
    async fn list_finding_patterns(&self, catalog_id: &str) -> Result<Vec<PackagePattern>> {
        let findings: Vec<_> = self.list_findings(&QueryFilter::default(), Some(catalog_id)).try_collect().await?;
        let locations = findings.iter().map(|finding| &finding.item.location);
        let packages = locations.map(|location| (&location.ecosystem, &location.normalized_name, &location.version));
        let patterns = packages.unique().map(|(ecosystem, name, version)| PackagePattern {
            ecosystem: Some(ecosystem.clone()),
            name: Some(name.clone()),
            versions: if version.is_empty() { VersionSet::default() } else { VersionSet::from_exact(version) },
        });
        Ok(patterns.collect())
    }
}

/// Returns `true` if `entry` has no advisory id, ecosystem or version.
fn is_bare_name(entry: &ListEntry) -> bool {
    let name_only_pattern = PackagePattern { name: entry.pattern.name.clone(), ..PackagePattern::default() };
    entry.advisory.id.is_empty() && entry.pattern == name_only_pattern
}
