//! The seeded scheduler. Every store call blocks here, and one call at a time is released with an injected fault.
//!
//! The scheduler owns the simulation's random number generator, so a seed determines the whole interleaving.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use tokio::sync::oneshot;

/// How often the scheduler yields so that every task reaches its next store call.
const YIELDS_PER_STEP: usize = 4;

pub type ActorId = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InjectedFault {
    None,
    /// The call returns an error and has no effect.
    Throttled,
    /// The call takes effect and returns an error.
    ResponseLost,
    /// The actor crashes, and the call has no effect.
    CrashBeforeEffect,
    /// The call takes effect, and then the actor crashes.
    CrashAfterEffect,
}

pub struct PendingCall {
    pub actor_id: ActorId,
    /// Sending a fault releases the call.
    pub fault_sender: oneshot::Sender<InjectedFault>,
}

#[derive(Clone)]
pub struct Scheduler {
    state: Arc<Mutex<SchedulerState>>,
}

struct SchedulerState {
    rng: Rng,
    pending_calls: Vec<PendingCall>,
}

impl Scheduler {
    pub fn new(seed: u64) -> Self {
        Self { state: Arc::new(Mutex::new(SchedulerState { rng: Rng::with_seed(seed), pending_calls: Vec::new() })) }
    }

    pub fn with_rng<T>(&self, draw: impl FnOnce(&mut Rng) -> T) -> T {
        draw(&mut self.state.lock().unwrap().rng)
    }

    /// Returns `true` with probability `1 / denominator`.
    pub fn draw_one_in(&self, denominator: u32) -> bool {
        self.with_rng(|rng| rng.u32(..denominator) == 0)
    }

    /// Blocks a call of `actor_id` until it is released. Never returns if the call is cancelled.
    pub async fn wait_for_release(&self, actor_id: ActorId) -> InjectedFault {
        let (fault_sender, fault_receiver) = oneshot::channel();
        self.state.lock().unwrap().pending_calls.push(PendingCall { actor_id, fault_sender });
        match fault_receiver.await {
            Ok(fault) => fault,
            Err(_) => std::future::pending().await,
        }
    }

    /// Runs every task until it blocks, and then takes a random pending call that is not from `stalled_actor_id`.
    pub async fn take_next_call(&self, stalled_actor_id: Option<ActorId>) -> Option<PendingCall> {
        for _ in 0..YIELDS_PER_STEP {
            tokio::task::yield_now().await;
        }
        let SchedulerState { rng, pending_calls } = &mut *self.state.lock().unwrap();
        pending_calls.retain(|call| !call.fault_sender.is_closed());
        let eligible_indexes: Vec<usize> =
            (0..pending_calls.len()).filter(|&index| Some(pending_calls[index].actor_id) != stalled_actor_id).collect();
        Some(pending_calls.remove(rng.choice(eligible_indexes)?))
    }

    /// Drops the pending calls of an actor that has terminated.
    pub fn cancel_calls(&self, actor_id: ActorId) {
        self.state.lock().unwrap().pending_calls.retain(|call| call.actor_id != actor_id);
    }
}
