//! `skep retire`: removes a machine or a stream from current state and coverage.

use anyhow::Result;

use crate::{
    options::{ReasonArgs, StreamSelectorArgs},
    output::print_decision,
    session::Session,
};

/// Remove a machine, or one stream, from current state and coverage
///
/// Its history is kept, and its last packages become unconfirmed. It is restored if it reports again.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skep retire laptop-7 --why 'wiped'\n  skep retire laptop-7 --uid 502")]
pub struct RetireArgs {
    #[command(flatten)]
    streams: StreamSelectorArgs,
    #[command(flatten)]
    reason: ReasonArgs,
}

impl RetireArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let selector = self.streams.resolve_selector(&session.query_service).await?;
        let decision_number = session.create_action_service().await?.retire_streams(selector, &self.reason.why).await?;
        print_decision(decision_number, &session.query_service.load_decision(decision_number).await?);
        Ok(())
    }
}
