//! `skep raw`: lists records as they were ingested.

use anyhow::Result;
use futures::{TryStreamExt, future::ready};
use skep_query::QueryService;

use crate::{
    options::{PackageFilterArgs, StreamFilterArgs, matches_filter_values},
    output::OutputArgs,
};

/// List the records as they arrived, without duplicates
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep raw --endpoint laptop-7 --name chalk
  skep raw --type diagnostic --format ndjson | jq -r .payload")]
pub struct RawArgs {
    #[command(flatten)]
    stream_filter: StreamFilterArgs,
    #[command(flatten)]
    package_filter: PackageFilterArgs,

    /// Only records of this run
    #[arg(long, value_name = "RUN_ID")]
    run: Option<String>,

    /// Only records of these types, such as package, finding, scan_summary or diagnostic
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<String>,

    #[command(flatten)]
    output: OutputArgs,
}

impl RawArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        let filter = self.stream_filter.resolve_filter_with_package(&self.package_filter, query).await?;
        let record_types: Vec<&str> = self.types.iter().map(String::as_str).collect();
        let lines = query
            .list_raw_lines(&filter, self.run.as_deref())
            .try_filter(|line| ready(matches_filter_values(&record_types, &line.record.record_type())));
        self.output.print_row_stream(lines).await
    }
}
