//! `skep accept-path`: accepts that scans cannot read a path.

use anyhow::Result;
use skep_actions::{AcceptPathRequest, AcceptPathResult};
use skep_shared::text::format_count;

use crate::{
    options::EndpointFilterArgs,
    output::{print_decision, print_status},
    session::Session,
};

/// Count machines as covered although their scans cannot read a directory or a file
///
/// It applies to everything under the path. Packages that were seen there earlier stay unconfirmed until they are
/// resolved.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep accept-path /home/ana/code/db/data --endpoint laptop-7 --why 'a database volume that root owns'
  skep accept-path '~/OneDrive' --why 'no code is kept there'")]
pub struct AcceptPathArgs {
    /// The path as a coverage gap shows it or, for every machine, '~/...' in quotes
    path: String,

    #[command(flatten)]
    endpoint_filter: EndpointFilterArgs,

    /// Why the path needs no scan, for the decision log
    #[arg(long, value_name = "TEXT")]
    why: String,
}

impl AcceptPathArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let endpoint_id = self.endpoint_filter.resolve_endpoint_id(&session.query_service).await?;
        let request = AcceptPathRequest { endpoint_id, path: self.path, reason: self.why };
        let AcceptPathResult { decision_number, accepted_path_count } =
            session.create_action_service().await?.accept_skipped_path(request).await?;

        print_decision(decision_number, &session.query_service.load_decision(decision_number).await?);
        let accepted_path_count = accepted_path_count?;
        if accepted_path_count == 0 {
            print_status!("It covers no path that is unread now. If it has a typo, run `skep decisions undo`.");
        } else {
            print_status!("It covers {} that could not be read.", format_count(accepted_path_count, "path"));
        }
        Ok(())
    }
}
