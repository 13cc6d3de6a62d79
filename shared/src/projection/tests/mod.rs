//! Tests of the projection, from runs to table items. The expected values follow `docs/state-model.md`.

mod items;
mod properties;
mod states;
mod status;

use super::StreamProjection;
use crate::{
    ledger::Ledger,
    tables::{PackageItem, TableItem},
};

/// Returns the items of `T::TABLE` in key order.
fn project_items<T: TableItem>(ledger: &Ledger) -> Vec<T> {
    let mut rows: Vec<_> = StreamProjection::new(ledger).project_rows(T::TABLE).collect();
    rows.sort_by(|left, right| left.key.cmp(&right.key));
    rows.into_iter().map(|row| row.into_typed::<T>().unwrap().item).collect()
}

fn project_package(ledger: &Ledger, name: &str) -> PackageItem {
    project_items::<PackageItem>(ledger).into_iter().find(|item| item.normalized_name == name).unwrap()
}
