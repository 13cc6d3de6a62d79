//! Computes the writes and deletions that turn a table's stored rows into its expected rows.

use foldhash::HashMap;

use super::items::{Item, TableRow};

/// The stored items of one stream in one table, by key, that have not yet been matched with an expected row.
#[derive(Default)]
pub struct RowDiff {
    stored_items: HashMap<String, Item>,
}

impl RowDiff {
    /// Records that the table should contain `expected`. Returns `true` if the row has to be written.
    pub fn mark_expected(&mut self, expected: &TableRow) -> bool {
        self.stored_items.is_empty()
            || self.stored_items.remove(&expected.key).is_none_or(|stored| stored != expected.item)
    }

    /// Returns the sorted keys of the stored rows that were not expected.
    pub fn into_obsolete_keys(self) -> Vec<String> {
        itertools::sorted(self.stored_items.into_keys()).collect()
    }
}

impl Extend<TableRow> for RowDiff {
    fn extend<I: IntoIterator<Item = TableRow>>(&mut self, rows: I) {
        self.stored_items.extend(rows.into_iter().map(|row| (row.key, row.item)));
    }
}
