//! Parses CSV, TSV and Markdown tables by their headers.

use itertools::Itertools;

use super::{
    StructuredParser,
    fields::{FieldContext, InputField},
    layout::SectionKind,
    roles::{FieldRole, classify_header, is_extension_key},
};
use crate::{
    lexing::is_one_of,
    parse::{
        delimited::{self, DelimitedRow},
        free_text::{UnparsedInput, has_version},
    },
    versions::vocabulary::is_bound_key,
};

const MAX_HEADER_BYTES: usize = 2000;

/// A row with this many cells is not tested as the header of a new table.
const WIDE_ROW_CELL_COUNT: usize = 50;

struct TableHeader {
    separator: u8,
    /// If two columns have the same header, as with side-by-side tables, only the first has a role.
    roles: Vec<Option<FieldRole>>,
    cells: Vec<String>,
    /// For each column, whether its header names a bound of a range.
    bound_key_flags: Vec<bool>,
    is_about_extensions: bool,
}

impl TableHeader {
    /// Parses `line` with the separator that gives the most known columns. A line with a version or a URL is data.
    fn parse(line: &str) -> Option<Self> {
        if line.len() > MAX_HEADER_BYTES
            || !line.contains(['\t', ',', ';', '|'])
            || has_version(line)
            || line.contains("://")
        {
            return None;
        }
        let separators = b"\t,;|".iter().copied().filter(|&separator| line.contains(char::from(separator)));
        separators
            .filter_map(|separator| Self::parse_with_separator(line, separator))
            .max_by_key(Self::known_column_count)
    }

    fn parse_with_separator(line: &str, separator: u8) -> Option<Self> {
        let cells = delimited::parse_rows(line, separator).next()?.cells;
        let classify_column = |(index, cell): (usize, &String)| {
            let role = classify_header(cell)?;
            let is_duplicate = cells[..index].iter().any(|earlier| earlier.eq_ignore_ascii_case(cell));
            if is_duplicate { None } else { Some(role) }
        };
        let roles = cells.iter().enumerate().map(classify_column).collect_vec();
        // A line with one cell is a title.
        let is_header = roles.iter().flatten().any(|role| role.is_name())
            && cells.iter().filter(|cell| !cell.is_empty()).count() > 1
            && !cells.iter().any(|cell| cell.starts_with('@'));
        is_header.then(|| Self {
            separator,
            is_about_extensions: cells.iter().any(|cell| is_extension_key(cell)),
            roles,
            bound_key_flags: cells.iter().map(|cell| is_bound_key(cell)).collect(),
            cells,
        })
    }

    fn known_column_count(&self) -> usize {
        self.roles.iter().flatten().count()
    }

    /// Returns `true` if `row`, whose text is `source_text`, starts other content or another table.
    fn is_ended_by(&self, row: &DelimitedRow, source_text: &str) -> bool {
        let is_other_content = match self.separator {
            b'|' => !source_text.contains('|'),
            _ => {
                source_text.starts_with("```")
                    || source_text.starts_with(['{', '[']) && source_text.contains("\":")
                    || source_text == "{"
                    || source_text == "["
            }
        };
        is_other_content
            || row.cells.len() < WIDE_ROW_CELL_COUNT
                && Self::parse(source_text).is_some_and(|header| header.known_column_count() > 1)
    }
}

impl StructuredParser<'_> {
    /// Parses the table at the start of `text`, if there is one, and returns its length in bytes.
    pub(super) fn parse_table(&mut self, text: &str) -> Option<usize> {
        if self.layout.is_source_code() {
            return None;
        }
        let header_line = text.split_inclusive('\n').next()?;
        let header = TableHeader::parse(header_line.trim_end())?;
        let has_one_known_column = header.known_column_count() == 1;
        let may_be_sentence = self.layout.is_article && header.separator != b'|';
        // A sentence may have a word such as "packages" between two commas.
        if may_be_sentence && (has_one_known_column || header.cells.iter().any(|cell| cell.split(' ').nth(4).is_some()))
        {
            return None;
        }
        let text =
            if may_be_sentence && let Some(paragraph_end) = text.find("\n\n") { &text[..=paragraph_end] } else { text };
        self.end_paragraph();
        // With only one known column, the line may be data instead of a header.
        if has_one_known_column {
            let keys = header.cells.iter().map(String::as_str).collect();
            self.search_free_text(UnparsedInput { keys, ..UnparsedInput::new(header_line, Vec::new()) });
        }

        let body = &text[header_line.len()..];
        let header_line_number = self.location.line;
        let mut previous_name = String::new();
        let section_kind = self.layout.section_kind;
        for row in delimited::parse_rows(body, header.separator) {
            let source_text = body[row.byte_range.clone()].trim_end();
            if self.list.is_over_entry_limit() || header.is_ended_by(&row, source_text) {
                return Some(header_line.len() + row.byte_range.start);
            }
            self.location.line = if header_line_number == 0 { 0 } else { header_line_number + row.line_number as u32 };
            let is_rule = source_text.chars().all(|c| is_one_of(c, "|-: \t"));
            if !is_rule && !self.parse_table_row(&header, &row.cells, source_text, &mut previous_name) {
                for line in source_text.lines() {
                    self.process_text_line(line);
                }
                self.end_paragraph();
                self.layout.section_kind = section_kind;
            }
        }
        Some(text.len())
    }

    /// Returns `false` if the row must be parsed as text. `previous_name` is the last name in an earlier row.
    fn parse_table_row(
        &mut self,
        header: &TableHeader,
        cells: &[String],
        source_text: &str,
        previous_name: &mut String,
    ) -> bool {
        let TableHeader { roles, bound_key_flags, is_about_extensions, .. } = header;
        // Unquoted, comma-separated versions in the last column overflow into extra cells.
        let can_overflow = roles.last() == Some(&Some(FieldRole::Versions));
        let get_role = |index: usize| roles.get(index).copied().unwrap_or(can_overflow.then_some(FieldRole::Versions));
        let build_field = |index| InputField {
            role: get_role(index),
            key: "",
            has_bound_key: get_role(index).is_none() && bound_key_flags.get(index) == Some(&true),
            value: cells.get(index).map_or("", String::as_str),
        };
        let mut fields = (0..roles.len().max(cells.len())).map(build_field).collect_vec();
        let has_extra_cells = !can_overflow && cells.iter().skip(roles.len()).any(|cell| !cell.is_empty());

        // A spreadsheet saves a merged cell only in its first row.
        let has_versions =
            fields.iter().any(|field| field.role == Some(FieldRole::Versions) && !field.value.is_empty());
        let mut name_fields =
            fields.iter_mut().filter(|field| field.is_name()).sorted_by_key(|field| field.role).collect_vec();
        match name_fields.iter().find(|name| !name.value.is_empty()) {
            Some(name) => name.value.clone_into(previous_name),
            None if has_versions => name_fields[0].value = previous_name,
            None => {}
        }
        let is_in_safe_section =
            self.layout.section_kind == SectionKind::SafeVersions && !roles.contains(&Some(FieldRole::SafeVersions));
        let is_safe = |field: &InputField| {
            field.role.is_none()
                && ["safe", "clean", "not affected"].iter().any(|status| field.value.eq_ignore_ascii_case(status))
        };
        let is_excluded = is_in_safe_section || fields.iter().any(is_safe);
        let context = FieldContext {
            is_partial: has_extra_cells,
            is_excluded,
            is_about_extensions: *is_about_extensions,
            ..FieldContext::default()
        };
        self.parse_fields(&fields, &context, source_text)
    }
}
