//! Builds one advisory list that matches everything for which a machine can have an open row.

use futures::TryStreamExt;
use skep_advisories::{AdvisoryList, ListEntry, PackagePattern, VersionSet};
use skep_shared::{naming, tables::FindingItem};
use skep_store::Result;

use crate::{QueryFilter, QueryService};

impl QueryService {
    /// Loads every watched list, plus an entry for each scanner finding within `filter`.
    pub async fn load_all_watchlists_and_findings(&self, filter: &QueryFilter) -> Result<AdvisoryList> {
        let finding_entries: Vec<_> =
            self.list_findings(filter, None).map_ok(|row| finding_to_list_entry(&row.item)).try_collect().await?;
        let mut list = AdvisoryList::from_iter(finding_entries);
        list.append(self.load_combined_advisory_list().await?);
        Ok(list)
    }
}

/// Builds an entry that matches exactly the package version of `item`.
fn finding_to_list_entry(item: &FindingItem) -> ListEntry {
    let pattern = PackagePattern {
        ecosystem: Some(naming::normalize_ecosystem(&item.location.ecosystem).into()),
        name: Some(item.location.package_with_name_case(&item.finding.package_name).name.into()),
        versions: VersionSet::from_exact(&item.location.version),
    };
    ListEntry::from_pattern(&item.finding.catalog_id, pattern)
}
