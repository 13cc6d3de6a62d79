//! The options that set how long a complete scan keeps its stream fresh.

use jiff::SignedDuration;
use skep_query::{CoverageRequirements, time_parse};
use skep_shared::tables::ProfileTtls;

#[derive(clap::Args)]
pub struct TtlArgs {
    /// How long a complete baseline scan keeps its stream fresh [default: 24h]
    #[arg(long, env = "SKEP_BASELINE_TTL", value_name = "DURATION", value_parser = time_parse::parse_duration)]
    baseline_ttl: Option<SignedDuration>,

    /// How long a complete project scan keeps its stream fresh [default: 72h]
    #[arg(long, env = "SKEP_PROJECT_TTL", value_name = "DURATION", value_parser = time_parse::parse_duration)]
    project_ttl: Option<SignedDuration>,
}

impl TtlArgs {
    pub fn to_ttls(&self) -> ProfileTtls {
        let defaults = ProfileTtls::default();
        ProfileTtls {
            baseline: self.baseline_ttl.unwrap_or(defaults.baseline),
            project: self.project_ttl.unwrap_or(defaults.project),
        }
    }

    pub fn to_requirements(&self) -> CoverageRequirements {
        CoverageRequirements::new(self.to_ttls())
    }
}
