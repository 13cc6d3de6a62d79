//! `skep runs`: lists runs and their outcomes.

use anyhow::Result;
use futures::{TryStreamExt, future::ready};
use skep_query::QueryService;
use skep_shared::Outcome;
use strum::VariantArray;

use crate::{
    options::{StreamFilterArgs, create_enum_parser, matches_filter_values},
    output::OutputArgs,
};

/// List the scans that have sent a summary, with their outcomes and what they changed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep runs --endpoint laptop-7
  skep runs --outcome timed_out,waiting
  skep runs --unfinished")]
pub struct RunsArgs {
    #[command(flatten)]
    stream_filter: StreamFilterArgs,

    /// Only runs with these outcomes
    #[arg(long, alias = "state", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = create_enum_parser(Outcome::VARIANTS.iter().filter(|&&outcome| outcome != Outcome::Unfinished)))]
    outcome: Vec<Outcome>,

    /// Instead, list the runs that are waiting for records or never sent a summary, and what each is missing
    #[arg(long, conflicts_with = "outcome")]
    unfinished: bool,

    #[command(flatten)]
    output: OutputArgs,
}

impl RunsArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        let filter = self.stream_filter.resolve_filter(query).await?;
        if self.unfinished {
            return self.output.print_rows(query.list_unfinished_runs(&filter).await?);
        }
        let rows =
            query.list_runs(&filter).try_filter(|row| ready(matches_filter_values(&self.outcome, &row.item.outcome)));
        self.output.print_row_stream(rows).await
    }
}
