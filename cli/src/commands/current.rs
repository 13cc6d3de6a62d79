//! `skep current`: lists current state, or the state at a past time.

use anyhow::Result;
use skep_query::{QueryService, time_parse};
use skep_shared::Time;

use crate::{
    options::{PackageFilterArgs, StreamFilterArgs},
    output::OutputArgs,
};

/// List what is installed now: the packages of each stream's newest promoted run
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep current --endpoint laptop-7
  skep current --ecosystem pypi --format csv > python.csv
  skep current --endpoint laptop-7 --as-of '2027-01-02 15:00'")]
pub struct CurrentArgs {
    #[command(flatten)]
    stream_filter: StreamFilterArgs,
    #[command(flatten)]
    package_filter: PackageFilterArgs,

    /// List the packages at this time instead: 2027-01-02 (its start, in UTC), RFC 3339, or '3 days ago'
    #[arg(long, value_name = "TIME", value_parser = time_parse::parse_as_of_time)]
    as_of: Option<Time>,

    #[command(flatten)]
    output: OutputArgs,
}

impl CurrentArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        let filter = self.stream_filter.resolve_filter_with_package(&self.package_filter, query).await?;
        match self.as_of {
            None => self.output.print_row_stream(query.list_current_records(&filter)).await,
            Some(time) => self.output.print_row_stream(query.list_history_as_of(&filter, time)).await,
        }
    }
}
