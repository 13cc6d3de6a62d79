//! `skep exposure`: runs an exposure query. The exit status is the verdict, whichever rows are printed.

use anyhow::Result;
use skep_output::{
    messages::{format_annotations, format_warnings},
    parsed_list::ParsedListRow,
};
use skep_query::{QueryService, Verdict};
use skep_shared::State;
use strum::VariantArray;

use crate::{
    exit_status::CommandStatus,
    options::{ExposureQueryArgs, create_enum_parser, matches_filter_values},
    output::{OutputArgs, print_exposure_summary, print_status, print_uncovered_endpoints},
};

/// Show which machines have or had any package of some advisory lists, and which are not covered
///
/// A list may be a scanner catalog, OSV (also zipped), JSON lines, a CSV, TSV or Markdown table, or text pasted from a
/// post. Text that cannot be parsed is searched for the package names that machines have. The exit status is 1 if any
/// row is open, else 4 if part of the list is not accounted for, a machine is not covered or the store is not up to
/// date, else 0.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep exposure bad-packages.csv
  pbpaste | skep exposure - --ecosystem npm
  skep exposure --watch worm --during 2026-09-08..2026-09-09 --since '6 hours ago'")]
pub struct ExposureArgs {
    #[command(flatten)]
    query_args: ExposureQueryArgs,

    /// Show only rows in these states; the summary and the exit status still count all rows
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = create_enum_parser(State::VARIANTS))]
    state: Vec<State>,

    /// List the machines that are not covered, instead of the rows
    #[arg(long, conflicts_with_all = ["state", "entries"])]
    unvouched: bool,

    /// List how the lists were parsed, entry by entry, instead of the rows
    #[arg(long, conflicts_with = "state")]
    entries: bool,

    #[command(flatten)]
    output: OutputArgs,
}

impl ExposureArgs {
    pub async fn run(self, query: &QueryService) -> Result<CommandStatus> {
        let result = query.run_exposure_query(self.query_args.build_query(query).await?).await?;
        let status = match result.verdict() {
            Verdict::Exposed => CommandStatus::MatchFound,
            Verdict::NotKnown => CommandStatus::Inconclusive,
            Verdict::Clear => CommandStatus::Success,
        };

        print_exposure_summary(&result);
        let annotations = query.load_incident_annotations(&self.query_args.lists.watch, &result).await?;
        let footer_lines = [format_warnings(&result), format_annotations(&annotations)].concat();
        let uncovered_endpoints = result.coverage.map(|coverage| coverage.uncovered_endpoints).unwrap_or_default();
        let output_result = if self.unvouched {
            self.output.print_rows_without_empty_notice(uncovered_endpoints)
        } else if self.entries {
            let mut list = result.matcher.into_list();
            list.load_indexed_entries(None).map_err(skep_store::Error::from_index_error)?;
            self.output.print_rows_without_empty_notice(ParsedListRow::from_list(&list))
        } else {
            let rows = result.matches.rows.into_iter().filter(|row| matches_filter_values(&self.state, &row.state));
            let output_result = self.output.print_rows_without_empty_notice(rows);
            print_uncovered_endpoints(&uncovered_endpoints, "--unvouched");
            output_result
        };
        for line in footer_lines {
            print_status!("{line}");
        }
        Ok(status.combine_with_output(output_result))
    }
}
