//! Writes listings as JSON, NDJSON and CSV, escaped so that no value can control a terminal or run in a spreadsheet.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;
use skep_shared::text::{escape_unprintable, is_unprintable};

use crate::columns::{Cell, Column, Tabular};

/// Separates the items of a list within one CSV cell.
const CSV_LIST_SEPARATOR: &str = "; ";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExportFormat {
    /// An array, with one row on each line.
    Json,
    Ndjson,
    Csv,
}

/// Writes each row as it arrives, so that a listing of any size takes constant memory.
pub struct RowWriter<T, W: Write> {
    columns: Vec<Column<T>>,
    format_writer: FormatWriter<W>,
}

enum FormatWriter<W: Write> {
    Json { writer: W, is_empty: bool },
    Ndjson(W),
    Csv(Box<csv::Writer<W>>),
}

impl<T: Tabular, W: Write> RowWriter<T, W> {
    pub fn new(format: ExportFormat, writer: W) -> io::Result<Self> {
        let columns = T::columns();
        let format_writer = match format {
            ExportFormat::Json => FormatWriter::Json { writer, is_empty: true },
            ExportFormat::Ndjson => FormatWriter::Ndjson(writer),
            ExportFormat::Csv => {
                let mut csv_writer = csv::Writer::from_writer(writer);
                csv_writer.write_record(columns.iter().map(|column| column.name)).map_err(to_io_error)?;
                FormatWriter::Csv(Box::new(csv_writer))
            }
        };
        Ok(Self { columns, format_writer })
    }

    pub fn write_row(&mut self, row: &T) -> io::Result<()> {
        let cells = self.columns.iter().map(|column| (column.name, (column.get_cell)(row)));
        match &mut self.format_writer {
            FormatWriter::Json { writer, is_empty } => {
                writer.write_all(if *is_empty { b"[\n" } else { b",\n" })?;
                *is_empty = false;
                write_json_object(writer, cells)
            }
            FormatWriter::Ndjson(writer) => {
                write_json_object(&mut *writer, cells)?;
                writer.write_all(b"\n")
            }
            FormatWriter::Csv(writer) => {
                for (_, cell) in cells {
                    writer.write_field(&*escape_for_spreadsheet(cell)).map_err(to_io_error)?;
                }
                writer.write_record(None::<&str>).map_err(to_io_error)
            }
        }
    }

    /// Writes the end of the document, and flushes it.
    pub fn finish(self) -> io::Result<()> {
        match self.format_writer {
            FormatWriter::Json { mut writer, is_empty } => {
                writer.write_all(if is_empty { b"[]\n" } else { b"\n]\n" })?;
                writer.flush()
            }
            FormatWriter::Ndjson(mut writer) => writer.flush(),
            FormatWriter::Csv(mut writer) => writer.flush(),
        }
    }
}

/// Writes a table as CSV. Each cell of `rows` is a list of lines.
pub fn write_csv_table(writer: impl Write, header: &[&str], rows: &[Vec<Vec<String>>]) -> io::Result<()> {
    let mut csv_writer = csv::Writer::from_writer(writer);
    csv_writer.write_record(header).map_err(to_io_error)?;
    for cells in rows {
        let cells = cells.iter().map(|lines| Cell::Text(lines.join(CSV_LIST_SEPARATOR).into()));
        csv_writer.write_record(cells.map(|cell| escape_for_spreadsheet(cell).into_owned())).map_err(to_io_error)?;
    }
    csv_writer.flush()
}

/// Writes `value` as JSON that is safe to print to a terminal.
pub fn write_json(writer: impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(writer, TerminalSafeFormatter))?)
}

fn write_json_object<'a>(writer: impl Write, cells: impl Iterator<Item = (&'static str, Cell<'a>)>) -> io::Result<()> {
    Ok(serde_json::Serializer::with_formatter(writer, TerminalSafeFormatter).collect_map(cells)?)
}

/// Preserves the `io::ErrorKind`, by which the caller recognizes a closed pipe.
fn to_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        kind => io::Error::other(format!("{kind:?}")),
    }
}

/// A spreadsheet evaluates a cell that starts like a formula, unless an apostrophe precedes it.
fn escape_for_spreadsheet(cell: Cell<'_>) -> Cow<'_, str> {
    let text = match cell {
        Cell::Null => return "".into(),
        Cell::Time(time) => return time.to_string().into(),
        Cell::Json(value) => return escape_unprintable(&value.to_string()).into_owned().into(),
        Cell::List(texts) => texts.join(CSV_LIST_SEPARATOR).into(),
        Cell::Text(text) => text,
    };
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    match escape_unprintable(&text) {
        escaped if is_formula => format!("'{escaped}").into(),
        Cow::Owned(escaped) => escaped.into(),
        Cow::Borrowed(_) => text,
    }
}

/// Also escapes the characters that JSON allows but that a terminal would interpret.
struct TerminalSafeFormatter;

impl Formatter for TerminalSafeFormatter {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, text: &str) -> io::Result<()> {
        if text.is_ascii() && !text.contains('\x7f') {
            return writer.write_all(text.as_bytes());
        }
        for character in text.chars() {
            if is_unprintable(character) {
                write!(writer, "\\u{:04x}", u32::from(character))?;
            } else {
                write!(writer, "{character}")?;
            }
        }
        Ok(())
    }
}
