//! CSV downloads. A row type has the same columns here as in the CLI.

use std::io;

use axum::{
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::IntoResponse,
};
use skep_output::{
    columns::Tabular,
    export::{ExportFormat, RowWriter},
};
use skep_store::Context;

use super::page::PageResult;

/// Responds with `rows` as the attachment `<table_name>.csv`.
pub fn export_rows<'a, Row: Tabular + 'a>(table_name: &str, rows: impl IntoIterator<Item = &'a Row>) -> PageResult {
    export_with(table_name, |buffer| {
        let mut writer = RowWriter::new(ExportFormat::Csv, buffer)?;
        for row in rows {
            writer.write_row(row)?;
        }
        writer.finish()
    })
}

/// Responds with the output of `write_csv` as the attachment `<table_name>.csv`.
pub fn export_with(table_name: &str, write_csv: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> PageResult {
    let mut body = Vec::new();
    write_csv(&mut body).context("write CSV")?;
    let disposition = format!("attachment; filename=\"{table_name}.csv\"");
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, &disposition)], body).into_response())
}
