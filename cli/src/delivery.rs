//! Delivers the outbox after a command that writes.
//!
//! The command starts `skep alerts deliver` as a background process, so a slow or rate-limited webhook cannot delay it.
//! An alert leaves the outbox only once it is delivered, so killing that process loses nothing.
//!
//! A local store has at most two such processes: one that holds [`ProcessLock::SendingAlerts`], and one that waits for
//! that lock while holding [`ProcessLock::QueuedToSendAlerts`]. The second process reads the outbox after it releases
//! the queue lock, so a command that finds the queue lock taken knows that its alerts will be sent.

use std::{
    env,
    fs::File,
    io,
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use jiff::SignedDuration;
use skep_shared::text::format_count;
use skep_store::{
    backends::local::ProcessLock,
    repositories::delivery::{BatchingMode, OutboxSelection},
};
use tokio::time::{Instant, sleep};

use crate::{
    output::print_status,
    session::{Session, SessionBackend},
};

/// No delivery attempt starts later than this after the outbox was read.
const DELIVERY_TIMEOUT: SignedDuration = SignedDuration::from_secs(120);

/// How long a command waits for its background process. A responsive webhook then gets its alert even where child
/// processes end with the command, as in a container.
const FOREGROUND_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
enum DeliveryState {
    Finished,
    InBackground,
}

impl Session {
    /// Starts delivery of the outbox, and reports the alerts that remain. A read-only command never calls this.
    pub async fn send_alerts(&self) {
        let delivery_result = self.start_delivery().await;
        self.report_delivery(delivery_result).await;
    }

    /// Delivers the outbox in this process, after any other sender has finished, and reports the alerts that remain.
    pub async fn send_alerts_in_foreground(&self) {
        let delivery_result = self.deliver_outbox(None).await.and(Ok(DeliveryState::Finished));
        self.report_delivery(delivery_result).await;
    }

    /// The entry point of the background process, whose standard input is the queue lock's file.
    pub async fn run_background_delivery(&self) -> Result<()> {
        let queue_lock = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        self.deliver_outbox(Some(queue_lock)).await
    }

    /// Starts the background process if one is needed.
    async fn start_delivery(&self) -> Result<DeliveryState> {
        let store = self.store();
        if store.outbox().list_outbox_keys().await?.is_empty() {
            return Ok(DeliveryState::Finished);
        }
        if store.alert_sender.list_destinations().await?.is_empty() {
            // With no destination, sending only archives the alerts.
            store.delivery().drain_outbox(OutboxSelection::All, SignedDuration::ZERO, BatchingMode::Disabled).await?;
            return Ok(DeliveryState::Finished);
        }

        let mut command = Command::new(env::current_exe()?);
        let mut timeout = FOREGROUND_TIMEOUT;
        match &self.backend {
            SessionBackend::Stack(stack) => {
                command.args(["--stack", stack.name()]).stdin(Stdio::null());
            }
            SessionBackend::Local(pipeline) => {
                let Some(queue_lock) = pipeline.local_store.try_acquire_lock(ProcessLock::QueuedToSendAlerts)? else {
                    return Ok(DeliveryState::InBackground);
                };
                if pipeline.local_store.try_acquire_lock(ProcessLock::SendingAlerts)?.is_none() {
                    // The new process has to wait for another sender, so the command does not wait for it.
                    timeout = Duration::ZERO;
                }
                command.arg("--data").arg(std::path::absolute(pipeline.local_store.directory())?).stdin(queue_lock);
            }
        }
        // A separate process group keeps signals to the shell's job from reaching the process.
        command.args(["alerts", "deliver"]).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let child = command.spawn().context("cannot start the delivery process")?;
        let has_exited = wait_for_exit(child, timeout).await?;
        Ok(if has_exited { DeliveryState::Finished } else { DeliveryState::InBackground })
    }

    /// Sends the outbox. For a local store, first acquires the sender lock and then releases `queue_lock`.
    async fn deliver_outbox(&self, queue_lock: Option<File>) -> Result<()> {
        let (_sender_lock, batching_mode) = match &self.backend {
            SessionBackend::Stack(_) => (None, BatchingMode::Enabled),
            SessionBackend::Local(pipeline) => {
                let sender_lock = pipeline.local_store.acquire_lock(ProcessLock::SendingAlerts).await?;
                if let Some(queue_lock) = queue_lock {
                    queue_lock.unlock()?;
                }
                (Some(sender_lock), BatchingMode::Disabled)
            }
        };
        self.store().delivery().drain_outbox(OutboxSelection::All, DELIVERY_TIMEOUT, batching_mode).await?;
        Ok(())
    }

    /// Prints the alerts that remain, or the error. A delivery error never fails the command.
    async fn report_delivery(&self, delivery_result: Result<DeliveryState>) {
        let report_result = match delivery_result {
            Ok(state) => self.report_unsent_alerts(state).await,
            Err(error) => Err(error),
        };
        if let Err(error) = report_result {
            print_status!("Alerts will be tried again: {error:#}");
        }
    }

    async fn report_unsent_alerts(&self, state: DeliveryState) -> Result<()> {
        let mut unsent = self.store().outbox().list_unsent_alerts().await?;
        unsent.retain(|entry| !entry.is_held_for_digest || entry.failure_count > 0);
        if unsent.is_empty() {
            return Ok(());
        }
        let alert_count = format_count(unsent.len(), "alert");
        if state == DeliveryState::InBackground {
            print_status!(
                "{alert_count} not sent yet. Delivery continues in the background, and will be tried again if it fails."
            );
        } else if let Some(failed) = unsent.iter().rfind(|entry| entry.failure_count > 0) {
            print_status!("{alert_count} not sent yet, and will be tried again: {}", failed.last_error);
        } else {
            print_status!("{alert_count} not sent yet, and will be tried again.");
        }
        Ok(())
    }
}

/// Returns `true` if `child` exited within `timeout`. Otherwise `child` keeps running.
async fn wait_for_exit(mut child: Child, timeout: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + timeout;
    while child.try_wait()?.is_none() {
        if Instant::now() >= deadline {
            return Ok(false);
        }
        sleep(POLL_INTERVAL).await;
    }
    Ok(true)
}
