//! `skep findings`: lists the matches that the scanner reported against its own catalog.

use anyhow::Result;
use futures::{TryStreamExt, future::ready};
use skep_query::QueryService;
use skep_shared::State;
use strum::VariantArray;

use crate::{
    options::{PackageFilterArgs, StreamFilterArgs, create_enum_parser, matches_filter_values},
    output::OutputArgs,
};

/// List the scanner's own catalog matches, and whether each is still present
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep findings --state present,sighted
  skep findings --catalog-id EXAMPLE-0001 --format json")]
pub struct FindingsArgs {
    #[command(flatten)]
    stream_filter: StreamFilterArgs,
    #[command(flatten)]
    package_filter: PackageFilterArgs,

    /// Only findings of this catalog entry
    #[arg(long, value_name = "ID")]
    catalog_id: Option<String>,

    /// Only findings in these states
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = create_enum_parser(State::VARIANTS))]
    state: Vec<State>,

    #[command(flatten)]
    output: OutputArgs,
}

impl FindingsArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        let filter = self.stream_filter.resolve_filter_with_package(&self.package_filter, query).await?;
        let rows = query
            .list_findings(&filter, self.catalog_id.as_deref())
            .try_filter(|row| ready(matches_filter_values(&self.state, &row.item.state)));
        self.output.print_row_stream(rows).await
    }
}
