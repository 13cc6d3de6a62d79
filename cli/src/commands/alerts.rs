//! `skep alerts`: lists alerts, and manages their destinations. It never prints more of a webhook's URL than the host.

use anyhow::Result;
use skep_actions::AddWebhookRequest;
use skep_output::{
    columns,
    columns::{Column, Tabular, format_list_cell},
};
use skep_query::time_parse;
use skep_shared::{Time, decision::redact_url, text::format_count};
use skep_store::{
    backends::local::ConsistencyCheck,
    model::alerts::{AlertDestination, MessageFormat, OutboxEntry},
};

use crate::{
    output::{OutputArgs, ShrinkPolicy, TerminalRow, print_status, terminal_columns},
    session::Session,
    target::StoreTarget,
};

/// List sent and unsent alerts, or configure where alerts go
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "\
Examples:
  skep alerts add chat https://hooks.slack.com/services/...
  skep alerts add siem https://siem.example/skep --json
  skep alerts --since '30 days ago'"
)]
pub struct AlertsArgs {
    #[command(subcommand)]
    command: Option<AlertsCommand>,

    /// List sent alerts only if they were raised since this time
    #[arg(long, value_name = "TIME", value_parser = time_parse::parse_time, default_value = "7 days ago")]
    since: Time,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Subcommand)]
enum AlertsCommand {
    /// Add a webhook, replacing any with that name, and send it a test message
    Add {
        name: String,
        url: String,

        /// Send every event as JSON, for a program, instead of Slack-compatible text
        #[arg(long)]
        json: bool,
    },
    /// Remove a webhook; alerts that are waiting for it are not sent to it
    Remove { name: String },
    /// List where alerts go
    Destinations {
        #[command(flatten)]
        output: OutputArgs,
    },
    /// The background process that a command starts to deliver the outbox
    #[command(hide = true)]
    Deliver,
}

struct AlertRow {
    entry: OutboxEntry,
}

struct DestinationRow {
    destination: AlertDestination,
}

impl AlertsArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<()> {
        match self.command {
            None => {
                let entries = target.open_without_reconciliation().await?.query_service.list_alerts(self.since).await?;
                self.output.print_rows(entries.into_iter().map(|entry| AlertRow { entry }))
            }
            Some(AlertsCommand::Add { name, url, json }) => {
                let format = if json { MessageFormat::Json } else { MessageFormat::Text };
                let request = AddWebhookRequest { name, url, format };
                let session = target.open_or_create(ConsistencyCheck::FirstOpen).await?;
                session.run_and_flush_alerts(async |session| add_webhook(session, request).await).await
            }
            Some(AlertsCommand::Remove { name }) => {
                let session = target.open_without_reconciliation().await?;
                session.run_and_flush_alerts(async |session| remove_webhook(session, &name).await).await
            }
            Some(AlertsCommand::Destinations { output }) => {
                let destinations =
                    target.open_without_reconciliation().await?.query_service.list_alert_destinations().await?;
                output.print_rows(destinations.into_iter().map(|destination| DestinationRow { destination }))
            }
            Some(AlertsCommand::Deliver) => target.open_without_reconciliation().await?.run_background_delivery().await,
        }
    }
}

async fn add_webhook(session: &Session, request: AddWebhookRequest) -> Result<()> {
    session.create_destination_service()?.add_webhook(request).await?;
    print_status!("The webhook accepted a test message.");
    Ok(())
}

async fn remove_webhook(session: &Session, name: &str) -> Result<()> {
    let result = session.create_destination_service()?.remove_webhook(name).await?;
    print_status!("Alerts no longer go to {name}.");
    if result.undelivered_alert_count > 0 {
        print_status!(
            "It never received {}, which `skep alerts` lists.",
            format_count(result.undelivered_alert_count, "alert")
        );
    }
    Ok(())
}

impl AlertRow {
    fn state(&self) -> &'static str {
        match &self.entry {
            OutboxEntry { sent_at: Some(_), delivered_messages, .. } if delivered_messages.is_empty() => {
                "no_destination"
            }
            OutboxEntry { sent_at: Some(_), .. } => "sent",
            OutboxEntry { failure_count: 1.., .. } => "stuck",
            OutboxEntry { is_held_for_digest: true, .. } => "gathering",
            _ => "waiting",
        }
    }

    fn delivered_destinations(&self) -> Vec<&String> {
        self.entry.delivered_messages.keys().collect()
    }

    /// The last delivery error. Empty once the alert has been sent.
    fn failure_cause(&self) -> &str {
        if self.entry.sent_at.is_none() { &self.entry.last_error } else { "" }
    }
}

impl Tabular for AlertRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "id": &*row.entry.alert.id,
            "kind": row.entry.alert.kind.into_str(),
            "raised_at": row.entry.queued_at,
            "state": row.state(),
            "sent_at": row.entry.sent_at,
            "sent_to": format_list_cell(&row.delivered_destinations()),
            "failures": u64::from(row.entry.failure_count),
            "cause": row.failure_cause(),
            "headline": &*row.entry.alert.headline,
            "lines": format_list_cell(&row.entry.alert.lines),
            "events": row.entry.alert.events.len() as u64,
        )
    }
}

impl TerminalRow for AlertRow {
    terminal_columns! { row =>
        "RAISED", ShrinkPolicy::DateOnly, row.entry.queued_at.format_to_minute();
        "STATE", ShrinkPolicy::Keep, row.state();
        "SENT TO", ShrinkPolicy::Drop, itertools::join(row.delivered_destinations(), ",");
        "ALERT", ShrinkPolicy::TruncateTo(30), row.entry.alert.headline;
    }

    fn format_detail_lines(&self) -> Vec<String> {
        let cause = self.failure_cause();
        if cause.is_empty() { Vec::new() } else { vec![cause.into()] }
    }
}

impl DestinationRow {
    /// The host of the URL. The rest of a webhook's URL is a secret.
    fn host(&self) -> String {
        redact_url(&self.destination.url).split('/').nth(2).unwrap_or_default().into()
    }
}

impl Tabular for DestinationRow {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "name": &*row.destination.name,
            "style": row.destination.format.into_str(),
            "host": row.host(),
        )
    }
}

impl TerminalRow for DestinationRow {
    terminal_columns! { row =>
        "NAME", ShrinkPolicy::Keep, row.destination.name;
        "STYLE", ShrinkPolicy::Keep, row.destination.format.into_str();
        "HOST", ShrinkPolicy::TruncateTo(12), row.host();
    }
}
