//! `skep close`: records that an incident is over.

use anyhow::Result;
use skep_actions::{CloseIncidentRequest, CloseIncidentResult};
use skep_query::{CoverageRequirements, time_parse};
use skep_shared::{
    Time,
    text::{format_abbreviated_list, format_count},
};

use crate::{options::TtlArgs, output::print_status, session::Session};

/// Record that an incident is over
///
/// No row may be open, and every machine must be covered or be named with --except. Those machines stay not covered in
/// every result, and the report says that the incident was closed without them. The list is still watched, and a new
/// row reopens the incident.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  skep close --watch worm --since 2026-09-10 --except laptop-7 --why 'all reimaged; Ana is on leave until March'")]
pub struct CloseArgs {
    /// The watched list
    #[arg(long, value_name = "NAME")]
    watch: String,

    /// Close without these machines although they are not covered, for example because their owners are on leave
    #[arg(long, value_name = "MACHINE", num_args = 1.., value_delimiter = ',')]
    except: Vec<String>,

    /// Count a machine as covered only if it has a complete scan since this time
    #[arg(long, value_name = "TIME", value_parser = time_parse::parse_time)]
    since: Option<Time>,

    /// How the incident ended, for the decision log
    #[arg(long, value_name = "TEXT")]
    why: String,

    #[command(flatten)]
    ttls: TtlArgs,
}

impl CloseArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let request = CloseIncidentRequest {
            watchlist_name: self.watch.clone(),
            requirements: CoverageRequirements { since: self.since, ..self.ttls.to_requirements() },
            exempt_endpoint_ids: session.query_service.resolve_endpoint_ids(&self.except).await?,
            reason: self.why,
        };
        let CloseIncidentResult { decision_number, uncovered_endpoint_ids, covered_exempt_endpoint_ids } =
            session.create_action_service().await?.close_incident(request).await?;

        print_status!("Closed {}, as decision {decision_number}. It is still watched.", self.watch);
        if !covered_exempt_endpoint_ids.is_empty() {
            print_status!(
                "These are covered, and needed no exception: {}.",
                format_abbreviated_list(20, covered_exempt_endpoint_ids)
            );
        }
        if !uncovered_endpoint_ids.is_empty() {
            print_status!(
                "Nothing is known of {}: {}. A scan that finds the package there raises an alert.",
                format_count(uncovered_endpoint_ids.len(), "machine"),
                format_abbreviated_list(20, &uncovered_endpoint_ids)
            );
        }
        Ok(())
    }
}
