//! Ingests the quarantined lines that this version can parse.
//!
//! The replay is recorded as a decision only after the ingest has succeeded, so a failed replay can be repeated.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Cursor,
    pin::pin,
};

use anyhow::Result;
use futures::TryStreamExt;
use skep_land::{Upload, ValidatedBatch};
use skep_shared::{record::RecordParser, text::format_count};
use skep_store::repositories::quarantine::QuarantineEntry;

use crate::{exit_status::CommandStatus, ingest, output::print_status, session::Session};

pub async fn replay_quarantined_lines(session: &Session) -> Result<CommandStatus> {
    let mut indexes_by_file: BTreeMap<String, BTreeSet<usize>> = BTreeMap::new();
    let mut valid_lines = Vec::new();
    let mut invalid_count = 0;
    let mut entries = pin!(session.query_service.scan_unreplayed_lines().await?);
    while let Some(entry) = entries.try_next().await? {
        if is_valid_record(&entry) {
            valid_lines.extend(entry.decode_content());
            valid_lines.push(b'\n');
            let (file_key, index) = entry.position;
            indexes_by_file.entry(file_key).or_default().insert(index);
        } else {
            invalid_count += 1;
        }
    }
    let valid_count = indexes_by_file.values().flatten().count();
    print_status!("{} can now be read, and {invalid_count} still cannot.", format_count(valid_count, "line"));
    if indexes_by_file.is_empty() {
        return Ok(CommandStatus::Success);
    }
    let status = ingest::ingest_bytes(session, "quarantine", valid_lines).await?;
    if status == CommandStatus::Success {
        session.create_action_service().await?.record_quarantine_replay(indexes_by_file).await?;
    }
    Ok(status)
}

/// Validates `entry` as an upload from the device that sent it, so that a record which one device sent about another
/// stays in quarantine.
fn is_valid_record(entry: &QuarantineEntry) -> bool {
    let upload =
        Upload { device_id: entry.origin.device_id.clone(), ..Upload::new("", Cursor::new(entry.decode_content())) };
    let (batch, ..) = ValidatedBatch::from_upload(upload, RecordParser::default());
    batch.stats.record_count > 0 && batch.stats.invalid_line_count == 0 && batch.stats.aborted.is_none()
}
