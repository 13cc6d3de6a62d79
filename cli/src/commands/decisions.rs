//! `skep decisions`: lists the decision log, undoes a decision, or accepts the loss of one.

use anyhow::Result;
use futures::TryStreamExt;
use skep_output::{
    columns,
    columns::{Column, Tabular},
    messages::describe_action,
};
use skep_query::DecisionRow;
use skep_shared::decision::Decision;
use skep_store::backends::local::ConsistencyCheck;

use crate::{
    options::ReasonArgs,
    output::{OutputArgs, ShrinkPolicy, TerminalRow, print_decision, print_status, terminal_columns},
    session::Session,
    target::StoreTarget,
};

/// List operators' decisions, or undo one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skep decisions\n  skep decisions undo 12 --why 'wrong machine'")]
pub struct DecisionsArgs {
    #[command(subcommand)]
    command: Option<DecisionsCommand>,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Subcommand)]
enum DecisionsCommand {
    /// Revert a decision, as if it had never been made
    Undo {
        number: u64,
        #[command(flatten)]
        reason: ReasonArgs,
    },
    /// Continue without a decision that is missing or corrupt, and that no backup has
    AcceptLoss {
        number: u64,
        #[command(flatten)]
        reason: ReasonArgs,
    },
}

struct DescribedDecision {
    number: u64,
    decision: Decision,
    is_undone: bool,
    action_name: &'static str,
    subject: String,
}

impl DecisionsArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<()> {
        match self.command {
            None => {
                let query = target.open_without_reconciliation().await?.query_service;
                self.output.print_row_stream(query.scan_decisions().await?.map_ok(DescribedDecision::from)).await
            }
            Some(DecisionsCommand::Undo { number, reason }) => {
                let session = target.open(ConsistencyCheck::Cached).await?;
                session.run_and_flush_alerts(async |session| undo_decision(session, number, &reason.why).await).await
            }
            Some(DecisionsCommand::AcceptLoss { number, reason }) => {
                let session = target.open_without_reconciliation().await?;
                session.create_action_service().await?.accept_lost_decision(number, &reason.why).await?;
                print_status!("Decision {number} is recorded as lost. Make it again if you know what it was.");
                print_status!(
                    "If it revoked a credential, that works again: `skep rotate-secret --overlap 0s` ends them all."
                );
                Ok(())
            }
        }
    }
}

async fn undo_decision(session: &Session, number: u64, reason: &str) -> Result<()> {
    let undo_number = session.create_action_service().await?.undo_decision(number, reason).await?;
    print_decision(undo_number, &session.query_service.load_decision(undo_number).await?);
    Ok(())
}

impl From<DecisionRow> for DescribedDecision {
    fn from(DecisionRow { number, decision, is_undone }: DecisionRow) -> Self {
        let (action_name, subject) = describe_action(&decision.action);
        Self { number, decision, is_undone, action_name, subject }
    }
}

impl Tabular for DescribedDecision {
    fn columns() -> Vec<Column<Self>> {
        columns!(row =>
            "number": row.number,
            "at": row.decision.decided_at,
            "by": &*row.decision.actor,
            "action": row.action_name,
            "what": &*row.subject,
            "why": &*row.decision.reason,
            "undone": row.is_undone,
        )
    }
}

impl TerminalRow for DescribedDecision {
    terminal_columns! { row =>
        "NO.", ShrinkPolicy::Keep, row.number;
        "WHEN", ShrinkPolicy::DateOnly, row.decision.decided_at.format_to_minute();
        "BY", ShrinkPolicy::TruncateTo(10), row.decision.actor;
        "ACTION", ShrinkPolicy::Keep, format!("{}{}", row.action_name, if row.is_undone { " (undone)" } else { "" });
        "WHAT", ShrinkPolicy::TruncateTo(16), row.subject;
        "WHY", ShrinkPolicy::TruncateTo(12), row.decision.reason;
    }
}
