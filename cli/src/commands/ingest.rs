//! `skep ingest`: ingests files of scanner output. It creates no store if there is nothing to read.

use std::path::PathBuf;

use anyhow::Result;
use jiff::SignedDuration;
use skep_query::time_parse;
use skep_store::backends::local::ConsistencyCheck;

use crate::{
    exit_status::CommandStatus,
    ingest::{IngestReport, find_inputs, ingest_and_report},
    target::StoreTarget,
};

/// Ingest scanner output, and return once the tables reflect all of it
///
/// Input may be plain, gzip or zstd, whatever its file name. Order and duplicates do not matter. A line that is not a
/// record is quarantined, the other lines land, and the exit status is 2.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep ingest scans/
  skep ingest monday.ndjson tuesday.ndjson.gz
  bumblebee scan --profile project --root ~/dev 2>&1 | skep ingest -")]
pub struct IngestArgs {
    /// Files, directories, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// How long to wait for a stack's results, once everything is uploaded
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = time_parse::parse_duration)]
    wait: SignedDuration,
}

impl IngestArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<CommandStatus> {
        let store_directory = match target {
            StoreTarget::Directory(directory) => Some(directory.as_path()),
            StoreTarget::Stack(_) => None,
        };
        let mut report = IngestReport::default();
        let inputs = find_inputs(&self.paths, store_directory, &mut report);
        if inputs.is_empty() {
            return Ok(report.print(""));
        }
        let session = target.open_or_create(ConsistencyCheck::FirstOpen).await?;
        ingest_and_report(&session, inputs, self.wait.unsigned_abs(), report).await
    }
}
