//! `skep void`: excludes one run from current state and history.

use anyhow::Result;

use crate::{
    options::{EndpointFilterArgs, ReasonArgs},
    output::print_decision,
    session::Session,
};

/// Remove a bad run from current state and history; its records remain evidence
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skep void 8db48be0 --endpoint laptop-7 --why 'scanned a mounted backup'")]
pub struct VoidArgs {
    /// A run id, or a prefix of one
    run: String,

    #[command(flatten)]
    endpoint_filter: EndpointFilterArgs,
    #[command(flatten)]
    reason: ReasonArgs,
}

impl VoidArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let filter = self.endpoint_filter.resolve_filter_strict(&session.query_service).await?;
        let number = session.create_action_service().await?.void_run(&filter, &self.run, &self.reason.why).await?;
        print_decision(number, &session.query_service.load_decision(number).await?);
        Ok(())
    }
}
