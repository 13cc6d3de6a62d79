//! Operator actions.
//!
//! Every action appends a decision to the log, which is also the durable record of the work still to do. The process
//! that records a decision applies it immediately. If that is interrupted, the next command applies it for a local
//! store, and upkeep for a stack.

mod devices;
mod dismissals;
mod erasure;
mod erasure_plan;
mod exceptions;
mod incidents;
mod rescan;
mod resolutions;
mod streams;
mod watchlists;

use std::{collections::BTreeMap, sync::Arc};

use skep_query::QueryService;
use skep_shared::decision::{Decision, DecisionAction};
use skep_store::{DecisionProgress, PromoteClient, Store};

pub use self::{
    devices::{ImportResult, MergeResult, validate_device_ids},
    dismissals::{DismissResult, ReviewMentionsResult},
    erasure::{ErasurePlanOutcome, ResumeOutcome},
    erasure_plan::ErasurePlan,
    exceptions::{AllowRequest, AllowResult},
    incidents::{CloseIncidentRequest, CloseIncidentResult, NoteRequest},
    rescan::RescanResult,
    resolutions::ResolveResult,
    streams::{AcceptPathRequest, AcceptPathResult},
    watchlists::{AddWatchRequest, AddWatchResult},
};
use crate::{
    actor::Actor,
    error::{ActionError, Result},
    maintenance::{MaintenanceService, RetroMatchResult, requires_application},
};

/// Validates, records and applies the decisions of one [`Actor`].
///
/// A method that returns a bare `u64` returns the number of the decision that it recorded.
pub struct ActionService {
    pub query: QueryService,
    pub promote_client: Arc<dyn PromoteClient>,
    pub actor: Actor,
}

impl ActionService {
    fn store(&self) -> &Store {
        self.query.store()
    }

    fn create_maintenance_service(&self) -> MaintenanceService {
        MaintenanceService::new(self.store().clone())
    }

    /// Records `action` without validating it, and returns once the tables reflect it.
    pub async fn submit_decision(&self, action: DecisionAction, reason: &str) -> Result<u64> {
        let must_apply = requires_application(&action);
        let number = self.record_decision(action, reason).await?;
        if must_apply {
            self.apply_pending_decisions().await?;
        } else {
            // Advance the position directly, so that revoking a credential never waits for a promoter.
            let advance_position = |progress: &mut DecisionProgress| {
                if progress.applied_position + 1 == number {
                    progress.applied_position = number;
                }
            };
            self.store().decisions.update_progress(advance_position).await?;
        }
        Ok(number)
    }

    /// Appends `action` to the log without applying it.
    async fn record_decision(&self, action: DecisionAction, reason: &str) -> Result<u64> {
        // An interrupted decision may have closed a row that `action` reopens. If both were applied in one
        // comparison, they would cancel out and raise no alert.
        if requires_application(&action)
            && let Err(error) = self.apply_pending_decisions().await
        {
            tracing::debug!(%error, "earlier decisions will be applied together with this one");
        }
        Ok(self.store().decisions.append_decision(&self.build_decision(action, reason)).await?)
    }

    async fn apply_pending_decisions(&self) -> skep_store::Result<BTreeMap<String, RetroMatchResult>> {
        self.create_maintenance_service().apply_pending_decisions(&*self.promote_client).await
    }

    fn build_decision(&self, action: DecisionAction, reason: &str) -> Decision {
        Decision { decided_at: self.store().clock.now(), actor: self.actor.to_string(), reason: reason.into(), action }
    }

    /// Reverts decision `number`: the state becomes what it would be without that decision.
    pub async fn undo_decision(&self, number: u64, reason: &str) -> Result<u64> {
        let decision_state = self.store().decisions.load_state().await?;
        if !(1..=decision_state.position).contains(&number) {
            return Err(ActionError::DecisionNotFound { number });
        }
        match self.store().decisions.load_entry(number).await?.action {
            DecisionAction::Undo { .. } => return Err(ActionError::UndoOfUndo { number }),
            DecisionAction::Erase { .. } | DecisionAction::Erased {} => {
                return Err(ActionError::UndoOfErasure { number });
            }
            _ => {}
        }
        if decision_state.undone_numbers.contains(&number) {
            return Err(ActionError::AlreadyUndone { number });
        }
        self.submit_decision(DecisionAction::Undo { decision_number: number }, reason).await
    }

    /// Replaces the missing or corrupt decision `number` with a placeholder, so that the log can be read again.
    pub async fn accept_lost_decision(&self, number: u64, reason: &str) -> Result<()> {
        let placeholder = self.build_decision(DecisionAction::Lost {}, reason);
        self.store().decisions.replace_lost_entry(number, &placeholder).await?;
        self.apply_pending_decisions().await?;
        Ok(())
    }
}
