//! The writes that need no operator: applying recorded decisions, raising alerts, completing erasures and refreshing
//! the fleet package index.
//!
//! Every operation is idempotent, so a caller recovers from a crash by running it again.

mod alerts;
mod decisions;
mod erasure;
mod feed_changes;
mod stale_endpoints;

use std::time::Duration;

use skep_query::QueryService;
use skep_shared::{decision::DecisionAction, tables::FleetPackageIndex};
use skep_store::{Result, Store};

const MAX_CONCURRENT_QUERIES: usize = 32;

#[derive(Clone)]
pub struct MaintenanceService {
    query: QueryService,
}

/// The result of matching a changed watched list against history.
#[derive(Debug, Default)]
pub struct RetroMatchResult {
    /// The number of rows that the change opened or strengthened.
    pub new_row_count: usize,
    /// The number of open rows that the list no longer matches.
    pub withdrawn_row_count: usize,
}

impl MaintenanceService {
    pub fn new(store: Store) -> Self {
        Self { query: QueryService::new(store) }
    }

    fn store(&self) -> &Store {
        self.query.store()
    }

    /// Updates the stored fleet package index.
    ///
    /// With a `time_limit`, it saves the progress made in that time and does not retry after a write conflict.
    pub async fn refresh_package_index(&self, time_limit: Option<Duration>) -> Result<FleetPackageIndex> {
        loop {
            let (mut index, version) = self.store().package_index().load_package_index().await?;
            self.query.update_package_index(&mut index, time_limit).await?;
            let is_saved = self.store().package_index().save_package_index(&index, version.as_deref()).await?;
            if is_saved || time_limit.is_some() {
                return Ok(index);
            }
        }
    }
}

/// Returns `true` if `action` can change the tables or the set of open rows. Other actions take effect as soon as they
/// are in the log.
pub(crate) fn requires_application(action: &DecisionAction) -> bool {
    !matches!(
        action,
        DecisionAction::Enroll { .. }
            | DecisionAction::Revoke { .. }
            | DecisionAction::Replay { .. }
            | DecisionAction::Note { .. }
            | DecisionAction::Close { .. }
            | DecisionAction::AcceptPath { .. }
            | DecisionAction::Rescan { .. }
            | DecisionAction::Erase { .. }
    )
}
