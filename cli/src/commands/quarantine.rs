//! `skep quarantine`: lists or replays the lines that failed validation.

use anyhow::Result;

use crate::{
    exit_status::CommandStatus, output::OutputArgs, quarantine_replay::replay_quarantined_lines, session::Session,
};

/// List the lines that were not valid records, or retry them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep quarantine list
  skep quarantine list --format ndjson | jq -r .text > to-repair.ndjson
  skep quarantine replay")]
pub struct QuarantineArgs {
    #[command(subcommand)]
    command: QuarantineCommand,
}

#[derive(clap::Subcommand)]
enum QuarantineCommand {
    /// List each line, with its source and its error
    List {
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Land the lines that this version of skep can read, and leave the rest
    Replay,
}

impl QuarantineArgs {
    pub async fn run(self, session: &Session) -> Result<CommandStatus> {
        match self.command {
            QuarantineCommand::List { output } => {
                output.print_row_stream(session.query_service.scan_unreplayed_lines().await?).await?;
                Ok(CommandStatus::Success)
            }
            QuarantineCommand::Replay => replay_quarantined_lines(session).await,
        }
    }
}
