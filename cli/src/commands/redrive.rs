//! `skep redrive`: retries failed and pending work. The dispatcher delivers the outbox afterwards.

use std::time::Duration;

use anyhow::Result;
use skep_shared::text::format_count;

use crate::{
    output::{print_health_issues, print_status},
    session::{Session, SessionBackend},
};

/// Retry all failed or pending work, once the cause is fixed
///
/// It sends the alerts that are waiting. On a stack it also moves dead letters back to their queues, and runs upkeep.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skep --stack skep-prod redrive")]
pub struct RedriveArgs {}

impl RedriveArgs {
    pub async fn run(self, session: &Session) -> Result<()> {
        // Opening a local store has already retried everything.
        if let SessionBackend::Stack(stack) = &session.backend {
            let moved_counts = stack.redrive_dead_letters().await?;
            for (queue_name, moved_count) in ["LandQueue", "PromoteQueue"].into_iter().zip(moved_counts) {
                print_status!("Moved {} to {queue_name}.", format_count(moved_count, "message"));
            }
            session.create_reconciler(&**stack).reconcile().await?;
        }
        let health_issues = session.query_service.list_health_issues(Duration::ZERO).await?;
        if health_issues.is_empty() {
            print_status!("The store is up to date.");
        }
        print_health_issues(&health_issues);
        Ok(())
    }
}
