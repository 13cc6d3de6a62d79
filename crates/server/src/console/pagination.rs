//! Splits a table into pages.
//!
//! A table's name is also the query parameter for its page number, the id of its HTML element, and the value of the
//! `csv` parameter that downloads it.

use skep_shared::text::format_count;

use super::link::Link;

pub const ROWS_PER_PAGE: usize = 50;

pub struct TablePage<Row> {
    pub rows: Vec<Row>,
    /// Such as "51 to 100 of 120 rows". `None` if the table has only one page.
    pub range_label: Option<String>,
    /// The label and URL of each link to another page.
    pub page_links: Vec<(&'static str, String)>,
    /// The URL of all rows as CSV.
    pub csv_url: String,
}

/// Returns the page of `rows` that `link` requests. A page number that is out of range is clamped.
pub fn paginate<Row>(link: &Link, table_name: &str, rows: impl IntoIterator<Item = Row>) -> TablePage<Row> {
    let rows: Vec<Row> = rows.into_iter().collect();
    let row_count = rows.len();
    let page_count = row_count.div_ceil(ROWS_PER_PAGE).max(1);
    let page_number = link.get(table_name).parse().unwrap_or(1).clamp(1, page_count);
    let start_index = (page_number - 1) * ROWS_PER_PAGE;
    let end_index = row_count.min(start_index + ROWS_PER_PAGE);

    let mut page_links = Vec::new();
    let targets = [("First", 1), ("Previous", page_number - 1), ("Next", page_number + 1), ("Last", page_count)];
    for (label, target_number) in targets {
        if target_number != page_number && (1..=page_count).contains(&target_number) {
            page_links.push((label, format!("{}#{table_name}", link.with(table_name, &target_number.to_string()))));
        }
    }
    TablePage {
        rows: rows.into_iter().skip(start_index).take(ROWS_PER_PAGE).collect(),
        range_label: (page_count > 1)
            .then(|| format!("{} to {end_index} of {}", start_index + 1, format_count(row_count, "row"))),
        page_links,
        csv_url: link.with(table_name, "").with("csv", table_name).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_page_has_no_navigation() {
        let page = paginate(&Link::new("/"), "rows", 0..ROWS_PER_PAGE);

        assert_eq!(page.range_label, None);
        assert!(page.page_links.is_empty());
    }

    #[test]
    fn page_number_past_the_end_selects_the_last_page() {
        let page = paginate(&Link::new("/").with("rows", "9"), "rows", 0..102);

        assert_eq!(page.rows, [100, 101]);
        assert_eq!(page.range_label.as_deref(), Some("101 to 102 of 102 rows"));
        assert_eq!(page.page_links, [("First", "/?rows=1#rows".into()), ("Previous", "/?rows=2#rows".into())]);
        assert_eq!(page.csv_url, "/?csv=rows");
    }
}
