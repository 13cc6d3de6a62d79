//! The options that the commands which record decisions share.

use anyhow::Result;
use skep_query::QueryService;
use skep_shared::decision::StreamSelector;

#[derive(clap::Args)]
pub struct ReasonArgs {
    /// The reason, for the decision log
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub why: String,
}

#[derive(clap::Args)]
pub struct StreamSelectorArgs {
    /// An id or a host name
    machine: String,

    /// Only this profile's streams
    #[arg(long)]
    profile: Option<String>,

    /// Only this account's streams
    #[arg(long)]
    uid: Option<String>,
}

impl StreamSelectorArgs {
    pub async fn resolve_selector(self, query: &QueryService) -> Result<StreamSelector> {
        Ok(StreamSelector {
            endpoint_id: query.resolve_endpoint_id(&self.machine).await?,
            profile: self.profile.as_deref().map(Into::into),
            uid: self.uid.map(Into::into),
        })
    }
}
