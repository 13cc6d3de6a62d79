//! `skep endpoints`: lists the coverage of each machine, with a row for each stream.

use std::time::Duration;

use anyhow::Result;
use skep_query::{CoverageStatus, QueryService};
use skep_shared::tables::Freshness;
use strum::VariantArray;

use crate::{
    options::{StreamFilterArgs, TtlArgs, create_enum_parser, matches_filter_values},
    output::{OutputArgs, print_health_issues},
};

/// Report whether each machine is covered, and when each of its streams last had a complete scan
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep endpoints
  skep endpoints --standing never_seen,stale,doubtful
  skep endpoints --state stale --baseline-ttl 3d")]
pub struct EndpointsArgs {
    #[command(flatten)]
    stream_filter: StreamFilterArgs,

    /// Only streams in these states
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = create_enum_parser(Freshness::VARIANTS))]
    state: Vec<Freshness>,

    /// Only the streams of machines with these coverage statuses
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = create_enum_parser(CoverageStatus::VARIANTS))]
    standing: Vec<CoverageStatus>,

    #[command(flatten)]
    ttls: TtlArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl EndpointsArgs {
    pub async fn run(self, query: &QueryService) -> Result<()> {
        let filter = self.stream_filter.resolve_filter(query).await?;
        let health_issues = query.list_health_issues(Duration::ZERO).await?;
        let mut rows = query.list_endpoint_rows(&filter, &self.ttls.to_requirements()).await?;
        rows.retain(|row| {
            matches_filter_values(&self.state, &row.freshness())
                && matches_filter_values(&self.standing, &row.coverage().coverage_status)
        });
        self.output.print_rows(rows)?;
        print_health_issues(&health_issues);
        Ok(())
    }
}
