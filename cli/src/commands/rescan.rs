//! `skep rescan`: asks machines to scan again, or lists those that have not responded.

use anyhow::Result;
use itertools::Itertools;
use skep_actions::RescanResult;
use skep_query::incident::{RescanScope, RescanSelection};
use skep_shared::text::{format_abbreviated_list, format_count};

use crate::{
    options::TtlArgs,
    output::{OutputArgs, print_status},
    session::Session,
};

/// Ask machines to scan again, or list those that have not responded
///
/// The agent polls for a request every 15 minutes. It then scans twice, so that rows that were cleaned up become
/// removed.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").args(["machines", "watch", "all", "waiting"]))]
#[command(group = clap::ArgGroup::new("any").required(true).multiple(true)
    .args(["machines", "watch", "all", "waiting", "team"]))]
#[command(after_help = "\
Examples:
  skep rescan laptop-7 C02XK1ABJG5H
  skep rescan --watch worm
  skep rescan --waiting")]
pub struct RescanArgs {
    /// Ids or host names
    #[arg(value_name = "MACHINE")]
    machines: Vec<String>,

    /// The machines that have an open row of this watched list, and those that are not covered
    #[arg(long, value_name = "NAME")]
    watch: Option<String>,

    /// Every machine
    #[arg(long)]
    all: bool,

    /// Only the machines that are or were in this team, by its full name
    #[arg(long, conflicts_with = "machines")]
    team: Option<String>,

    /// Send no request; list the machines that were asked and have not responded
    #[arg(long)]
    waiting: bool,

    #[command(flatten)]
    ttls: TtlArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl RescanArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let query = &session.query_service;
        let scope = if let Some(name) = self.watch {
            RescanScope::AffectedByWatchlist(name)
        } else if self.machines.is_empty() {
            RescanScope::All
        } else {
            RescanScope::Named(query.resolve_endpoint_ids(&self.machines).await?)
        };
        let selection = RescanSelection { scope, team: self.team, requirements: self.ttls.to_requirements() };
        if self.waiting {
            let endpoints = query.list_pending_rescans(&selection).await?;
            print_status!("Waiting for {}.", format_count(endpoints.len(), "machine"));
            return self.output.print_rows_without_empty_notice(endpoints);
        }
        match session.create_action_service().await?.request_rescan(&selection).await? {
            Some(result) => print_rescan_result(&result),
            None => print_status!("No machine needs to be asked."),
        }
        Ok(())
    }
}

fn print_rescan_result(RescanResult { decision_number, endpoints }: &RescanResult) {
    print_status!("Asked {} to scan again, as decision {decision_number}.", format_count(endpoints.len(), "machine"));
    let ids_without_agent =
        endpoints.iter().filter(|endpoint| !endpoint.has_agent()).map(|endpoint| &endpoint.endpoint_id).collect_vec();
    if !ids_without_agent.is_empty() {
        print_status!(
            "No agent has reported from these, so they may not receive the request: {}.",
            format_abbreviated_list(20, ids_without_agent)
        );
    }
    let revoked_ids =
        endpoints.iter().filter(|endpoint| endpoint.is_revoked).map(|endpoint| &endpoint.endpoint_id).collect_vec();
    if !revoked_ids.is_empty() {
        print_status!(
            "These cannot receive the request, as their credentials are revoked: {}.",
            format_abbreviated_list(20, revoked_ids)
        );
    }
    print_status!("`skep rescan --waiting` lists those that have not answered.");
}
