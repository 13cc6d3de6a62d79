//! `skep watch`: manages watched lists and their feeds.

use anyhow::Result;
use skep_feed::FeedUpdateMode;
use skep_output::{
    columns,
    columns::{Column, Tabular, format_list_cell},
    parsed_list::ParsedListRow,
};
use skep_query::{QueryService, SourceSummary, WatchlistSummary};
use skep_shared::Time;
use skep_store::backends::local::ConsistencyCheck;

use crate::{
    exit_status::CommandStatus,
    feed_updates::{add_to_watchlist, update_feeds},
    options::{ListPathArgs, TtlArgs},
    output::{OutputArgs, ShrinkPolicy, TerminalRow, print_list_summary, print_status, terminal_columns},
    session::Session,
    target::StoreTarget,
};

/// Store lists or follow feeds, and be alerted when a machine has one of their packages
///
/// New entries of a list are matched against all history, and every later run is matched when it is evaluated. The
/// scanner's own findings raise alerts too. `skep alerts` configures where they go.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep watch add osv osv
  skep watch add worm bad-packages.csv https://vendor.example/worm.csv
  skep watch show worm")]
pub struct WatchArgs {
    #[command(subcommand)]
    command: WatchCommand,
}

#[derive(clap::Subcommand)]
enum WatchCommand {
    /// Add sources to a watched list, creating it if necessary
    ///
    /// The LIST osv is OSV's feed of malicious packages, or the mirror in SKEP_OSV_URL. That feed and any URL are
    /// followed.
    Add {
        name: String,
        #[command(flatten)]
        lists: ListPathArgs,

        /// Remove the list's other sources
        #[arg(long)]
        replace: bool,
    },
    /// Update every feed once, as `skep serve` and a stack do automatically; the exit status is 4 if one failed
    Update {
        /// Download everything again
        #[arg(long)]
        full: bool,

        /// Download everything again, and drop the entries that are missing from it, however many there are
        #[arg(long)]
        accept_losses: bool,

        #[command(flatten)]
        ttls: TtlArgs,
    },
    /// List the watched lists
    List {
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Show the sources and the entries of a watched list
    Show {
        name: String,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Stop watching a list
    Remove { name: String },
}

struct WatchlistRow {
    summary: WatchlistSummary,
}

impl WatchArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<CommandStatus> {
        match self.command {
            WatchCommand::Add { name, lists, replace } => {
                let (mut request, feed_urls) = lists.build_add_watch_request()?;
                request.replaces_sources = replace;
                let add_sources = async |session: &Session| {
                    lists.resolve_ecosystem(Some(&session.query_service)).await?;
                    add_to_watchlist(session, &name, request, &feed_urls).await
                };
                return target
                    .open_or_create(ConsistencyCheck::Required)
                    .await?
                    .run_and_flush_alerts(add_sources)
                    .await;
            }
            WatchCommand::Update { full, accept_losses, ttls } => {
                let mode = if accept_losses {
                    FeedUpdateMode::AcceptLosses
                } else if full {
                    FeedUpdateMode::Full
                } else {
                    FeedUpdateMode::Manual
                };
                let session = target.open(ConsistencyCheck::Cached).await?;
                return session
                    .run_and_flush_alerts(async |session| update_feeds(session, mode, ttls.to_ttls()).await)
                    .await;
            }
            WatchCommand::Remove { name } => {
                let session = target.open(ConsistencyCheck::Cached).await?;
                session.create_action_service().await?.remove_watchlist(&name).await?;
                print_status!("It is no longer watched.");
            }
            WatchCommand::List { output } => {
                let query = target.open_without_reconciliation().await?.query_service;
                output.print_rows(
                    query.list_watchlist_summaries().await?.into_iter().map(|summary| WatchlistRow { summary }),
                )?;
            }
            WatchCommand::Show { name, output } => {
                show_watchlist(&target.open_without_reconciliation().await?.query_service, name, &output).await?;
            }
        }
        Ok(CommandStatus::Success)
    }
}

async fn show_watchlist(query: &QueryService, name: String, output: &OutputArgs) -> Result<()> {
    let mut list = query.load_advisory_list(&name).await?;
    list.load_indexed_entries(None).map_err(skep_store::Error::from_index_error)?;
    print_list_summary(&list, &format!("the watched list {name}"));
    let watchlist = query.load_watchlist(&name).await?;
    for source in &query.load_watchlist_summary(name, watchlist).await?.sources {
        print_status!("  {}", format_source(source));
    }
    output.print_rows_without_empty_notice(ParsedListRow::from_list(&list))
}

fn format_source(SourceSummary { source, feed_state }: &SourceSummary) -> String {
    let Some(state) = feed_state else { return format!("files with {source}") };
    let mut text = format!("the feed {source}");
    for (ecosystem, segment_keys) in &state.current_version {
        if !ecosystem.is_empty() && !segment_keys.is_empty() {
            text += &format!(", {ecosystem}");
        }
    }
    text += &format!("; last good update: {}", state.last_success_at.map_or("never".into(), Time::format_to_minute));
    if let Some(error) = &state.last_error {
        text += &format!("; since then, {error}");
    }
    text
}

impl WatchlistRow {
    fn format_sources(&self) -> Vec<String> {
        self.summary.sources.iter().map(format_source).collect()
    }
}

impl Tabular for WatchlistRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "name": &*row.summary.name,
            "entries": row.summary.entry_count,
            "updated_at": row.summary.updated_at,
            "updated_by": &*row.summary.updated_by,
            "sources": format_list_cell(&row.format_sources()),
            "failures": format_list_cell(&row.summary.failures),
        )
    }
}

impl TerminalRow for WatchlistRow {
    terminal_columns! { row =>
        "NAME", ShrinkPolicy::Keep, row.summary.name;
        "PACKAGES", ShrinkPolicy::Keep, row.summary.entry_count;
        "UPDATED", ShrinkPolicy::DateOnly, row.summary.updated_at.format_to_minute();
        "BY", ShrinkPolicy::TruncateTo(12), row.summary.updated_by;
    }

    fn format_detail_lines(&self) -> Vec<String> {
        self.format_sources()
    }
}
