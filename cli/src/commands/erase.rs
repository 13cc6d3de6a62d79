//! `skep erase`: permanently erases a machine. No new erasure begins before the user confirms its plan.

use std::{fs::File, io};

use anyhow::{Result, ensure};
use itertools::Itertools;
use skep_actions::{ErasurePlan, ErasurePlanOutcome, ResumeOutcome};
use skep_shared::text::{format_abbreviated_list, format_count};
use skep_store::{
    Purger,
    backends::local::{ConsistencyCheck, ProcessLock},
};

use crate::{
    output::print_status,
    session::{Session, SessionBackend},
    target::StoreTarget,
};

const ERASURE_LIMITATIONS: &str =
    "It cannot reach backups, logs, alerts that were sent, or files that were exported or ingested";
const AWS_ERASURE_LIMITATIONS: &str = "the tables' point-in-time recovery (35 days), old ledgers of a machine that it \
    was once merged with (two days), dead letters, or uploads that have not landed and are not under its own prefix";

/// Permanently remove everything that is stored about a machine
///
/// It shows what will be erased, and asks for confirmation. A decision records the erasure. If it is interrupted, the
/// next command completes it for a local store; on a stack, run it again. On a stack it needs the ErasePolicy in
/// addition to the OperatorPolicy.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skep erase laptop-7 --why 'HR-311: left, and asked for it'")]
pub struct EraseArgs {
    /// An id or a host name
    machine: String,

    /// The grounds for the erasure, for the decision log
    #[arg(long, value_name = "TEXT")]
    why: String,

    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
}

impl EraseArgs {
    pub async fn run(self, target: &StoreTarget) -> Result<()> {
        let session = target.open_without_reconciliation().await?;
        let (purger, _lock_guard) = acquire_purger(&session).await?;
        let actions = session.create_action_service().await?;
        let name = self.machine.trim();

        let print_resumed = |number| print_status!("Finished the erasure that decision {number} began.");
        if actions.resume_erasures(name, &*purger, print_resumed).await? == ResumeOutcome::TargetErased {
            return Ok(());
        }
        session.reconcile_if_local(ConsistencyCheck::Required).await?;
        let plan = match actions.plan_erasure_by_name(name, &self.why).await? {
            ErasurePlanOutcome::Planned(plan) => plan,
            ErasurePlanOutcome::AlreadyErased { decision_number } => {
                print_status!("It was erased by decision {decision_number}, and nothing of it is left.");
                return Ok(());
            }
        };

        print_erasure_plan(&plan, &session);
        if !self.yes {
            require_confirmation()?;
        }
        let decision_number = actions.erase_endpoint(&plan, &*purger).await?;
        print_status!("Erased it, as decision {decision_number} notes.");
        Ok(())
    }
}

/// Returns the store's purger and, for a local store, the lock that excludes other erasures.
async fn acquire_purger(session: &Session) -> Result<(Box<dyn Purger>, Option<File>)> {
    match &session.backend {
        SessionBackend::Stack(stack) => Ok((stack.create_purger()?, None)),
        SessionBackend::Local(pipeline) => {
            let lock_guard = pipeline.local_store.acquire_lock(ProcessLock::Erasing).await?;
            Ok((Box::new(pipeline.local_store.clone()), Some(lock_guard)))
        }
    }
}

fn require_confirmation() -> Result<()> {
    print_status!("Erase it? This cannot be undone. Type yes to go on.");
    let response = io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(matches!(&*response.trim().to_lowercase(), "y" | "yes"), "nothing was erased; answer yes, or give --yes");
    Ok(())
}

fn print_erasure_plan(plan: &ErasurePlan, session: &Session) {
    let identifiers = &plan.erasure.identifiers;
    let mut names = vec![plan.endpoint_id.to_string()];
    if let Some(endpoint) = &plan.endpoint {
        names.extend([endpoint.hostname().to_owned(), endpoint.owner()].into_iter().filter(|name| !name.is_empty()));
    }
    print_status!("This erases {}:", names.join(", "));
    print_status!(
        "  {} in {} of raw, with their ledgers and every row",
        format_count(identifiers.run_ids.len(), "run"),
        format_count(plan.chunk_count, "file")
    );
    print_status!("  {}", format_count(plan.quarantined_line_count, "quarantined line"));
    print_status!(
        "  its data in {} and {}",
        format_count(plan.alert_count, "alert"),
        format_count(plan.decision_count, "decision")
    );
    let other_ids =
        identifiers.endpoint_ids.iter().filter(|&id| *id != plan.endpoint_id && !id.starts_with("host:")).collect_vec();
    if !other_ids.is_empty() {
        print_status!("  all that was sent or listed as {}", format_abbreviated_list(8, other_ids));
    }
    print_status!("Its credential stops working, and it is no longer expected to report.");
    match session.backend {
        SessionBackend::Local(_) => print_status!("{ERASURE_LIMITATIONS}."),
        SessionBackend::Stack(_) => print_status!("{ERASURE_LIMITATIONS}; nor {AWS_ERASURE_LIMITATIONS}."),
    }

    if !plan.related_endpoint_ids.is_empty() {
        print_status!(
            "These machines have shared a host name, owner or account with it, and keep that name: {}.",
            format_abbreviated_list(8, &plan.related_endpoint_ids)
        );
    }
    if plan.users.len() > 1 {
        print_status!(
            "Warning: several people have had it, and the data of all of them is erased: {}.",
            format_abbreviated_list(8, &plan.users)
        );
    }
    if !plan.open_rows.is_empty() {
        let exposures = plan.open_rows.iter().map(|row| format!("{} ({})", row.package(), row.state));
        print_status!(
            "Warning: it has an open exposure, which no answer or report will show again: {}.",
            format_abbreviated_list(8, exposures)
        );
    }
}
