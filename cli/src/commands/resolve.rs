//! `skep resolve`: resolves open rows whose packages are no longer present.

use anyhow::{Result, bail};
use itertools::Itertools;
use skep_actions::ResolveResult;
use skep_shared::{State, text::format_count};

use crate::{
    options::{FleetFilterArgs, ListSelectionArgs},
    output::print_status,
    session::Session,
};

/// Mark rows that are no longer present as resolved
///
/// Of the rows that `exposure` shows for the same lists, it resolves those that are removed. With --endpoint it also
/// resolves that machine's sighted and unconfirmed rows, but never one that is present. With --endpoint and no list, it
/// uses every watched list and the scanner's findings. Later evidence reopens a row; of a cache entry, only a later
/// download does.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep resolve --watch worm --endpoint laptop-7 --why 'reimaged, tokens rotated'
  skep resolve bad-packages.csv --why 'INC-142 closed'")]
pub struct ResolveArgs {
    #[command(flatten)]
    lists: ListSelectionArgs,
    #[command(flatten)]
    fleet_filter: FleetFilterArgs,

    /// What was done, for the decision log
    #[arg(long, value_name = "TEXT")]
    why: String,
}

impl ResolveArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let query = &session.query_service;
        let actions = session.create_action_service().await?;
        let filter = self.fleet_filter.resolve_filter_strict(query).await?;
        let is_endpoint_named = self.fleet_filter.is_single_endpoint();
        let list = if self.lists.is_empty() && is_endpoint_named {
            query.load_all_watchlists_and_findings(&filter).await?
        } else {
            self.lists.load_merged_list(Some(query)).await?
        };
        if self.lists.is_empty() && !list.has_entries() && list.unparsed_texts.is_empty() {
            print_status!("There is nothing to resolve.");
            return Ok(());
        }
        report_resolve_result(actions.resolve_exposures(list, filter, is_endpoint_named, &self.why).await?)
    }
}

/// Prints `result`. Fails if there were open rows and none could be resolved.
fn report_resolve_result(result: ResolveResult) -> Result<()> {
    let ResolveResult { decision_number, resolved_rows, unresolved_rows } = result;
    for row in &unresolved_rows {
        let package = format!("{}@{} on {}", row.qualified_package().name, row.matched_version(), row.endpoint_id);
        match row.state {
            State::Present => print_status!("Still present, so not resolved: {package}"),
            state => print_status!("Only {state}, so not resolved without --endpoint: {package}"),
        }
    }
    match decision_number {
        Some(number) => print_status!(
            "Resolved {} on {}, as decision {number}.",
            format_count(resolved_rows.len(), "package version"),
            format_count(resolved_rows.iter().map(|row| &row.endpoint_id).unique().count(), "machine")
        ),
        None if unresolved_rows.is_empty() => print_status!("There is nothing to resolve."),
        None => bail!("nothing was resolved"),
    }
    Ok(())
}
