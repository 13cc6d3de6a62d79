//! `skep merge`: attributes the scans of one id to another.

use anyhow::Result;
use skep_actions::MergeResult;

use crate::{options::ReasonArgs, output::print_status, session::Session};

/// Join the history of a machine whose id has changed
///
/// Every past and future scan sent as OLD then counts as a scan of NEW. Raw is not changed, and `skep decisions undo`
/// separates the ids again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skep merge C02XK1ABJG5H C02ZQ9CDLK7M --why 'new logic board'")]
pub struct MergeArgs {
    /// The machine's previous id
    old: String,

    /// The machine's current id
    new: String,

    #[command(flatten)]
    reason: ReasonArgs,
}

impl MergeArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let old_id = session.query_service.resolve_endpoint_id(&self.old).await?;
        let new_id = session.query_service.resolve_endpoint_id(&self.new).await?;
        let actions = session.create_action_service().await?;
        let MergeResult { decision_number, has_overlapping_reports } =
            actions.merge_endpoints(old_id.clone(), new_id.clone(), &self.reason.why).await?;
        print_status!("Merged {old_id} into {new_id}, as decision {decision_number}.");
        if has_overlapping_reports {
            print_status!(
                "Both have reported over the same time. If they are two machines, run \
                 `skep decisions undo {decision_number}`."
            );
        }
        Ok(())
    }
}
