//! Prints rows on standard output in the format that `--format` selects, without buffering the entire result.

use std::{
    env,
    io::{self, BufWriter, Stdout},
    pin::pin,
};

use anyhow::Result;
use futures::{Stream, TryStreamExt};
use skep_output::{
    columns::Tabular,
    export::{ExportFormat, RowWriter},
};
use terminal_size::{Width, terminal_size_of};

use super::{
    status_line::print_status,
    table::{TerminalRow, TerminalTable},
};

const STDOUT_BUFFER_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct OutputArgs {
    /// A table fits the terminal; the other formats have every column, in full
    #[arg(long, default_value = "table", ignore_case = true)]
    format: OutputFormat,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    Table,
    Json,
    Ndjson,
    Csv,
}

enum RowPrinter<T> {
    Table(TerminalTable<T, BufWriter<Stdout>>),
    Export(RowWriter<T, BufWriter<Stdout>>),
}

impl OutputArgs {
    pub fn is_table_format(&self) -> bool {
        self.format == OutputFormat::Table
    }

    /// Prints `rows` as they arrive. For an empty table, it prints a notice.
    pub async fn print_row_stream<T: Tabular + TerminalRow>(
        &self,
        rows: impl Stream<Item = skep_store::Result<T>>,
    ) -> Result<()> {
        let mut rows = pin!(rows);
        let mut printer = self.create_printer()?;
        let mut is_empty = true;
        while let Some(row) = rows.try_next().await? {
            printer.write_row(&row)?;
            is_empty = false;
        }
        if is_empty && self.is_table_format() {
            print_status!("No rows.");
        }
        Ok(printer.finish()?)
    }

    /// Like [`Self::print_row_stream`], for rows that are in memory.
    pub fn print_rows<T: Tabular + TerminalRow>(&self, rows: impl IntoIterator<Item = T>) -> Result<()> {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() && self.is_table_format() {
            print_status!("No rows.");
        }
        self.print_rows_without_empty_notice(rows)
    }

    /// Like [`Self::print_rows`], for a command that prints its own message for an empty result.
    pub fn print_rows_without_empty_notice<T: Tabular + TerminalRow>(
        &self,
        rows: impl IntoIterator<Item = T>,
    ) -> Result<()> {
        let mut printer = self.create_printer()?;
        for row in rows {
            printer.write_row(&row)?;
        }
        Ok(printer.finish()?)
    }

    /// Creates the writer for a machine-readable format. Returns `None` for the table format.
    pub fn create_exporter<T: Tabular>(&self) -> io::Result<Option<RowWriter<T, BufWriter<Stdout>>>> {
        let export_format = match self.format {
            OutputFormat::Table => return Ok(None),
            OutputFormat::Json => ExportFormat::Json,
            OutputFormat::Ndjson => ExportFormat::Ndjson,
            OutputFormat::Csv => ExportFormat::Csv,
        };
        Ok(Some(RowWriter::new(export_format, create_buffered_stdout())?))
    }

    fn create_printer<T: Tabular + TerminalRow>(&self) -> io::Result<RowPrinter<T>> {
        Ok(match self.create_exporter()? {
            Some(exporter) => RowPrinter::Export(exporter),
            None => RowPrinter::Table(TerminalTable::new(create_buffered_stdout(), get_terminal_width())),
        })
    }
}

impl<T: Tabular + TerminalRow> RowPrinter<T> {
    fn write_row(&mut self, row: &T) -> io::Result<()> {
        match self {
            Self::Table(table) => table.write_row(row),
            Self::Export(exporter) => exporter.write_row(row),
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Table(table) => table.finish(),
            Self::Export(exporter) => exporter.finish(),
        }
    }
}

pub fn create_buffered_stdout() -> BufWriter<Stdout> {
    BufWriter::with_capacity(STDOUT_BUFFER_BYTES, io::stdout())
}

/// Returns `$COLUMNS` if it is set, or else the width of the terminal. A file or a pipe has no width limit.
fn get_terminal_width() -> usize {
    if let Some(width) = env::var("COLUMNS").ok().and_then(|value| value.parse().ok()) {
        return width;
    }
    terminal_size_of(io::stdout()).map_or(usize::MAX, |(Width(width), _)| usize::from(width))
}
