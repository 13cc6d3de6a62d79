//! The columns of each listing in the JSON, NDJSON and CSV formats.
//!
//! Column names and their order are public API. They are literals here, and `tests/golden` pins them.

mod cell;
mod exposure;
mod groups;
mod inventory;

use serde_json::{Value, json};

pub use self::cell::{Cell, format_list_cell, to_list_cell};

pub struct Column<T> {
    pub name: &'static str,
    pub get_cell: Box<dyn Fn(&T) -> Cell<'_> + Send + Sync>,
}

/// A row type of a listing.
pub trait Tabular: Sized {
    fn columns() -> Vec<Column<Self>>;
}

/// Builds the columns of `Self`: `columns!(row => "name": value, ...)`, where each value converts to a [`Cell`].
#[macro_export]
macro_rules! columns {
    ($row:ident => $($name:literal: $value:expr),+ $(,)?) => {
        vec![$($crate::columns::new_column($name, move |$row: &Self| $crate::columns::Cell::from($value))),+]
    };
}

pub fn new_column<T>(name: &'static str, get_cell: impl Fn(&T) -> Cell<'_> + Send + Sync + 'static) -> Column<T> {
    Column { name, get_cell: Box::new(get_cell) }
}

fn concat_columns<T, const N: usize>(groups: [Vec<Column<T>>; N]) -> Vec<Column<T>> {
    groups.into_iter().flatten().collect()
}

/// Converts `rows` to the array that the JSON format prints.
pub(crate) fn rows_to_json<T: Tabular>(rows: &[T]) -> Value {
    let columns = T::columns();
    let to_object = |row| Value::from_iter(columns.iter().map(|column| (column.name, json!((column.get_cell)(row)))));
    rows.iter().map(to_object).collect()
}
