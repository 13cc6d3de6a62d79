//! Opens the store with the consistency check that each command needs, and runs the command.
//!
//! A command that receives the [`StoreTarget`](crate::target::StoreTarget) opens the store itself, because the check
//! depends on its subcommand or because it validates its input first.

use anyhow::Result;
use clap::CommandFactory;
use skep_store::backends::local::ConsistencyCheck::{Cached, Required};

use crate::{
    args::{Cli, Command},
    exit_status::CommandStatus,
};

pub async fn run_command(Cli { command, target }: Cli) -> Result<CommandStatus> {
    let resolve_target = async || target.resolve_target().await;
    let open_session = async |check| resolve_target().await?.open(check).await;
    let open_query_service = async |check| open_session(check).await.map(|session| session.query_service);
    match command {
        // Commands that choose their own exit status.
        Command::Scan(args) => return args.run(&resolve_target().await?).await,
        Command::Ingest(args) => return args.run(&resolve_target().await?).await,
        Command::Verify(args) => return args.run(&resolve_target().await?).await,
        Command::Watch(args) => return args.run(&resolve_target().await?).await,
        Command::Exposure(args) => return args.run(&open_query_service(Required).await?).await,
        Command::Quarantine(args) => return args.run(&open_session(Cached).await?).await,

        // Commands that open the store themselves, or need none.
        Command::Alerts(args) => args.run(&resolve_target().await?).await?,
        Command::Decisions(args) => args.run(&resolve_target().await?).await?,
        Command::Devices(args) => args.run(&resolve_target().await?).await?,
        Command::Enroll(args) => args.run(&resolve_target().await?).await?,
        Command::Erase(args) => args.run(&resolve_target().await?).await?,
        Command::Rebuild(args) => args.run(&resolve_target().await?).await?,
        Command::Serve(args) => args.run(&resolve_target().await?).await?,
        Command::Catalog(args) => args.run(&target).await?,
        Command::Demo(args) => args.run(&target).await?,
        Command::Completions(args) => args.run(Cli::command())?,

        // Queries.
        Command::Changes(args) => args.run(&open_query_service(Cached).await?).await?,
        Command::Current(args) => args.run(&open_query_service(Cached).await?).await?,
        Command::Endpoints(args) => args.run(&open_query_service(Cached).await?).await?,
        Command::Findings(args) => args.run(&open_query_service(Cached).await?).await?,
        Command::History(args) => args.run(&open_query_service(Cached).await?).await?,
        Command::Packages(args) => args.run(&open_query_service(Cached).await?).await?,
        Command::Raw(args) => args.run(&open_query_service(Cached).await?).await?,
        Command::Runs(args) => args.run(&open_query_service(Cached).await?).await?,
        Command::Who(args) => args.run(&open_query_service(Cached).await?).await?,
        Command::Report(args) => args.run(&open_query_service(Required).await?).await?,
        Command::Sbom(args) => args.run(&open_query_service(Required).await?).await?,
        Command::Status(args) => args.run(&open_session(Required).await?).await?,

        // Actions that do not deliver the outbox.
        Command::AcceptPath(args) => args.run(&open_session(Cached).await?).await?,
        Command::Dismiss(args) => args.run(&open_session(Cached).await?).await?,
        Command::Note(args) => args.run(&open_session(Cached).await?).await?,
        Command::Close(args) => args.run(&open_session(Required).await?).await?,
        Command::Rescan(args) => args.run(&open_session(Required).await?).await?,

        // Actions that deliver the outbox afterwards.
        Command::AcceptEmpty(args) => {
            open_session(Cached).await?.run_and_flush_alerts(async |session| args.run(session).await).await?
        }
        Command::Retire(args) => {
            open_session(Cached).await?.run_and_flush_alerts(async |session| args.run(session).await).await?
        }
        Command::Void(args) => {
            open_session(Cached).await?.run_and_flush_alerts(async |session| args.run(session).await).await?
        }
        Command::Allow(args) => {
            open_session(Required).await?.run_and_flush_alerts(async |session| args.run(session).await).await?
        }
        Command::Merge(args) => {
            open_session(Required).await?.run_and_flush_alerts(async |session| args.run(session).await).await?
        }
        Command::Resolve(args) => {
            open_session(Required).await?.run_and_flush_alerts(async |session| args.run(session).await).await?
        }
        Command::Redrive(args) => {
            let session = open_session(Required).await?;
            let result = args.run(&session).await;
            session.send_alerts_in_foreground().await;
            result?
        }

        // A credential can be revoked whatever else is wrong with the store.
        Command::Revoke(args) => args.run(&resolve_target().await?.open_without_reconciliation().await?).await?,
        Command::RotateSecret(args) => args.run(&resolve_target().await?.open_without_reconciliation().await?).await?,
    }
    Ok(CommandStatus::Success)
}
