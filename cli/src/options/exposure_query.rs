//! The options that define an exposure query, for `exposure` and `report`.

use std::ops::RangeInclusive;

use anyhow::Result;
use skep_query::{CoverageRequirements, ExposureQuery, QueryService, time_parse};
use skep_shared::Time;

use super::{coverage::TtlArgs, filters::FleetFilterArgs, lists::ListSelectionArgs};

#[derive(clap::Args)]
pub struct ExposureQueryArgs {
    #[command(flatten)]
    pub lists: ListSelectionArgs,
    #[command(flatten)]
    pub fleet_filter: FleetFilterArgs,

    /// Show whether each row was seen in this window, and count a machine as covered only if it scanned before and
    /// after it
    #[arg(long, value_name = "FROM..TO", value_parser = time_parse::parse_window)]
    during: Option<RangeInclusive<Time>>,

    /// Count a machine as covered only if it has a complete scan since this time
    #[arg(long, value_name = "TIME", value_parser = time_parse::parse_time)]
    since: Option<Time>,

    #[command(flatten)]
    ttls: TtlArgs,
}

impl ExposureQueryArgs {
    pub async fn build_query(&self, query: &QueryService) -> Result<ExposureQuery> {
        let requirements =
            CoverageRequirements { since: self.since, window: self.during.clone(), ..self.ttls.to_requirements() };
        let list = self.lists.load_merged_list(Some(query)).await?;
        let filter = self.fleet_filter.resolve_filter(query).await?;
        Ok(ExposureQuery { filter, ..ExposureQuery::new(list, requirements) })
    }
}
