//! `skep history`: lists the intervals during which each package was at each location.

use anyhow::Result;
use futures::{TryStreamExt, future::ready};
use skep_query::QueryService;

use crate::{
    options::{PackageFilterArgs, StreamFilterArgs},
    output::OutputArgs,
};

/// List when each package was where: a row for each contiguous range of promoted runs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep history --name chalk
  skep history --endpoint laptop-7 --state ended")]
pub struct HistoryArgs {
    #[command(flatten)]
    stream_filter: StreamFilterArgs,
    #[command(flatten)]
    package_filter: PackageFilterArgs,

    /// Only the rows that are part of current state, or only those that have ended
    #[arg(long, ignore_case = true)]
    state: Option<HistoryStateFilter>,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum HistoryStateFilter {
    Present,
    Ended,
}

impl HistoryArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        let filter = self.stream_filter.resolve_filter_with_package(&self.package_filter, query).await?;
        let rows = query.list_history(&filter).try_filter(|row| {
            ready(match self.state {
                None => true,
                Some(HistoryStateFilter::Present) => row.item.is_present == Some(true),
                Some(HistoryStateFilter::Ended) => row.item.ended_at.is_some(),
            })
        });
        self.output.print_row_stream(rows).await
    }
}
