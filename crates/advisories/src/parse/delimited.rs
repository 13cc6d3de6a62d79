//! Splits CSV, TSV and Markdown tables into rows and cells, as spreadsheets save them and people paste them.

use std::ops::Range;

use itertools::Itertools;

pub struct DelimitedRow {
    /// Starts at 1.
    pub line_number: u64,
    /// The row's position in the text.
    pub byte_range: Range<usize>,
    /// Each cell is trimmed, and at least one is not empty.
    pub cells: Vec<String>,
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark, and converts every line ending to `\n`.
pub fn decode_text(bytes: &[u8]) -> String {
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Returns the letters and digits of `header`, in lower case.
pub fn normalize_header(header: &str) -> String {
    header.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The data rows of a text, without the Markdown around them.
#[derive(Default)]
pub struct DelimitedBody {
    pub rows: Vec<DelimitedRow>,
    /// The numbers of the lines that have text but lie outside the data, such as prose after a code block.
    pub skipped_line_numbers: Vec<u64>,
}

/// Returns the header and the body of the table in `text`, using the separator that gives the earliest and widest
/// header.
///
/// A code fence ends the table. It resumes where its header is repeated.
pub fn parse_table(text: &str, is_header: &dyn Fn(&[String]) -> bool) -> Option<(DelimitedRow, DelimitedBody)> {
    const MAX_HEADER_ROW_COUNT: usize = 50;
    let find_header = |separator| {
        let blocks = split_at_fences(text, parse_rows(text, separator).take(MAX_HEADER_ROW_COUNT));
        let row = blocks.into_iter().flatten().find(|row| is_header(&row.cells))?;
        Some((row.line_number, std::cmp::Reverse(row.cells.len()), separator, row.cells))
    };
    let (header_line, _, separator, header_cells) = b"\t,;|".iter().copied().filter_map(find_header).min()?;

    let mut header = None;
    let mut body = DelimitedBody::default();
    for block in split_at_fences(text, parse_rows(text, separator)) {
        let mut is_in_table = false;
        for row in block.into_iter().filter(|row| row.line_number >= header_line) {
            // Every row of a Markdown table has a pipe.
            let is_prose = separator == b'|' && row.cells.len() == 1;
            if row.cells == header_cells {
                is_in_table = true;
                header.get_or_insert(row);
            } else if is_in_table && !is_prose {
                body.rows.push(row);
            } else {
                body.skipped_line_numbers.push(row.line_number);
            }
        }
    }
    Some((header?, body))
}

/// Returns the lines of a headerless `text`, without list markers. If it has code blocks or bullets, only those are
/// data.
pub fn parse_list_items(text: &str) -> DelimitedBody {
    let blocks = split_at_fences(text, parse_rows(text, b'\t'));
    // An odd number of fences does not show which side is the data.
    let has_code_blocks = blocks.len() > 1 && blocks.len() % 2 == 1;
    let mut body = DelimitedBody::default();
    for (block_index, block) in blocks.into_iter().enumerate() {
        if has_code_blocks && block_index % 2 == 0 {
            body.skipped_line_numbers.extend(block.iter().map(|row| row.line_number));
        } else {
            body.rows.extend(block);
        }
    }
    let parse_item = |row: &DelimitedRow| {
        let (marker, item) = row.cells[0].split_once(' ')?;
        is_list_marker(marker).then(|| strip_inline_markup(item.trim()).to_owned())
    };
    let has_bullets = !has_code_blocks && body.rows.iter().any(|row| parse_item(row).is_some());
    body.rows.retain_mut(|row| match parse_item(row) {
        Some(item) => {
            row.cells[0] = item;
            true
        }
        None if has_bullets && !row.cells[0].starts_with('#') => {
            body.skipped_line_numbers.push(row.line_number);
            false
        }
        None => true,
    });
    body
}

/// Groups `rows` into the blocks between Markdown code fences. Removes inline markup, horizontal rules and table rules.
fn split_at_fences(text: &str, rows: impl Iterator<Item = DelimitedRow>) -> Vec<Vec<DelimitedRow>> {
    let mut blocks = Vec::new();
    let mut block = Vec::new();
    for mut row in rows {
        let source = text[row.byte_range.clone()].trim();
        if is_code_fence(source) {
            blocks.push(std::mem::take(&mut block));
        } else if source.contains(char::is_alphanumeric) {
            for cell in &mut row.cells {
                *cell = strip_inline_markup(cell).into();
            }
            block.push(row);
        }
    }
    blocks.push(block);
    blocks
}

fn is_code_fence(line: &str) -> bool {
    // With a further backtick, the line is a code span.
    line.starts_with("~~~") || line.starts_with("```") && !line.trim_start_matches('`').contains('`')
}

fn is_list_marker(word: &str) -> bool {
    matches!(word, "-" | "*" | "+") || word.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Removes the code span or bold markers that enclose all of `cell`.
fn strip_inline_markup(mut cell: &str) -> &str {
    while let Some(inner) = ["`", "**"].iter().find_map(|marker| cell.strip_prefix(marker)?.strip_suffix(marker)) {
        cell = inner.trim();
    }
    cell
}

/// Splits `text` at `separator` and yields the rows that are not empty.
pub fn parse_rows(text: &str, separator: u8) -> impl Iterator<Item = DelimitedRow> {
    let mut reader = csv::ReaderBuilder::new();
    // A Markdown table has no quoting.
    reader.delimiter(separator).quoting(separator != b'|').has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut records = reader.from_reader(text.as_bytes()).into_records();
    let records =
        std::iter::from_fn(move || Some((records.next()?.ok()?, records.reader().position().byte() as usize)));
    let mut line_number = 1;
    let mut previous_start = 0;
    records.filter_map(move |(record, end)| {
        // The `csv` crate's line count is wrong after an empty line or a carriage return.
        let start = text.len() - text[record.position()?.byte() as usize..].trim_start_matches(['\r', '\n']).len();
        line_number += text[previous_start..start].matches('\n').count() as u64;
        previous_start = start;
        let cells = record.iter().map(|cell| String::from(cell.trim_matches('"').trim()));
        // In a Markdown table, `\|` is a literal pipe.
        let join_escaped_pipe = |left: String, right: String| match left.strip_suffix('\\') {
            Some(left) if separator == b'|' => Ok(format!("{left}|{right}")),
            _ => Err((left, right)),
        };
        let cells = cells.coalesce(join_escaped_pipe).collect_vec();
        cells.iter().any(|cell| !cell.is_empty()).then_some(DelimitedRow {
            line_number,
            byte_range: start..end.max(start),
            cells,
        })
    })
}

impl DelimitedRow {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}
