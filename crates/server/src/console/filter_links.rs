//! The links that filter a table by its `state` parameter. Each link also resets the table to its first page.

use std::iter;

use itertools::Itertools;
use skep_shared::State;

use super::link::Link;

pub struct FilterLink {
    pub label: String,
    pub row_count: usize,
    pub url: String,
    pub is_selected: bool,
}

/// Builds a link labelled "all", followed by a link for each value in `row_counts` whose count is not zero.
pub fn build_filter_links(
    link: &Link,
    table_name: &str,
    row_counts: impl IntoIterator<Item = (&'static str, usize)>,
) -> Vec<FilterLink> {
    let row_counts = row_counts.into_iter().filter(|&(_, row_count)| row_count > 0).collect_vec();
    let total_count = row_counts.iter().map(|&(_, row_count)| row_count).sum();
    iter::once(("", total_count))
        .chain(row_counts)
        .map(|(value, row_count)| FilterLink {
            label: if value.is_empty() { "all".into() } else { value.replace('_', " ") },
            row_count,
            url: format!("{}#{table_name}", link.with(table_name, "").with("state", value)),
            is_selected: link.get("state") == value,
        })
        .collect()
}

/// `states` has one element for each row of the unfiltered table.
pub fn build_state_links(link: &Link, table_name: &str, states: impl Iterator<Item = State>) -> Vec<FilterLink> {
    let row_counts = states.counts().into_iter().sorted().map(|(state, row_count)| (state.into_str(), row_count));
    build_filter_links(link, table_name, row_counts)
}
