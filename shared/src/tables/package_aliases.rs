//! The aliases of a [`PackageItem`], and the entries that they add to the fleet's name index.

use std::collections::BTreeSet;

use super::PackageItem;
use crate::{
    Text,
    naming::{self, NameIndexEntry, PackageAlias},
};

impl PackageItem {
    /// Returns every name of the package when it is requested as `requested_spec`. The primary name is first.
    pub fn compute_aliases(&self, requested_spec: &str) -> Vec<PackageAlias> {
        let package = self.package().with_registry_name(&self.qualifier);
        naming::list_aliases(package, self.qualifier.launcher, &self.titles, requested_spec)
    }

    /// Adds an entry to `entries` for each alias of the package, and one for its ecosystem.
    pub fn collect_name_index_entries(&self, entries: &mut BTreeSet<NameIndexEntry>) {
        let index_name = Text::from(naming::to_index_name(&self.ecosystem, &self.normalized_name));
        for alias in self.spec_variants().flat_map(|variant| self.compute_aliases(variant.requested_spec)) {
            entries.insert(NameIndexEntry { search_key: alias.search_key, index_name: index_name.clone() });
        }
        entries.insert(NameIndexEntry::from_ecosystem(&self.ecosystem));
    }
}
