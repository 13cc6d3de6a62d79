//! `skep accept-empty`: accepts that a machine's scans of a profile are empty or missing.

use anyhow::Result;

use crate::{
    options::{ReasonArgs, StreamSelectorArgs},
    output::print_decision,
    session::Session,
};

/// Count a machine as covered although its scans of a profile correctly find no packages, or it sends none
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skep accept-empty laptop-7 --profile project --why 'not a developer'")]
pub struct AcceptEmptyArgs {
    #[command(flatten)]
    streams: StreamSelectorArgs,
    #[command(flatten)]
    reason: ReasonArgs,
}

impl AcceptEmptyArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let selector = self.streams.resolve_selector(&session.query_service).await?;
        let number = session.create_action_service().await?.accept_empty_streams(selector, &self.reason.why).await?;
        print_decision(number, &session.query_service.load_decision(number).await?);
        Ok(())
    }
}
