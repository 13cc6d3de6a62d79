//! The `exposure_findings` table: one row for each finding that any run has reported.

use std::collections::BTreeMap;

use super::{StreamProjection, observing_runs::ObservingRuns};
use crate::tables::{FindingItem, TableRow};

impl StreamProjection<'_> {
    pub(super) fn project_finding_rows(&self) -> impl Iterator<Item = TableRow> {
        // Several observations can share a `record_id`, because the id omits fields such as the severity.
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (location_index, entry) in self.locations.iter().enumerate() {
            for &indexed in self.observations_at(entry) {
                if let Some(finding) = indexed.observation.finding() {
                    groups.entry((&finding.record_id, &finding.catalog_id, location_index)).or_default().push(indexed);
                }
            }
        }
        // A finding that reuses an id at another location gets its own row, so that it cannot hide the other finding.
        let mut previous_ids = None;
        let mut ordinal = 0;
        groups.into_iter().filter_map(move |((record_id, catalog_id, location_index), group)| {
            let evidence = ObservingRuns::from_observations(self.ledger, &group);
            let newest = group.iter().max_by_key(|&&indexed| {
                let last_run = ObservingRuns::from_observations(self.ledger, &[indexed]).last_run();
                (&last_run.key, !indexed.observation.is_superseded)
            })?;
            let item = FindingItem {
                location: newest.observation.location.clone(),
                finding: newest.observation.finding()?.clone(),
                state: self.locations[location_index].state,
                seen: evidence.to_seen_times(),
                last_run: evidence.last_superseded_run().cloned(),
            };
            let ids = (record_id, catalog_id);
            ordinal = if previous_ids.replace(ids) == Some(ids) { ordinal + 1 } else { 1 };
            Some(match ordinal {
                1 => self.build_row(&[catalog_id, record_id], item),
                _ => self.build_row(&[catalog_id, record_id, &ordinal.to_string()], item),
            })
        })
    }
}
