//! The steps of erasing a machine: resume interrupted erasures, plan, and execute the plan once it is confirmed.

use skep_shared::EndpointId;
use skep_store::Purger;

use super::{ActionService, erasure_plan::ErasurePlan};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResumeOutcome {
    /// One of the resumed erasures was for the requested host name, so nothing is left to plan.
    TargetErased,
    TargetNotErased,
}

pub enum ErasurePlanOutcome {
    Planned(Box<ErasurePlan>),
    AlreadyErased { decision_number: u64 },
}

impl ActionService {
    /// Completes interrupted erasures, stopping after one that has `target_name` among its host names. Calls
    /// `on_completed` with the decision number of each.
    pub async fn resume_erasures(
        &self,
        target_name: &str,
        purger: &dyn Purger,
        mut on_completed: impl FnMut(u64),
    ) -> Result<ResumeOutcome> {
        let maintenance = self.create_maintenance_service();
        for erasure in self.store().erasure().list_pending_erasures().await? {
            on_completed(maintenance.execute_erasure(&erasure, &*self.promote_client, purger).await?);
            if erasure.identifiers.hostnames.contains(&*target_name.to_lowercase()) {
                return Ok(ResumeOutcome::TargetErased);
            }
        }
        Ok(ResumeOutcome::TargetNotErased)
    }

    /// Plans the erasure of the machine whose id or host name is `name`. Writes nothing.
    pub async fn plan_erasure_by_name(&self, name: &str, reason: &str) -> Result<ErasurePlanOutcome> {
        let decision_state = self.store().decisions.load_state().await?;
        let is_listed = !self.query.find_endpoints_by_name(name).await?.is_empty();
        if is_listed {
            let endpoint_id = self.query.resolve_endpoint_id(name).await?;
            return Ok(ErasurePlanOutcome::Planned(self.plan_erasure(&endpoint_id, reason).await?.into()));
        }

        // A machine that is in no listing can still be in raw, in quarantine or in past decisions.
        let endpoint_id = EndpointId::from(name);
        let previous_erasure = decision_state.find_erasure_number(&endpoint_id).or_else(|| {
            let host_id = EndpointId::from_device_id_or_hostname("", name)?;
            decision_state.find_erasure_number(&host_id)
        });
        match (self.plan_erasure(&endpoint_id, reason).await, previous_erasure) {
            (Ok(plan), _) => Ok(ErasurePlanOutcome::Planned(plan.into())),
            (Err(error), Some(decision_number)) if error.is_rejection() => {
                Ok(ErasurePlanOutcome::AlreadyErased { decision_number })
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Permanently erases everything in `plan`.
    pub async fn erase_endpoint(&self, plan: &ErasurePlan, purger: &dyn Purger) -> Result<u64> {
        self.store().erasure().begin_erasure(&plan.erasure, purger).await?;
        Ok(self.create_maintenance_service().execute_erasure(&plan.erasure, &*self.promote_client, purger).await?)
    }
}
