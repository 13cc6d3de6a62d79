//! Human-readable tables: aligned, never wider than the terminal, and printed one page at a time.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use skep_shared::text::escape_unprintable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The number of rows that are buffered before column widths are computed.
const ROWS_PER_PAGE: usize = 500;
const COLUMN_GAP_WIDTH: usize = 2;
const DATE_WIDTH: usize = "2027-01-02".len();
const DETAIL_INDENT: &str = "  ";

/// The table layout of a row type.
pub trait TerminalRow: Sized {
    fn terminal_columns() -> Vec<TerminalColumn<Self>>;

    /// Formats the indented lines that are printed under the row.
    fn format_detail_lines(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Implements [`TerminalRow::terminal_columns`]: `terminal_columns! { row => "TITLE", shrink_policy, value; ... }`,
/// where each `value` implements `Display`.
macro_rules! terminal_columns {
    ($row:ident => $($title:literal, $shrink_policy:expr, $value:expr;)+) => {
        fn terminal_columns() -> Vec<$crate::output::TerminalColumn<Self>> {
            vec![$($crate::output::TerminalColumn {
                title: $title,
                shrink_policy: $shrink_policy,
                format_cell: |$row: &Self| $value.to_string(),
            }),+]
        }
    };
}
pub(crate) use terminal_columns;

pub struct TerminalColumn<T> {
    pub title: &'static str,
    pub shrink_policy: ShrinkPolicy,
    pub format_cell: fn(&T) -> String,
}

/// How a column shrinks when the terminal is too narrow.
#[derive(Clone, Copy, PartialEq)]
pub enum ShrinkPolicy {
    /// Truncated only as a last resort.
    Keep,
    /// Truncated in the middle, down to this width.
    TruncateTo(usize),
    /// Omitted, starting with the rightmost such column.
    Drop,
    /// Reduced from a date and time to a date.
    DateOnly,
    /// Reduced to a date and then omitted, before any other column is truncated.
    DateOnlyThenDrop,
}

pub struct TerminalTable<T, W> {
    writer: W,
    max_width: usize,
    columns: Vec<TerminalColumn<T>>,
    /// The width of the widest text so far in each column.
    content_widths: Vec<usize>,
    /// The column widths of the last printed header. An omitted column has width 0.
    printed_widths: Vec<usize>,
    buffered_rows: Vec<FormattedRow>,
}

struct FormattedRow {
    cells: Vec<String>,
    detail_lines: Vec<String>,
}

impl<T: TerminalRow, W: Write> TerminalTable<T, W> {
    pub fn new(writer: W, max_width: usize) -> Self {
        let columns = T::terminal_columns();
        Self {
            writer,
            max_width,
            content_widths: vec![0; columns.len()],
            columns,
            printed_widths: Vec::new(),
            buffered_rows: Vec::new(),
        }
    }

    pub fn write_row(&mut self, row: &T) -> io::Result<()> {
        let mut cells = Vec::with_capacity(self.columns.len());
        for (column, content_width) in self.columns.iter().zip(&mut self.content_widths) {
            let cell: String = escape_unprintable(&(column.format_cell)(row)).into();
            // A column whose cells are all empty keeps width 0, and is omitted.
            if !cell.is_empty() {
                *content_width = cell.width().max(column.title.len()).max(*content_width);
            }
            cells.push(cell);
        }
        self.buffered_rows.push(FormattedRow { cells, detail_lines: row.format_detail_lines() });
        if self.buffered_rows.len() == ROWS_PER_PAGE {
            self.print_page()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.print_page()
    }

    /// Prints the buffered rows, preceded by a header if the column widths have changed.
    fn print_page(&mut self) -> io::Result<()> {
        let policies: Vec<_> = self.columns.iter().map(|column| column.shrink_policy).collect();
        let widths = fit_column_widths(self.content_widths.clone(), &policies, self.max_width);
        if widths != self.printed_widths && !self.buffered_rows.is_empty() {
            writeln!(self.writer, "{}", format_line(self.columns.iter().map(|column| column.title), &widths))?;
        }
        let max_detail_width = self.max_width.saturating_sub(DETAIL_INDENT.len());
        for row in self.buffered_rows.drain(..) {
            let cells = itertools::izip!(&row.cells, &policies, &widths).map(|(cell, policy, &width)| match policy {
                ShrinkPolicy::DateOnly | ShrinkPolicy::DateOnlyThenDrop if width <= DATE_WIDTH => {
                    cell.split(' ').next().unwrap_or_default()
                }
                _ => cell,
            });
            writeln!(self.writer, "{}", format_line(cells, &widths))?;
            for line in &row.detail_lines {
                writeln!(
                    self.writer,
                    "{DETAIL_INDENT}{}",
                    truncate_middle(&escape_unprintable(line), max_detail_width)
                )?;
            }
        }
        self.printed_widths = widths;
        self.writer.flush()
    }
}

/// Shrinks `widths` according to `policies` until the table is at most `max_width` wide, or cannot shrink further.
fn fit_column_widths(mut widths: Vec<usize>, policies: &[ShrinkPolicy], max_width: usize) -> Vec<usize> {
    for width in &mut widths {
        *width = max_width.min(*width);
    }
    while compute_table_width(&widths) > max_width
        && let Some((column, new_width)) = choose_shrink_step(&widths, policies)
    {
        widths[column] = new_width;
    }
    widths
}

fn compute_table_width(widths: &[usize]) -> usize {
    let padded_width: usize = widths.iter().filter(|&&width| width > 0).map(|width| width + COLUMN_GAP_WIDTH).sum();
    padded_width.saturating_sub(COLUMN_GAP_WIDTH)
}

/// Chooses the next column to shrink. Returns its index and its new width.
fn choose_shrink_step(widths: &[usize], policies: &[ShrinkPolicy]) -> Option<(usize, usize)> {
    let visible_columns = || (0..widths.len()).filter(|&column| widths[column] > 0);
    let with_policy = |policy| visible_columns().filter(move |&column| policies[column] == policy);
    let get_width = |&column: &usize| widths[column];
    // Narrows the widest `TruncateTo` column that exceeds `factor` times its minimum width.
    let truncate_above = |factor: usize| {
        let exceeds_limit = |&column: &usize| match policies[column] {
            ShrinkPolicy::TruncateTo(min_width) => widths[column] > min_width * factor,
            _ => false,
        };
        visible_columns().filter(exceeds_limit).max_by_key(get_width).map(|column| (column, widths[column] - 1))
    };
    let droppable_column = with_policy(ShrinkPolicy::Drop).next_back();

    if let Some(column) = with_policy(ShrinkPolicy::DateOnlyThenDrop).max_by_key(get_width) {
        if widths[column] > DATE_WIDTH {
            return Some((column, DATE_WIDTH));
        }
        return Some((droppable_column.unwrap_or(column), 0));
    }
    if let Some(step) = truncate_above(2) {
        return Some(step);
    }
    if let Some(column) = droppable_column {
        return Some((column, 0));
    }
    if let Some(column) = with_policy(ShrinkPolicy::DateOnly).find(|&column| widths[column] > DATE_WIDTH) {
        return Some((column, DATE_WIDTH));
    }
    if let Some(step) = truncate_above(1) {
        return Some(step);
    }
    let widest_column = visible_columns().filter(|&column| widths[column] > 1).max_by_key(get_width)?;
    Some((widest_column, widths[widest_column] - 1))
}

fn format_line<'a>(cells: impl Iterator<Item = &'a str>, widths: &[usize]) -> String {
    let mut line = String::new();
    for (cell, &width) in cells.zip(widths).filter(|(_, width)| **width > 0) {
        let cell = truncate_middle(cell, width);
        line.push_str(&cell);
        line.extend(std::iter::repeat_n(' ', (width + COLUMN_GAP_WIDTH).saturating_sub(cell.width())));
    }
    line.truncate(line.trim_end().len());
    line
}

/// Truncates `text` to `width`. It removes the middle, because both ends of a name or a path are distinctive.
fn truncate_middle(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let prefix_end = count_bytes_within_width(text.chars(), width.saturating_sub(1) / 2);
    let suffix_start = text.len() - count_bytes_within_width(text.chars().rev(), width / 2);
    format!("{}…{}", &text[..prefix_end], &text[suffix_start..]).into()
}

/// Counts the UTF-8 bytes of the leading `characters` that fit in `max_width` terminal cells.
fn count_bytes_within_width(characters: impl Iterator<Item = char>, max_width: usize) -> usize {
    let mut byte_count = 0;
    let mut width = 0;
    for character in characters {
        width += character.width().unwrap_or(0);
        if width > max_width {
            break;
        }
        byte_count += character.len_utf8();
    }
    byte_count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_columns_shrink_before_others_are_dropped() {
        let policies = [ShrinkPolicy::Keep, ShrinkPolicy::Drop, ShrinkPolicy::TruncateTo(10)];
        assert_eq!(fit_column_widths(vec![8, 8, 90], &policies, 60), [8, 8, 40]);
        assert_eq!(fit_column_widths(vec![8, 8, 90], &policies, 25), [8, 0, 15]);
        assert_eq!(fit_column_widths(vec![8, 8, 90], &policies, 12), [5, 0, 5]);
    }

    #[test]
    fn time_columns_are_dropped_before_a_name_is_truncated() {
        let policies = [
            ShrinkPolicy::TruncateTo(10),
            ShrinkPolicy::Keep,
            ShrinkPolicy::DateOnlyThenDrop,
            ShrinkPolicy::DateOnlyThenDrop,
        ];
        let widths = [80, 70, 60, 50, 40].map(|max_width| fit_column_widths(vec![35, 9, 16, 16], &policies, max_width));
        assert_eq!(widths, [[35, 9, 16, 10], [35, 9, 10, 10], [35, 9, 10, 0], [35, 9, 0, 0], [29, 9, 0, 0]]);
    }

    #[test]
    fn truncated_text_keeps_both_ends_and_fits_the_width() {
        assert_eq!(truncate_middle("/home/alice/go.sum", 13), "/home/…go.sum");
        assert_eq!(truncate_middle("プロジェクト", 8), "プ…クト");
    }
}
