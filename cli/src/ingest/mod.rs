//! Ingests scanner output into either backend, and returns once the tables reflect it.
//!
//! An unreadable input does not stop the others. Every error is collected in an [`IngestReport`].

mod inputs;
mod local;
mod report;
mod stack;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use skep_store::keys::QUARANTINE_PREFIX;

pub use self::{
    inputs::{IngestInput, find_inputs},
    report::IngestReport,
};
use crate::{
    exit_status::CommandStatus,
    output::create_progress_bar,
    session::{DEFAULT_STACK_TIMEOUT, Session, SessionBackend},
};

/// Ingests a directory of valid input without printing a report. Fails only if the store fails.
pub async fn ingest_directory_silently(session: &Session, directory: PathBuf) -> Result<()> {
    let mut report = IngestReport::default();
    let inputs = find_inputs(&[directory], None, &mut report);
    ingest_with_progress(session, inputs, DEFAULT_STACK_TIMEOUT, &mut report).await;
    match report.store_error {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}

/// Ingests `bytes`, which may be compressed, as an input called `name`, and prints the report.
pub async fn ingest_bytes(session: &Session, name: &'static str, bytes: Vec<u8>) -> Result<CommandStatus> {
    let inputs = vec![IngestInput::from_bytes(name, bytes)];
    ingest_and_report(session, inputs, DEFAULT_STACK_TIMEOUT, IngestReport::default()).await
}

/// Ingests `inputs`, adds the results to `report` and prints it. `stack_timeout` does not apply to a local store.
pub async fn ingest_and_report(
    session: &Session,
    inputs: Vec<IngestInput>,
    stack_timeout: Duration,
    mut report: IngestReport,
) -> Result<CommandStatus> {
    ingest_with_progress(session, inputs, stack_timeout, &mut report).await;
    let quarantine_location = match &session.backend {
        SessionBackend::Local(pipeline) => {
            pipeline.local_store.directory().join(QUARANTINE_PREFIX).display().to_string()
        }
        SessionBackend::Stack(stack) => format!("s3://{}/{QUARANTINE_PREFIX}", stack.get_output("DataBucket")?),
    };
    let status = report.print(&quarantine_location);
    // On a stack, the function that raises an alert also delivers it.
    if session.is_local() {
        session.send_alerts().await;
    }
    Ok(status)
}

async fn ingest_with_progress(
    session: &Session,
    inputs: Vec<IngestInput>,
    stack_timeout: Duration,
    report: &mut IngestReport,
) {
    let total_bytes = inputs.iter().map(|input| input.size_bytes).sum();
    let progress = create_progress_bar(total_bytes, "bytes");
    match &session.backend {
        SessionBackend::Local(pipeline) => {
            report.merge(local::ingest_inputs((**pipeline).clone(), inputs, &progress).await)
        }
        SessionBackend::Stack(stack) => {
            report.store_error =
                stack::ingest_inputs(session, &**stack, inputs, stack_timeout, &progress, report).await.err()
        }
    }
    progress.finish_and_clear();
}
