//! `skep rebuild`: recomputes derived data. It opens the store without recovery, because the tables may be corrupt.

use anyhow::Result;
use skep_actions::RepairService;
use skep_shared::text::format_count;
use skep_store::backends::local::{ConsistencyCheck, LocalBackend};

use crate::{
    options::EndpointFilterArgs,
    output::{print_health_issues, print_status},
    rebuild::rebuild_streams,
    session::Session,
    target::StoreTarget,
};

/// Recompute the ledgers and tables from raw and the decisions
///
/// It writes only what differs, raises no alerts for rows that were already known, and is safe to run during ingest.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skep rebuild\n  skep rebuild --endpoint laptop-7")]
pub struct RebuildArgs {
    #[command(flatten)]
    endpoint_filter: EndpointFilterArgs,
}

impl RebuildArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<()> {
        if let StoreTarget::Directory(directory) = target
            && LocalBackend::clear_corrupt_tables(directory).await?
        {
            print_status!("The tables were corrupt, so all of them are rebuilt.");
        }
        let session = target.open_without_reconciliation().await?;
        session.run_and_flush_alerts(async |session| self.rebuild_and_print(session).await).await
    }

    async fn rebuild_and_print(self, session: &Session) -> Result<()> {
        RepairService::new(session.store().clone()).rebuild_decision_snapshot().await?;
        if self.endpoint_filter.is_set() {
            // Resolving a host name needs the tables.
            session.reconcile_if_local(ConsistencyCheck::Required).await?;
        }
        let filter = self.endpoint_filter.resolve_filter(&session.query_service).await?;
        let result = rebuild_streams(session, &filter).await?;

        print_health_issues(&result.health_issues);
        print_status!("Rebuilt {}.", format_count(result.stream_count, "stream"));
        for (stream_id, item) in session.query_service.list_statuses(&filter).await? {
            for chunk_key in &item.status.corrupt_chunk_keys {
                print_status!("{stream_id} is not covered: {chunk_key} is corrupt.");
            }
        }
        Ok(())
    }
}
