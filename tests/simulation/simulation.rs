//! The main loop: the message queue, the actors that it starts, and the faults that affect stored data.
//!
//! A simulation injects faults for a fixed number of steps and then recovers. Invariants are checked throughout.

use std::sync::Arc;

use futures::FutureExt;
use jiff::SignedDuration;
use skep_actions::AddWatchRequest;
use skep_shared::{Time, decision::WatchlistSource, tables::Item};
use skep_store::{Clock, PromoteRequest, keys::ChunkKey, model::health::QueueDepth, schedule::compute_retry_delay};
use skep_test_support::{
    histories,
    histories::{INGEST_HOUR, PACKAGE_NAMES},
    memory_store::InMemoryStore,
    model,
    scan_builder::timestamp_at_hour,
};
use tokio::task::JoinHandle;

use crate::{
    decisions::{DecisionTargets, add_scope_records},
    environment::{Environment, Safeguard},
    fault_injection::FaultInjectingStore,
    invariants::InvariantChecker,
    scheduler::{ActorId, InjectedFault, Scheduler},
    work::{EmptyStorePromoteClient, FUNCTION_TIMEOUT, Work, create_operator, create_watch_request},
};

const MAX_CONCURRENT_ACTORS: usize = 5;
/// Faults stop after this many steps of [`Workload::Scans`], so that all work can finish.
const FAULT_STEP_COUNT: u64 = 1500;
/// A simulation that takes more steps than this is considered livelocked.
const MAX_STEP_COUNT: u64 = 200_000;
const OSV_CHANGE_COUNT: usize = 3;
const DECISION_COUNT: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    /// Uploads, watched lists and a feed. The result is also compared with the reference model.
    Scans,
    /// Adds scope records and every kind of decision. The reference model has no merges, exceptions or account lists,
    /// so it is not compared.
    Decisions,
}

struct Message {
    work: Work,
    due_at: Time,
    failure_count: u32,
}

struct Actor {
    id: ActorId,
    message: Message,
    deadline: Time,
    /// Resolves to `true` if the work succeeded.
    task: JoinHandle<bool>,
}

struct Simulation {
    environment: Arc<Environment>,
    queue: Vec<Message>,
    dead_letters: Vec<Message>,
    actors: Vec<Actor>,
    last_actor_id: ActorId,
    /// The scheduler releases no call of this actor.
    stalled_actor_id: Option<ActorId>,
    /// The key and the original bytes of a raw chunk that is truncated until recovery.
    corrupted_chunk: Option<(String, bytes::Bytes)>,
    step_count: u64,
    fault_step_count: u64,
    checker: InvariantChecker,
}

/// Returns the number of steps, or a description of the violated invariant.
pub async fn simulate(
    seed: u64,
    workload: Workload,
    sender: histories::Sender,
    disabled_safeguard: Option<Safeguard>,
) -> Result<u64, String> {
    let has_decisions = workload == Workload::Decisions;
    let scheduler = Scheduler::new(seed);
    let mut lines = scheduler.with_rng(|rng| histories::generate_small_history(rng, sender));
    if has_decisions {
        lines = scheduler.with_rng(|rng| add_scope_records(rng, lines));
    }
    let targets = Arc::new(DecisionTargets::from_lines(&lines));
    let memory = create_store_with_watchlists().await;
    let queue = create_initial_queue(&scheduler, workload, &lines, &targets, memory.now());
    let mergeable_ids = if has_decisions { targets.endpoint_ids[..2].to_vec() } else { Vec::new() };
    let environment = Arc::new(Environment::new(memory, scheduler, disabled_safeguard));
    let mut simulation = Simulation {
        checker: InvariantChecker::new(environment.clone(), mergeable_ids),
        fault_step_count: if has_decisions { 3 * FAULT_STEP_COUNT } else { FAULT_STEP_COUNT },
        environment,
        queue,
        dead_letters: Vec::new(),
        actors: Vec::new(),
        last_actor_id: 0,
        stalled_actor_id: None,
        corrupted_chunk: None,
        step_count: 0,
    };
    simulation.run_until_idle().await?;

    // An operator repairs what only an operator can, and reconciliation repairs the rest.
    simulation.start_recovery();
    simulation.run_until_idle().await?;
    for _ in 0..2 {
        simulation.advance_clock(SignedDuration::from_mins(45));
        simulation.enqueue_work(Work::Reconcile);
        simulation.run_until_idle().await?;
        simulation.enqueue_work(Work::UpdateFeeds);
        simulation.run_until_idle().await?;
    }

    if !has_decisions {
        let store = simulation.environment.memory.to_store();
        let Time(now) = store.clock.now();
        model::compute_expected_listings(&lines.join("\n"), now).compare_with_store(&store).await?;
    }
    simulation.checker.check_final_state().await?;
    Ok(simulation.step_count)
}

/// Creates a store that watches the first package name and OSV.
async fn create_store_with_watchlists() -> InMemoryStore {
    // The clock starts after every generated run time, so no run time is replaced by its ingest time.
    let memory = InMemoryStore::from_time(timestamp_at_hour(INGEST_HOUR + 10));
    let operator = create_operator(memory.to_store(), Arc::new(EmptyStorePromoteClient));
    operator.add_watchlist_sources(PACKAGE_NAMES[0], create_watch_request(PACKAGE_NAMES[0])).await.unwrap();
    let osv_request = AddWatchRequest { feeds: vec![WatchlistSource::Osv {}], ..AddWatchRequest::default() };
    operator.add_watchlist_sources("osv", osv_request).await.unwrap();
    memory
}

fn create_initial_queue(
    scheduler: &Scheduler,
    workload: Workload,
    lines: &[String],
    targets: &Arc<DecisionTargets>,
    now: Time,
) -> Vec<Message> {
    let has_decisions = workload == Workload::Decisions;
    let mut queue = Vec::new();
    let mut schedule_work = |work| {
        let is_delayed = has_decisions && (matches!(work, Work::Decide(..)) || scheduler.draw_one_in(3));
        let delay_minutes = if is_delayed { scheduler.with_rng(|rng| rng.i64(0..90)) } else { 0 };
        queue.push(Message { work, due_at: now + SignedDuration::from_mins(delay_minutes), failure_count: 0 });
    };

    let uploads = scheduler.with_rng(|rng| histories::split_into_uploads(rng, lines));
    for (index, ndjson) in uploads.into_iter().enumerate() {
        if scheduler.draw_one_in(15) {
            schedule_work(Work::CopyRaw(ndjson));
        } else {
            // The extra line must end up in quarantine.
            schedule_work(Work::Land(format!("{ndjson}junk {index}\n")));
        }
    }
    schedule_work(Work::Watch(PACKAGE_NAMES[1]));
    for change_index in 0..OSV_CHANGE_COUNT {
        schedule_work(Work::PublishAdvisory(change_index));
    }
    if has_decisions {
        for _ in 0..DECISION_COUNT {
            schedule_work(Work::Decide(targets.clone(), scheduler.with_rng(|rng| rng.u64(..))));
        }
    }
    queue
}

impl Simulation {
    async fn run_until_idle(&mut self) -> Result<(), String> {
        while !self.queue.is_empty() || !self.actors.is_empty() {
            self.step_count += 1;
            if self.step_count == self.fault_step_count {
                self.start_recovery();
            } else if self.step_count > MAX_STEP_COUNT {
                return Err(format!("the simulation is not idle after {MAX_STEP_COUNT} steps"));
            }
            self.run_step().await?;
        }
        self.check_exposure_query().await
    }

    /// Disables faults, restores the corrupted chunk, and redrives the dead letters.
    fn start_recovery(&mut self) {
        self.environment.disable_faults();
        self.environment.memory.lock_state().objects.extend(self.corrupted_chunk.take());
        self.queue.append(&mut self.dead_letters);
    }

    /// Releases one store call, or advances the clock if no actor has a call to release.
    async fn run_step(&mut self) -> Result<(), String> {
        let scheduler = self.environment.scheduler.clone();
        self.start_due_actor();
        let mut stalled_actor_id = None;
        if self.environment.are_faults_enabled() {
            self.toggle_stalled_actor();
            self.inject_background_event();
            stalled_actor_id = self.stalled_actor_id;
        }
        self.update_queue_depth();
        if let Some(call) = scheduler.take_next_call(stalled_actor_id).await {
            call.fault_sender.send(self.draw_call_fault(call.actor_id)).ok();
            self.advance_clock(SignedDuration::from_millis(50));
        } else {
            self.advance_clock(SignedDuration::from_mins(2));
        }
        tokio::task::yield_now().await;
        self.reap_actors()?;
        self.enqueue_sent_requests();
        if scheduler.draw_one_in(40) {
            self.check_exposure_query().await?;
        }
        Ok(())
    }

    fn draw_call_fault(&self, actor_id: ActorId) -> InjectedFault {
        let draw = self.environment.scheduler.with_rng(|rng| rng.u8(..150));
        // Lambda stops a function before its lease expires. A simulated actor can outlive its lease, so its calls must
        // succeed for it to report that.
        let now = self.environment.memory.now();
        let is_past_deadline = self.actors.iter().any(|actor| actor.id == actor_id && actor.deadline < now);
        if is_past_deadline || !self.environment.are_faults_enabled() {
            return InjectedFault::None;
        }
        match draw {
            0 => InjectedFault::Throttled,
            1 => InjectedFault::ResponseLost,
            2 => InjectedFault::CrashBeforeEffect,
            3 => InjectedFault::CrashAfterEffect,
            _ => InjectedFault::None,
        }
    }

    async fn check_exposure_query(&mut self) -> Result<(), String> {
        self.refresh_indexes();
        self.update_queue_depth();
        self.checker.check_exposure_query().await
    }

    fn refresh_indexes(&self) {
        let rows = self.environment.memory.lock_state().rows.clone();
        self.environment.index_snapshot.lock_state().rows = rows;
    }

    fn update_queue_depth(&self) {
        let messages = self.queue.iter().chain(self.actors.iter().map(|actor| &actor.message));
        let ready_count = messages.filter(|message| message.work.is_queue_message()).count() as u64;
        let dead_letter_count =
            if self.environment.is_disabled(Safeguard::DeadLetterCount) { 0 } else { self.dead_letters.len() as u64 };
        *self.environment.queue_depth.lock().unwrap() =
            QueueDepth { ready_count, in_flight_or_delayed_count: 0, dead_letter_count };
    }

    fn advance_clock(&self, duration: SignedDuration) {
        let now = self.environment.memory.now();
        self.environment.memory.lock_state().now = now + duration;
    }

    fn enqueue_work(&mut self, work: Work) {
        if matches!(work, Work::Reconcile) && self.environment.is_disabled(Safeguard::Reconciliation) {
            return;
        }
        self.queue.push(Message { work, due_at: self.environment.memory.now(), failure_count: 0 });
    }

    /// With a small probability, stalls a random actor or resumes the stalled one.
    fn toggle_stalled_actor(&mut self) {
        let scheduler = &self.environment.scheduler;
        let is_actor_stalled = self.stalled_actor_id.is_some();
        if scheduler.draw_one_in(if is_actor_stalled { 150 } else { 30 }) {
            // The pinned seeds depend on this draw being made in both cases.
            let candidate_id = scheduler.with_rng(|rng| rng.choice(&self.actors)).map(|actor| actor.id);
            self.stalled_actor_id = if is_actor_stalled { None } else { candidate_id };
        }
    }

    /// With a small probability, starts a rebuild or a scheduled function, corrupts a chunk, or simulates an upgrade.
    fn inject_background_event(&mut self) {
        match self.environment.scheduler.with_rng(|rng| rng.u32(..1200)) {
            0..4 => self.enqueue_rebuild(),
            4..6 => self.enqueue_work(Work::Reconcile),
            6 if self.corrupted_chunk.is_none() => self.truncate_random_chunk(),
            7 => mark_projections_outdated(&self.environment.memory),
            8..11 => self.enqueue_work(Work::UpdateFeeds),
            _ => {}
        }
    }

    fn choose_random_chunk(&self) -> Option<ChunkKey> {
        let keys: Vec<_> =
            self.environment.memory.lock_state().objects.keys().filter_map(|key| ChunkKey::parse(key)).collect();
        self.environment.scheduler.with_rng(|rng| rng.choice(keys))
    }

    fn enqueue_rebuild(&mut self) {
        let mut requests = PromoteRequest::from_chunk_keys(self.choose_random_chunk());
        for request in &mut requests {
            request.rebuild_token = Some(self.last_actor_id.to_string().into());
        }
        self.enqueue_work(Work::Promote(requests));
    }

    fn truncate_random_chunk(&mut self) {
        let Some(chunk_key) = self.choose_random_chunk() else { return };
        let key = chunk_key.to_string();
        let objects = &mut self.environment.memory.lock_state().objects;
        let original_bytes = objects[&key].clone();
        objects.insert(key.clone(), original_bytes.slice(..original_bytes.len() - 3));
        self.corrupted_chunk = Some((key, original_bytes));
    }

    fn start_due_actor(&mut self) {
        let now = self.environment.memory.now();
        let scheduler = self.environment.scheduler.clone();
        let due_indexes: Vec<usize> = (0..self.queue.len()).filter(|&index| self.queue[index].due_at <= now).collect();
        // The pinned seeds depend on this draw being made even at the concurrency limit.
        let Some(index) = scheduler.with_rng(|rng| rng.choice(due_indexes)) else { return };
        if self.actors.len() >= MAX_CONCURRENT_ACTORS {
            return;
        }
        let message = self.queue.swap_remove(index);
        let is_duplicated = scheduler.draw_one_in(20) && message.work.is_queue_message();
        if is_duplicated {
            self.enqueue_work(message.work.clone());
        }
        if let Work::Reconcile = message.work {
            self.refresh_indexes();
        }

        self.last_actor_id += 1;
        let adapter = FaultInjectingStore { environment: self.environment.clone(), actor_id: self.last_actor_id };
        let deadline = now + FUNCTION_TIMEOUT;
        let execution = message.work.clone().execute(adapter, message.failure_count > 0, deadline);
        let task = tokio::spawn(execution.map(|result| result.is_ok()));
        self.actors.push(Actor { id: self.last_actor_id, message, deadline, task });
    }

    /// Removes the actors that have finished or crashed, and acknowledges or retries their messages.
    fn reap_actors(&mut self) -> Result<(), String> {
        let crashed_ids = std::mem::take(&mut *self.environment.crashed_actor_ids.lock().unwrap());
        let terminated_actors: Vec<Actor> =
            self.actors.extract_if(.., |actor| actor.task.is_finished() || crashed_ids.contains(&actor.id)).collect();
        for Actor { id, message, task, .. } in terminated_actors {
            task.abort();
            self.environment.scheduler.cancel_calls(id);
            match task.now_or_never() {
                Some(Err(error)) if error.is_panic() => return Err(error.to_string()),
                Some(Ok(true)) => {
                    if let Work::Land(ndjson) = &message.work {
                        self.checker.check_acknowledged_upload(ndjson, self.corrupted_chunk.as_ref())?;
                    }
                }
                _ => self.handle_failed_message(message),
            }
        }
        Ok(())
    }

    fn handle_failed_message(&mut self, message: Message) {
        if !message.work.is_retried() {
            return;
        }
        if matches!(message.work, Work::Promote(_)) && self.environment.draw_fault(10) {
            self.dead_letters.push(message);
            return;
        }
        let failure_count = message.failure_count + 1;
        let due_at = self.environment.memory.now() + compute_retry_delay(failure_count).try_into().unwrap();
        self.queue.push(Message { due_at, failure_count, ..message });
    }

    fn enqueue_sent_requests(&mut self) {
        for (requests, due_at) in self.environment.sent_requests.lock().unwrap().drain(..) {
            self.queue.push(Message { work: Work::Promote(requests), due_at, failure_count: 0 });
        }
    }
}

/// Resets every stream's projection version, which is how a store looks after an upgrade.
pub fn mark_projections_outdated(memory: &InMemoryStore) {
    for row in memory.lock_state().rows.values_mut() {
        if let Item::Endpoints(status) = &mut row.item {
            status.writer.projection_version = 0;
        }
    }
}
