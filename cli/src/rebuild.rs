//! Runs a rebuild on either backend, and reconciles the store afterwards.

use std::time::Duration;

use skep_actions::RepairService;
use skep_query::QueryFilter;
use skep_store::{HealthIssue, Result, backends::local::ConsistencyCheck};

use crate::session::{Session, SessionBackend};

const STACK_REBUILD_TIMEOUT: Duration = Duration::from_hours(24);

pub struct RebuildResult {
    pub stream_count: usize,
    /// The issues that remain on a stack. Always empty for a local store.
    pub health_issues: Vec<HealthIssue>,
}

/// Rebuilds every stream of the machines in `filter` from raw and the decision log.
pub async fn rebuild_streams(session: &Session, filter: &QueryFilter) -> Result<RebuildResult> {
    let repair = RepairService::new(session.store().clone());
    let requests = repair.plan_rebuild(filter).await?;
    let stream_count = requests.len();
    if let SessionBackend::Local(pipeline) = &session.backend {
        // The journal lets the next command complete an interrupted rebuild.
        pipeline.local_store.journal.record_requests(requests.clone())?;
    }
    repair.execute_rebuild(requests, filter, &*session.create_promote_client(STACK_REBUILD_TIMEOUT)).await?;
    let health_issues = match &session.backend {
        SessionBackend::Local(pipeline) => {
            pipeline.reconcile(ConsistencyCheck::Required).await?;
            Vec::new()
        }
        SessionBackend::Stack(stack) => session.create_reconciler(&**stack).reconcile_without_delivery().await?,
    };
    Ok(RebuildResult { stream_count, health_issues })
}
