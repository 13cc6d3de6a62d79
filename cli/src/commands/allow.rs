//! `skep allow`: creates an exception, and shows which rows it covers.

use anyhow::Result;
use itertools::Itertools;
use skep_actions::{AllowRequest, AllowResult};
use skep_advisories::matching::exceptions::EXACT_VERSION_REASON;
use skep_query::{ExposureRow, time_parse};
use skep_shared::{
    Time,
    text::{format_abbreviated_list, format_count},
};

use crate::{options::EndpointFilterArgs, output::print_status, session::Session};

/// Make an exception, for example for a private package whose name was squatted in a public registry
///
/// Its rows stay visible as allowed, raise no alerts and do not count as open. An exception for a name never covers a
/// version that an advisory lists exactly, or a major version above those that machines have now. No exception covers
/// an advisory that is published later. `skep decisions` lists exceptions, and `skep decisions undo` reverts one.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skep allow npm:acme-billing --why 'ours, from the private registry'
  skep allow evil-sample@1.0.0 --endpoint lab-3 --path '~/samples' --until 30d --why 'under analysis'")]
pub struct AllowArgs {
    /// name, ecosystem:name, name@version (or a range) or @scope/*
    spec: String,

    /// Why the advisory does not apply to it, for the decision log
    #[arg(long, value_name = "TEXT")]
    why: String,

    /// When the exception expires: a time, or a duration from now such as 30d
    #[arg(long, value_name = "TIME", value_parser = time_parse::parse_future_time)]
    until: Option<Time>,

    #[command(flatten)]
    endpoint_filter: EndpointFilterArgs,

    /// Only where every copy is under this directory; '~/...' is relative to each home directory
    #[arg(long)]
    path: Option<String>,

    /// Only for this advisory, by its id or an alias
    #[arg(long, value_name = "ID")]
    advisory: Vec<String>,
}

impl AllowArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let request = AllowRequest {
            spec: self.spec,
            expires_at: self.until,
            endpoint_id: self.endpoint_filter.resolve_endpoint_id(&session.query_service).await?,
            path: self.path,
            advisory_ids: self.advisory,
            reason: self.why,
        };
        print_allow_result(&session.create_action_service().await?.add_exception(request).await?);
        Ok(())
    }
}

fn print_allow_result(result: &AllowResult) {
    let AllowResult { decision_number, allowed_rows, open_exact_version_rows, other_open_rows } = result;
    if allowed_rows.is_empty() {
        print_status!(
            "Decision {decision_number} allows no row of a watched list now. If it has a typo, run \
             `skep decisions undo {decision_number}`."
        );
    } else {
        print_status!(
            "Decision {decision_number} allows {}: {}. Check that each is your own package.",
            format_count(allowed_rows.len(), "row"),
            format_packages(allowed_rows)
        );
    }
    if !open_exact_version_rows.is_empty() {
        print_status!("Still open: {}, as {EXACT_VERSION_REASON}.", format_packages(open_exact_version_rows));
    }
    if !other_open_rows.is_empty() {
        print_status!("Still open, for another path or advisory: {}.", format_packages(other_open_rows));
    }
}

fn format_packages(rows: &[ExposureRow]) -> String {
    format_abbreviated_list(8, rows.iter().map(|row| row.qualified_package().to_string()).unique())
}
