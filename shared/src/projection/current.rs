//! The `inventory_current` table: the package records of the newest promoted run, by location.

use std::sync::Arc;

use itertools::Itertools;

use super::{LocationEntry, StreamProjection};
use crate::{
    State,
    record::PackageRecord,
    tables::{CurrentItem, TableRow},
};

/// The size of records beyond which a location continues in another item.
const CURRENT_ITEM_BUDGET_BYTES: usize = 128 * 1024;

/// An upper bound on the size of a record's attribute names in an item.
const RECORD_OVERHEAD_BYTES: usize = 240;

impl StreamProjection<'_> {
    pub(super) fn project_current_rows(&self) -> impl Iterator<Item = TableRow> {
        let present_entries = self.locations.iter().filter(|entry| entry.state == State::Present);
        present_entries.flat_map(|entry| self.project_current_pages(entry))
    }

    fn project_current_pages(&self, entry: &LocationEntry) -> impl Iterator<Item = TableRow> {
        let location = self.location(entry);
        let mut remaining_records = self.filter_current_packages(self.observations_at(entry)).peekable();
        (1..).map_while(move |page_number| {
            let mut page_bytes = 0;
            let fits_in_page = |package: &&Arc<PackageRecord>| {
                let is_under_budget = page_bytes < CURRENT_ITEM_BUDGET_BYTES;
                page_bytes += package.size_bytes() + RECORD_OVERHEAD_BYTES;
                is_under_budget
            };
            let records: Vec<_> = remaining_records.peeking_take_while(fits_in_page).cloned().collect();
            if records.is_empty() {
                return None;
            }
            Some(self.build_location_row(
                location,
                None,
                page_number,
                CurrentItem { location: location.clone(), records },
            ))
        })
    }
}
