//! The state that all actors of one simulation share.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use async_trait::async_trait;
use skep_shared::Time;
use skep_store::{PromoteRequest, Result, model::health::QueueDepth, traits::queues::QueueMonitor};
use skep_test_support::{memory_store::InMemoryStore, osv::MockOsvExport};

use crate::scheduler::{ActorId, Scheduler};

/// A mechanism that a test disables, to show that the invariant checks can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Safeguard {
    Lease,
    /// Includes the ledger version in the stream status, which nearly always detects the same interrupted writes.
    DirtyFlag,
    /// The delayed request that promotes records which land after their summary.
    DelayedPromoteRequest,
    /// Nothing else revisits a rejected alert, a partly applied decision, or raw that was copied in.
    Reconciliation,
    /// Reporting dead letters as a health issue.
    DeadLetterCount,
}

pub struct Environment {
    pub memory: InMemoryStore,
    /// The tables as of the last refresh of the eventually consistent indexes.
    pub index_snapshot: InMemoryStore,
    pub scheduler: Scheduler,
    pub disabled_safeguard: Option<Safeguard>,
    pub osv_export: Mutex<MockOsvExport>,
    /// The promote requests that were sent during the current step, with their delivery time.
    pub sent_requests: Mutex<Vec<(Vec<PromoteRequest>, Time)>>,
    pub crashed_actor_ids: Mutex<Vec<ActorId>>,
    /// As of the last step.
    pub queue_depth: Mutex<QueueDepth>,
    faults_enabled: AtomicBool,
}

impl Environment {
    pub fn new(memory: InMemoryStore, scheduler: Scheduler, disabled_safeguard: Option<Safeguard>) -> Self {
        Self {
            memory,
            index_snapshot: InMemoryStore::default(),
            scheduler,
            disabled_safeguard,
            osv_export: Mutex::default(),
            sent_requests: Mutex::default(),
            crashed_actor_ids: Mutex::default(),
            queue_depth: Mutex::default(),
            faults_enabled: AtomicBool::new(true),
        }
    }

    pub fn is_disabled(&self, safeguard: Safeguard) -> bool {
        self.disabled_safeguard == Some(safeguard)
    }

    pub fn are_faults_enabled(&self) -> bool {
        self.faults_enabled.load(Relaxed)
    }

    pub fn disable_faults(&self) {
        self.faults_enabled.store(false, Relaxed);
    }

    /// Returns `true` with probability `1 / denominator`. Draws nothing once faults are disabled.
    pub fn draw_fault(&self, denominator: u32) -> bool {
        self.are_faults_enabled() && self.scheduler.draw_one_in(denominator)
    }
}

#[async_trait]
impl QueueMonitor for Environment {
    /// Counts every message as overdue, so a query that misses acknowledged data must report a health issue.
    async fn fetch_total_depth(&self) -> Result<QueueDepth> {
        let depth = *self.queue_depth.lock().unwrap();
        let sent_count = self.sent_requests.lock().unwrap().len() as u64;
        Ok(QueueDepth { ready_count: depth.ready_count + sent_count, ..depth })
    }

    async fn list_uploads_before(&self, _time: Time) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
