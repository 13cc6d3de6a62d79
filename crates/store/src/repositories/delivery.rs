//! Delivers outbox entries. Each destination is served independently, so one that fails delays no other.

use std::{
    collections::BTreeMap,
    sync::{Arc, PoisonError},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, future::join_all, lock::Mutex, stream};
use itertools::Itertools;
use jiff::SignedDuration;
use skep_shared::{
    Time,
    alert::{Alert, AlertKind},
};

use super::outbox::{MAX_CONCURRENT_ENTRIES, OutboxRepository};
use crate::{
    error::{Error, Result},
    keys,
    model::alerts::{AlertDestination, MessageFormat, OutboxEntry, RateLimitState},
    schedule::compute_retry_delay,
    traits::{
        alert_sender::{AlertSender, DeliveryError},
        clock::Clock,
        object_store::ObjectStore,
    },
};

/// After this many consecutive rejections, a destination is assumed to reject everything.
const MAX_CONSECUTIVE_REJECTIONS: u32 = 50;

/// The delay after each message of a burst to a [`MessageFormat::Text`] destination. The last value repeats.
const BURST_DELAY_MINUTES: [i64; 6] = [0, 0, 2, 8, 20, 30];

/// A burst ends when no alert arrives for this long after a delay has elapsed.
const BURST_RESET_INTERVAL: SignedDuration = SignedDuration::from_mins(30);

/// A younger alert is probably being sent by the process that enqueued it.
const IN_FLIGHT_GRACE: SignedDuration = SignedDuration::from_secs(30);

/// Whether scan alerts may be held for a digest. That requires a process that will send the digest later.
#[derive(Clone, Copy, PartialEq)]
pub enum BatchingMode {
    Enabled,
    Disabled,
}

/// The entries that one pass over the outbox attempts.
#[derive(Clone, Copy)]
pub enum OutboxSelection {
    All,
    /// The entries whose retry delay has passed.
    Due,
    /// The entries that no other process is likely to be sending.
    NotInFlight,
    /// Also every entry that is not a scan alert. For a caller that may just have raised such alerts.
    NotInFlightOrOwn,
}

impl OutboxSelection {
    fn includes(self, entry: &OutboxEntry, now: Time) -> bool {
        let is_in_flight =
            entry.failure_count == 0 && !entry.is_held_for_digest && now < entry.queued_at + IN_FLIGHT_GRACE;
        match self {
            Self::All => true,
            Self::Due => entry.next_attempt_at <= now,
            Self::NotInFlight => !is_in_flight,
            Self::NotInFlightOrOwn => !is_in_flight || entry.alert.kind != AlertKind::Scan,
        }
    }
}

/// The result of one delivery pass.
#[derive(Debug, Default)]
pub struct DeliveryReport {
    /// The entries that are still in the outbox.
    pub unsent_entries: Vec<OutboxEntry>,
    pub last_error: Option<String>,
}

/// What a sender does when a destination responds with status 429.
#[derive(Clone, Copy, PartialEq)]
enum OnRateLimit {
    /// Sleeps for the requested delay and retries, if the deadline allows.
    Wait,
    /// Leaves the alert in the outbox.
    Defer,
}

/// The destination's result. It is nested in the store's [`Result`], whose errors abort the pass.
type DeliveryOutcome = Result<(), DeliveryError>;

#[derive(Clone, Copy)]
pub struct DeliveryRepository<'a> {
    pub(crate) objects: &'a Arc<dyn ObjectStore>,
    pub(crate) clock: &'a Arc<dyn Clock>,
    pub(crate) alert_sender: &'a Arc<dyn AlertSender>,
    pub(crate) outbox: OutboxRepository<'a>,
}

impl DeliveryRepository<'_> {
    /// Attempts each of `entries` once. It waits when a destination asks, but starts no attempt after `deadline`.
    pub async fn send_alerts(
        self,
        entries: Vec<OutboxEntry>,
        deadline: Time,
        batching: BatchingMode,
    ) -> Result<DeliveryReport> {
        self.run_delivery_pass(entries, deadline, batching, OnRateLimit::Wait).await
    }

    /// Like [`Self::send_alerts`], for a caller with other work queued: a rate-limited alert stays in the outbox.
    pub async fn try_send_alerts(
        self,
        entries: Vec<OutboxEntry>,
        deadline: Time,
        batching: BatchingMode,
    ) -> Result<DeliveryReport> {
        self.run_delivery_pass(entries, deadline, batching, OnRateLimit::Defer).await
    }

    /// Attempts each outbox entry in `selection` once, and starts no attempt after `timeout`.
    ///
    /// The report's `unsent_entries` include the entries that `selection` skipped.
    pub async fn drain_outbox(
        self,
        selection: OutboxSelection,
        timeout: SignedDuration,
        batching: BatchingMode,
    ) -> Result<DeliveryReport> {
        let entries = self.outbox.list_unsent_alerts().await?;
        let now = self.clock.now();
        let (selected_entries, skipped_entries): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| selection.includes(entry, now));
        let mut report = self.send_alerts(selected_entries, now + timeout, batching).await?;
        report.unsent_entries.extend(skipped_entries);
        Ok(report)
    }

    /// Drains the outbox for a scheduled function, which fails if a destination does not accept an alert.
    pub async fn drain_outbox_or_fail(self, selection: OutboxSelection, timeout: SignedDuration) -> Result<()> {
        match self.drain_outbox(selection, timeout, BatchingMode::Enabled).await?.last_error {
            Some(cause) => Err(Error::io("send an alert", cause)),
            None => Ok(()),
        }
    }

    async fn run_delivery_pass(
        self,
        entries: Vec<OutboxEntry>,
        deadline: Time,
        batching: BatchingMode,
        on_rate_limit: OnRateLimit,
    ) -> Result<DeliveryReport> {
        if entries.is_empty() {
            return Ok(DeliveryReport::default());
        }
        let entries_by_id =
            Mutex::new(entries.iter().map(|entry| (entry.alert.id.clone(), Some(entry.clone()))).collect());
        let destinations = self.alert_sender.list_destinations().await?;
        let pass = DeliveryPass { repository: self, destinations, deadline, on_rate_limit, entries_by_id };

        // These have no destination left, so an empty update moves them out of the outbox.
        let delivered_entries = entries
            .iter()
            .filter(|entry| pass.destinations.iter().all(|destination| entry.is_delivered_to(destination)))
            .collect_vec();
        for entry in &delivered_entries {
            tracing::info!(id = entry.alert.id, "alert: {}", entry.alert.headline);
        }
        pass.update_entries(&delivered_entries, |_| {}).await?;

        let deliveries =
            pass.destinations.iter().map(|destination| pass.deliver_to_destination(destination, &entries, batching));
        let mut last_error = None;
        for result in join_all(deliveries).await {
            last_error = result?.or(last_error);
        }
        let unsent_entries = pass.entries_by_id.into_inner().into_values().flatten().collect();
        Ok(DeliveryReport { unsent_entries, last_error })
    }
}

struct DeliveryPass<'a> {
    repository: DeliveryRepository<'a>,
    destinations: Vec<AlertDestination>,
    deadline: Time,
    on_rate_limit: OnRateLimit,
    /// The last known state of each alert. `None` once the alert has left the outbox.
    entries_by_id: Mutex<BTreeMap<String, Option<OutboxEntry>>>,
}

impl DeliveryPass<'_> {
    fn now(&self) -> Time {
        self.repository.clock.now()
    }

    /// Returns the last delivery error, if `destination` did not accept some alert.
    async fn deliver_to_destination(
        &self,
        destination: &AlertDestination,
        entries: &[OutboxEntry],
        batching: BatchingMode,
    ) -> Result<Option<String>> {
        let is_batchable = |entry: &&OutboxEntry| {
            destination.format == MessageFormat::Text
                && entry.alert.kind == AlertKind::Scan
                && (batching == BatchingMode::Enabled || entry.is_held_for_digest)
        };
        let (batchable_entries, immediate_entries): (Vec<_>, Vec<_>) =
            entries.iter().filter(|entry| !entry.is_delivered_to(destination)).partition(is_batchable);
        let mut last_rejection = None;
        let mut rejection_count = 0;
        for entry in immediate_entries {
            if self.now() > self.deadline || rejection_count == MAX_CONSECUTIVE_REJECTIONS {
                return Ok(last_rejection);
            }
            match self.deliver_batch(destination, &[entry]).await? {
                Ok(()) => rejection_count = 0,
                Err(DeliveryError::Rejected(cause)) => {
                    last_rejection = Some(cause);
                    rejection_count += 1;
                }
                Err(error) => return Ok(Some(error.to_string())),
            }
        }
        if batchable_entries.is_empty() {
            return Ok(last_rejection);
        }
        let outcome = match batching {
            BatchingMode::Enabled => self.deliver_rate_limited(destination, batchable_entries).await?,
            BatchingMode::Disabled => self.deliver_batch(destination, &batchable_entries).await?,
        };
        Ok(outcome.err().map(|error| error.to_string()).or(last_rejection))
    }

    /// Sends the first alerts of a burst individually, and later ones in digests at increasing intervals.
    async fn deliver_rate_limited(
        &self,
        destination: &AlertDestination,
        entries: Vec<&OutboxEntry>,
    ) -> Result<DeliveryOutcome> {
        let key = keys::format_rate_limit_key(&destination.name);
        for (index, entry) in entries.iter().enumerate() {
            let now = self.now();
            let (previous_state, state) = self.advance_rate_limit(&key, now).await?;
            if state == previous_state {
                self.hold_for_digest(&entries[index..], now, state.next_send_at).await?;
                break;
            }
            let is_digest = state.next_send_at > now;
            let outcome = if is_digest {
                self.deliver_digest(destination, &entries[index..]).await?
            } else {
                self.deliver_batch(destination, &[*entry]).await?
            };
            if outcome.is_err() {
                let restore = |state: &mut RateLimitState| *state = previous_state.clone();
                self.repository.objects.update_json(&key, restore).await?;
            }
            if is_digest || outcome.is_err() {
                return Ok(outcome);
            }
        }
        Ok(Ok(()))
    }

    /// Reserves the next message at `key`. Returns the state before and after, which are equal if `now` is too early.
    async fn advance_rate_limit(&self, key: &str, now: Time) -> Result<(RateLimitState, RateLimitState)> {
        let previous_state = std::sync::Mutex::new(RateLimitState::default());
        let advance = |state: &mut RateLimitState| {
            *previous_state.lock().unwrap_or_else(PoisonError::into_inner) = state.clone();
            if let Some(next_state) = compute_next_rate_limit(state, now) {
                *state = next_state;
            }
        };
        let state = self.repository.objects.update_json(key, advance).await?;
        Ok((previous_state.into_inner().unwrap_or_else(PoisonError::into_inner), state))
    }

    async fn hold_for_digest(&self, entries: &[&OutboxEntry], now: Time, digest_at: Time) -> Result<()> {
        let hold_entry = |entry: &mut OutboxEntry| {
            // A retry to another destination may be due before the digest.
            let has_pending_retry = entry.failure_count > 0 && entry.next_attempt_at > now;
            entry.next_attempt_at = if has_pending_retry { entry.next_attempt_at.min(digest_at) } else { digest_at };
            entry.is_held_for_digest = true;
        };
        let changed_entries = entries
            .iter()
            .copied()
            .filter(|entry| !entry.is_held_for_digest || entry.next_attempt_at != digest_at)
            .collect_vec();
        self.update_entries(&changed_entries, hold_entry).await
    }

    /// Sends `entries` together with the entries that other senders have held for the next digest.
    async fn deliver_digest(
        &self,
        destination: &AlertDestination,
        entries: &[&OutboxEntry],
    ) -> Result<DeliveryOutcome> {
        let unsent_entries = self.repository.outbox.list_unsent_alerts().await?;
        let digest_entries = unsent_entries
            .iter()
            .filter(|entry| entry.is_held_for_digest && !entry.is_delivered_to(destination))
            .chain(entries.iter().copied())
            .unique_by(|entry| &entry.alert.id)
            .sorted_by_key(|entry| entry.queued_at)
            .collect_vec();
        self.deliver_batch(destination, &digest_entries).await
    }

    /// Sends `entries`, which must not be empty, as one alert, and records which messages were accepted.
    async fn deliver_batch(&self, destination: &AlertDestination, entries: &[&OutboxEntry]) -> Result<DeliveryOutcome> {
        let alert = Alert::merge_scan_alerts(&entries.iter().map(|entry| &entry.alert).collect_vec());
        let previously_accepted = entries[0].delivered_messages.get(&destination.name);
        let mut accepted_indexes = Vec::new();
        let mut outcome = Ok(());
        for message_index in 0..destination.message_count(&alert) {
            if previously_accepted.is_some_and(|indexes| indexes.contains(&message_index)) {
                continue;
            }
            match self.send_with_retry(destination, &alert, message_index).await {
                Ok(()) => accepted_indexes.push(message_index),
                Err(error @ DeliveryError::Rejected(_)) => outcome = Err(error),
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            }
        }
        let record_outcome = |entry: &mut OutboxEntry| {
            if !accepted_indexes.is_empty() {
                entry.delivered_messages.entry(destination.name.clone()).or_default().extend(&accepted_indexes);
            }
            if let Err(error) = &outcome {
                entry.failure_count += 1;
                entry.last_error = error.to_string();
                let delay = match error {
                    DeliveryError::RateLimited(delay) => *delay,
                    _ => compute_retry_delay(entry.failure_count),
                };
                entry.next_attempt_at = self.now() + SignedDuration::try_from(delay).unwrap_or(SignedDuration::MAX);
            }
        };
        self.update_entries(entries, record_outcome).await?;
        Ok(outcome)
    }

    async fn send_with_retry(
        &self,
        destination: &AlertDestination,
        alert: &Alert,
        message_index: usize,
    ) -> DeliveryOutcome {
        loop {
            match self.repository.alert_sender.send_message(destination, alert, message_index).await {
                Err(DeliveryError::RateLimited(delay)) if self.can_wait(delay) => tokio::time::sleep(delay).await,
                outcome => return outcome,
            }
        }
    }

    fn can_wait(&self, delay: Duration) -> bool {
        self.on_rate_limit == OnRateLimit::Wait
            && SignedDuration::try_from(delay).is_ok_and(|delay| self.now() + delay <= self.deadline)
    }

    async fn update_entries(&self, entries: &[&OutboxEntry], modify: impl Fn(&mut OutboxEntry) + Sync) -> Result<()> {
        // The lock spans the writes, so that one destination's older result cannot replace another's newer one.
        let mut entries_by_id = self.entries_by_id.lock().await;
        let modify = &modify;
        let updates = stream::iter(0..entries.len()).map(|index| async move {
            let alert = &entries[index].alert;
            let entry = self.repository.outbox.update_delivery_state(alert, &self.destinations, modify).await?;
            Result::Ok((alert.id.clone(), entry))
        });
        entries_by_id.extend(updates.buffered(MAX_CONCURRENT_ENTRIES).try_collect::<Vec<_>>().await?);
        Ok(())
    }
}

/// Returns the state after sending a message at `now`, or `None` if `now` is too early.
fn compute_next_rate_limit(state: &RateLimitState, now: Time) -> Option<RateLimitState> {
    let is_new_burst = now > state.next_send_at + BURST_RESET_INTERVAL;
    let sent_count = if is_new_burst { 0 } else { state.message_count };
    let delay = SignedDuration::from_mins(BURST_DELAY_MINUTES[sent_count.min(BURST_DELAY_MINUTES.len() - 1)]);
    // A `next_send_at` beyond the longest delay was set by an incorrect clock.
    let is_due = state.next_send_at <= now || state.next_send_at > now + BURST_RESET_INTERVAL;
    is_due.then(|| RateLimitState { next_send_at: now + delay, message_count: sent_count + 1 })
}
