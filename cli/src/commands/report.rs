//! `skep report`: writes an incident report, or a notice for each owner.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use skep_output::{
    export::write_json,
    report::{OwnerNotice, build_document, build_json, build_owner_notices},
};
use skep_query::QueryService;
use skep_shared::text::format_count;

use crate::{
    options::ExposureQueryArgs,
    output::{create_buffered_stdout, print_exposure_summary, print_status},
};

/// Write an incident's report as one document, or a notice for each person
///
/// It has the result of `exposure`, with counts, owners, a timeline, every path, the decisions, and its limitations.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep report --watch worm --format html > worm.html
  skep report bad-packages.csv --during 2026-09-08..2026-09-09 --team Payments
  skep report --watch worm --by-owner notices")]
pub struct ReportArgs {
    #[command(flatten)]
    query_args: ExposureQueryArgs,

    /// HTML is self-contained, prints well and has a chart
    #[arg(long, default_value = "markdown", ignore_case = true)]
    format: ReportFormat,

    /// Instead of the report, write a plain-text notice for each person into this directory, which must be new or empty
    #[arg(long, value_name = "DIR", conflicts_with = "format")]
    by_owner: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportFormat {
    Html,
    #[value(alias = "md")]
    Markdown,
    Json,
}

impl ReportArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        let ExposureQueryArgs { lists, fleet_filter, .. } = &self.query_args;
        let subject = match fleet_filter.format_description() {
            Some(machines) => format!("{}, for {machines}", lists.format_names()),
            None => lists.format_names(),
        };
        let exposure_query = self.query_args.build_query(query).await?;
        let report = query.build_incident_report(subject, &lists.watch, exposure_query).await?;
        print_exposure_summary(&report.result);
        if let Some(output_directory) = &self.by_owner {
            return write_notices(output_directory, &build_owner_notices(&report));
        }
        let mut stdout = create_buffered_stdout();
        match self.format {
            ReportFormat::Html => stdout.write_all(skep_server::report_file(&build_document(&report))?.as_bytes())?,
            ReportFormat::Markdown => stdout.write_all(build_document(&report).to_markdown().as_bytes())?,
            ReportFormat::Json => {
                write_json(&mut stdout, &build_json(&report))?;
                writeln!(stdout)?;
            }
        }
        Ok(stdout.flush()?)
    }
}

/// Writes each of `notices` to a new file in `directory`, readable only by the current user.
fn write_notices(directory: &Path, notices: &[OwnerNotice]) -> Result<()> {
    // The error is converted to text, because an `io::Error` would get the exit status of a store failure.
    let to_input_error = |error: std::io::Error| anyhow!("{}: {error}", directory.display());
    fs::DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(to_input_error)?;
    let is_empty = fs::read_dir(directory).map_err(to_input_error)?.next().is_none();
    ensure!(is_empty, "{} is not empty, and old notices could be taken for new ones", directory.display());
    for notice in notices {
        let path = directory.join(notice.file_name());
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).map_err(to_input_error)?;
        file.write_all(notice.text.as_bytes()).map_err(to_input_error)?;
    }
    print_status!("Wrote {} in {}.", format_count(notices.len(), "notice"), directory.display());
    Ok(())
}
